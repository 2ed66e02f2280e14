"""Moments in the data's units, of Gaussians on the modelled scales."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from scipy.special import factorial

from parsimix.numerics.stacks import Gaussians
from parsimix.tables.table import Table

_TERMS = 16  # of a Hermite series; under a logarithm of deviation s, term m is s^m / sqrt(m!)
_NODES, _WEIGHTS = hermegauss(_TERMS)
# From a function's values at the nodes to its coefficients on the orthonormal polynomials.
_TO_SERIES = hermevander(_NODES, _TERMS - 1) / np.sqrt(factorial(np.arange(_TERMS)))
_TO_SERIES *= (_WEIGHTS / _WEIGHTS.sum())[:, None]
_BATCH_CELLS = 2**18  # of means at once


def series(table: Table, column: int, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Hermite coefficients (..., term) of a column's recorded value, given its Gaussians.

    The first is the mean, and the squares of the others sum to the variance. Values count only up
    to the column's range, or one wide draw would swamp a logarithm's mean.
    """
    values = table.values[:, column]
    nodes = means[..., None] + np.sqrt(variances)[..., None] * _NODES
    beyond = table.open_end[column] * np.isfinite(table.modelled_limits[:, column])
    nodes = nodes.clip(np.nanmin(values) - beyond[0], np.nanmax(values) + beyond[1])
    return table.transforms[table.columns[column]].inverse(nodes) @ _TO_SERIES


def recorded_moments(table: Table, gaussians: Gaussians) -> Gaussians:
    """The means and covariances of what the Gaussians become, by Mehler's formula."""
    if not table.transforms:
        return gaussians
    means, spreads = np.empty_like(gaussians.means), np.zeros_like(gaussians.spreads)
    step = max(1, _BATCH_CELLS // means.shape[1])
    for start in range(0, len(means), step):
        batch = slice(start, start + step)
        modelled = gaussians.spreads[batch]
        variances = modelled if gaussians.diagonal else np.diagonal(modelled, axis1=1, axis2=2)
        terms = np.zeros((*variances.shape, _TERMS))
        terms[..., 0], terms[..., 1] = gaussians.means[batch], np.sqrt(variances)
        for j in map(table.columns.index, table.transforms):
            terms[:, j] = series(table, j, gaussians.means[batch, j], variances[:, j])
            # A Gaussian whose nodes all lie beyond the range must still have a variance.
            terms[:, j, 1] += 1e-6 * table.as_recorded.scale[j]
        means[batch] = terms[..., 0]
        if gaussians.diagonal:
            spreads[batch] = (terms[..., 1:] ** 2).sum(-1)
            continue
        correlations = modelled / np.sqrt(variances[:, :, None] * variances[:, None, :])
        for power in range(_TERMS - 1, 0, -1):  # Horner's rule
            spreads[batch] += terms[:, :, None, power] * terms[:, None, :, power]
            spreads[batch] *= correlations
    return Gaussians(means, spreads)
