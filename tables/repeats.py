"""Find rows that repeat more often than rounding explains.

A Gaussian can shrink onto the copies of one row, so each such row would be a cluster.
"""

import numpy as np
import pandas as pd

from parsimix.tables.rounding import RATING_LEVELS, find_heaps

_LAGS = (1, 2, 3, 4)  # several, since two instruments' grids may interleave
_BEYOND_CHANCE = 5  # pairs of equal rows; where none is near, chance gives hardly one


def find_copies(values: np.ndarray) -> np.ndarray | None:
    """Number the distinct rows in order, and give each row's number; None if ties are chance.

    Among rows that agree in all other columns, rounding makes far more pairs that are a few
    levels apart in the finest column than pairs that are equal there. Copying makes equal pairs.
    Rows in a heap of that column are left alone, since it has an interval of its own, unless the
    heap is mostly one row and is no floor or ceiling.
    """
    if len(pd.unique(values[:, 0])) == len(values):  # far cheaper, and it settles most tables
        return None
    hashes = _hashes(values)
    if len(pd.unique(hashes)) == len(values):
        return None
    finest = int(np.argmax([len(pd.unique(column)) for column in values.T]))
    seen = np.flatnonzero(~np.isnan(values[:, finest]))
    _, level, counts = np.unique(values[seen, finest], return_inverse=True, return_counts=True)
    if len(counts) <= RATING_LEVELS or values.shape[1] == 1:
        return None
    numbers = pd.factorize(hashes)[0]
    one_row = 2 * np.bincount(numbers)[numbers[seen]] > counts[level]
    free = ~find_heaps(counts)[level] | (one_row & (level > 0) & (level < len(counts) - 1))
    context = pd.factorize(_hashes(np.delete(values[seen[free]], finest, axis=1)))[0]
    cells = pd.Series(context * (len(counts) + _LAGS[-1]) + level[free]).value_counts()
    equal = cells @ (cells - 1) / 2
    near = sum(cells.reindex(cells.index + lag, fill_value=0).to_numpy() for lag in _LAGS)
    if equal < cells @ near + _BEYOND_CHANCE:
        return None
    apart = np.r_[seen[~free], np.flatnonzero(np.isnan(values).all(axis=1))]
    numbers[apart] = -1 - apart
    return pd.factorize(numbers)[0]


def _hashes(values: np.ndarray) -> np.ndarray:
    frame = pd.DataFrame(values, copy=False)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
