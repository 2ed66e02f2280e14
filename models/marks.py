"""Marks that tie PyMC variables to their mixture, and survive copying, `pm.do` and pickling."""

from dataclasses import dataclass, field
from typing import Any

from pytensor.graph.traversal import ancestors

from parsimix.models.mixture import Mixture


@dataclass(eq=False)
class Mark:
    """How a mixture was laid into a model.

    Attributes
    ----------
    prefix : str
        What a nested model puts before each name.
    free : list of str
        Plain names of the mixture's own free variables.
    hyperparameters : dict
        The model's name for each of `Mixture.variables`.
    parents : dict
        For each of the mixture's variables, the named variables that it was built from.
    """

    mixture: Mixture
    truncation: int
    prefix: str
    free: list[str] = field(default_factory=list)
    hyperparameters: dict[str, str] = field(default_factory=dict)
    parents: dict[str, set[str]] = field(default_factory=dict)


def marks_of(model: Any) -> list[Mark]:
    """The mark of each mixture in `model`."""
    found = (getattr(variable.tag, "parsimix_mark", None) for variable in model.basic_RVs)
    return list({mark.prefix: mark for mark in found if mark is not None}.values())


def named_parents(model: Any, variable: Any) -> set[str]:
    """The nearest named variables of `model` that `variable` is computed or drawn from."""
    named = {other: name for name, other in model.named_vars.items()}
    inputs = variable.owner.inputs if variable.owner else []
    return {named[other] for other in ancestors(inputs, blockers=named) if other in named}
