"""A component of another kind, under the same moves: answers of yes or no, each with a rate."""

import math

import enumeration
import numpy as np
import pytest
from scipy.special import betaln

import parsimix as px
from parsimix.numerics import Tiles, array, kernel, lanes
from parsimix.numerics.tiles import to_tiles
from parsimix.numerics.variates import gamma, uniform
from parsimix.samplers.components.interface import Component
from parsimix.samplers.iteration import Moves, Sampler
from parsimix.samplers.observations import Intervals

ANSWERS = np.array([1, 1, 1, 0, 0, np.nan])
A = 0.15  # a rate is Beta(A, A)


class Bernoulli(Component):
    """One column, and one block of rows, so that a tally can count at once."""

    counts = array("slots", 2)  # of no and of yes
    chances = array("slots", 2)  # of each, drawn

    @kernel
    def clear(self, k):
        self.counts[k, 0] = self.counts[k, 1] = 0.0

    @kernel
    def add(self, k, data, i, sign):
        self.counts[k, int(data.values.flat[i])] += sign

    @kernel
    def tally(self, block, k, data, rows):
        for i in rows:
            self.add(k, data, max(i, ~i) + 0, 1 if i >= 0 else -1)

    @kernel
    def commit(self, k, blocks):
        pass

    @kernel
    def merge(self, k, other, j):
        for answer in range(2):
            self.counts[k, answer] += other.counts[j, answer]

    @kernel
    def copy(self, source, target):
        for each in (self.counts, self.chances):
            each[target, 0], each[target, 1] = each[source, 0], each[source, 1]

    @kernel
    def log_evidence(self, k):
        no, yes = A + self.counts[k, 0], A + self.counts[k, 1]
        prior = 2 * math.lgamma(A) - math.lgamma(2 * A)
        return math.lgamma(no) + math.lgamma(yes) - math.lgamma(no + yes) - prior

    @kernel
    def draw(self, rng, k):
        no, yes = gamma(rng, A + self.counts[k, 0]), gamma(rng, A + self.counts[k, 1])
        self.chances[k, 0], self.chances[k, 1] = no / (no + yes), yes / (no + yes)

    @kernel
    def update(self, rng, partition, first):
        for k in range(partition.K):
            self.draw(rng, k)

    @kernel
    def log_density(self, k, data, i):
        return math.log(self.chances[k, int(data.values.flat[i])])

    @kernel
    def log_densities(self, k, data, tile):
        answers = lanes.load(data.values, tile)
        return lanes.log(lanes.if_less(answers, 0.5, self.chances[k, 0], self.chances[k, 1]))

    @kernel
    def prepare_predictive(self, k, power):
        pass

    @kernel
    def log_predictive(self, k, data, i, own):
        total = 2 * A + self.counts[k, 0] + self.counts[k, 1]
        return math.log((A + self.counts[k, int(data.values.flat[i])] - own) / (total - own))

    @kernel
    def log_predictives(self, k, data, tile, own):
        no, yes = A + self.counts[k, 0], A + self.counts[k, 1]
        alike = lanes.if_less(lanes.load(data.values, tile), 0.5, no, yes)
        return lanes.log(lanes.maximum(alike - own, 1e-9) / (no + yes - own))

    @kernel
    def log_marginal(self, k, data, i, missing, seen):
        return 0.0

    @kernel
    def draw_missing(self, rng, k, data, i, missing, seen):
        data.values[0, i] = uniform(rng) < self.chances[k, 1]


def log_posterior(labels):
    yes, no = (np.bincount(labels, answer == ANSWERS) for answer in (1, 0))
    return enumeration.pitman_yor(labels, 0.6, 0.3) + (betaln(A + yes, A + no) - betaln(A, A)).sum()


@pytest.mark.slow
@pytest.mark.parametrize("move", enumeration.MOVES)
def test_each_move_follows_the_posterior(move):
    rng, column = np.random.default_rng(0), ANSWERS[:, None]
    seen = Intervals(
        lower=np.nan_to_num(column, nan=-np.inf), upper=np.nan_to_num(column, nan=np.inf)
    )
    sampler = Sampler(Tiles(to_tiles(np.nan_to_num(column)), 6, 1), Bernoulli(), seen)
    sampler.set_capacity(6)
    sampler.collapsed_sweep.by_tiles = True
    sampler.moves = Moves(**enumeration.MOVES[move], cell_period=1)
    sampler.pair_births.pairs = np.ascontiguousarray(np.transpose(np.triu_indices(6, 1)))
    sampler.pair_births.cumulative = np.arange(1.0, 16)
    sampler.clusters.set_prior(px.PitmanYor(0.6, 0.3).log_v_table(6, 6), 0.3)
    sampler.clusters.K = 1
    sampler.clusters.recount()
    labels = np.empty((20_000, 6), int)
    for draw in labels:
        sampler.draw(rng, 10)
        draw[:] = sampler.clusters.labels[:6]
    enumeration.assert_follows(labels, np.array([[*map(log_posterior, enumeration.PARTITIONS)]]))
