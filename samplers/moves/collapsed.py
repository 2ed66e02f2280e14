"""The collapsed (Chinese restaurant) label sweep: Neal's (2000) algorithm 3.

Most rows stay where they are. So if a tile can be scored at once, that decides which of its rows
leave their clusters, and only those are scored singly.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.random import Generator

from parsimix.numerics import TILE, Struct, array, kernel, lanes
from parsimix.numerics.lanes import broadcast, if_equal, if_less, load, store
from parsimix.numerics.variates import accumulate, below, pick
from parsimix.samplers.clusters import Clusters


class CollapsedSweep(Struct):
    by_tiles: bool  # whether `log_predictives` is exact for these rows
    visited: int  # rows, for counting work
    scored_singly: int  # of those
    odds = array("slots")
    log_growth = array("slots", 2)  # for a row of weight 1: another's, and the cluster's own
    scores = array("slots", TILE)  # log odds of one tile's rows

    @kernel
    def run(self, clusters: Clusters, rng: Generator, n_rows: int) -> None:
        """Redraw at least `n_rows` labels, in a circle of tiles from a random start."""
        if n_rows == 0:
            return
        clusters.clear(clusters.capacity)
        self._prepare(clusters, clusters.capacity)
        for k in range(clusters.K):
            self._prepare(clusters, k)
        n_tiles = (clusters.data.n + TILE - 1) // TILE
        tile = below(rng, n_tiles)
        while n_rows > 0 and not clusters.halted:
            count = min(TILE, clusters.data.n - tile * TILE)
            if self.by_tiles and not clusters.data.weighted:
                self._sweep_tile(clusters, rng, tile, count)
            else:
                for i in range(tile * TILE, tile * TILE + count):
                    self._redraw(clusters, rng, i, True)
            self.visited += count
            n_rows, tile = n_rows - count, (tile + 1) % n_tiles
        clusters.mend()

    @kernel
    def _sweep_tile(self, clusters: Clusters, rng: Generator, tile: int, count: int) -> None:
        key, unvisited = below(rng, 1 << 53), (1 << count) - 1
        self._score(clusters, clusters.capacity, tile)
        for k in range(clusters.K):
            self._score(clusters, k, tile)
        bits = self._leavers(clusters, tile, key) & unvisited
        while bits:
            lane = trailing_zeros(bits)
            unvisited &= -2 << lane
            i = tile * TILE + lane
            old = clusters.labels[i] + 0
            if self._redraw(clusters, rng, i, False):
                self._score(clusters, old, tile)
                self._score(clusters, clusters.labels[i] + 0, tile)
                bits = self._leavers(clusters, tile, key)
            bits &= unvisited

    @kernel
    def _score(self, clusters: Clusters, k: int, tile: int) -> None:
        labels, growth = lanes.load_whole(clusters.labels, tile), self.log_growth[k]
        own = if_equal(labels, k, 1.0, 0.0)
        score = clusters.component.log_predictives(k, clusters.data, tile, own)
        store(self.scores, k, score + if_equal(labels, k, growth[1], growth[0]))

    @kernel
    def _leavers(self, clusters: Clusters, tile: int, key: int) -> int:
        """A bit for each row whose random number takes it out of its cluster, or that is alone."""
        labels = lanes.load_whole(clusters.labels, tile)
        opening = load(self.scores, clusters.capacity) + clusters.log_opening(clusters.K)
        largest = opening
        for k in range(clusters.K):
            largest = lanes.maximum(load(self.scores, k), largest)
        total, staying = lanes.exp(opening - largest), broadcast(0.0)
        for k in range(clusters.K):
            odds = lanes.exp(load(self.scores, k) - largest)
            total = total + odds
            if clusters.n_rows[k] > 1:
                staying = if_equal(labels, k, odds, staying)
        leaves = if_less(lanes.uniforms(key, 0) * total, staying, 0.0, 1.0)
        return lanes.differing(leaves, 0.0)

    @kernel
    def _redraw(self, clusters: Clusters, rng: Generator, i: int, may_stay: bool) -> bool:
        """Draw row `i`'s label, and say whether the partition changed."""
        odds, end, old = self.odds, clusters.K, clusters.labels[i] + 0
        alone = clusters.n_rows[old] == 1
        self.scored_singly += 1
        for k in range(end):
            barred = k == old and (alone or not may_stay)
            odds[k] = -math.inf if barred else self._log_odds(clusters, k, i)
        odds[end] = self._log_odds(clusters, clusters.capacity, i)
        odds[end] += clusters.log_opening(end - alone)
        # Odds that are not numbers would pick a new cluster, whether or not there is room.
        if not math.isfinite(accumulate(odds, end + 1) + clusters.log_v[end - alone]):
            return False
        new = pick(rng, odds, end + 1)
        if new == old or (alone and new == end):
            return False
        if new == end:
            clusters.clear(new)
            clusters.K += 1
        clusters.move(i, new)
        self._prepare(clusters, new)
        if alone:
            clusters.drop(old)
        self._prepare(clusters, old)
        return True

    @kernel
    def _prepare(self, clusters: Clusters, k: int) -> None:
        clusters.component.prepare_predictive(k, clusters.data.power)
        clusters.drawn[k] = False
        for own in range(2):
            self.log_growth[k, own] = clusters.log_growth(clusters.size[k] - own, 1.0)

    @kernel
    def _log_odds(self, clusters: Clusters, k: int, i: int) -> float:
        """Of row `i` being in cluster `k`, given the cluster's other rows."""
        own, weight = clusters.labels[i] == k, clusters.data.weight(i)
        log_prior = self.log_growth[k, int(own)]
        if weight != 1.0:
            log_prior = clusters.log_growth(clusters.size[k] - own * weight, weight)
        return log_prior + clusters.component.log_predictive(k, clusters.data, i, own)
