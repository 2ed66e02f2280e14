"""How probable a few more rows are, given the present ones: the steps of `bridge`.

Rows join one at a time, each by its odds of every cluster and of a new one. The product of their
total odds is an importance weight for the ratio of the two evidences. Taking rows out, last first,
gives that same weight at a draw from the larger posterior.
"""

import math

from numpy.random import Generator

from parsimix.numerics import Struct, array, kernel
from parsimix.numerics.variates import accumulate, pick
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.observations import EXACT, Observation, survey

FEWER, PRESENT, MORE = 0, 1, 2  # the three numbers of rows


class Admission(Struct):
    iterations: int  # before each draw
    fewer: int
    more: int
    has_cells: bool  # whether any is latent; if not, nothing may be asked of the observation
    log_v = array(3, "slots")  # of the partition prior
    log_ratios = array(2, 0)  # for each draw: of the present rows over fewer, and of more over them

    odds = array("slots")
    evidence = array("slots")
    rows = array("slots", "d")  # the row in question, with the latent cells that each cluster drew
    missing = array("d", dtype=int)

    @kernel
    def grow(self, clusters: Clusters, rng: Generator, seen: Observation, keep: bool) -> float:
        """Admit the rows up to `more`, and take them out again unless they are to `keep`."""
        n, K = clusters.data.n, clusters.K
        total = self.log_v[MORE, K] - self.log_v[PRESENT, K]
        self._note_evidence(clusters)
        for i in range(n, self.more):
            if clusters.halted:
                return total
            opening = self.log_v[MORE, clusters.K + 1] - self.log_v[MORE, clusters.K]
            total += self._log_total_odds(clusters, rng, seen, i, -1, opening)
            k = clusters.labels[i] = pick(rng, self.odds, clusters.K + 1)
            self._set_row(clusters, seen, i, k)
            if k == clusters.K:
                clusters.copy(clusters.capacity, k)
                clusters.K += 1
            else:
                clusters.add(k, i, 1)
            self.evidence[k] = clusters.component.log_evidence(k)
        if keep:
            clusters.data.n = self.more
        else:
            for i in range(n, self.more):
                clusters.add(clusters.labels[i] + 0, i, -1)
            clusters.K = K
        clusters.mend()
        return total

    @kernel
    def shrink(self, clusters: Clusters, rng: Generator, seen: Observation, keep: bool) -> float:
        """Take out the rows from `fewer` on, and put them back unless that is to `keep`."""
        n, K, total = clusters.data.n, clusters.K, 0.0
        self._note_evidence(clusters)
        for i in range(n - 1, self.fewer - 1, -1):
            if clusters.halted:
                return total
            k = clusters.labels[i] + 0
            clusters.add(k, i, -1)
            K -= clusters.n_rows[k] == 0
            self.evidence[k] = clusters.component.log_evidence(k)
            opening = self.log_v[PRESENT, K + 1] - self.log_v[PRESENT, K]
            total += self._log_total_odds(clusters, rng, seen, i, k, opening)
            self._set_row(clusters, seen, i, k if clusters.n_rows[k] else clusters.K)
        if keep:
            clusters.data.n = self.fewer
            for k in range(clusters.K - 1, -1, -1):
                if clusters.n_rows[k] == 0:
                    clusters.drop(k)
        else:
            for i in range(self.fewer, n):
                clusters.add(clusters.labels[i] + 0, i, 1)
        clusters.mend()
        return total + self.log_v[PRESENT, K] - self.log_v[FEWER, K]

    @kernel
    def _note_evidence(self, clusters: Clusters) -> None:
        for k in range(clusters.K):
            self.evidence[k] = clusters.component.log_evidence(k)

    @kernel
    def _log_total_odds(
        self,
        clusters: Clusters,
        rng: Generator,
        seen: Observation,
        i: int,
        home: int,
        opening: float,
    ) -> float:
        """Set `odds` for `pick`, and leave row `i` alone in the first spare slot.

        The cluster that the row has just left, its `home`, is scored at the latent cells and the
        parameters that it had. Every other proposes its own.
        """
        data, spare, new = clusters.data, clusters.capacity, clusters.K
        start, lane = data.locate(i)
        latent = self.has_cells and survey(seen, i, self.missing) != (0, 0)
        alone = home >= 0 and clusters.n_rows[home] == 0
        own = new if alone else home
        for j in range(data.d if home >= 0 else 0):
            self.rows[own, j] = data.values[start + j, lane]
        for k in range(new + 1):
            self.odds[k] = -math.inf
            if k < new and clusters.n_rows[k] == 0:
                continue
            if k < new or alone:
                clusters.copy(k if k < new else home, spare)
            else:
                clusters.clear(spare)
            log_odds = clusters.log_growth(clusters.size[spare], 1.0)
            if latent:
                row = self.rows[k]
                for j in range(0 if k == own else data.d):
                    row[j] = data.values[start + j, lane]
                log_odds += clusters.component.propose_cells(rng, spare, row, seen, i, k != own)
                self._set_row(clusters, seen, i, k)
            clusters.add(spare, i, 1)
            if k < new:
                self.odds[k] = log_odds + clusters.component.log_evidence(spare) - self.evidence[k]
            else:
                self.odds[k] = log_odds + opening + clusters.log_weight(rng, spare, not alone)
        return accumulate(self.odds, new + 1)

    @kernel
    def _set_row(self, clusters: Clusters, seen: Observation, i: int, k: int) -> None:
        """Give row `i` the latent cells that cluster `k` proposed."""
        start, lane = clusters.data.locate(i)
        for j in range(clusters.data.d if self.has_cells else 0):
            if seen.kind(i, j) != EXACT:
                clusters.data.values[start + j, lane] = self.rows[k, j]
