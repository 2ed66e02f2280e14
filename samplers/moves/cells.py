"""Latent values of rounded and missing cells, given each cluster's Gaussian.

While measuring, each draw adds minus the log of its conditional density to `now.cell_occam`, so
that families are ranked on the recorded data and not on how tightly they pin the latent values.
"""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band
from parsimix.numerics.compiler import inlined, kernel
from parsimix.numerics.variates import below, log_uniform, normal, truncated_normal
from parsimix.samplers.clusters import locate, read_row
from parsimix.samplers.components.gaussian.evidence import LOG_2PI
from parsimix.samplers.components.gaussian.parameters import squared_distance
from parsimix.samplers.state import State


@inlined
def _measuring(s: State) -> bool:
    """Cells that are seldom redrawn are measured whenever they are."""
    return s.now.measuring or s.now.cell_period > 1


@inlined
def _slope(root: ndarray, white: ndarray, j: int) -> float:
    """Derivative of half the squared distance along column `j`."""
    total = 0.0
    for offset in range(min(root.shape[1], len(root) - j)):
        total += root[j + offset, offset] * white[j + offset]
    return total


@kernel
def _condition(s: State, k: int, row: ndarray, n_missing: int) -> float:
    """Log odds of cluster `k` given the cells that are not missing.

    Leaves in `squares` the Cholesky factor L of the missing cells' precision, and in `vectors[3]`
    the v for which their conditional mean is ``mean + inv(L.T) @ v``.
    """
    missing, root, pull, precision = s.positions, s.root[k], s.vectors[3], s.squares[:n_missing]
    for a in range(n_missing):
        row[missing[a]] = s.mean[k, missing[a]]
    distance = squared_distance(s, k, row)
    for a in range(n_missing):
        pull[a] = -_slope(root, s.vectors[1], missing[a])
        for offset in range(min(a + 1, root.shape[1])):
            precision[a, offset] = band.precision_entry(root, missing[a], missing[a - offset])
    half_log_determinant = band.factor(precision)
    band.solve(precision, pull)
    for a in range(n_missing):
        distance -= pull[a] * pull[a]
    return s.log_peak[k] - 0.5 * distance - half_log_determinant


@kernel
def _draw_missing(s: State, rng: Generator, k: int, row: ndarray, n_missing: int) -> int:
    """Update a row's label with its missing cells integrated out, then draw them. Returns it."""
    if s.now.blocked_sweeps and s.count[k] > 1.0 and s.now.K > 1:
        other = (k + 1 + below(rng, s.now.K - 1)) % s.now.K
        log_ratio = _condition(s, other, row, n_missing) - _condition(s, k, row, n_missing)
        if log_uniform(rng) < log_ratio:
            k = other
    _condition(s, k, row, n_missing)
    gap, factor = s.vectors[3], s.squares
    for a in range(n_missing - 1, -1, -1):
        z = normal(rng)
        gap[a] += z
        for offset in range(1, min(factor.shape[1], n_missing - a)):
            gap[a] -= factor[a + offset, offset] * gap[a + offset]
        gap[a] /= factor[a, 0]
        row[s.positions[a]] += gap[a]
        if _measuring(s):
            s.now.cell_occam += 0.5 * (z * z + LOG_2PI) - math.log(factor[a, 0])
    return k


@kernel
def _log_mass(lower: float, upper: float) -> float:
    """Log standard normal probability of an interval."""
    if upper < -lower:
        lower, upper = -upper, -lower
    if lower > 30.0:
        return math.log(1.0 - math.exp(lower * (lower - upper))) - 0.5 * lower * lower
    return math.log(0.5 * (math.erfc(lower * 0.5**0.5) - math.erfc(upper * 0.5**0.5)))


@kernel
def _draw_rounded(s: State, rng: Generator, k: int, i: int, row: ndarray) -> float:
    """Redraw each bounded cell given the others; return their part of the measurement."""
    root, white, lower, upper = s.root[k], s.vectors[1], s.lower[i], s.upper[i]
    squared_distance(s, k, row)
    occam = 0.0
    for j in range(len(row)):
        if lower[j] == upper[j] or (lower[j] == -math.inf and upper[j] == math.inf):
            continue
        sharpness = math.sqrt(band.precision_entry(root, j, j))
        center = row[j] - _slope(root, white, j) / (sharpness * sharpness)
        low, high = (lower[j] - center) * sharpness, (upper[j] - center) * sharpness
        z = truncated_normal(rng, low, high)
        value = min(max(center + z / sharpness, lower[j]), upper[j])
        for offset in range(min(root.shape[1], len(row) - j)):
            white[j + offset] += root[j + offset, offset] * (value - row[j])
        row[j] = value
        if _measuring(s) and high - low > 1e-6:
            # Per unit of a closed cell's width, so that narrow cells add nothing.
            width = high - low if high - low < math.inf else sharpness
            occam += 0.5 * (z * z + LOG_2PI) + _log_mass(low, high) - math.log(width)
    return occam


@kernel
def draw_cells(s: State, rng: Generator) -> None:
    """Update every inexact cell. Of the clusters' statistics, only the counts stay current."""
    now, row, tiles = s.now, s.vectors[2], s.tiles
    if _measuring(s):
        now.cell_occam = 0.0
    for i in range(now.n):
        if now.halted:
            return
        lower, upper = s.lower[i], s.upper[i]
        n_missing = n_inexact = 0
        for j in range(len(row)):
            n_inexact += lower[j] < upper[j]
            if lower[j] == -math.inf and upper[j] == math.inf:
                s.positions[n_missing] = j
                n_missing += 1
        if n_inexact == 0:
            continue
        read_row(s, i, row)
        old = new = s.labels[i] + 0
        if n_missing:
            new = _draw_missing(s, rng, old, row, n_missing)
        if n_inexact > n_missing:
            now.cell_occam += _draw_rounded(s, rng, new, i, row)
        first, lane = locate(i, len(row))
        for j in range(len(row)):
            tiles[first + j, lane] = row[j]
        s.count[old] -= 1.0
        s.count[new] += 1.0
        s.labels[i] = new
