"""The weighted mean and scatter of each cluster's rows."""

from typing import Self

from numpy import ndarray

from parsimix.numerics import TILE, Tiles, array, band, inlined, kernel, lanes
from parsimix.numerics.lanes import if_less, load
from parsimix.samplers.components.interface import Statistics

MOST_SHRINKING = 1e6  # of a scatter in one step, which leaves it ten digits


class Moments(Statistics):
    """Rows count towards `average` and `scatter` by their exponent times their precision.

    A covariance learns from `exponent` rows, and a mean from `precision` rows.
    """

    exponent = array("slots")
    precision = array("slots")
    average = array("slots", "d")
    scatter = array("slots", "d", "width")  # stored as in `band`
    unscaled_means: bool  # their prior lacks its factor in the covariance, which costs that one row
    prior_scatter: float  # beside which a loss of digits may not matter

    # tallies, with rows taken as gaps from `average`
    more_exponent = array("blocks", "slots")
    more_precision = array("blocks", "slots")
    gap_sums = array("blocks", "slots", "d")
    gap_products = array("blocks", "slots", "d", "width")

    # scratch
    gap = array("d")
    batches = array("blocks", "d", TILE)
    counts = array("blocks", TILE)  # how much each row of a batch counts

    @kernel
    def clear(self, k: int) -> None:
        self.exponent[k], self.precision[k] = 0.0 - self.unscaled_means, 0.0
        band.fill(self.average[k], 0.0)
        band.fill(self.scatter[k], 0.0)

    @kernel
    def add(self, k: int, data: Tiles, i: int, sign: int) -> None:
        """Welford's update."""
        (exponent, precision), before = data.factors(i), self.precision[k]
        self.exponent[k] += sign * exponent
        self.precision[k] += sign * precision
        average, gap, share = self.average[k], self.gap, sign * precision / self.precision[k]
        data.subtract(i, average, gap)
        for j in range(len(gap)):
            average[j] += share * gap[j]
        earlier = band.trace(self.scatter[k])
        band.add_outer(self.scatter[k], share * before, gap)
        self._note_cancellation(k, earlier)

    @kernel
    def tally(self, block: int, k: int, data: Tiles, rows: ndarray) -> None:
        batch, average, d = self.batches[block], self.average[k], data.d
        sums, products, more = self.gap_sums[block, k], self.gap_products[block, k], 0.0
        for lane in range(len(rows)):
            mask = rows[lane] >> 31
            data.gather(rows[lane] ^ mask, batch, lane)
            exponent, precision = data.factors(rows[lane] ^ mask)
            more, self.counts[block, lane] = more + (mask | 1) * exponent, (mask | 1) * precision
        if self.precision[k] == 0.0 and self.more_precision[block, k] == 0.0:
            for j in range(d):  # gaps from one of the rows keep their digits
                average[j] = batch[j, 0]
        counts = if_less(lanes.counting(), len(rows), load(self.counts, block), 0.0)
        self.more_exponent[block, k] += more
        self.more_precision[block, k] += lanes.total(counts)
        for j in range(d):
            gaps = if_less(lanes.counting(), len(rows), load(batch, j) - average[j], 0.0)
            lanes.store(batch, j, gaps)
            gaps = gaps * counts
            sums[j] += lanes.total(gaps)
            for offset in range(min(j + 1, products.shape[1])):
                products[j, offset] += lanes.total(gaps * load(batch, j - offset))

    @kernel
    def commit(self, k: int, blocks: int) -> None:
        shift, scatter, average = self.gap, self.scatter[k], self.average[k]
        band.fill(shift, 0.0)
        earlier = band.trace(scatter)
        for block in range(blocks):
            self.exponent[k] += self.more_exponent[block, k]
            self.precision[k] += self.more_precision[block, k]
            self.more_exponent[block, k] = self.more_precision[block, k] = 0.0
            sums, products = self.gap_sums[block, k], self.gap_products[block, k]
            for j in range(len(shift)):
                shift[j], sums[j] = shift[j] + sums[j], 0.0
            band.combine(1.0, scatter, 1.0, products, scatter)
            band.fill(products, 0.0)
        band.add_outer(scatter, -1.0 / self.precision[k], shift)
        self._note_cancellation(k, earlier)
        for j in range(len(shift)):
            average[j] += shift[j] / self.precision[k]

    @kernel
    def merge(self, k: int, other: Self, j: int) -> None:
        """The update of Chan, Golub and LeVeque (1979). Either slot may be empty."""
        mine, theirs = self.precision[k], other.precision[j]
        average, gap = self.average[k], self.gap
        if theirs == 0.0:
            return
        self.exponent[k] += other.exponent[j] + self.unscaled_means
        self.precision[k] = total = mine + theirs
        for column in range(len(gap)):
            gap[column] = other.average[j, column] - average[column]
            average[column] += gap[column] * theirs / total
        band.combine(1.0, self.scatter[k], 1.0, other.scatter[j], self.scatter[k])
        band.add_outer(self.scatter[k], mine * theirs / total, gap)

    @inlined
    def _note_cancellation(self, k: int, earlier_trace: float) -> None:
        """A far outlier that leaves cluster `k` takes the digits of its scatter along."""
        if earlier_trace > MOST_SHRINKING * (band.trace(self.scatter[k]) + self.prior_scatter):
            self.inexact = True
