"""A cluster's missing and coarse cells, given its mean and covariance."""

import math

from numpy import ndarray, uintp
from numpy.random import Generator

from parsimix.numerics import Tiles, band, inlined, kernel, normal, variates
from parsimix.numerics.normal import LOG_2PI
from parsimix.samplers.components.gaussian import evidence
from parsimix.samplers.components.gaussian.state import GaussianState
from parsimix.samplers.observations import COARSE, EXACT, Observation


@kernel
def prepare_cells(g: GaussianState, k: int) -> None:
    for j in range(len(g.gap)):
        g.cell_sds[k, j] = 1.0 / math.sqrt(band.precision_entry(g.roots[k], j, j))


@inlined
def _log_width(count: int, precision: float, log_determinant: float) -> float:
    """The integral over `count` missing cells of their density, over its peak."""
    return 0.5 * count * (LOG_2PI - math.log(precision)) - log_determinant


@kernel
def log_marginal(
    g: GaussianState, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
) -> float:
    (exponent, precision), log_peak = data.factors(i), 0.0
    data.subtract(i, g.means[k], g.gap)
    for a in range(len(missing)):  # their present values may be so far off as to cost digits
        record, pull = seen.measurement(i, missing[a])
        g.gap[missing[a]], g.conditional.pulls[a] = 0.0, pull / precision
        if pull > 0.0:
            g.gap[missing[a]] = record - g.means[k, missing[a]]
            log_peak += 0.5 * (math.log(pull) - LOG_2PI)
    distance = band.multiply(g.roots[k], g.gap, g.white)
    excess, log_determinant = g.conditional.condition(g.roots[k], g.white, missing)
    log_peak += exponent * g.log_peaks[k] - 0.5 * precision * (distance - excess)
    return log_peak + _log_width(len(missing), precision, log_determinant)


@kernel
def draw_missing(
    g: GaussianState,
    rng: Generator,
    k: int,
    data: Tiles,
    i: int,
    missing: ndarray,
    seen: Observation,
) -> None:
    shift, (start, lane), precision = g.conditional.shift, data.locate(i), data.factors(i)[1]
    for a in range(len(missing) - 1, -1, -1):
        shift[a] += variates.normal(rng) / math.sqrt(precision)
    g.conditional.solve(len(missing))
    for a in range(len(missing)):
        data.values[start + missing[a], lane] = (
            g.means[k, missing[a]] + g.gap[missing[a]] + shift[a]
        )


@kernel
def draw_coarse(
    g: GaussianState, rng: Generator, k: int, data: Tiles, i: int, seen: Observation, finest: float
) -> None:
    root, white, (start, lane) = g.roots[k], g.white, data.locate(i)
    width, whitened = 1.0 / math.sqrt(data.factors(i)[1]), False
    for j in range(len(root)):
        if seen.kind(i, j) == COARSE and seen.width(i, j) > finest * g.cell_sds[k, j]:
            if not whitened:
                data.subtract(i, g.means[k], g.gap)
                band.multiply(root, g.gap, white)
                whitened = True
            old, sd = data.values[start + j, lane], g.cell_sds[k, j]
            center = old - normal.slope(root, white, j) * sd * sd
            data.values[start + j, lane] = new = seen.draw(rng, i, j, center, width * sd)
            for offset in range(min(root.shape[1], len(root) - j)):
                white[uintp(j + offset)] += root[uintp(j + offset), offset] * (new - old)


@kernel
def propose_cells(
    g: GaussianState, rng: Generator, k: int, row: ndarray, seen: Observation, i: int, fresh: bool
) -> float:
    """Each cell given the earlier ones, under about the predictive of an unconstrained cluster."""
    prior, factor, white, d = g.prior, g.squares, g.white, len(row)
    evidence.set_squares(g, k)
    rotated = g.own_rotation or g.shared_rotation  # then the scale is not of the columns
    for j in range(d):
        factor[j, 0] += prior.volume_scale if rotated else prior.scale[j, 0]
    band.factor(factor)
    evidence.posterior_mean(g, k, g.gap)
    total, widening = 0.0, 1.0 + 1.0 / (prior.kappa + g.precision[k])
    for j in range(d):
        center = g.gap[j]
        for offset in range(1, min(j + 1, factor.shape[1])):
            center += factor[j, offset] * white[j - offset]
        if seen.kind(i, j) != EXACT:
            dof = g.exponent[k] + max(prior.dof - g.full * (d - j), 1.0)
            sd = factor[j, 0] * math.sqrt(widening / dof)
            if fresh:
                row[j] = seen.draw(rng, i, j, center, sd)
            total += seen.log_ratio(i, j, row[j], center, sd)
        white[j] = (row[j] - center) / factor[j, 0]
    return total


@kernel
def log_cell_ratio(
    g: GaussianState, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
) -> float:
    root, (exponent, precision), (start, lane) = g.roots[k], data.factors(i), data.locate(i)
    total = log_marginal(g, k, data, i, missing, seen) if len(missing) else 0.0
    data.subtract(i, g.means[k], g.gap)
    distance = band.multiply(root, g.gap, g.white)
    if len(missing):
        total -= exponent * g.log_peaks[k] - 0.5 * precision * distance
    for j in range(len(root)):
        if seen.kind(i, j) == COARSE:
            value, sd = data.values[start + j, lane], g.cell_sds[k, j]
            center = value - normal.slope(root, g.white, j) * sd * sd
            total += seen.log_ratio(i, j, value, center, sd / math.sqrt(precision))
    return total
