"""The parameters of all of a model's slots, held in a chain: drawing them, and weighing them."""

import math

import numpy as np
from numpy import ndarray

from parsimix.samplers.chain import Chain
from parsimix.samplers.components.gaussian import export, slots
from parsimix.samplers.coupled.state import State
from parsimix.samplers.coupled.target import Target


class Slots:
    """The chain's clusters come first among `count` slots, and the empty ones after them."""

    def __init__(self, chain: Chain, count: int) -> None:
        self.chain, self.g, self.rng, self.count = chain, chain.component, chain.rng, count
        self._densities = np.zeros((count, 4))
        self.aim_at(Target())

    def aim_at(self, target: Target) -> None:
        self.target = target
        self.reads = {*target.reads, *(target.prior.reads if target.prior else ())}
        self.explicit = bool(self.reads - {"labels"})  # or else parameters can wait to the end

    def run(self, task: int, start: int = 0, stop: int | None = None) -> float:
        chain = self.chain
        return slots.run(self.g, chain.clusters, chain.stream, task, start, self._densities[:stop])

    def _prior_shares(self) -> ndarray:
        """How often each slot's covariance is proposed from the user's prior.

        A few rows hardly narrow that prior, and the conjugate one may be unlike it.
        """
        shares = np.ones(self.count)
        shares[: self.chain.n_clusters] = 1 / (1 + (self.chain.sizes / 2) ** 2)
        return shares

    def redraw(self, start: int = 0, stop: int | None = None) -> None:
        """Draw these slots given their rows, and so the empty ones from the prior."""
        K, count = self.chain.n_clusters, stop or self.count
        self.run(slots.DRAW_COVARIANCES, start, stop)
        means, roots = self.target.prior.draw() if self.target.prior else (None, None)
        if roots is not None:
            shares = self._prior_shares()[start:stop]
            chosen = start + np.flatnonzero(self.rng.random(len(shares)) < shares)
            self.g.matrix_roots[chosen] = roots[chosen]
        self.run(slots.DRAW_MEANS, start, stop)
        if means is not None:
            self.g.means[K:count] = means[K:count]

    def measure(self, seats: ndarray, seating: float, terms: float | None = None) -> State:
        """The chain's state with these `seats`, and all that weighs it; `terms` may be given."""
        state, target = State.of(self.chain, seats), self.target
        state.seating, state.values = seating, self._values(seats)
        if target.log_terms:
            state.terms = target.log_terms(state.values) if terms is None else terms
        if not self.explicit:
            return state
        shared = self.run(slots.MEASURE)
        mean, state.mean_posterior, covariance, posterior = self._densities.T.copy()
        state.prior = conjugate = mean + covariance
        if target.prior:
            mean, theirs = target.prior.log_densities(state.values)
            if theirs is not None and self.g.own_matrix:
                covariance, shares = theirs[seats], self._prior_shares()
                with np.errstate(divide="ignore"):
                    odds = np.log(shares) + covariance - posterior
                    state.mismatch = -np.logaddexp(np.log1p(-shares), odds)
            elif theirs is not None:
                state.shared_excess = theirs - shared
            state.prior = mean[seats] + covariance
        state.excess = state.prior - conjugate
        return state

    def _values(self, seats: ndarray) -> dict[str, ndarray]:
        """Those of the model's variables that the target reads."""
        chain, mixture, found = self.chain, self.chain.mixture, {}
        if self.reads - {"labels", "means"}:
            stored = export.copy_parameters(self.g, len(seats), np.arange(chain.rows.d))
            every = export.to_variables(mixture, [stored], (0, seats), len(seats), self.rng)
            found = {name: np.asarray(every[name][0]) for name in self.reads - {"labels"}}
        elif self.explicit:
            found["means"] = mixture.center + mixture.scale * self.g.means[np.argsort(seats)]
        if "labels" in self.reads:
            found["labels"] = seats[chain.clusters.labels[chain.rows.position]]
        return found

    def try_many(self, keep: bool) -> float:
        """Average each cluster's importance weight over its present parameters and fresh ones.

        Unless it is to `keep` those, it takes one of them by weight (Liu, Liang and Wong 2000).
        The empty slots hold the tries, which so cost no more than one would.
        """
        chain, (K, count) = self.chain, (self.chain.n_clusters, self.count)
        present, used = State.of(chain, np.arange(count)), count // K * K
        for name in (*present.own, "exponent", "precision", "average", "scatter"):
            values = getattr(self.g, name)
            values[K:used] = values[np.arange(K, used) % K]
        chain.clusters.n_rows[:used], chain.clusters.K = np.resize(chain.sizes, used), used
        self.redraw(K, used)
        tries = self.measure(np.arange(count), 0.0, math.nan)
        weights = (tries.excess + tries.mismatch)[:used].reshape(-1, K)
        if not keep:
            best = (weights + self.rng.gumbel(size=weights.shape)).argmax(axis=0)
            for name, values in present.own.items():
                values[:K] = tries.own[name][best * K + np.arange(K)]
        chain.clusters.K = K
        present.restore(chain, partition=False)
        return float(np.logaddexp.reduce(weights).sum()) - K * math.log(len(weights))
