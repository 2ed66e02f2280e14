"""The parts of the covariance that clusters share, given the first `K` clusters' own parts."""

import math

from numpy.random import Generator

from parsimix.numerics import band, kernel, wishart
from parsimix.numerics.variates import gamma, log_gamma_density, log_uniform, normal
from parsimix.samplers.components.gaussian import shapes
from parsimix.samplers.components.gaussian.evidence import set_matrix_squares
from parsimix.samplers.components.gaussian.state import GaussianState


@kernel
def refresh(g: GaussianState) -> None:
    if not len(g.gap):  # every column is discrete
        return
    g.prior.refresh()
    g.prior_scatter = g.prior.scale[0, 0]
    if not g.own_matrix:
        band.to_precision(g.matrix_root, g.matrix_precision)
        g.log_matrix_root = band.log_determinant(g.matrix_root)


@kernel
def log_shared_prior(g: GaussianState) -> float:
    prior = g.prior
    if g.shared_volume:
        return log_gamma_density(1.0 / g.volume, 0.5 * prior.dof, 0.5 * prior.volume_scale)
    if g.own_matrix:
        return 0.0
    return wishart.log_density(g.spherical, prior.dof, prior.scale, g.matrix_root, g.matrix_squares)


@kernel
def matrix_posterior(g: GaussianState, K: int) -> float:
    """Set `pooled_squares` to the posterior scale of the shared matrix; return the dof."""
    pooled, n = g.pooled_squares, 0.0
    band.fill(pooled, 0.0)
    for k in range(K):
        set_matrix_squares(g, k)
        band.combine(1.0, pooled, 1.0 / g.volumes[k], g.matrix_squares, pooled)
        n += g.exponent[k]
    return g.prior.add_to(pooled, n)


@kernel
def draw_matrix(g: GaussianState, rng: Generator, K: int) -> None:
    dof = matrix_posterior(g, K)
    band.copy(g.pooled_squares, g.matrix_root)
    band.to_root(g.matrix_root)
    wishart.draw_root(rng, g.spherical, dof, g.matrix_root)
    refresh(g)


@kernel
def trade_size(g: GaussianState, rng: Generator, K: int) -> None:
    """Multiply all volumes and divide the shared matrix by one factor, which no row can notice."""
    dof, d, inverse_volumes = g.prior.dof, len(g.gap), 0.0
    for k in range(K):
        inverse_volumes += 1.0 / g.volumes[k]
    # The log factor has curvature dof (K + d) / 2; steps of two standard deviations mix best.
    log_factor = 2.0 * normal(rng) * math.sqrt(2.0 / (dof * (K + d)))
    factor = math.exp(log_factor)
    log_ratio = dof * ((d - K) * log_factor - inverse_volumes * (1.0 / factor - 1.0))
    log_ratio -= band.trace_product(g.prior.scale, g.matrix_precision) * (factor - 1.0)
    if log_uniform(rng) < 0.5 * log_ratio:
        for k in range(K):
            g.volumes[k] *= factor
        band.combine(math.sqrt(factor), g.matrix_root, 0.0, g.matrix_root, g.matrix_root)


@kernel
def volume_posterior(g: GaussianState, K: int) -> tuple[float, float]:
    """The shape and rate of the inverse of the shared volume."""
    dof, scale = g.prior.dof, g.prior.volume_scale
    for k in range(K):
        set_matrix_squares(g, k)
        dof += g.exponent[k] * len(g.gap)
        scale += shapes.trace_against(g, g.matrix_squares, g.matrix_roots[k])
    return 0.5 * dof, 0.5 * scale


@kernel
def draw_volume(g: GaussianState, rng: Generator, K: int) -> None:
    shape, rate = volume_posterior(g, K)
    g.volume = rate / gamma(rng, shape)
