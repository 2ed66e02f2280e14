"""One mixture to be fitted: its data, family and priors, free of any PyMC model."""

import copy
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from parsimix.models.components.conflict import check_against_rows
from parsimix.models.components.discrete import Trees
from parsimix.models.components.families import FAMILIES, Family, find_family, with_rank
from parsimix.models.components.independent import IndependentPrior
from parsimix.models.components.priors import BroadPrior, ComponentPrior, is_positive
from parsimix.models.hyperparameters import Hyperparameters
from parsimix.models.observations.tensors import is_tensor
from parsimix.models.partitions import builtin as partitions
from parsimix.models.partitions.builtin import DirichletProcess
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.tables.kinds import Judge
from parsimix.tables.knowledge import Knowledge
from parsimix.tables.preparation import read_table
from parsimix.tables.table import Table

BY_HAND = "written by hand"  # describes the priors of a mixture that only its labels tell of
_PLAIN_SETTINGS = ("standardize", "merge", "outliers", "kappa_limit", "embedded")
_SAVED_BY_VALUE = {
    kind.__name__: kind
    for kind in (
        ComponentPrior,
        BroadPrior,
        DirichletProcess,
        partitions.PitmanYor,
        partitions.FiniteMixture,
        partitions.MixtureOfFiniteMixtures,
    )
}


class Described(PartitionPrior):
    """Stands for a prior that was code or a PyMC variable, which a saved file cannot hold."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __repr__(self) -> str:
        return self.description

    def log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        raise self.error()

    def error(self) -> ValueError:
        if self.description == BY_HAND:
            return ValueError("A fit made from labels alone does not know its model's prior.")
        return ValueError(
            f"The prior {self.description} was your own code or variable, which a saved file only "
            "describes. Call fit again with that prior to sample more or to get the model."
        )


@dataclass(frozen=True, eq=False)
class Mixture:
    """What is believed about one table. `specify` makes one from the user's arguments."""

    table: Table
    family: Family
    partition: PartitionPrior
    prior: Any  # a ComponentPrior, or Described
    standardize: bool
    merge: bool = True  # whether components that are not distinct make one cluster
    outliers: bool = True  # whether sparse and tiny groups are counted apart
    kappa_limit: float | None = None  # of a learned kappa, if a saved fit had another default
    embedded: bool = False  # whether the draws follow a larger model, and not this mixture alone

    @property
    def shape(self) -> tuple[int, int]:
        """The modelled rows, and the continuous columns."""
        n, d = self.table.values.shape
        return n, d

    @cached_property
    def trees(self) -> Trees | None:
        """The model of the discrete columns, if there are any."""
        return Trees(self.table.discrete, self.table.codes) if self.table.discrete else None

    @property
    def is_grouped(self) -> bool:
        """Whether a draw's clusters may differ from its components."""
        return self.merge or self.outliers or self.table.input_known is not None

    @property
    def by_hand(self) -> bool:
        """Whether nothing is known of the model, so that the family and priors mean nothing."""
        return isinstance(self.partition, Described) and repr(self.partition) == BY_HAND

    @cached_property
    def center(self) -> np.ndarray:
        """What standardising subtracts from each column."""
        return self.table.center

    @cached_property
    def scale(self) -> np.ndarray:
        """What standardising divides each column by: one number if the family needs that."""
        scale = self.table.scale
        return np.full_like(scale, np.sqrt(np.mean(scale**2))) if self.family.one_scale else scale

    @property
    def variables(self) -> dict[str, Any]:
        """The hyperparameters that are PyMC variables, keyed ``partition.*`` or ``prior.*``."""
        return {
            f"{owner}.{name}": variable
            for owner in ("partition", "prior")
            for name, variable in getattr(self, owner).variables.items()
        }

    def given(self, values: dict[str, Any]) -> Mixture:
        """A copy in which hyperparameters, keyed as in `variables`, have other values."""
        changes: dict[str, dict[str, Any]] = {}
        for key, value in values.items():
            owner, name = key.split(".")
            changes.setdefault(owner, {})[name] = value
        changed = copy.copy(self)  # which keeps `scale`, as `dataclasses.replace` would not
        for owner, own in changes.items():
            vars(changed)[owner] = getattr(self, owner).given(**own)
        return changed

    def in_units(self, center: Any, scale: Any, kappa_limit: Any) -> Mixture:
        """A copy with other values, or tensors, for what the prior takes from the data."""
        changed = copy.copy(self)
        vars(changed).update(center=center, scale=scale, kappa_limit=kappa_limit)
        return changed

    def check_ranges(self, owners: Collection[str]) -> None:
        """Raise ValueError if a hyperparameter of one of these attributes is out of range."""
        for owner in owners:
            getattr(self, owner).check()
        if "prior" in owners:
            self.prior.check_for(self.family, self.shape[1])

    def check(self) -> None:
        """Raise ValueError unless the priors are valid for this table and can be sampled."""
        for prior in (self.partition, self.prior):
            if isinstance(prior, Described):
                raise prior.error()
        self.check_ranges(("partition", "prior"))
        if self.family.low_rank and isinstance(self.prior, BroadPrior | IndependentPrior):
            raise ValueError(
                f"{self.family.name} takes a plain px.ComponentPrior, whose dof and scale are "
                "those of its noise. Use that, or one of px.families."
            )
        needs_covariance = isinstance(self.prior, BroadPrior) and self.family.full
        if needs_covariance and not is_positive(
            self.table.correlation - 1e-12 * np.eye(self.shape[1])
        ):
            raise ValueError(
                f"For {self.family.name} the broad prior's scale is the data's covariance, which "
                "is singular here. Use more rows than columns, a diagonal family or another prior."
            )

    def check_alone(self, wanted: str, way_out: str) -> None:
        """Raise ValueError if the draws follow a larger model, which is needed for `wanted`."""
        if self.embedded:
            raise ValueError(
                f"These draws follow a PyMC model of your own, so {wanted} cannot be worked out "
                f"from the mixture alone. {way_out}"
            )

    def settings(self) -> dict[str, Any]:
        """Everything but the table, in types that JSON holds."""
        return {
            "family": self.family.name,
            "rank": self.family.rank or None,
            "partition": _to_plain(self.partition),
            "prior": _to_plain(self.prior),
            **{name: getattr(self, name) for name in _PLAIN_SETTINGS},
        }

    @classmethod
    def from_settings(cls, table: Table, settings: dict[str, Any]) -> Mixture:
        """The inverse of `settings`."""
        partition, prior = (_from_plain(settings[name]) for name in ("partition", "prior"))
        family = with_rank(find_family(settings["family"]), settings["rank"], len(table.columns))
        return cls(table, family, partition, prior, *(settings[name] for name in _PLAIN_SETTINGS))


