"""The posterior probability that two rows share a cluster."""

import numpy as np

from parsimix.summaries.partitions import Partitions

MAX_ROWS = 16_000  # the matrix then takes 2 GB
_MAX_CELLS = 2**22  # in one block of working memory


def similarity(partitions: Partitions, rows: np.ndarray) -> np.ndarray:
    """Compute the similarity matrix of the rows at positions `rows`."""
    n_rows = len(rows)
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"The similarity matrix of {n_rows:,} rows would take {8e-9 * n_rows**2:,.1f} GB. Pass "
            f"rows= with at most {MAX_ROWS:,} positions, or use membership() or plot_similarity()."
        )
    atoms, atom_of_row = np.unique(partitions.atom_of_row[rows], return_inverse=True)
    codes = partitions.codes[atoms]
    n_draws, width = partitions.slots.shape
    # Counts of draws are exact in single precision, where the product is twice as fast.
    together = np.zeros((len(atoms), len(atoms)), np.float32)
    step = max(1, 4 * _MAX_CELLS // (width * max(len(atoms), 1)))
    for start in range(0, n_draws, step):
        member = codes[:, start : start + step, None] == np.arange(width, dtype=codes.dtype)
        indicators = member[:, member.any(0)].astype(np.float32)
        together += indicators @ indicators.T
    matrix = np.empty((n_rows, n_rows))
    for row, atom in enumerate(atom_of_row):
        matrix[row] = together[atom, atom_of_row]
    matrix /= n_draws
    return matrix
