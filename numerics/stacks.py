"""Stacks of Gaussians in NumPy arrays, over the kernels that the sampler uses. Cells may be NaN."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy import ndarray

from parsimix.numerics import band, lanes, normal
from parsimix.numerics.compiler import entry
from parsimix.numerics.lanes import TILE, if_less, load, store
from parsimix.numerics.structs import array
from parsimix.numerics.tiles import to_tiles

_MAX_CELLS = 2**20  # in one batch of rows or of results, which bounds memory


class Batch(NamedTuple):
    """Rows that observe the same columns, and those cells as tiles."""

    rows: ndarray
    columns: ndarray
    tiles: ndarray


class Gaussians(NamedTuple):
    """Means (count, d), with covariances (count, d, d) or only variances (count, d)."""

    means: ndarray
    spreads: ndarray

    @property
    def diagonal(self) -> bool:
        return self.spreads.ndim == 2

    @np.errstate(divide="ignore")
    def log_sums(
        self, rows: ndarray | list[Batch], weights: ndarray, groups: ndarray, n_groups: int = 0
    ) -> ndarray:
        """Log of weight × density summed over each group's Gaussians, of shape (group, row).

        NaN cells are integrated out. Rows that are used often may be given as a list of `batches`.
        """
        n_groups = max(n_groups, int(groups.max()) + 1)
        spreads = np.ascontiguousarray(self.spreads[..., None] if self.diagonal else self.spreads)
        stack = np.ascontiguousarray(self.means), spreads, np.log(weights, dtype=float), groups
        listed = isinstance(rows, list)
        result = np.empty((n_groups, sum(len(b.rows) for b in rows) if listed else len(rows)))
        for batch in batches(rows, n_groups) if isinstance(rows, ndarray) else rows:
            d, n = len(batch.columns), len(batch.rows)
            peaks = np.full((n_groups, -(-n // TILE), TILE), np.finfo(float).min)
            sums, root = np.zeros_like(peaks), np.empty((d, 1 if self.diagonal else d))
            _add_densities(batch, stack, peaks, sums, (root, np.empty((d, TILE)), np.zeros(d)))
            result[:, batch.rows] = (peaks + np.log(sums)).reshape(n_groups, -1)[:, :n]
        return result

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
            return self.means[which] + noise * np.sqrt(self.spreads[which])
        for index, rows in pd.Series(which).groupby(which).indices.items():
            noise[rows] = noise[rows] @ np.linalg.cholesky(self.spreads[index]).T
        return self.means[which] + noise


def roots_of(spreads: ndarray) -> ndarray:
    """The roots, in `band` form, of covariances (count, d, d) or of variances (count, d)."""
    roots = np.array(spreads[..., None], order="C") if spreads.ndim == 2 else band.to_band(spreads)
    _to_roots(roots)
    return roots


def batches(values: ndarray, n_results: int) -> Iterator[Batch]:
    """Group rows by their missing columns, given the number of results that each row will have."""
    missing, most = np.isnan(values), max(TILE, _MAX_CELLS // max(n_results, values.shape[1]))
    incomplete = missing.any(1)
    patterns = [np.flatnonzero(~incomplete)]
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


@entry
def _add_densities(batch: Batch, stack: Any, peaks: ndarray, sums: ndarray, work: Any) -> None:
    """Add each weighted density to its group's total, held as ``exp(peaks) * sums``."""
    (_, columns, tiles), (root, gaps, origin) = batch, work
    means, spreads, log_weights, groups = stack
    d, diagonal = len(columns), spreads.shape[2] == 1
    for index in range(len(means)):
        for j in range(d):
            for offset in range(min(j + 1, root.shape[1])):
                root[j, offset] = spreads[index, columns[j], 0 if diagonal else columns[j - offset]]
        band.to_root(root)
        height = log_weights[index] + normal.log_peak(root)
        if not math.isfinite(height):
            continue  # a prior draw so wide that it overflowed has no density anywhere
        peak, total = peaks[groups[index]], sums[groups[index]]
        for tile in range(len(peak)):
            for j in range(d):  # rows in the data's units would lose digits to a `center`
                store(gaps, j, load(tiles, tile * d + j) - means[index, columns[j]])
            term = height - 0.5 * normal.squared_distances(gaps, 0, root, origin)
            old, before = load(peak, tile), load(total, tile)
            ratio = lanes.exp(if_less(old, term, old - term, term - old))
            store(total, tile, if_less(old, term, before * ratio + 1.0, before + ratio))
            store(peak, tile, lanes.maximum(term, old))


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
