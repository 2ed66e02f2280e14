"""The scale to model each column on: as recorded, logarithmic or probit.

Each scale is scored by the BIC of the best mixture of a few Gaussians on it, with the Jacobian.
So a column that is skewed only because it holds clusters stays as it is.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numba import njit

from parsimix.summaries.draws import spread_out
from parsimix.tables.knowledge import Limits
from parsimix.tables.reading import column_name, list_names
from parsimix.tables.rounding import RATING_LEVELS, Rounding
from parsimix.tables.scaling import fit_censored, in_order
from parsimix.tables.table import Table, check_errors
from parsimix.tables.transforms import KINDS, Log, Probit, Transform

_VALUES = 500  # with more, any slight skew would be decisive
_DECISIVE = 12.0  # a log Bayes factor, above what mild skew or clusters side by side give
_MOST_GAUSSIANS = 4  # one column seldom shows more clusters
_EM_STEPS = 40  # later ones gain a small part of `_DECISIVE`
_SHIFTS = (0.03, 0.1, 0.3, 1.0)  # below the smallest value, in its distances from the median
_BELOW_LIMIT = 1e-9  # of the smallest value, down to which its logarithm is one
_NARROWEST = 0.001  # of a Gaussian, in the column's interquartile ranges, or one value would do


def choose_transforms(table: Table, wanted: Any) -> dict[str, Transform]:
    """Give the transform of each column that gets one; `wanted` is the `transform` of `fit`."""
    chosen = {}
    for name, kind in _kinds(table, wanted).items():
        j = table.columns.index(name)
        ordered = in_order(table.as_recorded.values[:, j])
        if table.errors is not None and table.errors[:, j].any():  # they are in the data's units
            check_errors([name] * (kind != "auto"), (), ())
        elif name in table.limits:
            chosen[name] = _for_censored(ordered, table.roundings[j], table.limits[name], kind)
        elif kind != "auto" or np.count_nonzero(np.diff(ordered)) >= RATING_LEVELS:
            chosen[name] = _best(ordered, table.roundings[j], kind)
    return {name: transform for name, transform in chosen.items() if transform}


def _kinds(table: Table, wanted: Any) -> dict[str, str]:
    if isinstance(wanted, Mapping):
        kinds = {column_name(key, table.named): kind for key, kind in wanted.items()}
        kinds = {n: kind for n, kind in kinds.items() if kind != "none" or n not in table.kinds}
        if unknown := [name for name in kinds if name not in table.columns]:
            raise ValueError(
                f"transform names columns that are discrete or not clustered: "
                f"{list_names(unknown)}. The continuous ones are {list_names(table.columns)}."
            )
    else:
        kinds = dict.fromkeys(table.columns, wanted)
    for kind in kinds.values():
        if not isinstance(kind, str) or kind not in ("auto", "none", *KINDS):
            raise ValueError(
                "transform must be 'auto', 'none', 'log' or 'probit', or a mapping from columns "
                f"to those; got {kind!r}."
            )
    return {name: kind for name, kind in kinds.items() if kind != "none"}


def _best(ordered: np.ndarray, rounding: Rounding, kind: str) -> Transform | None:
    lower, upper = rounding.bounds(ordered)
    if kind != "auto":
        return next(_candidates(ordered, rounding.step, kind))
    # Piles say nothing of the shape. Other ties are spread over their intervals.
    free = ordered[upper - lower <= 3 * rounding.step]
    if len(free) <= RATING_LEVELS:
        return None
    x = free[spread_out(len(free), _VALUES)]
    x = np.sort(x + rounding.step * np.random.default_rng(0).uniform(-0.5, 0.5, len(x)))
    flat = np.isfinite(upper - lower).all() and not _is_clumped(x)
    candidates = _candidates(ordered, rounding.step, "auto" if flat else "log")

    def score(transform: Transform, most: int) -> float:
        y = transform.forward(x)
        ends = 2 if isinstance(transform, Probit) else transform.origin != 0
        most = 1 if isinstance(transform, Probit) else most
        return _bic(y, most) + transform.log_slope(y).sum() - ends / 2 * math.log(len(x))

    # What does not help one Gaussian is not worth the fit of several.
    bar = _bic(x, 1) + _DECISIVE
    scores = {each: score(each, _MOST_GAUSSIANS) for each in candidates if score(each, 1) > bar}
    if not scores or max(scores.values()) < _bic(x, _MOST_GAUSSIANS) + _DECISIVE:
        return None
    return max(scores, key=scores.__getitem__)


def _for_censored(
    ordered: np.ndarray, rounding: Rounding, limits: Limits, kind: str
) -> Transform | None:
    """A logarithm that goes on below the limit, if it also suits the cells that lie there."""
    if kind == "probit" or ordered[0] <= 0:
        return None if kind == "auto" else _best(ordered, rounding, kind)
    unit = float(np.median(ordered))
    log = Log(0.0, unit, _BELOW_LIMIT * float(ordered[0]) / unit)
    if kind == "log":
        return log
    x = ordered[spread_out(len(ordered), _VALUES)]
    y, free = log.forward(x), (x > limits[0]) & (x < limits[1])
    if np.count_nonzero(np.diff(x[free])) < RATING_LEVELS:
        return None
    jacobian, ends = log.log_slope(y[free]).sum(), np.where(np.isinf(limits), limits, y[[0, -1]])
    ends = np.where([x[0] <= limits[0], x[-1] >= limits[1]], ends, [-np.inf, np.inf])
    as_one = fit_censored(y, ends)[2] + jacobian - fit_censored(x, limits)[2]
    as_several = _bic(y[free], _MOST_GAUSSIANS) + jacobian - _bic(x[free], _MOST_GAUSSIANS)
    return log if min(as_one, as_several) > _DECISIVE else None


def _is_clumped(ordered: np.ndarray) -> bool:
    """Greenwood's test of the gaps, which tells many even clusters from a flat column."""
    gaps = np.diff(ordered)
    return bool(np.mean((gaps / gaps.mean()) ** 2) > 2 + 8 / math.sqrt(len(gaps)))  # by 4 sd


