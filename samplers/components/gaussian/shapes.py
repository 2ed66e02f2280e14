"""Shapes of determinant 1, for the families whose clusters share a volume.

A shape's prior is a draw of the matrix, rescaled. Given the factor t that was scaled away, its
posterior is proportional to ``exp(-tr(M / shape) / 2)`` with ``M = t scale + squares / volume``.
A rescaled draw with scale M comes close to that, and is the proposal. Both moves here read the
cluster's `matrix_squares`, which must be set.
"""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band, inlined, kernel, wishart
from parsimix.numerics.variates import log_uniform
from parsimix.samplers.components.gaussian.state import GaussianState

_REFINEMENTS = 3  # of t; any number is exact, and each costs a factorisation


@kernel
def log_density(total_dof: float, log_normalizer: float, trace: float) -> float:
    """Density of a rescaled draw, on the invariant measure, given its dof times its columns.

    `trace` is that of the scale times the inverse of the rescaled draw.
    """
    return log_normalizer + math.lgamma(0.5 * total_dof) - 0.5 * total_dof * math.log(trace)


@kernel
def trace_against(g: GaussianState, matrix: ndarray, root: ndarray) -> float:
    """Trace of `matrix` times the inverse of the covariance that has this root."""
    band.to_precision(root, g.shape_scratch.precision)
    return band.trace_product(matrix, g.shape_scratch.precision)


@inlined
def _excess_dof(g: GaussianState) -> float:
    """The dof that match M's curvature are its size, ``det(M) ** (1 / d)``, plus about this.

    The cap leaves t positive when the prior has few degrees of freedom.
    """
    return min(0.5 * (g.prior.scale.shape[1] + 1), 0.75 * g.prior.dof)


@kernel
def _set_scale(g: GaussianState, t: float) -> float:
    """Set M and its root, and return its size."""
    scale, root = g.shape_scratch.scale, g.shape_scratch.root
    band.combine(t, g.prior.scale, 1.0 / g.volume, g.matrix_squares, scale)
    band.copy(scale, root)
    return math.exp(2.0 * band.to_root(root) / len(root))


@kernel
def _draw(g: GaussianState, rng: Generator, dof: float, out: ndarray) -> None:
    root = g.shape_scratch.root
    wishart.draw_root(rng, g.spherical, dof, root)
    band.combine(math.exp(-band.log_determinant(root) / len(root)), root, 0.0, root, out)


@kernel
def propose(g: GaussianState, rng: Generator, k: int, fresh: bool) -> float:
    """Log proposal density of cluster `k`'s shape, drawn first if `fresh`, for a typical t."""
    prior, scratch, d = g.prior, g.shape_scratch, len(g.gap)
    t = (prior.dof - _excess_dof(g)) * math.exp(-2.0 * band.log_determinant(prior.factor) / d)
    dof = size = 0.0
    for refinement in range(_REFINEMENTS):
        if refinement > 0:
            t = prior.dof * d / (dof * trace_against(g, prior.scale, scratch.root))
        size = _set_scale(g, t)
        dof = max(prior.dof, size + _excess_dof(g))
    if fresh:
        _draw(g, rng, dof, g.matrix_roots[k])
    log_normalizer = prior.log_normalizer_at(dof, 0.5 * d * math.log(size))
    return log_density(dof * d, log_normalizer, trace_against(g, scratch.scale, g.matrix_roots[k]))


@kernel
def update(g: GaussianState, rng: Generator, k: int) -> None:
    """Metropolis-Hastings for cluster `k`'s shape, given t, the inverse of its matrix's size.

    Given t the proposal has the heavier tails, so the chain cannot stick in a far-fetched shape.
    """
    size, scale = _set_scale(g, 1.0 / g.matrix_sizes[k]), g.shape_scratch.scale
    # A small M leaves the shape free over many orders of magnitude, so the dof near their floor.
    share = 1.0 / (1.0 + math.log1p(1.0 / size))
    dof = max(size + share * _excess_dof(g), scale.shape[1] - 1.0 + share)
    candidate = g.shape_scratch.root
    _draw(g, rng, dof, candidate)
    old, new = trace_against(g, scale, g.matrix_roots[k]), trace_against(g, scale, candidate)
    if log_uniform(rng) < 0.5 * (dof * len(scale) * math.log(new / old) - (new - old)):
        band.copy(candidate, g.matrix_roots[k])
