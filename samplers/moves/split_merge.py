"""Split one cluster or merge two, with sequentially allocated proposals (Dahl and Newcomb 2022).

Two anchor rows start the halves. The other rows follow in random order and in growing batches,
each scored at once against the halves so far. A merge is weighed by the chance that this would
have produced the present two clusters. Hopeless proposals stop early on both sides, so most cost
far less than a sweep. Three spare slots hold the left half, the right half and the whole.
"""

import math

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import TILE, Struct, Tiles, array, kernel, lanes
from parsimix.numerics.lanes import if_less, load, store
from parsimix.numerics.variates import below, log_uniform, uniform
from parsimix.samplers.clusters import Clusters

# Each batch adds this share of the rows placed so far, so n rows refit the halves log n times.
_GROWTH = 0.5
# From this many rows on, a split that predicts worse than the whole cluster is abandoned with
# probability 1/2 each time that its rows double. That chance is part of the proposal density.
# Fewer rows cost little, and would not yet show a gain.
_FIRST_CHECKPOINT = 128
_GAIN, _LEFT_CHANCE = 2, 3  # rows of `scores`, after each side's log chance


class SplitMerge(Struct):
    members = array("n", dtype=np.int32)  # rows grouped by cluster
    starts = array("slots", dtype=int)  # of each cluster's group
    pool = array("n", dtype=np.int32)  # rows being split or merged, the two anchors first
    sides = array("n", dtype=np.int8)  # the half that each row is given
    batch: Tiles  # one tile of the pool
    scores = array(4, TILE)  # of the batch

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__(sizes, batch=Tiles.scratch(sizes))

    @kernel
    def run(self, clusters: Clusters, rng: Generator, attempts: int) -> None:
        """Pick two clusters; split if they are the same one, else merge."""
        changed = True
        for _ in range(attempts):
            if clusters.halted:
                return
            if changed:
                self._group_members(clusters)
            a, b = below(rng, clusters.K), below(rng, clusters.K)
            threshold = log_uniform(rng)
            clusters.component.choose_allocation(rng)
            if a == b:
                changed = self._split(clusters, rng, a, threshold)
            else:
                changed = self._merge(clusters, rng, a, b, threshold)

    @kernel
    def _split(self, clusters: Clusters, rng: Generator, a: int, threshold: float) -> bool:
        left, right, whole = clusters.capacity, clusters.capacity + 1, clusters.capacity + 2
        new = clusters.K
        if clusters.n_rows[a] == 1 or clusters.log_v[new + 1] == -math.inf:
            return False
        clusters.copy(a, whole)
        size = self._gather(clusters, rng, a, a)
        log_chance = self._allocate(clusters, rng, size, -1, -math.inf)
        if log_chance == -math.inf:
            return False
        if not threshold < _log_split_ratio(clusters, rng, left, right, True) - log_chance:
            return False
        clusters.copy(left, a)
        clusters.copy(right, new)
        for position in range(size):
            if self.sides[self.pool[position]]:
                clusters.labels[self.pool[position]] = new
        clusters.drawn[a] = clusters.drawn[new] = False
        clusters.K += 1
        return True

    @kernel
    def _merge(self, clusters: Clusters, rng: Generator, a: int, b: int, threshold: float) -> bool:
        whole = clusters.capacity + 2
        clusters.copy(a, whole)
        clusters.merge(whole, b)
        needed = threshold + _log_split_ratio(clusters, rng, a, b, False)
        if not needed < 0.0:  # no allocation can be more than certain
            return False
        if not needed < self._allocate(clusters, rng, self._gather(clusters, rng, a, b), a, needed):
            return False
        clusters.copy(whole, a)
        clusters.drawn[a] = False
        clusters.relabel(b, a)
        clusters.drop(b)
        return True

    @kernel
    def _group_members(self, clusters: Clusters) -> None:
        starts, labels, members, end = self.starts, clusters.labels, self.members, 0
        for k in range(clusters.K):
            end += clusters.n_rows[k]
            starts[k] = end
        for i in range(clusters.data.n):
            starts[labels[i]] -= 1
            members[starts[labels[i]]] = i

    @kernel
    def _gather(self, clusters: Clusters, rng: Generator, a: int, b: int) -> int:
        """Fill `pool` from clusters `a` and `b`, with a random anchor of each; count its rows."""
        pool, n_rows, size = self.pool, clusters.n_rows, 0
        for side in range(1 if a == b else 2):
            k = b if side else a
            source, target = self.members[self.starts[k] :], pool[size:]
            for position in range(n_rows[k]):
                target[position] = source[position]
            size += n_rows[k]
        for anchor in range(2):
            low = anchor * (1 if a == b else n_rows[a])
            high = size if anchor else n_rows[a]
            other = low + below(rng, high - low)
            pool[anchor], pool[other] = pool[other], pool[anchor]
        return size

    @kernel
    def _allocate(
        self, clusters: Clusters, rng: Generator, size: int, merging: int, needed: float
    ) -> float:
        """Build the halves: at random or, if `merging` >= 0, with that cluster's rows on the left.

        Returns the proposal's log probability, or -inf once it is abandoned or below `needed`.
        """
        pool, left, whole = self.pool, clusters.capacity, clusters.capacity + 2
        for side in range(2):
            clusters.clear(left + side)
            clusters.add(left + side, pool[side] + 0, 1)
            self.sides[pool[side]] = side
        clusters.component.prepare_allocation(whole, whole)
        placed, checkpoint = 2, _FIRST_CHECKPOINT
        log_chance = gain = 0.0
        while placed < size:
            if placed >= checkpoint:
                if gain < 0.0:
                    log_chance -= math.log(2.0)
                    if merging < 0 and uniform(rng) < 0.5:
                        return -math.inf
                checkpoint, gain = 2 * checkpoint, 0.0
            end = min(size, placed + math.ceil(_GROWTH * placed))
            for position in range(placed, end):
                other = position + below(rng, size - position)
                pool[position], pool[other] = pool[other], pool[position]
            for side in range(2):
                clusters.component.prepare_allocation(left + side, whole)
            for part in range(3 if clusters.outcomes.count else 0):
                clusters.outcomes.prepare_predictive(left + part, part)
            for start in range(placed, end, TILE):
                rows = pool[start : min(start + TILE, end)]
                more_chance, more_gain = self._place(clusters, rng, rows, placed, merging)
                log_chance += more_chance
                if 2 * placed >= checkpoint:  # earlier rows were scored by cruder halves
                    gain += more_gain
                if log_chance < needed:
                    return -math.inf
            if merging < 0 or end < size:
                for position in range(placed, end):
                    clusters.stage(0, left + self.sides[pool[position]], pool[position] + 0)
                clusters.commit(left, 1)
                clusters.commit(left + 1, 1)
            placed = end
        return log_chance

    @kernel
    def _place(
        self, clusters: Clusters, rng: Generator, rows: ndarray, placed: int, merging: int
    ) -> tuple[float, float]:
        """Give up to a tile of `rows` their sides, after `placed` others.

        Returns the log probability of those choices, and how much better than the whole the halves
        predicted these rows.
        """
        data, scores, left = clusters.data, self.scores, clusters.capacity
        none = lanes.broadcast(0.0)  # of these rows is in a half yet
        for lane in range(len(rows)):
            data.gather(rows[lane] + 0, self.batch.values, lane)
            data.gather_codes(rows[lane] + 0, self.batch.codes, lane)
        for part in range(3):
            log_share = math.log(clusters.n_rows[left + part] / placed) if part < 2 else 0.0
            log_density = clusters.component.log_predictives(left + part, self.batch, 0, none)
            store(scores, part, log_share + data.power * log_density)
            for lane in range(len(rows) if clusters.outcomes.count else 0):
                scores[part, lane] += clusters.outcomes.log_predictive(part, rows[lane] + 0)
        to_left, to_right = load(scores, 0), load(scores, 1)
        larger = lanes.maximum(to_left, to_right)
        lesser_odds = lanes.exp(to_left + to_right - larger - larger)
        both = larger + lanes.log(1.0 + lesser_odds)
        store(scores, 0, to_left - both)
        store(scores, 1, to_right - both)
        store(scores, _GAIN, both - load(scores, 2))
        left_odds = if_less(to_left, to_right, lesser_odds, 1.0)
        store(scores, _LEFT_CHANCE, left_odds / (1.0 + lesser_odds))
        log_chance = gain = 0.0
        for lane in range(len(rows)):
            if merging >= 0:
                side = int(clusters.labels[rows[lane]] != merging)
            else:
                side = int(uniform(rng) >= scores[_LEFT_CHANCE, lane])
            self.sides[rows[lane]] = side
            log_chance += scores[side, lane]
            gain += scores[_GAIN, lane]
        return log_chance, gain


@kernel
def _log_split_ratio(clusters: Clusters, rng: Generator, a: int, b: int, splitting: bool) -> float:
    """Log ratio for splitting the whole into slots `a` and `b`, but for the allocation's chance."""
    whole, merged_k = clusters.capacity + 2, clusters.K if splitting else clusters.K - 1
    total = clusters.log_opening(merged_k) - clusters.log_factor(rng, whole, not splitting)
    for half in (a, b):
        total += clusters.log_factor(rng, half, splitting)
    n = clusters.n_rows[whole]
    anchors = n * (n - 1.0) / (clusters.n_rows[a] * clusters.n_rows[b])
    return total + math.log(anchors * merged_k * merged_k / ((merged_k + 1.0) * (merged_k + 1.0)))
