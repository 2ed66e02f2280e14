"""From one draw's components to its clusters. It reads the draw, and has no effect on sampling."""

import math

import numpy as np
from numpy import ndarray

from parsimix.models.groups.contrast import are_distinct, distance
from parsimix.models.groups.outliers import mark_background, mark_strays
from parsimix.models.groups.state import Groups
from parsimix.models.mixture import Mixture
from parsimix.numerics import entry, kernel


class Grouping:
    """Groups the draws of one mixture, one at a time. Threads must not share one."""

    def __init__(self, mixture: Mixture) -> None:
        self.merge, self.outliers = mixture.merge, mixture.outliers
        self.log_volume = float(np.log(mixture.table.extent / mixture.scale).sum())
        self.capacity = 0

    def group(self, sizes: ndarray, means: ndarray, roots: ndarray) -> ndarray:
        """For each standardised component, the one that stands for its cluster, or `OUTLIERS`."""
        if len(sizes) > self.capacity:
            self.capacity, (_, d, width) = len(sizes) + 4, roots.shape
            self._groups = Groups({"K": self.capacity, "d": d, "width": width})
        _group(self._groups, sizes, means, roots, self.merge, self.outliers, self.log_volume)
        return self._groups.group_of[: len(sizes)].copy()


def grouping_of(mixture: Mixture) -> Grouping | None:
    """None if each component is a cluster."""
    return Grouping(mixture) if mixture.merge or mixture.outliers else None


def count_clusters(cluster_of: ndarray) -> ndarray:
    """The clusters in each draw of (..., components): the components that stand for themselves."""
    return (cluster_of == np.arange(cluster_of.shape[-1])).sum(-1)


@kernel
def _find_nearest(g: Groups, a: int) -> None:
    g.nearest[a] = a
    for b in range(g.count):
        if g.distances[a, b] < g.distances[a, g.nearest[a]]:
            g.nearest[a] = b


@kernel
def _merge(g: Groups) -> None:
    """Join the closest two groups that are not distinct, until all are."""
    n = weighted_logs = 0.0
    for a in range(g.count):
        size = g.component_sizes[a]
        n, weighted_logs = n + size, weighted_logs + size * math.log(size)
        g.distances[a, a] = math.inf
        for b in range(a):
            present = g.sizes[a] > 0 and g.sizes[b] > 0
            g.distances[a, b] = g.distances[b, a] = distance(g, a, b) if present else math.inf
    effective_count = n * math.exp(-weighted_logs / n)
    tiling = math.sqrt(max(effective_count / 2, 1.0))
    for a in range(g.count):
        _find_nearest(g, a)
    while True:
        a = 0
        for k in range(g.count):
            a = k if g.distances[k, g.nearest[k]] < g.distances[a, g.nearest[a]] else a
        b = g.nearest[a]
        if a == b:
            return
        g.distances[a, b] = g.distances[b, a] = math.inf
        joined = not are_distinct(g, a, b, tiling)
        if joined:
            g.join(a, b)
            for k in range(g.count):
                g.distances[b, k] = g.distances[k, b] = math.inf
                if k != a and g.sizes[k] > 0:
                    g.distances[a, k] = g.distances[k, a] = distance(g, a, k)
        for k in range(g.count):
            if k in (a, b) or (joined and g.nearest[k] in (a, b)):
                _find_nearest(g, k)


@entry
def _group(
    g: Groups,
    sizes: ndarray,
    means: ndarray,
    roots: ndarray,
    merge: bool,
    outliers: bool,
    log_volume: float,
) -> None:
    g.start(sizes, means, roots)
    if outliers:
        mark_background(g, log_volume)
    if merge:
        _merge(g)
    if outliers:
        mark_strays(g, log_volume)
