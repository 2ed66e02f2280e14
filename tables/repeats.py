"""Notice rows that repeat more often than rounding explains."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from parsimix.tables.rounding import Rounding

_FEWEST_COPIES = 5  # fewer hardly make a cluster; this rule only decides a note
_BEYOND_CHANCE = 100  # times the ties of independent columns, since correlated ones tie more


def describe_repeats(values: np.ndarray, roundings: Sequence[Rounding], rows: pd.Index) -> str:
    """Say in a sentence which rows are copies of others; empty if there is nothing to report."""
    if not all(rounding.tie_chance for rounding in roundings):
        return ""
    complete = np.flatnonzero(~np.isnan(values).any(axis=1))
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values, copy=False), index=False)
    hashes = hashes.to_numpy()[complete]
    distinct, counts = np.unique(hashes, return_counts=True)
    if len(distinct) == len(complete):
        return ""

    commonest = complete[np.argmax(hashes == distinct[counts.argmax()])]
    # Rounding fills neighbouring cells alike, whereas copying fills one.
    near = complete
    for j, rounding in enumerate(roundings):
        near = near[np.abs(values[near, j] - values[commonest, j]) <= 1.5 * rounding.step]
    copies = int(counts.max())
    towers = copies >= _FEWEST_COPIES + 5 * (len(near) - copies)
    chance = math.prod(rounding.tie_chance for rounding in roundings)
    if all(rounding.even for rounding in roundings):
        unexplained = towers and chance < 0.5  # a lopsided yes-or-no column towers by nature
    else:
        expected = chance * len(complete) ** 2
        unexplained = towers or int(counts @ (counts - 1)) > _BEYOND_CHANCE * expected
    if unexplained:
        return (
            f"{len(complete) - len(distinct):,} of the rows are repeated copies of others (row "
            f"{rows[commonest]} appears {copies:,} times). Copies may form a cluster of "
            "their own; drop them if they are not separate observations."
        )
    return ""
