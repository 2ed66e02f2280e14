"""The posterior of the number of clusters."""

from numbers import Real

import numpy as np
import pandas as pd

from parsimix.summaries.draws import Draws
from parsimix.summaries.intervals import tails


def k_posterior(draws: Draws, min_size: float = 1) -> pd.Series:
    """Tabulate the number of clusters with at least `min_size` rows, or that share if below 1."""
    if not (isinstance(min_size, Real) and min_size > 0):
        raise ValueError(
            f"min_size must be a number of rows, or a share of them below 1, not {min_size!r}."
        )
    if min_size == 1:
        counts = draws.groups["posterior"]["K"].values.ravel().astype(np.int64)
    else:
        sizes = draws.sizes if min_size > 1 else draws.sizes / len(draws.values)
        counts = (sizes >= min_size).sum(1)
    k = pd.Index(np.arange(counts.min(), counts.max() + 1), name="k")
    return pd.Series(np.bincount(counts)[k] / len(counts), k, name="posterior")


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


def substantial_size(n_rows: int) -> int:
    """Give the default size above which a component is not counted as tiny: 2% of the rows."""
    return max(2, -(-n_rows // 50))


def k_table(draws: Draws, prior: pd.Series, min_size: float) -> pd.DataFrame:
    """Join the prior and posterior of K, and the posterior for components of `min_size`."""
    large = k_posterior(draws, min_size)
    size = f"{min_size:,g} rows" if min_size >= 1 else f"{100 * min_size:g}% of rows"
    columns = {"prior": prior, "posterior": k_posterior(draws), f"posterior, ≥ {size}": large}
    last = max(columns["posterior"].index[-1], (prior.cumsum() >= 0.95).idxmax())
    k = pd.Index(np.arange(min(1, large.index[0]), last + 1), name="k")
    return pd.DataFrame({name: p.reindex(k, fill_value=0.0) for name, p in columns.items()})
