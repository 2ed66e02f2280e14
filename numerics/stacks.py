"""Stacks of Gaussians in NumPy arrays, over the kernels that the sampler uses. Cells may be NaN."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from parsimix.numerics import band, factors, lanes, normal
from parsimix.numerics.compiler import entry, kernel
from parsimix.numerics.lanes import TILE, if_less, load, store
from parsimix.numerics.records import Records
from parsimix.numerics.sequential import Filter
from parsimix.numerics.structs import Struct, array
from parsimix.numerics.tiles import to_tiles

_MAX_CELLS = 2**20  # in one batch of rows or of results, which bounds memory


class Batch(NamedTuple):
    """Rows that observe the same columns, and those cells as tiles."""

    rows: ndarray
    columns: ndarray
    tiles: ndarray


class Lookup(NamedTuple):
    """Further log densities: each row adds its entries of each Gaussian's table."""

    tables: ndarray  # (count, entries)
    entries: ndarray  # (n, m), of int32


class Gaussians(NamedTuple):
    """Means (count, d), with covariances (count, d, d) or only variances (count, d).

    With `loadings` (count, d, rank), ``loadings @ loadings.T`` is added to those variances.
    """

    means: ndarray
    spreads: ndarray
    loadings: ndarray | None = None

    @property
    def diagonal(self) -> bool:
        """Whether `spreads` are variances."""
        return self.spreads.ndim == 2

    @property
    def variances(self) -> ndarray:
        if self.loadings is not None:
            return self.spreads + np.einsum("...h,...h", self.loadings, self.loadings)
        return self.spreads if self.diagonal else np.diagonal(self.spreads, axis1=1, axis2=2)

    def take(self, which: Any) -> Gaussians:
        loadings = None if self.loadings is None else self.loadings[which]
        return Gaussians(self.means[which], self.spreads[which], loadings)

    def marginal(self, columns: Any) -> Gaussians:
        """Of these columns, with any loadings multiplied out."""
        means, spreads = self.means[:, columns], self.spreads[:, columns]
        if self.loadings is None:
            return Gaussians(means, spreads if self.diagonal else spreads[:, :, columns])
        loadings = self.loadings[:, columns]
        return Gaussians(means, loadings @ loadings.mT + spreads[..., None] * np.eye(len(means.T)))

    def _arrays(self) -> tuple[ndarray, ...]:
        loadings = np.empty((*self.means.shape, 0)) if self.loadings is None else self.loadings
        spreads = self.spreads[..., None] if self.diagonal else self.spreads
        return tuple(
            np.require(each, float, ["C", "W"]) for each in (self.means, spreads, loadings)
        )

    def _filter(self, rows: Records) -> Filter:
        d, zeros = self.means.shape[1], np.zeros(rows.values.shape)
        rank = self._arrays()[2].shape[2] if self.diagonal else d
        cells = {
            name: np.array(zeros if each is None else each, float, order="C")
            for name, each in rows._asdict().items()
            if name != "codes"
        }
        return Filter({"d": d, "rank": rank, "dense": 0 if self.diagonal else d}, **cells)

    @np.errstate(divide="ignore")
    def log_sums(
        self,
        rows: ndarray | Records | list[Batch],
        weights: ndarray,
        groups: ndarray,
        n_groups: int = 0,
        lookup: Lookup | None = None,
    ) -> ndarray:
        """Log of weight × density summed over each group's Gaussians, of shape (group, row).

        NaN cells are integrated out. Rows that are used often may be given as a list of `batches`.
        """
        n_groups, rows = max(n_groups, int(groups.max()) + 1), _as_records(rows)
        n = sum(len(batch.rows) for batch in rows) if isinstance(rows, list) else len(rows.values)
        tables, entries = lookup or (np.empty((len(weights), 0)), np.empty((n, 0), np.int32))
        stack = *self._arrays(), tables, np.log(weights, dtype=float), groups
        result = np.full((n_groups, n), -np.inf)
        if isinstance(rows, Records):
            inexact = _inexact(rows)
            if len(which := np.flatnonzero(inexact)):
                sums = result[:, which].copy()
                _add_one_by_one(self._filter(rows.take(which)), entries[which], stack, sums)
                result[:, which] = sums
            exact = batches(rows.values, n_groups, ~inexact)
        for batch in rows if isinstance(rows, list) else exact:
            d, size, rank = len(batch.columns), len(batch.rows), stack[2].shape[2]
            peaks = np.full((n_groups, -(-size // TILE), TILE), np.finfo(float).min)
            sums, width = np.zeros_like(peaks), 1 if self.diagonal else d
            work = _Work({"d": d, "width": width, "rank": rank, "padded_d": factors.padded(d)})
            _add_densities(batch, to_tiles(entries[batch.rows], np.int32), stack, peaks, sums, work)
            result[:, batch.rows] = (peaks + np.log(sums)).reshape(n_groups, -1)[:, :size]
        return result

    def predict(self, rows: Records, which: ndarray) -> tuple[ndarray, ndarray]:
        """The conditional mean and variance of each NaN cell, in the Gaussians numbered `which`."""
        if self.loadings is None and not _inexact(rows).any():
            return self.complete(rows.values, which)
        means, variances = np.zeros((2, *rows.values.shape))
        _predict(self._filter(rows), which, self._arrays(), means, variances)
        return means, variances

    def complete(
        self, values: ndarray, which: ndarray, shares: ndarray | None = None
    ) -> tuple[ndarray, ndarray]:
        """Put NaN cells at their conditional means, under the Gaussians that `which` numbers.

        Also gives each cell's conditional variance or, with a share for each row, the weighted sum
        of the rows' conditional covariances, shaped like one of `spreads`.
        """
        (n, d), roots, filled = values.shape, roots_of(self.spreads), np.array(values, order="C")
        totals = np.zeros((n, d, 1) if shares is None else (1, *roots.shape[1:]))
        stack = np.ascontiguousarray(self.means), roots
        scratch = _Scratch({"d": d, "width": roots.shape[2]})
        _complete(filled, which, np.ones(n) if shares is None else shares, stack, totals, scratch)
        if shares is None or self.diagonal:
            return filled, totals[..., 0] if shares is None else totals[0, :, 0]
        lower = band.from_band(totals[0])
        return filled, lower + np.tril(lower, -1).T

    def sample(self, which: ndarray, rng: np.random.Generator) -> ndarray:
        """Draw one row from each of the Gaussians numbered `which`."""
        noise = rng.standard_normal((len(which), self.means.shape[1]))
        if self.diagonal:
            noise *= np.sqrt(self.spreads[which])
            if self.loadings is None:
                return self.means[which] + noise
        for index, rows in pd.Series(which).groupby(which).indices.items():
            if self.loadings is None:
                noise[rows] = noise[rows] @ np.linalg.cholesky(self.spreads[index]).T
            else:
                loadings = self.loadings[index].T
                noise[rows] += rng.standard_normal((len(rows), len(loadings))) @ loadings
        return self.means[which] + noise


def _as_records(rows: Any) -> Any:
    return Records(rows) if isinstance(rows, ndarray) else rows


def _inexact(rows: Records) -> ndarray:
    """Which rows have an error or a censored cell."""
    found = np.zeros(len(rows.values), bool)
    for each in (rows.errors, rows.sides):
        found |= False if each is None else (abs(each) > 0).any(axis=1)
    return found


def roots_of(spreads: ndarray) -> ndarray:
    """The roots, in `band` form, of covariances (count, d, d) or of variances (count, d)."""
    roots = np.array(spreads[..., None], order="C") if spreads.ndim == 2 else band.to_band(spreads)
    _to_roots(roots)
    return roots


def batches(values: ndarray, n_results: int, wanted: Any = True) -> Iterator[Batch]:
    """Group `wanted` rows by their missing columns, given how many results each will have."""
    missing, most = np.isnan(values), max(TILE, _MAX_CELLS // max(n_results, values.shape[1]))
    incomplete = missing.any(1) & wanted
    patterns = [np.flatnonzero(~incomplete & wanted)]
    if incomplete.any():
        rows = np.flatnonzero(incomplete)
        packed = np.ascontiguousarray(np.packbits(missing[rows], axis=1))
        pattern = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
        ordered = rows[np.argsort(pattern, kind="stable")]
        patterns += np.split(ordered, np.bincount(pattern).cumsum()[:-1])
    for alike in patterns:
        for start in range(0, len(alike), most):
            rows, columns = alike[start : start + most], np.flatnonzero(~missing[alike[0]])
            yield Batch(rows, columns, to_tiles(values[np.ix_(rows, columns)]))


class _Scratch(normal.Conditional):
    gap = array("d")
    white = array("d")
    missing = array("d", dtype=int)


@entry
def _to_roots(matrices: ndarray) -> None:
    for index in range(len(matrices)):
        band.to_root(matrices[index])


class _Work(Struct):
    """One Gaussian on a batch's columns, as `normal` or `factors` takes it."""

    root = array("d", "width")
    roots = array("padded_d")
    origin = array("padded_d")
    loadings = array("rank", "padded_d")
    projections = array("rank", "padded_d")
    triangle = array("rank", "rank")
    gaps = array("d", TILE)

    @kernel
    def take(self, spread: ndarray, loadings: ndarray, columns: ndarray) -> float:
        """Returns its log density at the mean."""
        root, diagonal = self.root, spread.shape[1] == 1
        for j in range(len(columns)):
            for offset in range(min(j + 1, root.shape[1])):
                root[j, offset] = spread[columns[j], 0 if diagonal else columns[j - offset]]
        band.to_root(root)
        for j in range(len(columns)):
            self.roots[j] = root[j, 0]
            for h in range(len(self.loadings)):
                self.loadings[h, j] = loadings[columns[j], h] * root[j, 0]
        width = factors.project(self.loadings, self.roots, self.triangle, self.projections)
        return normal.log_peak(root) - width


@entry
def _add_densities(
    batch: Batch, entries: ndarray, stack: Any, peaks: ndarray, sums: ndarray, work: _Work
) -> None:
    """Add each weighted density to its group's total, held as ``exp(peaks) * sums``."""
    (_, columns, tiles), gaps, origin = batch, work.gaps, work.origin
    means, spreads, loadings, tables, log_weights, groups = stack
    d, m = len(columns), len(entries) // peaks.shape[1]
    for index in range(len(means)):
        height = log_weights[index] + work.take(spreads[index], loadings[index], columns)
        if not math.isfinite(height):
            continue  # a prior draw so wide that it overflowed has no density anywhere
        peak, total = peaks[groups[index]], sums[groups[index]]
        for tile in range(len(peak)):
            for j in range(d):  # rows in the data's units would lose digits to a `center`
                store(gaps, j, load(tiles, tile * d + j) - means[index, columns[j]])
            if len(work.loadings):
                term = factors.squared_distances(gaps, 0, d, origin, work.roots, work.projections)
            else:
                term = normal.squared_distances(gaps, 0, work.root, origin)
            term = height - 0.5 * term
            for j in range(m):
                term = term + lanes.look_up(tables[index], entries, tile * m + j)
            old, before = load(peak, tile), load(total, tile)
            ratio = lanes.exp(if_less(old, term, old - term, term - old))
            store(total, tile, if_less(old, term, before * ratio + 1.0, before + ratio))
            store(peak, tile, lanes.maximum(term, old))


@entry
def _add_one_by_one(rows: Filter, entries: ndarray, stack: Any, sums: ndarray) -> None:
    """The same for rows with errors or censored cells, to totals held as logarithms."""
    means, spreads, loadings, tables, log_weights, groups = stack
    for index in range(len(means)):
        rows.take(means[index], spreads[index], loadings[index])
        total = sums[groups[index]]
        for i in range(len(entries)):
            term = log_weights[index] + rows.log_density(i)
            for j in range(entries.shape[1]):
                term += tables[index, entries[i, j]]
            if math.isfinite(term):
                total[i] = max(total[i], term) + math.log1p(math.exp(-abs(total[i] - term)))


@entry
def _predict(rows: Filter, which: ndarray, stack: Any, means: ndarray, variances: ndarray) -> None:
    for i in range(len(which)):
        rows.take(stack[0][which[i]], stack[1][which[i]], stack[2][which[i]])
        rows.log_density(i)
        for j in range(means.shape[1]):
            if math.isnan(rows.values[i, j]):
                means[i, j], variances[i, j] = rows.predict(j)


@entry
def _complete(
    rows: ndarray, which: ndarray, shares: ndarray, stack: Any, totals: ndarray, given: _Scratch
) -> None:
    """Fill `rows`, and add their covariances to `totals`, a matrix for each or one for all."""
    (means, roots), gap, missing = stack, given.gap, given.missing
    for i in range(len(rows)):
        mean, total, count = means[which[i]], totals[min(i, len(totals) - 1)], 0
        for j in range(len(gap)):
            gap[j], missing[count] = rows[i, j] - mean[j], j
            if math.isnan(gap[j]):
                gap[j], count = 0.0, count + 1
        band.multiply(roots[which[i]], gap, given.white)
        given.condition(roots[which[i]], given.white, missing[:count])
        given.solve(count)
        root = given.factor[:count]
        band.invert(root)  # now a root of the precision, so that its `precision` is the covariance
        for a in range(count):
            rows[i, missing[a]] = mean[missing[a]] + given.shift[a]
            for b in range(0 if total.shape[1] > 1 else a, a + 1):
                term = band.precision_entry(root, a, b)
                total[missing[a], missing[a] - missing[b]] += shares[i] * term
