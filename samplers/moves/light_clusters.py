"""Collapsed sweeps for one light cluster at a time, at a fraction of the cost of a whole sweep.

A cluster with few rows for its parameters clings to them in the blocked sweep, and on large data
can outlive a whole run. So a light cluster has its parameters integrated out while it trades rows
with the heavy ones. Their parameters stay as they are, and so does each row's density under them.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.random import Generator

from parsimix.numerics import TILE, Struct, array, kernel, lanes
from parsimix.numerics.lanes import if_less
from parsimix.numerics.variates import accumulate, below, gamma, log_uniform, pick
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.row_densities import RowDensities


class LightSweep(Struct):
    key: int  # of the rows' random numbers
    odds = array("slots")

    @kernel
    def run(self, clusters: Clusters, rng: Generator, densities: RowDensities, sweeps: int) -> None:
        """Make `sweeps` sweeps, each for a random light cluster. `densities` must be current."""
        n_light = 0
        for k in range(clusters.K):
            n_light += densities.is_light(clusters, k)
        for _ in range(sweeps if 0 < n_light < clusters.K else 0):
            k, skip = -1, below(rng, n_light)
            while skip >= 0 and k + 1 < clusters.K:
                k += 1
                skip -= densities.is_light(clusters, k)
            self._sweep(clusters, rng, densities, k)
            log_mass = math.log(gamma(rng, clusters.size[k] - clusters.discount))
            if log_mass < densities.log_light_mass:  # Metropolis, among the masses that are light
                clusters.log_mass[k] = log_mass
        for k in range(clusters.K):
            if not clusters.drawn[k]:
                clusters.component.draw(rng, k)
                clusters.drawn[k] = True

    @kernel
    def _sweep(self, clusters: Clusters, rng: Generator, densities: RowDensities, k: int) -> None:
        """Offer each row in turn a Metropolis move into or out of cluster `k`."""
        data, self.key, clusters.drawn[k] = clusters.data, below(rng, 1 << 53), False
        clusters.component.prepare_predictive(k, data.power)
        for tile in range((data.n + TILE - 1) // TILE):
            if clusters.halted:
                return
            for j in range(data.d):
                lanes.prefetch(data.values, (tile + 1) * data.d + j)
            unvisited = (1 << min(TILE, data.n - tile * TILE)) - 1
            bits = self._candidates(clusters, densities, k, tile) & unvisited
            while bits:
                lane = trailing_zeros(bits)
                unvisited &= -2 << lane
                i = tile * TILE + lane
                new = self._destination(clusters, rng, densities, k, i)
                if new != clusters.labels[i]:
                    clusters.move(i, new)
                    clusters.component.prepare_predictive(k, data.power)
                    bits = self._candidates(clusters, densities, k, tile)
                bits &= unvisited

    @kernel
    def _candidates(self, clusters: Clusters, densities: RowDensities, k: int, tile: int) -> int:
        """A bit for each row of a tile that is in `k`, or whose random number admits it."""
        if clusters.data.weighted:  # each row has a predictive of its own, so is tested singly
            return -1
        score = clusters.component.log_predictives(k, clusters.data, tile, lanes.broadcast(0.0))
        score = score + clusters.log_mass[k] - lanes.load(densities.log_heavy, tile)
        chance = lanes.exp(if_less(score, 0.0, score, 0.0))
        labels = lanes.load_whole(clusters.labels, tile)
        proposed = if_less(lanes.uniforms(self.key, tile * TILE), chance, k, labels)
        return lanes.differing(proposed, labels) | ~lanes.differing(labels, lanes.broadcast(k))

    @kernel
    def _destination(
        self, clusters: Clusters, rng: Generator, densities: RowDensities, k: int, i: int
    ) -> int:
        """The label that candidate row `i` takes."""
        data, old = clusters.data, clusters.labels[i] + 0
        if clusters.n_rows[old] == 1 or (old != k and densities.is_light(clusters, old)):
            return old
        if old != k and not data.weighted:
            return k
        log_ratio = data.weight(i) * clusters.log_mass[k] - densities.log_heavy.flat[i]
        log_ratio += clusters.component.log_predictive(k, data, i, old == k)
        if old != k:
            return k if log_uniform(rng) < log_ratio else old
        if not log_uniform(rng) < -log_ratio:
            return k
        for other in range(clusters.K):
            light = densities.is_light(clusters, other)
            self.odds[other] = -math.inf if light else clusters.log_odds(other, i)
        accumulate(self.odds, clusters.K)
        return pick(rng, self.odds, clusters.K)
