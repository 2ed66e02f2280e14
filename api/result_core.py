"""The state of a `Fit`, and its summaries of the partition and of the number of clusters."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.arguments import check_count
from parsimix.summaries.clusters import counts
from parsimix.summaries.clusters.matching import Matching, place_undecided
from parsimix.summaries.clusters.point_partition import (
    expected_loss,
    number_by_size,
    point_partition,
)
from parsimix.summaries.clusters.similarity import similarity
from parsimix.summaries.draws import Draws

if TYPE_CHECKING:
    from parsimix.models.mixture import Mixture


class FitCore:
    """What a `Fit` can say from the sampled partitions alone."""

    mixture: "Mixture"
    _groups: dict[str, xr.Dataset]

    @cached_property
    def _draws(self) -> Draws:
        return Draws(self._groups, self.mixture.table.values)

    @cached_property
    def _labels(self) -> np.ndarray:
        incomplete = np.isnan(self.mixture.table.values).any(1)
        partitions = self._draws.partitions
        return place_undecided(partitions, point_partition(partitions), incomplete)

    @cached_property
    def _matching(self) -> Matching:
        return Matching.between(self._draws.partitions, self._labels)

    @cached_property
    def _prior_k(self) -> pd.Series:
        return self.mixture.partition.prior_k(self.mixture.shape[0])

    @property
    def _cluster_index(self) -> pd.Index:
        return pd.RangeIndex(self.n_clusters, name="cluster")

    @cached_property
    def labels(self) -> np.ndarray:
        """The partition of least expected variation of information, of shape (n_rows,).

        Clusters are numbered from the largest, 0, and every other summary uses these numbers.
        Rows torn between clusters go to their most probable one, and do not form a cluster.
        """
        return self._labels.copy()  # editing it must not change other summaries

    @property
    def n_clusters(self) -> int:
        """The number of clusters in `labels`."""
        return int(self._labels.max()) + 1

    def k_posterior(self, min_size: float = 1) -> pd.Series:
        """Give P(K = k), indexed by k, where K counts the occupied components of a draw.

        Parameters
        ----------
        min_size : int or float, default 1
            Count only components with at least this many rows or, if below 1, this share of them.
        """
        return counts.k_posterior(self._draws, min_size)

    def k_prior(self, min_size: float = 1) -> pd.Series:
        """Give the prior P(K = k) for this many rows, indexed by k.

        `min_size` (default 1) is as in `k_posterior`; any other value takes 1,024 simulations.
        """
        if min_size == 1:
            return self._prior_k.rename("prior").rename_axis("k")
        return counts.simulate_k_prior(self.mixture.partition, self.mixture.shape[0], min_size)

    def k_mode(self, min_size: float = 1) -> int:
        """Give the most probable K; `min_size` (default 1) is as in `k_posterior`."""
        return int(self.k_posterior(min_size).idxmax())

    def k_credible_set(self, prob: float = 0.9, min_size: float = 1) -> list[int]:
        """List the fewest values of K that hold probability `prob` (default 0.9).

        `min_size` (default 1) is as in `k_posterior`.
        """
        return counts.credible_set(self.k_posterior(min_size), prob)

    def k_table(self, min_size: float | None = None) -> pd.DataFrame:
        """Set the prior and posterior of K side by side, indexed by k.

        Parameters
        ----------
        min_size : int or float, optional
            The third column counts only components of this size, as in `k_posterior`. The default
            is 2% of the rows or a tenth of the mean cluster, whichever is less, and at least 2.
        """
        if min_size is None:
            min_size = counts.substantial_size(self._labels)
        return counts.k_table(self._draws, self.k_prior(), min_size)

    def partition(self, loss: str = "vi", max_clusters: int | None = None) -> np.ndarray:
        """Estimate the partition, as labels of shape (n_rows,) with 0 for the largest cluster.

        Parameters
        ----------
        loss : {"vi", "binder", "map"}, default "vi"
            "vi" minimises the expected variation of information; unlike `labels`, it may make a
            cluster of rows torn between others. "binder" minimises Binder's loss, which does so
            more. "map" is the stored draw of highest posterior density, counting occupied clusters
            only.
        max_clusters : int, optional
            Search only among partitions with at most this many clusters. Not for "map".
        """
        name = str(loss).lower()
        if name not in ("vi", "binder", "map"):
            raise ValueError(f"loss must be 'vi', 'binder' or 'map', not {loss!r}.")
        if max_clusters is not None:
            if name == "map":
                raise ValueError("max_clusters applies only to the losses 'vi' and 'binder'.")
            max_clusters = check_count("max_clusters", max_clusters, 1)
        if name == "map":
            return number_by_size(self._draws.most_probable_labels())
        return point_partition(self._draws.partitions, name, max_clusters)

    def expected_loss(self, labels: Any = None, loss: str = "vi") -> float:
        """Average a partition's distance to the sampled ones.

        Parameters
        ----------
        labels : array-like of shape (n_rows,), optional
            Any labels, such as known classes. The default is `labels`.
        loss : {"vi", "binder"}, default "vi"
            Variation of information in bits, or the share of pairs of rows in dispute.
        """
        labels = self._labels if labels is None else np.asarray(labels)
        n_rows = self.mixture.shape[0]
        if labels.shape != (n_rows,) or pd.isna(labels).any():
            raise ValueError(f"labels must hold one label for each of the {n_rows} rows.")
        return expected_loss(self._draws.partitions, labels, loss)

    def membership(self) -> pd.DataFrame:
        """Give each row's probability of each cluster, of shape (n_rows, n_clusters)."""
        probabilities = self._matching.membership(self._draws.partitions)
        return pd.DataFrame(
            probabilities, self.mixture.table.index, self._cluster_index, copy=False
        )

    def uncertainty(self) -> pd.Series:
        """Give each row's probability of not being in the cluster that `labels` names."""
        own = self.membership().to_numpy()[np.arange(len(self._labels)), self._labels]
        return pd.Series(1 - own, self.mixture.table.index, name="uncertainty")

    def similarity(self, rows: Any = None) -> np.ndarray:
        """Give the probability that two rows share a component, of shape (n_rows, n_rows).

        Parameters
        ----------
        rows : array-like of int or bool, or slice, optional
            Positions of the rows to compare; all by default. More than 16,000 are refused.
        """
        positions = np.arange(self.mixture.shape[0])
        try:
            positions = positions if rows is None else positions[rows].ravel()
        except IndexError as error:
            raise ValueError(f"rows must be positions or a mask of the rows: {error}") from error
        return similarity(self._draws.partitions, positions)
