"""From a chain's occupied clusters to the PyMC model's variables, for many draws at once.

The moves work on the partition alone. Weights and the parameters of empty slots are drawn here
from their exact conditionals, so they cost the moves nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from parsimix.models import variables
from parsimix.models.groups.state import OUTLIERS
from parsimix.models.layout import LOG_LIKELIHOOD
from parsimix.models.mixture import Mixture
from parsimix.samplers.chain import Draw
from parsimix.samplers.components.discrete import export as discrete
from parsimix.samplers.components.discrete.export import log_gamma
from parsimix.samplers.components.kinds import kind_of
from parsimix.samplers.rows import Rows

STATISTICS = (LOG_LIKELIHOOD, "log_joint", "log_evidence", "label_entropy")  # as in `Draw.scores`


class Placement(NamedTuple):
    """The slot of each cluster in each draw, (draws, most clusters); a size of 0 pads."""

    slots: np.ndarray
    sizes: np.ndarray

    def take(self, draws: Any) -> Placement:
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
    found = [draw.others | draw.learned for draw in draws]
    return {
        "K": np.count_nonzero(placement.sizes, axis=1),
        "entropy": variables.entropy(np, placement.sizes, mixture.shape[0]),
        **{name: np.array([values[name] for values in found]) for name in found[0]},
    }


def statistics(rows: Rows, draws: Sequence[Draw]) -> dict[str, np.ndarray]:
    """The sampler's statistics, with densities in the data's units."""
    *densities, entropy = np.transpose([draw.scores for draw in draws])
    values = [*(density + rows.log_jacobian for density in densities), entropy.copy()]
    return dict(zip(STATISTICS, values, strict=True))


def labels(rows: Rows, draws: Sequence[Draw], placement: Placement, n_slots: int) -> np.ndarray:
    """The slot of each input row, (draws, n)."""
    out = np.empty((len(draws), rows.n), variables.label_dtype(n_slots))
    for row, slots, draw in zip(out, placement.slots.astype(out.dtype), draws, strict=True):
        assert draw.labels is not None
        slots.take(draw.labels.take(rows.position), out=row)
    return out


def cluster_of(draws: Sequence[Draw], placement: Placement, n_slots: int) -> np.ndarray:
    """The slot that stands for each slot's cluster, or `OUTLIERS`, (draws, n_slots)."""
    out = np.full((len(draws), n_slots), OUTLIERS, variables.label_dtype(n_slots))
    groups, (draw, slot) = np.concatenate([d.groups for d in draws]), placement.occupied
    out[draw, slot] = np.where(groups == OUTLIERS, OUTLIERS, placement.slots[draw, groups])
    return out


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
    log_masses = log_gamma(rng, alphas) + log_shares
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
    log_masses = log_gamma(rng, np.array(shapes))
    return {
        "real_sizes": sizes + rng.uniform(0, 1 - 1e-6, sizes.shape),  # the sum must not round up
        "log_masses": log_masses,
        "weights": variables.mass_weights(np, log_masses),
    }


def components(
    mixture: Mixture, draws: Sequence[Draw], placement: Placement, n_slots: int, rng: Generator
) -> dict[str, np.ndarray]:
    """Every variable that has a value for each slot, and the parts that slots share."""
    stored: list[Any] = [draw.parameters for draw in draws]
    held = placement.occupied if draws[0].seats is None else (0, draws[0].seats)
    found = {}
    if mixture.shape[1]:
        found = kind_of(mixture.family).to_variables(mixture, stored, held, n_slots, rng)
    if mixture.trees:
        learned = [draw.learned for draw in draws]
        shares = np.concatenate([each["log_shares"] for each in stored])
        found |= discrete.to_variables(
            mixture.trees, learned, shares, placement.occupied, n_slots, rng
        )
    sizes = placement.spread(n_slots)
    return {"sizes": sizes, **_weights(mixture, draws, sizes, rng), **found}


def everything(rows: Rows, draws: Sequence[Draw], n_slots: int, rng: Generator) -> dict[str, Any]:
    """All the model's variables but the latent cells."""
    placement = place(draws)
    found = scalar_variables(rows.mixture, draws, placement)
    found |= components(rows.mixture, draws, placement, n_slots, rng)
    return found | {"labels": labels(rows, draws, placement, n_slots)}
