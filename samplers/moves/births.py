"""Births and deaths of clusters of one or two rows, at a cost that does not grow with the rows.

A birth picks rows with fixed chances and gives them a cluster of their own. A death draws their
labels among the other clusters, whose parameters stay as they are. Two close outliers can be likely
together though neither is likely alone, so pairs have a move of their own.
"""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import Struct, array, kernel
from parsimix.numerics.variates import accumulate, below, log_uniform, pick, uniform
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.row_densities import RowDensities


class Births(Struct):
    cumulative = array("n")  # chances of proposing each row
    odds = array("slots")

    @kernel
    def run(self, clusters: Clusters, rng: Generator, attempts: int) -> None:
        """Offer a row a cluster, or offer a random singleton its end."""
        n_rows = clusters.n_rows
        for _ in range(attempts):
            if clusters.halted:
                return
            singletons = 0
            for k in range(clusters.K):
                singletons += n_rows[k] == 1
            if uniform(rng) < 0.5:
                i = pick(rng, self.cumulative, clusters.data.n)
                old = clusters.labels[i] + 0
                if n_rows[old] > 1:
                    log_ratio = self._log_ratio(clusters, rng, i, _propose(clusters, i, i))
                    after = singletons + 1.0 + (n_rows[old] == 2)
                    if log_uniform(rng) < log_ratio - math.log(after):
                        _accept(clusters, rng, i, i)
            elif singletons:
                old, skip = -1, below(rng, singletons)
                while skip >= 0 and old + 1 < clusters.K:
                    old += 1
                    skip -= n_rows[old] == 1
                i = clusters.row_sum[old]
                if log_uniform(rng) < math.log(singletons) - self._log_ratio(clusters, rng, i, old):
                    clusters.move(i, pick(rng, self.odds, clusters.K))
                    clusters.drop(old)
        clusters.mend()

    @kernel
    def _log_ratio(self, clusters: Clusters, rng: Generator, i: int, k: int) -> float:
        """All of the log ratio for row `i` alone in slot `k`, but the choice among singletons."""
        before, total = self.cumulative[i - 1] if i else 0.0, self.cumulative[clusters.data.n - 1]
        chance = (self.cumulative[i] - before) / total
        log_ratio = _log_alone(clusters, rng, k) - math.log(chance)
        return log_ratio - _log_elsewhere(clusters, i, k, self.odds)


class PairBirths(Struct):
    pairs = array(0, 2, dtype=int)  # rows that are proposed together
    cumulative = array(0)  # their chances
    log_odds = array(0)  # which `score` sets
    odds = array("slots")

    @kernel
    def run(self, clusters: Clusters, rng: Generator, attempts: int) -> None:
        """Pick one of the pairs. Offer it a cluster, or the end of the one that it makes."""
        n_rows, odds = clusters.n_rows, self.odds
        for _ in range(attempts if len(self.pairs) else 0):
            if clusters.halted:
                return
            pair = pick(rng, self.cumulative, len(self.pairs))
            i, j = self.pairs[pair, 0], self.pairs[pair, 1]
            home, other_home = clusters.labels[i] + 0, clusters.labels[j] + 0
            if n_rows[home] == 1 or n_rows[other_home] == 1:
                continue
            dying = home == other_home and n_rows[home] == 2
            k = home if dying else _propose(clusters, i, j)
            log_ratio = _log_alone(clusters, rng, k)
            log_ratio -= _log_elsewhere(clusters, i, k, odds) + _log_elsewhere(clusters, j, k, odds)
            if dying and log_uniform(rng) < -log_ratio:
                for row in (i, j):
                    _log_elsewhere(clusters, row, k, odds)
                    clusters.move(row, pick(rng, odds, clusters.K))
                clusters.drop(k)
            elif not dying and log_uniform(rng) < log_ratio:
                _accept(clusters, rng, i, j)
        clusters.mend()

    @kernel
    def score(self, clusters: Clusters, rng: Generator, densities: RowDensities) -> None:
        """Set the log odds, up to a constant, that each pair stands alone."""
        for pair in range(len(self.pairs)):
            if clusters.halted:
                return
            i, j = self.pairs[pair, 0], self.pairs[pair, 1]
            alone = clusters.log_weight(rng, _propose(clusters, i, j), True)
            self.log_odds[pair] = alone - densities.log_heavy.flat[i] - densities.log_heavy.flat[j]


@kernel
def _log_elsewhere(clusters: Clusters, i: int, own: int, odds: ndarray) -> float:
    """Log of row `i`'s total odds in all clusters but `own`; `odds` is left ready for `pick`."""
    for k in range(clusters.K):
        odds[k] = clusters.log_odds(k, i)
    odds[own] = -math.inf
    return accumulate(odds, clusters.K)


@kernel
def _log_alone(clusters: Clusters, rng: Generator, k: int) -> float:
    """Evidence and prior odds of cluster `k`, which is only proposed if it is in slot K."""
    fresh = k == clusters.K
    log_prior = clusters.log_opening(clusters.K - 1 + fresh)
    return clusters.log_factor(rng, k, fresh) + log_prior


@kernel
def _propose(clusters: Clusters, i: int, j: int) -> int:
    """Count rows `i` and `j`, which may be one row, in the first free slot, and return that."""
    new = clusters.K
    clusters.clear(new)
    clusters.add(new, i, 1)
    if j != i:
        clusters.add(new, j, 1)
    return new


@kernel
def _accept(clusters: Clusters, rng: Generator, i: int, j: int) -> None:
    """Make a cluster of what `_propose` counted."""
    new = clusters.K
    for row in (i, j):
        if clusters.labels[row] != new:
            clusters.add(clusters.labels[row] + 0, row, -1)
            clusters.labels[row] = new
    clusters.K += 1
    clusters.drawn[new] = False
    clusters.draw_mass(rng, new)
    clusters.component.draw(rng, new)
    clusters.outcomes.draw(rng, new)
    clusters.drawn[new] = True
