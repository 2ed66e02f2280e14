"""Rotations, one plane at a time. A rotation is a dense (d, d) matrix whose columns are axes."""

import math

from numpy import ndarray, uintp

from parsimix.numerics import band
from parsimix.numerics.compiler import inlined, kernel

# Eigenvectors only centre proposals, and this is well within the spread of a million rows.
_CLOSE_ANGLE = 1e-5


@inlined
def rotate(first: ndarray, second: ndarray, cos: float, sin: float) -> None:
    for i in range(len(first)):
        first[i], second[i] = cos * first[i] + sin * second[i], cos * second[i] - sin * first[i]


@inlined
def rotate_symmetric(matrix: ndarray, j: int, m: int, cos: float, sin: float) -> None:
    """Express a symmetric matrix in axes rotated in the plane of `j` and `m`."""
    rotate(matrix[j], matrix[m], cos, sin)
    matrix[j, j], matrix[j, m], matrix[m, m] = (
        cos * matrix[j, j] + sin * matrix[j, m],
        cos * matrix[j, m] - sin * matrix[j, j],
        cos * matrix[m, m] - sin * matrix[m, j],
    )
    matrix[m, j] = matrix[j, m]
    for i in range(len(matrix)):
        matrix[i, j], matrix[i, m] = matrix[j, i], matrix[m, i]


@kernel
def cross_product(left: ndarray, right: ndarray, out: ndarray) -> None:
    """Set `out` to ``left.T @ right``."""
    band.fill(out, 0.0)
    for j in range(len(out)):
        for i in range(len(out)):
            factor, source, target = left[i, j], right[i], out[j]
            for m in range(len(out)):
                target[m] += factor * source[m]


@kernel
def unpack(symmetric: ndarray, out: ndarray) -> None:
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
def rotated_root(axes: ndarray, rotation: ndarray, out: ndarray) -> None:
    """Set `out` to the triangular root of the covariance whose root on the axes is `axes`."""
    d = len(rotation)
    band.fill(out, 0.0)
    for axis in range(d):
        band.add_outer(out, 1.0 / (axes[axis, 0] * axes[axis, 0]), rotation[:, axis])
    band.to_root(out)


@kernel
def rotate_frame(values: ndarray, vectors: ndarray, j: int, m: int, cos: float, sin: float) -> None:
    """Rotate the axes, the rows of `vectors`, in one plane, and the matrix `values` with them."""
    rotate(vectors[j], vectors[m], cos, sin)
    rotate_symmetric(values, j, m, cos, sin)


@kernel
def diagonalize(values: ndarray, vectors: ndarray, start: int, stop: int, passes: int) -> None:
    """Jacobi's method between axes `start` to `stop` and all later ones, thinnest first."""
    d = len(values)
    noise = 0.0
    for j in range(d):
        noise += 1e-14 * values[j, j]  # some fifty roundings of the trace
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
                    rotate_frame(values, vectors, j, m, cos / length, sin / length)
        if settled:
            return


@kernel
def best_direction(squares: ndarray, roots: ndarray, j: int, m: int) -> tuple[float, float]:
    """Take groups' `squares` (k, d, d) and diagonal `roots` (k, d, 1), both on shared axes.

    Rotating axes `j` and `m` by t adds ``along cos 2t + across sin 2t``, less `along`, to their
    Gaussian log-likelihood. So 2t is von Mises, and this returns `along` and `across`.
    """
    along = across = 0.0
    for k in range(len(squares)):
        contrast = 0.5 * (roots[k, m, 0] * roots[k, m, 0] - roots[k, j, 0] * roots[k, j, 0])
        along += 0.5 * contrast * (squares[k, j, j] - squares[k, m, m])
        across += contrast * squares[k, j, m]
    return along, across


@kernel
def rotate_axes(axes: ndarray, squares: ndarray, j: int, m: int, angle: float) -> None:
    """Rotate two columns of `axes`, and keep each of `squares` on them."""
    cos, sin = math.cos(angle), math.sin(angle)
    rotate(axes[:, j], axes[:, m], cos, sin)
    for k in range(len(squares)):
        rotate_symmetric(squares[k], j, m, cos, sin)
