"""The blocked label sweep: all rows at once, given every cluster's mass and Gaussian.

Rows are read in a circle from a random start. The sweep conditions on where each cluster first
appears, so that row stays and earlier rows cannot join. No cluster can then empty, the other
labels are independent, and no empty component needs to exist.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band, lanes
from parsimix.numerics.compiler import atomic_add, atomic_set, inlined, kernel
from parsimix.numerics.lanes import TILE, Lanes, broadcast, if_less, load, store
from parsimix.numerics.variates import accumulate, below
from parsimix.samplers.clusters import is_guest
from parsimix.samplers.moves.tallies import commit, flush, stage
from parsimix.samplers.state import State

_UNDERFLOW = 1e-280
_TAKEN, _DONE = 0, 1
# Looks for the next sweep, a few hundred microseconds' worth: about the cost of sleeping instead.
_PATIENCE = 50_000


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
    while unseen and rank < n:
        if first[labels[i]] < 0:
            first[labels[i]] = rank
            unseen -= 1
        i, rank = (i + 1 if i + 1 < n else 0), rank + 1
    if now.measuring:
        band.copy(s.log_mass, s.weights)
        now.log_total_mass = accumulate(s.weights, now.K)
    s.progress[_DONE] = 0
    atomic_set(s.progress, _TAKEN, 0)  # from here on, other threads may help


@inlined
def _score_tile(s: State, tile: int, table: ndarray) -> Lanes:
    """Leave the log of mass × density in `table`, a row for each cluster; return the largest."""
    tiles, roots, centers, log_peak = s.tiles, s.root, s.center, s.log_peak
    largest, d = broadcast(-math.inf), centers.shape[1]
    for k in range(s.now.K):
        # The next tile arrives a little at a time, behind the arithmetic.
        j = k  # a range with a variable step would cost an integer division
        while j < d:
            lanes.prefetch(tiles, (tile + 1) * d + j)
            j += s.now.K
        score = log_peak[k] - 0.5 * lanes.squared_distances(tiles, tile, roots[k], centers[k])
        store(table, k, score)
        largest = lanes.maximum(score, largest)
    return largest


@inlined
def _weigh_tile(s: State, tile: int, table: ndarray, largest: Lanes) -> None:
    """Turn the scores in `table` into odds, and note what `measure` and the guests need of them."""
    now = s.now
    surprise = total = hosts = broadcast(0.0)
    for k in range(now.K):
        score = load(table, k) - largest
        odds = lanes.exp(score)
        surprise = surprise - odds * score
        store(table, k, odds)
    if now.measuring or now.guest_sweeps:
        for k in range(now.K):
            total = total + load(table, k)
            hosts = hosts + load(table, k) * (0.0 if is_guest(s, k) else 1.0)
        store(s.host_density, tile, largest + lanes.log(hosts + 1e-300))
    if now.measuring:
        row, log_total = lanes.counting() + tile * TILE, lanes.log(total)
        density, entropy = largest + log_total, log_total + surprise / total
        s.tile_sums[tile, 0] = lanes.total(if_less(row, now.n, density, 0.0))
        s.tile_sums[tile, 1] = lanes.total(if_less(row, now.n, entropy, 0.0))


@inlined
def _draw_tile(s: State, tile: int, table: ndarray) -> int:
    """Leave a tile's new labels in `table`'s last row, and return a bit for each that differs.

    Lay a row's odds round a circle. It takes a random point of its own cluster's arc, and moves to
    the opposite point. That keeps the Gibbs distribution, and stays put as seldom as any move can.
    A row's random number depends on its position alone, and not on which thread takes it.
    """
    now, first, n_clusters = s.now, s.first, s.now.K
    _weigh_tile(s, tile, table, _score_tile(s, tile, table))
    row = lanes.counting() + tile * TILE
    rank = if_less(row, now.first_row, row + now.n, row) - now.first_row
    old, share = lanes.load_whole(s.labels, tile), lanes.uniforms(now.key, tile * TILE)
    allowed = point = broadcast(0.0)
    for k in range(n_clusters):
        odds = load(table, k)
        point = if_less(k - 1, old, allowed + share * odds, point)
        allowed = allowed + if_less(first[k], rank, odds, 0.0)
        store(table, k, allowed)
    half = 0.5 * allowed
    target = if_less(point, half, point + half, point - half)
    new = broadcast(0.0)
    for k in range(n_clusters - 1):
        new = new + if_less(target, load(table, k), 0.0, 1.0)
    # A row stays put when every cluster open to it has underflowed, whichever it is in.
    new = if_less(target, allowed - _UNDERFLOW, new, old)
    store(table, len(table) - 1, new)
    return lanes.differing(if_less(row, now.n, new, old), old)


@inlined
def _move_rows(s: State, block: int, tile: int, bits: int, drawn: ndarray) -> None:
    """Give the rows of a tile that `bits` marks their `drawn` labels; the others cost nothing."""
    now, labels = s.now, s.labels
    while bits:
        lane = trailing_zeros(bits)
        bits &= bits - 1
        i = tile * TILE + lane
        old, new = labels[i] + 0, int(drawn[lane])
        if i - now.first_row + (now.n if i < now.first_row else 0) != s.first[old]:
            stage(s, block, old, ~i)
            stage(s, block, new, i)
            labels[i] = new


@kernel
def draw_labels(s: State) -> None:
    """Relabel the blocks that no other thread has taken, and tally the rows that move."""
    n_tiles, blocks = (s.now.n + TILE - 1) // TILE, len(s.lanes)
    for _ in range(blocks):
        block = atomic_add(s.progress, _TAKEN, 1)
        if block >= blocks:
            return
        table = s.lanes[block]
        for tile in range(n_tiles * block // blocks, n_tiles * (block + 1) // blocks):
            if s.now.halted:
                break
            _move_rows(s, block, tile, _draw_tile(s, tile, table), table[len(table) - 1])
        for k in range(s.now.K):
            flush(s, block, k)
        atomic_add(s.progress, _DONE, 1)


@kernel
def help_sweeps(s: State) -> None:
    """Take part in another thread's sweeps until its draw's last, or until it keeps us waiting."""
    waited = 0
    while waited < _PATIENCE:
        waited += 1
        if atomic_add(s.progress, _TAKEN, 0) < len(s.lanes):
            draw_labels(s)
            waited = 0
        elif waited == 1 and s.now.measuring:
            return


@kernel
def end_sweep(s: State) -> None:
    while atomic_add(s.progress, _DONE, 0) < len(s.lanes):
        pass  # a helper is within its last block, which ends sooner than a sleeping thread wakes
    for k in range(s.now.K):
        commit(s, len(s.lanes), k)
