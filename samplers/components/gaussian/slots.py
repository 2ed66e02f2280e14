"""Kernels for a chain that holds the parameters of all `count` slots, with the empty ones last."""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band, entry, kernel, normal, wishart
from parsimix.numerics.variates import log_gamma_density, uniform
from parsimix.samplers.components.gaussian import evidence, parameters, rotations, shared
from parsimix.samplers.components.gaussian.state import GaussianState
from parsimix.samplers.engine import Stream
from parsimix.samplers.partition import Partition

# Tasks. Draws are given the rows, and so from the prior in an empty slot.
DRAW_COVARIANCES, NUDGE_COVARIANCES, DRAW_MEANS, MEASURE = range(4)
# What `MEASURE` finds for each slot. A covariance's density is that of its own parts.
MEAN_PRIOR, MEAN_POSTERIOR, COVARIANCE_PRIOR, COVARIANCE_POSTERIOR = range(4)
SHORTEST_STEP = 0.05  # of the posterior's width, which suits a target that is 20 widths away


@kernel
def _draw_empty(g: GaussianState, rng: Generator, k: int) -> None:
    """The parts of an empty slot's covariance that are not conjugate."""
    if g.own_rotation:
        rotations.propose(g, rng, k, True)  # with no rows it is uniform
    if g.shared_volume:
        root = g.matrix_roots[k]
        band.copy(g.prior.scale, root)
        band.to_root(root)
        wishart.draw_root(rng, g.spherical, g.prior.dof, root)
        band.combine(math.exp(-band.log_determinant(root) / len(root)), root, 0.0, root, root)


@kernel
def nudge(g: GaussianState, rng: Generator, dof: float, scale: ndarray, root: ndarray) -> None:
    """A step of random length that keeps this conjugate posterior. It uses up `scale`."""
    band.to_root(scale)
    step = 0.999 * SHORTEST_STEP ** uniform(rng)
    wishart.nudge_root(rng, g.spherical, dof, scale, root, step, g.shape_scratch.root)


@kernel
def _log_mean(g: GaussianState, k: int, center: ndarray, rows: float) -> float:
    for j in range(len(center)):
        g.gap[j] = g.means[k, j] - center[j]
    distance = band.multiply(g.roots[k], g.gap, g.white)
    return normal.log_peak(g.roots[k]) + 0.5 * (len(center) * math.log(rows) - rows * distance)


@kernel
def _measure(g: GaussianState, k: int, out: ndarray) -> None:
    prior, work = g.prior, g.pooled_squares
    parameters.assemble(g, k)
    band.multiply(g.roots[k], g.means[k], g.centers[k])
    out[MEAN_PRIOR] = _log_mean(g, k, prior.mean, prior.kappa)
    out[MEAN_PRIOR] -= g.unscaled_means * g.log_peaks[k]
    evidence.posterior_mean(g, k, g.posterior_means[k])
    out[MEAN_POSTERIOR] = _log_mean(g, k, g.posterior_means[k], prior.kappa + g.precision[k])
    out[COVARIANCE_PRIOR] = out[COVARIANCE_POSTERIOR] = 0.0
    if g.own_volume:
        half = 0.5 * prior.dof
        out[COVARIANCE_PRIOR] = log_gamma_density(1.0 / g.volumes[k], half, half)
    elif g.own_matrix:
        root, own = g.shape_scratch.root, g.matrix_roots[k]
        band.combine(1.0 / math.sqrt(g.matrix_sizes[k]), own, 0.0, own, root)
        out[COVARIANCE_PRIOR] = wishart.log_density(g.spherical, prior.dof, prior.scale, root, work)
        if not g.shared_volume:
            dof, scale = evidence.own_matrix_posterior(g, k), g.matrix_squares
            out[COVARIANCE_POSTERIOR] = wishart.log_density(g.spherical, dof, scale, root, work)


@entry
def run(
    g: GaussianState, partition: Partition, stream: Stream, task: int, start: int, out: ndarray
) -> float:
    """Do `task` for the slots from `start`; `out` is (count, 4). Returns the shared log prior."""
    rng, count = stream.rng, len(out)
    shared.refresh(g)
    for k in range(partition.K, count):
        g.clear(k)
        g.exponent[k] = 0.0
    for k in range(start, count):
        if task == DRAW_COVARIANCES:
            if k >= partition.K:
                _draw_empty(g, rng, k)
            parameters.draw_conjugate(g, rng, k, False)
        elif task == NUDGE_COVARIANCES:
            if g.own_matrix and not g.shared_volume:
                dof = evidence.own_matrix_posterior(g, k)
                nudge(g, rng, dof, g.matrix_squares, g.matrix_roots[k])
            else:
                parameters.draw_conjugate(g, rng, k, False)
        elif task == DRAW_MEANS:
            parameters.draw_mean(g, rng, k, False)
        elif task == MEASURE:
            _measure(g, k, out[k])
    return shared.log_shared_prior(g)
