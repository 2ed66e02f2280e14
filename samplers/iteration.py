"""One iteration of the sampler: a list of moves, each of which keeps the posterior."""

import math

import numpy as np
from numpy.random import Generator

from parsimix.numerics import Struct, Tiles, inlined, kernel
from parsimix.numerics.variates import uniform
from parsimix.samplers.admission import Admission
from parsimix.samplers.clusters import Clusters, sizes_of
from parsimix.samplers.components.interface import Component
from parsimix.samplers.moves.births import Births, PairBirths
from parsimix.samplers.moves.blocked import BlockedSweep
from parsimix.samplers.moves.cells import LatentCells
from parsimix.samplers.moves.collapsed import CollapsedSweep
from parsimix.samplers.moves.light_clusters import LightSweep
from parsimix.samplers.moves.parameters import draw_masses, draw_parameters
from parsimix.samplers.moves.reallocation import Reallocation
from parsimix.samplers.moves.split_merge import SplitMerge
from parsimix.samplers.observations import Observation
from parsimix.samplers.partition import SPARE_SLOTS
from parsimix.samplers.row_densities import RowDensities
from parsimix.samplers.scores import Scores

_RECOUNT_PERIOD = 128  # it costs about a sweep, and rounding builds up far more slowly than this


class Moves(Struct):
    """How much of each move an iteration makes. ``Moves()`` updates the parameters alone."""

    collapsed_rows: int
    split_merges: int  # attempts in a round
    split_period: int  # iterations between rounds
    reallocations: float  # attempts in an iteration, on average
    cell_period: int  # iterations between updates of the latent cells
    births: int
    pair_births: int
    blocked_sweep: bool
    light_sweeps: int  # after the blocked sweep
    light_mass: float  # below which a cluster is light


class Sampler(Struct):
    """One chain's compiled state: the clusters, and each move with its own scratch."""

    iteration: int
    moves: Moves
    clusters: Clusters
    observation: Observation
    densities: RowDensities
    scores: Scores
    admission: Admission
    collapsed_sweep: CollapsedSweep
    split_merge: SplitMerge
    reallocation: Reallocation
    latent_cells: LatentCells
    births: Births
    pair_births: PairBirths
    blocked_sweep: BlockedSweep
    light_sweep: LightSweep

    def __init__(self, data: Tiles, component: Component, observation: Observation) -> None:
        clusters = Clusters(sizes_of(data), data=data, component=component)
        super().__init__(sizes_of(data), clusters=clusters, observation=observation)
        self.births.cumulative = np.arange(1.0, data.n + 1)

    def set_capacity(self, capacity: int) -> None:
        """Make room for so many clusters. The partition prior must then be set again."""
        self.reserve(capacity + SPARE_SLOTS, self.clusters.K)
        self.clusters.capacity = capacity

    @kernel
    def iterate(self, rng: Generator, first: bool) -> None:
        clusters, moves = self.clusters, self.moves
        self.iteration += 1
        if self._is_due(_RECOUNT_PERIOD):
            clusters.recount()
        self.densities.log_light_mass = math.log(moves.light_mass)
        self.densities.wants_heavy = moves.light_sweeps > 0
        self.collapsed_sweep.run(clusters, rng, moves.collapsed_rows)
        if self._is_due(moves.split_period):
            self.split_merge.run(clusters, rng, moves.split_merges)
        self.reallocation.run(clusters, rng, self._share(moves.reallocations))
        draw_parameters(clusters, rng, first)
        if self._is_due(moves.cell_period):
            turn, relabel = self.iteration // moves.cell_period, moves.blocked_sweep > 0
            self.latent_cells.run(clusters, rng, self.observation, relabel, turn)
        self.births.run(clusters, rng, moves.births)
        self.pair_births.run(clusters, rng, moves.pair_births)
        if moves.blocked_sweep:
            self.blocked_sweep.run(clusters, rng, self.densities)
            self.light_sweep.run(clusters, rng, self.densities, moves.light_sweeps)

    @kernel
    def draw(self, rng: Generator, iterations: int) -> None:
        """Make one draw's iterations, and score where they end."""
        clusters, densities, new_cells = self.clusters, self.densities, False
        for count in range(iterations):
            if clusters.halted:
                return
            densities.wants_sums = count == iterations - 1
            self.iterate(rng, count == 0)
            new_cells |= self._is_due(self.moves.cell_period)
        self.scores.measure(clusters, rng, densities)
        if new_cells:
            self.scores.measure_cells(clusters, self.observation)

    @kernel
    def iterate_reversibly(self, rng: Generator, collapsed: bool) -> None:
        """Moves on the partition that read the same both ways, so that they can be a proposal.

        If `collapsed`, all that integrates out is forgotten. If not, parameters stay as they are.
        """
        clusters, moves = self.clusters, self.moves
        split_merges = 0.5 * collapsed * moves.split_merges / max(moves.split_period, 1)
        reallocations = 0.5 * collapsed * moves.reallocations
        self.densities.wants_heavy = self.densities.wants_sums = False
        self.split_merge.run(clusters, rng, int(split_merges + uniform(rng)))
        self.reallocation.run(clusters, rng, int(reallocations + uniform(rng)))
        draw_masses(clusters, rng)
        for k in range(clusters.K):
            clusters.outcomes.draw(rng, k)
            if collapsed:
                clusters.component.draw(rng, k)
        self.births.run(clusters, rng, moves.births)
        if moves.blocked_sweep:
            self.blocked_sweep.run(clusters, rng, self.densities)
        self.births.run(clusters, rng, moves.births)
        self.reallocation.run(clusters, rng, int(reallocations + uniform(rng)))
        self.split_merge.run(clusters, rng, int(split_merges + uniform(rng)))

    @kernel
    def sweep(self, rng: Generator) -> None:
        """Draw masses and labels, given K, the parameters and the choices of outcomes."""
        self.densities.wants_heavy = self.densities.wants_sums = False
        draw_masses(self.clusters, rng)
        self.blocked_sweep.run(self.clusters, rng, self.densities)

    @kernel
    def score(self, rng: Generator) -> None:
        """Score a state that no sweep has seen."""
        draw_masses(self.clusters, rng)
        self.densities.wants_sums = True
        self.blocked_sweep.measure(self.clusters, self.densities)
        self.scores.measure(self.clusters, rng, self.densities)

    @kernel
    def weigh_neighbours(self, rng: Generator, draws: int) -> None:
        """Fill the admission's `log_ratios`."""
        clusters, admission, self.densities.wants_sums = self.clusters, self.admission, False
        for draw in range(draws):
            for count in range(admission.iterations):
                if clusters.halted:
                    return
                self.iterate(rng, count % 2 == 0)
            admission.log_ratios[0, draw] = admission.shrink(clusters, rng, self.observation, False)
            admission.log_ratios[1, draw] = admission.grow(clusters, rng, self.observation, False)

    @inlined
    def _share(self, rate: float) -> int:
        """This iteration's part of so many attempts an iteration."""
        return int(rate * self.iteration) - int(rate * (self.iteration - 1))

    @inlined
    def _is_due(self, period: int) -> bool:
        return period > 0 and self.iteration % period == 0
