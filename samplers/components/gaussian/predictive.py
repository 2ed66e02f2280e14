"""Where a cluster expects its next row, with its own parameters integrated out.

Take a row with exponent e and precision p, at squared distance q under the root of the posterior's
scale. With c = kappa + the cluster's precision, its evidence ratio is a constant times

    |root| ** e * (1 + q p c / (c + p)) ** (-dof / 2),

where dof is the posterior's with the row. Diagonal matrices give a product over the axes, and
a covariance with no part of its own gives the Gaussian limit.
"""

import math

from numpy.random import Generator

from parsimix.numerics import Tiles, band, givens, inlined, kernel, lanes, normal
from parsimix.numerics.lanes import Lanes, if_less
from parsimix.numerics.normal import LOG_2PI
from parsimix.numerics.variates import uniform
from parsimix.numerics.wishart import LOG_PI
from parsimix.samplers.components.gaussian import evidence
from parsimix.samplers.components.gaussian.state import GaussianState

# Imagined rows that steady a borrowed density: few, so that real ones soon outweigh them.
_BORROWED_ROWS = 4.0


@inlined
def _dof(g: GaussianState, exponent: float) -> float:
    """Of the posterior after so many rows. A sphere or a volume learns from every column."""
    if not (g.own_matrix or g.own_volume):
        return math.inf
    return g.prior.dof + exponent * (len(g.gap) if g.spherical or g.own_volume else 1)


@kernel
def _log_peak(g: GaussianState, dof: float, c: float, e: float, p: float) -> float:
    """The constant above."""
    d = len(g.gap)
    total = 0.5 * d * (math.log(c / (c + p)) - e * (LOG_PI if dof < math.inf else LOG_2PI))
    if dof == math.inf:
        return total
    if g.spherical or g.own_volume or (g.full and e == 1.0):  # d ratios telescope
        return total + math.lgamma(0.5 * dof) - math.lgamma(0.5 * (dof - d * e))
    return total + g.prior.log_normalizer_at(dof - e, 0.0) - g.prior.log_normalizer_at(dof, 0.0)


@inlined
def _rough_log_peak(dof: float, c: float, d: int) -> float:
    """A multivariate Student's, as nearly as a proposal needs, for a third of the cost."""
    growth = max(dof - 0.5 * d - 1.0, 0.1) if dof < math.inf else 1.0
    return 0.5 * d * (math.log(growth * c / (c + 1.0)) - LOG_2PI)


@kernel
def _set_root(g: GaussianState, k: int) -> None:
    """Set the location and the root. A family with a shared volume gets those of one without."""
    predictive, squares = g.predictive, g.matrix_squares
    root = predictive.root[k]
    if g.own_matrix:
        evidence.own_matrix_posterior(g, k)
        band.to_root(squares)
        if g.shared_rotation:
            band.copy(squares, predictive.axis_root[k])
            givens.rotated_root(squares, g.rotation, root)
        else:
            band.copy(squares, root)
    else:
        size = evidence.own_volume_posterior(g, k)[1] if g.own_volume else 1.0
        band.combine(1.0 / math.sqrt(size), g.matrix_root, 0.0, g.matrix_root, root)
    evidence.posterior_mean(g, k, predictive.mean[k])
    band.multiply(root, predictive.mean[k], predictive.center[k])
    predictive.log_root[k] = band.log_determinant(root)


@kernel
def prepare_predictive(g: GaussianState, k: int, power: float) -> None:
    _set_root(g, k)
    predictive, c = g.predictive, g.prior.kappa + g.precision[k]
    dof, log_root = _dof(g, g.exponent[k] + power), power * predictive.log_root[k]
    predictive.dof[k, 0], predictive.shrinkage[k, 0] = dof, power * c / (c + power)
    predictive.log_peak[k, 0] = log_root + _log_peak(g, dof, c, power, power)
    others, c = max(g.exponent[k] - power, 0.0), g.prior.kappa + max(g.precision[k] - power, 0.0)
    predictive.dof[k, 1], predictive.shrinkage[k, 1] = -_dof(g, others), -power * (c + power) / c
    predictive.log_peak[k, 1] = log_root + _log_peak(g, _dof(g, others + power), c, power, power)


