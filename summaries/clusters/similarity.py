"""The posterior probability that two rows share a cluster."""

import numpy as np
from numba import njit

from parsimix.summaries.clusters.partitions import Partitions

MAX_ROWS = 16_000  # the matrix then takes 2 GB
# A block of codes stays in the cache, and its counts fit in bytes, which vectorise widest.
_BLOCK_ATOMS, _BLOCK_DRAWS = 2048, 255


def similarity(partitions: Partitions, rows: np.ndarray) -> np.ndarray:
    """Compute the similarity matrix of the rows at positions `rows`."""
    n_rows = len(rows)
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"The similarity matrix of {n_rows:,} rows would take {8e-9 * n_rows**2:,.1f} GB. Pass "
            f"rows= with at most {MAX_ROWS:,} positions, or use membership() or plot_similarity()."
        )
    atoms, atom_of_row = np.unique(partitions.atom_of_row[rows], return_inverse=True)
    n_draws = len(partitions.slots)
    together = np.zeros((len(atoms), len(atoms)), np.int32)
    _count_shared(np.ascontiguousarray(partitions.codes[atoms].T), together)
    matrix = np.empty((n_rows, n_rows))
    for row, atom in enumerate(atom_of_row):
        matrix[row] = together[atom, atom_of_row]
    matrix /= n_draws
    return matrix


@njit(cache=True, nogil=True)
def _count_shared(codes: np.ndarray, together: np.ndarray) -> None:
    """Count the draws in which two atoms share a component; `codes` is (draw, atom)."""
    n_draws, n_atoms = codes.shape
    for start in range(0, n_atoms, _BLOCK_ATOMS):
        counts = np.zeros(min(_BLOCK_ATOMS, n_atoms - start), np.uint8)
        for first in range(0, n_draws, _BLOCK_DRAWS):
            for atom in range(n_atoms):
                for draw in range(first, min(first + _BLOCK_DRAWS, n_draws)):
                    own, others = codes[draw, atom], codes[draw, start:]
                    for other in range(len(counts)):
                        counts[other] += others[other] == own
                totals = together[atom, start:]
                for other in range(len(counts)):
                    totals[other] += counts[other]
                    counts[other] = 0
