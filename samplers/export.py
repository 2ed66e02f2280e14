"""From a chain's occupied clusters to the PyMC model's variables, for many draws at once.

The moves work on the partition alone. Weights and the parameters of empty slots are drawn here
from their exact conditionals, so they cost the moves nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from parsimix.models import variables
from parsimix.models.components.covariances import assemble, form_name, part_dims
from parsimix.models.components.families import Form, Turn
from parsimix.models.layout import LOG_LIKELIHOOD
from parsimix.models.mixture import Mixture
from parsimix.samplers.chain import Draw
from parsimix.samplers.clusters import ROUNDING
from parsimix.samplers.rows import Rows
from parsimix.samplers.state import SCALARS, from_band


class Placement(NamedTuple):
    """The slot of each cluster in each draw, (draws, most clusters); a size of 0 pads."""

    slots: np.ndarray
    sizes: np.ndarray

    def take(self, draws: Any) -> "Placement":
        return Placement(self.slots[draws], self.sizes[draws])

    def spread(self, n_slots: int) -> np.ndarray:
        """Rows in each slot, (draws, n_slots)."""
        out = np.zeros((len(self.slots), n_slots), np.int64)
        out[self.occupied] = self.sizes[self.sizes > 0]
        return out

    @property
    def occupied(self) -> tuple[np.ndarray, np.ndarray]:
        """Draw and slot of every cluster, in the order of the concatenated draws."""
        draw, cluster = np.nonzero(self.sizes)
        return draw, self.slots[draw, cluster]


def _scalars(draws: Sequence[Draw]) -> np.ndarray:
    return np.frombuffer(b"".join(draw.scalars for draw in draws), SCALARS)


def _alphas(draws: Sequence[Draw]) -> np.ndarray:
    return np.array([vars(draw.partition)["alpha"] for draw in draws], float)[:, None]


def _padded(ragged: Sequence[np.ndarray]) -> np.ndarray:
    k = np.array([len(each) for each in ragged])
    out = np.zeros((len(k), k.max()), np.int64)
    out[np.arange(k.max()) < k[:, None]] = np.concatenate(ragged)
    return out


def place(draws: Sequence[Draw]) -> Placement:
    """Gather the slots and sizes of `draws`."""
    return Placement(_padded([d.slots for d in draws]), _padded([d.sizes for d in draws]))


def slots_needed(mixture: Mixture, draws: Sequence[Draw], rng: Generator) -> np.ndarray:
    """The least truncation that would not have bound each draw, as a float, since it may be vast.

    Sticks are reached in size-biased order, with empty ones between: with r rows unplaced, the
    next stick is empty with probability alpha / (alpha + r).
    """
    sizes = _padded([draw.sizes for draw in draws])
    if not variables.breaks_sticks(mixture):
        return np.count_nonzero(sizes, axis=1) + 1.0
    with np.errstate(divide="ignore"):
        order = np.argsort(rng.exponential(size=sizes.shape) / sizes, axis=1)
    unplaced = np.take_along_axis(sizes, order, 1)[:, ::-1].cumsum(axis=1)[:, ::-1]
    chance = np.where(unplaced > 0, unplaced / (unplaced + _alphas(draws)), 1.0)
    return (rng.geometric(chance) * (unplaced > 0)).sum(axis=1, dtype=float) + 1


def is_truncated(
    mixture: Mixture, draws: Sequence[Draw], n_slots: int, rng: Generator
) -> np.ndarray:
    """In which draws `n_slots` was too few."""
    truncated = slots_needed(mixture, draws, rng) > n_slots
    if not variables.breaks_sticks(mixture):  # a finite mixture may fill every slot
        for s in np.flatnonzero(truncated).tolist():
            table = draws[s].partition.log_v_table(mixture.shape[0], n_slots + 1)
            truncated[s] = np.isfinite(table[-1])
    return truncated


def scalar_variables(
    mixture: Mixture, draws: Sequence[Draw], placement: Placement
) -> dict[str, np.ndarray]:
    """K, entropy and every learned hyperparameter."""
    now = _scalars(draws)
    out = {
        "K": now["K"].copy(),
        "entropy": variables.entropy(np, placement.sizes, mixture.shape[0]),
    }
    out |= {name: np.array([draw.others[name] for draw in draws]) for name in draws[0].others}
    if now["kappa_limit"][0]:
        out["kappa"] = now["kappa"].copy()
    if now["dof_shape"][0]:
        out["excess_dof"] = now["dof"] - mixture.shape[1] - 1
    if now["spread_shape"][0]:
        spread = np.array([draw.scale_diagonal for draw in draws]) / now["dof"][:, None]
        out["spread"] = spread[:, 0] if mixture.family.form == Form.SPHERE else spread
    return out


def statistics(rows: Rows, draws: Sequence[Draw]) -> dict[str, np.ndarray]:
    """The sampler's statistics, with densities in the data's units."""
    now = _scalars(draws)
    return {
        LOG_LIKELIHOOD: now["log_likelihood"] + rows.log_jacobian,
        "log_joint": now["log_evidence"] + now["log_partition"] + rows.log_jacobian,
        "log_evidence": now["log_evidence"] + now["occam"] + now["cell_occam"] + rows.log_jacobian,
        "label_entropy": now["label_entropy"].copy(),
    }


def labels(rows: Rows, draws: Sequence[Draw], placement: Placement, n_slots: int) -> np.ndarray:
    """The slot of each input row, (draws, n)."""
    out = np.empty((len(draws), rows.n), variables.label_dtype(n_slots))
    for row, slots, draw in zip(out, placement.slots.astype(out.dtype), draws, strict=True):
        assert draw.labels is not None
        slots.take(draw.labels.take(rows.position), out=row)
    return out


def _log_gamma(rng: Generator, shape: np.ndarray) -> np.ndarray:
    return np.log(rng.standard_gamma(shape + 1)) - rng.exponential(size=shape.shape) / shape


def _sticks(sizes: np.ndarray, alphas: np.ndarray, rng: Generator) -> np.ndarray:
    """The clusters and the rest have Dirichlet(sizes, alpha) weights (Pitman 1996).

    The empty slots break the rest as the prior would, and the last of them takes what is left.
    """
    empty = sizes == 0
    breaks = empty * np.maximum(rng.exponential(size=sizes.shape), 1e-300) / alphas
    log_shares = np.zeros(sizes.shape)
    last = empty[:, ::-1].cumsum(axis=1)[:, ::-1] == 1
    log_shares[empty & ~last] = np.log(-np.expm1(-breaks[empty & ~last]))
    log_shares[:, 1:] -= breaks[:, :-1].cumsum(axis=1)
    log_masses = _log_gamma(rng, alphas) + log_shares
    log_masses[~empty] = np.log(rng.standard_gamma(sizes[~empty]))
    log_later = np.logaddexp.accumulate(log_masses[:, :0:-1], axis=1)[:, ::-1]
    return np.logaddexp(0.0, log_masses[:, :-1] - log_later)


def _weights(
    mixture: Mixture, draws: Sequence[Draw], sizes: np.ndarray, rng: Generator
) -> dict[str, np.ndarray]:
    if variables.breaks_sticks(mixture):
        sticks = _sticks(sizes, _alphas(draws), rng)
        return {"sticks": sticks, "weights": variables.stick_weights(np, sticks)}
    shapes = [draw.partition.weight_shapes(row) for draw, row in zip(draws, sizes, strict=True)]
    log_masses = _log_gamma(rng, np.array(shapes))
    return {
        "real_sizes": sizes + rng.uniform(0, 1 - 1e-6, sizes.shape),
        "log_masses": log_masses,
        "weights": variables.mass_weights(np, log_masses),
    }


def _invert_lower(triangles: np.ndarray) -> np.ndarray:
    """Forward substitution over the whole batch; LAPACK would take the small matrices singly."""
    out = np.zeros_like(triangles)
    for j in range(triangles.shape[-1]):
        out[..., j, :j] = -np.einsum("...m,...ml->...l", triangles[..., j, :j], out[..., :j, :j])
        out[..., j, j] = 1.0
        out[..., j, : j + 1] /= triangles[..., j, j, None]
    return out


def _form_factors(form: Form, roots: np.ndarray) -> np.ndarray:
    """Cholesky factors, or standard deviations, from the kernels' roots."""
    return _invert_lower(from_band(roots)) if form == Form.MATRIX else 1 / roots[..., 0]


