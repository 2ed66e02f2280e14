"""The prior of a cluster's mean and covariance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.models.components.families import Family
from parsimix.models.hyperparameters import (
    Hyperparameters,
    as_numbers,
    check_scalar,
    is_fixed,
    is_variable,
)
from parsimix.tables.reading import as_frame, column_name, list_names
from parsimix.tables.table import Table


@dataclass(repr=False, eq=False)
class ComponentPrior(Hyperparameters):
    """The prior of each cluster: ``mean_k ~ Normal(mean, covariance_k / kappa)``, and covariances
    built from inverse-gamma or inverse-Wishart draws with `dof` and `scale`.

    A number is fixed, a PyMC variable has that prior, and None takes the default. Values refer to
    the standardised columns unless the model has ``standardize=False``. A Series, a mapping or a
    DataFrame is matched to the columns by name.

    Parameters
    ----------
    mean : scalar or (d,), optional
        Centre of the cluster means. Default: the centre of the data.
    kappa : scalar, optional
        How many rows that centre is worth; above 0. Default: learned.
    dof : scalar, optional
        Degrees of freedom; above d - 1 for EEE, VEE, EVV and VVV, and above 0 for the others.
        Default: learned for EVV and VVV, d + 2 for EEE and VEE, and 3 for the others.
    scale : scalar, (d,) or (d, d), optional
        A multiple of the identity, a diagonal, or a positive definite matrix. Default: a learned
        diagonal.
    """

    mean: Any = None
    kappa: Any = None
    dof: Any = None
    scale: Any = None
    limits = {"kappa": (1e-100, 1e100), "dof": (1e-3, 1e9)}

    def __post_init__(self) -> None:
        self.mean, self.scale = _labelled(self.mean), _labelled(self.scale)
        self.check()

    @staticmethod
    def broad() -> ComponentPrior:
        """A fixed prior under which a cluster is about as wide as the whole data.

        The mean is the data's, kappa is 5 and dof is d + 2. The scale is the data's covariance or,
        for a spherical or diagonal family, its largest eigenvalue. It gives few, wide clusters, as
        in the paper of Bartcus, Chamroukhi and Glotin, who state no prior: it was found by trial.
        """
        return BroadPrior()

    def for_table(self, table: Table) -> Self:
        """The same prior, with values that name their columns put in the table's order."""
        labelled = {name: _labelled(getattr(self, name)) for name in ("mean", "scale")}
        return self.given(**{name: _in_order(name, v, table) for name, v in labelled.items()})

    def check(self) -> None:
        for name in ("kappa", "dof"):
            if getattr(self, name) is not None:
                check_scalar(name, getattr(self, name), 0)
        if is_fixed(self.mean):
            as_numbers("mean", self.mean, 1)
        if is_fixed(self.scale) and not is_positive(as_numbers("scale", self.scale, 2)):
            raise ValueError(
                "scale must be positive, or a symmetric positive definite matrix; "
                f"got {self.scale!r}."
            )

    def check_for(self, family: Family, d: int) -> None:
        """Check what depends on the family and on the number of columns."""
        for name, most_axes in (("mean", 1), ("scale", 2)):
            if (value := getattr(self, name)) is None:
                continue
            shape = value.type.shape if is_variable(value) else np.shape(value)
            if len(shape) > most_axes or any(length not in (d, None) for length in shape):
                raise ValueError(
                    f"{name} has shape {shape}, but {d} columns are being clustered. "
                    "Give one number, or one entry for each of those columns."
                )
        if family.full and is_fixed(self.dof) and self.dof <= d - 1:
            raise ValueError(
                f"dof must be above {d - 1} for {family.name} on {d} columns; got {self.dof}."
            )


@dataclass(repr=False, eq=False)
class BroadPrior(ComponentPrior):
    """What `ComponentPrior.broad` makes. A `dof` or `scale` of None is set from the data."""

    kappa: Any = 5.0

    def __repr__(self) -> str:
        plain = self.kappa == 5 and self.mean is self.dof is self.scale is None
        return "ComponentPrior.broad()" if plain else super().__repr__()


def _labelled(value: Any) -> Any:
    """Hold values that name their columns as pandas does, and a matrix's rows in that order."""
    if isinstance(value, Mapping):
        return pd.Series(value)
    if isinstance(value, xr.DataArray) and value.ndim in (1, 2):
        value = value.to_pandas()
    if not hasattr(value, "columns"):
        return value
    frame = as_frame(value)
    if frame.shape[0] == 1 < frame.shape[1]:  # as the mean of a Polars frame is
        return frame.iloc[0]
    return frame.loc[frame.columns] if set(frame.index) == set(frame.columns) else frame


def _in_order(name: str, value: Any, table: Table) -> Any:
    """Pick the table's columns by name, if both sides have names."""
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value
    labels = list(value.axes[-1])
    names = [column_name(label, table.named) for label in labels]
    if absent := [column for column in table.columns if column not in names]:
        if table.named and labels != list(range(len(labels))):
            raise ValueError(
                f"{name} has no entry for the columns {list_names(absent)}; "
                f"its names are {list_names(names)}."
            )
        return value.to_numpy()
    order = [names.index(column) for column in table.columns]
    return value.to_numpy()[np.ix_(*[order] * value.ndim)]


def is_positive(scale: np.ndarray) -> bool:
    """Whether a scale is positive or, as a matrix, symmetric and positive definite."""
    if scale.ndim < 2:
        return bool((scale > 0).all())
    if scale.shape[0] != scale.shape[1] or (np.diag(scale) <= 0).any():
        return False
    unit = scale / np.sqrt(np.outer(np.diag(scale), np.diag(scale)))
    return np.allclose(unit, unit.T) and bool(np.linalg.eigvalsh(unit)[0] > 0)
