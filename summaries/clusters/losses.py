"""Compiled moves that lower the expected loss of a partition.

Up to terms free of the estimate, variation of information and Binder's loss are both

    Σₖ f(nₖ) − 2 · mean over draws of Σₖ Σⱼ f(nⱼₖ),

where nₖ is the size of cluster k and nⱼₖ its overlap with component j of a draw. f(n) is n log n
for the first and n² for the second.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

UNPLACED = -1  # the label of an atom that is in no cluster yet


class Tables(NamedTuple):
    """An estimate, with its contingency table against every draw."""

    codes: np.ndarray  # (atom, draw): the component of each atom
    atom_sizes: np.ndarray  # (atom,)
    component_sizes: np.ndarray  # (draw, component)
    f: np.ndarray  # f(0), f(1), ..., f(2 n_rows)
    labels: np.ndarray  # (atom,): the estimate, or UNPLACED
    sizes: np.ndarray  # (cluster,)
    counts: np.ndarray  # (draw, component, cluster)


@njit(cache=True, nogil=True)
def move(tables: Tables, atoms: np.ndarray, targets: np.ndarray) -> float:
    """Put each atom in its target cluster, and return the change in loss."""
    codes, atom_sizes, _, f, labels, sizes, counts = tables
    n_draws = codes.shape[1]
    change = 0.0
    for i in range(len(atoms)):
        atom = atoms[i]
        for cluster, step in ((labels[atom], -atom_sizes[atom]), (targets[i], atom_sizes[atom])):
            if cluster == UNPLACED:
                continue
            shared = 0.0
            for draw in range(n_draws):
                count = counts[draw, codes[atom, draw], cluster]
                shared += f[count + step] - f[count]
                counts[draw, codes[atom, draw], cluster] = count + step
            change += f[sizes[cluster] + step] - f[sizes[cluster]] - 2 * shared / n_draws
            sizes[cluster] += step
        labels[atom] = targets[i]
    return change


@njit(cache=True, nogil=True)
def sweep(tables: Tables, atoms: np.ndarray) -> float:
    """Move each atom in turn to its best cluster, and return the change in loss."""
    codes, atom_sizes, component_sizes, f, labels, sizes, counts = tables
    n_draws = codes.shape[1]
    target, totals = np.empty(1, np.int64), np.empty(len(sizes), np.int64)
    change = 0.0
    for i in range(len(atoms)):
        atom = atoms[i]
        size, home = atom_sizes[atom], labels[atom]
        lowest = np.inf
        if home != UNPLACED:
            shared = elsewhere = 0.0
            for draw in range(n_draws):
                count = counts[draw, codes[atom, draw], home]
                rest = component_sizes[draw, codes[atom, draw]] - count
                shared += f[count] - f[count - size]
                elsewhere += f[rest + size] - f[rest]
            lowest = f[sizes[home]] - f[sizes[home] - size] - 2 * shared / n_draws
            lowest -= 1e-9 * (size + abs(lowest))  # rounding must not break a tie
            # f is convex, so no other cluster costs less than this. Most atoms stop here.
            if lowest <= -elsewhere / n_draws:
                continue

        totals[:] = 0
        for draw in range(n_draws):
            overlaps = counts[draw, codes[atom, draw]]
            for cluster in range(len(totals)):
                totals[cluster] += overlaps[cluster]
        target[0] = home
        offer_empty = True
        for cluster in range(len(sizes)):
            if cluster == home or (sizes[cluster] == 0 and not offer_empty):
                continue
            offer_empty = offer_empty and sizes[cluster] > 0
            growth = f[sizes[cluster] + size] - f[sizes[cluster]]
            # The rise of f is concave, so its value at the mean overlap bounds its mean (Jensen).
            mean = (totals[cluster] + n_draws - 1) // n_draws
            if growth - 2 * (f[mean + size] - f[mean]) >= lowest:
                continue
            shared = 0.0
            for draw in range(n_draws):
                count = counts[draw, codes[atom, draw], cluster]
                shared += f[count + size] - f[count]
            cost = growth - 2 * shared / n_draws
            if cost < lowest:
                lowest, target[0] = cost, cluster
        if target[0] != home:
            change += move(tables, atoms[i : i + 1], target)
    return change


@njit(cache=True, nogil=True)
def add_merge_overlaps(counts: np.ndarray, f: np.ndarray, gains: np.ndarray) -> None:
    """Add to ``gains[a, b]``, for a < b, the rise in Σ f(nⱼₖ) from merging clusters a and b."""
    met = np.empty(counts.shape[2], np.int64)
    for draw in range(counts.shape[0]):
        for component in range(counts.shape[1]):
            row, n_met = counts[draw, component], 0
            for b in range(len(row)):
                if row[b] > 0:
                    for a in met[:n_met]:
                        gains[a, b] += f[row[a] + row[b]] - f[row[a]] - f[row[b]]
                    met[n_met] = b
                    n_met += 1
