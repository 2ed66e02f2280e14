"""Scalar random draws. Each of NumPy's is wrapped once, so that it is compiled once."""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics.compiler import inlined, kernel

# Each rejection sampler accepts over a quarter of its proposals, so only a parameter that is not
# finite can use up this many. The draw is then NaN, which `Chain.advance` reports.
_MOST_PROPOSALS = 1000


@inlined
def uniform(rng: Generator) -> float:
    return rng.random()


@kernel
def normal(rng: Generator) -> float:
    return rng.standard_normal()


@kernel
def gamma(rng: Generator, shape: float) -> float:
    """Gamma with unit rate (Marsaglia and Tsang 2000), kept above zero."""
    boost = 1.0
    if shape < 1.0:
        boost = max(uniform(rng) ** (1.0 / shape), 1e-200)  # its inverse must stay finite
        shape += 1.0
    level = shape - 1.0 / 3.0
    width = 1.0 / math.sqrt(9.0 * level)
    for _ in range(_MOST_PROPOSALS):
        z = normal(rng)
        cube = (1.0 + width * z) ** 3
        u = uniform(rng)
        if cube > 0.0 and (
            u < 1.0 - 0.0331 * z**4  # their squeeze, which saves two logarithms
            or math.log(u) < 0.5 * z * z + level * (1.0 - cube + math.log(cube))
        ):
            return boost * level * cube
    return math.nan


@inlined
def log_uniform(rng: Generator) -> float:
    """The threshold that a Metropolis-Hastings log ratio must pass."""
    return math.log(1.0 - uniform(rng))


@inlined
def below(rng: Generator, bound: int) -> int:
    """Uniform on 0, ..., bound - 1."""
    return int(uniform(rng) * bound)


@kernel
def next_gamma(rng: Generator, shape: float, value: float, mirror: bool) -> float:
    """Draw a unit-rate gamma, or `mirror` one on its cube root, where it is nearly symmetric."""
    if not mirror or shape < 2.0:  # below 2 it is so skewed that mirrors are often refused
        return gamma(rng, shape)
    old = value ** (1.0 / 3.0)
    new = 2.0 * (shape - 1.0 / 3.0) ** (1.0 / 3.0) - old
    if new > 0.0 and log_uniform(rng) < (3.0 * shape - 1.0) * math.log(new / old) - new**3 + value:
        return new**3
    return value


@kernel
def next_cut_gamma(rng: Generator, shape: float, rate: float, upper: float, value: float) -> float:
    """Update a gamma below `upper`: a plain draw if it falls there, and then a slice step."""
    uncut = gamma(rng, shape) / rate
    top = min(upper, (uncut if uncut < upper else value) - log_uniform(rng) / rate)
    return top * math.exp(log_uniform(rng) / shape)


@kernel
def accumulate(log_weights: ndarray, count: int) -> float:
    """Turn log weights into cumulative ones, in place, for `pick`; return the log of their sum."""
    largest = -math.inf
    for k in range(count):
        largest = max(largest, log_weights[k])
    total = 0.0
    for k in range(count):
        gap = log_weights[k] - largest
        total += math.exp(gap) if gap > -40.0 else 0.0  # less would round away
        log_weights[k] = total
    return largest + math.log(total)


@kernel
def pick(rng: Generator, cumulative: ndarray, count: int) -> int:
    """Draw an index from the first `count` cumulative weights."""
    target = uniform(rng) * cumulative[count - 1]
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        if cumulative[middle] > target:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def truncated_normal(rng: Generator, lower: float, upper: float) -> float:
    """Standard normal on an interval, by the rejection samplers of Robert (1995)."""
    sign = 1.0
    if upper < -lower:
        sign, lower, upper = -1.0, -upper, -lower
    nearest = max(lower, 0.0)
    rate = 0.5 * (nearest + math.sqrt(nearest * nearest + 4.0))
    for _ in range(_MOST_PROPOSALS):
        if (upper - lower) * rate < 2.0:  # so narrow that a uniform proposal is better
            z = lower + (upper - lower) * uniform(rng)
            drop = 0.5 * (z - nearest) * (z + nearest)
        elif lower < 0.0:
            z, drop = normal(rng), 0.0
        else:
            z = lower - log_uniform(rng) / rate
            drop = 0.5 * (z - rate) ** 2
        u = uniform(rng)
        if lower <= z <= upper and (u < 1.0 - drop or u < math.exp(-drop)):
            return sign * z
    return math.nan


@kernel
def von_mises(rng: Generator, concentration: float) -> float:
    """Angle with density proportional to ``exp(concentration * cos(angle))``.

    Rejection from a Cauchy for the tangent of the half angle (Kent, Ganeiber and Mardia 2018),
    which stays accurate at any concentration.
    """
    a = 2.0 * concentration
    b = 1.0 + 1.0 / (math.sqrt(1.0 + a * a) + a)
    stretch = 1.0 + 2.0 * a / b
    for _ in range(_MOST_PROPOSALS):
        tangent = math.tan(math.pi * (uniform(rng) - 0.5)) / math.sqrt(stretch)
        energy = a * tangent * tangent / (1.0 + tangent * tangent)
        ratio = energy + 0.5 * b
        if not uniform(rng) > ratio * math.exp(1.0 - ratio):
            return 2.0 * math.atan(tangent)
    return math.nan


@kernel
def log_gamma_density(value: float, shape: float, rate: float) -> float:
    return shape * math.log(rate * value) - math.log(value) - rate * value - math.lgamma(shape)


@kernel
def log_normal_mass(lower: float, upper: float, unit: float) -> float:
    """Log of the standard normal probability of an interval, over `unit`."""
    if upper < -lower:
        lower, upper = -upper, -lower
    if lower > 30.0:  # erfc underflows at 38, so the tail's leading term takes over
        return math.log((1.0 - math.exp(lower * (lower - upper))) / unit) - 0.5 * lower * lower
    return math.log(0.5 * (math.erfc(lower * 0.5**0.5) - math.erfc(upper * 0.5**0.5)) / unit)
