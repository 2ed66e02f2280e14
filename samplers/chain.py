"""One Markov chain: the kernels' state, and the hyperparameters that Python updates."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

from parsimix.models.components.families import Form, Turn
from parsimix.models.components.priors import SPREAD_PRIOR, excess_dof_prior, kappa_limit
from parsimix.models.mixture import Mixture
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.models.variables import label_dtype
from parsimix.samplers import engine
from parsimix.samplers.numbering import Numbering
from parsimix.samplers.rows import Rows
from parsimix.samplers.schedule import Moves, plan
from parsimix.samplers.state import from_band, new_state, to_band, with_capacity

# Below this much work, handing half a sweep to a thread takes longer than doing it.
_THREAD_WORK = 5e5
# Compiled code hears no interrupt, so the main thread hands a longer draw to another and waits.
_DEAF_WORK = 1e8
_LISTEN_SECONDS = 0.05  # on Windows, only the end of a wait lets an interrupt through


class Draw(NamedTuple):
    """One state of a chain, for its occupied clusters only and in standardised units."""

    scalars: bytes  # `State.now`
    sizes: np.ndarray
    slots: np.ndarray  # the lasting number of each cluster
    scale_diagonal: np.ndarray
    partition: PartitionPrior  # given its latent variables
    others: dict[str, Any]  # those latent variables, and the user's own
    arrays: dict[str, np.ndarray] | None  # parameters, named as in `State`
    labels: np.ndarray | None  # of the shuffled rows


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
        self.rows, self.rng, self.family, self.threads = rows, rng, mixture.family, threads
        self.most_clusters = min(most_clusters or rows.n, rows.n)
        tiles = rows.starting_tiles(rng)
        self.state = new_state(self.family, tiles, rows.lower, rows.upper, rows.n)
        self.state.now.kappa = 1e-3
        self.latent = mixture.partition.draw_latent({}, rows.n, 1, rng)
        self.numbering = Numbering(np.zeros(rows.n))
        self._tabulated: Any = None
        self.set_priors(mixture)
        self.replan()

    @property
    def n_clusters(self) -> int:
        return int(self.state.now["K"])

    @property
    def sizes(self) -> np.ndarray:
        return self.state.count[: self.n_clusters]

    def run(self, task: int, start: int = 0, stop: int = 0) -> float:
        """Call the kernels; see `engine` for the tasks."""
        result = engine.run(self.state, self.rng, task, start, stop)
        if self.state.now["halted"]:
            raise KeyboardInterrupt
        return result

    def set_priors(self, mixture: Mixture) -> None:
        """Take on the hyperparameters of `mixture`. Learned ones keep their values."""
        self.mixture = mixture
        state, now = self.state, self.state.now
        mean, kappa, dof, scale = mixture.standard_prior()
        state.prior_mean[:] = mean
        if kappa is None:
            now.kappa_limit = kappa_limit(self.family, *mixture.shape)
        else:
            now.kappa = kappa
        if dof is None:
            now.dof_shape, now.dof_rate = excess_dof_prior(self.rows.d)
            dof = now.dof or self.rows.d + 1 + now.dof_shape / now.dof_rate
        if scale is None:
            now.spread_shape, now.spread_rate = SPREAD_PRIOR
            state.scale[:] *= dof / (now.dof or dof)
        else:
            state.scale[:] = to_band(scale, len(scale)) if scale.ndim == 2 else scale[:, None]
        now.dof = dof

    def make_room(self, n_clusters: int) -> None:
        """Keep the capacity so far above `n_clusters` that one draw cannot reach it."""
        if self.state.now["capacity"] < min(2 * n_clusters + 16, self.most_clusters):
            capacity = min(3 * n_clusters + 24, self.most_clusters)
            self.state = with_capacity(self.state, self.family, capacity)

    def _tabulate(self) -> None:
        prior, now = self.mixture.partition.for_moves(self.latent), self.state.now
        key = (prior, int(now["n"]), int(now["capacity"]))
        if not self._tabulated or prior is not self._tabulated[0] or key[1:] != self._tabulated[1:]:
            self.state.log_v[:-1] = prior.log_v_table(*key[1:])
            self.state.log_v[-1] = -np.inf
            now["discount"] = prior.discount
            self._tabulated = key

    def set_labels(self, labels: np.ndarray) -> None:
        """Use the first ``len(labels)`` shuffled rows, in the clusters 0 to K - 1 given."""
        k = int(labels.max()) + 1
        self.make_room(k)
        self.state.now.n, self.state.now.K = len(labels), k
        self.state.labels[: len(labels)] = labels
        self.run(engine.RECOUNT)

    def guess_parameters(self) -> None:
        """Start what clusters share from the scatter within the present clusters."""
        state, now, family = self.state, self.state.now, self.family
        within = state.scatter[: now.K].sum(axis=0) / now.n
        variances = within[:, 0]
        if family.turn != Turn.NONE:
            variances, state.shared_rotation[:] = np.linalg.eigh(from_band(within), "L")
        variances = np.maximum(variances, 1e-12 * variances.max() or 1e-3)
        variances += 1e-3 * np.median(variances)
        if now.spread_shape:
            state.scale[:, 0] = now.dof * np.minimum(
                variances.mean() if family.form == Form.SPHERE else variances, 1.0
            )
        state.shared_root[:] = 0.0
        state.shared_root[:, 0] = variances**-0.5
        state.volume[:] = 1.0
        if family.shared_volume:
            now.volume = np.exp(np.log(variances).mean())
        self.run(engine.ADOPT)

    def replan(self, searching: bool = False) -> None:
        """Fit the mix of moves to the present state. Only the warm-up may do this."""
        rows, n = self.rows, int(self.state.now.n)
        k = max(self.n_clusters, 2)
        self.schedule = plan(self.family, n, rows.d, k, rows.cell_period, searching)
        self.follow(self.schedule.moves)

    def follow(self, moves: Moves) -> None:
        for name, amount in moves._asdict().items():
            self.state.now[name] = amount

    def advance(self, iterations: int | None = None, pool: Executor | None = None) -> None:
        """Update the partition prior's latent variables, then make one draw's iterations."""
        iterations = iterations or self.schedule.iterations
        n, k = int(self.state.now["n"]), self.n_clusters
        self.latent = self.mixture.partition.draw_latent(self.latent, n, k, self.rng)
        self.make_room(k)
        self._tabulate()
        self.state.now["starting"] = True
        threads = min(self.threads, len(self.state.lanes))
        if pool is not None and threads > 1 and self.schedule.work >= _THREAD_WORK:
            self._iterate_in_threads(iterations, pool, threads)
        elif iterations * self.schedule.work > _DEAF_WORK and _in_main_thread():
            with ThreadPoolExecutor(1) as other:
                wait_for([other.submit(self.run, engine.ITERATE, -2 * iterations)], [self])
        else:
            self.run(engine.ITERATE, -2 * iterations)
        if not math.isfinite(self.state.now["log_evidence"]):
            raise FloatingPointError(
                f"The sampler's arithmetic overflowed under {self.mixture.prior!r}. Use a less "
                "extreme prior, and replace any code for a missing value with NaN."
            )
        if self._tabulated[0] is self.mixture.partition and self.latent:
            # The moves summed them out, so they must catch up with the new partition.
            self.latent = self.mixture.partition.draw_latent({}, n, self.n_clusters, self.rng)

    def _iterate_in_threads(self, iterations: int, pool: Executor, threads: int) -> None:
        helpers: list[Future[float]] = []
        self.run(engine.ITERATE, -2 * iterations, 1 - 2 * iterations)
        for sweep in range(1 - 2 * iterations, 0, 2):
            helpers = [helper for helper in helpers if not helper.done()]
            while len(helpers) < threads - 1:
                helpers.append(pool.submit(self.run, engine.HELP))
            self.run(engine.ITERATE, sweep, min(sweep + 2, 0))
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def _order_of_axes(self) -> np.ndarray:
        """Turned axes come in no order of their own, so they are reported widest first."""
        state = self.state
        if not self.family.own_form:
            return np.argsort(state.shared_root[:, 0])
        return np.argsort(self.sizes @ np.log(state.own_root[: self.n_clusters, :, 0]))

    def snapshot(
        self, arrays: bool = True, labels: bool = True, others: dict[str, Any] | None = None
    ) -> Draw:
        """Copy the state out, with or without its large parts."""
        state, k = self.state, self.n_clusters
        kept, diagonal = None, state.scale[:, 0].copy()
        if arrays:
            kept = {name: getattr(state, name)[:k].copy() for name in _OWN_ARRAYS}
            kept |= {name: getattr(state, name).copy() for name in _SHARED_ARRAYS}
        if self.family.turn != Turn.NONE:
            order = self._order_of_axes()
            diagonal = diagonal[order]
            if kept:
                form = "own_root" if self.family.own_form else "shared_root"
                turned = "rotation" if self.family.turn == Turn.OWN else "shared_rotation"
                kept |= {name: kept[name][..., order, :] for name in ("scale", form)}
                kept[turned] = kept[turned][..., order]
        sizes = state.count[:k].astype(np.int64)
        return Draw(
            state.now.tobytes(),
            sizes,
            self.numbering.assign(state.labels, sizes),
            diagonal,
            self.mixture.partition.conditional(self.latent),
            self.latent | (others or {}),
            kept,
            state.labels[: self.rows.n].astype(label_dtype(k)) if labels else None,
        )


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def wait_for(futures: Sequence[Future[Any]], chains: Sequence[Chain]) -> None:
    """Wait for work on `chains`. An interrupt or an error halts them, and leaves them void."""
    try:
        for future in futures:
            while not wait([future], _LISTEN_SECONDS).done:
                pass
            future.result()
    except BaseException:
        for chain in chains:
            chain.state.now["halted"] = True
        raise


_OWN_ARRAYS = ("mean", "own_root", "volume", "rotation")
_SHARED_ARRAYS = ("prior_mean", "scale", "shared_root", "shared_rotation")
