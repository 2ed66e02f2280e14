"""Whether the fast step samples a model exactly. If not, it refuses and says why."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from parsimix.models.marks import Mark, fingerprints
from parsimix.models.variables import filled_values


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
    if rows not in model.observed_RVs or not np.array_equal(data, filled_values(mark.mixture)):
        _refuse("its data are no longer those given to px.mixture_model")

    own = {free[mark.prefix + name] for name in mark.free}
    for variable in (*model.basic_RVs, *model.potentials):
        if variable.name not in mark.fingerprints:
            inputs = [variable] if variable in model.potentials else variable.owner.inputs
            used = sorted(v.name for v in own.intersection(ancestors(inputs, model.basic_RVs)))
            if used:
                _refuse(f"'{variable.name}' adds a density that depends on '{used[0]}'")
