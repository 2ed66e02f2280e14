"""Names, dimensions and types of a mixture's variables, shared by the model and its samplers."""

from functools import cache
from typing import Any

import numpy as np

from parsimix.models.components.covariances import axis_dims, part_dims
from parsimix.models.components.resolved import resolve
from parsimix.models.hyperparameters import Learned
from parsimix.models.mixture import Mixture
from parsimix.models.partitions.builtin import DirichletProcess

# ArviZ's plots keep the name "column" for themselves.
DIMENSIONS = ("row", "component", "stick", "data_column", "data_column_2", "axis")


_DISCRETE = {
    "concentration": ("discrete_column",),
    "dispersion": ("count_column",),
    "branches": ("component", "branch"),
    "rates": ("component", "level"),
}


def breaks_sticks(mixture: Mixture) -> bool:
    """Whether labels are drawn from stick-breaking weights, or weights given the clusters."""
    kind = type(mixture.partition)
    return issubclass(kind, DirichletProcess) and kind.log_v is DirichletProcess.log_v


@cache
def label_dtype(slots: int) -> np.dtype:
    """The smallest signed integer that numbers the slots."""
    return np.min_scalar_type(-slots)


def coordinates(mixture: Mixture, slots: int) -> dict[str, Any]:
    """The coordinates of each dimension."""
    (n, d), columns = mixture.shape, list(mixture.table.columns)
    values = (np.arange(n), np.arange(slots), np.arange(slots - 1), columns, columns, np.arange(d))
    found: dict[str, Any] = dict(zip(DIMENSIONS, values, strict=True))
    found["factor"] = np.arange(mixture.family.rank)
    if mixture.trees:
        found |= mixture.trees.coordinates()
        found["table_column"] = [*columns, *(column.name for column in mixture.table.discrete)]
    return {name: each for name, each in found.items() if len(each) or name == "stick"}


def dimensions(mixture: Mixture) -> dict[str, tuple[str, ...]]:
    """The dimensions of each variable that has any."""
    return {
        **dict.fromkeys(("weights", "sizes", "real_sizes", "log_masses"), ("component",)),
        **dict.fromkeys(("means", "variances"), ("component", "data_column")),
        "covariances": ("component", "data_column", "data_column_2"),
        "cluster_of": ("component",),
        "sticks": ("stick",),
        "labels": ("row",),
        "cells": ("cell",),
        "x": ("row", "table_column" if mixture.trees else "data_column"),
        **(_DISCRETE if mixture.trees else {}),
        "spread": axis_dims(mixture.family),
        **part_dims(mixture.family),
    }


def names(mixture: Mixture) -> set[str]:
    """Those of the model's variables that the mixture adds, but for its rows and the user's own."""
    found = {"weights", "sizes", "means", "covariances", "labels", "K", "entropy"}
    found |= {"sticks"} if breaks_sticks(mixture) else {"real_sizes", "log_masses"}
    found |= {each.name for each in resolve(mixture) if isinstance(each, Learned)}
    found |= {*_DISCRETE} if mixture.trees else set()
    return found | mixture.partition.latent_names | part_dims(mixture.family).keys()


def stacked_names(mixture: Mixture) -> list[str]:
    """The variables that say what the components are."""
    found = ["means", "noise", "loadings"] if mixture.family.low_rank else ["means", "covariances"]
    if not mixture.trees:
        return found
    discrete = ["rates", "dispersion"] if len(mixture.trees.counts) else ["rates"]
    return found + discrete if mixture.shape[1] else discrete


def stick_weights(xp: Any, sticks: Any) -> Any:
    """Weights from sticks held as ``-log(1 - share)``, where shares near 1 do not round away."""
    zero = xp.zeros_like(sticks.sum(axis=-1, keepdims=True))
    left = xp.exp(-xp.concatenate([zero, sticks.cumsum(axis=-1)], axis=-1))
    return left * xp.concatenate([-xp.expm1(-sticks), zero + 1], axis=-1)


def mass_weights(xp: Any, log_masses: Any) -> Any:
    """Weights from unnormalised log masses."""
    masses = xp.exp(log_masses - log_masses.max(axis=-1, keepdims=True))
    return masses / masses.sum(axis=-1, keepdims=True)


def entropy(xp: Any, sizes: Any, n: Any) -> Any:
    """Entropy of the clusters' shares of the rows. Sorting makes it exact under relabelling."""
    sizes = xp.sort(sizes, axis=-1).astype("float64")
    return (sizes / n * xp.log(n / xp.maximum(sizes, 1))).cumsum(axis=-1)[..., -1]