@kernel
def log_predictive(g: GaussianState, k: int, data: Tiles, i: int, own: bool) -> float:
    """A row's `own` cluster is not factorised again without it: the determinant lemma serves."""
    predictive, gap, white, (exponent, p) = g.predictive, g.gap, g.white, data.factors(i)
    others, c = g.exponent[k] - own * exponent, g.prior.kappa + (g.precision[k] - own * p)
    dof = _dof(g, others + exponent)
    peak = predictive.log_peak[k, int(own)]
    if data.weighted:
        peak = exponent * predictive.log_root[k] + _log_peak(g, dof, c, exponent, p)
    factor = -p * (c + p) / c if own else p * c / (c + p)
    power = 0.5 * _dof(g, others) if own else -0.5 * dof
    data.subtract(i, predictive.mean[k], gap)
    distance = band.multiply(predictive.root[k], gap, white)
    if math.isinf(power):
        return peak - 0.5 * abs(factor) * distance
    # The floors stand for a far row whose removal leaves nothing but rounding.
    if g.full or g.spherical or g.own_volume:
        return peak + power * math.log(max(1.0 + factor * distance, 1e-300))
    if g.shared_rotation:
        for axis in range(len(gap)):
            total = 0.0
            for j in range(len(gap)):
                total += g.rotation[j, axis] * gap[j]
            white[axis] = total * predictive.axis_root[k, axis, 0]
    product = 1.0
    for axis in range(len(gap)):
        product *= max(1.0 + factor * white[axis] * white[axis], 1e-100)
        if not 1e-100 < product < 1e100:
            peak, product = peak + power * math.log(product), 1.0
    return peak + power * math.log(product)


@inlined
def log_predictives(g: GaussianState, k: int, data: Tiles, tile: int, own: Lanes) -> Lanes:
    """Never a product over the axes, so VVI and VVE use it only to allocate."""
    predictive = g.predictive
    peak, dof, shrinkage = predictive.log_peak[k], predictive.dof[k], predictive.shrinkage[k]
    energy = normal.squared_distances(data.values, tile, predictive.root[k], predictive.center[k])
    if dof[0] < math.inf:
        base = 1.0 + energy * if_less(0.0, own, shrinkage[1], shrinkage[0])
        energy = lanes.log(lanes.maximum(base, 1e-300)) * if_less(0.0, own, dof[1], dof[0])
    else:
        energy = energy * if_less(0.0, own, -shrinkage[1], shrinkage[0])
    return if_less(0.0, own, peak[1], peak[0]) - 0.5 * energy


@kernel
def choose_allocation(g: GaussianState, rng: Generator) -> None:
    """In many columns the model's own predictive learns too slowly to find a split.

    So some splits lean on the whole's variances, much as k-means would: a tenth of them in two
    columns, a quarter in eight, and never more than half, since they miss slanted clusters.
    """
    g.predictive.borrows_variances = uniform(rng) * (len(g.gap) + 8) < len(g.gap) / 2


@kernel
def prepare_allocation(g: GaussianState, k: int, whole: int) -> None:
    """A multivariate Student. Own rotations are not drawn yet, so they always borrow."""
    predictive, d, c = g.predictive, len(g.gap), g.prior.kappa + g.precision[k]
    if predictive.borrows_variances or g.own_rotation:
        # The prior is some imagined rows, with half the whole's covariance, or half its variances.
        root, scatter = predictive.root[k], g.scatter[whole]
        correlated = not predictive.borrows_variances
        rows = _BORROWED_ROWS * (1 if correlated else d)
        share, dof = 0.5 * rows / g.exponent[whole], rows + g.exponent[k]
        band.combine(1.0, g.scatter[k], share * correlated, scatter, root)
        for j in range(d):  # the small terms keep it regular when the whole has few or equal rows
            root[j, 0] += share * scatter[j, 0] * (1e-6 if correlated else 1.0) + 1e-30
        predictive.log_root[k] = -band.to_root(root)
        band.multiply(root, g.average[k], predictive.center[k])
    else:
        _set_root(g, k)
        dof = _dof(g, g.exponent[k]) - (d - 1 if g.full and g.own_matrix else 0)
    predictive.dof[k, 0], predictive.shrinkage[k, 0] = dof + d, c / (c + 1.0)
    predictive.log_peak[k, 0] = predictive.log_root[k] + _rough_log_peak(dof + d, c, d)


@kernel
def prepare_reallocation(g: GaussianState, k: int, whole: int) -> None:
    """Leave a row out as the determinant lemma would. Separate axes take equal shares of it."""
    prepare_allocation(g, k, whole)
    predictive, d, c = g.predictive, len(g.gap), g.prior.kappa + max(g.precision[k] - 1.0, 0.0)
    borrowed = predictive.borrows_variances or g.own_rotation
    cells = d if (g.spherical or g.own_volume) and not borrowed else 1  # that a row adds to the dof
    dof, diagonal = max(predictive.dof[k, 0] - cells, d + 1.0), g.squares.shape[1] == 1
    axes = d if cells == 1 and dof < math.inf and (g.shared_rotation or diagonal) else 1
    predictive.dof[k, 1], predictive.shrinkage[k, 1] = -axes * (dof - cells), -(c + 1.0) / c / axes
    predictive.log_peak[k, 1] = predictive.log_root[k] + _rough_log_peak(dof, c, d)
