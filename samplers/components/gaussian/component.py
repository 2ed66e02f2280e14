"""The `Component` that the moves see. The family is data, so one compilation serves all 14."""

from numpy.random import Generator

from parsimix.numerics import Tiles, band, inlined, kernel, lanes, normal
from parsimix.samplers.components.gaussian import cells, evidence, parameters, predictive, shared
from parsimix.samplers.components.gaussian.hyperparameters import draw_dof, draw_kappa, draw_spread
from parsimix.samplers.components.gaussian.ratios import log_shared_ratio
from parsimix.samplers.components.gaussian.rotations import update_rotation
from parsimix.samplers.components.gaussian.state import GaussianState
from parsimix.samplers.components.interface import Component
from parsimix.samplers.partition import Partition


class Gaussian(GaussianState, Component):
    log_evidence = evidence.log_evidence
    propose = parameters.propose
    draw = parameters.draw
    prepare_predictive = predictive.prepare_predictive
    log_predictive = predictive.log_predictive
    log_predictives = predictive.log_predictives
    choose_allocation = predictive.choose_allocation
    prepare_allocation = predictive.prepare_allocation
    prepare_reallocation = predictive.prepare_reallocation
    prepare_cells = cells.prepare_cells
    log_marginal = cells.log_marginal
    draw_missing = cells.draw_missing
    draw_coarse = cells.draw_coarse
    propose_cells = cells.propose_cells
    log_cell_ratio = cells.log_cell_ratio
    refresh = shared.refresh
    log_shared_prior = shared.log_shared_prior
    log_shared_ratio = log_shared_ratio

    @kernel
    def update(self, rng: Generator, partition: Partition, first: bool) -> None:
        """The paper's Gibbs scan. The means are integrated out until their turn, near the end."""
        K, drawn, prior = partition.K, partition.drawn, self.prior
        if first and prior.of_dof.learned:
            draw_dof(self, rng, partition)
        for k in range(K):
            if partition.halted:
                return
            if drawn[k]:
                parameters.note_mean_noise(self, k)
            parameters.draw_covariance(self, rng, k, drawn[k])
        if self.shared_rotation:
            update_rotation(self, rng, self.rotation, 0, K, False)
        if self.shared_volume:
            shared.draw_volume(self, rng, K)
        if not self.own_matrix:
            shared.draw_matrix(self, rng, K)
        if self.own_volume:
            shared.trade_size(self, rng, K)
        if prior.of_spread.learned:
            draw_spread(self, rng, K, False)
        shared.refresh(self)
        for k in range(K):
            parameters.draw_mean(self, rng, k, drawn[k])
        if prior.of_kappa.learned:
            draw_kappa(self, rng, K)

    @inlined
    def log_density(self, k: int, data: Tiles, i: int) -> float:
        data.subtract(i, self.means[k], self.gap)
        distance = band.multiply(self.roots[k], self.gap, self.white)
        precision = data.precisions.flat[i] if data.weighted else 1.0
        return self.log_peaks[k] - 0.5 * distance * precision

    @inlined
    def log_densities(self, k: int, data: Tiles, tile: int) -> lanes.Lanes:
        distances = normal.squared_distances(data.values, tile, self.roots[k], self.centers[k])
        if data.weighted:
            distances = distances * lanes.load(data.precisions, tile)
        return self.log_peaks[k] - 0.5 * distances

    @kernel
    def copy(self, source: int, target: int) -> None:
        for numbers in (self.exponent, self.precision, self.volumes, self.matrix_sizes):
            numbers[target] = numbers[source]
        self.log_peaks[target] = self.log_peaks[source]
        for vectors in (self.average, self.means, self.centers):
            band.copy(vectors[source], vectors[target])
        for matrices in (self.scatter, self.matrix_roots, self.rotations, self.roots):
            band.copy(matrices[source], matrices[target])
