"""A row's latent cells under a low-rank covariance. Given its factors they are independent."""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import Tiles, band, factors, kernel
from parsimix.numerics.normal import LOG_2PI
from parsimix.samplers.components.low_rank.parameters import draw_factors
from parsimix.samplers.components.low_rank.state import LowRankState
from parsimix.samplers.observations import COARSE, EXACT, Observation


@kernel
def log_marginal(
    g: LowRankState, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
) -> float:
    """An error adds to its cell's noise. This leaves `triangle` and `scores` for the factors."""
    s, gap, scores, triangle = g.set_of(k), g.gap, g.scores, g.triangle
    loadings, total, distance = g.loadings[s], g.log_noise_peak, 0.0
    data.subtract(i, g.means[k], gap[: g.d])
    band.square(g.triangles[s], triangle)
    for j in missing:
        record, precision = seen.measurement(i, j)
        kept = precision * g.noise[j] / (precision * g.noise[j] + 1.0)  # of the cell's precision
        total += 0.5 * (math.log(kept) if precision > 0.0 else LOG_2PI + math.log(g.noise[j]))
        gap[j] = kept * (record - g.means[k, j])
        distance += (1.0 - kept) * gap[j] * (record - g.means[k, j]) / g.noise[j]
        for h in range(len(scores)):
            scores[h] = loadings[h, j]
        band.add_outer(triangle, kept - 1.0, scores)
    factors.multiply(gap, g.roots, gap)
    for h in range(len(scores)):
        scores[h] = factors.dot(loadings[h], gap)
    total -= band.factor(triangle)
    band.solve(triangle, scores)
    return total - 0.5 * (distance + factors.dot(gap, gap) - band.dot(scores, scores))


@kernel
def _combine(g: LowRankState, vectors: ndarray) -> None:
    """Set `squares` to ``scores @ vectors``."""
    band.fill(g.squares, 0.0)
    for h in range(len(vectors)):
        factors.add_scaled(g.squares, g.scores[h], vectors[h])


@kernel
def _draw_cell(
    g: LowRankState, rng: Generator, k: int, data: Tiles, i: int, j: int, seen: Observation
) -> None:
    (start, lane), sd = data.locate(i), 1.0 / g.roots[j]
    data.values[start + j, lane] = seen.draw(rng, i, j, g.means[k, j] + sd * g.squares[j], sd)


@kernel
def draw_missing(
    g: LowRankState,
    rng: Generator,
    k: int,
    data: Tiles,
    i: int,
    missing: ndarray,
    seen: Observation,
) -> None:
    draw_factors(g, rng, g.triangle)
    _combine(g, g.loadings[g.set_of(k)])
    for j in missing:
        _draw_cell(g, rng, k, data, i, j, seen)


@kernel
def draw_coarse(
    g: LowRankState, rng: Generator, k: int, data: Tiles, i: int, seen: Observation, finest: float
) -> None:
    g.distance(k, data, i, g.means[k])
    draw_factors(g, rng, g.triangles[g.set_of(k)])
    _combine(g, g.loadings[g.set_of(k)])
    for j in range(g.d):
        if seen.kind(i, j) == COARSE and seen.width(i, j) * g.roots[j] > finest:
            _draw_cell(g, rng, k, data, i, j, seen)


@kernel
def propose_cells(
    g: LowRankState, rng: Generator, k: int, row: ndarray, seen: Observation, i: int, fresh: bool
) -> float:
    """Each cell alone, about the cluster's mean and as widely as its whole column."""
    g.set_posterior_mean(k)
    total, sd = 0.0, math.sqrt(1.0 + 1.0 / (g.prior.kappa + g.sizes[k]))
    for j in range(g.d):
        if seen.kind(i, j) != EXACT:
            if fresh:
                row[j] = seen.draw(rng, i, j, g.posterior_means[k, j], sd)
            total += seen.log_ratio(i, j, row[j], g.posterior_means[k, j], sd)
    return total


@kernel
def prepare_cells(g: LowRankState, k: int) -> None:
    """Set the deviation of each cell given the rest of its row."""
    projections = g.projections[g.set_of(k)]
    for j in range(g.d):
        precision = g.roots[j] ** 2
        for h in range(len(projections)):
            precision -= projections[h, j] ** 2
        g.cell_sds[k, j] = 1.0 / math.sqrt(max(precision, band.ROUNDING * g.roots[j] ** 2))


@kernel
def log_cell_ratio(
    g: LowRankState, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
) -> float:
    s, (start, lane) = g.set_of(k), data.locate(i)
    total = log_marginal(g, k, data, i, missing, seen) if len(missing) else 0.0
    distance = g.distance(k, data, i, g.means[k])
    if len(missing):
        total -= g.log_peaks[s] - 0.5 * distance
    _combine(g, g.projections[s])
    for j in range(g.d):
        if seen.kind(i, j) == COARSE:
            value, sd = data.values[start + j, lane], g.cell_sds[k, j]
            slope = g.gap[j] / g.noise[j] - g.squares[j]
            total += seen.log_ratio(i, j, value, value - slope * sd * sd, sd)
    return total
