"""A cluster's missing and coarse cells, given its mean and covariance."""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import Tiles, band, inlined, kernel, normal, variates
from parsimix.numerics.normal import LOG_2PI
from parsimix.samplers.components.gaussian.state import GaussianState
from parsimix.samplers.observations import COARSE, Observation


@kernel
def log_marginal(g: GaussianState, k: int, data: Tiles, i: int, missing: ndarray) -> float:
    exponent, precision = data.factors(i)
    data.subtract(i, g.means[k], g.gap)
    distance, log_determinant = g.conditional.condition(g.roots[k], g.gap, missing)
    log_width = 0.5 * len(missing) * (LOG_2PI - math.log(precision)) - log_determinant
    return exponent * g.log_peaks[k] - 0.5 * precision * distance + log_width


@kernel
def draw_missing(
    g: GaussianState, rng: Generator, k: int, data: Tiles, i: int, missing: ndarray
) -> None:
    shift, (start, lane) = g.conditional.shift, data.locate(i)
    data.subtract(i, g.means[k], g.gap)
    g.conditional.condition(g.roots[k], g.gap, missing)
    for a in range(len(missing) - 1, -1, -1):
        shift[a] += variates.normal(rng) / math.sqrt(data.factors(i)[1])
    g.conditional.solve(len(missing))
    for a in range(len(missing)):
        data.values[start + missing[a], lane] = g.means[k, missing[a]] + shift[a]


@inlined
def _given_others(root: ndarray, white: ndarray, j: int, p: float) -> tuple[float, float]:
    """How far cell `j` lies above its conditional mean, and its sd, in a row of precision `p`."""
    precision = band.precision_entry(root, j, j)
    return normal.slope(root, white, j) / precision, 1.0 / math.sqrt(p * precision)


@kernel
def draw_coarse(
    g: GaussianState, rng: Generator, k: int, data: Tiles, i: int, seen: Observation
) -> None:
    root, white, values, (start, lane) = g.roots[k], g.white, data.values, data.locate(i)
    data.subtract(i, g.means[k], g.gap)
    band.multiply(root, g.gap, white)
    for j in range(len(root)):
        if seen.kind(i, j) == COARSE:
            above, sd = _given_others(root, white, j, data.factors(i)[1])
            old = values[start + j, lane]
            values[start + j, lane] = new = seen.draw(rng, i, j, old - above, sd)
            for offset in range(min(root.shape[1], len(root) - j)):
                white[j + offset] += root[j + offset, offset] * (new - old)


@kernel
def log_coarse_ratio(g: GaussianState, k: int, data: Tiles, i: int, seen: Observation) -> float:
    root, total, (start, lane) = g.roots[k], 0.0, data.locate(i)
    data.subtract(i, g.means[k], g.gap)
    band.multiply(root, g.gap, g.white)
    for j in range(len(root)):
        if seen.kind(i, j) == COARSE:
            above, sd = _given_others(root, g.white, j, data.factors(i)[1])
            value = data.values[start + j, lane]
            total += seen.log_ratio(i, j, value, value - above, sd)
    return total
