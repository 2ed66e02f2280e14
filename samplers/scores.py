"""Densities of a chain's present state, for diagnostics and for ranking. No move reads them.

By Chib's (1995) identity, integrating a parameter out multiplies a density by its prior over its
conditional. The logs of such ratios, averaged over draws, estimate what that would add.
"""

from numpy.random import Generator

from parsimix.numerics import TILE, Struct, array, kernel
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.observations import Observation, survey
from parsimix.samplers.row_densities import RowDensities


class Scores(Struct):
    log_likelihood: float  # of the mixture, in the last blocked sweep
    label_entropy: float
    log_partition: float  # its prior
    log_evidence: float  # of the rows given the partition, what is shared and the latent cells
    log_shared_ratio: float  # integrates out what is shared
    log_cell_ratio: float  # and the cells, so that models are ranked on what was recorded
    missing = array("d", dtype=int)  # the columns of one row

    @property
    def log_marginal(self) -> float:
        """A noisy estimate of log p(recorded rows | partition)."""
        return self.log_evidence + self.log_shared_ratio + self.log_cell_ratio

    @kernel
    def measure(self, clusters: Clusters, rng: Generator, densities: RowDensities) -> None:
        self.log_likelihood = self.label_entropy = self.log_evidence = 0.0
        for tile in range((clusters.data.n + TILE - 1) // TILE):
            self.log_likelihood += densities.sums[tile, 0]
            self.label_entropy += densities.sums[tile, 1]
        self.log_partition = clusters.log_v[clusters.K]
        for k in range(clusters.K):
            if clusters.halted:
                return
            self.log_likelihood -= clusters.size[k] * densities.log_total_mass
            self.log_partition += clusters.log_cohesion(clusters.size[k])
            # Fresh importance weights are low on average, so a poor proposal flatters no model.
            clusters.copy(k, clusters.capacity)
            self.log_evidence += clusters.log_weight(rng, clusters.capacity, True)
        self.log_shared_ratio = clusters.component.log_shared_ratio(clusters)

    @kernel
    def measure_cells(self, clusters: Clusters, seen: Observation) -> None:
        data, component, total = clusters.data, clusters.component, 0.0
        for k in range(clusters.K):
            component.prepare_cells(k)
        for i in range(data.n):
            if clusters.halted:
                return
            n_missing, n_coarse = survey(seen, i, self.missing)
            if n_missing or n_coarse:
                missing = self.missing[:n_missing]
                total += component.log_cell_ratio(clusters.labels[i] + 0, data, i, missing, seen)
        self.log_cell_ratio = total
