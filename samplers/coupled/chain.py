"""A chain whose target is the conjugate mixture times whatever else a model says of it.

Runs of the compiled moves that are reversible for the mixture alone serve as proposals. The
Metropolis-Hastings ratio is then that of the rest: the user's terms, the user's prior of the
components over the conjugate one, and the weight of the seats. Terms in each row's label would
defeat that test, so the moves take them in, as `Outcomes`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from parsimix.models.components.covariances import own_variables
from parsimix.samplers import engine
from parsimix.samplers.chain import Chain, Draw
from parsimix.samplers.components.gaussian import export, reversible, slots
from parsimix.samplers.coupled.seating import Offer, reseat
from parsimix.samplers.coupled.slots import Slots
from parsimix.samplers.coupled.state import State
from parsimix.samplers.coupled.target import Target

# Nominal nanoseconds of a run, of one iteration at least. Long runs go further and outweigh their
# test, and short ones pass stricter terms.
_SHORT_RUN, _LONG_RUN = 8e4, 3e5
_UPDATES = 3  # of each hyperparameter and shared part in a draw, on average
_SPARE_OFFERS = 12  # empty slots beyond one for each cluster, among which a new one can choose
_TILT_STEP = 0.3  # which can correct a start that is several nats off within a hundred draws
_EMPTY_GROUPS = 4  # empty slots are many and matter little, so they are tested in groups


class CoupledChain:
    """Drives a warm `chain`, and holds the parameters of all `count` slots in it.

    With an `own_prior`, proposals come from a mixture whose means are not scaled by covariances.
    """

    def __init__(self, chain: Chain, count: int, own_prior: bool = False) -> None:
        self.chain, self.rng, self.seats = chain, chain.rng, np.arange(count)
        self.g, self.slots = chain.component, Slots(chain, count)
        self._updates = reversible.updates_of(self.g)
        self.target = Target()
        self.offered = 2.0 * chain.n_clusters + _SPARE_OFFERS  # slots, in most draws
        self.tilt = 0.0  # log odds that proposals give each cluster, beyond the partition prior's
        self.tuning, self._tuned = False, 0
        self.possible = True  # whether the state has any density
        chain.set_capacity(count)
        chain.replan(collapsed=False)
        self.g.unscaled_means = own_prior
        chain.run(engine.RECOUNT)
        chain.sampler.blocked_sweep.plain = True
        self.slots.redraw()

    def advance(self, target: Target, tune: bool = False) -> None:
        """Make one draw. If it may `tune`, the draw is not exact."""
        self.target, self.tuning, self._tuned = target, tune, self._tuned + tune
        self.slots.aim_at(target)
        self.chain.advance(moves=self._draw)
        if tune:
            self.offered += (2 * self.chain.n_clusters + _SPARE_OFFERS - self.offered) / 20

    def set_means(self, means: ndarray) -> None:
        """Take the model's means, by slot and in the data's units."""
        mixture = self.chain.mixture
        self.g.means[: len(means)] = (means[self.seats] - mixture.center) / mixture.scale

    def snapshot(self) -> tuple[Draw, ndarray]:
        """Renumber the slots and copy the state out; also give each slot's old number.

        Other steps may be tuned to those numbers, so only while tuning may history decide.
        """
        chain, count = self.chain, len(self.seats)
        chain.numbering.learning = self.tuning
        draw, sources = chain.snapshot(parameters=False), np.empty(count, np.int64)
        empty = np.ones(count, bool)
        empty[draw.slots] = False
        seats = np.concatenate([draw.slots, self.rng.permutation(np.flatnonzero(empty))])
        sources[seats], self.seats = self.seats, seats
        stored = chain.copy_parameters(count, export.order_of_axes(self.g, draw.sizes))
        return draw._replace(parameters=stored, seats=seats), sources

    def _draw(self) -> None:
        chain, outcomes, seating = self.chain, self.chain.clusters.outcomes, 0.0
        if self.target.outcomes is not None:
            self._offer = Offer(self.seats, chain.n_clusters, int(self.offered), self.rng)
            outcomes.tabulate(self.target.outcomes(self._offer.slots)[chain.rows.order])
            chain.run(engine.RECOUNT)
            seating = self._offer.log_weight(chain.clusters, self.seats)
        self._state = self.slots.measure(self.seats, seating)
        if self.target.prior and not self.tilt:
            excess = self._state.excess[: chain.n_clusters]  # the start may be out of its support
            self.tilt = float(np.nan_to_num(np.median(excess), posinf=0, neginf=0))
        for share, move, *arguments in self._moves():
            if share == 1 or self.rng.random() < share:
                move(*arguments)
        if not self.slots.explicit:
            self.slots.redraw()
        self.seats, self.possible = self._state.seats, self._state.terms > -math.inf
        if chain.rows.cell_period:
            self._hold_outcomes()
            chain.run(engine.DRAW_CELLS if "labels" in self.slots.reads else engine.DRAW_INCOMPLETE)
        outcomes.count = 0
        chain.run(engine.SCORE)

    def _moves(self) -> list[tuple[Any, ...]]:
        """Each move with its arguments, after the share of the draws that make it."""
        partition, work, updates = self.move_partition, self._iterations, len(self._updates)
        usual = [
            (0.5, partition, engine.COLLAPSED, 1),
            (1, partition, engine.COLLAPSED, work(_SHORT_RUN)),
            (1, partition, engine.COLLAPSED, work(_LONG_RUN)),
        ]
        if not self.slots.explicit:
            return [*usual, (1, self.move_shared, _UPDATES * updates)]
        # Terms can hold the hyperparameters far from where the mixture alone would send them.
        pulled = self.target.log_terms is not None
        unlike = self.target.prior is not None and len(self.target.prior.reads) > 1  # covariances
        return [
            *usual,
            (0.5, partition, engine.CONDITIONAL, work(_SHORT_RUN / 2)),
            (0.3 if pulled else 1, self.move_shared, _UPDATES * updates),
            *[(pulled * reversible.learns(self.g), self.move_shared, 0)] * 2,
            (max(0.3 * pulled, unlike), self.move_shared, 1),
            (0.3, self.move_shared, 1, True),
            (1 if self.target.prior else 0.5, self.move_rows, work(_LONG_RUN)),
            (0.5 if pulled else 1, self.redraw_slots),
            (0.3, self.nudge_means),
            *[(0.15 + 0.85 * unlike, self.nudge_covariances)] * 2 * (len(self._state.own) > 1),
        ]

    def _iterations(self, work: float) -> int:
        return max(1, int(work / self.chain.schedule.work))

    def _hold_outcomes(self) -> None:
        """Make each cluster's choice of outcomes that of its own seat."""
        if self.target.outcomes:
            seats = self._state.seats
            self.chain.clusters.outcomes.choice[: len(seats)] = self._offer.position[seats]

    def move_rows(self, sweeps: int) -> None:
        """Propose labels alone. However odd a cluster is, only terms in the sizes can refuse."""
        self._hold_outcomes()
        self.chain.run(engine.SWEEP, sweeps)
        seats, clusters = self._state.seats, self.chain.clusters
        seating = self._offer.log_weight(clusters, seats) if self.target.outcomes else 0.0
        self._test(self.slots.measure(seats, seating), lambda s: -s.seating, True)

    def move_partition(self, task: int, iterations: int) -> None:
        """Propose a run of moves, which forgets the clusters' parameters if it is `COLLAPSED`."""
        chain, old, collapsed = self.chain, self._state, task == engine.COLLAPSED
        averaged = collapsed and self.target.prior is not None
        if averaged and old.tried is None:
            old.tried = self.slots.try_many(keep=True)
        log_v = chain.clusters.log_v
        chain.clusters.log_v = log_v + self.tilt * np.arange(len(log_v))
        chain.run(task, iterations)
        chain.clusters.log_v = log_v
        if self.target.outcomes is None:
            seats, seating = reseat(old.seats, old.K, chain.n_clusters, self.rng), 0.0
        else:
            seats, seating = self._offer.seat(chain.clusters, self.rng)
        if self.slots.explicit:
            self.slots.redraw(0 if collapsed else chain.n_clusters)
            old.keep_empties(chain, seats)
        tried = self.slots.try_many(keep=False) if averaged else None
        new = self.slots.measure(seats, seating)
        new.tried = tried

        def log_weight(s: State) -> float:
            weights: Any = s.tried if averaged else _of_clusters(s, s.excess)
            return weights - self.tilt * s.K

        self._test(new, log_weight, True)
        if self.tuning:  # Robbins and Monro's steps, until runs gain as many clusters as they lose
            self.tilt += np.clip(old.K - new.K, -2, 2) * _TILT_STEP / math.sqrt(self._tuned)

    def move_shared(self, steps: int, hold: bool = False) -> None:
        """Propose `steps` of `reversible.update`, of hyperparameters and non-conjugate parts.

        Clusters are then drawn afresh, unless all means and empty slots `hold` their values.
        """
        chain, old, g, kinds = self.chain, self._state, self.g, self._updates
        if not len(kinds):
            return
        count, scratch = len(old.seats) * self.slots.explicit, np.empty_like(g.prior.scale)
        gain = reversible.update(g, chain.clusters, chain.stream, kinds, steps, count, scratch)
        if self.slots.explicit:
            self.slots.redraw(stop=old.K)
        if hold:
            old.keep_empties(chain, old.seats)
        if hold or self.target.prior:
            held = slice(0 if hold else old.K, count)
            g.means[held] = old.own["means"][held]

        def log_weight(s: State) -> float:
            held = s.mean_posterior[: s.K].sum() + s.prior[s.K :].sum() if hold else 0.0
            return _of_clusters(s, s.excess + s.mismatch) + held + (0.0 if s is old else gain)

        self._test(self.slots.measure(old.seats, old.seating), log_weight, False)

    def redraw_slots(self) -> None:
        """Propose each slot's parameters afresh, in turn."""
        K, count = self._state.K, len(self.seats)
        self.slots.redraw()
        empty = K + self.rng.permutation(count - K)
        groups = [empty[i::_EMPTY_GROUPS] for i in range(min(_EMPTY_GROUPS, count - K))]
        self._test_slots(lambda s: s.excess + s.mismatch, groups)

    def nudge_means(self) -> None:
        """Propose Crank and Nicolson's step for each cluster's mean, which keeps its posterior."""
        K, means = self._state.K, self.g.means
        self.slots.run(slots.DRAW_MEANS, stop=K)
        center, step = self.g.posterior_means[:K], slots.SHORTEST_STEP ** self.rng.random((K, 1))
        noise, gap = means[:K] - center, self._state.own["means"][:K] - center
        means[:K] = center + np.sqrt(1 - step**2) * gap + step * noise
        self._test_slots(lambda s: s.excess, [])

    def nudge_covariances(self) -> None:
        """Propose a step for each cluster's own covariance, with its mean held."""
        self.slots.run(slots.NUDGE_COVARIANCES, stop=self._state.K)
        self._test_slots(lambda s: s.excess + s.mean_posterior, [])

    def _test_slots(self, log_weights: Callable[[State], ndarray], empties: list[Any]) -> None:
        """Test the chain's new parameters for each cluster, and for these groups of `empties`."""
        old, K, count = self._state, self._state.K, len(self.seats)
        new, gains = self.slots.measure(old.seats, old.seating, math.nan), np.zeros(count)
        gains[:K] = log_weights(new)[:K] - log_weights(old)[:K]
        groups = [*([k] for k in range(K)), *empties]
        taken, terms = self._test_in_turn(new, gains, groups)
        for name, values in old.own.items():
            getattr(self.g, name)[:count][~taken] = values[~taken]
        self._state = self.slots.measure(old.seats, old.seating, terms)

    def _test_in_turn(self, new: State, gains: ndarray, groups: list[Any]) -> tuple[ndarray, float]:
        """Which slots take their `new` parameters, and the terms after that."""
        old, log_terms, taken = self._state, self.target.log_terms, np.zeros(len(gains), bool)
        values, terms = old.values, old.terms
        own = own_variables(self.chain.mixture.family) & set(self.target.reads)
        for group in (groups[i] for i in self.rng.permutation(len(groups))):
            threshold = -self.rng.exponential()
            tried, seats = values | {name: values[name].copy() for name in own}, old.seats[group]
            for name in own:
                tried[name][seats] = new.values[name][seats]
            tried_terms = log_terms(tried) if log_terms and own else terms
            if terms == -math.inf or threshold < tried_terms - terms + gains[group].sum():
                values, terms, taken[group] = tried, tried_terms, True
        return taken, terms

    def _test(self, new: State, log_weight: Callable[[State], float], moved_rows: bool) -> None:
        old = self._state
        before, after = (s.seating + s.terms + s.shared_excess + log_weight(s) for s in (old, new))
        escapes = before == -math.inf and new.seating > -math.inf
        if escapes or -self.rng.exponential() < after - before:
            self._state = new
        else:
            old.restore(self.chain, moved_rows)
            if self.slots.explicit:
                self.slots.run(slots.MEASURE)


def _of_clusters(state: State, by_slot: Any) -> float:
    return by_slot[: state.K].sum() if np.ndim(by_slot) else 0.0
