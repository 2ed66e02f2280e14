"""`check_sampler`: does the sampler draw from the posterior of the PyMC model?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy.stats import rankdata

from parsimix.arguments import check_count
from parsimix.modelling import choose_truncation
from parsimix.models.compat import ess_and_rhat
from parsimix.models.mixture import Mixture, specify
from parsimix.models.partition_prior import PartitionPrior
from parsimix.models.priors import ComponentPrior
from parsimix.models.pymc_model import build_model
from parsimix.samplers.joint import simulate_jointly

LARGEST_Z = 4.5
_FEWEST_EFFECTIVE = 30


@dataclass(frozen=True, repr=False, eq=False)
class SamplerCheck:
    """The outcome of `check_sampler`; true if it passed.

    Attributes
    ----------
    table : DataFrame
        For each statistic, ``z``: how far its mean rank under the sampler is from that under the
        prior, in standard errors; and ``ess``: the sampler's effective draws.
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
        if self.table.ess.min() < _FEWEST_EFFECTIVE:
            verdict = "Inconclusive (pass more draws, or narrower priors)"
        worst = self.table.z.abs().idxmax()
        return (
            f"{verdict}: of {len(self.table)} statistics the furthest from the prior is {worst}, "
            f"by {abs(self.table.z[worst]):.1f} standard errors (limit {LARGEST_Z}); "
            f"the fewest effective draws are {self.table.ess.min():.0f}."
        )


def check_sampler(
    family: str = "VVV",
    *,
    partition: PartitionPrior | None = None,
    prior: ComponentPrior | None = None,
    n_rows: int = 5,
    n_columns: int = 2,
    draws: int = 40_000,
    random_seed: Any = None,
) -> SamplerCheck:
    """Run Geweke's joint-distribution test on a family and priors.

    The sampler alternates with fresh data drawn given its state. If it is exact, what it visits
    follows the PyMC model's own prior draws.

    Parameters
    ----------
    family, partition, prior
        As in `mixture_model`.
    n_rows, n_columns : int, default 5 and 2
        Size of the simulated data. Few rows keep the simulation moving.
    draws : int, default 40000
        Length of the simulation. The prior is drawn up to 4,000 times.
    random_seed : int, optional

    Returns
    -------
    SamplerCheck
    """
    rng = np.random.default_rng(random_seed)
    shape = check_count("n_rows", n_rows, 2), check_count("n_columns", n_columns, 1)
    mixture = specify(rng.standard_normal(shape), family, partition, prior, resolution=0)
    return compare_with_prior(mixture, check_count("draws", draws, 100), rng)


def compare_with_prior(
    mixture: Mixture, draws: int, rng: np.random.Generator, **simulation: Any
) -> SamplerCheck:
    """The test itself; `simulation` goes to `simulate_jointly`."""
    n_slots = choose_truncation(mixture, 1)
    sampled = simulate_jointly(mixture, n_slots, draws, rng, **simulation)
    prior = pm.sample_prior_predictive(
        min(draws // 3, 4000),
        build_model(mixture, n_slots),
        list(sampled),
        rng,
        return_inferencedata=False,
        compile_kwargs={"mode": "FAST_COMPILE"},  # compiling would take longer than the draws
    )
    rows = {}
    for (name, ours), (_, theirs) in zip(_statistics(sampled), _statistics(prior), strict=True):
        # Ranks are bounded, so heavy tails do not spoil the standard errors.
        ranks = rankdata(np.concatenate([ours, theirs]).astype(np.float32)) / (draws + len(theirs))
        for suffix, values in (("", ranks), (" (spread)", np.abs(ranks - 0.5))):
            if np.ptp(values) > 0:
                rows[name + suffix] = _z_score(values[:draws], values[draws:])
    return SamplerCheck(pd.DataFrame(list(rows.values()), list(rows), ["z", "ess"]))


def _z_score(chain: np.ndarray, independent: np.ndarray) -> tuple[float, float]:
    ess = ess_and_rhat(chain[: len(chain) // 2 * 2].reshape(2, -1))[0]
    variance = max(chain.var(), independent.var())
    error = np.sqrt(variance / ess + variance / len(independent))
    return float((chain.mean() - independent.mean()) / error), ess


def _statistics(found: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    """Scalars that cover the hyperparameters, the partition, and occupied and empty components."""
    labels, x = found["labels"].astype(int), found["x"]
    draw, own = np.arange(len(labels)), labels[:, 0]
    for name in sorted(found.keys() - {"labels", "x", "sticks", "log_masses", "real_sizes"}):
        values = found[name]
        if name in ("sizes", "weights", "means", "variances", "covariances", "forms", "volumes"):
            parts = {"row 0": values[draw, own], "slot 0": values[:, 0], "last": values[:, -1]}
        else:
            parts = {"": values[draw, own] if name == "rotations" else values}
        for part, chosen in parts.items():
            flat = chosen.reshape(len(draw), -1)
            for element in sorted({0, min(1, flat.shape[1] - 1), flat.shape[1] - 1}):
                yield f"{name}[{part}, {element}]" if values.ndim > 1 else name, flat[:, element]
    yield "slot of row 0", own
    yield "rows 0 and 1 together", own == labels[:, 1]
    yield "x[0, 0]", x[:, 0, 0]
    gaps = x - found["means"][draw[:, None], labels]
    if "variances" in found:
        variances = found["variances"][draw[:, None], labels]
        white = gaps / variances
    else:
        covariances = found["covariances"][draw[:, None], labels]
        variances = np.linalg.eigvalsh(covariances)
        white = np.linalg.solve(covariances, gaps[..., None])[..., 0]
    yield "elongation", variances[:, 0].max(axis=1) / variances[:, 0].min(axis=1)
    volumes = np.log(np.abs(variances)).mean(axis=2)
    for row in range(min(labels.shape[1], 6)):
        yield f"distance of row {row}", (gaps * white)[:, row].sum(axis=1)
        yield (
            f"volume of row {row} against the previous",
            (volumes[:, row] - volumes[:, row - 1]).round(6),
        )
