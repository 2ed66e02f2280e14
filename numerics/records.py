"""Rows whose density is wanted."""

from typing import Any, NamedTuple

from numpy import ndarray


class Records(NamedTuple):
    """Cells are NaN where missing. Whatever is None holds for no cell."""

    values: ndarray  # (n, d): the continuous cells
    codes: ndarray | None = None  # (n, m): the discrete ones
    errors: ndarray | None = None  # (n, d): the standard deviation of each value's error
    sides: ndarray | None = None  # (n, d): -1 or 1 if the true value is below or above this one

    def take(self, rows: Any) -> Records:
        return Records(self.values[rows], *(None if x is None else x[rows] for x in self[1:]))
