"""Typical values of a tensor that is a mixture's data, which scale its prior and start it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from scipy.optimize import minimize

from parsimix.models.components.resolved import data_settings
from parsimix.models.marks import Mark, marks_of
from parsimix.models.mixture import Mixture
from parsimix.models.observations.tensors import is_random, table_like
from parsimix.models.terms import log_terms, values_in
from parsimix.samplers.steps.functions import Point, PointFunction

_MOST_STEPS = 100  # a mode need only be near, and a group whose outcomes are all 1 has none


def settle(model: pm.Model, mark: Mark, point: Point) -> tuple[Mixture, dict[str, np.ndarray]]:
    """The mixture for its data as they are now, and the values of the variables that give them.

    Those are the mode of the model's other terms, which puts a latent value at its measurement.
    Then a Gaussian of that width stands in for the mixture, which gives residuals by least squares.
    The model's own record of the prior's scaling is set to match.
    """
    if not mark.tensor:
        return mark.mixture, {}
    data, start = mark.data_in(model), {}
    (rows,) = model.replace_rvs_by_values([data])
    evaluate = PointFunction(model, [rows], once=True)

    def mixture_at(start: Point) -> Mixture:
        table = table_like(mark.mixture.table, evaluate({**point, **start})[0], is_random(data))
        return replace(mark.mixture, table=table)

    ours = {m.prefix + name for m in marks_of(model) for name in m.free}
    free = [v for v in values_in(model, [rows]) if v.name not in ours and v.dtype[0] == "f"]
    if free:
        logps = log_terms(model, [*model.basic_RVs, *model.potentials])
        apart = [t for t in logps if ours.isdisjoint(v.name for v in values_in(model, [t]))]
        logp = pt.add(0.0, *(term.sum() for term in apart))
        start = _mode(model, logp, free, point)
        gaps = (rows - rows.mean(axis=0)) / mixture_at(start).table.scale
        start = _mode(model, logp - 0.5 * (gaps**2).sum(), free, {**point, **start})
    mixture = mixture_at(start)
    for name, value in data_settings(mixture, mark.recentered).items():
        model.named_vars[mark.prefix + name].set_value(np.asarray(value))
    return mixture, start


def _mode(model: pm.Model, logp: Any, free: list[Any], point: Point) -> dict[str, np.ndarray]:
    """The values of `free` that make `logp` largest, from `point`."""
    first = {value.name: point[value.name] for value in free}
    try:
        gradients: Any = pt.grad(logp, free, disconnected_inputs="ignore")
    except NotImplementedError, NullTypeGradError:
        return first
    evaluate = PointFunction(model, [logp, *gradients], once=True)
    ends = np.cumsum([values.size for values in first.values()])

    def unflatten(flat: np.ndarray) -> dict[str, np.ndarray]:
        parts = zip(first.items(), np.split(flat, ends[:-1]), strict=True)
        return {name: part.reshape(like.shape).astype(like.dtype) for (name, like), part in parts}

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, *slopes = evaluate({**point, **unflatten(flat)})
        return -float(value), -np.concatenate([np.ravel(slope) for slope in slopes], dtype=float)

    flat = np.concatenate([values.ravel() for values in first.values()], dtype=float)
    options = {"maxiter": _MOST_STEPS, "gtol": 0}  # a tolerance for the gradient would have units
    with np.errstate(all="ignore"):
        found = minimize(loss, flat, jac=True, method="L-BFGS-B", options=options)
    return unflatten(found.x) if np.isfinite(found.fun) else first
