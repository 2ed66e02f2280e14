"""The `Component` that the moves see. Means integrate out, and loadings stay in the state.

With shared loadings every move serves. With a cluster's own, its statistics cannot be carried to
other loadings, so only the blocked sweep and births do.
"""

import math

from parsimix.numerics import Lanes, Tiles, band, inlined, kernel, lanes
from parsimix.numerics.variates import log_gamma_density
from parsimix.samplers.components.interface import Component
from parsimix.samplers.components.low_rank import cells, parameters
from parsimix.samplers.components.low_rank.state import LowRankState
from parsimix.samplers.partition import Partition


class LowRank(LowRankState, Component):
    propose = parameters.propose
    draw = parameters.draw_mean
    update = parameters.update

    prepare_cells = cells.prepare_cells
    log_marginal = cells.log_marginal
    draw_missing = cells.draw_missing
    draw_coarse = cells.draw_coarse
    propose_cells = cells.propose_cells
    log_cell_ratio = cells.log_cell_ratio

    @kernel
    def copy(self, source: int, target: int) -> None:
        self.sizes[target], self.energies[target] = self.sizes[source], self.energies[source]
        for vectors in (self.sums, self.means):
            band.copy(vectors[source], vectors[target])
        if self.own:
            self.log_peaks[target] = self.log_peaks[source]
            band.copy(self.strengths[source], self.strengths[target])
            for matrices in (self.loadings, self.projections, self.triangles):
                band.copy(matrices[source], matrices[target])

    @kernel
    def log_evidence(self, k: int) -> float:
        """Of the rows given the covariance."""
        kappa, n = self.prior.kappa, self.sizes[k]
        self.set_posterior_mean(k)
        band.copy(self.prior.mean, self.gap)
        energy = self.energies[k] + kappa * self.length(k, self.gap)
        energy -= (kappa + n) * self.length(k, self.posterior_means[k])
        total = n * self.log_peaks[self.set_of(k)] - 0.5 * energy
        return total + 0.5 * self.d * math.log(kappa / (kappa + n))

    @inlined
    def log_density(self, k: int, data: Tiles, i: int) -> float:
        return self.log_peaks[self.set_of(k)] - 0.5 * self.distance(k, data, i, self.means[k])

    @inlined
    def log_densities(self, k: int, data: Tiles, tile: int) -> Lanes:
        distances = self.distances(k, data.values, tile, self.means[k])
        return self.log_peaks[self.set_of(k)] - 0.5 * distances

    @kernel
    def prepare_predictive(self, k: int, power: float) -> None:
        self.set_posterior_mean(k)

    @kernel
    def _predictive(self, k: int, own: bool) -> tuple[float, float]:
        """Its log peak, and the factor of a squared distance from the posterior mean."""
        c = self.prior.kappa + max(self.sizes[k] - own, 0.0)
        peak = self.log_peaks[self.set_of(k)] + 0.5 * self.d * math.log(c / (c + 1.0))
        return peak, 0.5 * ((c + 1.0) / c if own else c / (c + 1.0))

    @kernel
    def log_predictive(self, k: int, data: Tiles, i: int, own: bool) -> float:
        peak, factor = self._predictive(k, own)
        return peak - factor * self.distance(k, data, i, self.posterior_means[k])

    @kernel
    def log_predictives(self, k: int, data: Tiles, tile: int, own: Lanes) -> Lanes:
        distances = self.distances(k, data.values, tile, self.posterior_means[k])
        joining, staying = self._predictive(k, False), self._predictive(k, True)
        return lanes.if_less(
            0.0, own, staying[0] - staying[1] * distances, joining[0] - joining[1] * distances
        )

    @kernel
    def log_shared_prior(self) -> float:
        """Of the noise, since no hyperparameter of the user's reaches the loadings."""
        total, prior = 0.0, self.prior
        for j in range(self.d):
            total += log_gamma_density(
                1.0 / self.noise[j], 0.5 * prior.dof, 0.5 * prior.scale[j, 0]
            )
        return total

    @kernel
    def log_shared_ratio(self, partition: Partition) -> float:
        """It integrates out the loadings too. Their conditional is given factors, so it is low."""
        return self.log_ratio
