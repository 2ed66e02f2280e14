"""The collapsed (Chinese restaurant) label sweep: Neal's (2000) algorithm 3."""

import math

from numpy.random import Generator

from parsimix.numerics import Struct, array, kernel
from parsimix.numerics.variates import accumulate, below, pick
from parsimix.samplers.clusters import Clusters


class CollapsedSweep(Struct):
    odds = array("slots")
    log_growth = array("slots")  # for a row of weight 1

    @kernel
    def run(self, clusters: Clusters, rng: Generator, n_rows: int) -> None:
        """Redraw the labels of `n_rows` rows, in a circle from a random start."""
        if n_rows == 0:
            return
        odds, empty = self.odds, clusters.capacity
        clusters.clear(empty)
        self._prepare(clusters, empty)
        for k in range(clusters.K):
            self._prepare(clusters, k)
        start = below(rng, clusters.data.n)
        for step in range(n_rows):
            if clusters.halted:
                return
            i, end = (start + step) % clusters.data.n, clusters.K
            old = clusters.labels[i] + 0
            alone = clusters.n_rows[old] == 1
            for k in range(end):
                odds[k] = -math.inf if alone and k == old else self._log_odds(clusters, k, i)
            odds[end] = self._log_odds(clusters, empty, i) + clusters.log_opening(end - alone)
            # Odds that are not numbers would pick a new cluster, whether or not there is room.
            if not math.isfinite(accumulate(odds, end + 1) + clusters.log_v[end - alone]):
                continue
            new = pick(rng, odds, end + 1)
            if new == old or (alone and new == end):
                continue
            if new == end:
                clusters.clear(new)
                clusters.K += 1
            clusters.move(i, new)
            self._prepare(clusters, new)
            if alone:
                clusters.drop(old)
            self._prepare(clusters, old)
        clusters.mend()

    @kernel
    def _prepare(self, clusters: Clusters, k: int) -> None:
        clusters.component.prepare_predictive(k, clusters.data.power)
        clusters.drawn[k] = False
        self.log_growth[k] = clusters.log_growth(clusters.size[k], 1.0)

    @kernel
    def _log_odds(self, clusters: Clusters, k: int, i: int) -> float:
        """Of row `i` being in cluster `k`, given the cluster's other rows."""
        own, weight = clusters.labels[i] == k, clusters.data.weight(i)
        log_prior = self.log_growth[k]
        if own or weight != 1.0:
            log_prior = clusters.log_growth(clusters.size[k] - own * weight, weight)
        return log_prior + clusters.component.log_predictive(k, clusters.data, i, own)
