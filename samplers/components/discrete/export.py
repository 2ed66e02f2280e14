"""Between the discrete component's fields and the model's variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from parsimix.models.components.discrete import CONCENTRATION, DISPERSION, Rates, Trees
from parsimix.samplers.components.discrete.component import Discrete


def log_gamma(rng: Generator, shape: ndarray) -> ndarray:
    """Logarithms of gamma draws, which stay finite however small the shape."""
    return np.log(rng.standard_gamma(shape + 1)) - rng.exponential(size=shape.shape) / shape


def learned(component: Discrete, trees: Trees) -> dict[str, ndarray]:
    """The hyperparameters that these columns have."""
    found = {
        CONCENTRATION.name: component.learned[0, : trees.n_answers].copy(),
        DISPERSION.name: component.learned[1, trees.counts],
    }
    return {name: values for name, values in found.items() if len(values)}


def restore(component: Discrete, trees: Trees, draw: Mapping[str, Any]) -> None:
    """The inverse of `learned`. Rates integrate out, so none are needed."""
    component.learned[0, : trees.n_answers] = draw.get(CONCENTRATION.name, 1.0)
    component.learned[1, trees.counts] = draw.get(DISPERSION.name, 1.0)


def present_rates(component: Discrete, trees: Trees, K: int) -> Rates:
    dispersion = component.learned[1, trees.counts]
    rates = trees.rates_of(np, component.log_shares[:K], dispersion)
    return Rates(trees, rates, np.tile(dispersion, (K, 1)))


def to_variables(
    trees: Trees,
    hyperparameters: Sequence[Mapping[str, Any]],
    log_shares: ndarray,
    occupied: Any,
    n_slots: int,
    rng: Generator,
) -> dict[str, ndarray]:
    """Every slot's masses and rates, for many draws. Those not `occupied` come from the prior.

    A node's total mass is independent of its shares, so it comes from the prior in every slot.
    """
    concentration, dispersion = (
        np.array([draw.get(each.name, ()) for draw in hyperparameters])
        for each in (CONCENTRATION, DISPERSION)
    )
    shapes = trees.shapes(np, concentration, dispersion)
    masses = log_gamma(rng, shapes[:, None].repeat(n_slots, axis=1))
    drawn, known = masses[occupied], trees.is_known
    own = log_shares + trees.log_totals(np, drawn)[0]
    if known.any():  # the greatest mass changes places with that of the cluster's class
        classes, rows = drawn[:, known], np.arange(len(own))[:, None]
        pair = np.column_stack([classes.argmax(axis=1), log_shares[:, known].argmax(axis=1)])
        classes[rows, pair] = classes[rows, pair[:, ::-1]]
        own[:, known] = classes
    masses[occupied] = own
    return {"branches": masses, "rates": trees.rates(np, masses, dispersion)}
