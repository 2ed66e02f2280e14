"""Increasing maps of one column, from its recorded values to the scale that is modelled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.special import ndtr, ndtri


@dataclass(frozen=True)
class Transform:
    """A curve of ``u = (x - origin) / unit``, which goes on as a straight line past its knots.

    So it maps all numbers to all numbers: any new row has a density, and any draw a value.
    """

    origin: float
    unit: float
    knot: float  # the u of the column's smallest value

    def forward(self, x: ndarray) -> ndarray:
        u = (x - self.origin) / self.unit
        inner = np.clip(u, *self._knots())
        y = self._curve(inner)
        beyond = np.subtract(u, inner, out=np.zeros_like(y), where=u != inner)
        return y + beyond * np.exp(self._log_slope(y))

    def inverse(self, y: ndarray) -> ndarray:
        inner = self._within_knots(y)
        u = self._uncurve(inner) + (y - inner) * np.exp(-self._log_slope(inner))
        return self.origin + self.unit * u

    def log_slope(self, y: ndarray) -> ndarray:
        """The log of dy/dx, at the modelled values `y`."""
        return self._log_slope(self._within_knots(y)) - np.log(self.unit)

    def _within_knots(self, y: ndarray) -> ndarray:
        return np.clip(y, *self._curve(np.array(self._knots())))

    def _knots(self) -> tuple[float, float]:
        raise NotImplementedError

    def _curve(self, u: ndarray) -> ndarray:
        raise NotImplementedError

    def _uncurve(self, y: ndarray) -> ndarray:
        raise NotImplementedError

    def _log_slope(self, y: ndarray) -> ndarray:
        raise NotImplementedError


class Log(Transform):
    """For an amount, whose spread grows with its size. The unit is its typical size."""

    def _knots(self) -> tuple[float, float]:
        return self.knot, 1e30  # so that a wide draw from the prior does not overflow

    def _curve(self, u: ndarray) -> ndarray:
        return np.log(u)

    def _uncurve(self, y: ndarray) -> ndarray:
        return np.exp(y)

    def _log_slope(self, y: ndarray) -> ndarray:
        return -y

    def __str__(self) -> str:
        shift = f" {'-' if self.origin > 0 else '+'} {abs(self.origin):.4g}" if self.origin else ""
        return f"log(x{shift})"


class Probit(Transform):
    """For a column that is flat between two ends, which are the unit apart."""

    def _knots(self) -> tuple[float, float]:
        return self.knot, 1 - self.knot

    def _curve(self, u: ndarray) -> ndarray:
        return ndtri(u)

    def _uncurve(self, y: ndarray) -> ndarray:
        return ndtr(y)

    def _log_slope(self, y: ndarray) -> ndarray:
        return (y**2 + np.log(2 * np.pi)) / 2

    def __str__(self) -> str:
        return f"probit of {self.origin:.4g} to {self.origin + self.unit:.4g}"


KINDS = {"log": Log, "probit": Probit}


def to_plain(transform: Transform) -> dict[str, Any]:
    """A transform in types that JSON holds."""
    return {"kind": type(transform).__name__.lower(), "values": vars(transform)}


def from_plain(plain: dict[str, Any]) -> Transform:
    """The inverse of `to_plain`."""
    return KINDS[plain["kind"]](**plain["values"])
