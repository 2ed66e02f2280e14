"""Recognise row numbers and other identifiers, however the rows were sorted or filtered."""

import re

import numpy as np

_FEWEST_ROWS = 10  # fewer whole numbers often avoid ties by chance
# What pandas, Polars and R call a saved index, or a name with "id" as its first or last word.
_NAME = re.compile(
    r"(?i:^(unnamed: 0(\.\d+)?|index|level_0|row.?(n[or]|num|number|names?)?|)$)"
    r"|(?i:^id([\W_]|$)|[\W_]id$)|[a-z]I[dD]$"
)
_NEAR = 5  # units, across which the density of a measurement without ties is flat
_LEVEL = 1e-4  # the chance that a measurement passes for an identifier by its lack of ties
# Kuiper's statistic times the root of the rows is below this for 999 of 1,000 uniform samples.
_KUIPER_LIMIT = 2.3
_MOST_UNEVEN = 0.12  # with few rows that limit would pass any shape; a Gaussian has about 0.3


def is_identifier(name: str, column: np.ndarray) -> bool:
    """Whether a column holds whole numbers that never repeat, and cannot be a measurement."""
    values = column[~np.isnan(column)]
    if len(values) < _FEWEST_ROWS or (values != np.rint(values)).any():
        return False
    ordered = np.sort(values)
    if not np.diff(ordered).all():
        return False
    return has_identifier_name(name) or _avoids_ties(ordered) or _runs_evenly(values, ordered)


def has_identifier_name(name: str) -> bool:
    return bool(_NAME.search(name))


def _avoids_ties(ordered: np.ndarray) -> bool:
    """Two measurements that differ by at most w are equal one time in 2 w + 1."""
    near_pairs = (np.arange(len(ordered)) - ordered.searchsorted(ordered - _NEAR)).sum()
    return bool((1 - 1 / (2 * _NEAR + 1)) ** near_pairs < _LEVEL)


def _runs_evenly(values: np.ndarray, ordered: np.ndarray) -> bool:
    """A table may be sorted by a measurement, but that is seldom spread uniformly."""
    if not (np.array_equal(values, ordered) or np.array_equal(values, ordered[::-1])):
        return False
    kuiper = np.ptp((ordered - ordered[0]) / np.ptp(ordered) - np.linspace(0, 1, len(ordered)))
    return bool(kuiper < min(_KUIPER_LIMIT / np.sqrt(len(ordered)), _MOST_UNEVEN))
