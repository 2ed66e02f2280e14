"""From what was recorded in a cell to the latent value that a component sees."""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import Struct, array, inlined, kernel
from parsimix.numerics.normal import LOG_2PI
from parsimix.numerics.variates import log_normal_mass, normal, truncated_normal

# mypy: disable-error-code="empty-body"

EXACT, COARSE, MISSING = 0, 1, 2  # the kinds of cell
_NARROW = 0.5  # standard deviations, within which a series errs by under 2e-5 and saves two erfc


class Observation(Struct):
    """The likelihood of each record given its cell's value. A subclass's methods are kernels.

    A component gives a coarse cell's distribution given the rest of its row: `center` and `sd`.
    """

    def kind(self, i: int, j: int) -> int:
        """Whether the record fixes the value, bounds it, or is at most a `measurement`."""

    def measurement(self, i: int, j: int) -> tuple[float, float]:
        """A missing cell's record and the precision of its Gaussian error, which is 0 if none."""

    def width(self, i: int, j: int) -> float:
        """How much room the record leaves a coarse cell."""

    def draw(self, rng: Generator, i: int, j: int, center: float, sd: float) -> float:
        """Draw the value given the record too."""

    def log_ratio(self, i: int, j: int, value: float, center: float, sd: float) -> float:
        """Log density of the record, less that of `value`: what integrating the value out adds."""


class Intervals(Observation):
    """Each value lies between two bounds (n, d): it is rounded, censored or missing.

    If any value was measured with an error, it is missing, and the last two are (n, d) too.
    """

    lower: ndarray
    upper: ndarray
    records = array(0, 0)
    precisions = array(0, 0)

    @inlined
    def measurement(self, i: int, j: int) -> tuple[float, float]:
        return (self.records[i, j], self.precisions[i, j]) if len(self.records) else (0.0, 0.0)

    @inlined
    def kind(self, i: int, j: int) -> int:
        lower, upper = self.lower[i, j], self.upper[i, j]
        if lower == upper:
            return EXACT
        return MISSING if lower == -math.inf and upper == math.inf else COARSE

    @inlined
    def width(self, i: int, j: int) -> float:
        return self.upper[i, j] - self.lower[i, j]

    @kernel
    def draw(self, rng: Generator, i: int, j: int, center: float, sd: float) -> float:
        record, precision = self.measurement(i, j)
        if precision > 0.0:
            kept = 1.0 / (1.0 + precision * sd * sd)
            return record + kept * (center - record) + sd * math.sqrt(kept) * normal(rng)
        lower, upper = self.lower[i, j], self.upper[i, j]
        z = truncated_normal(rng, (lower - center) / sd, (upper - center) / sd)
        return min(max(center + z * sd, lower), upper)

    @inlined
    def log_ratio(self, i: int, j: int, value: float, center: float, sd: float) -> float:
        low, high = (self.lower[i, j] - center) / sd, (self.upper[i, j] - center) / sd
        width, middle, z = high - low, 0.5 * (low + high), (value - center) / sd
        # It is per unit of a closed cell's width, so that narrow cells add nothing.
        if width < _NARROW and width * abs(middle) < 2 * _NARROW:
            w, m = width * width, middle * middle  # the log mass as a series about the middle
            return 0.5 * (z * z - m) + w * (m - 1.0) / 24 - w * w * (m * m + 4.0 * m - 2.0) / 2880
        record, precision = self.measurement(i, j)
        if precision > 0.0:
            variance = sd * sd + 1.0 / precision
            return 0.5 * (z * z - (record - center) ** 2 / variance - math.log(variance / sd**2))
        unit = width if width < math.inf else 1.0 / sd
        return 0.5 * (z * z + LOG_2PI) + log_normal_mass(low, high, unit)


@inlined
def survey(seen: Observation, i: int, missing: ndarray) -> tuple[int, int]:
    """Count row `i`'s missing cells and its coarse ones; list the former's columns in `missing`."""
    n_missing = n_coarse = 0
    for j in range(len(missing)):
        kind = seen.kind(i, j)
        n_coarse += kind == COARSE
        if kind == MISSING:
            missing[n_missing] = j
            n_missing += 1
    return n_missing, n_coarse
