"""Which rows are together, and what the partition prior says of that."""

import math

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics.compiler import inlined, kernel
from parsimix.numerics.lanes import TILE
from parsimix.numerics.structs import PerSlot, Struct
from parsimix.numerics.variates import next_gamma

SPARE_SLOTS = 3  # past the capacity, where moves build the clusters that they propose


class Partition(Struct):
    """Clusters in slots 0 to K - 1, with prior ``V(K) ∏ Γ(size - discount) / Γ(1 - discount)``.

    Each cluster also has a mass, an unnormalised weight drawn from Gamma(size - discount). Given
    the masses, labels are independent with odds mass × density, as long as no cluster empties.
    """

    K: int
    capacity: int
    halted: bool  # set from another thread: every long loop then ends, and the state is void
    discount: float  # below every row's weight
    log_v: PerSlot  # by K
    labels: ndarray
    n_rows: PerSlot
    size: PerSlot  # the total weight of its rows
    row_sum: PerSlot  # the sum of its row numbers, which names the row of a singleton
    log_mass: PerSlot
    drawn: PerSlot  # False once a move has integrated out its mass or its parameters

    def __init__(self, n: int) -> None:
        self.labels = np.zeros(-(-n // TILE) * TILE, np.int32)
        self.n_rows, self.row_sum = np.zeros((2, 0), np.int64)
        self.log_v, self.size, self.log_mass = np.zeros((3, 0))
        self.drawn = np.zeros(0, bool)

    @inlined
    def log_opening(self, others: int) -> float:
        """The prior's factor for one more cluster beside `others`."""
        return self.log_v[others + 1] - self.log_v[others]

    @inlined
    def log_cohesion(self, size: float) -> float:
        """The prior's factor for a cluster of this size."""
        return math.lgamma(size - self.discount) - math.lgamma(1.0 - self.discount)

    @kernel
    def log_growth(self, size: float, weight: float) -> float:
        """The rise in that factor when a row joins a cluster of `size`, or starts one."""
        if size > 0.0 and weight == 1.0:
            return math.log(size - self.discount)
        return self.log_cohesion(size + weight) - (self.log_cohesion(size) if size > 0.0 else 0.0)

    @kernel
    def draw_mass(self, rng: Generator, k: int) -> None:
        """Draw cluster `k`'s mass, or mirror it if it is still `drawn`."""
        shape, old = self.size[k] - self.discount, math.exp(self.log_mass[k])
        self.log_mass[k] = math.log(next_gamma(rng, shape, old, self.drawn[k]))
