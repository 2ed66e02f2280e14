"""Draws of each cluster's own parameters given its rows and what all clusters share.

Where clusters overlap, labels and parameters hold each other in place, and fresh draws move the
boundary by a slow random walk. So parameters that are still `drawn` are mirrored about the centre
of their conditional instead (overrelaxation), which keeps a boundary moving the way it was going.
"""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band
from parsimix.numerics import wishart as forms
from parsimix.numerics.compiler import kernel
from parsimix.numerics.variates import gamma, normal, reflect_gamma
from parsimix.samplers.clusters import posterior_mean
from parsimix.samplers.components.gaussian import shapes
from parsimix.samplers.components.gaussian.evidence import LOG_2PI, form_squares
from parsimix.samplers.components.gaussian.rotations import draw_rotation, rotation_of, turn_root
from parsimix.samplers.state import OWN_TURN, UNTURNED, State


@kernel
def whiten_mean(s: State, k: int) -> None:
    """Leave in `center` the normals behind cluster `k`'s mean, which nothing else depends on."""
    center, point = s.center[k], s.vectors[2]
    posterior_mean(s, k, point)
    squared_distance(s, k, point)
    for j in range(len(center)):
        center[j] = -s.vectors[1, j] * math.sqrt(s.now.kappa + s.count[k])


@kernel
def _next_gamma(s: State, rng: Generator, k: int, shape: float, value: float) -> float:
    return reflect_gamma(rng, shape, value) if s.drawn[k] else gamma(rng, shape)


@kernel
def draw_integrated(s: State, rng: Generator, k: int) -> None:
    """Draw the volume or form that `log_evidence` integrates out."""
    now = s.now
    if now.own_volume:
        trace = band.trace_product(form_squares(s, k), s.shared_precision)
        shape = 0.5 * (now.dof + s.count[k] * len(s.scale))
        rate = 0.5 * (now.dof + trace)
        s.volume[k] = rate / _next_gamma(s, rng, k, shape, rate / s.volume[k])
    elif now.shared_volume:
        # The size of the form that the shape was rescaled from: no row sees it, the scale does.
        trace = shapes.trace_against(s, s.scale, s.own_root[k])
        s.volume[k] = 0.5 * trace / gamma(rng, 0.5 * now.dof * len(s.scale))
    elif now.own_form:
        root = form_squares(s, k)
        dof = forms.add_prior(s, root, s.count[k])
        band.to_root(root)
        if s.drawn[k]:
            forms.reflect_root(s, rng, dof, root, s.own_root[k])
        else:
            forms.draw_root(s, rng, dof, root)
            band.copy(root, s.own_root[k])


@kernel
def set_form_root(s: State, k: int, out: ndarray) -> None:
    """Set `out` to the root of cluster `k`'s covariance before any rotation."""
    form = s.own_root[k] if s.now.own_form else s.shared_root
    volume = s.volume[k] if s.now.own_volume else s.now.volume
    band.combine(1.0 / math.sqrt(volume), form, 0.0, form, out)


@kernel
def draw_covariance(s: State, rng: Generator, k: int) -> None:
    """Update all of cluster `k`'s own part of its covariance."""
    draw_integrated(s, rng, k)
    if s.now.shared_volume:
        shapes.update(s, rng, k, form_squares(s, k))
    if s.now.turn == OWN_TURN:
        set_form_root(s, k, s.axes[k])
        draw_rotation(s, rng, k, k + 1)


@kernel
def draw_mass(s: State, rng: Generator, k: int) -> None:
    """Draw cluster `k`'s unnormalised weight.

    Given masses g ~ Gamma(count - discount), labels are independent with odds g × density, as
    long as no cluster empties. That holds for every partition prior of Gibbs type.
    """
    shape = s.count[k] - s.now.discount
    s.log_mass[k] = math.log(_next_gamma(s, rng, k, shape, math.exp(s.log_mass[k])))


@kernel
def assemble_root(s: State, k: int) -> None:
    """Make the root of cluster `k`'s covariance from its parts, and set its peak density."""
    root = s.root[k]
    if s.now.turn == UNTURNED:
        set_form_root(s, k, root)
    else:
        set_form_root(s, k, s.axes[k])
        turn_root(s.axes[k], rotation_of(s, k), root)
    s.log_peak[k] = s.log_mass[k] + band.log_determinant(root) - 0.5 * len(root) * LOG_2PI


@kernel
def draw_gaussian(s: State, rng: Generator, k: int) -> None:
    """Assemble cluster `k`'s covariance and draw its mean, once its mass is drawn."""
    root, mean, noise = s.root[k], s.mean[k], s.vectors[0]
    assemble_root(s, k)
    width = 1.0 / math.sqrt(s.now.kappa + s.count[k])
    for j in range(len(mean)):
        noise[j] = width * (-s.center[k, j] if s.drawn[k] else normal(rng))
    band.solve(root, noise)
    posterior_mean(s, k, mean)
    for j in range(len(mean)):
        mean[j] += noise[j]
    band.multiply(root, mean, s.center[k])
    s.drawn[k] = True


@kernel
def squared_distance(s: State, k: int, point: ndarray) -> float:
    """Squared distance of `point` from cluster `k`; its whitened gap is left in `vectors[1]`."""
    gap, mean = s.vectors[0], s.mean[k]
    for j in range(len(gap)):
        gap[j] = point[j] - mean[j]
    return band.multiply(s.root[k], gap, s.vectors[1])
