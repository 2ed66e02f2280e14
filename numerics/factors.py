"""Covariances that are low rank plus diagonal, at a cost that is linear in the columns.

With `roots` the inverse deviations of the noise, and W the *loadings* (rank, columns) in units of
that noise, a covariance is ``(I + W.T @ W) / outer(roots, roots)``. By Woodbury's identity a
squared distance is ``|roots * gap|² - |P @ gap|²``, for *projections* P of W's shape. Vectors along
the columns are padded with zeros to whole tiles.
"""

from numpy import ndarray

from parsimix.numerics import band, lanes
from parsimix.numerics.compiler import inlined, kernel
from parsimix.numerics.lanes import TILE, Lanes, broadcast, load, store


def padded(d: int) -> int:
    return -(-d // TILE) * TILE


@kernel
def dot(left: ndarray, right: ndarray) -> float:
    total = broadcast(0.0)
    for part in range(len(left) // TILE):
        total = total + load(left, part) * load(right, part)
    return lanes.total(total)


@kernel
def add_scaled(out: ndarray, factor: float, vector: ndarray) -> None:
    for part in range(len(out) // TILE):
        store(out, part, load(out, part) + factor * load(vector, part))


@kernel
def multiply(left: ndarray, right: ndarray, out: ndarray) -> None:
    for part in range(len(out) // TILE):
        store(out, part, load(left, part) * load(right, part))


@kernel
def solve(triangle: ndarray, vectors: ndarray, transposed: bool) -> None:
    """Replace `vectors` (rank, columns) by ``inv(triangle) @ vectors``; see `band`."""
    rank = len(vectors)
    for step in range(rank):
        h = rank - 1 - step if transposed else step
        for offset in range(1, step + 1):
            if transposed:
                add_scaled(vectors[h], -triangle[h + offset, offset], vectors[h + offset])
            else:
                add_scaled(vectors[h], -triangle[h, offset], vectors[h - offset])
        band.combine(1.0 / triangle[h, 0], vectors[h], 0.0, vectors[h], vectors[h])


@kernel
def project(loadings: ndarray, roots: ndarray, triangle: ndarray, out: ndarray) -> float:
    """Set `out` to P, and `triangle` to Cholesky's of ``I + W @ W.T``; give its log determinant."""
    for h in range(len(loadings)):
        multiply(loadings[h], roots, out[h])
        for offset in range(h + 1):
            triangle[h, offset] = dot(loadings[h], loadings[h - offset]) + (offset == 0)
    log_determinant = band.factor(triangle)
    solve(triangle, out, False)
    return log_determinant


@kernel
def squared_distance(gap: ndarray, roots: ndarray, projections: ndarray, scores: ndarray) -> float:
    """It also sets `scores` to ``P @ gap``."""
    lengths = broadcast(0.0)
    for part in range(len(gap) // TILE):
        white = load(gap, part) * load(roots, part)
        lengths = lengths + white * white
    total = lanes.total(lengths)
    for h in range(len(projections)):
        scores[h] = dot(projections[h], gap)
        total -= scores[h] * scores[h]
    return total


@inlined
def _twice(tiles: ndarray, start: int, d: int, upper: ndarray, lower: ndarray) -> Lanes:
    """Two projections at a time share their loads, and hide each other's latency."""
    first = second = broadcast(0.0)
    for j in range(d):
        values = load(tiles, start + j)
        first, second = first + upper[j] * values, second + lower[j] * values
    return first, second


@kernel
def squared_distances(
    tiles: ndarray, start: int, d: int, mean: ndarray, roots: ndarray, projections: ndarray
) -> Lanes:
    """The same from `mean`, for the tile of rows whose `d` columns begin at `start`."""
    total, rank = broadcast(0.0), len(projections)
    for j in range(d):
        white = (load(tiles, start + j) - mean[j]) * roots[j]
        total = total + white * white
    for h in range(0, rank, 2):
        upper, lower = projections[h], projections[min(h + 1, rank - 1)]
        first, second = _twice(tiles, start, d, upper, lower)
        first, second = first - dot(upper, mean), second - dot(lower, mean)
        total = total - first * first - second * second * (1.0 if h + 1 < rank else 0.0)
    return total
