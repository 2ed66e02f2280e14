"""The columns, and the plane, that tell the clusters apart."""

import numpy as np
import pandas as pd

from parsimix.models.components.low_rank import principal_axes
from parsimix.tables.discrete import CATEGORICAL
from parsimix.tables.table import Table

_ROWS = 20_000  # they give each cluster's moments closely enough to rank columns
_MOST_INDICATORS = 20  # of a category's commonest levels
# Among more axes than a tenth of the rows, any groups would seem apart.
_ROWS_PER_AXIS, _MOST_AXES = 10, 60


def features(table: Table, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
    """These rows as numbers on like scales, NaN where missing, and the first of each column's."""
    blocks = [(table.values[rows] - table.center) / table.scale]
    for column, codes in zip(table.answers, table.codes.T, strict=False):
        if column.kind == CATEGORICAL:
            levels = pd.Series(codes).value_counts().index[:_MOST_INDICATORS].to_numpy()
            blocks.append((codes[rows, None] == levels) + 0 * codes[rows, None])
        else:
            numbers = column.as_numbers(codes)
            blocks.append(numbers[rows, None] / (np.nanstd(numbers) or 1.0))
    widths = [1] * len(table.columns) + [block.shape[1] for block in blocks[1:]]
    return np.hstack(blocks), np.cumsum([0, *widths[:-1]])


def _sample(labels: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(labels >= 0)
    return np.random.default_rng(0).permutation(rows)[:_ROWS] if len(rows) > _ROWS else rows


def separating_columns(table: Table, labels: np.ndarray, most: int, among: int = 0) -> list[int]:
    """Choose up to `most` of `table.names` in turn, each best at parting clusters still confused.

    With `among`, only so many first ones may be chosen.
    """
    rows = _sample(labels)
    values, starts = features(table, rows)
    clusters = pd.DataFrame(values).groupby(labels[rows])
    means, variances = clusters.mean().to_numpy(), clusters.var().fillna(1).to_numpy()
    gaps = np.nan_to_num((means[:, None] - means) ** 2 / (variances[:, None] + variances + 1e-6))
    gaps = np.maximum.reduceat(gaps, starts, axis=2)[..., : among or None]
    pairs = np.triu(np.sqrt(np.outer(clusters.size(), clusters.size())), 1)[..., None]
    chosen: list[int] = []
    for _ in range(min(most, gaps.shape[2])):
        so_far = gaps[..., chosen].sum(2, keepdims=True)
        confusion = (pairs / (1 + so_far + gaps)).sum((0, 1))
        confusion[chosen] = np.inf
        chosen.append(int(confusion.argmin()))
    return chosen


def separating_plane(table: Table, labels: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The rows `shown` on Fisher's first two discriminants, within the leading principal axes.

    Where the clusters give fewer than two, the axes of greatest variance make up the rest.
    """
    rows = _sample(labels)
    values = features(table, rows)[0]
    center = pd.DataFrame(values).mean().fillna(0).to_numpy()
    values = np.nan_to_num(values - center)
    count = np.clip(len(rows) // _ROWS_PER_AXIS, labels.max() + 2, _MOST_AXES)
    squares, axes = principal_axes(values, min(count, values.shape[1]))
    squares = np.maximum(squares, 1e-12 * squares[0])
    axes = axes.T / np.sqrt(squares / len(rows))
    means = pd.DataFrame(values @ axes).groupby(labels[rows]).transform("mean").to_numpy()
    between = means.T @ means / len(rows) + 1e-6 * np.diag(squares / squares[0])
    plane = axes @ np.linalg.eigh(between)[1][:, ::-1][:, :2]
    return np.nan_to_num(features(table, shown)[0] - center) @ plane
