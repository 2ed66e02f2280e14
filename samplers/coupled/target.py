"""What a coupled chain is told of the model around its mixture."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, Protocol

from numpy import ndarray

Values = Mapping[str, ndarray]


class OwnPrior(Protocol):
    """The user's prior of the components, in standard units."""

    reads: Collection[str]

    def draw(self) -> tuple[ndarray, ndarray | None]:
        """A mean for every slot and, if each has a covariance from this prior, its root."""

    def log_densities(self, values: Values) -> tuple[ndarray, Any]:
        """Of each mean, and of each covariance or the shared one; None if those are conjugate."""


class Target(NamedTuple):
    """The rest of a model, given its other variables. Slots and rows are in the model's order."""

    outcomes: Callable[[ndarray], ndarray] | None = None  # each row's log-likelihood in some slots
    log_terms: Callable[[Values], float] | None = None
    reads: Collection[str] = ()  # the mixture's variables that `log_terms` needs
    prior: OwnPrior | None = None
