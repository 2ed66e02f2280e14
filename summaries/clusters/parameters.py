"""Draws of each cluster's weight, mean and covariance, numbered as in the point partition."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csr_array

from parsimix.models.components.families import FAMILIES, Family
from parsimix.models.mixture import Mixture
from parsimix.models.variables import dimensions
from parsimix.numerics.stacks import Gaussians
from parsimix.summaries.clusters.matching import Matching
from parsimix.summaries.draws import Draws
from parsimix.summaries.intervals import describe
from parsimix.summaries.units import recorded_moments
from parsimix.tables.discrete import BINARY, CATEGORICAL, COUNT

_MISFIT = 1.25  # a ratio of standard deviations that shows in a plot
_BY_CLUSTER = ("chain", "draw", "cluster")
_DERIVED = ("sds", "volumes", "shapes", "orientations")


class ClusterParameters:
    """Relabelled draws of the clusters' parameters.

    Where a draw splits a cluster among components, the cluster has the weight and mean of their
    mixture. It has that mixture's covariance too if the family leaves covariances unconstrained,
    and otherwise its main component's, so that the constraint holds in every draw. If volumes vary,
    that component is resized to cover the mixture. The constraint is dropped if it would misstate a
    merged cluster's spread, and if columns are transformed, since it does not hold in their units.

    Attributes
    ----------
    weights : ndarray of shape (n_draws, n_clusters)
    means : ndarray of shape (n_draws, n_clusters, d)
    """

    def __init__(self, draws: Draws, matching: Matching, mixture: Mixture) -> None:
        self._draws, self._matching, self._mixture = draws, matching, mixture
        n_draws, _, n_clusters = matching.parameter_shares.shape
        draw, component, cluster = np.nonzero(matching.parameter_shares)
        slot = draws.partitions.slots[draw, component]
        weight = draws.weights[draw, slot] * matching.parameter_shares[draw, component, cluster]
        gaussians, self._rates = draws.stack(draw, slot)
        if mixture.family.low_rank:  # a matrix for every draw would fill memory
            gaussians = Gaussians(gaussians.means, gaussians.variances)
        self._parts = recorded_moments(mixture.table, gaussians)
        self._owner, self._sources = draw * n_clusters + cluster, (draw, slot)
        totals = np.bincount(self._owner, weight)
        self._pool = csr_array((weight / totals[self._owner], (self._owner, np.arange(len(draw)))))
        totals = totals.reshape(n_draws, n_clusters)
        self.weights = totals / totals.sum(1, keepdims=True)
        self.means = self._pooled(self._parts.means)

    def _pooled(self, of_parts: np.ndarray) -> np.ndarray:
        """Average (part, ...) to (draw, cluster, ...)."""
        flat = self._pool @ of_parts.reshape(len(of_parts), of_parts[0].size)
        return flat.reshape(*self.weights.shape, *of_parts.shape[1:])

    @cached_property
    def rates(self) -> np.ndarray:
        """Of the input's discrete columns, (n_draws, n_clusters, level)."""
        assert self._rates is not None
        trees = self._rates.trees
        return self._pooled(self._rates.rates[:, : trees.first_rate[trees.n_answers]])

    @cached_property
    def _part_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance (part, column) of all modelled columns, in the input's order."""
        table = self._mixture.table
        means, variances = [*self._parts.means.T], [*self._parts.variances.T]
        if self._rates:
            (rates, squares), first = self._rates.moments(), self._rates.trees.first_rate
            for j, column in enumerate(table.answers):
                x, own = column.numbers, slice(*first[j : j + 2])
                x = np.array(1.0 if column.kind == COUNT else np.nan) if x is None else x
                means.append((rates[:, own] * x).sum(axis=1))
                variances.append((squares[:, own] * x**2).sum(axis=1) - means[-1] ** 2)
        order = [table.names.index(name) for name in table.kinds]
        return np.transpose(means)[:, order], np.transpose(variances)[:, order]

    @property
    def all_means(self) -> np.ndarray:
        """The posterior means (n_clusters, column) of discrete columns too; NaN for categories."""
        return (self._pooled(self._part_moments[0]) if self._rates else self.means).mean(0)

    @property
    def all_covariances(self) -> np.ndarray:
        """The same for `covariances`. Discrete columns are correlated only between components."""
        if not self._rates:
            return self.covariances.copy()
        (means, variances), table = self._part_moments, self._mixture.table
        gaps = means - self._pooled(means).reshape(-1, means.shape[1])[self._owner]
        (n_draws, count), shares = self.weights.shape, self._pool.sum(axis=0)[:, None]
        owned = (self._owner % count == k for k in range(count))
        found = np.array([(shares * gaps)[own].T @ gaps[own] / n_draws for own in owned])
        found += self._pooled(variances).mean(0)[..., None] * np.eye(means.shape[1])
        continuous = np.flatnonzero([name in table.columns for name in table.kinds])
        found[:, continuous[:, None], continuous] = self.covariances
        return found

    @property
    def typical(self) -> dict[str, tuple[str, Any]]:
        """For each column, a heading and each cluster's mean, rate or commonest level."""
        table = self._mixture.table
        found = {n: (f"mean {n}", x) for n, x in zip(table.kinds, self.all_means.T, strict=True)}
        for j, column in enumerate(table.answers):
            name, levels = column.name, column.levels
            if column.kind == BINARY and not column.is_numeric:
                found[name] = f"{name} = {levels[1]}", found[name][1]
            elif column.kind == CATEGORICAL or not column.is_numeric:
                assert self._rates is not None
                rates = self.rates[..., slice(*self._rates.trees.first_rate[j : j + 2])].mean(0)
                found[name] = f"commonest {name}", [levels[each] for each in rates.argmax(axis=1)]
        return found

    @property
    def family(self) -> Family:
        """The family whose constraint `spreads` obey."""
        return self._shaped[0]

    @property
    def spreads(self) -> np.ndarray:
        """Covariances (n_draws, n_clusters, d, d), or a diagonal family's variances (..., d)."""
        return self._shaped[1]

    @cached_property
    def _shaped(self) -> tuple[Family, np.ndarray]:
        family, flat = self._mixture.family, self._pooled_spreads()
        family = FAMILIES["VVI"] if family.low_rank or not self.means.size else family

        def by_draw(spreads: np.ndarray) -> np.ndarray:
            spreads = spreads.reshape(*self.weights.shape, *spreads.shape[1:])
            return _diagonals(spreads) if family.diagonal else spreads

        pooled = by_draw(flat)
        if not (family.unconstrained or self._mixture.table.transforms):
            slots = np.take_along_axis(self._draws.partitions.slots, self._matching.main, axis=1)
            draw = np.arange(len(slots)).repeat(slots.shape[1])
            spreads = self._draws.stack(draw, slots.ravel()).gaussians.spreads
            if family.volumes_vary:
                split = np.bincount(self._owner) > 1
                spreads[split] = _resized(spreads[split], flat[split])
            ratios = np.median(_diagonals(by_draw(spreads)) / _diagonals(pooled), axis=0)
            if not self._mixture.merge or abs(np.log(ratios)).max() < 2 * np.log(_MISFIT):
                return family, by_draw(spreads)
        return FAMILIES["VVI" if family.diagonal else "VVV"], pooled

    def _pooled_spreads(self) -> np.ndarray:
        """The covariance of the mixture of each cluster's components, flat over the draws."""
        parts = self._parts
        gaps = parts.means - self.means.reshape(self.weights.size, len(parts.means.T))[self._owner]
        between = gaps**2 if parts.diagonal else gaps[:, :, None] * gaps[:, None, :]
        pooled = self._pooled(parts.spreads + between)
        return pooled.reshape(self.weights.size, *parts.spreads.shape[1:])

    @cached_property
    def covariances(self) -> np.ndarray:
        """The posterior mean covariances, of shape (n_clusters, d, d)."""
        mean = self.spreads.mean(0)
        if self._mixture.family.low_rank:
            return self._correlations() * np.sqrt(mean[:, :, None] * mean[:, None])
        return mean[:, :, None] * np.eye(mean.shape[1]) if self.family.diagonal else mean

    def _correlations(self) -> np.ndarray:
        """Of a low-rank family's mean covariances, on the modelled scales."""
        _, count, d = self.means.shape
        gaussians, shares = self._draws.stack(*self._sources).gaussians, self._pool.sum(axis=0)
        gaps = gaussians.means - (self._pool @ gaussians.means)[self._owner]
        assert gaussians.loadings is not None
        found = np.empty((count, d, d))
        for k, matrix in enumerate(found):
            own = self._owner % count == k
            parts = np.concatenate([gaussians.loadings[own].mT, gaps[own, None]], axis=1)
            parts = (np.sqrt(shares[own])[:, None, None] * parts).reshape(-1, d)
            matrix[:] = parts.T @ parts + np.diag(shares[own] @ gaussians.spreads[own])
            matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        return found

    @cached_property
    def own(self) -> dict[str, xr.DataArray]:
        """The user's variables with a value for each component, as (chain, draw, cluster, ...).

        A cluster takes the weighted mean of its components' real numbers, and else its main one's.
        """
        draws, found = self._draws, {}
        main = np.take_along_axis(draws.partitions.slots, self._matching.main, axis=1)
        for name, variable in draws.by_component(dimensions(self._mixture)).items():
            values, rest = draws.aligned(variable), variable.dims[3:]
            if values.dtype.kind == "f":
                pooled = self._pool @ values[self._sources].reshape(len(self._owner), -1)
            else:
                pooled = values[np.arange(len(main))[:, None], main]
            shape = (draws.n_chains, -1, main.shape[1], *values.shape[2:])
            coords = {dim: variable[dim].values for dim in rest}
            name += "_value" * (name in _DERIVED)
            found[name] = xr.DataArray(pooled.reshape(shape), coords, (*_BY_CLUSTER, *rest))
        return found

    def to_dataset(self, columns: Sequence) -> xr.Dataset:
        """Name the draws' dimensions, and decompose covariances as volume · D A Dᵀ."""
        variables: dict[str, Any] = {
            "weights": ((), self.weights),
            "means": (("data_column",), self.means),
            "sds": (("data_column",), np.sqrt(_diagonals(self.spreads))),
        }
        if not columns:
            del variables["means"], variables["sds"]
        elif not self._mixture.family.low_rank:
            variables |= self._geometry()
        levels = []
        if self._rates and self.rates.size:
            variables["rates"] = (("level",), self.rates)
            levels = self._rates.trees.coordinates()["level"][: self.rates.shape[2]]
        return self._named(variables, columns, levels).assign(self.own)

    def _geometry(self) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        if self.family.diagonal:
            axis, lengths = "data_column", self.spreads
            log_volumes = np.log(lengths).mean(-1)
        else:
            # With the widest column first, the factor's singular values keep the digits that
            # columns in unlike units would lose in an eigendecomposition.
            order = np.argsort(-np.einsum("kii->i", self.covariances))
            factors = np.linalg.cholesky(self.spreads[..., order[:, None], order])
            directions, roots, _ = np.linalg.svd(factors)
            directions = directions[..., order.argsort(), :]
            axis, lengths = "axis", roots**2
            log_volumes = 2 * np.log(_diagonals(factors)).mean(-1)
            variables["covariances"] = (("data_column", "data_column_2"), self.spreads)
            variables["orientations"] = (("data_column", "axis"), self._align_signs(directions))
        variables["volumes"] = ((), np.exp(log_volumes))
        variables["shapes"] = ((axis,), lengths / np.exp(log_volumes)[..., None])
        return variables

    def _named(self, variables: dict[str, Any], columns: Sequence, levels: list[str]) -> xr.Dataset:
        by_chain = (self._draws.n_chains, len(self._draws.draw_numbers))
        dataset = xr.Dataset(
            {
                name: ((*_BY_CLUSTER, *dims), x.reshape(*by_chain, *x.shape[1:]))
                for name, (dims, x) in variables.items()
            }
        )
        coords = {
            "chain": self._draws.groups["posterior"]["chain"].values,
            "draw": self._draws.draw_numbers,
            "cluster": np.arange(self.weights.shape[1]),
            "data_column": list(columns),
            "data_column_2": list(columns),
            "axis": np.arange(1, len(columns) + 1),
            "level": levels,
        }
        return dataset.assign_coords({dim: coords[str(dim)] for dim in dataset.dims})

    def _align_signs(self, directions: np.ndarray) -> np.ndarray:
        """Point each axis the way of the mean covariance's, whose largest entry is positive."""
        reference = np.linalg.eigh(self.covariances)[1][..., ::-1]
        largest = np.take_along_axis(reference, abs(reference).argmax(1)[:, None], axis=1)
        agreement = (directions * reference * largest).sum(-2, keepdims=True)
        return np.where(agreement < 0, -directions, directions)


