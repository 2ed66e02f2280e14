"""Read tied values as intervals.

A Gaussian can shrink onto tied values and gain unbounded likelihood. A value that stands for an
interval offers no such gain, so rounded columns and heaps of one value are given intervals. A heap
at a column's end is a floor or a ceiling, and stands for everything beyond it.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parsimix.tables.scaling import Spread

RATING_LEVELS = 12  # a column with no more levels than this may be a bounded scale
ROWS_PER_RATING_LEVEL = 5  # with fewer, few levels may only mean few rows
_NEGLIGIBLE_TIES = 1e-3  # the chance that two rows tie, below which rounding is ignored
_WIDEST_HEAP = 2.0  # in standard deviations of the levels, so no wider than the other values
_HEAP_WINDOW = 4  # levels on each side that a heap must tower over


@dataclass(frozen=True, eq=False)
class Rounding:
    """The intervals of one column: value ± step/2, except at the listed levels."""

    step: float = 0.0
    even: bool = False  # whether the levels are whole steps apart
    # One row for each level with an interval of its own, in increasing order:
    # the smallest and largest value that count as the level, then its lower and upper bound.
    exceptions: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))

    @property
    def exact(self) -> bool:
        """Whether every observed value is a point."""
        return self.step == 0 and len(self.exceptions) == 0

    def bounds(self, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and upper end of each value's interval; a missing value has no ends."""
        lower, upper = column - self.step / 2, column + self.step / 2
        if len(self.exceptions):
            first, last, below, above = self.exceptions.T
            level = np.maximum(np.searchsorted(first, column, "right") - 1, 0)
            listed = (column >= first[level]) & (column <= last[level])
            lower[listed], upper[listed] = below[level[listed]], above[level[listed]]
        missing = np.isnan(column)
        lower[missing], upper[missing] = -np.inf, np.inf
        return lower, upper


def find_rounding(ordered: np.ndarray, spread: Spread, step: float | None) -> Rounding:
    """Work out a column's intervals from its sorted values. A `step` of None is detected."""
    bulk = ordered[(ordered >= spread.low) & (ordered <= spread.high)]
    starts = _level_starts(bulk, spread.noise)
    if len(starts) == len(bulk):
        return Rounding(step or 0.0, even=bool(step))
    counts = np.diff(starts, append=len(bulk))
    if step == 0:
        return Rounding()

    first, last = bulk[starts], bulk[starts + counts - 1]
    gaps = np.diff(first)
    even, heaped, widths = True, np.zeros(len(counts), bool), np.zeros(len(counts))
    if step is None:
        heaped = find_heaps(counts)
        step, even = _detect_step(gaps, counts, heaped)
        if heaped.any():  # each gets the room that as many rows take elsewhere in the column
            room = counts * np.median(gaps) / np.median(counts)
            widths = heaped * np.minimum(room, _WIDEST_HEAP * first.std())

    down = up = np.maximum(widths, step) / 2
    if step and not even:
        down, up = _reach_neighbours(down, gaps, counts)
    rating = step > 0 and len(counts) <= min(RATING_LEVELS, len(bulk) / ROWS_PER_RATING_LEVEL)
    down, up = _open_ends(down, up, gaps, heaped | rating, step)
    own = (down > step / 2) | (up > step / 2)
    first, last = first[own], last[own]
    exceptions = np.column_stack([first, last, first - down[own], last + up[own]])
    return Rounding(step, even, exceptions)


def censor(rounding: Rounding, inside: np.ndarray, limits: tuple[float, float]) -> Rounding:
    """Let the values at `limits` stand for all beyond. `rounding` is of those `inside`."""
    (low, high), half, levels = limits, rounding.step / 2, rounding.exceptions.copy()
    ends = []
    if np.isfinite(low):  # a value on the grid is rounded to it from inside too
        levels[:, 2] = np.where(np.isinf(levels[:, 2]), levels[:, 0] - half, levels[:, 2])
        ends.append([-np.inf, low, -np.inf, np.clip(inside[0] - half, low, low + half)])
    if np.isfinite(high):
        levels[:, 3] = np.where(np.isinf(levels[:, 3]), levels[:, 1] + half, levels[:, 3])
        ends.append([high, np.inf, np.clip(inside[-1] + half, high - half, high), np.inf])
    levels = np.vstack([levels, ends])
    return Rounding(rounding.step, rounding.even, levels[levels[:, 0].argsort()])


