"""The blocked label sweep: all rows at once, given every cluster's mass and Gaussian.

Rows are read in a circle from a random start. The sweep conditions on where each cluster first
appears, so that row stays and earlier rows cannot join. No cluster can then empty, the other
labels are independent, and no empty component needs to exist.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.random import Generator

from parsimix.samplers.kernels import lanes
from parsimix.samplers.kernels.clusters import flush, stage
from parsimix.samplers.kernels.compiler import kernel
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


@kernel
def draw_labels(s: State, start: int, stop: int, thread: int) -> None:
    """Fill `proposed` and `changed` for tiles `start` to `stop`.

    A row's random number depends on its position alone, and not on which thread takes it.
    """
    now, table, first = s.now, s.lanes[thread], s.first
    tiles, roots, centers, log_peak = s.tiles, s.root, s.center, s.log_peak
    n_clusters = now.K
    for tile in range(start, stop):
        largest = broadcast(-math.inf)
        for k in range(n_clusters):
            score = log_peak[k] - 0.5 * lanes.squared_distances(tiles, tile, roots[k], centers[k])
            store(table, k, score)
            largest = lanes.maximum(score, largest)
        rank = lanes.counting() + (tile * TILE - now.first_row)
        rank = if_less(rank, 0.0, rank + now.n, rank)
        total = allowed = surprise = broadcast(0.0)
        for k in range(n_clusters):
            score = load(table, k) - largest
            odds = lanes.exp(score)
            total, surprise = total + odds, surprise - odds * score
            allowed = if_less(first[k], rank, allowed + odds, allowed)
            store(table, k, allowed)
        target = lanes.uniforms(now.key, tile * TILE) * allowed
        label = broadcast(0.0)
        for k in range(n_clusters - 1):
            label = if_less(load(table, k), target, label + 1.0, label)
        # A row stays put when every cluster open to it has underflowed, whichever it is in.
        label = if_less(allowed, _UNDERFLOW, -1.0, label)
        s.changed[tile] = lanes.differing(s.labels, tile, label, s.proposed)
        if now.measuring:
            log_total = lanes.log(total)
            density, entropy = largest + log_total, log_total + surprise / total
            store(s.row_density, tile, density)
            row = lanes.counting() + tile * TILE
            s.tile_sums[tile, 0] = lanes.total(if_less(row, now.n, density, 0.0))
            s.tile_sums[tile, 1] = lanes.total(if_less(row, now.n, entropy, 0.0))


@kernel
def end_sweep(s: State) -> None:
    """Move the rows whose label changed; the others cost nothing."""
    now, labels, proposed, changed = s.now, s.labels, s.proposed, s.changed
    for k in range(now.K):
        proposed[(now.first_row + s.first[k]) % now.n] = -1
    for tile in range((now.n + TILE - 1) // TILE):
        bits = changed[tile]
        while bits:
            i = tile * TILE + trailing_zeros(bits)
            bits &= bits - 1
            if i < now.n and proposed[i] >= 0:
                stage(s, labels[i] + 0, ~i)
                stage(s, proposed[i] + 0, i)
                labels[i] = proposed[i]
    for k in range(now.K):
        flush(s, k)
