"""A hyperparameter is a number (fixed), a PyMC variable (it has that prior) or None (default)."""

import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pymc as pm
from pytensor.graph.basic import Variable
from scipy import stats


class Learned(NamedTuple):
    """A hyperparameter left to its default prior, which both the model and the sampler read here.

    It is `floor` plus the variable `name`, which is gamma or, with a rate of 0, uniform to `upper`.
    """

    name: str
    shape: float
    rate: float
    upper: float = np.inf
    floor: float = 0.0

    def add(self, **options: Any) -> Any:
        """Add the variable, untransformed, to the model in context; return the hyperparameter."""
        prior = (pm.Gamma, self.shape, self.rate) if self.rate else (pm.Uniform, 0, self.upper)
        variable = prior[0](self.name, *prior[1:], default_transform=None, **options)
        return self.floor + variable if self.floor else variable

    def log_density(self, variable: Any) -> float:
        if not self.rate:
            return float(stats.uniform.logpdf(variable, 0, self.upper).sum())
        return float(stats.gamma.logpdf(variable, self.shape, 0, 1 / self.rate).sum())


def is_variable(value: Any) -> bool:
    """Whether `value` is a PyMC variable or an expression of some."""
    return isinstance(value, Variable)


def is_fixed(value: Any) -> bool:
    """Whether `value` is a number or an array of them."""
    return value is not None and not is_variable(value)


def as_numbers(name: str, value: Any, max_ndim: int) -> np.ndarray:
    """Read a fixed hyperparameter as a finite float array."""
    kind = ("a number", "a number or a vector", "a number, a vector or a matrix")[max_ndim]
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be {kind} or a PyMC variable, not {value!r}.")
    if numbers.ndim > max_ndim or not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be {kind}, and finite; got {value!r}.")
    return numbers.astype(float)


def check_scalar(name: str, value: Any, above: float, below: float = np.inf) -> None:
    """Check that a hyperparameter is a scalar, and that a fixed one lies in an open interval."""
    if isinstance(value, float) and above < value < below:  # as samplers ask, many times a draw
        return
    if is_variable(value):
        if value.ndim:
            raise ValueError(f"{name} must be a scalar, but this variable has {value.ndim} axes.")
    elif not above < as_numbers(name, value, 0) < below:
        limit = f" and below {below:g}" if below < np.inf else ""
        raise ValueError(f"{name} must be above {above:g}{limit}; got {value}.")


def _show(value: Any) -> str:
    if is_variable(value):
        return value.name or "a variable"
    return str(float(f"{value:.4g}") if isinstance(value, float) else value)


class Hyperparameters:
    """Base of the priors: attributes that hold PyMC variables are sampled with the model."""

    # Fixed values beyond these lose the digits that decide a move, or take too long to sum over.
    limits: ClassVar[dict[str, tuple[float, float]]] = {}

    def check(self) -> None:
        """Raise ValueError if a fixed attribute is out of range."""

    def check_limits(self) -> None:
        """Raise ValueError if a fixed attribute is valid, but too extreme to sample with."""
        for name, (least, most) in self.limits.items():
            value = getattr(self, name)
            if is_fixed(value) and value > 0 and not least <= value <= most:
                raise ValueError(
                    f"{name} is {value:g}, but only {least:g} to {most:g} can be sampled with."
                )

    def __post_init__(self) -> None:
        self.check()

    def draw_variables(self, draws: int) -> dict[str, np.ndarray]:
        """Prior draws of each of `variables`, the same at every call."""
        drawn = pm.draw(list(self.variables.values()), draws, 0, mode="FAST_COMPILE")
        return dict(zip(self.variables, drawn, strict=True))

    @property
    def variables(self) -> dict[str, Any]:
        """The attributes that are PyMC variables."""
        return {name: value for name, value in vars(self).items() if is_variable(value)}

    def given(self, **values: Any) -> Self:
        """A copy with some attributes replaced, unchecked."""
        changed = copy.copy(self)
        vars(changed).update(values)
        return changed

    def __repr__(self) -> str:
        shown = (
            f"{name}={_show(value)}" for name, value in vars(self).items() if value is not None
        )
        return f"{type(self).__name__}({', '.join(shown)})"
