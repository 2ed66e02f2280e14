"""The kernels of `models.components.discrete`. Rates integrate out, and rows have no weight.

A cell is the number of a *bin*: a level, or a value that a count takes. A missing cell is in the
last bin, whose log density is 0.
"""

import math
from typing import Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from parsimix.models.components.discrete import CONCENTRATION, DISPERSION, IMPOSSIBLE, Trees
from parsimix.numerics import Lanes, Tiles, array, band, inlined, kernel, lanes
from parsimix.numerics.variates import (
    accumulate,
    gamma,
    log_gamma_density,
    log_uniform,
    normal,
    pick,
    uniform,
)
from parsimix.samplers.components.interface import Component
from parsimix.samplers.partition import Partition

_LEVELS, _COUNT, _KNOWN = range(3)  # the kinds of column
_GUESSED_CLASS = 0.01  # imagined rows of each known class, so that splits keep classes apart


def bin_cells(trees: Trees, codes: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """The bin of each of `codes` (n, m), each column's first bin, and each bin's value."""
    bins, values = np.empty(codes.shape, np.int32), [np.empty(0)]
    for j, (column, cells) in enumerate(zip(trees.columns, codes.T, strict=True)):
        own = np.arange(len(column.levels)) if column.levels else np.unique(cells[cells >= 0])
        bins[:, j] = sum(map(len, values)) + own.searchsorted(cells)
        values.append(own.astype(float))
    first_bin = np.cumsum([*map(len, values)])
    bins[np.isnan(codes)] = first_bin[-1]
    return bins, first_bin, np.concatenate(values)


class Discrete(Component):
    # The trees. A branch leads to the bins from `low` up to `high`.
    kinds: ndarray
    first_bin: ndarray
    first_node: ndarray
    first_branch: ndarray
    node: ndarray
    low: ndarray
    high: ndarray
    base: ndarray
    paths: ndarray  # the branches that lead to each bin
    values: ndarray
    # The concentration and the dispersion of each column, and the shape and rate of their priors
    learned = array(2, "m", fill=1)
    hyperpriors: ndarray
    shapes = array("branches")
    ways = array("bins")  # the log of a count's binomial coefficient
    # Each cluster's rows
    counts = array("slots", "bins")
    more = array("blocks", "slots", "bins")
    sums = array("slots", "branches")  # what they add to the shapes
    totals = array("slots", "nodes")  # of the posterior's shapes
    # Its parameters
    log_shares = array("slots", "branches")
    log_chances = array("slots", "bins")
    guesses = array("slots", "bins")  # the same at the posterior mean, for allocating rows
    scratch = array("branches")

    def __init__(self, trees: Trees, first_bin: ndarray, values: ndarray, sizes: dict) -> None:
        kinds = np.where(np.arange(len(trees.columns)) < trees.n_answers, _LEVELS, _KNOWN)
        kinds[trees.counts] = _COUNT
        # A count's bins all lie on the path of its one rate.
        widths = np.ones(len(trees.paths), np.int64)
        widths[trees.first_rate[trees.counts]] = np.diff(first_bin)[trees.counts]
        ends = np.r_[0, widths.cumsum()]
        lengths = {"branches": len(trees.base), "nodes": int(trees.first_node[-1])}
        super().__init__(
            sizes | lengths | {"bins": len(values) + 1},
            **{
                name: getattr(trees, name)
                for name in ("first_node", "first_branch", "node", "base")
            },
            kinds=kinds,
            first_bin=first_bin,
            low=ends[trees.low],
            high=ends[trees.high],
            paths=trees.paths.repeat(widths, axis=0),
            values=values,
            hyperpriors=np.array([each[1:3] for each in (CONCENTRATION, DISPERSION)]),
        )

    @inlined
    def _branches(self, j: int) -> tuple[int, int]:
        return self.first_branch[self.first_node[j]], self.first_branch[self.first_node[j + 1]]

    # Statistics

    @inlined
    def clear(self, k: int) -> None:
        band.fill(self.counts[k], 0.0)

    @inlined
    def add(self, k: int, data: Tiles, i: int, sign: int) -> None:
        for j in range(data.m):
            self.counts[k, data.code(i, j)] += sign

    @kernel
    def tally(self, block: int, k: int, data: Tiles, rows: ndarray) -> None:
        more = self.more[block, k]
        for lane in range(len(rows)):
            mask = rows[lane] >> 31
            for j in range(data.m):
                more[data.code(rows[lane] ^ mask, j)] += mask | 1

    @kernel
    def commit(self, k: int, blocks: int) -> None:
        for block in range(blocks):
            band.combine(1.0, self.counts[k], 1.0, self.more[block, k], self.counts[k])
            band.fill(self.more[block, k], 0.0)

    @kernel
    def merge(self, k: int, other: Self, j: int) -> None:
        band.combine(1.0, self.counts[k], 1.0, other.counts[j], self.counts[k])

    @kernel
    def copy(self, source: int, target: int) -> None:
        for each in (self.counts, self.log_shares, self.log_chances):
            band.copy(each[source], each[target])

    # With the rates integrated out

    @kernel
    def _set_shapes(self, j: int) -> None:
        first, end = self._branches(j)
        for b in range(first, end):
            self.shapes[b] = self.base[b] * self.learned[0, j]
        if self.kinds[j] == _COUNT:
            size = 1.0 / self.learned[1, j]
            self.shapes[first + 1] = 1.0 + size * self.shapes[first + 1]
            for b in range(self.first_bin[j], self.first_bin[j + 1]):
                x = self.values[b]
                self.ways[b] = math.lgamma(x + size) - math.lgamma(size) - math.lgamma(x + 1.0)

    @kernel
    def refresh(self) -> None:
        for j in range(len(self.kinds)):
            self._set_shapes(j)

    @kernel
    def _sum(self, k: int, j: int) -> float:
        """Set `sums` and `totals` for column `j`; return the sum of its cells' `ways`."""
        (first, end), counts, sums, ways = self._branches(j), self.counts[k], self.sums[k], 0.0
        for b in range(first, end):
            total = 0.0
            for position in range(self.low[b], self.high[b]):
                total += counts[position]
            sums[b] = total
        if self.kinds[j] == _COUNT:
            sums[first], sums[first + 1] = 0.0, sums[first] / self.learned[1, j]
            for position in range(self.first_bin[j], self.first_bin[j + 1]):
                sums[first] += counts[position] * self.values[position]
                ways += counts[position] * self.ways[position]
        for node in range(self.first_node[j], self.first_node[j + 1]):
            total = 0.0
            for b in range(self.first_branch[node], self.first_branch[node + 1]):
                total += self.shapes[b] + sums[b]
            self.totals[k, node] = total
        return ways

    @kernel
    def _log_classes(self, k: int, j: int, changed: int, change: float) -> float:
        """The evidence of the known labels, with a `change` to one branch's rows."""
        first, end = self._branches(j)
        most = rows = ties = 0.0
        for b in range(first, end):
            own = self.sums[k, b] + change * (b == changed)
            rows, ties = rows + own, 1.0 if own > most else ties + (own == most)
            most = max(most, own)
        return IMPOSSIBLE * (rows - most) + math.log(ties / (end - first))

    @kernel
    def _log_column(self, k: int, j: int) -> float:
        total = self._sum(k, j)
        if self.kinds[j] == _KNOWN:
            return self._log_classes(k, j, -1, 0.0)
        for node in range(self.first_node[j], self.first_node[j + 1]):
            before = 0.0
            for b in range(self.first_branch[node], self.first_branch[node + 1]):
                before += self.shapes[b]
                if self.sums[k, b] > 0.0:
                    total += math.lgamma(self.shapes[b] + self.sums[k, b]) - math.lgamma(
                        self.shapes[b]
                    )
            total += math.lgamma(before) - math.lgamma(self.totals[k, node])
        return total

    @kernel
    def log_evidence(self, k: int) -> float:
        total = 0.0
        for j in range(len(self.kinds)):
            total += self._log_column(k, j)
        return total

    @kernel
    def prepare_predictive(self, k: int, power: float) -> None:
        for j in range(len(self.kinds)):
            self._sum(k, j)

    @kernel
    def log_predictive(self, k: int, data: Tiles, i: int, own: bool) -> float:
        total, product, sums, shapes = 0.0, 1.0, self.sums[k], self.shapes
        for j in range(data.m):
            position = data.code(i, j)
            if position == len(self.values):
                continue
            b = self.paths[position, 0]
            if self.kinds[j] == _KNOWN:
                total += self._log_classes(k, j, b, 1.0 - own) - self._log_classes(
                    k, j, b, 0.0 - own
                )
            elif self.kinds[j] == _COUNT:
                x, size = self.values[position], 1.0 / self.learned[1, j]
                hits = shapes[b] + (sums[b] - own * x)
                misses = shapes[b + 1] + (sums[b + 1] - own * size)
                total += _log_beta(hits + x, misses + size) - _log_beta(hits, misses)
                total += self.ways[position]
            else:
                for b in self.paths[position]:
                    if b < len(shapes):
                        others = max(self.totals[k, self.node[b]] - own, shapes[b])
                        product *= (shapes[b] + (sums[b] - own)) / others
            if product < 1e-100:
                total, product = total + math.log(product), 1.0
        return total + math.log(product)

    @kernel
    def prepare_allocation(self, k: int, whole: int) -> None:
        for j in range(len(self.kinds)):
            self._sum(k, j)
            first, end = self._branches(j)
            for b in range(first, end):
                shape, total = self.shapes[b], self.totals[k, self.node[b]]
                if self.kinds[j] == _KNOWN:
                    shape, total = _GUESSED_CLASS, total - (end - first) * (1.0 - _GUESSED_CLASS)
                self.scratch[b] = math.log((shape + self.sums[k, b]) / total)
        self._tabulate(self.scratch, self.guesses[k])

    @inlined
    def log_predictives(self, k: int, data: Tiles, tile: int, own: Lanes) -> Lanes:
        """They are never exact, and so serve only to allocate."""
        return _add_up(self.guesses[k], data, tile)

    # Given the rates

    @kernel
    def _tabulate(self, log_shares: ndarray, out: ndarray) -> None:
        for j in range(len(self.kinds)):
            for position in range(self.first_bin[j], self.first_bin[j + 1]):
                total = 0.0
                for b in self.paths[position]:
                    if b < len(log_shares):
                        total += log_shares[b]
                if self.kinds[j] == _COUNT:
                    misses = log_shares[self.paths[position, 0] + 1] / self.learned[1, j]
                    total = self.ways[position] + self.values[position] * total + misses
                out[position] = total

    @kernel
    def draw(self, rng: Generator, k: int) -> None:
        shares, sums = self.log_shares[k], self.sums[k]
        for j in range(len(self.kinds)):
            self._sum(k, j)
            for node in range(self.first_node[j], self.first_node[j + 1]):
                first, end = self.first_branch[node], self.first_branch[node + 1]
                for b in range(first, end):
                    if self.kinds[j] == _KNOWN:
                        shares[b] = -IMPOSSIBLE * sums[b]
                    else:
                        shares[b] = _log_gamma(rng, self.shapes[b] + sums[b])
                    self.scratch[b - first] = shares[b]
                log_total = accumulate(self.scratch, end - first)
                if self.kinds[j] == _KNOWN:
                    band.fill(shares[first:end], IMPOSSIBLE)
                    shares[first + pick(rng, self.scratch, end - first)], log_total = 0.0, 0.0
                for b in range(first, end):
                    shares[b] -= log_total
        self._tabulate(shares, self.log_chances[k])

    @kernel
    def _log_joint(self, K: int, which: int, j: int, value: float) -> float:
        """Of column `j`, and of the logarithm of one of its hyperparameters at `value`."""
        self.learned[which, j] = value
        self._set_shapes(j)
        total = self.hyperpriors[which, 0] * math.log(value) - self.hyperpriors[which, 1] * value
        for k in range(K):
            total += self._log_column(k, j)
        return total

    @inlined
    def _n_learned(self, j: int) -> int:
        return 0 if self.kinds[j] == _KNOWN else 2 if self.kinds[j] == _COUNT else 1

    @kernel
    def update(self, rng: Generator, partition: Partition, first: bool) -> None:
        """Each hyperparameter takes a random step of its logarithm, and then rates are drawn."""
        K = partition.K
        for j in range(len(self.kinds) if first else 0):
            for which in range(self._n_learned(j)):
                old = self.learned[which, j]
                new = old * math.exp(3.0 * 0.1 ** uniform(rng) * normal(rng))  # of many lengths
                threshold = self._log_joint(K, which, j, old) + log_uniform(rng)
                if not threshold < self._log_joint(K, which, j, new):
                    self.learned[which, j] = old
                    self._set_shapes(j)
        for k in range(K if len(self.kinds) else 0):
            self.draw(rng, k)

    @inlined
    def log_density(self, k: int, data: Tiles, i: int) -> float:
        total = 0.0
        for j in range(data.m):
            total += self.log_chances[k, data.code(i, j)]
        return total

    @inlined
    def log_densities(self, k: int, data: Tiles, tile: int) -> Lanes:
        return _add_up(self.log_chances[k], data, tile)

    @kernel
    def log_shared_ratio(self, partition: Partition) -> float:
        """The logarithm of each hyperparameter is taken to have a conditional about 1 wide."""
        total = 0.0
        for j in range(len(self.kinds)):
            for which in range(self._n_learned(j)):
                value, prior = self.learned[which, j], self.hyperpriors[which]
                total += log_gamma_density(value, prior[0], prior[1]) + math.log(value)
        return total


@kernel
def _add_up(table: ndarray, data: Tiles, tile: int) -> Lanes:
    total = lanes.broadcast(0.0)
    for j in range(data.m):
        total = total + lanes.look_up(table, data.codes, tile * data.m + j)
    return total


@kernel
def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


@kernel
def _log_gamma(rng: Generator, shape: float) -> float:
    """The logarithm of a gamma draw, which stays exact however small the shape."""
    if shape >= 1.0:
        return math.log(gamma(rng, shape))
    return math.log(gamma(rng, shape + 1.0)) + log_uniform(rng) / shape
