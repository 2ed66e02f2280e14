"""Several chains on one mixture, run without `pm.sample` so that they can be resumed and thinned.

These are the chains that the step method drives. Here they run in threads, since the kernels
release the interpreter lock, and PyTensor compiles nothing unless a hyperparameter is a variable.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr

from parsimix.models.groups.grouping import grouping_of
from parsimix.models.mixture import Mixture
from parsimix.samplers import trace
from parsimix.samplers.chain import Chain, Draw
from parsimix.samplers.hyperpriors import StandaloneHyperpriors
from parsimix.samplers.numbering import Numbering
from parsimix.samplers.rows import Rows
from parsimix.samplers.threads import count_threads, wait_for
from parsimix.samplers.warmup import resume, warm_up

_ALWAYS_FITS = 1e8  # bytes; importing PyMC takes more
_ROUND_WORK = 5e7  # chains take turns of this length, so an interrupt finds them level
_TUNE_WORK = 1e8  # the warm-up has done most of it


def check_memory(mixture: Mixture, chains: int, draws: int) -> None:
    """Refuse a run that this machine cannot hold, before it allocates anything."""
    (n, d), family = mixture.shape, mixture.family
    slots = min(n, 9 * min(n, 4000) ** 0.5 + 24)  # room for the start from many clusters
    matrices = 5 * slots * d * (1 + family.rank if family.diagonal else d)
    d += len(mixture.table.discrete)
    state = 8 * (4 * n * d + chains * (n * (d + 6) + matrices))
    kept = chains * (draws * (1500 + 8 * d) + trace.FEWEST_KEPT * 30 * trace.slot_bytes(mixture))
    if state + kept < _ALWAYS_FITS:
        return
    from distributed.system import memory_limit  # a container's too; it is slow to import

    if state + kept > (available := memory_limit()):
        raise ValueError(
            f"{family.name} on {n:,} rows and {d:,} columns, with {chains} chains of {draws:,} "
            f"draws, needs about {(state + kept) / 1e9:,.1f} GB of memory, and this process may "
            f"use {available / 1e9:,.1f} GB. Use fewer draws, chains, rows or columns, or a "
            "diagonal family such as 'VVI'."
        )


class _Worker:
    """One chain, the point of the user's variables, and the draws so far."""

    def __init__(self, run: Run, index: int, rng: np.random.Generator) -> None:
        self.run, self.index, self.draws = run, index, list[Draw]()
        self.last: dict[str, np.ndarray] = {}
        if run.earlier:
            stored = run.earlier["components"].isel(chain=index, draw=-1)
            self.last = {str(name): variable.values for name, variable in stored.items()}
        mixture, priors = run.mixture, run.priors
        if priors:
            self.point = priors.point_at(self.last) if self.last else priors.initial_point
            (mixture,) = priors.start(self.point)
        self.chain = Chain(mixture, run.rows, rng, threads=run.threads // run.side_by_side)
        self.strides, self.grouping = (1, 1), grouping_of(mixture)

    def start(self) -> None:
        """Warm up, or go on from the last earlier draw."""
        tune = self.run.settings["tune"]
        if self.last:
            resume(self.chain, self.last)
        else:
            warm_up(self.chain, self.index)
        self.work = self.chain.schedule.draw_work
        default_tune = int(np.clip(_TUNE_WORK / self.work, 10, 100))
        self.tune_left = 0 if self.last else default_tune if tune is None else tune
        self.start_work = self.chain.work_done + self.tune_left * self.work

    def sample(self, pool: Executor, total: int) -> None:
        """Take one turn towards `total` kept draws."""
        chain, draws, priors = self.chain, self.draws, self.run.priors
        n_chains, first = self.run.settings["chains"], self.run.n_earlier
        slots = n_chains * chain.n_clusters * trace.slot_bytes(chain.mixture)
        self._thin(
            trace.stride(first + total, slots, trace.COMPONENT_BYTES),
            trace.stride(first + total, n_chains * chain.rows.n, trace.LABEL_LIMIT),
        )
        for _ in range(min(int(_ROUND_WORK / self.work) + 1, self.tune_left + total - len(draws))):
            if priors:
                self.point = priors.update(self.point, [chain], chain.rng)
            chain.advance(pool=pool)
            if self.tune_left:
                self.tune_left -= 1
                continue
            # The last draw is whole, so that a later run can go on from it.
            kept = (self._keeps(len(draws), n) or len(draws) == total - 1 for n in self.strides)
            others = priors.named_values(self.point) if priors else None
            draws.append(chain.snapshot(*kept, others=others, grouping=self.grouping))

    def _keeps(self, position: int, stride: int) -> bool:
        return position == 0 or (self.run.n_earlier + position) % stride == 0

    def _thin(self, *strides: int) -> None:
        for field, old, new in zip(("parameters", "labels"), self.strides, strides, strict=True):
            if new > old:
                for s, draw in enumerate(self.draws):
                    if not self._keeps(s, new):
                        self.draws[s] = draw._replace(**{field: None})  # type: ignore[arg-type]
        self.strides = (max(self.strides[0], strides[0]), max(self.strides[1], strides[1]))


class Run:
    """Chains on `mixture` that sample on demand. The arguments alone fix every draw.

    `settings` has ``chains``; ``tune``, the draws to discard after the warm-up, or None for 10 to
    100 by their cost; ``seed``; and ``cores``, of which those beyond one a chain share the rows.
    It goes on from any `earlier` groups. An interrupt leaves its draws, and ends it for good.
    """

    def __init__(
        self,
        mixture: Mixture,
        settings: dict[str, Any],
        earlier: dict[str, xr.Dataset] | None = None,
    ) -> None:
        self.mixture, self.settings, self.earlier = mixture, settings, earlier or {}
        self.n_earlier = earlier["posterior"].sizes["draw"] if earlier else 0
        self.threads = count_threads(settings["cores"])
        # A compiled PyTensor function is not safe to share between threads.
        self.side_by_side = 1 if mixture.variables else min(self.threads, settings["chains"])
        self.workers: list[_Worker] = []

    @property
    def n_draws(self) -> int:
        """Draws that every chain has kept, besides the earlier ones."""
        return min((len(worker.draws) for worker in self.workers), default=0)

    @property
    def draw_work(self) -> float:
        """Nominal nanoseconds for one draw of all chains."""
        return sum(worker.work for worker in self.workers)

    @property
    def start_work(self) -> float:
        """The same for warming up and tuning them."""
        return sum(worker.start_work for worker in self.workers)

    def advance(self, total: int, progress: Callable[[float], None] = lambda share: None) -> None:
        """Sample until each chain has kept `total` draws."""
        check_memory(self.mixture, self.settings["chains"], self.n_earlier + total)
        with ThreadPoolExecutor(self.threads) as pool:
            if not self.workers:
                self._start(pool)
            while self.n_draws < total:
                self._each(pool, _Worker.sample, pool, total)
                progress(self.n_draws / total)

    def _each(self, pool: Executor, function: Callable[..., None], *arguments: Any) -> None:
        """Kernels run in the pool even on one core, so that this thread hears an interrupt."""
        partitions = [worker.chain.clusters for worker in self.workers]
        together: Sequence[list[_Worker]] = [self.workers]
        if self.side_by_side == 1:
            together = [[worker] for worker in self.workers]
        for workers in together:
            wait_for([pool.submit(function, worker, *arguments) for worker in workers], partitions)

    def _start(self, pool: Executor) -> None:
        self.mixture.check()
        self.rows = Rows(self.mixture)
        self.priors = StandaloneHyperpriors(self.mixture) if self.mixture.variables else None
        seed = self.settings["seed"]
        rng = np.random.default_rng([seed, 3, self.n_earlier] if self.earlier else seed)
        rngs = rng.spawn(self.settings["chains"])
        self.workers = [_Worker(self, index, rng) for index, rng in enumerate(rngs)]
        self._each(pool, _Worker.start)
        if not self.earlier:
            first = self.workers[0].chain.snapshot(parameters=False)
            for worker in self.workers:
                worker.chain.numbering = Numbering(first.slots[first.labels])

    def groups(self, components: bool = True) -> dict[str, xr.Dataset]:
        """The earlier draws and these, as ArviZ groups."""
        rng = np.random.default_rng([self.settings["seed"], 1, self.n_earlier])
        chains = [worker.draws for worker in self.workers]
        return trace.Trace(self.rows, chains, rng, self.earlier).groups(components)
