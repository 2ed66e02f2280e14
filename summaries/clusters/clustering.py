"""A mixture's draws, read against one labelling of the rows."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.models.layout import lay_out, variables_of
from parsimix.models.mixture import Mixture
from parsimix.summaries.clusters.matching import Matching, place_undecided
from parsimix.summaries.clusters.parameters import ClusterParameters
from parsimix.summaries.clusters.point_partition import point_partition
from parsimix.summaries.diagnostics import Verdict, diagnose
from parsimix.summaries.draws import Draws, check_trace
from parsimix.summaries.predictive import Predictive

_LARGE = ("draws", "matching", "parameters", "predictive")


class Clustering:
    """Every summary of clusters follows `labels`, so other labels regroup all of them at once.

    The labels number clusters from 0; by default they are the point partition. Each summary is
    computed when first asked for.
    """

    def __init__(
        self, mixture: Mixture, groups: dict[str, xr.Dataset], labels: np.ndarray | None = None
    ) -> None:
        groups = check_trace(groups, mixture.shape)
        self.mixture, self.groups = mixture, lay_out(variables_of(groups), groups)
        if labels is not None:
            self.labels = labels

    @cached_property
    def draws(self) -> Draws:
        return Draws(self.groups, self.mixture.table.values)

    @cached_property
    def verdict(self) -> Verdict:
        return diagnose(self.groups)

    @cached_property
    def prior_k(self) -> pd.Series:
        return self.mixture.partition.prior_k(self.mixture.shape[0])

    @cached_property
    def labels(self) -> np.ndarray:
        partitions, incomplete = self.draws.partitions, np.isnan(self.draws.values).any(1)
        return place_undecided(partitions, point_partition(partitions), incomplete)

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def matching(self) -> Matching:
        return Matching.between(self.draws.partitions, self.labels)

    @cached_property
    def parameters(self) -> ClusterParameters:
        return ClusterParameters(self.draws, self.matching, self.mixture.family)

    @cached_property
    def predictive(self) -> Predictive:
        return Predictive(self.draws, self.matching)

    def membership(self) -> pd.DataFrame:
        shares, index = self.matching.membership(self.draws.partitions), self.mixture.table.index
        return pd.DataFrame(shares, index, copy=False).rename_axis(columns="cluster")

    def table(self) -> pd.DataFrame:
        """Each cluster's size, support, weight and means."""
        table = {"size": np.bincount(self.labels), "support": self.matching.distinct.mean(0)}
        if self.draws.has_parameters:
            table["weight"] = self.parameters.weights.mean(0)
            means = zip(self.mixture.table.columns, self.parameters.means.mean(0).T, strict=True)
            table |= {f"mean {name}": values for name, values in means}
        return pd.DataFrame(table).rename_axis("cluster")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _LARGE}
