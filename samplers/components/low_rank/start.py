"""First loadings and partitions. Nothing here is an exact move."""

from functools import cache
from itertools import combinations

import numpy as np
from numpy import ndarray
from scipy.cluster.hierarchy import fcluster, ward
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform
from scipy.special import gammaln

from parsimix.models.components.low_rank import (
    factor_gains,
    fit_factors,
    fit_loadings,
    principal_axes,
)
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.components.low_rank.state import LowRankState

_LOOK_AHEAD = 3  # joins that may lose, in case a later one gains more
_NEIGHBOURS = 3  # of each cluster, which it may be joined to
_NEAREST_ROWS, _SMOOTHINGS = 15, 3  # so that a row feels a few dozen others


def _squared_distances(rows: ndarray) -> ndarray:
    distances = rows @ rows.T
    lengths = distances.diagonal().copy()
    distances *= -2
    distances += lengths
    distances += lengths[:, None]
    return distances.clip(0, out=distances)


def tiles(rows: ndarray, count: int, rng: np.random.Generator) -> ndarray:
    """Labels of `count` parts that seldom straddle groups, since no later move would cut one.

    Rows are averaged with their mutual neighbours, which quiets the noise of many columns and
    leaves far rows alone, and then joined by Ward's method. Columns count at random, so that
    chains start apart.
    """
    n, d = rows.shape
    if count == 1:
        return np.zeros(n, int)
    rows, most = rows * rng.exponential(size=d) ** 0.5, min(_NEAREST_ROWS, n // count)
    nearest = _squared_distances(rows).argpartition(most, axis=1)[:, : most + 1].ravel()
    links = csr_array((np.ones(len(nearest)), nearest, np.arange(n + 1) * (most + 1)), (n, n))
    links = links * links.T
    for _ in range(_SMOOTHINGS):
        rows = (rows + links @ rows) / (1 + links.sum(axis=1)[:, None])
    tree = ward(squareform(_squared_distances(rows), checks=False) ** 0.5)
    return fcluster(tree, count, "maxclust_monocrit", monocrit=np.arange(n - 1.0)) - 1


def _gaps(rows: ndarray, labels: ndarray) -> ndarray:
    members = labels == np.arange(labels.max() + 1)[:, None]
    return rows - (members @ rows / members.sum(axis=1)[:, None])[labels]


def guess(g: LowRankState, clusters: Clusters) -> None:
    """Start from the principal axes of the rows within their clusters."""
    labels, rank = clusters.labels[: clusters.data.n], g.loadings.shape[1]
    gaps = _gaps(clusters.data.to_rows(), labels)
    noise, shared = fit_factors(gaps, rank)
    g.noise[:], g.prior.spread[:], g.stale = noise, noise, clusters.K if g.own else 1
    for s in range(g.stale):
        loadings = fit_loadings(gaps[labels == s] / np.sqrt(noise), rank) if g.own else shared
        g.loadings[s, :, : g.d] = loadings
        g.strengths[s] = (loadings**2).mean(axis=1) + g.strength_scale


def agglomerate(g: LowRankState, clusters: Clusters, fewest: int) -> ndarray:
    """Labels that join the clusters two by two, where the bound on the evidence is then greatest.

    It stands in for the merges that clusters with loadings of their own cannot make.
    """
    white = (clusters.data.to_rows() - g.prior.mean) / np.sqrt(g.noise)
    labels, rank, kappa = clusters.labels[: len(white)], g.loadings.shape[1], g.prior.kappa

    @cache
    def examine(parts: frozenset[int]) -> tuple[float, ndarray]:
        """The bound for the union of these clusters, and its mean."""
        rows = white[np.isin(labels, list(parts))]
        (n, d), mean = rows.shape, rows.mean(axis=0)
        rows = rows - (1 - np.sqrt(kappa / (kappa + n))) * mean
        total = factor_gains(principal_axes(rows, rank)[0], n, d).sum() - (rows**2).sum() / 2
        return total + d / 2 * np.log(kappa / (kappa + n)) + gammaln(n), mean

    groups = best = [frozenset([k]) for k in range(clusters.K)]
    gained = most = 0.0
    while len(groups) > max(fewest, len(best) - _LOOK_AHEAD):
        means = np.array([examine(group)[1] for group in groups])
        distances = (means**2).sum(axis=1) - 2 * means @ means.T
        near = distances.argsort(axis=1).argsort(axis=1) <= _NEIGHBOURS
        gains = {
            (a, b): examine(a | b)[0] - examine(a)[0] - examine(b)[0]
            for (i, a), (j, b) in combinations(enumerate(groups), 2)
            if near[i, j] or near[j, i]
        }
        a, b = max(gains, key=gains.__getitem__)
        groups, gained = [g for g in groups if g not in (a, b)] + [a | b], gained + gains[a, b]
        if gained > most:
            best, most = groups, gained
    group_of = {k: number for number, group in enumerate(best) for k in group}
    return np.array([group_of[k] for k in range(clusters.K)])[labels]
