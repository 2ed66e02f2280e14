"""Orientations: their Gibbs update, and a proposal for those of new clusters.

A rotation's columns are the axes. Its prior is uniform, and the signs of columns do not matter.
"""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.samplers.kernels import band
from parsimix.samplers.kernels.clusters import set_squares
from parsimix.samplers.kernels.compiler import kernel, view
from parsimix.samplers.kernels.state import OWN_TURN, State
from parsimix.samplers.kernels.variates import gamma, uniform, von_mises


@view
def rotation_of(s: State, k: int) -> ndarray:
    return s.rotation[k] if s.now.turn == OWN_TURN else s.shared_rotation


@kernel
def _set_identity(matrix: ndarray) -> None:
    for j in range(len(matrix)):
        for m in range(len(matrix)):
            matrix[j, m] = 1.0 if j == m else 0.0


@kernel
def _turn_columns(matrix: ndarray, j: int, m: int, cos: float, sin: float) -> None:
    for i in range(len(matrix)):
        left, right = matrix[i, j], matrix[i, m]
        matrix[i, j], matrix[i, m] = cos * left + sin * right, cos * right - sin * left


@kernel
def _turn_rows(matrix: ndarray, j: int, m: int, cos: float, sin: float) -> None:
    for i in range(len(matrix)):
        upper, lower = matrix[j, i], matrix[m, i]
        matrix[j, i], matrix[m, i] = cos * upper + sin * lower, cos * lower - sin * upper


@kernel
def _cross(left: ndarray, right: ndarray, out: ndarray) -> None:
    """Set `out` to ``left.T @ right``."""
    for j in range(len(out)):
        for m in range(len(out)):
            total = 0.0
            for i in range(len(out)):
                total += left[i, j] * right[i, m]
            out[j, m] = total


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
                inner += squares[j, offset] * rotation[j - offset, axis]
            total += inner * rotation[j, axis]
        out[axis, 0] = max(2.0 * total, 0.0)


@kernel
def turn_root(axes: ndarray, rotation: ndarray, out: ndarray) -> None:
    """Set `out` to the triangular root of the covariance whose root on the axes is `axes`."""
    d = len(rotation)
    for position in range(out.size):
        out.flat[position] = 0.0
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
            _turn_columns(rotation, j, m, cos, sin)
            for k in range(start, stop):
                _turn_columns(turned[k], j, m, cos, sin)
                _turn_rows(turned[k], j, m, cos, sin)
    return occam


@kernel
def _diagonalize(matrix: ndarray, vectors: ndarray) -> None:
    """Jacobi's method, leaving eigenvalues in falling order on the diagonal of `matrix`."""
    d = len(matrix)
    _set_identity(vectors)
    for _ in range(30):
        settled = True
        for j in range(d):
            for m in range(j + 1, d):
                gap, cross = 0.5 * (matrix[j, j] - matrix[m, m]), matrix[j, m]
                if max(abs(cross), -gap) > 1e-9 * matrix[0, 0]:
                    settled = False
                    radius = math.sqrt(gap * gap + cross * cross)
                    cos, sin = (radius + gap, cross) if gap > 0.0 else (cross, radius - gap)
                    length = math.sqrt(cos * cos + sin * sin)
                    _turn_columns(vectors, j, m, cos / length, sin / length)
                    _turn_columns(matrix, j, m, cos / length, sin / length)
                    _turn_rows(matrix, j, m, cos / length, sin / length)
        if settled:
            return


@kernel
def _sharpness(values: ndarray, precisions: ndarray, j: int, m: int) -> float:
    """The power of cos² that stands in for the posterior's ``exp(-c sin²)`` in one plane."""
    c = max(0.5 * (values[j, j] - values[m, m]) * (precisions[m] - precisions[j]), 0.0)
    return c * c / (c + 1.0)


@kernel
def propose_rotation(s: State, rng: Generator, k: int, fresh: bool) -> float:
    """Log proposal density, over the uniform one, of cluster `k`'s rotation; drawn if `fresh`.

    The rotation is the eigenvectors of `s.squares` times one turn in each plane (j, m). Under the
    uniform distribution the squared sines are independent Beta(1/2, (m - j)/2); the proposal
    raises the second parameter to match the posterior's curvature.
    """
    values, vectors, turns = s.frames[0], s.frames[1], s.frames[2]
    rotation, order, precisions = s.rotation[k], s.positions, s.vectors[1]
    shared = s.shared_precision
    d = len(rotation)
    _unpack(s.squares, values)
    _diagonalize(values, vectors)
    for axis in range(d):
        rank = 0
        for other in range(d):
            gap = shared[other, 0] - shared[axis, 0]
            rank += gap < 0.0 or (gap == 0.0 and other < axis)
        order[rank], precisions[rank] = axis, shared[axis, 0]
    if s.now.own_volume:
        trace = s.now.dof
        for j in range(d):
            trace += values[j, j] * precisions[j]
        for j in range(d):
            precisions[j] *= (s.now.dof + s.count[k] * d) / trace
    if fresh:
        band.copy(vectors, turns)
        for j in range(d):
            for m in range(j + 1, d):
                across = gamma(rng, 0.5)
                along = gamma(rng, 0.5 * (m - j) + _sharpness(values, precisions, j, m))
                sin = math.copysign(math.sqrt(across / (along + across)), uniform(rng) - 0.5)
                _turn_columns(turns, j, m, math.sqrt(along / (along + across)), sin)
        for j in range(d):
            for i in range(d):
                rotation[i, order[j]] = turns[i, j]
    _cross(vectors, rotation, turns)
    log_density = 0.0
    for j in range(d):
        for m in range(j + 1, d):
            along, across = turns[j, order[j]], turns[m, order[j]]
            length = math.sqrt(along * along + across * across)
            _turn_rows(turns, j, m, along / length, across / length)
            power, base = _sharpness(values, precisions, j, m), 0.5 * (m - j)
            log_density += (
                2.0 * power * math.log(abs(along) / length)
                + (math.lgamma(base + power + 0.5) - math.lgamma(base + power))
                - (math.lgamma(base + 0.5) - math.lgamma(base))
            )
    return log_density
