"""The blocked label sweep: all rows at once, given every cluster's mass and Gaussian.

Rows are read in a circle from a random start. The sweep conditions on where each cluster first
appears, so that row stays and earlier rows cannot join. No cluster can then empty, the other
labels are independent, and no empty component needs to exist.
"""

import numpy as np
from numpy.random import Generator

from parsimix.samplers.kernels import lanes
from parsimix.samplers.kernels.clusters import move_row
from parsimix.samplers.kernels.compiler import inlined, kernel
from parsimix.samplers.kernels.lanes import TILE, broadcast, if_less, load, store
from parsimix.samplers.kernels.state import State
from parsimix.samplers.kernels.variates import below

_UNDERFLOW = 1e-280


@kernel
def begin_sweep(s: State, rng: Generator) -> None:
    now, first, labels = s.now, s.first, s.labels
    n = now.n
    now.first_row = below(rng, n)
    now.key = below(rng, 1 << 53)
    unseen = now.K
    for k in range(now.K):
        first[k] = -1
        if s.count[k] == 1.0:
            first[k] = (s.row_sum[k] - now.first_row) % n
            unseen -= 1
    i, rank = now.first_row, 0
    while unseen:
        if first[labels[i]] < 0:
            first[labels[i]] = rank
            unseen -= 1
        i, rank = (i + 1 if i + 1 < n else 0), rank + 1


@inlined
def _row_uniform(key: int, i: int) -> float:
    """SplitMix64 at position `i`, so that a row's draw does not depend on which thread takes it."""
    z = np.uint64(key) + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def draw_labels(s: State, start: int, stop: int, thread: int) -> None:
    """Fill `proposed` for tiles `start` to `stop`."""
    now, table, first = s.now, s.lanes[thread], s.first
    tiles, roots, centers, log_peak, proposed = s.tiles, s.root, s.center, s.log_peak, s.proposed
    n_clusters, key, first_row = now.K, now.key, now.first_row
    uniforms, ranks = table[n_clusters], table[n_clusters + 1]
    for tile in range(start, stop):
        for lane in range(TILE):
            uniforms[lane] = _row_uniform(key, tile * TILE + lane)
            ranks[lane] = tile * TILE + lane - first_row
        largest = broadcast(-np.inf)
        for k in range(n_clusters):
            score = log_peak[k] - 0.5 * lanes.squared_distances(tiles, tile, roots[k], centers[k])
            store(table, k, score)
            largest = lanes.maximum(score, largest)
        rank = load(table, n_clusters + 1)
        rank = if_less(rank, 0.0, rank + now.n, rank)
        total = allowed = surprise = broadcast(0.0)
        for k in range(n_clusters):
            score = load(table, k) - largest
            odds = lanes.exp(score)
            total, surprise = total + odds, surprise - odds * score
            allowed = if_less(first[k], rank, allowed + odds, allowed)
            store(table, k, allowed)
        target = load(table, n_clusters) * allowed
        label = broadcast(0.0)
        for k in range(n_clusters - 1):
            label = if_less(load(table, k), target, label + 1.0, label)
        # A row stays put when every cluster open to it has underflowed, whichever it is in.
        store(table, n_clusters, if_less(allowed, _UNDERFLOW, -1.0, label))
        out = proposed[tile * TILE :]
        for lane in range(TILE):
            out[lane] = np.int32(uniforms[lane])
        if now.measuring:
            log_total = lanes.log(total)
            store(s.row_density, tile, largest + log_total)
            store(s.row_entropy, tile, log_total + surprise / total)


@kernel
def end_sweep(s: State) -> None:
    """Move the rows whose label changed; the others cost nothing."""
    now, labels, proposed, moved = s.now, s.labels, s.proposed, s.pool
    for k in range(now.K):
        proposed[(now.first_row + s.first[k]) % now.n] = k
    n_moved = 0
    for start in range(0, now.n, TILE):
        old, new = labels[start:], proposed[start:]
        changed = np.int32(0)
        for lane in range(TILE):
            changed |= old[lane] ^ new[lane]
        if changed:
            for lane in range(min(TILE, now.n - start)):
                moved[n_moved] = start + lane
                n_moved += (old[lane] != new[lane]) & (new[lane] >= 0)
    for position in range(n_moved):
        i = moved[position] + 0
        move_row(s, i, proposed[i] + 0)
