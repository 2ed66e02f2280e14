"""A mixture's draws, read against one labelling of the rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.models.groups.grouping import count_clusters
from parsimix.models.groups.state import OUTLIERS
from parsimix.models.layout import lay_out, variables_of
from parsimix.models.mixture import Mixture
from parsimix.samplers.numbering import number_by_size
from parsimix.summaries.clusters.counts import frequencies
from parsimix.summaries.clusters.groups import SampledClusters, group_draws
from parsimix.summaries.clusters.matching import Matching, place_undecided
from parsimix.summaries.clusters.parameters import ClusterParameters
from parsimix.summaries.clusters.partitions import Partitions
from parsimix.summaries.clusters.point_partition import point_partition
from parsimix.summaries.diagnostics import agreed_clusters, diagnose
from parsimix.summaries.draws import Draws, check_trace
from parsimix.summaries.predictive import Predictive
from parsimix.summaries.verdict import Verdict
from parsimix.tables.table import first_copies

_LARGE = ("draws", "sampled", "matching", "parameters", "predictive")


class Clustering:
    """Every summary of clusters follows `labels`, so other labels regroup all of them at once.

    There is one for each modelled row, from 0 or `OUTLIERS`; by default they sum up the draws. Each
    summary is computed when first asked for.
    """

    def __init__(
        self, mixture: Mixture, groups: dict[str, xr.Dataset], labels: np.ndarray | None = None
    ) -> None:
        groups = check_trace(groups, mixture.shape)
        self.mixture, self.groups = mixture, lay_out(variables_of(groups), groups)
        if labels is not None:
            self.labels = labels

    def with_counts(self) -> Clustering:
        """The same with its clusters in the trace, if every draw's can be worked out."""
        k = self.groups["posterior"]["K"]
        if not self.draws.has_parameters or len(self.draws) < k.size:
            return self
        found = {"n_clusters": k}
        if self.is_grouped:
            cluster_of = group_draws(self.draws, self.mixture).reshape(*k.shape, -1)
            found["n_clusters"] = k.copy(data=count_clusters(cluster_of))
            found["cluster_of"] = xr.DataArray(cluster_of, k.coords, (*k.dims, "component"))
        return Clustering(self.mixture, lay_out(found | variables_of(self.groups), self.groups))

    @cached_property
    def draws(self) -> Draws:
        return Draws(self.groups, self.mixture.table.values)

    @cached_property
    def checks(self) -> Verdict:
        """The verdict, without the clusters that it names, for which the labels are needed."""
        return diagnose(self.groups)

    @cached_property
    def verdict(self) -> Verdict:
        verdict = self.checks
        if not self.draws.has_partitions:
            return verdict
        if verdict.converged:
            return replace(verdict, agreed=list(range(self.n_clusters)))
        return replace(
            verdict, agreed=agreed_clusters(self.partitions, self.labels, verdict.chains)
        )

    @cached_property
    def prior_k(self) -> pd.Series:
        """It is empty if the model is unknown."""
        if self.mixture.by_hand:
            return pd.Series([], pd.Index([], dtype=int), float)
        return self.mixture.partition.prior_k(self.mixture.shape[0])

    @property
    def is_grouped(self) -> bool:
        """Whether a draw's clusters may differ from its components."""
        return (self.mixture.merge or self.mixture.outliers) and self.draws.has_parameters

    @cached_property
    def sampled(self) -> SampledClusters:
        return SampledClusters.of(self.draws, self.mixture)

    @property
    def partitions(self) -> Partitions:
        """The clusters of each draw."""
        return self.sampled.partitions if self.is_grouped else self.draws.partitions

    @property
    def counts(self) -> np.ndarray:
        """The number of clusters in each draw."""
        posterior = self.groups["posterior"]
        if "n_clusters" in posterior:
            return posterior["n_clusters"].values.ravel()
        return self.sampled.counts if self.is_grouped else posterior["K"].values.ravel()

    @property
    def count_posterior(self) -> pd.Series:
        return frequencies(self.counts).rename("posterior").rename_axis("n_clusters")

    @cached_property
    def components(self) -> np.ndarray:
        """The partition that sums up the draws' components."""
        partitions, incomplete = self.draws.partitions, np.isnan(self.draws.values).any(1)
        return place_undecided(partitions, point_partition(partitions), incomplete)

    @cached_property
    def labels(self) -> np.ndarray:
        if not self.is_grouped:
            return self.in_order_of_size(self.components)
        likeliest = int(self.count_posterior.idxmax())
        return self.in_order_of_size(self.sampled.labels(self.draws.partitions, likeliest))

    def in_order_of_size(self, labels: np.ndarray) -> np.ndarray:
        """Renumber clusters from the largest, counting every copy of a row."""
        distinct_row = self.mixture.table.distinct_row
        if distinct_row is None:
            return number_by_size(labels)
        return number_by_size(labels[distinct_row])[first_copies(distinct_row)]

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def matching(self) -> Matching:
        return Matching.between(self.draws.partitions, self.labels)

    @cached_property
    def parameters(self) -> ClusterParameters:
        return ClusterParameters(self.draws, self.matching.of_first(self.n_clusters), self.mixture)

    @cached_property
    def predictive(self) -> Predictive:
        return Predictive(self.draws, self.matching, self.n_clusters)

    def membership(self) -> pd.DataFrame:
        """For each input row; the outliers, if there are any, have the last column."""
        table = self.mixture.table
        shares = table.for_each_row(self.matching.membership(self.draws.partitions))
        names = pd.Index([*range(self.n_clusters), OUTLIERS][: shares.shape[1]], name="cluster")
        return pd.DataFrame(shares, table.index, names, copy=False)

    def uncertainty(self) -> np.ndarray:
        """Each modelled row's probability of not being where `labels` puts it."""
        shares = self.matching.membership(self.draws.partitions)
        return 1 - shares[np.arange(len(shares)), self.labels]

    def table(self) -> pd.DataFrame:
        """Each cluster's size, support, weight and means, and the user's scalars."""
        labels = self.mixture.table.for_each_row(self.labels)
        distinct = Matching.between(self.partitions, self.labels).distinct[:, : self.n_clusters]
        table = {"size": np.bincount(labels[labels >= 0]), "support": distinct.mean(0)}
        if self.draws.has_parameters:
            table["weight"] = self.parameters.weights.mean(0)
            means = zip(self.mixture.table.columns, self.parameters.means.mean(0).T, strict=True)
            table |= {f"mean {name}": values for name, values in means}
            own = self.parameters.own.items()
            named = ((name + "_value" * (name in table), each) for name, each in own)
            table |= {name: each.values.mean((0, 1)) for name, each in named if each.ndim == 3}
        return pd.DataFrame(table).rename_axis("cluster")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _LARGE}
