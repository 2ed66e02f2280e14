"""The posterior of missing cells, a mixture over draws of conditional Gaussians."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from parsimix.summaries.draws import Draws, spread_out
from parsimix.summaries.intervals import tails
from parsimix.summaries.units import series
from parsimix.tables.table import Table

_MAX_CELLS = 2**20  # draws × cells held at once


def impute(draws: Draws, table: Table, prob: float) -> pd.DataFrame:
    """Summarise each missing cell in the data's units, indexed by its row label and column name."""
    levels = tails(prob)
    row, column = np.nonzero(np.isnan(draws.values))
    incomplete, blocks = np.unique(row), [np.empty((0, 4))]
    # At least 100 draws give an interval's ends to about a tenth of a standard deviation.
    used = spread_out(len(draws), np.clip(_MAX_CELLS / max(len(row), 1), 100, 1000))
    chunk = max(1, _MAX_CELLS // (len(used) * draws.values.shape[1]))
    for start in range(0, len(incomplete), chunk):
        rows = incomplete[start : start + chunk]
        places = used[:, None] * draws.n_slots + draws.labels[np.ix_(used, rows)]
        which, distinct = pd.factorize(places.ravel())
        gaussians, values = draws.gaussians(*np.divmod(distinct, draws.n_slots)), draws.values[rows]
        found = gaussians.complete(np.tile(values, (len(used), 1)), which)
        missing = np.isnan(values).ravel()
        means, variances = (each.reshape(len(used), -1)[:, missing] for each in found)
        bounds = np.array([_mixture_quantile(means, np.sqrt(variances), p) for p in levels])
        for name, transform in table.transforms.items():
            j = table.columns.index(name)
            own = np.nonzero(np.isnan(values))[1] == j
            terms = series(table, j, means[:, own], variances[:, own])
            means[:, own], variances[:, own] = terms[..., 0], (terms[..., 1:] ** 2).sum(-1)
            bounds[:, own] = transform.inverse(bounds[:, own])
        sd = np.sqrt(means.var(0) + variances.mean(0))
        blocks.append(np.column_stack([means.mean(0), sd, *bounds]))
    numbers = np.full(draws.values.shape, -1)
    numbers[row, column] = np.arange(len(row))
    numbers = table.for_each_row(numbers)
    row, column = np.nonzero(numbers >= 0)
    names = [table.index[row].to_flat_index(), pd.Index(table.columns)[column]]
    index = pd.MultiIndex.from_arrays(names, names=["row", "column"])
    cells = np.concatenate(blocks)[numbers[row, column]]
    return pd.DataFrame(cells, index, ["estimate", "sd", "lower", "upper"])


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
