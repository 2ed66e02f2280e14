"""The conjugate random matrix of a family: one variance, one an axis, or an inverse Wishart.

With prior (dof, scale) and n rows whose squares are B, the posterior is (dof + n, scale + B).
A sphere's one variance sees all d columns: (dof + n d, scale + tr B).
"""

import math

from numpy import ndarray, uintp
from numpy.random import Generator

from parsimix.numerics import band
from parsimix.numerics.compiler import kernel
from parsimix.numerics.variates import gamma, normal, reflect_gamma
from parsimix.samplers.state import MATRIX, SPHERE, State


@kernel
def add_prior(s: State, squares: ndarray, count: float) -> float:
    """Turn `squares` into the posterior's scale and return its degrees of freedom."""
    d = len(squares)
    if s.now.form != SPHERE:
        band.combine(1.0, squares, 1.0, s.scale, squares)
        return s.now.dof + count
    total = s.scale[0, 0]
    for j in range(d):
        total += squares[j, 0]
    for j in range(d):
        squares[j, 0] = total
    return s.now.dof + count * d


@kernel
def log_normalizer(s: State, dof: float, half_log_determinant: float) -> float:
    """The density's normalising constant, less the powers of 2 and pi that cancel in ratios."""
    d = len(s.scale)
    if s.now.form != MATRIX:
        variances = 1 if s.now.form == SPHERE else d
        return variances * (dof * half_log_determinant / d - math.lgamma(0.5 * dof))
    total = dof * half_log_determinant
    for j in range(d):
        total -= math.lgamma(0.5 * (dof - j))
    return total


@kernel
def draw_root(s: State, rng: Generator, dof: float, root: ndarray) -> None:
    """Replace the root of a scale by the root of a draw from the form (Bartlett)."""
    d, width = root.shape
    diagonal = 0.0
    for j in range(d - 1, -1, -1):
        if s.now.form != SPHERE or j == d - 1:
            lost = d - 1 - j if s.now.form == MATRIX else 0
            diagonal = math.sqrt(2.0 * gamma(rng, 0.5 * (dof - lost)))
        reach = min(j + 1, width)
        for offset in range(reach):
            root[j, offset] *= diagonal
        for back in range(1, reach):
            z = normal(rng)
            for offset in range(back, reach):
                root[j, uintp(offset)] += z * root[j - back, uintp(offset - back)]


@kernel
def reflect_root(s: State, rng: Generator, dof: float, scale_root: ndarray, root: ndarray) -> None:
    """Mirror the gammas and normals from which `draw_root` would have made `root`."""
    d, width = root.shape
    both = 0.0
    for j in range(d):
        if s.now.form != SPHERE or j == 0:
            old = root[j, 0] / scale_root[j, 0]
            lost = d - 1 - j if s.now.form == MATRIX else 0
            both = old + math.sqrt(2.0 * reflect_gamma(rng, 0.5 * (dof - lost), 0.5 * old * old))
        for offset in range(min(j + 1, width)):
            root[j, offset] = both * scale_root[j, offset] - root[j, offset]


@kernel
def mean_scale(s: State) -> float:
    """Geometric mean of the scale's diagonal: the scale of a shared volume's prior."""
    return math.exp(band.log_determinant(s.scale) / len(s.scale))
