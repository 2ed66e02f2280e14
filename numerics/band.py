"""Symmetric and lower-triangular matrices stored by distance from the diagonal.

``m[j, offset]`` is entry ``(j, j - offset)``. A full matrix has shape (d, d) and a diagonal one
(d, 1), so the same loops serve both and diagonal families cost O(d).

A *root* of a covariance is the lower-triangular W with ``W.T @ W`` equal to its inverse.

Inner loops index with `uintp`: numba's test for negative indices would double their time.
"""

import math
import sys

import numpy as np
from numpy import ndarray, uintp

from parsimix.numerics.compiler import inlined, kernel

# Rounding can leave a pivot of a nearly singular matrix at or below zero.
_SMALLEST_PIVOT = 1e-15
# A far outlier's squares are singular but for rounding, which may tip them negative. A diagonal
# that is raised by this share for each column keeps them positive.
ROUNDING = 8 * sys.float_info.epsilon


def to_band(matrices: ndarray) -> ndarray:
    """Store the lower triangles of (..., d, d) matrices by distance from the diagonal."""
    d = matrices.shape[-1]
    offset = np.arange(d)
    j = offset[:, None]
    sources = j * d + np.maximum(j - offset, 0)
    stored = matrices.reshape(*matrices.shape[:-2], d * d).take(sources, -1)
    np.copyto(stored, 0, where=offset > j)
    return stored.astype(float, copy=False)


from_band = to_band  # offset to column is the same swap as column to offset


@inlined
def fill(target: ndarray, value: float) -> None:
    for position in range(target.size):
        target.flat[position] = value


@inlined
def copy(source: ndarray, target: ndarray) -> None:
    """Copy between contiguous arrays of one size."""
    for position in range(source.size):
        target.flat[position] = source.flat[position]


@kernel
def combine(a: float, left: ndarray, b: float, right: ndarray, out: ndarray) -> None:
    """Set `out` to ``a * left + b * right``; all three have one shape."""
    for position in range(out.size):
        out.flat[position] = a * left.flat[position] + b * right.flat[position]


@inlined
def add_outer(matrix: ndarray, factor: float, vector: ndarray) -> None:
    for j in range(matrix.shape[0]):
        scaled = factor * vector[j]
        for offset in range(min(j + 1, matrix.shape[1])):
            matrix[j, offset] += scaled * vector[uintp(j - offset)]


@kernel
def multiply(root: ndarray, vector: ndarray, out: ndarray) -> float:
    """Set `out` to ``root @ vector`` and return its squared length."""
    length = 0.0
    for j in range(root.shape[0]):
        total = 0.0
        for offset in range(min(j + 1, root.shape[1])):
            total += root[j, offset] * vector[uintp(j - offset)]
        out[j] = total
        length += total * total
    return length


@kernel
def solve(root: ndarray, vector: ndarray) -> None:
    """Replace `vector` by ``inv(root) @ vector``."""
    for j in range(root.shape[0]):
        total = vector[j]
        for offset in range(1, min(j + 1, root.shape[1])):
            total -= root[j, offset] * vector[uintp(j - offset)]
        vector[j] = total / root[j, 0]


@kernel
def solve_transposed(root: ndarray, vector: ndarray) -> None:
    """Replace `vector` by ``inv(root.T) @ vector``."""
    for j in range(root.shape[0] - 1, -1, -1):
        vector[j] /= root[j, 0]
        for offset in range(1, min(j + 1, root.shape[1])):
            vector[uintp(j - offset)] -= root[j, offset] * vector[j]


@kernel
def square(triangle: ndarray, out: ndarray) -> None:
    """Set `out` to ``triangle @ triangle.T``."""
    for j in range(triangle.shape[0]):
        reach = min(j + 1, triangle.shape[1])
        for offset in range(reach):
            total = 0.0
            for further in range(offset, reach):
                total += triangle[j, further] * triangle[uintp(j - offset), uintp(further - offset)]
            out[j, offset] = total


