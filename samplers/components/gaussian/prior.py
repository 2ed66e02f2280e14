"""The Gaussian component's hyperparameters, as the kernels hold them."""

import math
from collections.abc import Mapping
from typing import Any

from numpy import ndarray

from parsimix.models.components.resolved import ResolvedPrior
from parsimix.models.hyperparameters import Learned
from parsimix.numerics import Struct, array, band, kernel, wishart

_FIRST_KAPPA = 1e-3  # so weak that the first means follow their rows


class Hyperprior(Struct):
    """The numbers of a `Learned`, if the hyperparameter is one."""

    learned: bool
    shape: float
    rate: float
    upper: float
    floor: float

    def take(self, resolved: object) -> None:
        self.learned = isinstance(resolved, Learned)
        if isinstance(resolved, Learned):
            self.name, self.shape, self.rate, self.upper, self.floor = resolved


class Prior(Struct):
    """A mean is Normal(`mean`, covariance / `kappa`); a matrix is `wishart` with `dof` and `scale`.

    An own volume is InverseGamma(dof / 2, dof / 2), and a shared one has `volume_scale` / 2 for its
    scale. A learned scale is diagonal: `dof` times `spread`.
    """

    spherical: bool
    mean = array("d")
    kappa: float
    dof: float
    scale = array("d", "matrix_width")
    spread = array("d", fill=1)
    of_kappa: Hyperprior
    of_dof: Hyperprior
    of_spread: Hyperprior

    # which `refresh` sets
    factor = array("d", "matrix_width")  # Cholesky's, of the scale
    log_normalizer: float
    volume_scale: float  # the geometric mean of the scale's diagonal

    def take(self, resolved: ResolvedPrior) -> None:
        """Take on the fixed values, which must be numbers. Learned ones stay, once started."""
        self.mean[:], kappa, dof, scale = resolved
        self.of_kappa.take(kappa)
        self.of_dof.take(dof)
        self.of_spread.take(scale)
        self.kappa = (self.kappa or _FIRST_KAPPA) if self.of_kappa.learned else kappa
        self.dof = (self.dof or dof.floor + dof.shape / dof.rate) if self.of_dof.learned else dof
        if not self.of_spread.learned:
            self.scale[:] = band.to_band(scale) if scale.ndim == 2 else scale[:, None]

    def learned(self, order: Any = ...) -> dict[str, Any]:
        """The model's variable for each learned hyperparameter, with the axes in this `order`."""
        found: dict[str, Any] = {}
        if self.of_kappa.learned:
            found[self.of_kappa.name] = self.kappa
        if self.of_dof.learned:
            found[self.of_dof.name] = self.dof - self.of_dof.floor
        if self.of_spread.learned:
            found[self.of_spread.name] = self.spread[0 if self.spherical else order].copy()
        return found

    def set_learned(self, draw: Mapping[str, Any]) -> None:
        """The inverse of `learned`."""
        if self.of_kappa.learned:
            self.kappa = draw[self.of_kappa.name]
        if self.of_dof.learned:
            self.dof = self.of_dof.floor + draw[self.of_dof.name]
        if self.of_spread.learned:
            self.spread[:] = draw[self.of_spread.name]
            self.scale[:, 0] = self.dof * self.spread

    @kernel
    def refresh(self) -> None:
        scale, factor = self.scale, self.factor
        if self.of_spread.learned:
            for j in range(len(scale)):
                scale[j, 0] = self.dof * self.spread[j]
        band.copy(scale, factor)
        half_log_determinant = band.factor(factor)
        self.log_normalizer = self.log_normalizer_at(self.dof, half_log_determinant)
        self.volume_scale = math.exp(band.log_determinant(scale) / len(scale))

    @kernel
    def log_normalizer_at(self, dof: float, half_log_determinant: float) -> float:
        return wishart.log_normalizer(self.spherical, dof, half_log_determinant, self.scale)

    @kernel
    def add_to(self, squares: ndarray, n: float) -> float:
        """Turn the `squares` of `n` rows into the matrix's posterior scale; return its dof."""
        if not self.spherical:
            band.combine(1.0, squares, 1.0, self.scale, squares)
            return self.dof + n
        band.fill(squares, self.scale[0, 0] + band.trace(squares))  # one variance sees all columns
        return self.dof + n * len(squares)
