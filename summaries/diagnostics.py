"""The checks of convergence, on quantities that label switching cannot change."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.models.compat import ess_and_rhat
from parsimix.models.layout import LOG_LIKELIHOOD, variables_of
from parsimix.summaries.clusters.partitions import Partitions
from parsimix.summaries.draws import spread_out
from parsimix.summaries.verdict import MAX_DISAGREEMENT, MAX_RHAT, MIN_ESS, Verdict

_STEADY = 0.9  # a quantity is steady when each chain spends this share of draws at one value
_MIN_DRAWS = 8  # split R-hat needs four in each half
_MAX_ELEMENTS = 1024  # larger variables are latent data, not hyperparameters
_FAMILY_PARTS = {"volume", "volumes", "form", "forms", "rotation", "rotations"}
_FAMILY_PARTS |= {"loadings", "strengths"}
# Among so many rows 1% is 20 pairs, and so many draws a chain can show 400 effective ones.
_JUDGED_ROWS, _JUDGED_DRAWS = 2000, 250
_DECISIVE = 0.5  # a gap between two chains' probabilities of five errors, if they have `MIN_ESS`
# A chain holds a cluster at this mean Jaccard index (Hennig 2007), and chains hold it alike if
# their means are as close as `MIN_ESS` would make probabilities.
_RECOVERED, _ALIKE = 0.75, 0.05


def diagnose(
    groups: dict[str, xr.Dataset], max_rhat: float = MAX_RHAT, min_ess: float = MIN_ESS
) -> Verdict:
    """Judge the clusters by their number and their rows, and the components by all the rest.

    `max_rhat` bounds the rank-normalised split R-hat, and `min_ess` the bulk effective sample size.
    Where each component is a cluster, every quantity decides.
    """
    variables, sizes = variables_of(groups), groups["posterior"].sizes
    grouped = {"labels", "cluster_of"} <= variables.keys()
    rows = {"n_clusters": _measure(variables["n_clusters"].values)} if grouped else {}
    disagreement = np.nan
    if "labels" in variables:
        agreement, disagreement = _compare_pairs(_sampled_clusters(variables))
        if agreement.shape[1] >= min(sizes["draw"], MIN_ESS):  # else too thinned to pass
            rows["partition"] = _measure_agreement(agreement)
    of_clusters = list(rows)
    rows |= {name: _measure(values) for name, values in _invariant_traces(groups)}
    table = pd.DataFrame(list(rows.values()), list(rows), ["r_hat", "ess", "steady"])
    table["passed"] = (table.steady | (table.r_hat <= max_rhat)) & (table.ess >= min_ess)
    table["decides"] = table.index.isin(of_clusters) | (not grouped)
    stats = groups.get("sample_stats", xr.Dataset())
    truncated = "truncated" in stats and bool(stats["truncated"].values.any())
    return Verdict(table, disagreement, truncated, sizes["chain"], sizes["draw"])


def agreed_clusters(partitions: Partitions, labels: np.ndarray, n_chains: int) -> list[int]:
    """The clusters of `labels` that all chains recover; `partitions` go chain by chain."""
    shared = partitions.overlaps(labels + 1)
    either = shared.sum(1, keepdims=True) + shared.sum(2, keepdims=True) - shared
    jaccard = (shared / np.maximum(either, 1)).max(1)[:, 1:]
    means = jaccard.reshape(n_chains, -1, jaccard.shape[1]).mean(1)
    return np.flatnonzero((means.min(0) >= _RECOVERED) & (np.ptp(means, axis=0) <= _ALIKE)).tolist()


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


def _sampled_clusters(variables: dict[str, xr.DataArray]) -> np.ndarray:
    """Each row's cluster, (chain, draw, row), for a sample of the draws and of the rows."""
    labels = variables["labels"]
    _, n_draws, n_rows = labels.shape
    rows = np.random.default_rng(0).choice(n_rows, min(n_rows, _JUDGED_ROWS), replace=False)
    draws = spread_out(n_draws, _JUDGED_DRAWS)
    sample = labels.values[:, draws[:, None], rows]
    if "cluster_of" not in variables:
        return sample
    cluster_of = variables["cluster_of"].sel(draw=labels["draw"].values[draws]).values
    return np.take_along_axis(cluster_of, sample, axis=2)


def _compare_pairs(labels: np.ndarray) -> tuple[np.ndarray, float]:
    """Follow the pairs of rows that each chain's last draw puts together, through all draws.

    Returns the share of each such set that each draw keeps together, (chain, draw, set), and the
    largest share on which two chains decisively differ.
    """
    n_chains, n_draws, _ = labels.shape
    agreement, worst = np.ones((n_chains, n_draws, n_chains)), 0.0
    decisive = min(max(_DECISIVE, 2.5 / n_draws**0.5), 0.8)  # few draws may be left by thinning
    by_row = np.ascontiguousarray(labels.transpose(2, 0, 1))
    for chain, last_draw in enumerate(labels[:, -1]):
        order = np.argsort(last_draw, kind="stable")
        mates = last_draw[order[:-1]] == last_draw[order[1:]]
        if mates.any():
            together = by_row[order[:-1][mates]] == by_row[order[1:][mates]]
            agreement[..., chain] = together.mean(0)
            worst = max(worst, float(np.mean(np.ptp(together.mean(2), axis=1) > decisive)))
    return agreement, worst if n_chains > 1 and n_draws >= _MIN_DRAWS else np.nan


def _measure_agreement(agreement: np.ndarray) -> tuple[float, float, bool]:
    """As `_measure`. Partitions that differ by a few wavering rows count as one value."""
    values = _least_settled(agreement)
    usual = np.median(values)
    return _measure(np.where(abs(values - usual) <= MAX_DISAGREEMENT, usual, values))
