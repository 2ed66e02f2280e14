"""A prior of the components in which means, deviations and correlations are independent."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import multigammaln
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.traversal import ancestors

from parsimix.models.components.distributions import bartlett, log_diagonal
from parsimix.models.components.families import Family
from parsimix.models.components.priors import ComponentPrior
from parsimix.models.hyperparameters import check_scalar, is_variable

# On the standardised columns, where a cluster is seldom wider than 1 or further out than 4. A
# deviation has no density at 0, or a few rows that happen to lie in a line would be a cluster.
DEFAULTS = {"means": lambda: pm.Normal.dist(0, 2.0), "sds": lambda: pm.LogNormal.dist(-1.0, 1.0)}
DEFAULT_LKJ = 2.0  # above 1, so that singular matrices have no density
_CHECKED_DRAWS = 100  # enough to show a distribution that is often negative
_WHOLE_COVARIANCES = ("EII", "VII", "EEI", "VVI", "EEE", "VVV")  # the others are made of parts


@dataclass(repr=False, eq=False)
class IndependentPrior(ComponentPrior):
    """A prior for `mixture_model` in which each cluster's mean is independent of its covariance.

    Distributions are made by ``.dist``, as in ``pm.Normal.dist(0, 2)``, and their parameters may be
    variables of the model. They refer to the standardised columns unless the model has
    ``standardize=False``.

    Parameters
    ----------
    means : distribution, optional
        Of each entry of a cluster's mean, or of the whole vector. Default: normal, with a
        deviation of twice the column's.
    sds : distribution, optional
        Of each standard deviation within a cluster; for EII, VII, EEI, VVI, EEE and VVV. If only
        `lkj` is given, it is log-normal, with a median of 0.37 of the column's. If neither is,
        covariances are as in `ComponentPrior`.
    lkj : float, optional
        The parameter of the LKJ prior on correlations, for EEE and VVV. 1 is uniform, and larger
        values favour weak correlations. If only `sds` is given, it is 2.
    dof, scale : optional
        As in `ComponentPrior`, in place of `sds` and `lkj`.
    """

    # The sampler sets these two, for the conjugate prior that it draws proposals from.
    mean: Any = field(default=None, init=False)
    kappa: Any = field(default=None, init=False)
    dof: Any = field(default=None, kw_only=True)
    scale: Any = field(default=None, kw_only=True)
    means: Any = None
    sds: Any = None
    lkj: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in DEFAULTS:
            if getattr(self, name) is not None:
                _check_distribution(name, getattr(self, name))
        if is_variable(self.lkj):
            raise TypeError("lkj must be a number, not a PyMC variable.")
        if self.lkj is not None:
            check_scalar("lkj", self.lkj, 0)
        if self.has_covariances and not (self.dof is None and self.scale is None):
            raise ValueError("Give covariances either sds and lkj, or dof and scale, not both.")

    @property
    def has_covariances(self) -> bool:
        """Whether covariances are made of deviations and correlations."""
        return self.sds is not None or self.lkj is not None

    @property
    def variables(self) -> dict[str, Any]:
        """The hyperparameters that are PyMC variables."""
        return {k: v for k, v in super().variables.items() if k not in DEFAULTS}

    def check_for(self, family: Family, d: int) -> None:
        super().check_for(family, d)
        allowed = ("EEE", "VVV") if self.lkj is not None else _WHOLE_COVARIANCES
        if self.has_covariances and family.name not in allowed:
            raise ValueError(
                f"{'sds' if self.lkj is None else 'lkj'} needs one of the families "
                f"{', '.join(allowed)}, not {family.name}."
            )
        for name, length in (("means", d), ("sds", 1 if family.spherical else d)):
            shape = () if (given := getattr(self, name)) is None else given.type.shape
            if len(shape) > 1 or set(shape) - {1, length, None}:
                raise ValueError(
                    f"{name} has shape {shape}, but it is for one cluster of {family.name}, which "
                    f"has {length}. Leave the shape out."
                )

    def __repr__(self) -> str:
        shown = {
            name: getattr(value.owner.op, "name", "a distribution") if is_variable(value) else value
            for name, value in vars(self).items()
        }
        return ComponentPrior.__repr__(self.given(**shown))


def _check_distribution(name: str, given: Any) -> None:
    op = given.owner.op if is_variable(given) and given.owner else None
    random = isinstance(op, pt.random.op.RandomVariable | pm.SymbolicRandomVariable)
    if not random or given.name or not given.dtype.startswith("float"):
        example = "pm.Normal.dist(0, 2)" if name == "means" else "pm.HalfNormal.dist(1)"
        raise TypeError(
            f"{name} must be a continuous distribution made by .dist, such as {example}; "
            f"got {given!r}."
        )
    try:
        drawn = pm.draw(given, _CHECKED_DRAWS, random_seed=0, mode="FAST_COMPILE")
    except NotImplementedError:
        if any(v.name for v in ancestors([given])):  # its parameters may be what is improper
            return
        raise ValueError(
            f"{name} must be a proper prior, since empty components follow it."
        ) from None
    if name == "sds" and (drawn < 0).any():
        raise ValueError("sds must be a distribution of positive numbers, such as a HalfNormal.")


def _resized(dist: Any, shape: tuple[int, ...]) -> Any:
    return change_dist_size(dist, shape[: len(shape) - dist.owner.op.ndim_supp])


def _log_rows(dist: Any, value: Any) -> Any:
    """The density of each row of `value`, under a distribution of entries or of rows."""
    logp = pm.logp(dist, value)
    return logp if dist.owner.op.ndim_supp else logp.sum(axis=-1)


def independent_means(name: str, dist: Any, center: Any, unit: Any, **kwargs: Any) -> Any:
    """Rows of ``center + unit * dist``, of a `shape` (slots, d)."""

    def logp(value: Any, dist: Any, center: Any, unit: Any) -> Any:
        return _log_rows(dist, (value - center) / unit) - pt.log(unit).sum()

    return pm.CustomDist(
        name,
        _resized(dist, kwargs["shape"]),
        center,
        unit,
        dist=lambda dist, center, unit, size: center + unit * dist,
        logp=logp,
        support_point=lambda rv, size, dist, center, unit: center + unit * support_point(dist),
        signature="(d),(d),(d)->(d)",
        class_name="IndependentMeans",
        **kwargs,
    )


def squared_deviations(name: str, dist: Any, unit: Any, **kwargs: Any) -> Any:
    """Variances ``(unit * dist) ** 2``."""

    def logp(value: Any, dist: Any, unit: Any) -> Any:
        return pm.logp(dist, pt.sqrt(value) / unit) - pt.log(2 * unit * pt.sqrt(value))

    if dist.owner.op.ndim_supp:
        raise ValueError("sds must be a distribution of one number, under this family.")
    return pm.CustomDist(
        name,
        change_dist_size(dist, kwargs["shape"]),
        unit,
        dist=lambda dist, unit, size: (unit * dist) ** 2,
        logp=logp,
        support_point=lambda rv, size, dist, unit: (unit * support_point(dist)) ** 2,
        class_name="SquaredDeviations",
        **kwargs,
    )


def lkj_covariances(name: str, dist: Any, unit: Any, eta: float, **kwargs: Any) -> Any:
    """Covariances with deviations ``unit * dist`` and LKJ correlations, of a `shape` (..., d, d).

    LKJ is the law of the correlations of a Wishart matrix whose dof are ``2 eta + d - 1``.
    """
    shape = kwargs["shape"]
    d, dof = shape[-1], 2.0 * eta + shape[-1] - 1

    def draw(dist: Any, unit: Any, size: Any) -> Any:
        factor = bartlett(dof - np.arange(d), shape)
        factor *= (unit * dist / pt.sqrt((factor**2).sum(axis=-1)))[..., None]
        return factor @ factor.mT

    def logp(value: Any, dist: Any, unit: Any) -> Any:
        sds = pt.sqrt(pt.diagonal(value, axis1=-2, axis2=-1))
        log_volume = pt.log(sds).sum(axis=-1)
        correlations = 2 * (eta - 1) * (log_diagonal(pt.linalg.cholesky(value)) - log_volume)
        correlations += d * pt.gammaln(0.5 * dof) - multigammaln(0.5 * dof, d)
        return correlations + _log_rows(dist, sds / unit) - pt.log(2 * unit).sum() - d * log_volume

    def start(rv: Any, size: Any, dist: Any, unit: Any) -> Any:
        return ((unit * support_point(dist)) ** 2)[..., None] * np.eye(d)

    return pm.CustomDist(
        name,
        _resized(dist, shape[:-1]),
        unit,
        dist=draw,
        logp=logp,
        support_point=start,
        signature="(d),(d)->(d,d)",
        class_name="LKJCovariances",
        **kwargs,
    )
