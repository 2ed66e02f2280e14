"""Refuse a component prior that cannot be meant for these rows, as when its units are mistaken."""

from contextlib import suppress

import numpy as np
from scipy import stats

from parsimix.models.components.priors import ComponentPrior
from parsimix.models.hyperparameters import is_fixed
from parsimix.models.partitions.prior import PRIOR_DRAWS
from parsimix.tables.table import Table

_LEVEL = 1e-9  # the prior probability of the rows, below which the two conflict
_LEARNED_KAPPA = 0.1  # a learned kappa could stretch to any mean, so it counts as this
_SCALE_RANGE = (1e-100, 1e100)  # in units of the column's variance: products must not overflow


def check_against_rows(prior: ComponentPrior, table: Table, standardize: bool) -> None:
    """Raise ValueError if every plausible `mean` or `scale` conflicts with the rows."""
    if prior.mean is None and prior.scale is None:
        return
    values = {name: np.array([v], float) for name, v in vars(prior).items() if is_fixed(v)}
    if prior.variables:
        with suppress(NotImplementedError):  # an improper prior has no draws, and excludes nothing
            values |= prior.draw_variables(PRIOR_DRAWS)
    kappa = np.min(values.get("kappa", _LEARNED_KAPPA))
    dof = np.max(values.get("dof", len(table.columns) + 2))
    with np.errstate(over="ignore"):
        if "mean" in values:
            _check_mean(values["mean"], kappa, table, standardize)
        if "scale" in values:
            _check_scale(values["scale"], dof, table, standardize)


def _check_mean(means: np.ndarray, kappa: float, table: Table, standardize: bool) -> None:
    """Even a cluster as wide as the data puts a row within sqrt(1 + 1 / kappa) of the mean."""
    means = means.reshape(len(means), -1) * np.ones(len(table.columns))
    means = table.center + table.scale * means if standardize else means
    low, high = np.nanmin(table.values, axis=0), np.nanmax(table.values, axis=0)
    gaps = np.maximum(means.min(axis=0) - high, low - means.max(axis=0)) / table.scale
    j = int(gaps.argmax())
    if gaps[j] > stats.norm.isf(_LEVEL) * np.sqrt(1 + 1 / kappa):
        reading = (
            "With standardize=True it counts standard deviations from the data's centre: pass "
            "standardize=False if it is in the data's units."
            if standardize
            else "With standardize=False it is in the data's units: leave that out if it counts "
            "standard deviations from the data's centre."
        )
        raise ValueError(
            f"The prior's mean lies far from every row: near {np.median(means[:, j]):.4g} in "
            f"'{table.columns[j]}', whose values run from {low[j]:.4g} to {high[j]:.4g}. "
            f"{reading} If it is meant to be there, fix kappa small enough to reach the rows."
        )


def _check_scale(scales: np.ndarray, dof: float, table: Table, standardize: bool) -> None:
    """A vague scale may be too wide on purpose, so it is refused only if the other units fit."""
    diagonals = scales.diagonal(0, 1, 2) if scales.ndim == 3 else scales.reshape(len(scales), -1)
    as_given = np.median(diagonals, axis=0) * np.ones(len(table.columns))
    in_data_units = as_given / table.scale**2
    meant, other = (as_given, in_data_units) if standardize else (in_data_units, as_given)
    if not ((meant > _SCALE_RANGE[0]) & (meant < _SCALE_RANGE[1])).all():
        raise ValueError(
            f"The prior's scale must be within {_SCALE_RANGE[0]:g} to {_SCALE_RANGE[1]:g} times "
            f"each column's variance. Check it, and that standardize={standardize} is meant."
        )
    # A cluster is as narrow as the data if a chi-square with `dof` exceeds the scale.
    as_meant, otherwise = stats.chi2.sf([meant.max(), other.max()], dof)
    if standardize and as_meant < _LEVEL and otherwise > 0.01:
        raise ValueError(
            f"The prior's scale is {meant.max():.3g} times the variance of "
            f"'{table.columns[int(meant.argmax())]}', since with standardize=True it refers to "
            "standardised columns. Pass standardize=False if it is in the data's units."
        )