@inlined
def dot(left: ndarray, right: ndarray) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


@kernel
def quadratic(matrix: ndarray, vector: ndarray) -> float:
    """``vector @ matrix @ vector`` for a symmetric matrix."""
    total = 0.0
    for j in range(matrix.shape[0]):
        row = matrix[j, 0] * vector[j]
        for offset in range(1, min(j + 1, matrix.shape[1])):
            row += 2.0 * matrix[j, offset] * vector[uintp(j - offset)]
        total += row * vector[j]
    return total


@kernel
def log_determinant(triangle: ndarray) -> float:
    """Log determinant of a triangular matrix, with one logarithm unless the range needs more."""
    total, product = 0.0, 1.0
    for j in range(triangle.shape[0]):
        product *= triangle[j, 0]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@kernel
def factor(matrix: ndarray) -> float:
    """Replace a symmetric matrix by its Cholesky factor; return half its log determinant."""
    d, width = matrix.shape
    for j in range(d):  # column by column, whose sums do not wait for each other
        earlier, inverse = matrix[j], 1.0
        for offset in range(min(d - j, width)):
            row = matrix[uintp(j + offset)]
            total = row[uintp(offset)]
            for back in range(min(j, width - 1), 0, -1):
                total -= row[uintp(offset + back)] * earlier[uintp(back)]
            if offset == 0:
                row[0] = math.sqrt(max(total, _SMALLEST_PIVOT * abs(row[0])))
                inverse = 1.0 / row[0]
            else:
                row[uintp(offset)] = total * inverse
    return log_determinant(matrix)


@kernel
def invert(triangle: ndarray) -> None:
    """Replace a lower-triangular matrix by its inverse."""
    for j in range(triangle.shape[0]):
        row, inverse = triangle[j], 1.0 / triangle[j, 0]
        for far in range(min(j, triangle.shape[1] - 1), 0, -4):
            first = second = third = fourth = 0.0  # four entries at a time share their loads
            for nearer in range(1, far - 2):
                entry, other, at = row[uintp(nearer)], triangle[uintp(j - nearer)], far - nearer
                first += entry * other[uintp(at)]
                second += entry * other[uintp(at - 1)]
                third += entry * other[uintp(at - 2)]
                fourth += entry * other[uintp(at - 3)]
            totals = first, second, third, fourth
            for offset in range(far, max(far - 4, 0), -1):
                total = totals[far - offset]
                for nearer in range(max(far - 2, 1), offset + 1):
                    total += (
                        row[uintp(nearer)] * triangle[uintp(j - nearer), uintp(offset - nearer)]
                    )
                row[uintp(offset)] = -total * inverse
        row[0] = inverse


@inlined
def to_root(matrix: ndarray) -> float:
    """Replace a symmetric matrix by its root; return half its log determinant."""
    half_log_determinant = factor(matrix)
    invert(matrix)
    return half_log_determinant


@kernel
def precision_entry(root: ndarray, row: int, column: int) -> float:
    """Entry of ``root.T @ root``, for ``column <= row``."""
    total = 0.0
    for j in range(row, min(root.shape[0], column + root.shape[1])):
        total += root[uintp(j), uintp(j - row)] * root[uintp(j), uintp(j - column)]
    return total


@kernel
def to_precision(root: ndarray, out: ndarray) -> None:
    for j in range(root.shape[0]):
        for offset in range(min(j + 1, root.shape[1])):
            out[j, offset] = precision_entry(root, j, j - offset)


@inlined
def trace(matrix: ndarray) -> float:
    total = 0.0
    for j in range(matrix.shape[0]):
        total += matrix[j, 0]
    return total


@kernel
def trace_product(left: ndarray, right: ndarray) -> float:
    """Trace of the product of two symmetric matrices of one shape."""
    total = 0.0
    for j in range(left.shape[0]):
        total += left[j, 0] * right[j, 0]
        for offset in range(1, min(j + 1, left.shape[1])):
            total += 2.0 * left[j, offset] * right[j, offset]
    return total
