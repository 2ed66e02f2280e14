"""A mixture's draws, read against one labelling of the rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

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

_LARGE = ("draws", "sampled", "matching", "parameters", "predictive", "input_components")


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
        return Draws(self.groups, self.mixture)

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
        return self.mixture.is_grouped and self.draws.has_parameters

    @cached_property
    def sampled(self) -> SampledClusters:
        return SampledClusters.of(self.draws, self.draws.partitions)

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
        width = len(self.mixture.table.names)
        partitions, incomplete = (
            self.draws.partitions,
            np.isnan(self.mixture.table.cells[:, :width]).any(1),
        )
        return place_undecided(partitions, point_partition(partitions), incomplete)

    @cached_property
    def labels(self) -> np.ndarray:
        if not self.is_grouped:
            return self.in_order_of_size(self.components)
        # A consensus joins groups that overlap, however surely there are two. Among many columns
        # none do, and any one draw keeps the accidents of its chain.
        if self.mixture.family.low_rank:
            start = self.sampled.consensus()
        else:
            start = self.sampled.typical(int(self.count_posterior.idxmax()))
        labels = self.sampled.refined(start, self.draws.partitions)
        return self.in_order_of_size(self._as_known(labels))

    def _as_known(self, labels: np.ndarray) -> np.ndarray:
        """Give each known class a cluster, as every draw does; a summary of them may not."""
        if self.mixture.table.input_known is None:
            return labels
        known = self.mixture.table.codes[:, -1]
        rows = np.flatnonzero(known >= 0)
        classes = pd.factorize(known[rows])[0]
        shared = np.zeros((classes.max(initial=0) + 1, labels.max() + 2 + len(set(classes))))
        np.add.at(shared, (classes, labels[rows]), labels[rows] >= 0)
        labels[rows] = linear_sum_assignment(shared[:, :-1], maximize=True)[1][classes]
        return labels

    def in_order_of_size(self, labels: np.ndarray) -> np.ndarray:
        """Renumber clusters from the largest, counting every copy of a row."""
        table = self.mixture.table
        if table.distinct_row is None or table.is_weighted:
            return number_by_size(labels)
        return table.modelled(number_by_size(labels[table.distinct_row]))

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

    # For each row of the input. Those that weights have left out are placed as new rows would be.

    @cached_property
    def _left_out_shares(self) -> np.ndarray:
        table, width = self.mixture.table, self.n_clusters + (self.labels.min() < 0)
        if not len(table.left_out):
            return np.empty((0, width))
        return softmax(self.predictive.log_joint(table.records_left_out)[:, :width], axis=1)

    @property
    def input_labels(self) -> np.ndarray:
        likeliest = self._left_out_shares.argmax(axis=1)
        others = np.where(likeliest < self.n_clusters, likeliest, OUTLIERS)
        return self.mixture.table.for_each_row(self.labels, others)

    @cached_property
    def input_components(self) -> Partitions:
        """The components of each draw."""
        table, own = self.mixture.table, self.draws.partitions
        atoms = table.for_each_row(own.atom_of_row, len(own.codes) + np.arange(len(table.left_out)))
        if len(table.left_out):
            pairs = zip(own.slots, self.draws.left_out_labels, strict=True)
            codes = np.transpose([(slots == labels[:, None]).argmax(1) for slots, labels in pairs])
            own = replace(
                own, codes=np.vstack([own.codes, codes], dtype=own.codes.dtype, casting="unsafe")
            )
        return replace(own, atom_of_row=atoms)

    @property
    def input_partitions(self) -> Partitions:
        """The clusters of each draw."""
        if not self.is_grouped:
            return self.input_components
        return SampledClusters.of(self.draws, self.input_components).partitions

    def for_input(self, components: np.ndarray) -> np.ndarray:
        """Extend a partition into `components` of the modelled rows."""
        table, others = self.mixture.table, 0
        if len(table.left_out):
            matching = Matching.between(self.draws.partitions, components)
            others = matching.membership(self.input_components)[table.left_out].argmax(axis=1)
        return table.for_each_row(components, others)

    def membership(self) -> pd.DataFrame:
        """The outliers, if there are any, have the last column."""
        table, modelled = self.mixture.table, self.matching.membership(self.draws.partitions)
        shares = table.for_each_row(modelled, self._left_out_shares)
        names = pd.Index([*range(self.n_clusters), OUTLIERS][: shares.shape[1]], name="cluster")
        return pd.DataFrame(shares, table.index, names, copy=False)

    def uncertainty(self) -> np.ndarray:
        """Each row's probability of not being where its label puts it."""
        shares = self.membership().to_numpy()
        return 1 - shares[np.arange(len(shares)), self.input_labels]

    def table(self) -> pd.DataFrame:
        """Each cluster's size, support, weight and typical values, and the user's scalars."""
        labels, count, data = self.input_labels, self.n_clusters, self.mixture.table
        distinct = Matching.between(self.partitions, self.labels).distinct[:, :count]
        sizes = np.bincount(labels[labels >= 0], minlength=count)
        table: dict[str, Any] = {"size": sizes, "support": distinct.mean(0)}
        if self.draws.has_parameters:
            table["weight"] = self.parameters.weights.mean(0)
            table |= dict(self.parameters.typical.values())
            own = self.parameters.own.items()
            named = ((name + "_value" * (name in table), each) for name, each in own)
            table |= {name: each.values.mean((0, 1)) for name, each in named if each.ndim == 3}
        if data.input_known is not None:
            known = pd.Series(data.codes[:, -1]).groupby(self.labels).agg(lambda x: x.mode().min())
            table["known"] = data.discrete[-1].decode(known.reindex(range(count)).to_numpy())
        return pd.DataFrame(table).rename_axis("cluster")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _LARGE}
