"""Whether two groups are distinct: by a valley between them, or by unlike shapes.

docs/clusters.md states the two tests, and how their constants were chosen.
"""

import math

from numpy import ndarray

from parsimix.models.groups.state import GRID_POINTS, Groups
from parsimix.numerics import band, inlined, kernel

# Shares of the pair's variance that are added before any comparison: a fixed part, since structure
# finer than that is not what a person sees, and a part for the error of a fit to few rows.
_BLUR, _BLUR_PER_COLUMN = 0.002, 0.1  # to each column; the second is over the pair's rows
_SMOOTHING, _SMOOTHING_PER_ROW = 0.005, 0.4  # along the line; the second is over a component's rows
# The log depth that a valley needs: over the root of the rows, and however many rows there are.
_CHANCE_VALLEY, _LEAST_VALLEY = 2.4, 0.03
# The same for a negative kurtosis, with discrete columns. Chance is two of its standard errors.
_CHANCE_FLATNESS, _LEAST_FLATNESS = 2 * math.sqrt(24), 0.3
_LEVEL_BLUR = 0.85  # of a discrete column's variance between the two, so that none parts them alone
_LEAST_GAIN = 0.03  # nats a cell that unlike shapes must gain, however many rows there are


@kernel
def distance(g: Groups, a: int, b: int) -> float:
    """Bhattacharyya's distance between two groups, taken as Gaussians."""
    _set_blur(g, a, b)
    apart = (_factor(g, a, b, 1.0) + _factor(g, a, b, 0.0)) / 2
    return _factor(g, a, b, 0.5) - apart + (_whiten_gap(g) + _score_levels(g, a, b)[0]) / 8


@kernel
def are_distinct(g: Groups, a: int, b: int, tiling: float) -> bool:
    """`tiling` raises both bars where a draw has many components, and so many chances to differ."""
    if g.classes[a] >= 0 and g.classes[b] >= 0:
        return True
    p, d, n = _set_blur(g, a, b), len(g.gap), g.sizes[a] + g.sizes[b]
    balanced = 4 * p * (1 - p) * n  # two equal groups of so many rows would tell as much
    # Skew and heavy tails ripple with small components. Two lumps are flatter than a Gaussian.
    peakedness = min(max(_project(g, a, b, p), -1.0), 1.0)
    bar = math.sqrt(_CHANCE_VALLEY**2 / balanced + _LEAST_VALLEY**2)
    if _valley(g) > tiling * bar * math.exp(peakedness):
        return True
    flatness = math.sqrt((_CHANCE_FLATNESS**2 / balanced + _LEAST_FLATNESS**2) * g.n / n)
    if len(g.scores) and -peakedness > flatness:  # a few levels can hardly show a valley
        return True
    columns = d + len(g.first_rate) - 1
    return _shape_gain(g, a, b, p) / columns > tiling * (1 / balanced + _LEAST_GAIN)


@kernel
def _moments(g: Groups, rates: ndarray, j: int) -> tuple[float, float]:
    """The mean and variance of discrete column `j`'s score, under `rates`."""
    mean = square = 0.0
    for level in range(g.first_rate[j], g.first_rate[j + 1]):
        mean += rates[0, level] * g.scores[level]
        square += rates[1, level] * g.scores[level] ** 2
    return mean, max(square - mean * mean, 0.0)


@kernel
def _score_levels(g: Groups, a: int, b: int) -> tuple[float, float]:
    """Set `scores` to Fisher's for each level or count.

    Returns the squared distance along them, and the part of their variance that is blur.
    """
    first, second, length, blur = g.rates[a], g.rates[b], 0.0, 0.0
    for j in range(len(g.first_rate) - 1):
        own = g.scores[g.first_rate[j] : g.first_rate[j + 1]]
        for level in range(g.first_rate[j], g.first_rate[j + 1]):
            square = first[1, level] + second[1, level] + 1e-100
            g.scores[level] = (second[0, level] - first[0, level]) / square
        (low, low_variance), (high, high_variance) = _moments(g, first, j), _moments(g, second, j)
        added = _LEVEL_BLUR * (high - low) ** 2 / 4
        factor = (high - low) / ((low_variance + high_variance) / 2 + added + 1e-100)
        band.combine(factor, own, 0.0, own, own)
        length, blur = length + factor * (high - low), blur + factor * factor * added
    return length, blur


@kernel
def _along_scores(g: Groups, rates: ndarray) -> tuple[float, float]:
    mean = variance = 0.0
    for j in range(len(g.first_rate) - 1):
        own_mean, own_variance = _moments(g, rates, j)
        mean, variance = mean + own_mean, variance + own_variance
    return mean, variance


