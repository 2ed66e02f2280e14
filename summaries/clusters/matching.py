"""How the components of each draw correspond to the clusters of the point partition."""

from dataclasses import dataclass

import numpy as np

from parsimix.samplers.numbering import number_by_size
from parsimix.summaries.clusters.partitions import Partitions

# Well below one half, near which the loss itself starts to keep a real cluster.
_FEW = 0.25
_STRAYS = 4  # so few rows would give no mean or covariance of their own


@dataclass(frozen=True)
class Matching:
    """Links between components and clusters, made through the rows that they share.

    Each component is linked to the cluster that supplies most of its rows, and each cluster to
    the component that holds most of its rows. So a draw may split a cluster among components, or
    cover several clusters with one component; they then share it in proportion to their rows.

    Attributes
    ----------
    shares : ndarray of shape (n_draws, max_components, n_clusters)
        Each cluster's share of each component. Sums to 1 over clusters, or to 0 for padding.
    parameter_shares : ndarray of that shape
        The same, without a few rows that strayed into another cluster's component. Incomplete rows
        beside an outlier would otherwise lend its mean to their own cluster.
    main : ndarray of shape (n_draws, n_clusters)
        The component that holds most of each cluster's rows.
    distinct : ndarray of shape (n_draws, n_clusters)
        Whether the cluster in turn supplies most of that component's rows.
    """

    shares: np.ndarray
    parameter_shares: np.ndarray
    main: np.ndarray
    distinct: np.ndarray

    @classmethod
    def between(cls, partitions: Partitions, labels: np.ndarray) -> Matching:
        """Match every draw to `labels`, of shape (n_rows,). Outliers are as one more cluster."""
        counts = partitions.overlaps(np.where(labels < 0, labels.max() + 1, labels))
        # A tie goes to the cluster with more of these rows, however the clusters are numbered.
        order = np.arange(counts.shape[2])
        order[number_by_size(labels)[labels >= 0]] = labels[labels >= 0]
        main, supplier = counts.argmax(1), order[counts[..., order].argmax(2)]
        supplies = supplier[:, :, None] == np.arange(counts.shape[2])
        holds = main[:, None, :] == np.arange(counts.shape[1])[:, None]
        linked = counts * (supplies | holds)
        strays = holds.any(2, keepdims=True) & ~holds & (counts <= _STRAYS)
        shares, parameter_shares = (
            rows / np.maximum(rows.sum(2, keepdims=True), 1) for rows in (linked, linked * ~strays)
        )
        return cls(shares, parameter_shares, main, (supplies & holds).any(1))

    def of_first(self, n_clusters: int) -> Matching:
        """The same without the outliers."""
        return Matching(*(links[..., :n_clusters] for links in vars(self).values()))

    def membership(self, partitions: Partitions) -> np.ndarray:
        """Average each row's shares over the draws, giving shape (n_rows, n_clusters)."""
        total = np.zeros((len(partitions.codes), self.shares.shape[2]))
        for draw, shares in enumerate(self.shares):
            total += shares.take(partitions.codes[:, draw], axis=0)
        return (total / total.sum(1, keepdims=True))[partitions.atom_of_row]


def place_undecided(
    partitions: Partitions, labels: np.ndarray, incomplete: np.ndarray
) -> np.ndarray:
    """Move to their most probable cluster the rows that variation of information cannot place.

    That loss makes a cluster of rows torn between others, even if hardly any draw does. Such rows
    are improbable in their own cluster. Rows marked `incomplete` are often torn, and always move.
    """
    matching = Matching.between(partitions, labels)
    membership = matching.membership(partitions)
    # A cluster that few draws hold keeps only the rows that are more likely in it than not.
    membership[(matching.distinct.mean(0) < _FEW) & (membership < 0.5)] = 0
    undecided = incomplete | (membership[np.arange(len(labels)), labels] < _FEW)
    return number_by_size(np.where(undecided, membership.argmax(1), labels))
