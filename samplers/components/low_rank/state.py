"""The fields of the low-rank component, in standardised units and as `numerics.factors` has them.

Each *set* of loadings has a slot: every cluster has its own, or all share that of slot 0. Rows have
no weight here.
"""

import math
from typing import Self

from numpy import ndarray

from parsimix.models.components.families import LowRankFamily
from parsimix.models.components.low_rank import STRENGTH_SCALE, STRENGTH_SHAPE
from parsimix.models.components.resolved import ResolvedPrior
from parsimix.numerics import TILE, Lanes, Tiles, array, band, factors, inlined, kernel, lanes
from parsimix.numerics.normal import LOG_2PI
from parsimix.samplers.components.gaussian.moments import MOST_SHRINKING
from parsimix.samplers.components.gaussian.prior import Prior
from parsimix.samplers.components.interface import Statistics


class LowRankState(Statistics):
    """Statistics hold for the present covariances, and are counted again with new ones."""

    d: int
    own: bool  # whether each cluster has a set
    stale: int  # how many sets Python has changed
    prior: Prior  # its dof and scale are the noise's
    strength_shape: float
    strength_scale: float
    # parameters
    noise = array("d", fill=1)
    loadings = array("slots", "rank", "padded_d")
    strengths = array("slots", "rank", fill=1)  # the prior variance of each factor's loadings
    means = array("slots", "padded_d")
    # what follows from them
    roots = array("padded_d")
    log_noise_peak: float
    projections = array("slots", "rank", "padded_d")
    triangles = array("slots", "rank", "rank")
    log_peaks = array("slots")
    posterior_means = array("slots", "padded_d")
    cell_sds = array("slots", "d")  # of each cell, given the rest of its row
    log_ratio: float  # of the last update, for `log_shared_ratio`
    # statistics: the rows, their sum, and that of their squared distances from the origin
    sizes = array("slots")
    sums = array("slots", "padded_d")
    energies = array("slots")
    more = array("blocks", "slots", 2)
    more_sums = array("blocks", "slots", "padded_d")
    # scratch
    batches = array("blocks", "d", TILE)
    origin = array("padded_d")
    gap = array("padded_d")
    squares = array("padded_d")
    scores = array("rank")
    triangle = array("rank", "rank")
    products = array("slots", "rank", "rank")  # of the rows' factors

    def __init__(self, family: LowRankFamily, prior: ResolvedPrior, sizes: dict[str, int]) -> None:
        d, self.family = sizes["d"], family
        super().__init__(
            sizes | {"rank": family.rank, "padded_d": factors.padded(d), "matrix_width": 1},
            d=d,
            own=family.own_loadings,
            strength_shape=STRENGTH_SHAPE,
            strength_scale=STRENGTH_SCALE,
        )
        self.prior.take(prior)

    @inlined
    def set_of(self, k: int) -> int:
        return k if self.own else 0

    @kernel
    def prepare(self, s: int) -> None:
        width = factors.project(
            self.loadings[s], self.roots, self.triangles[s], self.projections[s]
        )
        self.log_peaks[s] = self.log_noise_peak - width

    @kernel
    def refresh(self) -> None:
        self.prior.refresh()
        self.log_noise_peak = -0.5 * self.d * LOG_2PI
        for j in range(self.d):
            self.roots[j] = 1.0 / math.sqrt(self.noise[j])
            self.log_noise_peak += math.log(self.roots[j])
        for s in range(self.stale):
            self.prepare(s)
        self.stale = 0

    @kernel
    def length(self, k: int, gap: ndarray) -> float:
        """The squared length of `gap` under cluster `k`'s covariance. It sets `scores`."""
        projections = self.projections[self.set_of(k)]
        return factors.squared_distance(gap, self.roots, projections, self.scores)

    @kernel
    def distance(self, k: int, data: Tiles, i: int, point: ndarray) -> float:
        """That of row `i` less `point`, which is left in `gap`."""
        data.subtract(i, point, self.gap[: self.d])
        return self.length(k, self.gap)

    @inlined
    def distances(self, k: int, tiles: ndarray, tile: int, point: ndarray) -> Lanes:
        projections = self.projections[self.set_of(k)]
        return factors.squared_distances(
            tiles, tile * self.d, self.d, point, self.roots, projections
        )

    @kernel
    def set_posterior_mean(self, k: int) -> None:
        kappa, out = self.prior.kappa, self.posterior_means[k]
        for j in range(self.d):
            out[j] = (self.sums[k, j] + kappa * self.prior.mean[j]) / (self.sizes[k] + kappa)

    @kernel
    def clear(self, k: int) -> None:
        self.sizes[k] = self.energies[k] = 0.0
        band.fill(self.sums[k], 0.0)

    @kernel
    def _change(self, k: int, rows: float, energy: float, sign: float, sums: ndarray) -> None:
        self.sizes[k] += rows
        self.energies[k] += energy
        factors.add_scaled(self.sums[k], sign, sums)
        if -energy > MOST_SHRINKING * (self.energies[k] + 1.0):  # a far outlier has left
            self.inexact = True

    @kernel
    def add(self, k: int, data: Tiles, i: int, sign: int) -> None:
        self._change(
            k, 1.0 * sign, sign * self.distance(k, data, i, self.origin), 1.0 * sign, self.gap
        )

    @kernel
    def tally(self, block: int, k: int, data: Tiles, rows: ndarray) -> None:
        batch, sums, signs = self.batches[block], self.more_sums[block, k], lanes.broadcast(0.0)
        for lane in range(len(rows)):
            mask = rows[lane] >> 31
            data.gather(rows[lane] ^ mask, batch, lane)
            signs = lanes.if_equal(lanes.counting(), lane, mask | 1, signs)
        for j in range(self.d):
            sums[j] += lanes.total(signs * lanes.load(batch, j))
        self.more[block, k, 0] += lanes.total(signs)
        self.more[block, k, 1] += lanes.total(signs * self.distances(k, batch, 0, self.origin))

    @kernel
    def commit(self, k: int, blocks: int) -> None:
        for block in range(blocks):
            more = self.more[block, k]
            self._change(k, more[0], more[1], 1.0, self.more_sums[block, k])
            band.fill(more, 0.0)
            band.fill(self.more_sums[block, k], 0.0)

    @kernel
    def merge(self, k: int, other: Self, j: int) -> None:
        """Only for clusters that share their loadings."""
        self._change(k, other.sizes[j], other.energies[j], 1.0, other.sums[j])
