"""Each cluster in recorded terms, and how well each column tells the clusters apart.

In every draw the rows of a cluster get Dirichlet weights, as in Rubin's Bayesian bootstrap. So an
interval covers the doubt about who belongs as well as the chance of the sample, under any family.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numba import njit

from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.draws import spread_out
from parsimix.summaries.intervals import tails
from parsimix.tables.discrete import BINARY, COUNT, DiscreteColumn
from parsimix.tables.table import Table

# Cells that are weighed in all, within these draws. The most fix an interval to 3% of its width.
_WORK, _FEWEST_DRAWS, _MOST_DRAWS = 2e8, 60, 1000
_BINS = 10  # of a continuous column, by its quantiles, for its separation

Quantities = dict[str, tuple[np.ndarray, float]]  # draws (draw, cluster), and the whole table's


def profiles(clustering: Clustering, prob: float) -> pd.DataFrame:
    """The table of `Fit.profiles`."""
    table, levels, ranking = clustering.mixture.table, tails(prob), separation(clustering)
    bootstrap, keys, blocks = _Bootstrap(clustering), [], []
    for name, apart in ranking.items():
        j = table.names.index(str(name))
        for quantity, (draws, overall) in _quantities(clustering, bootstrap, j).items():
            draws = np.where(np.isnan(draws).all(axis=0), np.inf, draws)  # never observed there
            with np.errstate(invalid="ignore"):
                centre = np.nanmedian if quantity == "median" else np.nanmean
                found = [centre(draws, axis=0), *np.nanquantile(draws, levels, axis=0)]
            keys.append((name, quantity))
            blocks.append(np.column_stack(np.broadcast_arrays(*found, overall, apart)))
    values = np.stack(blocks, axis=1).reshape(-1, 5)
    rows = [(cluster, *key) for cluster in range(clustering.n_clusters) for key in keys]
    # Levels in order of appearance keep the index sorted, so that partial look-ups do not warn.
    codes, uniques = zip(
        *(pd.Index(each).factorize() for each in zip(*rows, strict=True)), strict=True
    )
    index = pd.MultiIndex(uniques, codes, names=["cluster", "column", "quantity"])
    titles = ["estimate", "lower", "upper", "overall", "separation"]
    return pd.DataFrame(np.where(np.isinf(values), np.nan, values), index, titles)


def rate_name(level: Any) -> str:
    return f"rate of {level}"


def _quantities(clustering: Clustering, bootstrap: _Bootstrap, j: int) -> Quantities:
    table = clustering.mixture.table
    if j < len(table.columns):
        found = bootstrap.centres(table.as_recorded.values[:, j])
        if table.columns[j] in table.limits and clustering.draws.has_parameters:
            parameters = clustering.parameters  # only the model sees beyond a limit
            means = parameters.means[..., j]
            found["mean"] = means, (parameters.weights * means).sum(axis=1).mean()
        return found
    column, codes = table.discrete[j - len(table.columns)], table.cells[:, j]
    if column.kind == COUNT:
        return bootstrap.centres(codes)
    rates = dict(bootstrap.rates(column, codes))
    if column.kind == BINARY:
        return dict([*rates.items()][1:])
    return rates if column.numbers is None else bootstrap.centres(column.as_numbers(codes)) | rates


class _Bootstrap:
    """A cluster and a weight for each row in each of some draws. Outliers are one more cluster."""

    def __init__(self, clustering: Clustering) -> None:
        partitions, shares = clustering.draws.partitions, clustering.matching.shares
        n, self.count = len(clustering.labels), clustering.n_clusters
        self.rng = np.random.default_rng(0)
        wanted = int(
            np.clip(_WORK / clustering.mixture.table.cells.size, _FEWEST_DRAWS, _MOST_DRAWS)
        )
        used = np.resize(spread_out(len(shares), wanted), wanted)
        self.clusters = np.empty((wanted, n), np.min_scalar_type(self.count))
        own = np.where(clustering.labels < 0, self.count, clustering.labels)
        for clusters, draw in zip(self.clusters, used, strict=True):
            # A component that covers several clusters leaves each its own rows.
            components = partitions.codes[partitions.atom_of_row, draw]
            linked = shares[draw, components, own] > 0
            clusters[:] = np.where(linked, own, shares[draw].argmax(axis=1)[components])
        self.weights = self.rng.standard_exponential((wanted, n), np.float32)

    def centres(self, values: np.ndarray) -> Quantities:
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        found = np.full((2, len(self.weights), self.count + 1), np.nan)
        _weigh(values[order], order, self.clusters, self.weights, found)
        means, medians = found[..., :-1]
        return {"mean": (means, np.nanmean(values)), "median": (medians, np.nanmedian(values))}

    def rates(self, column: DiscreteColumn, codes: np.ndarray) -> Iterator[tuple[str, Any]]:
        """One more row, spread as the whole table is, keeps a rate of 0 from seeming certain."""
        seen, width = np.flatnonzero(~np.isnan(codes)), len(column.levels)
        levels, size = codes[seen].astype(np.int64), (self.count + 1) * width
        overall = np.bincount(levels, minlength=width) / len(seen)
        pairs = zip(self.clusters, self.weights, strict=True)
        sums = [np.bincount(k[seen] * np.int64(width) + levels, w[seen], size) for k, w in pairs]
        totals = np.reshape(sums, (-1, self.count + 1, width))[:, :-1]
        totals += self.rng.standard_gamma(overall, totals.shape)
        totals /= totals.sum(axis=2, keepdims=True)
        for j, level in enumerate(column.levels):
            yield rate_name(level), (totals[..., j], overall[j])


@njit(cache=True, nogil=True)
def _weigh(
    ordered: np.ndarray,
    rows: np.ndarray,
    clusters: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set `out` to the weighted mean and median of `ordered` in each draw and cluster."""
    totals, sums = np.zeros(out.shape[2]), np.zeros(out.shape[2])
    for draw in range(len(clusters)):
        for position, i in enumerate(rows):
            totals[clusters[draw, i]] += weights[draw, i]
            sums[clusters[draw, i]] += weights[draw, i] * ordered[position]
        for k in range(len(totals)):
            if totals[k] > 0:
                out[0, draw, k] = sums[k] / totals[k]
            sums[k], totals[k] = totals[k] / 2, 0.0
        for position, i in enumerate(rows):
            k = clusters[draw, i]
            if sums[k] > 0:
                out[1, draw, k] = ordered[position]
                sums[k] -= weights[draw, i]
        for k in range(len(totals)):
            sums[k] = 0.0


