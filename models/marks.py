"""Marks that tie PyMC variables to their mixture, and survive copying, `pm.do` and pickling."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

import numpy as np
from pytensor.compile import ViewOp
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from parsimix.models.mixture import Mixture

# PyMC shows a step a variable without its model, so the models that hold a mixture are kept here.
MODELS: WeakSet[Any] = WeakSet()


@dataclass(eq=False)
class Mark:
    """How a mixture was laid into a model."""

    mixture: Mixture
    truncation: int
    prefix: str  # what a nested model puts before each name
    rows: str = "x"  # plain name of the rows' term, which is another if the user has an "x"
    tensor: bool = False  # whether the data are one; the mixture's table then gave only a start
    recentered: bool = False  # whether the prior's centre moves with the average of that tensor
    free: list[str] = field(default_factory=list)  # plain names of its own free variables
    hyperparameters: dict[str, str] = field(default_factory=dict)  # names of `Mixture.variables`
    fingerprints: dict[str, int] = field(default_factory=dict)  # of how each variable was built

    def data_in(self, model: Any) -> Any:
        """The tensor that is its data in `model`, or None if they are not or no longer one."""
        term = model.named_vars.get(self.prefix + self.rows)
        if not self.tensor or term is None:
            return None
        graph = ancestors([model.rvs_to_values.get(term, term)], model.basic_RVs)
        return next((v for v in graph if getattr(v.tag, "parsimix_data", 0) == self.prefix), None)


def marks_of(model: Any) -> list[Mark]:
    """The mark of each mixture in `model`."""
    found = (getattr(variable.tag, "parsimix_mark", None) for variable in model.basic_RVs)
    return list({mark.prefix: mark for mark in found if mark is not None}.values())


def fingerprints(model: Any, mark: Mark, names: Iterable[str]) -> dict[str, int]:
    """Digest how each named variable is computed from random variables and hyperparameters.

    Copying a model keeps the digests. Changing any step of a computation changes them.
    """
    known = {variable: variable.name for variable in model.basic_RVs}
    known |= {unview(model[name]): name for name in mark.hyperparameters.values()}
    known[mark.data_in(model)] = "data"

    def digest(variable: Any) -> int:
        if isinstance(variable, Constant):
            data = variable.data
            return zlib.crc32(
                data.tobytes() if isinstance(data, np.ndarray) else repr(data).encode()
            )
        if variable.owner is None:
            return 0
        inputs = [of_input(unview(parent)) for parent in variable.owner.inputs]
        return zlib.crc32(f"{variable.owner.op}{inputs}".encode())

    def of_input(variable: Any) -> Any:
        if variable not in known:
            known[variable] = digest(variable)
        return known[variable]

    return {name: digest(unview(model.named_vars[name])) for name in names}


def unview(variable: Any) -> Any:
    """PyMC names a deterministic through a view, which copies of a model add and remove."""
    while variable.owner and isinstance(variable.owner.op, ViewOp):
        variable = variable.owner.inputs[0]
    return variable
