"""Another number of clusters from the same draws, by Gaussian agglomeration."""

import numpy as np
import pandas as pd

from parsimix.models.groups.state import OUTLIERS
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.clusters.separation import features

_PRIOR_ROWS = 2.0  # of a typical piece's variances, so that a few rows have a volume too


def regroup(clustering: Clustering, k: int) -> np.ndarray:
    """Labels with `k` clusters: unions of the present ones, or parts of them. Outliers stay."""
    labels, table = clustering.labels, clustering.mixture.table
    inside = labels != OUTLIERS
    finer = k > clustering.n_clusters
    pieces = _pieces(clustering, inside, k) if finer else labels[inside]
    # Pieces are joined only within a parent.
    parents = np.zeros(pieces.max() + 1, np.int64)
    parents[pieces] = labels[inside] * finer
    rows = pd.DataFrame(features(table, np.flatnonzero(inside))[0])
    rows = rows.fillna(rows.groupby(pieces).transform("mean")).fillna(0.0).to_numpy()
    diagonal = clustering.mixture.family.diagonal or bool(table.answers)  # indicators are collinear
    joined = _agglomerate(rows, pieces, parents, k, diagonal)
    regrouped = labels.copy()
    regrouped[inside] = joined[pieces]
    return clustering.in_order_of_size(regrouped)


def _pieces(clustering: Clustering, inside: np.ndarray, k: int) -> np.ndarray:
    """Cut the clusters along the components' partition or, if that gives too few, a draw's."""
    draws, labels = clustering.draws, clustering.labels[inside]
    sizes = draws.partitions.overlaps(np.where(inside, 0, 1))[..., 0]
    kth_largest = np.sort(sizes, axis=1)[:, ::-1][:, min(k, sizes.shape[1]) - 1]
    for components in (clustering.components, draws.labels[kth_largest.argmax()]):
        components = pd.factorize(components[inside])[0]
        shared = pd.crosstab(components, labels).to_numpy()
        # A row whose component lies mostly in another cluster joins its own cluster's largest.
        at_home = shared.argmax(1)[components] == labels
        components = np.where(at_home, components, shared.argmax(0)[labels])
        pieces = pd.factorize(components * shared.shape[1] + labels)[0]
        if pieces.max() + 1 >= k:
            return pieces
    raise ValueError(
        f"The draws do not divide the rows into {k:,} clusters. Ask for fewer, or fit again with "
        f"partition=px.FiniteMixture({k})."
    )


def _agglomerate(
    rows: np.ndarray, pieces: np.ndarray, parents: np.ndarray, k: int, diagonal: bool
) -> np.ndarray:
    """Join the two pieces that lose least Gaussian likelihood, until `k` are left."""
    sizes, d = np.bincount(pieces).astype(float), rows.shape[1]
    means = pd.DataFrame(rows).groupby(pieces).mean().to_numpy(copy=True)
    gaps = rows - means[pieces]

    def squares(gaps: np.ndarray) -> np.ndarray:
        return (gaps**2).sum(-2) if diagonal else gaps.mT @ gaps

    scatters = np.array([squares(gaps[pieces == piece]) for piece in range(len(sizes))])
    prior = _PRIOR_ROWS * np.maximum((gaps**2).mean(0), 1e-12) * (1 if diagonal else np.eye(d))

    def cost(size: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        logs = (
            np.log(scatter + prior).sum(-1) if diagonal else np.linalg.slogdet(scatter + prior)[1]
        )
        return size * (logs - d * np.log(size + _PRIOR_ROWS))

    def unions(a: int) -> np.ndarray:
        weights = np.sqrt(sizes[a] * sizes / (sizes[a] + sizes))
        return scatters[a] + scatters + squares(((means - means[a]) * weights[:, None])[:, None])

    def losses_with(a: int) -> np.ndarray:
        own, allowed = cost(sizes, scatters), (parents == parents[a]) & (group_of == everyone)
        losses = cost(sizes[a] + sizes, unions(a)) - own - own[a]
        return np.where(allowed & (everyone != a), losses, np.inf)

    everyone, group_of = np.arange(len(sizes)), np.arange(len(sizes))
    losses = np.array([losses_with(a) for a in range(len(sizes))])
    for _ in range(len(sizes) - k):
        a, b = divmod(int(losses.argmin()), len(sizes))
        scatters[a] = unions(a)[b]
        means[a] = np.average(means[[a, b]], axis=0, weights=sizes[[a, b]])
        sizes[a] += sizes[b]
        group_of[group_of == b] = a
        losses[b] = losses[:, b] = np.inf
        losses[a] = losses[:, a] = losses_with(a)
    return group_of