def summary_table(relabelled: xr.Dataset, family: Family, prob: float) -> pd.DataFrame:
    """Tabulate relabelled draws, with one row for each cluster, quantity and column or axis."""
    shown = {
        "weight": "weights",
        "mean": "means",
        "sd": "sds",
        "volume": "volumes",
        "rate": "rates",
    }
    quantities = {name: relabelled[each] for name, each in shown.items() if each in relabelled}
    if "shapes" in relabelled and not family.spherical and relabelled.sizes["data_column"] > 1:
        quantities["shape"] = relabelled["shapes"]
        if not family.diagonal:
            quantities["orientation"] = relabelled["orientations"].isel(axis=0)
    ours = {*shown.values(), "covariances", *_DERIVED}
    for name in (str(name) for name in relabelled.data_vars if name not in ours):
        quantities[name + "_value" * (name in quantities)] = relabelled[name]

    names, blocks = [], []
    for name, variable in quantities.items():
        levels = product(*(variable[dim].values.tolist() for dim in variable.dims[3:]))
        parts = [each[0] if len(each) == 1 else ", ".join(map(str, each)) for each in levels]
        names += [(name, f"axis {part}" if "axis" in variable.dims else part) for part in parts]
        blocks.append(variable.values.reshape(-1, variable.sizes["cluster"], len(parts)))
    values = np.concatenate(blocks, axis=2)
    rows = [(cluster, *name) for cluster in range(values.shape[1]) for name in names]
    # Levels in order of appearance keep the index sorted, so that partial look-ups do not warn.
    codes, uniques = zip(
        *(pd.Index(level).factorize() for level in zip(*rows, strict=True)), strict=True
    )
    index = pd.MultiIndex(uniques, codes, names=["cluster", "quantity", "of"])
    return describe(values.reshape(len(values), -1), prob).set_axis(index)


def _resized(spreads: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The multiple of each covariance that best fits rows whose covariance is the target."""
    if spreads.ndim == 2:
        return spreads * (targets / spreads).mean(1, keepdims=True)
    deviations = np.sqrt(np.einsum("kii->ki", spreads))
    units = deviations[:, :, None] * deviations[:, None, :]  # columns may be in unlike units
    ratios = np.einsum("kii->ki", np.linalg.solve(spreads / units, targets / units))
    return spreads * ratios.mean(1)[:, None, None]


def _diagonals(spreads: np.ndarray) -> np.ndarray:
    return spreads if spreads.ndim == 3 else np.diagonal(spreads, axis1=2, axis2=3)
