"""Masses and parameters, given the partition.

Where clusters overlap, labels and parameters hold each other in place, and fresh draws move the
boundary by a slow random walk. So whatever is still `drawn` may be mirrored about the centre of its
conditional instead (overrelaxation), which keeps a boundary moving the way it was going.
"""

from numpy.random import Generator

from parsimix.numerics import kernel
from parsimix.samplers.clusters import Clusters


@kernel
def draw_parameters(clusters: Clusters, rng: Generator, first: bool) -> None:
    """In a draw's `first` iteration nothing is mirrored, since Python may have changed a prior."""
    for k in range(clusters.K):
        clusters.drawn[k] &= not first
        clusters.draw_mass(rng, k)
    clusters.component.update(rng, clusters, first)
    for k in range(clusters.K):
        clusters.drawn[k] = True


@kernel
def draw_masses(clusters: Clusters, rng: Generator) -> None:
    """Draw them afresh, with no memory of the last."""
    for k in range(clusters.K):
        clusters.drawn[k] = False
        clusters.draw_mass(rng, k)
