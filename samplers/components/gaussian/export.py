"""From the Gaussian component's parameters to the model's variables, in the data's units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from parsimix.models.components.covariances import assemble, matrix_name, part_dims
from parsimix.models.components.families import Family
from parsimix.models.mixture import Mixture
from parsimix.numerics.band import ROUNDING, from_band
from parsimix.samplers.components.gaussian.state import GaussianState

_OWN = ("means", "matrix_roots", "matrix_sizes", "volumes", "rotations")
Parameters = dict[str, Any]


def order_of_axes(g: GaussianState, sizes: np.ndarray) -> Any:
    """Rotated axes come in no order of their own, so they are reported widest first."""
    if not g.family.rotated:
        return ...
    if not g.own_matrix:
        return np.argsort(g.matrix_root[:, 0])
    return np.argsort(sizes @ np.log(g.matrix_roots[: len(sizes), :, 0]))


def copy_parameters(g: GaussianState, K: int, order: Any) -> Parameters:
    """Those of the first `K` clusters, and all that an empty one is drawn from."""
    prior, kept = g.prior, {name: getattr(g, name)[:K].copy() for name in _OWN}
    kept |= {"matrix_root": g.matrix_root.copy(), "rotation": g.rotation.copy(), "volume": g.volume}
    kept |= {"mean": prior.mean.copy(), "scale": prior.scale.copy()}
    kept |= {"kappa": prior.kappa, "dof": prior.dof}
    if g.family.rotated:
        for name in ("scale", "matrix_roots" if g.own_matrix else "matrix_root"):
            kept[name] = kept[name][..., order, :]
        name = "rotations" if g.own_rotation else "rotation"
        kept[name] = kept[name][..., order]
    return kept


def _invert_lower(triangles: np.ndarray) -> np.ndarray:
    """Forward substitution over the whole batch; LAPACK would take the small matrices singly."""
    out = np.zeros_like(triangles)
    for j in range(triangles.shape[-1]):
        out[..., j, :j] = -np.einsum("...m,...ml->...l", triangles[..., j, :j], out[..., :j, :j])
        out[..., j, j] = 1.0
        out[..., j, : j + 1] /= triangles[..., j, j, None]
    return out


def _form_factors(family: Family, roots: np.ndarray) -> np.ndarray:
    """Cholesky factors, or standard deviations, from the kernels' roots."""
    return _invert_lower(from_band(roots)) if family.full else 1 / roots[..., 0]


def _chi(rng: Generator, dof: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.sqrt(np.maximum(rng.chisquare(dof, shape), 1e-200))


def _prior_factors(
    family: Family, dof: np.ndarray, scale: np.ndarray, n_slots: int, rng: Generator
) -> np.ndarray:
    """Factors of `n_slots` prior draws of the form for each dof (draws,) and band `scale`."""
    size, d = (len(dof), n_slots), scale.shape[1]
    if not family.full:
        chi = _chi(rng, dof[:, None, None], (*size, 1 if family.spherical else d))
        return np.sqrt(scale[:, None, :, 0]) / chi
    bartlett = np.zeros((*size, d, d))
    bartlett[..., *np.tril_indices(d, -1)] = rng.standard_normal((*size, d * (d - 1) // 2))
    bartlett[..., range(d), range(d)] = _chi(rng, dof[:, None, None] - range(d)[::-1], (*size, d))
    return np.linalg.cholesky(from_band(scale))[:, None] @ _invert_lower(bartlett)


def _keep_positive(matrices: np.ndarray) -> np.ndarray:
    """Raise diagonals by their rounding error, which can leave an outlier's matrix singular."""
    d = matrices.shape[-1]
    matrices[..., range(d), range(d)] *= 1 + ROUNDING * d
    return matrices


def to_variables(
    mixture: Mixture, stored: Sequence[Parameters], occupied: Any, n_slots: int, rng: Generator
) -> dict[str, np.ndarray]:
    """Means, the family's parts, and covariances (or variances, if diagonal), for many draws.

    `occupied` has the draw and slot of each stored cluster. The other slots come from the prior.
    """
    family, unit, d, size = mixture.family, mixture.scale, mixture.shape[1], (len(stored), n_slots)

    def own(name: str) -> np.ndarray:
        return np.concatenate([arrays[name] for arrays in stored])

    def shared(name: str) -> np.ndarray:
        return np.array([arrays[name] for arrays in stored])

    matrix = family.full
    if family.own_matrix:
        factors = _prior_factors(family, shared("dof"), shared("scale"), n_slots, rng)
        roots = own("matrix_roots") / np.sqrt(own("matrix_sizes"))[:, None, None]
        factors[occupied] = _form_factors(family, roots)
    else:
        factors = _form_factors(family, shared("matrix_root"))[:, None]
    factors = factors * (unit[:, None] if matrix else unit)
    rotations = shared("rotation")[:, None]
    if family.own_rotation:
        rotations = np.linalg.qr(rng.standard_normal((*size, d, d)))[0]
        rotations[occupied] = own("rotations")
    if family.rotated:
        # The signs of the axes mean nothing, so each axis points along its largest entry.
        rotations *= np.sign(
            rotations.max(-2, keepdims=True) + rotations.min(-2, keepdims=True) + 1e-300
        )

    forms = _keep_positive(factors @ factors.mT) if matrix else factors**2
    form = forms[..., 0] if family.spherical else forms
    volumes = shared("dof")[:, None] / _chi(rng, shared("dof")[:, None], size) ** 2
    volumes[occupied] = own("volumes")
    available = {
        matrix_name(family): form if family.own_matrix else form[:, 0],
        "volumes": volumes,
        "volume": shared("volume") * np.exp(2 * np.log(unit).mean()),
        "rotation": rotations[:, 0],
        "rotations": rotations,
    }
    parts = {name: available[name] for name in part_dims(family)}
    whole = assemble(np, family, parts, n_slots, d)
    if family.rotated:
        _keep_positive(whole)

    # An empty slot's mean: noise with the form's shape, at the size of the whole covariance.
    noise = rng.standard_normal((*size, d))
    noise = np.einsum("...jm,...m->...j", factors, noise) if matrix else factors * noise
    if family.rotated:
        noise = np.einsum("...jm,...m->...j", rotations, noise)
    traces = [a.sum(-1) if a.ndim == 3 else np.einsum("...jj->...", a) for a in (whole, forms)]
    noise *= np.sqrt(traces[0] / traces[1] / shared("kappa")[:, None])[..., None]
    means = shared("mean")[:, None] * unit + noise
    means[occupied] = own("means") * unit

    return {
        "means": means + mixture.center,
        "variances" if family.diagonal else "covariances": whole,
        **parts,
    }
