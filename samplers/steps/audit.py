"""Whether the fast step samples a model exactly. If not, it refuses and says why."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.traversal import ancestors

from parsimix.models.components.covariances import part_dims
from parsimix.models.marks import Mark, fingerprints
from parsimix.models.variables import dimensions
from parsimix.samplers.chain import Chain
from parsimix.samplers.steps.density import log_densities

_ROWS = ("labels", "cells", "x")  # these share out one density
_WELL_CONDITIONED = 1e6  # which leaves a density ten digits


def _refuse(reason: str) -> NoReturn:
    raise ValueError(
        f"parsimix's step cannot sample this model exactly: {reason}. To fix a hyperparameter, "
        "pass its value to px.mixture_model. For any other change, write the mixture in plain "
        "PyMC and sample it with step=px.LabelGibbs([labels])."
    )


def audit(model: pm.Model, mark: Mark, assigned: Sequence[Any]) -> None:
    """Raise ValueError unless the mixture is as it was built and nothing else leans on it."""
    free = {variable.name: variable for variable in model.free_RVs}
    for name in (mark.prefix + plain for plain in mark.free):
        if name not in free:
            _refuse(f"'{name}' has been fixed, observed or removed")
        if model.rvs_to_values[free[name]] not in assigned:
            _refuse(f"'{name}' is assigned to another step method")
        if model.rvs_to_transforms[free[name]] is not None:
            _refuse(f"'{name}' has been given a transform")
    for name in (*mark.fingerprints, *mark.hyperparameters.values()):
        if name not in model.named_vars:
            _refuse(f"'{name}' has been removed")
        if (
            name in mark.fingerprints.keys() - {mark.prefix + "x"}
            and model[name] in model.observed_RVs
        ):
            _refuse(f"'{name}' has been observed")
    for name, fingerprint in fingerprints(model, mark, mark.fingerprints).items():
        if fingerprint != mark.fingerprints[name]:
            _refuse(f"'{name}' has been fixed or replaced")

    rows = model[mark.prefix + "x"]
    data = getattr(model.rvs_to_values.get(rows), "data", ())
    if not np.array_equal(data, mark.mixture.table.values, equal_nan=True):
        _refuse("its data are no longer those given to px.mixture_model")

    own = {free[mark.prefix + name] for name in mark.free}
    for variable in (*model.basic_RVs, *model.potentials):
        if variable.name not in mark.fingerprints:
            inputs = [variable] if variable in model.potentials else variable.owner.inputs
            used = sorted(v.name for v in own.intersection(ancestors(inputs, model.basic_RVs)))
            if used:
                _refuse(f"'{variable.name}' adds a density that depends on '{used[0]}'")


class DensityCheck:
    """Sets the step's own density against the model's ``logp``, variable by variable.

    `audit` finds what was changed after building. This finds whatever was built otherwise.
    """

    def __init__(self, model: pm.Model, mark: Mark) -> None:
        built = (
            v.name for v in (*model.basic_RVs, *model.potentials) if v.name in mark.fingerprints
        )
        self.mark, self.names = mark, [name.removeprefix(mark.prefix) for name in built]
        with pytensor.config.change_flags(floatX="float64"):
            terms = model.logp([model.named_vars[mark.prefix + n] for n in self.names], sum=False)
            totals = [term.sum() for term in terms]
            used = set(ancestors(totals))
            inputs = [value for value in model.value_vars if value in used]
            self.inputs = [value.name for value in inputs]
            # Compiling would take far longer than these few evaluations.
            self.logp = model.compile_fn(totals, inputs=inputs, point_fn=False, mode="FAST_COMPILE")

    def __call__(
        self, chain: Chain, found: Mapping[str, np.ndarray], others: Mapping[str, Any]
    ) -> None:
        """Raise ValueError unless both agree at `found`, the export of `chain`'s present state.

        `others` has the values of the user's variables.
        """
        found, condition = _tamed(chain, found)
        ours = log_densities(chain, found)
        if strangers := set(self.names) - {*ours, *_ROWS}:
            _refuse(f"the step does not know '{self.mark.prefix}{min(strangers)}'")
        if absent := ours.keys() - set(self.names):
            _refuse(f"the step samples '{self.mark.prefix}{min(absent)}', but the model does not")
        point = {**others, **{self.mark.prefix + name: found[name] for name in self.mark.free}}
        theirs = dict(zip(self.names, self.logp(*map(point.get, self.inputs)), strict=True))
        theirs["x"] = sum(theirs.pop(name, 0.0) for name in _ROWS)
        # Both lose digits to the condition of the covariances, and to a float32 of the user's.
        single = any(np.asarray(value).dtype == np.float32 for value in others.values())
        error = (1e-4 if single else 1e-7) + 1e-14 * condition
        for name, value in ours.items():
            size = abs(value) + found["labels" if name == "x" else name].size
            if not abs(theirs[name] - value) <= error * size:
                _refuse(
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
    dims = dimensions(chain.mixture)
    own = {name for name in part_dims(chain.mixture.family) if "component" in dims[name]}
    tamed = {name: values[source] if name in own else values for name, values in found.items()}
    tamed["means"] = found["means"][np.where(found["sizes"] > 0, slots, best)]
    return tamed, float(conditions[source].max())
