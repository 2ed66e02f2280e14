"""What the rest of a model reads of one mixture."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pymc as pm
import pytensor
from pytensor.graph.traversal import ancestors

from parsimix.models.marks import Mark, unview


class Term(NamedTuple):
    """One variable's or potential's part of the log density, from outside the mixture."""

    variable: Any
    logp: Any  # by element, as a function of the model's value variables
    reads: set[str]  # the mixture's free variables, by their plain names
    names: set[str]  # its variables that the term is written in, deterministics included


def log_terms(model: pm.Model, variables: Sequence[Any]) -> list[Any]:
    """The log density of each of `variables`, by element."""
    with pytensor.config.change_flags(floatX="float64"):  # as the mixture was built
        return model.logp(list(variables), sum=False) if variables else []


def values_in(model: pm.Model, graphs: Sequence[Any]) -> list[Any]:
    """The value variables that `graphs` depend on, in the model's order."""
    used = set(ancestors(graphs))
    return [value for value in model.value_vars if value in used]


def other_terms(model: pm.Model, mark: Mark) -> list[Term]:
    """Every term of `model` that the mixture did not add."""
    # PyMC 5 lists an observed variable again after each posterior prediction.
    distinct = dict.fromkeys([*model.basic_RVs, *model.potentials])
    others = [variable for variable in distinct if variable.name not in mark.fingerprints]
    free = {mark.prefix + name: name for name in mark.free}
    named = {unview(model.named_vars[name]): name for name in mark.fingerprints}
    terms = []
    for variable, logp in zip(others, log_terms(model, others), strict=True):
        reads = {free[v.name] for v in values_in(model, [logp]) if v.name in free}
        inputs = [variable] if variable in model.potentials else variable.owner.inputs
        met = ancestors(inputs, [*model.basic_RVs, *named])
        names = {named[v].removeprefix(mark.prefix) for v in met if v in named}
        terms.append(Term(variable, logp, reads, names if reads else set()))
    return terms


def reading(terms: Sequence[Term], names: Collection[str]) -> list[Term]:
    """Those of `terms` that depend on any of these free variables."""
    return [term for term in terms if not term.reads.isdisjoint(names)]


def indexed_by_component(model: pm.Model, mark: Mark) -> dict[Any, list[int]]:
    """The user's free variables that have the mixture's ``component`` dimension, and its axes."""
    found = {}
    for variable in model.free_RVs:
        dims = model.named_vars_to_dims.get(variable.name, ())
        axes = [axis for axis, dim in enumerate(dims) if dim == mark.prefix + "component"]
        if axes and variable.name not in mark.fingerprints:
            found[variable] = axes
    return found
