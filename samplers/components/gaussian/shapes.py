"""Shapes of determinant 1, for the families whose clusters share a volume.

A shape's prior is a draw from the form, rescaled. Given the factor t that was scaled away, its
posterior is proportional to ``exp(-tr(M / shape) / 2)`` with ``M = t scale + squares / volume``.
A rescaled draw from the form with scale M comes close to that, and is the proposal.
"""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band
from parsimix.numerics import wishart as forms
from parsimix.numerics.compiler import inlined, kernel
from parsimix.numerics.variates import log_uniform
from parsimix.samplers.state import MATRIX, State

_M, _ROOT, _PRECISION = 1, 2, 3  # their places in the scratch `forms`


@kernel
def log_density(s: State, dof: float, normalizer: float, trace: float) -> float:
    """Density of a rescaled draw from the form, on the invariant measure.

    `trace` is that of the scale times the inverse of the rescaled draw.
    """
    half_total = 0.5 * dof * len(s.scale)
    return normalizer + math.lgamma(half_total) - half_total * math.log(trace)


@kernel
def trace_against(s: State, matrix: ndarray, root: ndarray) -> float:
    """Trace of `matrix` times the inverse of the covariance that has this root."""
    band.to_precision(root, s.forms[_PRECISION])
    return band.trace_product(matrix, s.forms[_PRECISION])


@inlined
def _excess_dof(s: State) -> float:
    """The dof that match M's curvature are its size, ``det(M) ** (1 / d)``, plus about this."""
    return min(0.5 * (len(s.scale) + 1) if s.now.form == MATRIX else 1.0, 0.75 * s.now.dof)


@kernel
def _set_scale(s: State, squares: ndarray, t: float) -> float:
    """Set M and its root, and return its size."""
    band.combine(t, s.scale, 1.0 / s.now.volume, squares, s.forms[_M])
    band.copy(s.forms[_M], s.forms[_ROOT])
    return math.exp(2.0 * band.to_root(s.forms[_ROOT]) / len(squares))


@kernel
def _draw(s: State, rng: Generator, dof: float, out: ndarray) -> None:
    root = s.forms[_ROOT]
    forms.draw_root(s, rng, dof, root)
    band.combine(math.exp(-band.log_determinant(root) / len(root)), root, 0.0, root, out)


@kernel
def propose(s: State, rng: Generator, k: int, squares: ndarray, fresh: bool) -> float:
    """Log proposal density of cluster `k`'s shape, drawn first if `fresh`, for a typical t."""
    d, root = len(squares), s.forms[_ROOT]
    band.copy(s.scale, root)
    t = (s.now.dof - _excess_dof(s)) * math.exp(-2.0 * band.factor(root) / d)
    dof = size = 0.0
    for refinement in range(3):
        if refinement > 0:
            t = s.now.dof * d / (dof * trace_against(s, s.scale, root))
        size = _set_scale(s, squares, t)
        dof = max(s.now.dof, size + _excess_dof(s))
    if fresh:
        _draw(s, rng, dof, s.own_root[k])
    normalizer = forms.log_normalizer(s, dof, 0.5 * d * math.log(size))
    return log_density(s, dof, normalizer, trace_against(s, s.forms[_M], s.own_root[k]))


@kernel
def update(s: State, rng: Generator, k: int, squares: ndarray) -> None:
    """Metropolis-Hastings for cluster `k`'s shape, given t, whose inverse is in `volume`.

    Given t the proposal has the heavier tails, so the chain cannot stick in a far-fetched shape.
    """
    size = _set_scale(s, squares, 1.0 / s.volume[k])
    # A small M leaves the shape free over many orders of magnitude, so the dof near their floor.
    firmness = 1.0 / (1.0 + math.log1p(1.0 / size))
    floor = len(squares) - 1.0 if s.now.form == MATRIX else 0.0
    dof = max(size + firmness * _excess_dof(s), floor + firmness)
    candidate = s.forms[_ROOT]
    _draw(s, rng, dof, candidate)
    old, new = (
        trace_against(s, s.forms[_M], s.own_root[k]),
        trace_against(s, s.forms[_M], candidate),
    )
    if log_uniform(rng) < 0.5 * (dof * len(squares) * math.log(new / old) - (new - old)):
        band.copy(candidate, s.own_root[k])
