"""The posterior of a number of clusters or components."""

from numbers import Real

import numpy as np
import pandas as pd

from parsimix.models.partitions.prior import PartitionPrior
from parsimix.summaries.draws import Draws
from parsimix.summaries.intervals import tails

_SIMULATIONS = 1024  # which give a probability to within 0.016
_MAX_SIMULATED_ROWS = 20_000  # beyond this they are too slow to wait for


def k_posterior(draws: Draws, min_size: float = 1) -> pd.Series:
    """Tabulate the number of clusters with at least `min_size` rows, or that share if below 1."""
    if min_size == 1:
        counts = draws.groups["posterior"]["K"].values.ravel()
    else:
        counts = (draws.sizes >= _as_rows(min_size, len(draws.values))).sum(1)
    return frequencies(counts).rename("posterior")


def simulate_k_prior(prior: PartitionPrior, n_rows: int, min_size: float) -> pd.Series:
    """Estimate the prior of the number of clusters of `min_size`, as in `k_posterior`.

    Large clusters' shares hardly depend on the number of rows, so a smaller table stands in for
    a large one, provided that the smallest cluster to count still has enough rows in it.
    """
    share = _as_rows(min_size, n_rows) / n_rows
    rows = min(n_rows, max(1000, int(20 / share)))  # 20 rows make a cluster's share smooth
    if rows > _MAX_SIMULATED_ROWS:
        raise ValueError(
            f"The prior of clusters this small is too slow to simulate for {n_rows:,} rows. "
            f"Pass min_size=1, or at least {20 / _MAX_SIMULATED_ROWS:.1%} of the rows."
        )
    rng, priors, slots = np.random.default_rng(0), prior.from_prior(), len(prior.prior_k(rows))
    sizes = [priors[i % len(priors)].draw_sizes(rows, slots, rng) for i in range(_SIMULATIONS)]
    return frequencies((np.array(sizes) / rows >= share).sum(1)).rename("prior")


def _as_rows(min_size: float, n_rows: int) -> int:
    if not (isinstance(min_size, Real) and 0 < min_size < np.inf):
        raise ValueError(
            f"min_size must be a number of rows, or a share of them below 1, not {min_size!r}."
        )
    return int(np.ceil((min_size if min_size >= 1 else min_size * n_rows) * (1 - 1e-12)))


def frequencies(counts: np.ndarray) -> pd.Series:
    """Tabulate the share of draws that have each count."""
    counts = counts.astype(np.int64)
    k = pd.Index(np.arange(counts.min(), counts.max() + 1), name="k")
    return pd.Series(np.bincount(counts)[k] / len(counts), k)


def credible_set(probabilities: pd.Series, prob: float) -> list[int]:
    """Find the fewest values of k that together have probability `prob` or more."""
    tails(prob)
    ranked = probabilities.sort_values(ascending=False, kind="stable")
    needed = int((ranked.cumsum() < prob - 1e-12).sum()) + 1
    return sorted(int(k) for k in ranked.index[:needed])


def format_set(values: list[int]) -> str:
    """Write sorted integers with runs shortened, as in ``{2–5, 7}``."""
    runs = np.split(values, np.flatnonzero(np.diff(values) > 1) + 1)
    parts = [f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return "{" + ", ".join(parts) + "}"


def substantial_size(labels: np.ndarray) -> int:
    """Give the size below which a component is tiny: 2% of rows, or a tenth of a mean cluster."""
    return max(2, int(np.ceil(len(labels) / max(50, 10 * (labels.max() + 1)))))


def describe_size(min_size: float) -> str:
    return f"{min_size:,g} rows" if min_size >= 1 else f"{100 * min_size:g}% of rows"


def k_table(draws: Draws, prior: pd.Series, min_size: float) -> pd.DataFrame:
    """Join the prior and posterior of K, and the posterior for components of `min_size`."""
    large = k_posterior(draws, min_size)
    size = describe_size(min_size)
    columns = {"prior": prior, "posterior": k_posterior(draws), f"posterior, ≥ {size}": large}
    last = max([columns["posterior"].index[-1], *prior.index[prior.cumsum() >= 0.95][:1]])
    k = pd.Index(np.arange(min(1, large.index[0]), last + 1), name="k")
    known = {name: p for name, p in columns.items() if len(p)}
    return pd.DataFrame({name: p.reindex(k, fill_value=0.0) for name, p in known.items()})
