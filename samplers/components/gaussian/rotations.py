"""Orientations: their Gibbs update, and a proposal for those of new clusters.

A rotation's columns are the axes. Its prior is uniform, and the signs of columns do not matter.
"""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band, givens, kernel
from parsimix.numerics.variates import gamma, normal, von_mises
from parsimix.samplers.components.gaussian.evidence import set_squares
from parsimix.samplers.components.gaussian.state import GaussianState

# Tails of a proposed angle stay this heavy, so that its importance weight is bounded.
_MOST_EXTRA_DOF = 12.0
_JACOBI_PASSES = 30  # a bound only: the method converges quadratically, and stops when settled


@kernel
def set_unrotated_root(g: GaussianState, k: int, out: ndarray) -> None:
    """Set `out` to the root of cluster `k`'s volume times its matrix."""
    root = g.matrix_roots[k] if g.own_matrix else g.matrix_root
    band.combine(1.0 / math.sqrt(g.volumes[k] * g.volume), root, 0.0, root, out)


@kernel
def view_from_axes(g: GaussianState, rotation: ndarray, start: int, stop: int) -> None:
    """Set the scratch `squares` and `roots` of clusters `start` to `stop`."""
    scratch = g.rotation_scratch
    for k in range(start, stop):
        set_unrotated_root(g, k, scratch.roots[k])
        set_squares(g, k)
        givens.unpack(g.squares, scratch.squares[k])
        givens.cross_product(scratch.squares[k], rotation, scratch.values)
        givens.cross_product(rotation, scratch.values, scratch.squares[k])


@kernel
def update_rotation(
    g: GaussianState, rng: Generator, axes: ndarray, start: int, stop: int, backwards: bool
) -> None:
    """Gibbs update of the rotation `axes` that clusters `start` to `stop` share, plane by plane."""
    view_from_axes(g, axes, start, stop)
    squares, roots = g.rotation_scratch.squares[start:stop], g.rotation_scratch.roots[start:stop]
    d = len(axes)
    for outer in range(d):
        j = d - 1 - outer if backwards else outer
        for inner in range(j + 1, d):
            m = d + j - inner if backwards else inner
            along, across = givens.best_direction(squares, roots, j, m)
            deviation = von_mises(rng, math.sqrt(along * along + across * across))
            givens.rotate_axes(axes, squares, j, m, 0.5 * (math.atan2(across, along) + deviation))


@kernel
def _rank_axes(g: GaussianState, k: int) -> None:
    """Sort the shared axes from thinnest to widest, with cluster `k`'s likely precision on each."""
    scratch, shared, d = g.rotation_scratch, g.matrix_precision, len(g.gap)
    precisions = scratch.precisions
    for axis in range(d):
        rank = 0
        for other in range(d):
            gap = shared[other, 0] - shared[axis, 0]
            rank += gap > 0.0 or (gap == 0.0 and other < axis)
        scratch.order[rank], precisions[rank] = axis, shared[axis, 0]
    if g.own_volume:
        trace = g.prior.dof
        for j in range(d):
            trace += scratch.values[j, j] * precisions[j]
        for j in range(d):
            precisions[j] *= (g.prior.dof + g.exponent[k] * d) / trace


@kernel
def propose(g: GaussianState, rng: Generator, k: int, fresh: bool) -> float:
    """Log proposal density, over the uniform one, of cluster `k`'s rotation; drawn if `fresh`.

    Axes are set from thinnest to widest. Axis j starts on the thinnest eigenvector of the squares
    in the space that is left, and rotates towards each other eigenvector m. Under the uniform
    distribution the squared tangents are independent χ²(1) / χ²(m - j). The proposal adds degrees
    of freedom and shrinks them, to match the curvature of the posterior.
    """
    scratch, rotation, d = g.rotation_scratch, g.rotations[k], len(g.gap)
    values, vectors, order = scratch.values, scratch.vectors, scratch.order
    precisions, eigenvalues = scratch.precisions, scratch.eigenvalues
    set_squares(g, k)
    givens.unpack(g.squares, values)
    for position in range(d * d):
        vectors.flat[position] = position % (d + 1) == 0  # the identity
    givens.diagonalize(values, vectors, 0, d, _JACOBI_PASSES)
    _rank_axes(g, k)
    log_density = 0.0
    for j in range(d):
        # The axes that are left stay nearly diagonal. Redoing them all each time would cost d^4.
        givens.diagonalize(values, vectors, j, j + 1, 2)
        for m in range(j, d):
            eigenvalues[m] = values[m, m]
        for m in range(j + 1, d):
            curvature = (eigenvalues[m] - eigenvalues[j]) * (precisions[j] - precisions[m])
            extra = min(max(0.5 * curvature, 0.0), _MOST_EXTRA_DOF)
            dof = m - j + extra
            shrink = 1.0 + max(curvature - extra, 0.0) / dof
            along = across = 0.0
            if fresh:
                along = math.sqrt(gamma(rng, 0.5 * dof) * shrink)
                across = normal(rng) * math.sqrt(0.5)
            else:
                for i in range(d):
                    along += vectors[j, i] * rotation[i, order[j]]
                    across += vectors[m, i] * rotation[i, order[j]]
            length = math.sqrt(along * along + across * across)
            cos, sin = along / length, across / length
            givens.rotate_frame(values, vectors, j, m, cos, sin)
            log_density += (
                extra * math.log(abs(cos))
                + 0.5 * (math.log(shrink) - (dof + 1.0) * math.log(cos * cos + shrink * sin * sin))
                + (math.lgamma(0.5 * (dof + 1.0)) - math.lgamma(0.5 * dof))
                - (math.lgamma(0.5 * (m - j + 1.0)) - math.lgamma(0.5 * (m - j)))
            )
        if fresh:
            for i in range(d):
                rotation[i, order[j]] = vectors[j, i]
    return log_density
