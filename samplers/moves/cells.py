"""Latent values of missing and coarse cells, given each cluster's parameters."""

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import Struct, array, kernel
from parsimix.numerics.variates import below, log_uniform
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.observations import Observation, survey

LONGEST_WAIT = 16  # turns; a finer cell holds under 0.04% of its variance


class LatentCells(Struct):
    missing = array("d", dtype=int)  # the columns of one row

    @kernel
    def run(
        self, clusters: Clusters, rng: Generator, seen: Observation, relabel: bool, turn: int
    ) -> None:
        """Update inexact cells and, if `relabel`, the label of each row with missing ones.

        A cell of a quarter of its deviation hardly matters, so it waits for every fourth `turn`,
        and so on. Turn 0 updates all.
        """
        data, component, phase = clusters.data, clusters.component, turn % LONGEST_WAIT
        finest = 1.0 / (phase & -phase) if phase else 0.0
        for k in range(clusters.K):
            component.prepare_cells(k)
        for i in range(data.n):
            if clusters.halted:
                return
            n_missing, n_coarse = survey(seen, i, self.missing)
            missing = self.missing[:n_missing]
            if n_missing:
                _relabel(clusters, rng, i, missing, seen, relabel)
                component.draw_missing(rng, clusters.labels[i] + 0, data, i, missing, seen)
            if n_coarse:
                component.draw_coarse(rng, clusters.labels[i] + 0, data, i, seen, finest)
        clusters.recount()


@kernel
def _relabel(
    clusters: Clusters, rng: Generator, i: int, missing: ndarray, seen: Observation, allowed: bool
) -> None:
    """Metropolis with the missing cells integrated out, which would otherwise hold the row back.

    Its last `log_marginal` is of the cluster that the row ends in.
    """
    data, component, k = clusters.data, clusters.component, clusters.labels[i] + 0
    if allowed and clusters.n_rows[k] > 1 and clusters.K > 1:
        new = (k + 1 + below(rng, clusters.K - 1)) % clusters.K
        log_ratio = data.weight(i) * (clusters.log_mass[new] - clusters.log_mass[k])
        log_ratio += clusters.outcomes.log_density(new, i) - clusters.outcomes.log_density(k, i)
        log_ratio += component.log_marginal(new, data, i, missing, seen)
        if not log_uniform(rng) < log_ratio - component.log_marginal(k, data, i, missing, seen):
            return
        clusters.n_rows[k] -= 1  # the other statistics wait for the recount
        clusters.n_rows[new] += 1
        clusters.labels[i] = k = new
    component.log_marginal(k, data, i, missing, seen)
