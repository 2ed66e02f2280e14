"""How many times each weighted row is modelled.

A mixture's likelihood cannot be weighted through its labels. Raising a row's density to a power
sharpens or blurs its membership, which biases clusters that overlap. So rows are repeated.
"""

import numpy as np
from scipy.spatial import KDTree

from parsimix.tables.repeats import find_copies

MOST_ROWS = 10_000_000  # that counts may add up to
_LARGEST_LEAST_COUNT = 100  # a table of counts has rare rows too, and one of survey weights has not


def repeat_rows(weights: np.ndarray, cells: np.ndarray, copies: str) -> tuple[np.ndarray, str]:
    """The input row behind each modelled one, and a sentence on how the weights were read."""
    rows, total = np.arange(len(weights)), weights.sum()
    whole = (weights % 1 == 0).all()
    if whole and copies == "each" and total > MOST_ROWS:
        raise ValueError(
            f"weights count {total:,.0f} rows, above the limit of {MOST_ROWS:,}. If they are "
            "sampling weights and not counts, pass copies='once'."
        )
    if whole and total <= MOST_ROWS:
        repeated = rows.repeat(weights.astype(np.int64))
        note = f"Weights are read as counts, of {total:,.0f} rows in all."
        if find_copies(cells[repeated]) is not None:
            if copies == "each":
                return repeated, f"{note} Exact copies may form clusters: see copies='once'."
        elif copies == "each" or weights[weights > 0].min() <= _LARGEST_LEAST_COUNT:
            return repeated, note
    chosen = rows.repeat(_round_in_balance(weights / weights.max(), cells))
    note = (
        f"Weights are read as relative, and the rows then tell as much as {len(chosen):,} equal "
        "ones." + " Pass copies='each' if they are counts." * int(whole)
    )
    return chosen, note


def _round_in_balance(weights: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Scale weights to Kish's effective number of rows, and round each up or down.

    A running total is rounded along the leaves of a k-d tree, so neighbours' errors cancel.
    """
    total = max(round(weights.sum() ** 2 / (weights @ weights)), 2)
    rows = np.flatnonzero(weights)
    points = np.ma.masked_invalid(cells[rows])
    points = ((points - points.mean(axis=0)) / points.std(axis=0)).filled(0.0)
    order = rows[KDTree(points, leafsize=1).indices]
    counts = np.zeros(len(weights), np.int64)
    running = np.floor(weights[order].cumsum() * (total / weights.sum()) + 0.5)
    counts[order] = np.diff(running, prepend=0)
    return counts