@kernel
def _set_blur(g: Groups, a: int, b: int) -> float:
    p, d = g.set_gap(a, b), len(g.gap)
    share = _BLUR + _BLUR_PER_COLUMN * d / (g.sizes[a] + g.sizes[b])
    for j in range(d):
        within = p * g.covariances[a, j, 0] + (1 - p) * g.covariances[b, j, 0]
        g.blur[j] = share * (within + p * (1 - p) * g.gap[j] ** 2)
    return p


@kernel
def _factor(g: Groups, a: int, b: int, p: float) -> float:
    """Factor a blend of two blurred covariances into `matrix`; return half its log determinant."""
    band.combine(p, g.covariances[a], 1 - p, g.covariances[b], g.matrix)
    for j in range(len(g.blur)):
        g.matrix[j, 0] += g.blur[j]
    return band.factor(g.matrix)


@inlined
def _whiten_gap(g: Groups) -> float:
    """Set `direction` to the gap, whitened by the factor in `matrix`; return its squared length."""
    band.copy(g.gap, g.direction)
    band.solve(g.matrix, g.direction)
    return band.dot(g.direction, g.direction)


@kernel
def _shape_gain(g: Groups, a: int, b: int, p: float) -> float:
    """The nats a row that a label and two Gaussians save on one Gaussian."""
    q, first, second = 1 - p, _factor(g, a, b, 1.0), _factor(g, a, b, 0.0)
    together = _factor(g, a, b, p) + math.log1p(p * q * _whiten_gap(g)) / 2
    gain = together - p * (first - math.log(p)) - q * (second - math.log(q))
    # A small, wide group is most likely the other's heavy tail.
    return gain * (4 * p * q) ** 2 if (first > second) == (p < q) else gain


@kernel
def _project(g: Groups, a: int, b: int, p: float) -> float:
    """Set `heights` to the pair's density along Fisher's direction.

    Returns its excess kurtosis less its squared skewness: 0 for a Gaussian, more for a gamma or a
    Student, and -2 for two points.
    """
    _factor(g, a, b, 0.5)
    length, w, n = _whiten_gap(g), g.direction, g.sizes[a] + g.sizes[b]
    band.solve_transposed(g.matrix, w)  # now the means are `length` apart, with that variance
    more, blur = _score_levels(g, a, b)
    (origin, variance), length = _along_scores(g, g.rates[a]), length + more
    variance = p * (variance + band.quadratic(g.covariances[a], w)) + p * (1 - p) * length**2
    variance += (1 - p) * (_along_scores(g, g.rates[b])[1] + band.quadratic(g.covariances[b], w))
    blur += 1e-100  # for equal means
    for j in range(len(w)):
        blur += g.blur[j] * w[j] ** 2
    margin, origin = math.sqrt(length), origin + band.dot(w, g.means[a])
    step = (length + 2 * margin) / (GRID_POINTS - 1)
    band.fill(g.heights, 1e-300)
    second = third = fourth = 0.0
    for k in range(g.count):
        if g.group_of[k] == a or g.group_of[k] == b:
            size, (mean, own) = g.component_sizes[k], _along_scores(g, g.component_rates[k])
            mean += band.dot(w, g.component_means[k]) - origin
            own += band.quadratic(g.component_covariances[k], w) + blur
            own += variance * (_SMOOTHING + _SMOOTHING_PER_ROW / size)
            peak = size / math.sqrt(own)
            for i in range(GRID_POINTS):
                g.heights[i] += peak * math.exp(-((i * step - margin - mean) ** 2) / (2 * own))
            mean -= (1 - p) * length
            second += size / n * (mean**2 + own)
            third += size / n * (mean**3 + 3 * mean * own)
            fourth += size / n * (mean**4 + 6 * mean**2 * own + 3 * own**2)
    return (fourth - third**2 / second) / second**2 - 3


@kernel
def _valley(g: Groups) -> float:
    """The log of the most that `heights` falls below the lower of the peaks on its two sides."""
    left, right, water, ratio = 0, GRID_POINTS - 1, 0.0, 1.0
    while left < right:  # water rises over the lower bank, and fills the valleys
        if g.heights[left] < g.heights[right]:
            height, left = g.heights[left], left + 1
        else:
            height, right = g.heights[right], right - 1
        water = max(water, height)
        ratio = max(ratio, water / height)
    return math.log(ratio)
