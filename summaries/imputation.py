"""The posterior of missing cells, a mixture over draws of conditional Gaussians."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from parsimix.numerics.stacks import missing_patterns
from parsimix.summaries.draws import Draws, spread_out
from parsimix.summaries.intervals import tails

_MAX_CELLS = 2**20  # draws × cells held at once


def impute(draws: Draws, prob: float) -> pd.DataFrame:
    """Summarise each missing cell, in row order, indexed by its row and column positions."""
    levels = tails(prob)
    row, column = np.nonzero(np.isnan(draws.values))
    incomplete, first_cell = np.unique(row, return_index=True)
    used = spread_out(len(draws), np.clip(_MAX_CELLS / max(len(row), 1), 100, 1000))
    result = np.empty((len(row), 4))
    n_slots = draws.n_slots
    chunk = max(1, _MAX_CELLS // (len(used) * draws.values.shape[1]))
    for batch, observed in missing_patterns(draws.values[incomplete], chunk):
        rows = incomplete[batch]
        places = used[:, None] * n_slots + draws.labels[np.ix_(used, rows)]
        which, distinct = pd.factorize(places.ravel())
        gaussians = draws.gaussians(*np.divmod(distinct, n_slots))
        means, sds = gaussians.conditional(
            which.reshape(places.shape), draws.values[rows], observed
        )
        sd = np.sqrt(means.var(0) + np.mean(sds**2, axis=0))
        bounds = [_mixture_quantile(means, sds, level) for level in levels]
        cells = first_cell[batch, None] + np.arange(means.shape[2])
        result[cells] = np.stack([means.mean(0), sd, *bounds], axis=-1)
    index = pd.MultiIndex.from_arrays([row, column], names=["row", "column"])
    return pd.DataFrame(result, index, ["estimate", "sd", "lower", "upper"])


def _mixture_quantile(means: np.ndarray, sds: np.ndarray, level: float) -> np.ndarray:
    """Bisect for a quantile of an equal mixture, along axis 0, of normal distributions."""
    own_quantiles = means + ndtri(level) * sds
    low, high = own_quantiles.min(0), own_quantiles.max(0)
    precision = 0.005 * np.median(sds, axis=0)  # far below the Monte Carlo error
    for _ in range(int(np.log2(1 + np.max((high - low) / precision))) + 1):
        middle = (low + high) / 2
        below = ndtr((middle - means) / sds).mean(0) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
