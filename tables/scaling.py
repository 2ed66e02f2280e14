"""The centre and scale of a column, safe from gross outliers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr

# A gross outlier lies more than FENCE widths beyond the central 80% of its column: 27 standard
# deviations for a Gaussian. Groups that hold a tenth of the rows are inside, however far apart.
TAIL, FENCE = 0.1, 10.0
_FEWEST_TO_JUDGE = 10  # so that each tail holds at least one value
# A value further out than this many standard deviations is a code, such as 9.97e36. Taken at its
# word it would overflow, or make means so vague a priori that all other clusters merged.
FURTHEST = 1e9


@dataclass(frozen=True)
class Spread:
    """Where a column's values lie, gross outliers left out."""

    center: float
    scale: float
    low: float
    high: float
    noise: float  # the floating-point error of one value
    n_outliers: int

    @property
    def constant(self) -> bool:
        """Whether the values differ by no more than float64 arithmetic can cause."""
        return self.high - self.low <= 4 * np.spacing(max(abs(self.low), abs(self.high)))


def in_order(column: np.ndarray) -> np.ndarray:
    """Give a column's observed values in increasing order."""
    ordered = np.sort(column)
    return ordered[: np.searchsorted(ordered, np.nan)]


def measure_spread(ordered: np.ndarray) -> Spread:
    """Measure a column from its observed values, given in increasing order."""
    bulk = _without_outliers(ordered)
    low, high = float(bulk[0]), float(bulk[-1])
    width = high - low
    # On the unit interval, neither a large offset nor extreme units cost any precision.
    unit = (bulk - low) / (width or 1.0)
    return Spread(
        center=low + width * float(unit.mean()),
        scale=width * float(unit.std(ddof=1)) if width else 0.0,
        low=low,
        high=high,
        noise=_precision(bulk) * max(abs(low), abs(high)),
        n_outliers=len(ordered) - len(bulk),
    )


def fit_censored(ordered: np.ndarray, limits: Any) -> tuple[float, float, float]:
    """The likeliest Gaussian's mean, deviation and log-likelihood, for a column with `limits`."""
    spread = measure_spread(ordered)
    z = (ordered[(ordered >= spread.low) & (ordered <= spread.high)] - spread.center) / spread.scale
    low, high = (np.asarray(limits) - spread.center) / spread.scale
    inside, piles = z[(z > low) & (z < high)], np.array([(z <= low).sum(), (z >= high).sum()])
    if not len(inside):
        return spread.center, spread.scale, -math.inf
    n, mean, variance = len(inside), inside.mean(), inside.var()

    def loss(parameters: np.ndarray) -> float:
        center, log_sd = parameters
        beyond = log_ndtr(np.array([low - center, center - high])[piles > 0] / math.exp(log_sd))
        squares = (variance + (mean - center) ** 2) / math.exp(2 * log_sd)
        return (n * (log_sd + squares / 2) - piles[piles > 0] @ beyond) / len(z)

    best = minimize(loss, np.zeros(2), bounds=[(-30, 30), (-3, 3)])
    center, scale = spread.center + spread.scale * best.x[0], spread.scale * math.exp(best.x[1])
    return center, scale, -best.fun * len(z) - n * math.log(spread.scale)


def _without_outliers(ordered: np.ndarray) -> np.ndarray:
    if len(ordered) < _FEWEST_TO_JUDGE:
        return ordered
    median = ordered[len(ordered) // 2]
    n_at_median = np.searchsorted(ordered, median, "right") - np.searchsorted(ordered, median)
    # A value that fills most of the column says nothing about the spread of the others.
    reference = np.unique(ordered) if 2 * n_at_median > len(ordered) else ordered
    trim = min(math.ceil(TAIL * len(reference)), (len(reference) - 1) // 2)
    low, high = min(reference[trim], median), max(reference[-1 - trim], median)
    if low == high:
        return ordered
    reach = FENCE * (high - low)
    start, stop = np.searchsorted(ordered, [low - reach, np.nextafter(high + reach, np.inf)])
    return ordered[start:stop]


def _precision(values: np.ndarray) -> float:
    """Infer the relative precision from the values, since their type may have been widened."""
    with np.errstate(over="ignore"):
        single = np.array_equal(values, values.astype(np.float32))
    # Whole numbers fit float32 without ever having been rounded to it.
    rounded_to_single = single and not np.array_equal(values, np.rint(values))
    return float(np.finfo(np.float32 if rounded_to_single else np.float64).eps)
