"""Whether the ends of the simulated runs are prior draws, judged on many statistics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy.stats import rankdata

from parsimix.models.components.covariances import part_dims
from parsimix.models.mixture import Mixture
from parsimix.models.pymc_model import build_model
from parsimix.models.variables import dimensions
from parsimix.samplers.checks.simulation import RUN_LENGTH, simulate_jointly
from parsimix.samplers.steps.truncation import choose_truncation

LARGEST_Z = 4.5  # an exact sampler then fails 1 in 1,000 checks of 150 statistics
_FEWEST_EFFECTIVE = 30  # below this a z is not normal, and shows little
_GOVERNED = ("K", "volume of row 0", "elongation", "place of row 0", "remoteness of row 0")


@dataclass(frozen=True, repr=False, eq=False)
class SamplerCheck:
    """The outcome of `check_sampler`; true if it passed.

    Attributes
    ----------
    table : DataFrame
        For each statistic, ``z``: how far the sampler moves its mean rank from the prior's, in
        standard errors; and ``ess``: the runs, times the share of its variance that a run renews.
    """

    table: pd.DataFrame

    @property
    def passed(self) -> bool:
        """Whether every statistic is within 4.5 standard errors and has 30 effective draws."""
        table = self.table
        return bool(((table.z.abs() < LARGEST_Z) & (table.ess >= _FEWEST_EFFECTIVE)).all())

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        verdict = "Passed" if self.passed else "FAILED"
        if not self.passed and self.table.z.abs().max() < LARGEST_Z:
            verdict = "Inconclusive (pass more draws)"
        worst = self.table.z.abs().idxmax()
        return (
            f"{verdict}: of {len(self.table)} statistics the furthest from the prior is {worst}, "
            f"by {abs(self.table.z[worst]):.1f} standard errors (limit {LARGEST_Z}); "
            f"the fewest effective draws are {self.table.ess.min():.0f}."
        )


def compare_with_prior(
    mixture: Mixture, draws: int, rng: np.random.Generator, **simulation: Any
) -> SamplerCheck:
    """The test itself; `simulation` goes to `simulate_jointly`."""
    model, runs = build_model(mixture, choose_truncation(mixture, 1)), draws // RUN_LENGTH
    starts = pm.sample_prior_predictive(
        runs,
        model,
        random_seed=rng,
        return_inferencedata=False,
        compile_kwargs={"mode": "FAST_COMPILE"},  # compiling would take longer than the draws
    )
    ends = simulate_jointly(mixture, starts, rng, **simulation)
    not_hyperparameters = {"K", "entropy", *dimensions(mixture)} - {"spread"}
    hyperparameters = sorted(ends.keys() - not_hyperparameters)
    before = dict(_statistics(mixture, starts, hyperparameters))
    after = dict(_statistics(mixture, ends, hyperparameters))

    # Ranks are bounded, so heavy tails do not spoil the standard errors.
    ranks: dict[str, np.ndarray] = {}
    for name in after:
        pooled = np.concatenate([before[name], after[name]]).astype(np.float32)
        if np.ptp(pooled) > 0:
            ranks[name] = (rankdata(pooled).reshape(2, runs) - 0.5) / (2 * runs) - 0.5
    tested = ranks | {f"{name} (spread)": abs(values) for name, values in ranks.items()}
    # A fault can leave every margin right and only change how a hyperparameter acts.
    for name in ranks:
        if name.split("[")[0] in hyperparameters:
            others = (other for other in (*_GOVERNED, *hyperparameters) if other in ranks)
            tested |= {f"{name} × {o}": ranks[name] * ranks[o] for o in others if o != name}
    rows = {name: _paired_test(*values) for name, values in tested.items() if np.ptp(values) > 1e-9}
    return SamplerCheck(pd.DataFrame(list(rows.values()), list(rows), ["z", "ess"]))


def _compared(mixture: Mixture) -> list[str]:
    """The mixture's own variables that are compared directly. Rotations show in the covariances."""
    parts = [name for name in part_dims(mixture.family) if not name.startswith("rotation")]
    whole = "variances" if mixture.family.diagonal else "covariances"
    whole = "noise" if mixture.family.low_rank else whole
    return list(dict.fromkeys(["K", "entropy", "sizes", "weights", "means", whole, *parts]))


