"""Compiled functions of a model's point, which cost little to call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc import pytensorf

from parsimix.models.terms import values_in

Point = Mapping[str, np.ndarray]


class PointFunction:
    """Evaluates `outputs`, which are written in the model's value variables.

    If it is called only a few times, `once` saves compiling, which would take far longer.
    """

    def __init__(
        self, model: pm.Model, outputs: Sequence[Any], once: bool = False, **options: Any
    ) -> None:
        inputs = values_in(model, outputs)
        self.inputs = [(value.name, value.dtype) for value in inputs]
        options |= {"mode": "FAST_COMPILE"} if once else {}
        with pytensor.config.change_flags(floatX="float64"):
            self.function = pytensorf.compile(inputs, list(outputs), trust_input=True, **options)

    def __call__(self, point: Point) -> list[np.ndarray]:
        return self.function(*[np.asarray(point[name], dtype) for name, dtype in self.inputs])
