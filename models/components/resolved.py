"""What each hyperparameter of the components is, decided once for the model and the sampler."""

from typing import Any, NamedTuple

import numpy as np

from parsimix.models.components.families import Family
from parsimix.models.components.priors import BroadPrior
from parsimix.models.hyperparameters import Learned, is_variable
from parsimix.models.mixture import Mixture

# A learned scale is diagonal, dof × spread, so a spread is a typical variance within a cluster. Its
# mean is a fifth of the column's, and a shape of 1/2 leaves room for clusters of any tightness.
SPREAD = Learned("spread", 0.5, 2.5)


class ResolvedPrior(NamedTuple):
    """A component prior on the standardised columns: numbers, PyMC variables or `Learned`."""

    mean: Any  # (d,)
    kappa: Any
    dof: Any
    scale: Any  # (d, d) for an inverse Wishart, else (d,)


def default_dof(family: Family, d: int) -> float | Learned:
    """Few enough to let clusters differ widely, with a finite prior mean.

    A diagonal entry of an inverse Wishart with d + 2 is an inverse gamma with 3. They are learned
    where each cluster has a full matrix of its own, and so tell how alike those are. The excess
    over d + 1 then has mean d / 2, and a shape of 2 keeps it away from an infinite prior mean.
    """
    if not family.full:
        return 3.0
    return Learned("excess_dof", 2.0, 4.0 / d, floor=d + 1.0) if family.own_matrix else d + 2.0


def default_kappa(family: Family, n: int, d: int, limit: float | None = None) -> Learned:
    """Uniform up to a limit, so that means are expected far apart.

    Two means are sqrt(2 d / kappa) standard deviations apart a priori: at least 14 at d / 100.
    Clusters that cannot rotate would tile a slanted group with close neighbours, so they get less.
    A few hundred rows could not outweigh that belief, and would lose groups three deviations apart.
    """
    apart = d / 100 if family.own_orientation else 0.01
    if family.low_rank and limit is None:  # a mean has many columns, which soon outweigh it
        limit = apart
    return Learned("kappa", 1.0, 0.0, max(apart, min(50 / n, 0.5)) if limit is None else limit)


def data_settings(mixture: Mixture, recentered: bool) -> dict[str, Any]:
    """What the prior takes from the data: the arguments of `Mixture.in_units`, by `pm.Data` name.

    If `recentered`, the centre is counted from the rows' average, which gross outliers may pull.
    """
    center = mixture.center - (mixture.table.values.mean(axis=0) if recentered else 0)
    limit = default_kappa(mixture.family, *mixture.shape, mixture.kappa_limit).upper
    return {"data_center": center, "data_scale": mixture.scale, "kappa_limit": limit}


def resolve(mixture: Mixture) -> ResolvedPrior:
    """Fill in the defaults, and put what the user gave in standard units."""
    prior, family, (n, d) = mixture.prior, mixture.family, mixture.shape
    if not d:  # nothing to learn, and nothing that these would change
        return ResolvedPrior(np.zeros(0), 1.0, 3.0, np.zeros(0))
    mean, scale = (
        value if value is None or is_variable(value) else np.asarray(value, float)
        for value in (prior.mean, prior.scale)
    )
    offset, unit = mixture.center, mixture.scale
    if mixture.standardize:
        offset, unit = np.zeros(d), np.ones(d)
    mean = np.zeros(d) if mean is None else (mean - offset) / unit
    kappa = default_kappa(family, n, d, mixture.kappa_limit) if prior.kappa is None else prior.kappa
    dof = default_dof(family, d) if prior.dof is None else prior.dof
    if isinstance(prior, BroadPrior):
        dof = d + 2.0 if prior.dof is None else dof
        if scale is None:
            scale, unit = _broad_scale(mixture), mixture.scale
    if scale is None:
        scale = SPREAD
    elif family.full:
        scale = (scale if scale.ndim == 2 else scale * np.eye(d)) / (unit[:, None] * unit)
    else:
        scale = (scale.diagonal() if scale.ndim == 2 else scale) / unit**2
        scale = scale.mean() * np.ones(d) if family.one_scale else scale
    return ResolvedPrior(mean, kappa, dof, scale)


def _broad_scale(mixture: Mixture) -> np.ndarray:
    """In the data's units."""
    table, unit = mixture.table, mixture.scale
    covariance = table.correlation * np.outer(table.scale, table.scale)
    if not mixture.family.diagonal:
        return covariance
    # Taken on the standardised columns, so that a diagonal family stays free of their units.
    return np.linalg.eigvalsh(covariance / np.outer(unit, unit))[-1] * unit**2
