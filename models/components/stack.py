"""Whole components in NumPy arrays: Gaussians for continuous columns, and rates for the rest."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from parsimix.models.components.discrete import Rates, Trees
from parsimix.numerics.records import Records
from parsimix.numerics.stacks import Gaussians

SHARED_AXES = {"noise": 1, "dispersion": 1, "loadings": 2}  # of those that components may share


class Stack(NamedTuple):
    gaussians: Gaussians
    rates: Rates | None = None

    @classmethod
    def read(cls, get: Callable[[str], ndarray | None], count: int, trees: Trees | None) -> Stack:
        """From the model's variables: `get` gives one's value for each component, or None."""

        def first(*names: str) -> ndarray:
            found = (values for values in map(get, names) if values is not None)
            return next(found, np.empty((count, 0)))

        spreads = first("noise", "variances", "covariances")
        gaussians = Gaussians(first("means"), spreads, get("loadings"))
        return cls(gaussians, Rates(trees, first("rates"), first("dispersion")) if trees else None)

    @classmethod
    def of_draw(cls, draw: Mapping[str, ndarray], trees: Trees | None) -> Stack:
        """Every slot of one draw."""
        count = len(draw["weights"])

        def get(name: str) -> ndarray | None:
            if (values := draw.get(name)) is None or name not in SHARED_AXES:
                return values
            return np.broadcast_to(values, (count, *values.shape[-SHARED_AXES[name] :]))

        return cls.read(get, count, trees)

    def log_given(self, rows: Records, labels: ndarray) -> ndarray:
        """Each row's log density in the component that it is labelled with."""
        found = np.empty(len(labels))
        for slot in np.unique(labels)[:, None]:
            own = labels == slot
            found[own] = self.take(slot).log_sums(rows.take(own), np.ones(1), np.zeros(1, int))[0]
        return found

    def take(self, which: ndarray) -> Stack:
        return Stack(self.gaussians.take(which), self.rates and self.rates.take(which))

    def log_sums(
        self, rows: ndarray | Records, weights: ndarray, groups: ndarray, n_groups: int = 0
    ) -> ndarray:
        """As in `Gaussians`. An array has only the continuous cells."""
        codes = rows.codes if isinstance(rows, Records) else None
        lookup = None if self.rates is None or codes is None else self.rates.lookup(codes)
        return self.gaussians.log_sums(rows, weights, groups, n_groups, lookup)

    def sample(self, which: ndarray, rng: np.random.Generator) -> ndarray:
        """Draw one row from each of the components numbered `which`, with any codes last."""
        values = self.gaussians.sample(which, rng)
        return np.hstack([values, self.rates.sample(which, rng)]) if self.rates else values
