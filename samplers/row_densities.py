"""Each row's density under the mixture, which a blocked sweep finds along its way."""

import math

from numpy import ndarray

from parsimix.numerics import TILE, Lanes, Struct, array, inlined, lanes
from parsimix.numerics.lanes import broadcast, if_less, load
from parsimix.samplers.clusters import Clusters


class RowDensities(Struct):
    """What the last sweep saw. A cluster is *light* if its mass is below a limit, or else heavy."""

    log_light_mass: float
    wants_heavy: bool
    wants_sums: bool
    log_heavy = array("tiles", TILE)  # log of a row's odds, summed over the heavy clusters
    sums = array("tiles", 2)  # of the log of all its odds, and of its label's entropy
    log_total_mass: float

    @inlined
    def is_light(self, clusters: Clusters, k: int) -> bool:
        return clusters.log_mass[k] < self.log_light_mass

    @inlined
    def record_masses(self, clusters: Clusters) -> None:
        total = 0.0
        for k in range(clusters.K):
            total += math.exp(clusters.log_mass[k])
        self.log_total_mass = math.log(total)

    @inlined
    def record(
        self, clusters: Clusters, tile: int, odds: ndarray, log_unit: Lanes, surprise: Lanes
    ) -> None:
        """Take a tile's `odds` (K, TILE) in units of ``exp(log_unit)``, and -Σ odds log odds."""
        if not (self.wants_heavy or self.wants_sums):
            return
        total = heavy = broadcast(0.0)
        for k in range(clusters.K):
            total = total + load(odds, k)
            heavy = heavy + load(odds, k) * (0.0 if self.is_light(clusters, k) else 1.0)
        lanes.store(self.log_heavy, tile, log_unit + lanes.log(heavy + 1e-300))  # never of zero
        if self.wants_sums:
            row, n, log_total = lanes.counting() + tile * TILE, clusters.data.n, lanes.log(total)
            self.sums[tile, 0] = lanes.total(if_less(row, n, log_unit + log_total, 0.0))
            self.sums[tile, 1] = lanes.total(if_less(row, n, log_total + surprise / total, 0.0))
