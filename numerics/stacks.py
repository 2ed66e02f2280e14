"""Stacks of Gaussians: densities of rows with missing cells, conditionals and random rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numba import njit

from parsimix.numerics.band import to_band

_BLOCK = 256  # rows whitened together, so that the inner loops vectorise within the cache
_MAX_CELLS = 2**20  # in one chunk of rows or of results


class Gaussians(NamedTuple):
    """A stack of Gaussians.

    Attributes
    ----------
    means : ndarray of shape (count, d)
    spreads : ndarray of shape (count, d, d) or (count, d)
        Covariance matrices, or their diagonals for a diagonal family.
    """

    means: np.ndarray
    spreads: np.ndarray

    @property
    def diagonal(self) -> bool:
        """Whether `spreads` holds only variances."""
        return self.spreads.ndim == 2

    def log_sums(
        self, values: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int = 0
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Sum weight × density over the Gaussians of each group, with NaN cells integrated out.

        Yields, chunk by chunk, positions in `values` and log sums of shape (group, row).
        """
        n_groups = max(n_groups, int(groups.max()) + 1)
        spreads = np.ascontiguousarray(self.spreads[..., None] if self.diagonal else self.spreads)
        with np.errstate(divide="ignore"):
            means, log_weights = np.ascontiguousarray(self.means), np.log(weights, dtype=float)
        chunk = max(_BLOCK, _MAX_CELLS // max(n_groups, values.shape[1]))
        for rows, observed in missing_patterns(values, chunk):
            columns = np.flatnonzero(observed)
            cells = np.ascontiguousarray(values[np.ix_(rows, columns)].T)
            peaks = np.full((n_groups, len(rows)), np.finfo(float).min)
            sums = np.zeros_like(peaks)
            _add_densities(cells, columns, means, spreads, log_weights, groups, peaks, sums)
            with np.errstate(divide="ignore"):
                log_sums = peaks + np.log(sums)
            yield rows, log_sums

    def conditional(
        self, which: np.ndarray, values: np.ndarray, observed: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Find the mean and standard deviation of the missing cells given the observed ones.

        `values` (row, d) share the mask `observed` (d,), and `which` (draw, row) says which
        Gaussian each row follows. Both results have shape (draw, row, missing column).
        """
        seen, unseen = np.flatnonzero(observed), np.flatnonzero(~observed)
        means = self.means[:, unseen][which]
        if self.diagonal:
            return means, np.sqrt(self.spreads[:, unseen])[which]
        # With the observed columns first, the Cholesky factor holds the regression on them.
        order = np.concatenate([seen, unseen])
        factors = np.linalg.cholesky(self.spreads[:, order[:, None], order])
        split = len(seen)
        upper, cross = factors[:, :split, :split].mT, factors[:, split:, :split].mT
        slopes = np.linalg.solve(upper, cross)
        for j, column in enumerate(seen):
            means += (values[:, column] - self.means[which, column])[..., None] * slopes[which, j]
        return means, np.linalg.norm(factors[:, split:, split:], axis=2)[which]

    def sample(self, which: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw one row from each of the Gaussians numbered `which`."""
        noise = rng.standard_normal((len(which), self.means.shape[1]))
        if self.diagonal:
            return self.means[which] + noise * np.sqrt(self.spreads[which])
        for index, rows in pd.Series(which).groupby(which).indices.items():
            noise[rows] = noise[rows] @ np.linalg.cholesky(self.spreads[index]).T
        return self.means[which] + noise


def missing_patterns(values: np.ndarray, chunk: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield up to `chunk` positions of rows that observe the same columns, and that mask."""
    missing = np.isnan(values)
    incomplete = missing.any(1)
    batches = [np.flatnonzero(~incomplete)]
    if incomplete.any():
        rows = np.flatnonzero(incomplete)
        packed = np.ascontiguousarray(np.packbits(missing[rows], axis=1))
        pattern = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]
        ordered = rows[np.argsort(pattern, kind="stable")]
        batches += np.split(ordered, np.bincount(pattern).cumsum()[:-1])
    for batch in batches:
        for start in range(0, len(batch), chunk):
            yield batch[start : start + chunk], ~missing[batch[0]]


@njit(cache=True, nogil=True, error_model="numpy")
def _factorise(spread: np.ndarray, columns: np.ndarray, factor: np.ndarray) -> float:
    """Write the Cholesky factor of the marginal on `columns`, and return its log determinant.

    A `spread` of one column holds variances. A singular matrix gives a result that is not finite.
    """
    log_determinant = 0.0
    for i in range(len(columns)):
        if spread.shape[1] == 1:
            factor[i, i] = np.sqrt(spread[columns[i], 0])
        else:
            for j in range(i + 1):
                rest = spread[columns[i], columns[j]]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
        log_determinant += np.log(factor[i, i])
    return log_determinant


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _add_densities(
    cells: np.ndarray,
    columns: np.ndarray,
    means: np.ndarray,
    spreads: np.ndarray,
    log_weights: np.ndarray,
    groups: np.ndarray,
    peaks: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each weighted density to its group's total, held as ``exp(peaks) * sums``."""
    d, n_rows = cells.shape
    factor = np.empty((d, d))
    whitened = np.empty((d, _BLOCK))
    terms = np.empty(_BLOCK)
    for index in range(len(means)):
        height = log_weights[index] - 0.5 * d * np.log(2 * np.pi)
        height -= _factorise(spreads[index], columns, factor)
        if not np.isfinite(height):
            continue  # a prior draw so wide that it overflowed has no density anywhere
        for start in range(0, n_rows, _BLOCK):
            size = min(_BLOCK, n_rows - start)
            for row in range(size):
                terms[row] = height
            for i in range(d):
                source, axis, mean = cells[i, start:], whitened[i], means[index, columns[i]]
                for row in range(size):
                    axis[row] = source[row] - mean
                for j in range(i if spreads.shape[2] > 1 else 0):
                    earlier, slope = whitened[j], factor[i, j]
                    for row in range(size):
                        axis[row] -= slope * earlier[row]
                inverse = 1 / factor[i, i]
                for row in range(size):
                    axis[row] *= inverse
                    terms[row] -= 0.5 * axis[row] * axis[row]
            peak, total = peaks[groups[index], start:], sums[groups[index], start:]
            for row in range(size):
                excess = terms[row] - peak[row]
                if excess > 0:
                    total[row] = total[row] * np.exp(-excess) + 1
                    peak[row] = terms[row]
                elif excess > -40:
                    total[row] += np.exp(excess)


def roots_of(spreads: np.ndarray) -> np.ndarray:
    """The roots, in `band` form, of covariances (count, d, d) or of variances (count, d)."""
    if spreads.ndim == 2:
        return np.ascontiguousarray(spreads[..., None] ** -0.5)
    return to_band(np.linalg.inv(np.linalg.cholesky(spreads)))
