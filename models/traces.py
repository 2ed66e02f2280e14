"""From a model and what `pm.sample` returned, to one mixture and its draws under plain names."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph.traversal import ancestors

from parsimix.models.compat import groups_of
from parsimix.models.components.independent import IndependentPrior
from parsimix.models.marks import Mark, marks_of
from parsimix.models.mixture import Mixture
from parsimix.models.observations.tensors import is_random, table_like
from parsimix.models.terms import other_terms

_AVERAGED = 200  # draws, whose mean stands for data that the model's variables move
_AVERAGED_NOTE = "The data depend on the model's variables. Plots show their posterior means."

Groups = dict[str, xr.Dataset]


def _mark_of(model: pm.Model) -> Mark:
    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a PyMC model, not {type(model).__name__}.")
    marks = [mark for mark in marks_of(model) if mark.prefix.startswith(model.prefix)]
    marks = [mark for mark in marks if mark.prefix.rstrip(":") == model.prefix] or marks
    if len(marks) != 1:
        advice = "Pass the model that one call of px.mixture_model returned."
        advice += "" if marks else " For a mixture written by hand, call px.Fit.from_labels."
        raise ValueError(f"The model holds {len(marks)} mixtures. {advice}")
    return marks[0]


def is_nested(model: pm.Model) -> bool:
    """Whether the names of the one mixture in `model` carry a prefix."""
    return bool(_mark_of(model).prefix)


def read_trace(model: pm.Model, idata: Any) -> tuple[Mixture, Groups]:
    """The one mixture in `model`, as it was sampled, and the groups of `idata`."""
    mark, groups, root = _mark_of(model), groups_of(idata), model.root
    mixture, data = mark.mixture, mark.data_in(root)
    terms = [term for term in other_terms(root, mark) if term.reads]
    random = data is not None and is_random(data)
    if data is not None and "posterior" in groups:
        table = table_like(mixture.table, _typical_rows(root, data, groups), random)
        if random:  # the prior was scaled before there were draws
            scale = _stored(root.named_vars[mark.prefix + "data_scale"], groups)
            table = replace(table, scale=scale, notes=(_AVERAGED_NOTE,))
        mixture = replace(mixture, table=table)
    embedded = random or bool(terms) or isinstance(mixture.prior, IndependentPrior)
    if embedded and mark.prefix + "labels" not in groups.get("posterior", [mark.prefix + "labels"]):
        raise ValueError("idata lacks 'labels'. Include them in the var_names of pm.sample.")
    # Components that are alike in the columns may differ in an outcome.
    merge = mixture.merge and not any("labels" in term.names for term in terms)
    return replace(mixture, embedded=embedded, merge=merge), _plain_names(root, mark, groups)


def _stored(variable: Any, groups: Groups) -> np.ndarray:
    """What `pm.Data` held during sampling, which `pm.set_data` may have changed since."""
    for title in ("constant_data", "observed_data"):
        if variable.name in groups.get(title, ()):
            values = groups[title][variable.name].values
            return values if variable.ndim else values.reshape(())
    return variable.eval()


def _typical_rows(model: pm.Model, data: Any, groups: Groups) -> np.ndarray:
    """The posterior mean of the tensor `data`."""
    met, posterior = set(ancestors([data], model.basic_RVs)), groups["posterior"]
    free = [variable for variable in model.free_RVs if variable in met]
    if absent := [variable.name for variable in free if variable.name not in posterior]:
        raise ValueError(
            f"The mixture's data depend on '{absent[0]}', which idata lacks. Include it in the "
            "var_names of pm.sample."
        )
    known = [variable for variable in (*model.data_vars, *model.observed_RVs) if variable in met]
    inputs = {variable: variable.type() for variable in (*known, *free)}
    evaluate = pytensor.function(
        list(inputs.values()), data, givens=inputs, mode="FAST_COMPILE", allow_input_downcast=True
    )
    given = [_stored(variable, groups) for variable in known]
    count = posterior.sizes["chain"] * posterior.sizes["draw"]
    chosen = range(0, count, -(-count // _AVERAGED)) if free else range(1)
    draws = [posterior[v.name].values.reshape(count, *posterior[v.name].shape[2:]) for v in free]
    total = sum(evaluate(*given, *(each[s] for each in draws)) for s in chosen)
    return np.divide(total, len(chosen))


def _plain_names(model: pm.Model, mark: Mark, groups: Groups) -> Groups:
    """Drop what belongs to other mixtures, and take the prefix off this one's names."""
    others = [other for other in marks_of(model) if other.prefix != mark.prefix]
    foreign = {name for other in others for name in other.fingerprints}
    dims = [other.prefix + "component" for other in others]
    plain = {}
    for title, group in groups.items():
        group = group.drop_vars(foreign, errors="ignore").drop_dims(dims, errors="ignore")
        own = [str(name) for name in group.variables if str(name).startswith(mark.prefix)]
        names = {name: name.removeprefix(mark.prefix) for name in own if mark.prefix}
        plain[title] = group.drop_vars(names.values(), errors="ignore").rename(names)
    return plain
