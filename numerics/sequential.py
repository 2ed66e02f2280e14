"""A Gaussian row, taken one cell at a time as in Kalman's filter. Cells may be of any `Records`.

A row is ``mean + loadings @ f + noise``, with f standard normal. A full covariance has its Cholesky
factor for loadings, and no noise.
"""

import math

from numpy import ndarray

from parsimix.numerics import band
from parsimix.numerics.compiler import kernel
from parsimix.numerics.normal import LOG_2PI
from parsimix.numerics.structs import Struct, array


class Filter(Struct):
    """The rows, one Gaussian, and f given the cells of one row."""

    values: ndarray
    errors: ndarray
    sides: ndarray
    mean = array("d")
    noise = array("d")
    loadings = array("d", "rank")
    center = array("rank")
    covariance = array("rank", "rank")
    gain = array("rank")
    triangle = array("dense", "dense")

    @kernel
    def take(self, mean: ndarray, spread: ndarray, loadings: ndarray) -> None:
        """Take a Gaussian whose `spread` is a covariance (d, d), or noise variances (d, 1)."""
        band.copy(mean, self.mean)
        d = len(self.triangle)
        if d == 0:
            band.copy(spread, self.noise)
            band.copy(loadings, self.loadings)
        for j in range(d):
            for offset in range(j + 1):
                self.triangle[j, offset] = spread[j, j - offset]
        band.factor(self.triangle)
        for j in range(d):
            for offset in range(j + 1):
                self.loadings[j, j - offset] = self.triangle[j, offset]

    @kernel
    def predict(self, j: int) -> tuple[float, float]:
        """The mean and variance of column `j`, given the cells so far."""
        loadings, gain = self.loadings[j], self.gain
        for h in range(len(gain)):
            gain[h] = band.dot(self.covariance[h], loadings)
        variance = max(self.noise[j] + band.dot(gain, loadings), 1e-300)
        return self.mean[j] + band.dot(loadings, self.center), variance

    @kernel
    def log_density(self, i: int) -> float:
        """Of row `i`. Censored cells come last, and each leaves a Gaussian of the same moments.

        That is exact for one such cell or independent ones, and else close (Mendell and Elston).
        """
        center, covariance, gain, total = self.center, self.covariance, self.gain, 0.0
        band.fill(center, 0.0)
        for position in range(covariance.size):
            covariance.flat[position] = position % (len(gain) + 1) == 0
        for censored in range(2):
            for j in range(len(self.mean)):
                value, side = self.values[i, j], self.sides[i, j]
                if math.isnan(value) or abs(side) != censored:
                    continue
                mean, variance = self.predict(j)
                variance += (1 - censored) * self.errors[i, j] ** 2
                pull = z = (value - mean) / math.sqrt(variance)
                term, shrinkage = -0.5 * (z * z + LOG_2PI + math.log(variance)), 1.0
                if censored:
                    term = _log_tail(side * z)
                    pull = side * math.exp(-0.5 * (z * z + LOG_2PI) - term)
                    shrinkage = min(max(pull * (pull - z), 0.0), 1.0)
                total += term
                for h in range(len(gain)):
                    center[h] += gain[h] * pull / math.sqrt(variance)
                    share = gain[h] * shrinkage / variance
                    for other in range(len(gain)):
                        covariance[h, other] -= share * gain[other]
        return total


@kernel
def _log_tail(z: float) -> float:
    """Log of the standard normal probability above `z`. erfc underflows at 38."""
    if z > 30.0:
        return -0.5 * (z * z + LOG_2PI) - math.log(z + 1.0 / z)
    return math.log(0.5 * math.erfc(z * 0.5**0.5))
