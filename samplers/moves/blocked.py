"""The blocked label sweep: all rows at once, given every cluster's mass and parameters.

Rows are read in a circle from a random start. The sweep conditions on where each cluster first
appears, so that row stays and earlier rows cannot join. No cluster can then empty, the other
labels are independent, and no empty component needs to exist.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import TILE, Lanes, Struct, array, inlined, kernel, lanes
from parsimix.numerics.compiler import atomic_add, atomic_set
from parsimix.numerics.lanes import broadcast, if_less, load, store
from parsimix.numerics.variates import below
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.row_densities import RowDensities

_UNDERFLOW = 1e-280  # above the sum of any number of odds that `lanes.exp` has floored
_TAKEN, _DONE = 0, 1  # the counts of blocks in `progress`
# Looks for the next sweep, a few hundred microseconds' worth: about the cost of sleeping instead.
_PATIENCE = 50_000


class BlockedSweep(Struct):
    start: int  # the row that the circle starts from
    key: int  # of the rows' random numbers
    wants_help: bool
    plain: bool  # Gibbs draws, which unlike reflections do not depend on the clusters' order
    first = array("slots", dtype=int)  # how far round the circle each cluster first appears
    odds = array("blocks", "slots", TILE)  # the last slot, a spare one, takes the new labels
    progress = array(2, dtype=int, fill=2**62)  # none is left until a sweep begins

    def has_blocks_left(self) -> bool:
        return bool(self.progress[_TAKEN] < len(self.odds))

    @kernel
    def run(self, clusters: Clusters, rng: Generator, densities: RowDensities) -> None:
        first, labels, n = self.first, clusters.labels, clusters.data.n
        self.start, self.key, unseen = below(rng, n), below(rng, 1 << 53), clusters.K
        for k in range(clusters.K):
            first[k] = -1
            if clusters.n_rows[k] == 1:
                first[k] = (clusters.row_sum[k] - self.start) % n
                unseen -= 1
        i, rank = self.start, 0
        while unseen and rank < n:
            if first[labels[i]] < 0:
                first[labels[i]] = rank
                unseen -= 1
            i, rank = (i + 1 if i + 1 < n else 0), rank + 1
        densities.record_masses(clusters)
        self._sweep(clusters, densities)

    @kernel
    def assign(self, clusters: Clusters, densities: RowDensities) -> None:
        """Label all rows with none held back, for a start. It is no move: a cluster may empty."""
        for k in range(clusters.K):
            self.first[k] = -1
        self._sweep(clusters, densities)

    @kernel
    def measure(self, clusters: Clusters, densities: RowDensities) -> None:
        """Find the rows' densities as a sweep would, and move none."""
        densities.record_masses(clusters)
        for tile in range((clusters.data.n + TILE - 1) // TILE):
            _set_odds(clusters, densities, tile, self.odds[0])

    @kernel
    def help(self, clusters: Clusters, densities: RowDensities) -> None:
        """Take part in another thread's sweeps, until it wants no more or keeps us waiting."""
        waited = 0
        while waited < _PATIENCE and self.wants_help:
            waited += 1
            if atomic_add(self.progress, _TAKEN, 0) < len(self.odds):
                self._draw_blocks(clusters, densities)
                waited = 0

    @kernel
    def _sweep(self, clusters: Clusters, densities: RowDensities) -> None:
        self.progress[_DONE] = 0
        atomic_set(self.progress, _TAKEN, 0)  # from here on, other threads may help
        self._draw_blocks(clusters, densities)
        while atomic_add(self.progress, _DONE, 0) < len(self.odds):
            pass  # a helper is within its last block, which ends sooner than a sleeper wakes
        for k in range(clusters.K):
            clusters.commit(k, len(self.odds))
        clusters.mend()

    @kernel
    def _draw_blocks(self, clusters: Clusters, densities: RowDensities) -> None:
        """Relabel the blocks that no other thread has taken, and tally the rows that move."""
        n_tiles, blocks = (clusters.data.n + TILE - 1) // TILE, len(self.odds)
        for _ in range(blocks):
            block = atomic_add(self.progress, _TAKEN, 1)
            if block >= blocks:
                return
            odds = self.odds[block]
            for tile in range(n_tiles * block // blocks, n_tiles * (block + 1) // blocks):
                if clusters.halted:
                    break
                _set_odds(clusters, densities, tile, odds)
                bits = self._draw_tile(clusters, tile, odds)
                self._move_rows(clusters, block, tile, bits, odds[len(odds) - 1])
            for k in range(clusters.K):
                clusters.flush(block, k)
            atomic_add(self.progress, _DONE, 1)

    @inlined
    def _draw_tile(self, clusters: Clusters, tile: int, odds: ndarray) -> int:
        """Draw a tile's new labels, and return a bit for each that differs.

        Lay a row's odds round a circle. It takes a random point of its own cluster's arc, and moves
        to the opposite point. That keeps the Gibbs distribution, and stays put as seldom as any
        move can. A row's random number depends on its position, not on which thread takes it.
        """
        first, n, n_clusters = self.first, clusters.data.n, clusters.K
        row = lanes.counting() + tile * TILE
        rank = if_less(row, self.start, row + n, row) - self.start
        old, share = lanes.load_whole(clusters.labels, tile), lanes.uniforms(self.key, tile * TILE)
        allowed = point = broadcast(0.0)
        for k in range(n_clusters):
            arc = load(odds, k)
            point = if_less(k - 1, old, allowed + share * arc, point)
            allowed = allowed + if_less(first[k], rank, arc, 0.0)
            store(odds, k, allowed)
        half = 0.5 * allowed
        target = if_less(point, half, point + half, point - half)
        if self.plain:
            target = share * allowed
        new = broadcast(0.0)
        for k in range(n_clusters - 1):
            new = new + if_less(target, load(odds, k), 0.0, 1.0)
        # A row stays put when every cluster open to it has underflowed, whichever it is in.
        new = if_less(target, allowed - _UNDERFLOW, new, old)
        store(odds, len(odds) - 1, new)
        return lanes.differing(if_less(row, n, new, old), old)

    @inlined
    def _move_rows(self, clusters: Clusters, block: int, tile: int, bits: int, to: ndarray) -> None:
        """Move the rows of a tile that `bits` marks `to` their new labels; others cost nothing."""
        labels, start, n = clusters.labels, self.start, clusters.data.n
        while bits:
            lane = trailing_zeros(bits)
            bits &= bits - 1
            i = tile * TILE + lane
            old, new = labels[i] + 0, int(to[lane])
            if i - start + (n if i < start else 0) != self.first[old]:
                clusters.stage(block, old, ~i)
                clusters.stage(block, new, i)
                labels[i] = new


@inlined
def _set_odds(clusters: Clusters, densities: RowDensities, tile: int, odds: ndarray) -> None:
    """Set a row of `odds` for each cluster: `Clusters.log_odds` for a tile, over the largest."""
    data, component, n_clusters = clusters.data, clusters.component, clusters.K
    largest: Lanes = broadcast(-math.inf)
    for k in range(n_clusters):
        # The next tile arrives a little at a time, behind the arithmetic.
        j = k  # a range with a variable step would cost an integer division
        while j < data.d:
            lanes.prefetch(data.values, (tile + 1) * data.d + j)
            j += n_clusters
        score = clusters.log_mass[k] + data.power * component.log_densities(k, data, tile)
        if clusters.outcomes.count:
            score = score + clusters.outcomes.log_densities(k, tile)
        if data.weighted:
            score = score * load(data.weights, tile)
        store(odds, k, score)
        largest = lanes.maximum(score, largest)
    surprise = broadcast(0.0)
    for k in range(n_clusters):
        score = load(odds, k) - largest
        share = lanes.exp(score)
        surprise = surprise - share * score
        store(odds, k, share)
    densities.record(clusters, tile, odds, largest, surprise)
