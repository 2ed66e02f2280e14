"""How well one cluster explains its rows.

A cluster's mean always integrates out, and so do its own volume and its own matrix. A shape of
determinant 1 and a rotation of its own do not: they stay in the state.
"""

import math

from numpy import ndarray

from parsimix.numerics import band, givens, kernel
from parsimix.numerics.normal import LOG_2PI
from parsimix.numerics.wishart import LOG_PI
from parsimix.samplers.components.gaussian import shapes
from parsimix.samplers.components.gaussian.state import GaussianState


@kernel
def posterior_mean(g: GaussianState, k: int, out: ndarray) -> None:
    shrinkage = g.prior.kappa / (g.prior.kappa + g.precision[k])
    average, prior_mean = g.average[k], g.prior.mean
    for j in range(len(out)):
        out[j] = average[j] + shrinkage * (prior_mean[j] - average[j])


@kernel
def set_squares(g: GaussianState, k: int) -> None:
    """Set `squares` to what cluster `k` says about its covariance, with its mean integrated out."""
    gap, average, prior, squares = g.gap, g.average[k], g.prior, g.squares
    for j in range(len(gap)):
        gap[j] = average[j] - prior.mean[j]
    band.copy(g.scatter[k], squares)
    band.add_outer(squares, prior.kappa * g.precision[k] / (prior.kappa + g.precision[k]), gap)
    for j in range(len(gap)):
        squares[j, 0] *= 1.0 + band.ROUNDING * len(gap)


@kernel
def set_matrix_squares(g: GaussianState, k: int) -> None:
    """Set `matrix_squares` to the same as the matrix sees it: along the axes of any rotation."""
    set_squares(g, k)
    if g.own_rotation or g.shared_rotation:
        rotation = g.rotations[k] if g.own_rotation else g.rotation
        givens.along_axes(g.squares, rotation, g.matrix_squares)
    else:
        band.copy(g.squares, g.matrix_squares)


@kernel
def own_matrix_posterior(g: GaussianState, k: int) -> float:
    """Set `matrix_squares` to the posterior scale of cluster `k`'s matrix; return the dof."""
    set_matrix_squares(g, k)
    return g.prior.add_to(g.matrix_squares, g.exponent[k])


@kernel
def own_volume_posterior(g: GaussianState, k: int) -> tuple[float, float]:
    """The posterior dof and scale of cluster `k`'s volume."""
    set_matrix_squares(g, k)
    trace = band.trace_product(g.matrix_squares, g.matrix_precision)
    return g.prior.dof + g.exponent[k] * len(g.gap), g.prior.dof + trace


@kernel
def log_evidence(g: GaussianState, k: int) -> float:
    prior, squares, d = g.prior, g.matrix_squares, len(g.gap)
    cells = g.exponent[k] * d
    total = 0.5 * d * math.log(prior.kappa / (prior.kappa + g.precision[k]))
    if g.shared_volume:
        set_matrix_squares(g, k)
        trace = shapes.trace_against(g, prior.scale, g.matrix_roots[k])
        total += shapes.log_density(prior.dof * d, prior.log_normalizer, trace)
        total -= 0.5 * shapes.trace_against(g, squares, g.matrix_roots[k]) / g.volume
        return total - 0.5 * cells * (LOG_2PI + math.log(g.volume))
    if g.own_matrix:
        dof = own_matrix_posterior(g, k)
        total += prior.log_normalizer - prior.log_normalizer_at(dof, band.factor(squares))
        return total - 0.5 * cells * LOG_PI
    total += g.exponent[k] * g.log_matrix_root
    if g.own_volume:
        dof, scale = own_volume_posterior(g, k)
        total += 0.5 * (prior.dof * math.log(prior.dof) - dof * math.log(scale))
        return total + math.lgamma(0.5 * dof) - math.lgamma(0.5 * prior.dof) - 0.5 * cells * LOG_PI
    set_matrix_squares(g, k)
    return total - 0.5 * (band.trace_product(squares, g.matrix_precision) + cells * LOG_2PI)
