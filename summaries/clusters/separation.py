"""The columns that tell the clusters apart."""

import numpy as np
import pandas as pd

from parsimix.tables.table import Table

_ROWS = 20_000  # they give each cluster's moments closely enough to rank columns


def separating_columns(table: Table, labels: np.ndarray, most: int) -> list[int]:
    """Choose up to `most` columns in turn, each best at parting the clusters still confused."""
    rows = np.flatnonzero(labels >= 0)
    rows = np.random.default_rng(0).permutation(rows)[:_ROWS] if len(rows) > _ROWS else rows
    frame = pd.DataFrame((table.values[rows] - table.center) / table.scale)
    clusters = frame.groupby(labels[rows])
    means, variances = clusters.mean().to_numpy(), clusters.var().fillna(1).to_numpy()
    gaps = np.nan_to_num((means[:, None] - means) ** 2 / (variances[:, None] + variances + 1e-6))
    pairs = np.triu(np.sqrt(np.outer(clusters.size(), clusters.size())), 1)[..., None]
    chosen: list[int] = []
    for _ in range(min(most, frame.shape[1])):
        so_far = gaps[..., chosen].sum(2, keepdims=True)
        confusion = (pairs / (1 + so_far + gaps)).sum((0, 1))
        confusion[chosen] = np.inf
        chosen.append(int(confusion.argmin()))
    return chosen