def separation(clustering: Clustering) -> pd.Series:
    """The share of wrong guesses at a row's cluster that each column saves, best first.

    That is Goodman and Kruskal's tau, less what a column of as many levels would get by chance.
    """
    table, labels = clustering.mixture.table, clustering.labels
    found = {}
    for name, bins in zip(table.names, _binned(table), strict=True):
        used, count = (labels >= 0) & (bins >= 0), clustering.n_clusters
        counts = np.bincount(bins[used] * count + labels[used], minlength=count * (bins.max() + 1))
        counts = counts.reshape(-1, count)[counts.reshape(-1, count).any(axis=1)]
        n = int(counts.sum())
        before = n - (counts.sum(axis=0) ** 2).sum() / max(n, 1)
        after = n - ((counts**2).sum(axis=1) / counts.sum(axis=1)).sum()
        telling = before > 0 and n > len(counts)
        found[name] = max(1 - after / before * (n - 1) / (n - len(counts)), 0.0) if telling else 0.0
    return pd.Series(found)[list(table.kinds)].sort_values(ascending=False, kind="stable")


def _binned(table: Table) -> Iterator[np.ndarray]:
    """Each column's level or bin, with -1 where it is missing."""
    for name, cells in zip(table.names, table.cells.T, strict=False):
        bins = cells
        if name in table.columns or table.kinds[name] == COUNT:
            bins = np.searchsorted(np.nanquantile(cells, np.arange(1, _BINS) / _BINS), cells)
        yield np.where(np.isnan(cells), -1, bins).astype(np.int64)
