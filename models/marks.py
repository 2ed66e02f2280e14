"""Marks that tie PyMC variables to their mixture, and survive copying, `pm.do` and pickling."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pytensor.compile import ViewOp
from pytensor.graph.basic import Constant

from parsimix.models.mixture import Mixture


@dataclass(eq=False)
class Mark:
    """How a mixture was laid into a model."""

    mixture: Mixture
    truncation: int
    prefix: str  # what a nested model puts before each name
    free: list[str] = field(default_factory=list)  # plain names of its own free variables
    hyperparameters: dict[str, str] = field(default_factory=dict)  # names of `Mixture.variables`
    fingerprints: dict[str, int] = field(default_factory=dict)  # of how each variable was built


def marks_of(model: Any) -> list[Mark]:
    """The mark of each mixture in `model`."""
    found = (getattr(variable.tag, "parsimix_mark", None) for variable in model.basic_RVs)
    return list({mark.prefix: mark for mark in found if mark is not None}.values())


def fingerprints(model: Any, mark: Mark, names: Iterable[str]) -> dict[str, int]:
    """Digest how each named variable is computed from random variables and hyperparameters.

    Copying a model keeps the digests. Changing any step of a computation changes them.
    """
    known = {variable: variable.name for variable in model.basic_RVs}
    known |= {_unview(model[name]): name for name in mark.hyperparameters.values()}

    def digest(variable: Any) -> int:
        if isinstance(variable, Constant):
            data = variable.data
            return zlib.crc32(
                data.tobytes() if isinstance(data, np.ndarray) else repr(data).encode()
            )
        if variable.owner is None:
            return 0
        inputs = [of_input(_unview(parent)) for parent in variable.owner.inputs]
        return zlib.crc32(f"{variable.owner.op}{inputs}".encode())

    def of_input(variable: Any) -> Any:
        if variable not in known:
            known[variable] = digest(variable)
        return known[variable]

    return {name: digest(_unview(model[name])) for name in names}


def _unview(variable: Any) -> Any:
    """PyMC names a deterministic through a view, which copies of a model add and remove."""
    while variable.owner and isinstance(variable.owner.op, ViewOp):
        variable = variable.owner.inputs[0]
    return variable
