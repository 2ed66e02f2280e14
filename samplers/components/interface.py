"""All that a move may ask of a cluster. Each kind of component is a subclass, made of kernels.

It holds every cluster, each in a slot `k`. Row `i` is read from `data`, a `Tiles`. Densities are
logarithms, and may leave out any factor that no label changes.
"""

from typing import Any, Self

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import Lanes, Struct, Tiles, inlined, kernel
from parsimix.samplers.observations import Observation
from parsimix.samplers.partition import Partition

# mypy: disable-error-code="empty-body"


class Statistics(Struct):
    """Sufficient statistics of each cluster's rows, with each row counted by `Tiles.factors`."""

    inexact: bool  # set it when rounding has spoilt them, and they will be counted afresh

    @inlined
    def is_inexact(self) -> bool:
        return self.inexact

    @inlined
    def mark_exact(self) -> None:
        self.inexact = False

    def clear(self, k: int) -> None:
        """Empty the slot."""

    def add(self, k: int, data: Tiles, i: int, sign: int) -> None:
        """Add a row or, if `sign` is -1, take out one that is not the last."""

    def tally(self, block: int, k: int, data: Tiles, rows: ndarray) -> None:
        """Note that up to a tile of `rows` join, or as ``~i`` leave. Blocks may run in threads."""

    def commit(self, k: int, blocks: int) -> None:
        """Apply what the first `blocks` blocks have tallied."""

    def merge(self, k: int, other: Self, j: int) -> None:
        """Add the rows of slot `j` of `other`, which may be these statistics or another shard's."""


class Component(Statistics):
    """A likelihood and the prior of its parameters. A method that has a body is optional.

    A cluster's parameters either integrate out of its evidence, or stay in the state and are
    proposed along with the cluster. The collapsed sweeps need all of them to integrate out.
    """

    def copy(self, source: int, target: int) -> None:
        """Copy a slot's statistics and parameters."""

    def log_evidence(self, k: int) -> float:
        """The joint density of the cluster's rows and of the parameters that stay."""

    @kernel
    def propose(self, rng: Generator, k: int, fresh: bool) -> float:
        """The proposal density of the parameters that stay, which are drawn first if `fresh`."""
        return 0.0

    # Given parameters

    def draw(self, rng: Generator, k: int) -> None:
        """Draw the parameters that integrate out."""

    def update(self, rng: Generator, partition: Partition, first: bool) -> None:
        """Update all parameters, shared ones too. Costly updates may wait for a draw's `first`."""

    def log_density(self, k: int, data: Tiles, i: int) -> float:
        """The density of one row, before its exponent."""

    def log_densities(self, k: int, data: Tiles, tile: int) -> Lanes:
        """The same for a tile of rows."""

    # With parameters integrated out

    def prepare_predictive(self, k: int, power: float) -> None:
        """Get ready for the next two, after any change to the statistics; `power` is the data's."""

    def log_predictive(self, k: int, data: Tiles, i: int, own: bool) -> float:
        """The cluster's evidence with the row over that without it. It holds the row if `own`."""

    def log_predictives(self, k: int, data: Tiles, tile: int, own: Lanes) -> Lanes:
        """The same for a tile of rows, if they are not weighted; `own` is 1 or 0 for each."""

    @kernel
    def choose_allocation(self, rng: Generator) -> None:
        """Pick, without looking at the clusters, how the next split will allocate its rows."""

    @kernel
    def prepare_allocation(self, k: int, whole: int) -> None:
        """Set `log_predictives` to any density that suits `k`, a part of the cluster `whole`."""
        self.prepare_predictive(k, 1.0)

    @kernel
    def prepare_reallocation(self, k: int, whole: int) -> None:
        """The same, for the part's own rows too."""
        self.prepare_allocation(k, whole)

    # Latent cells

    @kernel
    def prepare_cells(self, k: int) -> None:
        """Get ready for a pass over the cells, given the parameters."""

    def log_marginal(
        self, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
    ) -> float:
        """A row's density to its exponent, times any measurements, integrated over `missing`."""

    def draw_missing(
        self, rng: Generator, k: int, data: Tiles, i: int, missing: ndarray, seen: Observation
    ) -> None:
        """Draw those cells into `data`. It comes straight after `log_marginal` of the same."""

    @kernel
    def draw_coarse(
        self, rng: Generator, k: int, data: Tiles, i: int, seen: Observation, finest: float
    ) -> None:
        """Draw into `data` a row's coarse cells that are over `finest` deviations wide."""

    @kernel
    def propose_cells(
        self, rng: Generator, k: int, row: ndarray, seen: Observation, i: int, fresh: bool
    ) -> float:
        """What integrating out row `i`'s latent cells adds, if it joins `k`: an importance weight.

        `row` has its values, of which the latent ones are drawn first if `fresh`.
        """
        return 0.0

    # For `scores`, and for hyperparameters that Python samples

    @kernel
    def refresh(self) -> None:
        """Recompute what follows from the fields that Python may have set."""

    @kernel
    def log_shared_prior(self) -> float:
        """The prior density of the parameters that all clusters share."""
        return 0.0

    @kernel
    def log_shared_ratio(self, partition: Partition) -> float:
        """The prior density of those and of learned hyperparameters, over their conditional."""
        return 0.0

    @kernel
    def log_cell_ratio(self, k: int, data: Tiles, i: int, missing: Any, seen: Observation) -> float:
        """What integrating out a row's latent cells adds to its density."""
        return 0.0
