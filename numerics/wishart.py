"""The conjugate distribution of a covariance, with degrees of freedom and a scale in `band` form.

A full scale gives the inverse Wishart. A diagonal one gives each variance an inverse gamma with
shape dof / 2 and scale ``scale[j] / 2``; if `spherical`, all columns share one such variance.
"""

import math

from numpy import ndarray, uintp
from numpy.random import Generator

from parsimix.numerics import band
from parsimix.numerics.compiler import kernel
from parsimix.numerics.variates import gamma, next_gamma, normal

LOG_PI = math.log(math.pi)


@kernel
def log_normalizer(spherical: bool, dof: float, half_log_det: float, like: ndarray) -> float:
    """The density's constant for a scale shaped `like` this, less its powers of 2 and pi."""
    d, width = like.shape
    if width == 1:
        variances = 1 if spherical else d
        return variances * (dof * half_log_det / d - math.lgamma(0.5 * dof))
    total = dof * half_log_det
    for j in range(d):
        total -= math.lgamma(0.5 * (dof - j))
    return total


@kernel
def log_density(spherical: bool, dof: float, scale: ndarray, root: ndarray, work: ndarray) -> float:
    """Of the covariance that has this `root`. `work` is scratch of the same shape."""
    d, width = scale.shape
    band.to_precision(root, work)
    total = (dof + width + 1.0) * band.log_determinant(root) - 0.5 * band.trace_product(scale, work)
    total -= 0.5 * d * (dof * math.log(2.0) + 0.5 * (width - 1) * LOG_PI)
    band.copy(scale, work)
    return log_normalizer(spherical, dof, band.factor(work), work) + total / (d if spherical else 1)


@kernel
def draw_root(rng: Generator, spherical: bool, dof: float, root: ndarray) -> None:
    """Replace the root of a scale by the root of a draw (Bartlett's decomposition)."""
    d, width = root.shape
    diagonal = 0.0
    for j in range(d - 1, -1, -1):
        if not spherical or j == d - 1:
            diagonal = math.sqrt(2.0 * gamma(rng, 0.5 * (dof - max(width - 1 - j, 0))))
        reach = min(j + 1, width)
        for offset in range(reach):
            root[j, offset] *= diagonal
        for back in range(1, reach):
            z = normal(rng)
            for offset in range(back, reach):
                root[j, uintp(offset)] += z * root[j - back, uintp(offset - back)]


@kernel
def nudge_root(
    rng: Generator,
    spherical: bool,
    dof: float,
    scale_root: ndarray,
    root: ndarray,
    step: float,
    work: ndarray,
) -> None:
    """Renew the share `step` squared of the gammas and normals behind `root`. It is reversible."""
    (d, width), kept, diagonal = root.shape, 1.0 - step * step, 0.0
    band.copy(scale_root, work)
    draw_root(rng, spherical, dof, work)
    for j in range(d):
        old, fresh = root[j, 0] / scale_root[j, 0], work[j, 0] / scale_root[j, 0]
        if not spherical or j == 0:
            shape = 0.5 * (dof - (width - 1 - j) * (width > 1))
            stays, leaves = gamma(rng, kept * shape), gamma(rng, step * step * shape)
            enters = gamma(rng, step * step * shape)
            diagonal = math.sqrt(old * old * stays / (stays + leaves) + 2.0 * enters)
        for offset in range(min(j + 1, width)):
            row = scale_root[j, offset]
            normals = math.sqrt(kept) * (root[j, offset] - old * row)
            root[j, offset] = diagonal * row + normals + step * (work[j, offset] - fresh * row)


@kernel
def reflect_root(
    rng: Generator, spherical: bool, dof: float, scale_root: ndarray, root: ndarray
) -> None:
    """Mirror the gammas and normals from which `draw_root` would have made `root`."""
    d, width = root.shape
    both = 0.0
    for j in range(d):
        if not spherical or j == 0:
            old, shape = root[j, 0] / scale_root[j, 0], 0.5 * (dof - max(width - 1 - j, 0))
            both = old + math.sqrt(2.0 * next_gamma(rng, shape, 0.5 * old * old, True))
        for offset in range(min(j + 1, width)):
            root[j, offset] = both * scale_root[j, offset] - root[j, offset]
