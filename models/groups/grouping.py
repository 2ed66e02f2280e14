"""From one draw's components to its clusters. It reads the draw, and has no effect on sampling."""

import math

import numpy as np
from numpy import ndarray

from parsimix.models.components.discrete import Rates
from parsimix.models.groups.axes import Projection, project_factors, project_matrices
from parsimix.models.groups.contrast import are_distinct, distance
from parsimix.models.groups.outliers import mark_background, mark_strays
from parsimix.models.groups.state import Groups
from parsimix.models.mixture import Mixture
from parsimix.numerics import entry, kernel
from parsimix.numerics.stacks import Gaussians, roots_of

_MOST_WHOLE_COLUMNS = 40  # above which full matrices are judged on a projection


class Grouping:
    """Groups the draws of one mixture, one at a time. Threads must not share one."""

    def __init__(self, mixture: Mixture) -> None:
        self.merge, self.outliers, trees = mixture.merge, mixture.outliers, mixture.trees
        self.log_volume = float(np.log(mixture.table.extent / mixture.scale).sum())
        self.first_rate = trees.first_rate[: trees.n_answers + 1] if trees else np.zeros(1, int)
        self.has_classes = mixture.table.input_known is not None
        self.capacity, self.d = 0, -1

    def classes(self, labels: ndarray, codes: ndarray, count: int) -> ndarray | None:
        """The known label in each of `count` components, or -1, given the rows' `codes`."""
        if not self.has_classes:
            return None
        found, known = np.full(count, -1), np.flatnonzero(codes[: len(labels), -1] >= 0)
        found[labels[known]] = codes[known, -1]
        return found

    def group(
        self,
        sizes: ndarray,
        means: ndarray,
        roots: ndarray,
        rates: Rates | None = None,
        classes: ndarray | None = None,
    ) -> ndarray:
        """For each standardised component, the one that stands for its cluster, or `OUTLIERS`."""
        count = len(sizes)
        if roots.shape[2] > _MOST_WHOLE_COLUMNS:
            seen = project_matrices(sizes / sizes.sum(), means[:count], roots[:count])
        else:
            seen = Projection(means, roots, self.log_volume)
        return self._group(sizes, seen, rates, classes)

    def group_gaussians(
        self, sizes: ndarray, gaussians: Gaussians, rates: Rates | None, classes: ndarray | None
    ) -> ndarray:
        """The same for a stack."""
        if gaussians.loadings is None:
            return self.group(sizes, gaussians.means, roots_of(gaussians.spreads), rates, classes)
        return self._group(sizes, project_factors(sizes / sizes.sum(), gaussians), rates, classes)

    def _group(
        self, sizes: ndarray, seen: Projection, rates: Rates | None, classes: ndarray | None
    ) -> ndarray:
        count, (_, d, width), n_rates = len(sizes), seen.roots.shape, self.first_rate[-1]
        if count > self.capacity or d != self.d:
            self.capacity, self.d = count + 4, d
            lengths = {"K": self.capacity, "d": d, "width": width, "rates": n_rates}
            self._groups = Groups(lengths, first_rate=self.first_rate)
        g = self._groups
        g.classes[:count] = -1 if classes is None else classes
        if rates is not None:
            g.component_rates[:count] = np.stack(rates.moments(), axis=1)[..., :n_rates]
            g.contrasts[:count] = rates.contrasts()
        _group(g, sizes, seen.means, seen.roots, self.merge, self.outliers, seen.log_volume)
        return g.group_of[:count].copy()


def grouping_of(mixture: Mixture) -> Grouping | None:
    """None if each component is a cluster."""
    return Grouping(mixture) if mixture.is_grouped else None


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
    if outliers and len(g.gap):
        mark_background(g, log_volume)
    for b in range(g.count):
        for a in range(b if g.classes[b] >= 0 else 0):
            if g.classes[a] == g.classes[b] and g.sizes[a] > 0 and g.sizes[b] > 0:
                g.join(a, b)
    if merge:
        _merge(g)
    if outliers:
        mark_strays(g, log_volume)
