"""The clusters of every draw, and the labels that sum them up."""

from dataclasses import dataclass, replace

import numpy as np

from parsimix.models.groups.grouping import Grouping, count_clusters
from parsimix.models.groups.state import OUTLIERS
from parsimix.models.mixture import Mixture
from parsimix.models.variables import label_dtype
from parsimix.numerics.stacks import Gaussians
from parsimix.samplers.numbering import number_by_size
from parsimix.summaries.clusters.matching import Matching
from parsimix.summaries.clusters.partitions import Partitions
from parsimix.summaries.clusters.point_partition import expected_loss, point_partition
from parsimix.summaries.draws import Draws, spread_out

_CANDIDATES = 16  # draws that compete to be the typical one
_JUDGES, _JUDGED_ROWS = 64, 2000  # the draws and rows that they are compared on
_REFINEMENTS = 2  # the first sheds what only the typical draw holds, and the second settles
_BATCH_CELLS = 2**22  # of covariances, gathered at once


def group_draws(draws: Draws, mixture: Mixture) -> np.ndarray:
    """The variable ``cluster_of`` (draw, slot), for a trace that lacks it."""
    components, grouping = draws.partitions, Grouping(mixture)
    sizes = components.overlaps(np.zeros(len(draws.values), np.int64))[..., 0]
    (n_draws, width), d, unit = sizes.shape, mixture.shape[1], mixture.scale
    cluster_of = np.full((n_draws, draws.n_slots), OUTLIERS, label_dtype(draws.n_slots))
    each = d * (1 + mixture.family.rank if draws.diagonal or mixture.family.low_rank else d)
    step = max(1, _BATCH_CELLS // (width * each + 1))
    for first in range(0, n_draws, step):
        draw, component = np.nonzero(sizes[first : first + step])
        draw += first
        slots = components.slots[draw, component]
        (means, spreads, loadings), rates = draws.stack(draw, slots)
        if mixture.family.diagonal and spreads.ndim == 3:
            spreads = np.diagonal(spreads, axis1=1, axis2=2)
        gaussians = Gaussians(
            (means - mixture.center) / unit,
            spreads / (unit**2 if spreads.ndim == 2 else np.outer(unit, unit)),
            None if loadings is None else loadings / unit[:, None],
        )
        starts = np.flatnonzero(component == 0)
        for start, stop in zip(starts, [*starts[1:], len(draw)], strict=True):
            s, own = draw[start], np.arange(start, stop)
            classes = grouping.classes(draws.labels[s], mixture.table.codes, draws.n_slots)
            discrete = rates and rates.take(own), None if classes is None else classes[slots[own]]
            groups = grouping.group_gaussians(sizes[s, : len(own)], gaussians.take(own), *discrete)
            cluster_of[s, slots[own]] = np.where(groups == OUTLIERS, OUTLIERS, slots[own][groups])
    return cluster_of


@dataclass(frozen=True)
class SampledClusters:
    """Each draw's components, gathered into clusters and outliers."""

    partitions: Partitions  # in which a draw's outliers are together
    outlier_code: int  # theirs
    counts: np.ndarray  # (draw,): the clusters

    @classmethod
    def of(cls, draws: Draws, components: Partitions) -> SampledClusters:
        """`components` are those of `draws`, for any rows."""
        mixture, stored = draws.mixture, draws.cluster_of
        cluster_of = group_draws(draws, mixture) if stored is None else stored
        (n_draws, width), draw = components.slots.shape, np.arange(len(draws))[:, None]
        rank_of_slot = np.zeros(cluster_of.shape, np.int64)
        present = np.nonzero(components.slots >= 0)
        rank_of_slot[present[0], components.slots[present]] = present[1]
        heads = cluster_of[draw, components.slots]
        group_of = np.where(heads == OUTLIERS, width, rank_of_slot[draw, heads])
        codes = group_of.astype(np.min_scalar_type(width))[draw[:, 0], components.codes]
        slots = np.broadcast_to(np.arange(width + 1), (n_draws, width + 1))
        return cls(replace(components, codes=codes, slots=slots), width, count_clusters(cluster_of))

    def typical(self, n_clusters: int) -> np.ndarray:
        """The labels of the draw with `n_clusters` that agrees best with the others."""
        codes, atom_of_row = self.partitions.codes, self.partitions.atom_of_row
        misses = abs(self.counts - n_clusters)
        alike = np.flatnonzero(misses == misses.min())
        atoms = atom_of_row[np.random.default_rng(0).permutation(len(atom_of_row))[:_JUDGED_ROWS]]
        judges = Partitions.from_labels(
            codes[np.ix_(atoms, spread_out(len(self.counts), _JUDGES))].T
        )
        typical = min(
            alike[spread_out(len(alike), _CANDIDATES)],
            key=lambda draw: expected_loss(judges, codes[atoms, draw], "binder"),
        )
        labels = codes[atom_of_row, typical].astype(np.int64)
        return np.where(labels == self.outlier_code, OUTLIERS, labels)

    def consensus(self) -> np.ndarray:
        """The labels of least expected variation of information."""
        return point_partition(self.partitions)

    def refined(self, start: np.ndarray, components: Partitions) -> np.ndarray:
        """Give each row its most probable cluster among those of `start`."""
        strays = (self.partitions.codes == self.outlier_code).mean(1) > 0.5
        labels = start = number_by_size(
            np.where(strays[self.partitions.atom_of_row], OUTLIERS, start)
        )
        for _ in range(_REFINEMENTS):
            if labels.max() >= 0:
                likeliest = Matching.between(components, labels).membership(components).argmax(1)
                labels = number_by_size(np.where(likeliest > labels.max(), OUTLIERS, likeliest))
        return labels if labels.max() >= 0 else np.maximum(start, 0)