def _candidates(ordered: np.ndarray, step: float, kind: str) -> Iterator[Transform]:
    low, high, n = float(ordered[0]), float(ordered[-1]), len(ordered)
    if kind != "probit":
        n_lowest = int(np.searchsorted(ordered, low, "right"))
        above = ordered[n_lowest:] - low
        typical = float(np.median(above))
        # A nearer origin would tear the lowest values away from the next ones.
        nearest = float(above[min(n_lowest // 2, len(above) - 1)])
        shifts = [low] if low >= nearest or (kind == "log" and low > 0) else []
        for shift in dict.fromkeys(shifts + [max(each * typical, nearest) for each in _SHIFTS]):
            yield Log(low - shift, typical + shift, shift / (typical + shift))
    if kind != "log":
        margin = max((high - low) / (n - 1), step / 2)
        yield Probit(low - margin, high - low + 2 * margin, margin / (high - low + 2 * margin))


def _bic(ordered: np.ndarray, most: int) -> float:
    """The best log-likelihood less its penalty, among mixtures of up to `most` Gaussians."""
    n = len(ordered)
    unit = ordered[3 * n // 4] - ordered[n // 4] or np.ptp(ordered)
    x = (ordered - ordered[n // 2]) / unit
    scores = []
    for k in range(1, most + 1):
        # Groups of equal size find clusters in the bulk, and groups of equal width those outside.
        starts = [np.arange(n) * k // n, np.minimum((x - x[0]) / np.ptp(x) * k, k - 1).astype(int)]
        fits = [np.log(_em(x, start, k)).sum() for start in starts[:k]]
        scores.append(max(fits) - (3 * k - 1) / 2 * math.log(n))
    return max(scores) - n * math.log(unit)


@njit(cache=True, nogil=True)
def _em(x: np.ndarray, start: np.ndarray, k: int) -> np.ndarray:
    """Fit `k` Gaussians to `x` from the labels `start`; give each value's density × sqrt(2 pi)."""
    n, shares, densities = len(x), np.zeros((k, len(x))), np.ones(len(x))
    for i in range(n):
        shares[start[i], i] = 1.0
    for _ in range(_EM_STEPS if k > 1 else 1):
        for j in range(k):
            size, total, squares = 1e-9, 0.0, 0.0
            for i in range(n):
                share = shares[j, i] / densities[i]
                size += share
                total += share * x[i]
                squares += share * x[i] ** 2
            mean = total / size
            variance = max(squares / size - mean**2, 0.0) + _NARROWEST**2
            height = size / n / math.sqrt(variance)
            for i in range(n):
                shares[j, i] = height * math.exp(-((x[i] - mean) ** 2) / (2 * variance))
        for i in range(n):
            densities[i] = 1e-300
            for j in range(k):
                densities[i] += shares[j, i]
    return densities
