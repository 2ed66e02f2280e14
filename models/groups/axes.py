"""A wide mixture's components on the few axes along which they differ most.

Among more axes any two parts of one group seem apart, and each pair would cost their cube.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from parsimix.models.components.low_rank import principal_axes
from parsimix.numerics import band
from parsimix.numerics.stacks import Gaussians, roots_of

_MOST_AXES = 16  # on 10, joins of real groups can cascade
_BOX_SIDE = 6.0  # in deviations, which is about the range of a thousand rows
_FAR = 100.0  # deviations; a mean further out counts as so far, or rounding would hide the others


class Projection(NamedTuple):
    means: ndarray
    roots: ndarray
    log_volume: float  # of a box that holds the mixture

    @classmethod
    def of(cls, shares: ndarray, means: ndarray, covariances: ndarray) -> Projection:
        spreads = (means - shares @ means) ** 2 + np.diagonal(covariances, axis1=1, axis2=2)
        return cls(
            means, roots_of(covariances), np.log(_BOX_SIDE * np.sqrt(shares @ spreads)).sum()
        )


def project_factors(shares: ndarray, gaussians: Gaussians) -> Projection:
    """On the principal axes of the means and loadings, in units of the noise."""
    means, noise, loadings = gaussians
    assert loadings is not None
    (count, d, rank), sds = loadings.shape, np.sqrt(noise[0])
    means, loadings = (means - shares @ means) / sds, loadings.mT / sds
    parts = np.sqrt(shares)[:, None, None] * np.concatenate([means[:, None], loadings], axis=1)
    variances, axes = principal_axes(parts.reshape(-1, d), min(count - 1 + 2 * rank, _MOST_AXES, d))
    axes = axes[variances > 1e-12 * variances[0]]  # shared loadings span fewer
    loadings = loadings @ axes.T
    return Projection.of(shares, means @ axes.T, loadings.mT @ loadings + np.eye(len(axes)))


def project_matrices(shares: ndarray, means: ndarray, roots: ndarray) -> Projection:
    """Where means and precisions differ most, in units of the mean precision (Scrucca 2010)."""
    d, weights = means.shape[1], np.sqrt(shares)[:, None, None]
    roots = band.from_band(roots)
    whitening = np.linalg.qr((weights * roots).reshape(-1, d), mode="r")
    means, roots = (means - means[shares.argmax()]) @ whitening.T, roots @ np.linalg.inv(whitening)
    nearer = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True) / _FAR, 1)
    differences = np.concatenate([nearer[:, None], roots.mT @ roots - np.eye(d)], axis=1)
    parts = (weights * differences).reshape(-1, d)
    axes = np.linalg.eigh(parts.T @ parts)[1][:, -_MOST_AXES:]
    factors = np.linalg.solve(roots.mT, axes)
    return Projection.of(shares, means @ axes, factors.mT @ factors)
