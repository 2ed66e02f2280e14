"""The multivariate normal, given its mean and the root of its covariance (see `band`)."""

import math

from numpy import ndarray, uintp

from parsimix.numerics import band
from parsimix.numerics.compiler import inlined, kernel
from parsimix.numerics.lanes import Lanes, broadcast, load
from parsimix.numerics.structs import Struct, array

LOG_2PI = math.log(2 * math.pi)


@inlined
def log_peak(root: ndarray) -> float:
    """The log density at the mean. Elsewhere it is this less half the squared distance."""
    return band.log_determinant(root) - 0.5 * len(root) * LOG_2PI


@inlined
def squared_distances(tiles: ndarray, tile: int, root: ndarray, center: ndarray) -> Lanes:
    """Squared length of ``root @ x - center`` for each row x of a tile.

    `center` is already multiplied by `root`, and `tiles` is from `to_tiles`.
    """
    columns, width = root.shape
    length = broadcast(0.0)
    start, paired = tile * columns, columns - columns % 2 if width > 1 else 0
    # Two rows of a full root at a time share their loads, and hide each other's latency.
    for j in range(0, paired, 2):
        upper = broadcast(-center[j])
        lower = root[j + 1, 0] * load(tiles, start + j + 1) - center[j + 1]
        for offset in range(j + 1):
            values = load(tiles, start + j - offset)
            upper, lower = (
                upper + root[j, offset] * values,
                lower + root[j + 1, offset + 1] * values,
            )
        length = length + upper * upper + lower * lower
    for j in range(paired, columns):
        white = broadcast(-center[j])
        for offset in range(min(j + 1, width)):
            white = white + root[j, offset] * load(tiles, start + j - offset)
        length = length + white * white
    return length


@inlined
def slope(root: ndarray, white: ndarray, j: int) -> float:
    """Derivative of half the squared distance along column `j`, given ``white = root @ gap``."""
    total = 0.0
    for offset in range(min(root.shape[1], len(root) - j)):
        total += root[uintp(j + offset), offset] * white[uintp(j + offset)]
    return total


class Conditional(Struct):
    """The distribution of a row's missing cells given the others, which `condition` sets.

    Their precision is ``factor @ factor.T``, and ``inv(factor.T) @ shift`` leads from their present
    values to their conditional mean.
    """

    factor = array("d", "width")
    shift = array("d")
    pulls = array("d")  # the precision of a measurement of each, at its present value

    @kernel
    def condition(self, root: ndarray, white: ndarray, missing: ndarray) -> tuple[float, float]:
        """Give the squared distance that going there saves, and the log determinant of `factor`."""
        factor, shift, excess = self.factor[: len(missing)], self.shift, 0.0
        for a in range(len(missing)):
            shift[a] = -slope(root, white, missing[a])
            for offset in range(min(a + 1, root.shape[1])):
                factor[a, offset] = band.precision_entry(root, missing[a], missing[a - offset])
            factor[a, 0] += self.pulls[a]
        log_determinant = band.factor(factor)
        band.solve(factor, shift)
        for a in range(len(missing)):
            excess += shift[a] * shift[a]
        return excess, log_determinant

    @kernel
    def solve(self, count: int) -> None:
        """Replace `shift` by ``inv(factor.T) @ shift``, for `count` missing cells."""
        factor, shift = self.factor, self.shift
        for a in range(count - 1, -1, -1):
            for offset in range(1, min(factor.shape[1], count - a)):
                shift[a] -= factor[a + offset, offset] * shift[a + offset]
            shift[a] /= factor[a, 0]
