"""Orientations: their Gibbs update, and a proposal for those of new clusters.

A rotation's columns are the axes. Its prior is uniform, and the signs of columns do not matter.
"""

import math

from numpy import ndarray, uintp
from numpy.random import Generator

from parsimix.numerics import band
from parsimix.numerics.compiler import inlined, kernel, pasted
from parsimix.numerics.variates import gamma, normal, von_mises
from parsimix.samplers.clusters import set_squares
from parsimix.samplers.state import OWN_TURN, State

# Tails of a proposed angle stay this heavy, so that its importance weight is bounded.
_MOST_EXTRA_DOF = 12.0
# A proposal is exact wherever it is centred; this is well within the spread of a million rows.
_CLOSE_ANGLE = 1e-5


@pasted
def rotation_of(s: State, k: int) -> ndarray:
    return s.rotation[k] if s.now.turn == OWN_TURN else s.shared_rotation


@kernel
def _set_identity(matrix: ndarray) -> None:
    for j in range(len(matrix)):
        for m in range(len(matrix)):
            matrix[j, m] = 1.0 if j == m else 0.0


@inlined
def _turn(first: ndarray, second: ndarray, cos: float, sin: float) -> None:
    for i in range(len(first)):
        first[i], second[i] = cos * first[i] + sin * second[i], cos * second[i] - sin * first[i]


@inlined
def _turn_symmetric(matrix: ndarray, j: int, m: int, cos: float, sin: float) -> None:
    """Express a symmetric matrix in axes turned in the plane of `j` and `m`."""
    _turn(matrix[j], matrix[m], cos, sin)
    matrix[j, j], matrix[j, m], matrix[m, m] = (
        cos * matrix[j, j] + sin * matrix[j, m],
        cos * matrix[j, m] - sin * matrix[j, j],
        cos * matrix[m, m] - sin * matrix[m, j],
    )
    matrix[m, j] = matrix[j, m]
    for i in range(len(matrix)):
        matrix[i, j], matrix[i, m] = matrix[j, i], matrix[m, i]


@kernel
def _cross(left: ndarray, right: ndarray, out: ndarray) -> None:
    """Set `out` to ``left.T @ right``."""
    band.fill(out, 0.0)
    for j in range(len(out)):
        for i in range(len(out)):
            factor, source, target = left[i, j], right[i], out[j]
            for m in range(len(out)):
                target[m] += factor * source[m]


@kernel
def _unpack(symmetric: ndarray, out: ndarray) -> None:
    for j in range(len(out)):
        for m in range(j + 1):
            out[j, m] = out[m, j] = symmetric[j, j - m]


@kernel
def along_axes(squares: ndarray, rotation: ndarray, out: ndarray) -> None:
    """Set the diagonal matrix `out` to the diagonal of ``rotation.T @ squares @ rotation``."""
    for axis in range(len(rotation)):
        total = 0.0
        for j in range(len(rotation)):
            inner = 0.5 * squares[j, 0] * rotation[j, axis]
            for offset in range(1, j + 1):
                inner += squares[j, offset] * rotation[uintp(j - offset), axis]
            total += inner * rotation[j, axis]
        out[axis, 0] = max(2.0 * total, 0.0)


@kernel
def turn_root(axes: ndarray, rotation: ndarray, out: ndarray) -> None:
    """Set `out` to the triangular root of the covariance whose root on the axes is `axes`."""
    d = len(rotation)
    band.fill(out, 0.0)
    for axis in range(d):
        band.add_outer(out, 1.0 / (axes[axis, 0] * axes[axis, 0]), rotation[:, axis])
    band.to_root(out)


@kernel
def _log_bessel(x: float) -> float:
    """Approximately log I0(x) - x. It enters the ranking of families only, never a move."""
    return -0.25 * math.log(1.0 + 4.0 * x + 4.0 * math.pi**2 * x * x * x / (x + 0.5))