def _to_plain(prior: Hyperparameters) -> dict[str, Any]:
    if type(prior) not in _SAVED_BY_VALUE.values() or prior.variables:
        return {"description": repr(prior)}
    values = {name: np.asarray(value).tolist() for name, value in vars(prior).items()}
    return {"kind": type(prior).__name__, "values": values}


def _from_plain(plain: dict[str, Any]) -> Any:
    if "description" in plain:
        return Described(plain["description"])
    return _SAVED_BY_VALUE[plain["kind"]](**plain["values"])


def specify(
    data: Any,
    family: str = "VVV",
    partition: PartitionPrior | None = None,
    prior: ComponentPrior | None = None,
    standardize: bool = True,
    resolution: Any = "auto",
    real_rows: bool = True,
    *,
    copies: str = "each",
    merge: bool | None = None,
    outliers: bool | None = None,
    in_model: bool = False,
    knowledge: Knowledge | None = None,
    are_related: Judge | None = None,
    rank: int | None = None,
) -> Mixture:
    """Check the model arguments of `fit` and `mixture_model`, and fill in their defaults.

    Unless `real_rows`, the data only give the table's shape, and the prior need not suit them.
    Unless `in_model`, what only ``pm.sample`` can sample is refused.
    """
    partition = DirichletProcess() if partition is None else partition
    prior = ComponentPrior() if prior is None else prior
    if not isinstance(partition, PartitionPrior):
        raise TypeError(
            f"partition must be a partition prior such as px.DirichletProcess(), not {partition!r}."
        )
    if not isinstance(prior, ComponentPrior):
        raise TypeError(f"prior must be a px.ComponentPrior(...), not {prior!r}.")
    if not in_model and (is_tensor(data) or isinstance(prior, IndependentPrior)):
        raise TypeError(
            f"{'A tensor as data' if is_tensor(data) else 'An IndependentPrior'} needs a PyMC "
            "model. Pass it to px.mixture_model, call pm.sample, and then px.Fit(model, idata)."
        )
    # Whoever fixes the number of components means them as the clusters.
    regrouped = not isinstance(partition, partitions.FiniteMixture)
    switches = {
        "standardize": standardize,
        "merge": regrouped if merge is None else merge,
        "outliers": regrouped if outliers is None else outliers,
    }
    for name, value in switches.items():
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {value!r}.")
    chosen, table = (
        find_family(family),
        read_table(data, resolution, copies, knowledge, are_related),
    )
    if not table.columns:
        _refuse_gaussian_prior(prior)
    # With no continuous column, the family that has nothing of a cluster's own stands in.
    chosen = with_rank(chosen, rank, len(table.columns)) if table.columns else FAMILIES["EEI"]
    _check_classes(table, partition)
    mixture = Mixture(
        table, chosen, partition, prior.for_table(table), *map(bool, switches.values())
    )
    mixture.check()
    partition.check_limits()
    prior.check_limits()
    if real_rows:
        check_against_rows(mixture.prior, table, mixture.standardize)
    return mixture


def _refuse_gaussian_prior(prior: ComponentPrior) -> None:
    if type(prior) is not ComponentPrior or any(each is not None for each in vars(prior).values()):
        raise ValueError(
            f"{prior!r} is for continuous columns, and every column here is discrete. Leave prior "
            "out, or pass kinds='continuous'."
        )


def _check_classes(table: Table, partition: PartitionPrior) -> None:
    """Each known label needs a component."""
    if table.input_known is None or partition.variables:
        return
    n, count = len(table.values), len(table.discrete[-1].levels)
    if not np.isfinite(partition.without_latent().log_v_table(n, count + 256)[count:]).any():
        raise ValueError(f"known has {count} labels, but {partition!r} allows fewer clusters.")
