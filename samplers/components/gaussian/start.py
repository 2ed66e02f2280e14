"""First values for the Gaussian component's parameters: guessed, or those of a stored draw."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from parsimix.models.components.covariances import matrix_name
from parsimix.models.mixture import Mixture
from parsimix.numerics.band import from_band
from parsimix.numerics.stacks import roots_of
from parsimix.samplers.components.gaussian.state import GaussianState
from parsimix.samplers.partition import Partition


def guess(g: GaussianState, clusters: Partition) -> None:
    """Start what clusters share from the scatter within them."""
    K = clusters.K
    within = g.scatter[:K].sum(axis=0) / g.exponent[:K].sum()
    variances = within[:, 0]
    if g.family.rotated:
        variances, g.rotation[:] = np.linalg.eigh(from_band(within), "L")
    # Singletons and tied rows have no scatter, and any start above zero serves.
    variances = np.maximum(variances, 1e-12 * variances.max() or 1e-3)
    variances += 1e-3 * np.median(variances)
    g.prior.spread[:] = np.minimum(variances.mean() if g.spherical else variances, 1.0)
    g.matrix_root[:] = 0.0
    g.matrix_root[:, 0] = variances**-0.5
    g.volumes[:] = g.matrix_sizes[:] = 1.0
    if g.shared_volume:
        g.volume = np.exp(np.log(variances).mean())


def restore(g: GaussianState, mixture: Mixture, draw: Mapping[str, Any], slots: np.ndarray) -> None:
    """Take the components `slots` of a draw of the model's variables: the inverse of `export`."""
    family, unit, K = g.family, mixture.scale, len(slots)

    def roots(stored: np.ndarray) -> np.ndarray:
        if stored.ndim == 3:
            return roots_of(stored / np.outer(unit, unit))
        return roots_of(stored.reshape(len(stored), -1) / unit**2)

    g.prior.set_learned(draw)
    g.means[:K] = (draw["means"][slots] - mixture.center) / unit
    g.roots[:K] = roots(draw["variances" if family.diagonal else "covariances"][slots])
    matrices = roots(draw[matrix_name(family)][slots if g.own_matrix else None])
    if g.own_volume:
        g.volumes[:K] = draw["volumes"][slots]
    if g.shared_volume:
        g.volume = draw["volume"] / np.exp(2 * np.log(unit).mean())
        g.matrix_sizes[:K] = np.exp(-2 * np.log(matrices[..., 0]).mean(axis=1))
        matrices *= np.sqrt(g.matrix_sizes[:K, None, None])
    (g.matrix_roots[:K] if g.own_matrix else g.matrix_root[None])[:] = matrices
    if g.own_rotation:
        g.rotations[:K] = draw["rotations"][slots]
    elif g.shared_rotation:
        g.rotation[:] = draw["rotation"]