def _chi(rng: Generator, dof: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.sqrt(np.maximum(rng.chisquare(dof, shape), 1e-200))


def _prior_factors(
    form: Form, dof: np.ndarray, scale: np.ndarray, n_slots: int, rng: Generator
) -> np.ndarray:
    """Factors of `n_slots` prior draws of the form for each dof (draws,) and band `scale`."""
    size, d = (len(dof), n_slots), scale.shape[1]
    if form != Form.MATRIX:
        chi = _chi(rng, dof[:, None, None], (*size, 1 if form == Form.SPHERE else d))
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


def components(
    mixture: Mixture, draws: Sequence[Draw], placement: Placement, n_slots: int, rng: Generator
) -> dict[str, np.ndarray]:
    """Sizes, weights, means, the family's parts, and covariances (or variances, if diagonal)."""
    family, unit, d = mixture.family, mixture.scale, mixture.shape[1]
    now, occupied, size = _scalars(draws), placement.occupied, (len(draws), n_slots)
    stored: list[Any] = [draw.arrays for draw in draws]

    def own(name: str) -> np.ndarray:
        return np.concatenate([arrays[name] for arrays in stored])

    def shared(name: str) -> np.ndarray:
        return np.array([arrays[name] for arrays in stored])

    matrix = family.form == Form.MATRIX
    if family.own_form:
        factors = _prior_factors(family.form, now["dof"], shared("scale"), n_slots, rng)
        roots = own("own_root") / np.sqrt(own("volume"))[:, None, None]
        factors[occupied] = _form_factors(family.form, roots)
    else:
        factors = _form_factors(family.form, shared("shared_root"))[:, None]
    factors = factors * (unit[:, None] if matrix else unit)
    rotations = shared("shared_rotation")[:, None]
    if family.turn == Turn.OWN:
        rotations = np.linalg.qr(rng.standard_normal((*size, d, d)))[0]
        rotations[occupied] = own("rotation")
    if family.turn != Turn.NONE:
        # The signs of the axes mean nothing, so each axis points along its largest entry.
        rotations *= np.sign(
            rotations.max(-2, keepdims=True) + rotations.min(-2, keepdims=True) + 1e-300
        )

    forms = _keep_positive(factors @ factors.mT) if matrix else factors**2
    form = forms[..., 0] if family.form == Form.SPHERE else forms
    volumes = now["dof"][:, None] / _chi(rng, now["dof"][:, None], size) ** 2
    volumes[occupied] = own("volume")
    available = {
        form_name(family): form if family.own_form else form[:, 0],
        "volumes": volumes,
        "volume": now["volume"] * np.exp(2 * np.log(unit).mean()),
        "rotation": rotations[:, 0],
        "rotations": rotations,
    }
    parts = {name: available[name] for name in part_dims(family)}
    whole = assemble(np, family, parts, n_slots, d)
    if family.turn != Turn.NONE:
        _keep_positive(whole)

    # An empty slot's mean: noise with the form's shape, at the size of the whole covariance.
    noise = rng.standard_normal((*size, d))
    noise = np.einsum("...jm,...m->...j", factors, noise) if matrix else factors * noise
    if family.turn != Turn.NONE:
        noise = np.einsum("...jm,...m->...j", rotations, noise)
    traces = [a.sum(-1) if a.ndim == 3 else np.einsum("...jj->...", a) for a in (whole, forms)]
    noise *= np.sqrt(traces[0] / traces[1] / now["kappa"][:, None])[..., None]
    means = shared("prior_mean")[:, None] * unit + noise
    means[occupied] = own("mean") * unit

    sizes = placement.spread(n_slots)
    return {
        "sizes": sizes,
        **_weights(mixture, draws, sizes, rng),
        "means": means + mixture.center,
        "variances" if family.diagonal else "covariances": whole,
        **parts,
    }


def everything(rows: Rows, draws: Sequence[Draw], n_slots: int, rng: Generator) -> dict[str, Any]:
    """All the model's variables but the latent cells."""
    placement = place(draws)
    found = scalar_variables(rows.mixture, draws, placement)
    found |= components(rows.mixture, draws, placement, n_slots, rng)
    return found | {"labels": labels(rows, draws, placement, n_slots)}
