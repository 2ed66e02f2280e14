"""One state of a coupled chain: a copy to go back to, and the densities that weigh it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy import ndarray

from parsimix.samplers import engine
from parsimix.samplers.chain import Chain
from parsimix.samplers.components.gaussian.export import stored_fields


@dataclass
class State:
    """Arrays have the chain's clusters first and then its empty slots, as `seats` has."""

    K: int
    labels: ndarray
    seats: ndarray
    own: dict[str, ndarray]  # the parameters of each slot
    shared: list[Any]

    # The logarithms of what the target has beyond the conjugate mixture
    seating: float = 0.0
    terms: float = 0.0  # the user's
    excess: Any = 0.0  # for each slot, its prior over the conjugate one
    shared_excess: float = 0.0
    # Those that proposals need, for each slot
    mismatch: Any = 0.0  # the conjugate posterior of its covariance over the proposal
    prior: Any = 0.0
    mean_posterior: Any = 0.0
    tried: float | None = None  # the clusters' weights, each averaged over several draws
    values: dict[str, ndarray] = field(default_factory=dict)  # that the terms read, by seat

    @classmethod
    def of(cls, chain: Chain, seats: ndarray) -> State:
        g, (own, shared) = chain.component, stored_fields(chain.mixture.family)
        arrays = [getattr(g, name).copy() for name in shared]
        return cls(
            chain.n_clusters,
            chain.clusters.labels.copy(),
            seats,
            {name: getattr(g, name)[: len(seats)].copy() for name in own},
            [g.prior.kappa, g.prior.dof, g.prior.spread.copy(), g.volume, *arrays],
        )

    def restore(self, chain: Chain, partition: bool = True) -> None:
        """Put `chain` back here. What follows from the parameters is left to be worked out."""
        g, shared = chain.component, stored_fields(chain.mixture.family)[1]
        g.prior.kappa, g.prior.dof, g.prior.spread[:], g.volume, *arrays = self.shared
        for name, values in (*zip(shared, arrays, strict=True), *self.own.items()):
            getattr(g, name)[: len(values)] = values
        if partition:
            chain.clusters.K, chain.clusters.labels[:] = self.K, self.labels
            chain.run(engine.RECOUNT)

    def keep_empties(self, chain: Chain, seats: ndarray) -> None:
        """Give back its parameters to each slot that is empty both here and in `chain`."""
        before = np.argsort(self.seats)[seats]
        kept = before >= self.K
        kept[: chain.n_clusters] = False
        for name, values in self.own.items():
            getattr(chain.component, name)[: len(seats)][kept] = values[before[kept]]