def _paired_test(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    squares = float(((after - before) ** 2).sum())
    z = (after - before).sum() / np.sqrt(squares) if squares else 0.0
    return float(z), squares / (2 * np.concatenate([before, after]).var())


def _statistics(
    mixture: Mixture, found: dict[str, np.ndarray], hyperparameters: list[str]
) -> Iterator[tuple[str, np.ndarray]]:
    """Scalars that cover the hyperparameters, the partition, and occupied and empty components.

    None depends on the numbers of components, or on the order and signs of rotated axes.
    """
    labels, x = found["labels"].astype(int), found["x"]
    draw, own, empty = np.arange(len(labels)), labels[:, 0], found["sizes"] == 0
    dims = dimensions(mixture)
    for name in (*_compared(mixture), *hyperparameters):
        values = np.sort(found[name]) if "axis" in dims.get(name, ()) else found[name]
        parts = {"": values}
        if "component" in dims.get(name, ()):
            # A run with no empty slot gives row 0's, so that a number never decides.
            first_empty = np.where(empty.any(axis=1), empty.argmax(axis=1), own)
            parts = {"row 0, ": values[draw, own], "empty, ": values[draw, first_empty]}
        for part, chosen in parts.items():
            flat = chosen.reshape(len(draw), -1)
            for element in sorted({0, min(1, flat.shape[1] - 1), flat.shape[1] - 1}):
                yield f"{name}[{part}{element}]" if values.ndim > 1 else name, flat[:, element]
    yield "weight of the empty components", (found["weights"] * empty).sum(axis=1)
    yield "rows 0 and 1 together", own == labels[:, 1]
    yield "x[0, 0]", x[:, 0, 0]

    means, covariances = found["means"][draw[:, None], labels], _covariances(found, labels)
    variances, gaps = np.linalg.eigvalsh(covariances), x - means
    yield "elongation", variances[:, 0].max(axis=1) / variances[:, 0].min(axis=1)
    volumes = np.log(np.abs(variances)).mean(axis=2)
    yield "volume of row 0", volumes[:, 0]
    yield "place of row 0", means[:, 0, 0]
    yield "remoteness of row 0", _distances(means[:, 0] - mixture.center, covariances[:, 0])
    distances = _distances(gaps, covariances)
    for row in range(min(labels.shape[1], 6)):
        yield f"distance of row {row}", distances[:, row]
        yield (
            f"volume of row {row} against the previous",
            (volumes[:, row] - volumes[:, row - 1]).round(6),
        )


def _covariances(found: dict[str, np.ndarray], labels: np.ndarray) -> np.ndarray:
    draw = np.arange(len(labels))[:, None]
    if "noise" in found:
        loadings = found["loadings"]
        loadings = loadings[draw, labels] if loadings.ndim == 4 else loadings[draw + 0 * labels]
        noise = found["noise"][:, None, None] * np.eye(loadings.shape[2])
        return _conditioned(loadings @ loadings.mT + noise)
    if "variances" in found:
        return found["variances"][draw, labels][..., None] * np.eye(found["x"].shape[-1])
    return found["covariances"][draw, labels]


def _conditioned(matrices: np.ndarray) -> np.ndarray:
    """A factor from the far tail of its prior would leave them singular but for rounding."""
    return matrices * (1 + 1e-12 * np.eye(matrices.shape[-1]))


def _distances(gaps: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    return (gaps * np.linalg.solve(covariances, gaps[..., None])[..., 0]).sum(axis=-1)
