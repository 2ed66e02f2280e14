"""The state that all moves share: a partition of the rows, and a component for each cluster."""

import numpy as np
from numpy.random import Generator

from parsimix.numerics import TILE, Tiles, array, inlined, kernel
from parsimix.samplers.components.interface import Component
from parsimix.samplers.outcomes import Outcomes
from parsimix.samplers.partition import Partition

# A block is long enough to outweigh handing it over, and more would only lengthen `commit`.
_BLOCK_ROWS, _MOST_BLOCKS = 4096, 32
_TALLY = np.dtype([("staged", "i8"), ("n_rows", "i8"), ("row_sum", "i8"), ("size", "f8")])


def sizes_of(data: Tiles) -> dict[str, int]:
    """The lengths that arrays name. Threads share a sweep by blocks, which the rows alone fix."""
    tiles = -(-data.n // TILE)
    blocks = min(max(tiles * TILE // _BLOCK_ROWS, 1), _MOST_BLOCKS)
    sizes = {"n": data.n, "d": data.d, "m": data.m}
    return sizes | {"tiles": tiles, "padded_n": tiles * TILE, "blocks": blocks}


class Clusters(Partition):
    """Keeps the partition and the component's statistics in step.

    Rows move singly, or are staged and then committed together. Each block of rows has its own
    tallies, so threads can take any blocks, and the sums come out the same to the last bit.
    """

    data: Tiles
    component: Component
    outcomes: Outcomes
    tallies = array("blocks", "slots", dtype=_TALLY)
    staged = array("blocks", "slots", TILE, dtype=np.int32)  # rows that are not yet in the tally

    def set_prior(self, log_v: np.ndarray, discount: float) -> None:
        """Take the partition prior's log V, for K = 0 to `capacity`, and its discount."""
        if not (self.data.weights.flat[: self.data.n] > max(discount, 0)).all():
            raise ValueError(f"Weights must be positive, and above the discount of {discount}.")
        self.log_v[: len(log_v)], self.log_v[len(log_v) :], self.discount = log_v, -np.inf, discount

    @inlined
    def log_odds(self, k: int, i: int) -> float:
        """Of row `i` being in cluster `k`, given its mass and parameters."""
        data = self.data
        log_density = self.component.log_density(k, data, i) + self.outcomes.log_density(k, i)
        return data.weight(i) * (self.log_mass[k] + data.power * log_density)

    @kernel
    def log_weight(self, rng: Generator, k: int, fresh: bool) -> float:
        """The importance weight of slot `k`: its evidence over `Component.propose`.

        If all its parameters integrate out, this is the marginal likelihood of its rows.
        """
        log_proposal = self.component.propose(rng, k, fresh)
        return self.component.log_evidence(k) - log_proposal + self.outcomes.log_evidence(k)

    @kernel
    def log_factor(self, rng: Generator, k: int, fresh: bool) -> float:
        """That times its cohesion: all that the cluster brings to the posterior."""
        return self.log_weight(rng, k, fresh) + self.log_cohesion(self.size[k])

    @kernel
    def clear(self, k: int) -> None:
        self.n_rows[k], self.size[k], self.row_sum[k] = 0, 0.0, 0
        self.component.clear(k)
        self.outcomes.clear(k)

    @kernel
    def add(self, k: int, i: int, sign: int) -> None:
        """Count row `i` in slot `k`, or take it out if `sign` is -1. Its label stays."""
        if self.n_rows[k] + sign == 0:
            self.clear(k)
            return
        self.n_rows[k] += sign
        self.size[k] += sign * self.data.weight(i)
        self.row_sum[k] += sign * i
        self.component.add(k, self.data, i, sign)
        self.outcomes.add(k, i, sign)

    @kernel
    def move(self, i: int, k: int) -> None:
        self.add(self.labels[i] + 0, i, -1)  # + 0 widens a label, so that `add` compiles once
        self.add(k, i, 1)
        self.labels[i] = k

    @kernel
    def merge(self, k: int, j: int) -> None:
        """Count the rows of slot `j` in slot `k` too."""
        self.n_rows[k] += self.n_rows[j]
        self.size[k] += self.size[j]
        self.row_sum[k] += self.row_sum[j]
        self.component.merge(k, self.component, j)
        self.outcomes.merge(k, j)

    @kernel
    def copy(self, source: int, target: int) -> None:
        self.n_rows[target], self.size[target] = self.n_rows[source], self.size[source]
        self.row_sum[target], self.drawn[target] = self.row_sum[source], self.drawn[source]
        self.log_mass[target] = self.log_mass[source]
        self.component.copy(source, target)
        self.outcomes.copy(source, target)

    @kernel
    def relabel(self, old: int, new: int) -> None:
        labels = self.labels
        if self.n_rows[old] == 1:  # deaths are many, and mostly renumber a singleton
            labels[self.row_sum[old]] = new
            return
        for i in range(self.data.n):
            labels[i] = new if labels[i] == old else labels[i]

    @kernel
    def drop(self, k: int) -> None:
        """Close the gap that cluster `k` leaves, by moving the last cluster into its slot."""
        self.K -= 1
        if k != self.K:
            self.copy(self.K, k)
            self.relabel(self.K, k)

    @inlined
    def stage(self, block: int, k: int, i: int) -> None:
        """Queue row `i` to join slot `k`, or row ``~i`` to leave it."""
        tally = self.tallies[block, k]
        self.staged[block, k, tally.staged] = i
        tally.staged += 1
        if tally.staged == TILE:
            self.flush(block, k)

    @kernel
    def flush(self, block: int, k: int) -> None:
        """Add the staged rows to the block's tally."""
        tally = self.tallies[block, k]
        if tally.staged == 0:
            return
        rows, n_rows, row_sum, size = self.staged[block, k, : tally.staged], 0, 0, 0.0
        for lane in range(len(rows)):
            mask = rows[lane] >> 31
            i, sign = rows[lane] ^ mask, mask | 1
            n_rows, row_sum = n_rows + sign, row_sum + sign * i
            size += sign * self.data.weight(i)
        tally.n_rows, tally.row_sum = tally.n_rows + n_rows, tally.row_sum + row_sum
        tally.staged, tally.size = 0, tally.size + size
        self.component.tally(block, k, self.data, rows)
        for lane in range(len(rows) if self.outcomes.count else 0):
            mask = rows[lane] >> 31
            self.outcomes.add(k, rows[lane] ^ mask, mask | 1)

    @kernel
    def commit(self, k: int, blocks: int) -> None:
        """Apply and empty slot `k`'s tallies of the first `blocks` blocks."""
        for block in range(blocks):
            self.flush(block, k)
            tally = self.tallies[block, k]
            self.n_rows[k] += tally.n_rows
            self.size[k] += tally.size
            self.row_sum[k] += tally.row_sum
            tally.n_rows, tally.size, tally.row_sum = 0, 0.0, 0
        self.component.commit(k, blocks)

    @kernel
    def recount(self) -> None:
        """Compute all statistics from the labels, which clears accumulated rounding."""
        for k in range(self.K):
            self.clear(k)
        for i in range(self.data.n):
            self.stage(0, self.labels[i] + 0, i)
        for k in range(self.K):
            self.commit(k, 1)
        self.component.mark_exact()

    @inlined
    def mend(self) -> None:
        """Recount if the statistics have lost their digits."""
        if self.component.is_inexact():
            self.recount()
