"""Sentences on whatever is unusual in a table, for the printout."""

from collections.abc import Container, Mapping

import numpy as np
import pandas as pd

from parsimix.tables.reading import list_names, shorten
from parsimix.tables.rounding import Rounding, find_heaps
from parsimix.tables.table import Table

_WORTH_NAMING = 0.05  # of the rows; a smaller heap is a favourite digit, and changes little


def describe_copies(distinct_row: np.ndarray, index: pd.Index, counted_once: bool) -> str:
    counts = np.bincount(distinct_row)
    commonest = index[np.argmax(distinct_row == counts.argmax())]
    opening = (
        f"{len(index) - len(counts):,} of the rows are copies of others, more than rounding "
        f"explains (row {commonest} appears {counts.max():,} times)"
    )
    if counted_once:
        return f"{opening}. Each row is modelled once, and its copies share its cluster."
    return f"{opening}, and may form clusters. Drop them, or pass copies='once' to fit."


def describe_knowledge(table: Table) -> list[str]:
    """Say how many labels are known, and how many cells are censored or have errors."""
    sentences = []
    if table.input_known is not None:
        rows, classes = np.count_nonzero(table.input_known >= 0), table.discrete[-1].levels
        sentences.append(f"The labels of {rows:,} rows are known: {list_names(classes)}.")
    if table.limits:
        counts = zip(table.columns, (abs(table.sides(table.values)) == 1).sum(0), strict=True)
        listed = shorten([f"{n:,} in '{name}'" for name, n in counts if name in table.limits])
        sentences.append(f"Cells at a detection limit stand for any value beyond: {listed}.")
    if table.errors is not None:
        sentences.append(
            f"{np.count_nonzero(table.errors):,} cells have measurement errors. Means and "
            "covariances are those of the true values."
        )
    return sentences


def describe_reach(values: np.ndarray, modelled: np.ndarray, reach: float) -> str:
    if modelled is values:
        return ""
    return (
        f"Cells more than {reach:,.0f} standard deviations out are modelled as lying that far "
        f"out: {np.count_nonzero(abs(modelled - values) > 0):,} of them."
    )


def describe_heaps(
    values: np.ndarray, roundings: Mapping[str, Rounding], limited: Container[str]
) -> list[str]:
    """Name the heaps that are read as censored, and those that are widened."""
    censored, widened = [], []
    for column, (name, rounding) in zip(values.T, roundings.items(), strict=True):
        if len(rounding.exceptions) and name not in limited:
            levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            heaped = find_heaps(counts)
            heaps = zip(
                levels[heaped], counts[heaped], *rounding.bounds(levels[heaped]), strict=True
            )
            for level, count, lower, upper in heaps:
                heap = f"{count:,} at {level:.6g} in '{name}'"
                if np.isinf(upper - lower):
                    censored.append(f"{heap} ({'a floor' if np.isinf(lower) else 'a ceiling'})")
                elif upper - lower > 2 * rounding.step and count >= _WORTH_NAMING * len(column):
                    widened.append(heap)
    openings = (
        "Piles at a column's end are read as censored, standing for any value beyond",
        "Heaps of one value are read as standing for the values around it",
    )
    listed = zip(openings, (censored, widened), strict=True)
    return [f"{opening}: {shorten(heaps)}." for opening, heaps in listed if heaps]


def describe_missing(values: np.ndarray) -> str:
    missing = np.isnan(values)
    if not missing.any():
        return ""
    n_empty = missing.all(axis=1).sum()
    return (
        f"Missing cells are sampled with the model: {missing.sum():,} of {missing.size:,}, "
        f"in {missing.any(axis=1).sum():,} of the rows"
        + (f" ({n_empty:,} with no value at all)." if n_empty else ".")
    )


def describe_outliers(counts: dict[str, int]) -> str:
    listed = shorten([f"{count:,} in '{name}'" for name, count in counts.items() if count])
    return f"Gross outliers are left out of the scaling: {listed}." if listed else ""
