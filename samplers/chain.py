"""One Markov chain: the kernels' state, and the hyperparameters that Python updates."""

from concurrent.futures import Executor, Future
from typing import Any, NamedTuple

import numpy as np

from parsimix.models.families import Form, Turn
from parsimix.models.mixture import Mixture
from parsimix.models.partition_prior import PartitionPrior
from parsimix.models.priors import SPREAD_PRIOR, excess_dof_prior, kappa_limit
from parsimix.models.variables import label_dtype
from parsimix.samplers.kernels import engine
from parsimix.samplers.kernels.state import from_band, new_state, to_band, with_capacity
from parsimix.samplers.rows import Rows
from parsimix.samplers.schedule import Moves, plan

# Below this much work, handing half a sweep to a thread takes longer than doing it.
_THREAD_WORK = 5e5


class Draw(NamedTuple):
    """One state of a chain, for its occupied clusters only and in standardised units."""

    scalars: bytes  # `State.now`
    sizes: np.ndarray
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
        return engine.run(self.state, self.rng, task, start, stop)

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
        if pool is None or threads == 1 or self.schedule.work < _THREAD_WORK:
            self.run(engine.ITERATE, -2 * iterations)
        else:
            self._iterate_in_threads(iterations, pool, threads)
        if self._tabulated[0] is self.mixture.partition and self.latent:
            # The moves summed them out, so they must catch up with the new partition.
            self.latent = self.mixture.partition.draw_latent({}, n, self.n_clusters, self.rng)

    def _iterate_in_threads(self, iterations: int, pool: Executor, threads: int) -> None:
        helpers: list[Future[float]] = []
        self.run(engine.ITERATE, -2 * iterations, 1 - 2 * iterations)
        try:
            for sweep in range(1 - 2 * iterations, 0, 2):
                helpers = [helper for helper in helpers if not helper.done()]
                while len(helpers) < threads - 1:
                    helpers.append(pool.submit(self.run, engine.HELP))
                if sweep < -1:
                    self.run(engine.ITERATE, sweep, sweep + 2)
        finally:
            # An interrupt must not leave a sweep half done.
            self.run(engine.ITERATE, -1, 0)
            for helper in helpers:
                if not helper.cancel():
                    helper.result()

    def _shuffle_axes(self) -> None:
        """The order of turned axes means nothing, so it is drawn rather than mixed over."""
        state, k = self.state, self.n_clusters
        order = self.rng.permutation(self.rows.d)
        own = self.family.own_form
        for by_axis in (state.scale, state.own_root[:k] if own else state.shared_root):
            by_axis[:] = by_axis[..., order, :]
        turned = state.rotation[:k] if self.family.turn == Turn.OWN else state.shared_rotation
        turned[:] = turned[..., order]

    def snapshot(
        self, arrays: bool = True, labels: bool = True, others: dict[str, Any] | None = None
    ) -> Draw:
        """Copy the state out, with or without its large parts."""
        state, k = self.state, self.n_clusters
        if self.family.turn != Turn.NONE:
            self._shuffle_axes()
        kept = None
        if arrays:
            kept = {name: getattr(state, name)[:k].copy() for name in _OWN_ARRAYS}
            kept |= {name: getattr(state, name).copy() for name in _SHARED_ARRAYS}
        return Draw(
            state.now.tobytes(),
            state.count[:k].astype(np.int64),
            state.scale[:, 0].copy(),
            self.mixture.partition.conditional(self.latent),
            self.latent | (others or {}),
            kept,
            state.labels[: self.rows.n].astype(label_dtype(k)) if labels else None,
        )


_OWN_ARRAYS = ("mean", "own_root", "volume", "rotation")
_SHARED_ARRAYS = ("prior_mean", "scale", "shared_root", "shared_rotation")
