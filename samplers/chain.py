"""One Markov chain on a mixture: its compiled sampler, and the partition prior's own variables."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from parsimix.models.components.resolved import resolve
from parsimix.models.groups.grouping import Grouping
from parsimix.models.mixture import Mixture
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.models.variables import label_dtype
from parsimix.numerics import Tiles
from parsimix.numerics.tiles import to_tiles
from parsimix.samplers import engine, threads
from parsimix.samplers.clusters import sizes_of
from parsimix.samplers.components.costs import with_discrete
from parsimix.samplers.components.discrete import export as discrete
from parsimix.samplers.components.discrete.component import Discrete
from parsimix.samplers.components.gaussian import export
from parsimix.samplers.components.kinds import kind_of
from parsimix.samplers.components.low_rank.export import present_gaussians
from parsimix.samplers.components.mixed import Mixed
from parsimix.samplers.iteration import Moves, Sampler
from parsimix.samplers.numbering import Numbering
from parsimix.samplers.rows import Rows
from parsimix.samplers.schedule import Costs, plan


class Draw(NamedTuple):
    """One state of a chain, for its occupied clusters only and in standardised units."""

    scores: tuple[float, ...]  # see `export.STATISTICS`
    sizes: np.ndarray
    slots: np.ndarray  # the lasting number of each cluster
    partition: PartitionPrior  # given its latent variables
    others: dict[str, Any]  # those latent variables, and the user's own
    groups: np.ndarray | None  # of `Grouping.group`, if the components were grouped
    learned: dict[str, Any]  # the component's hyperparameters
    parameters: export.Parameters | None  # with the discrete columns' as "log_shares"
    labels: np.ndarray | None  # of the shuffled rows
    seats: np.ndarray | None = None  # in a lone draw whose `parameters` go on to the empty slots


class Chain:
    """A chain on `mixture`, whose hyperparameters must all be numbers or defaults.

    `warmup.warm_up` gives it a first state. It never holds more than `most_clusters`.
    """

    def __init__(
        self,
        mixture: Mixture,
        rows: Rows,
        rng: np.random.Generator,
        most_clusters: int | None = None,
        threads: int = 1,
    ) -> None:
        self.mixture, self.rows, self.rng, self.threads = mixture, rows, rng, threads
        self.most_clusters = min(most_clusters or rows.n, rows.n)
        self.data = Tiles(rows.starting_tiles(rng), rows.n, rows.d, rows.bins)
        self.kind, sizes = kind_of(mixture.family), sizes_of(self.data)
        self.component = self.kind.build(mixture.family, resolve(mixture), sizes)
        self.discrete = Discrete(rows.trees, rows.first_bin, rows.bin_values, sizes)
        parts: dict[str, Any] = {"has_continuous": rows.d > 0, "has_discrete": self.data.m > 0}
        whole = Mixed(continuous=self.component, discrete=self.discrete, **parts)
        self.sampler = Sampler(self.data, whole, rows.observation())
        self.clusters = self.sampler.clusters
        self.sampler.collapsed_sweep.by_tiles = self.costs(rows.n).exact_tiles
        self.stream = engine.Stream(rng=rng)
        engine.load(self.sampler, self.stream)
        self.latent = mixture.partition.draw_latent({}, rows.n, 1, rng)
        self.numbering = Numbering(np.zeros(rows.n))
        self._tabulated: Any = None
        self.work_done = 0.0  # in nominal nanoseconds
        self.replan()

    @property
    def n_clusters(self) -> int:
        return self.clusters.K

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each cluster."""
        return self.clusters.n_rows[: self.clusters.K]

    def run(self, task: int, iterations: int = 0) -> float:
        """Do one of `engine`'s tasks."""
        result = engine.run(self.sampler, self.stream, task, iterations)
        if self.clusters.halted:
            raise KeyboardInterrupt
        return result

    def set_priors(self, mixture: Mixture) -> None:
        """Take on the hyperparameters of `mixture`. Learned ones keep their values."""
        self.mixture = mixture
        self.component.prior.take(resolve(mixture))

    def set_rows(self, values: np.ndarray) -> None:
        """Take other exact rows (n, d), in the data's units and order."""
        self.data.values = to_tiles(self.rows.standardize(values))
        self.run(engine.RECOUNT)

    def make_room(self, n_clusters: int) -> None:
        """Keep the capacity so far above `n_clusters` that one draw cannot reach it."""
        if self.clusters.capacity < min(2 * n_clusters + 16, self.most_clusters):
            self.set_capacity(min(3 * n_clusters + 24, self.most_clusters))

    def set_capacity(self, capacity: int) -> None:
        self.sampler.set_capacity(capacity)
        self._tabulated = None

    def _tabulate(self, n: Any) -> None:
        prior, key = self.mixture.partition.for_moves(self.latent), (n, self.clusters.capacity)
        if not self._tabulated or prior is not self._tabulated[0] or key != self._tabulated[1]:
            self.clusters.set_prior(prior.log_v_table(*key), prior.discount)
            self._tabulated = prior, key

    def set_labels(self, labels: np.ndarray) -> None:
        """Use the first ``len(labels)`` shuffled rows, in the clusters 0 to K - 1 given."""
        k = int(labels.max()) + 1
        self.make_room(k)
        self.data.n, self.clusters.K = len(labels), k
        self.clusters.labels[: len(labels)] = labels
        self.run(engine.RECOUNT)

    def guess_parameters(self) -> None:
        """Give the present clusters crude parameters."""
        if self.rows.d:
            self.kind.guess(self.component, self.clusters)
        self.run(engine.PROPOSE)

    def costs(self, n: int, k: int = 2, moving: float = 0.0) -> Costs:
        """Of each move, for `k` clusters in `n` rows, and which moves the component allows."""
        costs = self.kind.count_costs(self.mixture.family, n, self.data.d, k, moving)
        if not self.data.m:
            return costs
        if costs.exact_tiles:  # every row is scored singly
            costs = self.kind.count_costs(self.mixture.family, n, self.data.d, k, 0.25)
        return with_discrete(costs, self.rows.trees, n, k)._replace(exact_tiles=False)

    def replan(self, searching: bool = False, collapsed: bool = True) -> None:
        """Fit the mix of moves to the present state. Only the warm-up may do this.

        Unless `collapsed`, other moves take over the work of the collapsed and light sweeps.
        """
        n, k = self.data.n, max(self.n_clusters, 2)
        sweep = self.sampler.collapsed_sweep
        moving = (sweep.scored_singly + 1) / (sweep.visited + 20)  # a twentieth, until it is seen
        sweep.scored_singly, sweep.visited = sweep.scored_singly // 2, sweep.visited // 2
        costs = self.costs(n, k, moving)
        costs = costs if collapsed else costs._replace(conjugate=False, exact_tiles=False)
        prior, more = self.mixture.partition.for_moves(self.latent), self.n_clusters + 1
        full = 2 < more <= n and prior.log_v_table(n, more)[more] == -np.inf
        self.schedule = plan(costs, n, k, self.rows, searching, full)
        self.sampler.reallocation.reach = 2 * k  # so that anchors often lie in clusters that touch
        self.follow(self.schedule.moves)

    def follow(self, moves: Moves) -> None:
        self.sampler.moves = moves

    def advance(
        self,
        iterations: int | None = None,
        pool: Executor | None = None,
        moves: Callable[[], None] | None = None,
    ) -> None:
        """Update the partition prior's latent variables, then make one draw's iterations.

        `moves` takes their place, and must set the scores too.
        """
        iterations, work = iterations or self.schedule.iterations, self.schedule.work
        partition, n = self.mixture.partition, self.data.total_weight()
        self.latent = partition.draw_latent(self.latent, n, self.n_clusters, self.rng)
        self.make_room(self.n_clusters)
        self._tabulate(n)
        self.work_done += iterations * work
        draw = moves or partial(self.run, engine.DRAW, iterations)
        if pool is not None and self.threads > 1 and work >= threads.SHARED_WORK:
            threads.with_helpers(draw, self.sampler, self.stream, pool, self.threads - 1)
        elif iterations * work > threads.DEAF_WORK:
            threads.interruptibly(draw, self.clusters)
        else:
            draw()
        if not math.isfinite(self.sampler.scores.log_evidence):
            raise FloatingPointError(
                f"The sampler's arithmetic overflowed under {self.mixture.prior!r}. Use a less "
                "extreme prior, and replace any code for a missing value with NaN."
            )
        if self._tabulated[0] is partition and self.latent:
            # The moves summed them out, so they must catch up with the new partition.
            self.latent = partition.draw_latent({}, n, self.n_clusters, self.rng)

    def group(self, grouping: Grouping | None) -> np.ndarray | None:
        """The present components' groups, if they are grouped at all."""
        if grouping is None:
            return None
        g, k, rates, classes = self.component, self.n_clusters, None, None
        if self.data.m:
            rates = discrete.present_rates(self.discrete, self.rows.trees, k)
            classes = grouping.classes(self.clusters.labels[: self.data.n], self.rows.codes, k)
        if self.mixture.family.low_rank:
            return grouping.group_gaussians(self.sizes, present_gaussians(g, k), rates, classes)
        return grouping.group(self.sizes, g.means, g.roots, rates, classes)

    def copy_parameters(self, slots: int, order: Any) -> export.Parameters:
        """The continuous part of so many `slots`, and the discrete part of the clusters."""
        found = self.kind.copy_parameters(self.component, slots, order)
        if self.data.m:
            found["log_shares"] = self.discrete.log_shares[: self.n_clusters].copy()
        return found

    def snapshot(
        self,
        parameters: bool = True,
        labels: bool = True,
        *,
        others: dict[str, Any] | None = None,
        grouping: Grouping | None = None,
    ) -> Draw:
        """Copy the state out, with or without its large parts."""
        scores, sizes, k = self.sampler.scores, self.sizes.copy(), self.n_clusters
        order = export.order_of_axes(self.component, sizes)
        log_joint = scores.log_evidence + scores.log_partition
        learned = self.component.prior.learned(order)
        if self.data.m:
            learned |= discrete.learned(self.discrete, self.rows.trees)
        return Draw(
            (scores.log_likelihood, log_joint, scores.log_marginal, scores.label_entropy),
            sizes,
            self.numbering.assign(self.clusters.labels, sizes),
            self.mixture.partition.conditional(self.latent),
            self.latent | (others or {}),
            self.group(grouping),
            learned,
            self.copy_parameters(k, order) if parameters else None,
            self.clusters.labels[: self.rows.n].astype(label_dtype(k)) if labels else None,
        )
