"""Latent values of missing and coarse cells, given each cluster's parameters."""

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import Struct, array, kernel
from parsimix.numerics.variates import below, log_uniform
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.observations import Observation, survey


class LatentCells(Struct):
    missing = array("d", dtype=int)  # the columns of one row

    @kernel
    def run(self, clusters: Clusters, rng: Generator, seen: Observation, relabel: bool) -> None:
        """Update every inexact cell and, if `relabel`, the label of each row with missing ones."""
        data, component = clusters.data, clusters.component
        for i in range(data.n):
            if clusters.halted:
                return
            n_missing, n_coarse = survey(seen, i, self.missing)
            missing = self.missing[:n_missing]
            if n_missing:
                if relabel:
                    _relabel(clusters, rng, i, missing)
                component.draw_missing(rng, clusters.labels[i] + 0, data, i, missing)
            if n_coarse:
                component.draw_coarse(rng, clusters.labels[i] + 0, data, i, seen)
        clusters.recount()


@kernel
def _relabel(clusters: Clusters, rng: Generator, i: int, missing: ndarray) -> None:
    """Metropolis with the missing cells integrated out, which would otherwise hold the row back."""
    data, component, old = clusters.data, clusters.component, clusters.labels[i] + 0
    if clusters.n_rows[old] == 1 or clusters.K == 1:
        return
    new = (old + 1 + below(rng, clusters.K - 1)) % clusters.K
    log_ratio = data.weight(i) * (clusters.log_mass[new] - clusters.log_mass[old])
    log_ratio += component.log_marginal(new, data, i, missing)
    if log_uniform(rng) < log_ratio - component.log_marginal(old, data, i, missing):
        clusters.n_rows[old] -= 1  # the other statistics wait for the recount
        clusters.n_rows[new] += 1
        clusters.labels[i] = new