def _level_starts(ordered: np.ndarray, noise: float) -> np.ndarray:
    """Locate the first of each run of equal values."""
    gaps = np.diff(ordered)
    # 0.1 + 0.2 and 0.3 are one level, but only if real gaps are plainly of another order.
    tolerance = 16 * noise  # a few operations' rounding
    apart = gaps > tolerance
    if not apart.any() or gaps.min(where=apart, initial=np.inf) < 30 * tolerance:
        apart = gaps > 0
    return np.flatnonzero(np.r_[True, apart])


def _tie_chance(counts: np.ndarray) -> float:
    n = int(counts.sum())
    return int(counts @ (counts - 1)) / max(n * (n - 1), 1)


def find_heaps(counts: np.ndarray) -> np.ndarray:
    """Mark the levels that hold far more rows than the levels around them."""
    # The longest run that chance produces grows as the logarithm of the number of rows. A heap
    # must also have eight times the ties of its neighbours, which no smooth density gives.
    by_chance = max(4.0, np.log2(counts.sum()))
    heaped = counts >= by_chance
    if heaped.any():
        windows = sliding_window_view(np.pad(counts, _HEAP_WINDOW, "reflect"), 2 * _HEAP_WINDOW + 1)
        usual = np.median(windows[heaped], axis=1)
        # The top of a coarsely rounded peak can pass that, but it has shoulders.
        shoulder = windows[heaped][:, [_HEAP_WINDOW - 1, _HEAP_WINDOW + 1]].max(axis=1)
        heaped[heaped] = counts[heaped] >= np.maximum(by_chance + 8 * (usual - 1), 3 * shoulder)
    return heaped


def _detect_step(gaps: np.ndarray, counts: np.ndarray, heaped: np.ndarray) -> tuple[float, bool]:
    """Give the step that explains a column's ties (0 if none does), and whether it is even."""
    lattice = _lattice_step(gaps)
    if len(counts) > RATING_LEVELS and _tie_chance(counts[~heaped]) < _NEGLIGIBLE_TIES:
        return 0.0, False
    if np.count_nonzero(counts > 1) < max(2, len(counts) / 4):  # few levels are tied
        return lattice, lattice > 0

    # Ties are the rule here. Gaps between well-filled levels show the step best: a stray value
    # must not shrink it, nor the void between two clusters stretch it.
    weights = np.minimum(counts[:-1], counts[1:])
    typical = float(np.quantile(gaps, 0.5, weights=weights, method="inverted_cdf"))
    # If the typical gap is four lattice steps or more, stray values made that lattice.
    return (lattice, True) if typical < 3.5 * lattice else (typical, False)


def _lattice_step(gaps: np.ndarray) -> float:
    """Give the smallest gap if nearly all others are multiples of it, otherwise 0."""
    unit = gaps[gaps <= 1.1 * gaps.min()].mean()  # a tenth allows for printing to few digits
    ratios = gaps / unit
    multiples = np.rint(ratios)
    whole = np.abs(ratios - multiples) < 0.1
    return float(gaps[whole].sum() / multiples[whole].sum()) if whole.mean() >= 0.9 else 0.0


def _reach_neighbours(
    half_widths: np.ndarray, gaps: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Widen well-filled levels of an uneven lattice to meet halfway, leaving no false valleys."""
    before, after = np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]]
    # A gap far wider than the one on the level's other side is a real valley.
    reach = np.minimum([before, after], 2 * np.minimum(before, after)) / 2
    down, up = np.maximum(half_widths, reach * (counts >= 2 * ROWS_PER_RATING_LEVEL))
    return down, up


def _open_ends(
    down: np.ndarray, up: np.ndarray, gaps: np.ndarray, may_open: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray]:
    """Let an end level stand for everything beyond it, unless it lies apart from the next."""
    # Halfway between adjacent and one level skipped.
    touch = gaps < 1.5 * (up[:-1] + down[1:])
    down, up = down.copy(), up.copy()
    if may_open[0] and touch[0]:
        down[0], up[0] = np.inf, min(up[0], max(step, gaps[0]) / 2)
    if may_open[-1] and touch[-1]:
        down[-1], up[-1] = min(down[-1], max(step, gaps[-1]) / 2), np.inf
    return down, up
