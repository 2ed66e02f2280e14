"""Sampled partitions, stored so that nothing depends on how their clusters were numbered."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit


@dataclass(frozen=True)
class Partitions:
    """Draws of a partition, with each draw's components numbered by first appearance.

    Rows that share a component in every draw are stored once, as an *atom*.
    """

    codes: np.ndarray  # (atom, draw): the component of each atom
    atom_sizes: np.ndarray  # (atom,): its rows
    atom_of_row: np.ndarray
    slots: np.ndarray  # (draw, component): the sampler's label, or -1 past a draw's last

    @classmethod
    def from_labels(cls, labels: np.ndarray) -> Partitions:
        """Read non-negative integer labels of shape (n_draws, n_rows)."""
        labels = np.ascontiguousarray(labels)
        n_draws, n_rows = labels.shape
        if labels.min() < 0:
            raise ValueError("labels must not be negative.")
        ranks = np.full((n_draws, int(labels.max()) + 1), -1, np.int32)
        histories = np.zeros(n_rows, np.uint64)
        _rank_and_hash(labels, ranks, histories)

        atom_of_row = pd.factorize(histories)[0]
        atom_sizes = np.bincount(atom_of_row)
        examples = np.empty(len(atom_sizes), np.int64)
        examples[atom_of_row] = np.arange(n_rows)
        width = int(ranks.max()) + 1
        codes = np.empty((len(examples), n_draws), np.min_scalar_type(width))
        _fill_codes(labels, ranks, examples, codes)

        slots = np.full((n_draws, width), -1)
        draw, slot = np.nonzero(ranks >= 0)
        slots[draw, ranks[draw, slot]] = slot
        return cls(codes, atom_sizes, atom_of_row, slots)

    def overlaps(self, labels: np.ndarray) -> np.ndarray:
        """Count the rows that each component of each draw shares with each cluster of `labels`.

        Returns an array of shape (n_draws, max_components, n_clusters).
        """
        width = int(labels.max()) + 1
        # Labels may cut an atom, so tally the pieces.
        piece_of_row, pieces = pd.factorize(self.atom_of_row * width + labels)
        counts = np.zeros((*self.slots.shape, width), np.int32)
        tally(self.codes, pieces // width, np.bincount(piece_of_row), pieces % width, counts)
        return counts


@njit(cache=True, nogil=True)
def tally(
    codes: np.ndarray,
    atoms: np.ndarray,
    sizes: np.ndarray,
    clusters: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add ``sizes[i]`` rows of ``atoms[i]`` to cluster ``clusters[i]`` of every draw's table."""
    for i in range(len(atoms)):
        atom, cluster, size = atoms[i], clusters[i], sizes[i]
        for draw in range(codes.shape[1]):
            counts[draw, codes[atom, draw], cluster] += size


@njit(cache=True, nogil=True)
def _rank_and_hash(labels: np.ndarray, ranks: np.ndarray, histories: np.ndarray) -> None:
    """Rank each draw's labels by first appearance, and hash each row's sequence of ranks."""
    for draw in range(labels.shape[0]):
        seen = 0
        for row in range(labels.shape[1]):
            slot = labels[draw, row]
            if ranks[draw, slot] < 0:
                ranks[draw, slot] = seen
                seen += 1
            mixed = (histories[row] + np.uint64(ranks[draw, slot])) * np.uint64(0x9E3779B97F4A7C15)
            histories[row] = mixed ^ (mixed >> np.uint64(29))


@njit(cache=True, nogil=True)
def _fill_codes(
    labels: np.ndarray, ranks: np.ndarray, examples: np.ndarray, codes: np.ndarray
) -> None:
    for atom in range(len(examples)):
        for draw in range(labels.shape[0]):
            codes[atom, draw] = ranks[draw, labels[draw, examples[atom]]]
