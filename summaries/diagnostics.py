"""One verdict on convergence, from quantities that label switching cannot change."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.models.compat import ess_and_rhat
from parsimix.models.layout import LOG_LIKELIHOOD, variables_of
from parsimix.summaries.draws import spread_out

MAX_RHAT = 1.05  # Stan's long-standing limit; a discrete K is slow to reach 1.01
MIN_ESS = 100  # which gives a probability to within 0.05
MAX_DISAGREEMENT = 0.01  # of pairs; a few rows that waver stay below it

_STEADY = 0.9  # a quantity is steady when each chain spends this share of draws at one value
_MIN_DRAWS = 8  # split R-hat needs four in each half
_MAX_ELEMENTS = 1024  # larger variables are latent data, not hyperparameters
_FAMILY_PARTS = {"volume", "volumes", "form", "forms", "rotation", "rotations"}


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """Whether the chains have converged, and what to do next.

    Attributes
    ----------
    converged : bool
    advice : str
        The reason for the verdict and the next step.
    table : DataFrame
        For each quantity: ``r_hat``, ``ess`` (bulk), ``steady`` (it hardly moves, so the first two
        are not needed) and ``passed``. An array is represented by its least settled element.
    disagreement : float
        Of the pairs of rows that one chain puts together, the share on which two chains decisively
        differ. NaN with one chain, or without labels.
    truncated : bool
        Whether the sampler ran out of components in any draw.
    """

    converged: bool
    advice: str
    table: pd.DataFrame
    disagreement: float
    truncated: bool

    def __bool__(self) -> bool:
        return self.converged

    def __repr__(self) -> str:
        return f"{self.advice}\n{self.table.round({'r_hat': 3, 'ess': 0})}"


def diagnose(
    groups: dict[str, xr.Dataset], max_rhat: float = MAX_RHAT, min_ess: float = MIN_ESS
) -> Verdict:
    """Judge convergence from K, entropy, log-likelihood, hyperparameters and the partitions.

    `max_rhat` bounds the rank-normalised split R-hat, and `min_ess` the bulk effective sample size.
    """
    rows = {name: _measure(values) for name, values in _invariant_traces(groups)}
    table = pd.DataFrame(list(rows.values()), list(rows), ["r_hat", "ess", "steady"])
    table["passed"] = (table.steady | (table.r_hat <= max_rhat)) & (table.ess >= min_ess)
    labels = variables_of(groups).get("labels")
    disagreement = np.nan if labels is None else _disagreement(labels.values)
    stats = groups.get("sample_stats", xr.Dataset())
    truncated = "truncated" in stats and bool(stats["truncated"].values.any())

    problems = []
    if truncated:
        problems.append(
            "The sampler ran out of components, so K may be too small: "
            "pass a larger truncation to mixture_model."
        )
    if disagreement > MAX_DISAGREEMENT:
        problems.append(
            f"The chains hold different partitions (they differ on {disagreement:.0%} of pairs of "
            "rows). Sample for longer; if that does not help, the data support several "
            "clusterings, whose probabilities these draws do not give."
        )
    if not table.passed.all():
        problems.append(_explain(table[~table.passed], max_rhat, min_ess))
    advice = "Not converged. " + " ".join(problems) if problems else _reassure(table)
    if groups["posterior"].sizes["chain"] == 1:
        advice += " One chain cannot show that it is stuck: four are safer."
    return Verdict(not problems, advice, table, disagreement, truncated)


def _invariant_traces(groups: dict[str, xr.Dataset]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the (chain, draw) values of each quantity to check."""
    variables = variables_of(groups)
    if LOG_LIKELIHOOD in groups.get("sample_stats", ()):
        variables["log_likelihood"] = groups["sample_stats"][LOG_LIKELIHOOD]
    leading = [name for name in ("K", "entropy", "log_likelihood") if name in variables]
    for name in [*leading, *sorted(variables.keys() - {*leading, *_FAMILY_PARTS, "n_clusters"})]:
        variable = variables[name]
        if {"row", "cell", "component", "stick"} & set(variable.dims):
            continue
        values = variable.values.reshape(*variable.shape[:2], -1)
        if 0 < values.shape[2] <= _MAX_ELEMENTS:
            yield name, _least_settled(values.astype(float))


def _least_settled(values: np.ndarray) -> np.ndarray:
    """Pick the element of (chain, draw, element) whose half-chains differ most."""
    half = values.shape[1] // 2
    if values.shape[2] == 1 or half == 0:
        return values[..., 0]
    halves = values[:, : 2 * half].reshape(-1, half, values.shape[2])
    total = halves.var((0, 1))
    between = np.divide(halves.mean(1).var(0), total, out=np.zeros_like(total), where=total > 0)
    return values[..., between.argmax()]


def _measure(values: np.ndarray) -> tuple[float, float, bool]:
    """Return R-hat, the effective sample size and whether the quantity is steady."""
    if values.shape[1] < _MIN_DRAWS or not np.isfinite(values).all():
        return np.nan, np.nan, False
    # The order of a sum changes the last digits of a constant entropy.
    usual = np.isclose(values, np.median(values), rtol=1e-12, atol=0)
    if usual.mean(1).min() >= _STEADY:
        return np.nan, values.size, True
    if len(values) == 1:
        values = values[0, : values.size // 2 * 2].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        ess, rhat = ess_and_rhat(values)
    # Chains stuck at different values have no variance within them.
    return (rhat if rhat < 1e6 else np.inf), ess, False


def _disagreement(labels: np.ndarray) -> float:
    """Compare how often chains join pairs of rows, given labels (chain, draw, row)."""
    n_chains, n_draws, n_rows = labels.shape
    if n_chains == 1 or n_draws < _MIN_DRAWS:
        return np.nan
    # Among 2,000 rows 1% is 20 pairs, and over 100 draws a gap of 0.8 is far beyond chance.
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, 2000), replace=False)
    sample = labels[:, spread_out(n_draws, 100)[:, None], rows]
    worst = 0.0
    for last_draw in sample[:, -1]:
        order = np.argsort(last_draw, kind="stable")
        mates = last_draw[order[:-1]] == last_draw[order[1:]]
        if mates.any():
            together = (sample[..., order[:-1][mates]] == sample[..., order[1:][mates]]).mean(1)
            worst = max(worst, float(np.mean(np.ptp(together, axis=0) > 0.8)))
    return worst


def _explain(failed: pd.DataFrame, max_rhat: float, min_ess: float) -> str:
    more = "Take more draws, with fit.extend(draws) or a longer pm.sample"
    if failed.ess.isna().any():
        return f"There are too few finite draws of {failed.ess.isna().idxmax()} to judge. {more}."
    if (failed.r_hat > max_rhat).any():
        name = failed.r_hat.idxmax()
        return (
            f"The chains differ in {name} (R-hat {failed.r_hat[name]:.3f}, above {max_rhat}). "
            f"{more}, and look at az.plot_trace(fit.idata)."
        )
    name = failed.ess.idxmin()
    return (
        f"{name} has {int(failed.ess[name])} effective draws, under {min_ess:g}. "
        f"{more}: about {np.ceil(1.2 * min_ess / failed.ess[name]):.0f} times as many in all."
    )


def _reassure(table: pd.DataFrame) -> str:
    if table.steady.all():
        return "Converged: every chain stays at the same values."
    return (
        f"Converged: R-hat at most {table.r_hat.max():.3f}, "
        f"at least {int(table.ess.min())} effective draws."
    )
