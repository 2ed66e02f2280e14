"""Several chains on one mixture, run without `pm.sample` so that they can be resumed and thinned.

These are the chains that the step method drives. Here they run in threads, since the kernels
release the interpreter lock, and PyTensor compiles nothing unless a hyperparameter is a variable.
"""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
import psutil
import xarray as xr

from parsimix.models.compat import make_idata
from parsimix.models.mixture import Mixture
from parsimix.samplers import trace
from parsimix.samplers.chain import Chain, Draw
from parsimix.samplers.kernels import engine
from parsimix.samplers.progress import progress_bar
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up

_ROUND_WORK = 5e7  # chains take turns of this length, so an interrupt finds them level
_TUNE_WORK = 2e9


def check_memory(mixture: Mixture, chains: int, draws: int) -> None:
    """Refuse a run that this machine cannot hold, before it allocates anything."""
    (n, d), family = mixture.shape, mixture.family
    slots = min(n, 9 * min(n, 4000) ** 0.5 + 24)  # room for the start from many clusters
    matrices = 4 * slots * d * (1 if family.diagonal else d)
    state = 8 * (4 * n * d + chains * (n * (d + 6) + matrices))
    kept = chains * (draws * (1500 + 8 * d) + trace.FEWEST_KEPT * 30 * trace.slot_bytes(mixture))
    needed, available = state + kept, psutil.virtual_memory().total
    if needed > available:
        raise ValueError(
            f"{family.name} on {n:,} rows and {d:,} columns, with {chains} chains of {draws:,} "
            f"draws, needs about {needed / 1e9:,.0f} GB of memory and this machine has "
            f"{available / 1e9:,.0f} GB. Use fewer draws, chains, rows or columns, or a diagonal "
            "family such as 'VVI'."
        )


class _Worker:
    """One chain, the point of the user's variables, and the draws so far."""

    def __init__(self, run: "Run", index: int, rng: np.random.Generator, threads: int) -> None:
        self.priors, self.draws = run.priors, list[Draw]()
        mixture = run.mixture
        if self.priors:
            self.point = self.priors.initial_point
            (mixture,) = self.priors.start(self.point)
        self.chain = Chain(mixture, run.rows, rng, threads=threads)
        warm_up(self.chain, index)
        self.work = self.chain.schedule.draw_work
        default_tune = int(np.clip(_TUNE_WORK / self.work, 20, 100))
        self.tune_left = default_tune if run.settings["tune"] is None else run.settings["tune"]
        self.strides = (1, 1)

    def sample(self, pool: Executor, total: int, n_chains: int) -> None:
        """Take one turn towards `total` kept draws."""
        chain, draws = self.chain, self.draws
        slots = n_chains * chain.n_clusters * trace.slot_bytes(chain.mixture)
        self._thin(
            trace.stride(total, slots, trace.COMPONENT_BYTES),
            trace.stride(total, n_chains * chain.rows.n, trace.LABEL_LIMIT),
        )
        for _ in range(min(int(_ROUND_WORK / self.work) + 1, self.tune_left + total - len(draws))):
            if self.priors:
                self.point = self.priors.update(self.point, [chain], chain.rng)
            chain.advance(pool=pool)
            if self.tune_left:
                self.tune_left -= 1
                continue
            arrays, labels = (len(draws) % stride == 0 for stride in self.strides)
            others = self.priors.named_values(self.point) if self.priors else None
            draws.append(chain.snapshot(arrays, labels, others))

    def _thin(self, *strides: int) -> None:
        for field, old, new in zip(("arrays", "labels"), self.strides, strides, strict=True):
            if new > old:
                for s, draw in enumerate(self.draws):
                    if s % new:
                        self.draws[s] = draw._replace(**{field: None})  # type: ignore[arg-type]
        self.strides = (max(self.strides[0], strides[0]), max(self.strides[1], strides[1]))


class Run:
    """Chains on `mixture` that sample on demand. The settings alone fix every draw.

    Parameters
    ----------
    chains : int
    tune : int or None
        Draws to discard after the warm-up; None chooses 20 to 100 by their cost.
    seed : int
    cores : int or None
        Threads. Those beyond one for each chain share the rows.
    """

    def __init__(
        self, mixture: Mixture, chains: int, tune: int | None, seed: int, cores: int | None = None
    ) -> None:
        self.mixture = mixture
        self.settings: dict[str, Any] = {
            "chains": chains, "tune": tune, "seed": seed, "cores": cores
        }  # fmt: skip
        self.workers: list[_Worker] = []
        self.interrupted = False

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Run, self.mixture, **self.settings), ()

    @property
    def n_draws(self) -> int:
        """Draws that every chain has kept."""
        return min((len(worker.draws) for worker in self.workers), default=0)

    @property
    def draw_work(self) -> float:
        """Nominal nanoseconds for one draw of all chains."""
        return sum(worker.work for worker in self.workers)

    def advance(self, total: int, progress: Callable[[float], None] = lambda share: None) -> None:
        """Sample until each chain has kept `total` draws. An interrupt keeps what there is."""
        n_chains = self.settings["chains"]
        check_memory(self.mixture, n_chains, total)
        cores = self.settings["cores"] or numba.config.NUMBA_DEFAULT_NUM_THREADS
        # A compiled PyTensor function is not safe to share between threads.
        side_by_side = 1 if self.mixture.variables else min(cores, n_chains)
        self.interrupted = False
        with ThreadPoolExecutor(cores) as pool:
            each = pool.map if side_by_side > 1 else map
            try:
                if not self.workers:
                    self.workers = self._start(each, cores // side_by_side)
                while self.n_draws < total:
                    list(each(lambda worker: worker.sample(pool, total, n_chains), self.workers))
                    progress(self.n_draws / total)
            except KeyboardInterrupt:
                self.interrupted = True
                if not self.n_draws:
                    raise

    def _start(self, each: Any, threads: int) -> list[_Worker]:
        self.mixture.check()
        engine.load()
        self.rows, self.priors = Rows(self.mixture), None
        if self.mixture.variables:
            from parsimix.samplers.hyperpriors import StandaloneHyperpriors

            self.priors = StandaloneHyperpriors(self.mixture)
        rngs = np.random.default_rng(self.settings["seed"]).spawn(self.settings["chains"])
        return list(each(lambda i: _Worker(self, i, rngs[i], threads), range(len(rngs))))

    def groups(self, total: int, components: bool = True) -> dict[str, xr.Dataset]:
        """The first `total` draws, or all if there are fewer, as ArviZ groups."""
        rng = np.random.default_rng([self.settings["seed"], 1])
        chains = [worker.draws[:total] for worker in self.workers]
        return trace.Trace(self.rows, chains, rng).groups(components)

    def sample(self, total: int, progressbar: bool = False) -> Any:
        """Sample up to `total` draws a chain and return them as `pm.sample` would."""
        with progress_bar(progressbar, f"Sampling {self.mixture.family.name}") as progress:
            self.advance(total, progress)
        return make_idata(self.groups(total))
