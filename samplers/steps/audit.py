"""Whether the fast step samples a model exactly. If not, it refuses and says why."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pymc as pm

from parsimix.models.components.covariances import own_variables
from parsimix.models.marks import Mark, fingerprints
from parsimix.models.terms import log_terms
from parsimix.samplers.chain import Chain
from parsimix.samplers.steps.density import log_densities
from parsimix.samplers.steps.functions import Point, PointFunction

_WELL_CONDITIONED = 1e6  # which leaves a density ten digits
BY_HAND = "Or write the mixture in plain PyMC, and sample it with step=px.LabelGibbs([labels])."
_UNDO = f"To fix a hyperparameter, pass its value to px.mixture_model. {BY_HAND}"
_REPLACED = (
    "its data are no longer those given to px.mixture_model",
    "Build a new model, or pass pm.Data to it and call pm.set_data.",
)


def refuse(reason: str, way_out: str = _UNDO) -> NoReturn:
    raise ValueError(f"parsimix's step cannot sample this model exactly: {reason}. {way_out}")


def audit(model: pm.Model, mark: Mark, assigned: Sequence[Any]) -> None:
    """Raise ValueError unless the mixture is as it was built."""
    free = {variable.name: variable for variable in model.free_RVs}
    for name in (mark.prefix + plain for plain in mark.free):
        if name not in free:
            refuse(f"'{name}' has been fixed, observed or removed")
        if model.rvs_to_values[free[name]] not in assigned:
            refuse(f"'{name}' is assigned to another step method")
        if model.rvs_to_transforms[free[name]] is not None:
            refuse(f"'{name}' has been given a transform")
    for name in (*mark.fingerprints, *mark.hyperparameters.values()):
        if name not in model.named_vars:
            refuse(f"'{name}' has been removed")
        if (
            name in mark.fingerprints.keys() - {mark.prefix + mark.rows}
            and model.named_vars[name] in model.observed_RVs
        ):
            refuse(f"'{name}' has been observed")
    if mark.tensor and mark.data_in(model) is None:
        refuse(*_REPLACED)
    for name, fingerprint in fingerprints(model, mark, mark.fingerprints).items():
        if fingerprint != mark.fingerprints[name]:
            refuse(f"'{name}' has been fixed or replaced")

    observed = model.rvs_to_values.get(model.named_vars[mark.prefix + mark.rows])
    table = mark.mixture.table.cells
    if not mark.tensor and not np.array_equal(getattr(observed, "data", ()), table, equal_nan=True):
        refuse(*_REPLACED)


class DensityCheck:
    """Sets the step's own density against the model's ``logp``, variable by variable.

    `audit` finds what was changed after building. This finds whatever was built otherwise.
    """

    def __init__(self, model: pm.Model, mark: Mark) -> None:
        built = (
            v.name for v in (*model.basic_RVs, *model.potentials) if v.name in mark.fingerprints
        )
        self.mark, self.names = mark, [name.removeprefix(mark.prefix) for name in built]
        terms = log_terms(model, [model.named_vars[mark.prefix + name] for name in self.names])
        self.logp = PointFunction(model, [term.sum() for term in terms], once=True)
        self.rows = ("labels", "cells", mark.rows)  # these share out one density

    def __call__(
        self, chain: Chain, found: Point, others: Point, unchecked: Container[str]
    ) -> None:
        """Raise ValueError unless both agree at `found`, the export of `chain`'s present state.

        `others` has the values of the user's variables. For the `unchecked` ones, the step reads
        the model's own density.
        """
        found, condition = _tamed(chain, found)
        ours = log_densities(chain, found)
        if strangers := set(self.names) - {*ours, *self.rows}:
            refuse(f"the step does not know '{self.mark.prefix}{min(strangers)}'")
        if absent := ours.keys() - {*self.names, "x"}:
            refuse(f"the step samples '{self.mark.prefix}{min(absent)}', but the model does not")
        point = {**others, **{self.mark.prefix + name: found[name] for name in self.mark.free}}
        theirs = dict(zip(self.names, self.logp(point), strict=True))
        theirs["x"] = sum(theirs.pop(name, 0.0) for name in self.rows)
        # Both lose digits to the condition of the covariances, and to a float32 of the user's.
        single = any(np.asarray(value).dtype == np.float32 for value in others.values())
        error = (1e-4 if single else 1e-7) + 1e-14 * condition
        for name in (name for name in ours if name not in unchecked):
            value = ours[name]
            size = abs(value) + found["labels" if name == "x" else name].size
            if not abs(theirs[name] - value) <= error * size:
                refuse(
                    f"the log density of '{self.mark.prefix}{name}' is {theirs[name]:.9g} in the "
                    f"model, where the step takes it to be {value:.9g}"
                )


def _tamed(chain: Chain, found: Mapping[str, np.ndarray]) -> tuple[dict[str, np.ndarray], float]:
    """Give every slot the covariance of a sound cluster, and say how ill-conditioned that is.

    The covariance of an outlier, or one drawn from a vague prior, can be all rounding error.
    """
    conditions = np.where(found["sizes"] > 0, 1.0, np.inf)
    if not chain.mixture.family.diagonal:
        occupied = found["covariances"][found["sizes"] > 0]
        deviations = np.sqrt(occupied.diagonal(axis1=1, axis2=2))
        correlations = occupied / deviations[:, None] / deviations[..., None]
        conditions[found["sizes"] > 0] = np.linalg.cond(correlations)
    slots, best = np.arange(len(conditions)), conditions.argmin()
    source = np.where(conditions <= _WELL_CONDITIONED, slots, best)
    own = own_variables(chain.mixture.family)
    tamed = {name: values[source] if name in own else values for name, values in found.items()}
    if "means" in found:
        tamed["means"] = found["means"][np.where(found["sizes"] > 0, slots, best)]
    return tamed, float(conditions[source].max())
