"""Numbers for clusters that last from draw to draw, so that ``means[k]`` follows one cluster.

Numbering is done on the way out and never reaches the moves, so whatever does not depend on it
keeps its exact posterior.
"""

import numpy as np
import pandas as pd
from numba import njit


def number_by_size(labels: np.ndarray) -> np.ndarray:
    """Renumber clusters from the largest down, with ties in order of first appearance.

    Outliers, which are negative, stay as they are.
    """
    numbers = labels.astype(np.int64)
    codes = pd.factorize(labels[labels >= 0])[0]
    numbers[labels >= 0] = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]
    return numbers


class Numbering:
    """Gives each cluster the slot that most of its rows usually have: at first, `usual` (n,)."""

    def __init__(self, usual: np.ndarray) -> None:
        self.usual = usual.astype(np.int32)
        self.votes = np.ones(len(usual), np.int32)
        self.learning = True  # whether `usual` follows the draws

    def assign(self, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """The slot of each of the clusters that `labels` numbers from 0."""
        slots = np.empty(len(sizes), np.int64)
        _assign(labels, sizes, self.usual, self.votes[: len(self.votes) * self.learning], slots)
        return slots


@njit(cache=True, nogil=True)
def _assign(
    labels: np.ndarray, sizes: np.ndarray, usual: np.ndarray, votes: np.ndarray, slots: np.ndarray
) -> None:
    n_clusters = n_slots = len(sizes)
    for slot in usual:
        n_slots = max(n_slots, slot + 1)
    shared_rows = np.zeros((n_slots, n_clusters), np.int64)
    for i in range(len(usual)):
        shared_rows[usual[i], labels[i]] += 1

    # A slot offers itself to the cluster with most of its rows, which takes the best offer.
    offers, taken = np.zeros(n_clusters, np.int64), np.zeros(n_slots, np.int64)
    for slot in range(n_slots):
        best = 0
        for k in range(n_clusters):
            best = k if shared_rows[slot, k] > shared_rows[slot, best] else best
        if shared_rows[slot, best] > offers[best]:
            offers[best], slots[best] = shared_rows[slot, best], slot
    for k in range(n_clusters):
        if offers[k]:
            taken[slots[k]] = 1

    # The other clusters take the free slots, largest first.
    for slot in range(n_slots):
        largest = -1
        for k in range(0 if taken[slot] else n_clusters):
            if not offers[k] and (largest < 0 or sizes[k] > sizes[largest]):
                largest = k
        if largest >= 0:
            offers[largest], slots[largest] = 1, slot

    # Boyer and Moore's running vote finds a row's majority slot without a count for each.
    for i in range(len(votes)):
        votes[i] += 1 if slots[labels[i]] == usual[i] else -1
        if votes[i] < 0:
            usual[i], votes[i] = slots[labels[i]], 1
