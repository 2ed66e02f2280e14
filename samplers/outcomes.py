"""A further likelihood for each row, which depends on one of a few candidate values.

Every cluster takes a candidate at random, and more than one may take the same. So the choice sums
out of a cluster's evidence, and is drawn with its parameters. `seating` makes the choices distinct.
"""

import math

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import TILE, Lanes, Struct, array, inlined, kernel
from parsimix.numerics.lanes import load
from parsimix.numerics.tiles import to_tiles
from parsimix.numerics.variates import accumulate, pick

_IMPOSSIBLE = -1e6  # stands for -inf, which could not be taken out of a sum again


class Outcomes(Struct):
    """With a `count` of 0 there are none. Rows have no weight here, and one thread at a time."""

    count: int  # of the candidates
    log_likelihoods = array(0, 0)  # (n, count), less each row's largest
    likelihoods = array(0, 0)
    tiles = array(0, TILE)  # of `log_likelihoods`
    sums = array("slots", 0)  # of those, over each cluster's rows
    choice = array("slots", dtype=int)
    chances = array(3, 0)  # of each candidate: for two halves and their whole, or scratch

    def tabulate(self, table: ndarray) -> None:
        """Take log-likelihoods (n, count). The clusters must then be counted again."""
        table = np.maximum(table - table.max(axis=1, keepdims=True), _IMPOSSIBLE, order="C")
        self.log_likelihoods, self.likelihoods, self.tiles = table, np.exp(table), to_tiles(table)
        self.count = table.shape[1]
        self.sums = np.zeros((len(self.choice), self.count))
        self.chances = np.zeros((3, self.count))

    @inlined
    def clear(self, k: int) -> None:
        for j in range(self.count):
            self.sums[k, j] = 0.0

    @inlined
    def add(self, k: int, i: int, sign: int) -> None:
        for j in range(self.count):
            self.sums[k, j] += sign * self.log_likelihoods[i, j]

    @inlined
    def merge(self, k: int, other: int) -> None:
        for j in range(self.count):
            self.sums[k, j] += self.sums[other, j]

    @inlined
    def copy(self, source: int, target: int) -> None:
        for j in range(self.count):
            self.sums[target, j] = self.sums[source, j]
        self.choice[target] = self.choice[source]

    @kernel
    def _accumulate(self, k: int, part: int) -> float:
        for j in range(self.count):
            self.chances[part, j] = self.sums[k, j]
        return accumulate(self.chances[part], self.count)

    @inlined
    def log_evidence(self, k: int) -> float:
        return self._accumulate(k, 0) - math.log(self.count) if self.count else 0.0

    @inlined
    def draw(self, rng: Generator, k: int) -> None:
        if self.count:
            self._accumulate(k, 0)
            self.choice[k] = pick(rng, self.chances[0], self.count)

    @inlined
    def log_density(self, k: int, i: int) -> float:
        return self.log_likelihoods[i, self.choice[k]] if self.count else 0.0

    @inlined
    def log_densities(self, k: int, tile: int) -> Lanes:
        return load(self.tiles, tile * self.count + self.choice[k])

    @kernel
    def prepare_predictive(self, k: int, part: int) -> None:
        """Keep slot `k`'s posterior of the candidates as that of `part`."""
        log_total = self._accumulate(k, part)
        for j in range(self.count):
            self.chances[part, j] = math.exp(self.sums[k, j] - log_total)

    @kernel
    def log_predictive(self, part: int, i: int) -> float:
        total = 1e-300  # never zero
        for j in range(self.count):
            total += self.chances[part, j] * self.likelihoods[i, j]
        return math.log(total)