@kernel
def draw_rotation(s: State, rng: Generator, start: int, stop: int) -> float:
    """Gibbs update of the rotation that clusters `start` to `stop` share, one plane at a time.

    Twice the angle in each plane is von Mises. `s.axes` must hold each cluster's root on the axes.
    Returns the log of the prior density over the conditional density of the result.
    """
    rotation, axes, turned = rotation_of(s, start), s.axes, s.turned
    d = len(rotation)
    for k in range(start, stop):
        set_squares(s, k)
        _unpack(s.squares, turned[k])
        _cross(turned[k], rotation, s.frames[0])
        _cross(rotation, s.frames[0], turned[k])
    occam = 0.0
    for j in range(d):
        for m in range(j + 1, d):
            along = across = 0.0
            for k in range(start, stop):
                contrast = 0.5 * (axes[k, m, 0] * axes[k, m, 0] - axes[k, j, 0] * axes[k, j, 0])
                along += 0.5 * contrast * (turned[k, j, j] - turned[k, m, m])
                across += contrast * turned[k, j, m]
            concentration = math.sqrt(along * along + across * across)
            deviation = von_mises(rng, concentration)
            if s.now.measuring:
                occam += _log_bessel(concentration) + concentration * (1.0 - math.cos(deviation))
            angle = 0.5 * (math.atan2(across, along) + deviation)
            cos, sin = math.cos(angle), math.sin(angle)
            _turn(rotation[:, j], rotation[:, m], cos, sin)
            for k in range(start, stop):
                _turn_symmetric(turned[k], j, m, cos, sin)
    return occam


@kernel
def _turn_frame(values: ndarray, vectors: ndarray, j: int, m: int, cos: float, sin: float) -> None:
    """Turn the axes, the rows of `vectors`, in one plane, and the matrix `values` with them."""
    _turn(vectors[j], vectors[m], cos, sin)
    _turn_symmetric(values, j, m, cos, sin)


@kernel
def _diagonalize(values: ndarray, vectors: ndarray, start: int, stop: int, passes: int) -> None:
    """Jacobi's method between axes `start` to `stop` and all later ones, thinnest first."""
    d = len(values)
    noise = 0.0
    for j in range(d):
        noise += 1e-14 * values[j, j]
    for _ in range(passes):
        settled = True
        for j in range(start, stop):
            for m in range(j + 1, d):
                gap, cross = 0.5 * (values[m, m] - values[j, j]), -values[j, m]
                if max(abs(cross), -gap) > noise + _CLOSE_ANGLE * gap:
                    settled = False
                    radius = math.sqrt(gap * gap + cross * cross)
                    cos, sin = (radius + gap, cross) if gap > 0.0 else (cross, radius - gap)
                    length = math.sqrt(cos * cos + sin * sin)
                    _turn_frame(values, vectors, j, m, cos / length, sin / length)
        if settled:
            return


@kernel
def _rank_axes(s: State, k: int, values: ndarray, order: ndarray, precisions: ndarray) -> None:
    """Sort the shared axes from thinnest to widest, with cluster `k`'s likely precision on each."""
    shared, d = s.shared_precision, len(order)
    for axis in range(d):
        rank = 0
        for other in range(d):
            gap = shared[other, 0] - shared[axis, 0]
            rank += gap > 0.0 or (gap == 0.0 and other < axis)
        order[rank], precisions[rank] = axis, shared[axis, 0]
    if s.now.own_volume:
        trace = s.now.dof
        for j in range(d):
            trace += values[j, j] * precisions[j]
        for j in range(d):
            precisions[j] *= (s.now.dof + s.count[k] * d) / trace


@kernel
def propose_rotation(s: State, rng: Generator, k: int, fresh: bool) -> float:
    """Log proposal density, over the uniform one, of cluster `k`'s rotation; drawn if `fresh`.

    Axes are set from thinnest to widest. Axis j starts on the thinnest eigenvector of `s.squares`
    in the space that is left, and turns towards each other eigenvector m. Under the uniform
    distribution the squared tangents are independent χ²(1) / χ²(m - j). The proposal adds degrees
    of freedom and shrinks them, to match the curvature of the posterior.
    """
    values, vectors = s.frames[0], s.frames[1]
    rotation, order = s.rotation[k], s.positions
    precisions, eigenvalues = s.vectors[1], s.vectors[3]
    d = len(rotation)
    _unpack(s.squares, values)
    _set_identity(vectors)
    _diagonalize(values, vectors, 0, d, 30)
    _rank_axes(s, k, values, order, precisions)
    log_density = 0.0
    for j in range(d):
        # The axes that are left stay nearly diagonal. Redoing them all each time would cost d^4.
        _diagonalize(values, vectors, j, j + 1, 2)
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
            _turn_frame(values, vectors, j, m, cos, sin)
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
