"""Between the low-rank component's fields and the model's variables, in the data's units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from parsimix.models.components.low_rank import STRENGTH_SCALE, STRENGTH_SHAPE
from parsimix.models.mixture import Mixture
from parsimix.numerics.stacks import Gaussians
from parsimix.samplers.components.low_rank.state import LowRankState


def copy_parameters(g: LowRankState, K: int, order: Any = ...) -> dict[str, Any]:
    """Those of the first `K` clusters, and all that an empty one is drawn from."""
    sets = K if g.own else 1
    return {
        "mean": g.prior.mean.copy(),
        "kappa": g.prior.kappa,
        "noise": g.noise.copy(),
        "means": g.means[:K, : g.d].copy(),
        "strengths": g.strengths[:sets].copy(),
        "loadings": g.loadings[:sets, :, : g.d].mT.copy(),
    }


def present_gaussians(g: LowRankState, K: int) -> Gaussians:
    """In standard units."""
    loadings = g.loadings[: K if g.own else 1, :, : g.d].mT * np.sqrt(g.noise)[:, None]
    loadings = np.broadcast_to(loadings, (K, *loadings.shape[1:]))
    return Gaussians(g.means[:K, : g.d], np.broadcast_to(g.noise, (K, g.d)), loadings)


def to_variables(
    mixture: Mixture, stored: Sequence[Any], occupied: Any, n_slots: int, rng: Generator
) -> dict[str, ndarray]:
    """Means, noise, loadings and strengths of many draws. Empty slots come from the prior."""
    unit, rank, size = mixture.scale, mixture.family.rank, (len(stored), n_slots)

    def own(name: str) -> ndarray:
        return np.concatenate([arrays[name] for arrays in stored])

    def shared(name: str) -> ndarray:
        return np.array([arrays[name] for arrays in stored])

    if mixture.family.own_loadings:
        strengths = STRENGTH_SCALE / rng.standard_gamma(STRENGTH_SHAPE, (*size, rank))
        loadings = rng.standard_normal((*size, len(unit), rank))
        loadings *= np.sqrt(strengths)[:, :, None]
        strengths[occupied], loadings[occupied] = own("strengths"), own("loadings")
    else:
        strengths, loadings = shared("strengths"), shared("loadings")
    sds = np.sqrt(shared("noise"))[:, None] * unit
    loadings *= sds[..., None]
    gaps = sds * rng.standard_normal((*size, len(unit)))
    gaps += (loadings @ rng.standard_normal((*size, rank, 1)))[..., 0]
    means = shared("mean")[:, None] * unit + gaps / np.sqrt(shared("kappa"))[:, None, None]
    means[occupied] = own("means") * unit
    sets = slice(None) if mixture.family.own_loadings else 0
    found = {"loadings": loadings[:, sets], "strengths": strengths[:, sets]}
    return {"means": means + mixture.center, "noise": sds[:, 0] ** 2, **found}


def restore(g: LowRankState, mixture: Mixture, draw: Mapping[str, Any], slots: ndarray) -> None:
    """Take the components `slots` of a draw of the model's variables."""
    sets, chosen = (len(slots), slots) if g.own else (1, None)
    g.prior.set_learned(draw)
    g.noise[:] = draw["noise"] / mixture.scale**2
    g.means[: len(slots), : g.d] = (draw["means"][slots] - mixture.center) / mixture.scale
    g.loadings[:sets, :, : g.d] = draw["loadings"][chosen].mT / np.sqrt(draw["noise"])
    g.strengths[:sets], g.stale = draw["strengths"][chosen], sets
