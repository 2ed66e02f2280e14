"""From the Gaussian component's parameters to the model's variables, in the data's units."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from parsimix.models.components.covariances import assemble, matrix_name, part_dims
from parsimix.models.components.families import Family
from parsimix.models.mixture import Mixture
from parsimix.numerics import band, entry, wishart
from parsimix.samplers.components.gaussian.state import GaussianState

Parameters = dict[str, Any]


def order_of_axes(g: GaussianState, sizes: ndarray) -> Any:
    """Rotated axes come in no order of their own, so they are reported widest first."""
    if not g.family.rotated:
        return ...
    if not g.own_matrix:
        return np.argsort(g.matrix_root[:, 0])
    return np.argsort(sizes @ np.log(g.matrix_roots[: len(sizes), :, 0]))


@cache
def stored_fields(family: Family) -> tuple[list[str], list[str]]:
    """The arrays that this family has: of each cluster, and shared."""
    own = {"means": True, "matrix_roots": family.own_matrix, "matrix_sizes": family.shared_volume}
    own |= {"volumes": family.own_volume, "rotations": family.own_rotation}
    shared = {"matrix_root": not family.own_matrix, "rotation": family.shared_rotation}
    return [*filter(own.get, own)], [*filter(shared.get, shared)]


def copy_parameters(g: GaussianState, K: int, order: Any) -> Parameters:
    """Those of the first `K` clusters, and all that an empty one is drawn from."""
    prior, (own, shared) = g.prior, stored_fields(g.family)
    kept: Parameters = {"mean": prior.mean.copy(), "scale": prior.scale.copy()}
    kept["kappa"], kept["dof"], kept["volume"] = prior.kappa, prior.dof, g.volume
    for name in own:
        kept[name] = getattr(g, name)[:K].copy()
    for name in shared:
        kept[name] = getattr(g, name).copy()
    if g.family.rotated:
        for name in ("scale", "matrix_roots" if g.own_matrix else "matrix_root"):
            kept[name] = kept[name][..., order, :]
        name = "rotations" if g.own_rotation else "rotation"
        kept[name] = kept[name][..., order]
    return kept


@entry
def _to_factors(
    rng: Generator, spherical: bool, dof: ndarray, scales: ndarray, empty: ndarray, roots: ndarray
) -> None:
    """Draw the `empty` ones of `roots` (draw, slot) from the prior; invert all, to Cholesky's."""
    for draw in range(len(roots)):
        band.to_root(scales[draw])
        for slot in range(roots.shape[1]):
            if empty[draw, slot]:
                band.copy(scales[draw], roots[draw, slot])
                wishart.draw_root(rng, spherical, dof[draw], roots[draw, slot])
            band.invert(roots[draw, slot])


def _keep_positive(matrices: ndarray) -> ndarray:
    """Raise diagonals by their rounding error, which can leave an outlier's matrix singular."""
    d = matrices.shape[-1]
    matrices[..., range(d), range(d)] *= 1 + band.ROUNDING * d
    return matrices


def to_variables(
    mixture: Mixture, stored: Sequence[Parameters], occupied: Any, n_slots: int, rng: Generator
) -> dict[str, ndarray]:
    """Means, the family's parts, and covariances (or variances, if diagonal), for many draws.

    `occupied` has the draw and slot of each stored cluster. The other slots come from the prior.
    """
    family, unit, d, size = mixture.family, mixture.scale, mixture.shape[1], (len(stored), n_slots)

    def own(name: str) -> ndarray:
        return np.concatenate([arrays[name] for arrays in stored])

    def shared(name: str) -> ndarray:
        return np.array([arrays[name] for arrays in stored])

    full, dof, scales = family.full, shared("dof"), shared("scale")
    if family.own_matrix:
        roots, empty = np.zeros((*size, *scales.shape[1:])), np.ones(size, bool)
        roots[occupied], empty[occupied] = own("matrix_roots"), False
        if family.shared_volume:
            roots[occupied] /= np.sqrt(own("matrix_sizes"))[:, None, None]
    else:
        roots, empty = shared("matrix_root")[:, None], np.zeros((len(stored), 1), bool)
    _to_factors(rng, family.spherical, dof, scales, empty, roots)
    factors = band.from_band(roots) * unit[:, None] if full else roots[..., 0] * unit
    rotations = shared("rotation")[:, None] if family.shared_rotation else np.empty((0, 1))
    if family.own_rotation:
        rotations = np.linalg.qr(rng.standard_normal((*size, d, d)))[0]
        rotations[occupied] = own("rotations")
    if family.rotated:
        # The signs of the axes mean nothing, so each axis points along its largest entry.
        extremes = rotations.max(-2, keepdims=True) + rotations.min(-2, keepdims=True)
        rotations *= np.where(extremes < 0, -1, 1)

    matrices = _keep_positive(factors @ factors.mT) if full else factors**2
    matrix = matrices[..., 0] if family.spherical else matrices
    volumes = np.empty(0)
    if family.own_volume:
        volumes = dof[:, None] / rng.chisquare(dof[:, None], size).clip(1e-200)  # as in `gamma`
        volumes[occupied] = own("volumes")
    available = {
        matrix_name(family): matrix if family.own_matrix else matrix[:, 0],
        "volumes": volumes,
        "volume": shared("volume") * np.exp(2 * np.log(unit).mean()),
        "rotation": rotations[:, 0],
        "rotations": rotations,
    }
    parts = {name: available[name] for name in part_dims(family)}
    whole = assemble(np, family, parts, n_slots, d)
    if family.rotated:
        _keep_positive(whole)

    # An empty slot's mean: noise with the matrix's shape, at the size of the whole covariance.
    noise = rng.standard_normal((*size, d))
    noise = np.einsum("...jm,...m->...j", factors, noise) if full else factors * noise
    if family.rotated:
        noise = np.einsum("...jm,...m->...j", rotations, noise)
    traces = [a.sum(-1) if a.ndim == 3 else np.einsum("...jj->...", a) for a in (whole, matrices)]
    noise *= np.sqrt(traces[0] / traces[1] / shared("kappa")[:, None])[..., None]
    means = shared("mean")[:, None] * unit + noise
    means[occupied] = own("means") * unit
    whole_name = "variances" if family.diagonal else "covariances"
    return {"means": means + mixture.center, whole_name: whole, **parts}
