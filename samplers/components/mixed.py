"""The `Component` of a table: its continuous columns' times its discrete ones', of which either may
have none."""

from typing import Self

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import Lanes, Tiles, inlined, kernel
from parsimix.samplers.components.discrete.component import Discrete
from parsimix.samplers.components.interface import Component
from parsimix.samplers.observations import Observation
from parsimix.samplers.partition import Partition


class Mixed(Component):
    """Only the continuous part has latent cells, or parameters that do not integrate out."""

    continuous: Component
    discrete: Discrete
    has_continuous: bool
    has_discrete: bool

    @inlined
    def is_inexact(self) -> bool:
        return self.continuous.is_inexact()

    @inlined
    def mark_exact(self) -> None:
        self.continuous.mark_exact()

    @inlined
    def clear(self, k: int) -> None:
        self.continuous.clear(k)
        self.discrete.clear(k)

    @inlined
    def add(self, k: int, data: Tiles, i: int, sign: int) -> None:
        self.continuous.add(k, data, i, sign)
        self.discrete.add(k, data, i, sign)

    @inlined
    def tally(self, block: int, k: int, data: Tiles, rows: ndarray) -> None:
        self.continuous.tally(block, k, data, rows)
        if self.has_discrete:
            self.discrete.tally(block, k, data, rows)

    @inlined
    def commit(self, k: int, blocks: int) -> None:
        self.continuous.commit(k, blocks)
        if self.has_discrete:
            self.discrete.commit(k, blocks)

    @inlined
    def merge(self, k: int, other: Self, j: int) -> None:
        self.continuous.merge(k, other.continuous, j)
        if self.has_discrete:
            self.discrete.merge(k, other.discrete, j)

    @inlined
    def copy(self, source: int, target: int) -> None:
        self.continuous.copy(source, target)
        if self.has_discrete:
            self.discrete.copy(source, target)

    @kernel
    def log_evidence(self, k: int) -> float:
        total = self.continuous.log_evidence(k)
        return total + self.discrete.log_evidence(k) if self.has_discrete else total

    @inlined
    def propose(self, rng: Generator, k: int, fresh: bool) -> float:
        return self.continuous.propose(rng, k, fresh)

    @kernel
    def draw(self, rng: Generator, k: int) -> None:
        self.continuous.draw(rng, k)
        if self.has_discrete:
            self.discrete.draw(rng, k)

    @inlined
    def update(self, rng: Generator, partition: Partition, first: bool) -> None:
        if self.has_continuous:
            self.continuous.update(rng, partition, first)
        self.discrete.update(rng, partition, first)

    @inlined
    def log_density(self, k: int, data: Tiles, i: int) -> float:
        return self.continuous.log_density(k, data, i) + self.discrete.log_density(k, data, i)

    @inlined
    def log_densities(self, k: int, data: Tiles, tile: int) -> Lanes:
        total = self.continuous.log_densities(k, data, tile)
        return total + self.discrete.log_densities(k, data, tile) if self.has_discrete else total

    @inlined
    def prepare_predictive(self, k: int, power: float) -> None:
        self.continuous.prepare_predictive(k, power)
        if self.has_discrete:
            self.discrete.prepare_predictive(k, power)

    @inlined
    def log_predictive(self, k: int, data: Tiles, i: int, own: bool) -> float:
        total = self.continuous.log_predictive(k, data, i, own)
        return total + self.discrete.log_predictive(k, data, i, own) if self.has_discrete else total

    @inlined
    def log_predictives(self, k: int, data: Tiles, tile: int, own: Lanes) -> Lanes:
        total = self.continuous.log_predictives(k, data, tile, own)
        if self.has_discrete:
            total = total + self.discrete.log_predictives(k, data, tile, own)
        return total

    @inlined
    def choose_allocation(self, rng: Generator) -> None:
        self.continuous.choose_allocation(rng)

    @kernel
    def prepare_allocation(self, k: int, whole: int) -> None:
        self.continuous.prepare_allocation(k, whole)
        if self.has_discrete:
            self.discrete.prepare_allocation(k, whole)

    @kernel
    def prepare_reallocation(self, k: int, whole: int) -> None:
        self.continuous.prepare_reallocation(k, whole)
        if self.has_discrete:
            self.discrete.prepare_allocation(k, whole)

    @inlined
    def prepare_cells(self, k: int) -> None:
        self.continuous.prepare_cells(k)

    @kernel
    def log_marginal(
        self, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
    ) -> float:
        total = self.continuous.log_marginal(k, data, i, missing, seen)
        return total + self.discrete.log_density(k, data, i)

    @inlined
    def draw_missing(
        self, rng: Generator, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
    ) -> None:
        self.continuous.draw_missing(rng, k, data, i, missing, seen)

    @inlined
    def draw_coarse(
        self, rng: Generator, k: int, data: Tiles, i: int, seen: Observation, finest: float
    ) -> None:
        self.continuous.draw_coarse(rng, k, data, i, seen, finest)

    @inlined
    def propose_cells(
        self, rng: Generator, k: int, row: ndarray, seen: Observation, i: int, fresh: bool
    ) -> float:
        return self.continuous.propose_cells(rng, k, row, seen, i, fresh)

    @inlined
    def log_cell_ratio(
        self, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
    ) -> float:
        return self.continuous.log_cell_ratio(k, data, i, missing, seen)

    @inlined
    def refresh(self) -> None:
        self.continuous.refresh()
        self.discrete.refresh()

    @inlined
    def log_shared_prior(self) -> float:
        return self.continuous.log_shared_prior() if self.has_continuous else 0.0

    @inlined
    def log_shared_ratio(self, partition: Partition) -> float:
        total = self.continuous.log_shared_ratio(partition) if self.has_continuous else 0.0
        return total + self.discrete.log_shared_ratio(partition)
