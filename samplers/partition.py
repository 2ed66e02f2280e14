"""Which rows are together, and what the partition prior says of that."""

import math

import numpy as np
from numpy.random import Generator

from parsimix.numerics import Struct, array, inlined, kernel
from parsimix.numerics.variates import next_gamma

SPARE_SLOTS = 7  # past the capacity, where moves build the clusters that they propose


class Partition(Struct):
    """Clusters in slots 0 to K - 1, with prior ``V(K) ∏ Γ(size - discount) / Γ(1 - discount)``.

    Each cluster also has a mass, an unnormalised weight drawn from Gamma(size - discount). Given
    the masses, labels are independent with odds mass × density, as long as no cluster empties.
    """

    K: int
    capacity: int
    halted: bool  # set from another thread: every long loop then ends, and the state is void
    discount: float  # below every row's weight
    log_v = array("slots")  # by K
    labels = array("padded_n", dtype=np.int32)
    n_rows = array("slots", dtype=int)
    size = array("slots")  # the total weight of its rows
    row_sum = array("slots", dtype=int)  # of its row numbers, which names the row of a singleton
    log_mass = array("slots")
    drawn = array("slots", dtype=bool)  # until a move integrates out its mass or its parameters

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
