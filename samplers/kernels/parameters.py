"""Draws of each cluster's own parameters given its rows and what all clusters share."""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.samplers.kernels import band, forms
from parsimix.samplers.kernels.clusters import copy_slot, posterior_mean
from parsimix.samplers.kernels.compiler import kernel, pasted
from parsimix.samplers.kernels.evidence import LOG_2PI, form_squares, log_weight
from parsimix.samplers.kernels.rotations import draw_rotation, rotation_of, turn_root
from parsimix.samplers.kernels.state import OWN_TURN, UNTURNED, State
from parsimix.samplers.kernels.variates import gamma, log_uniform, normal


@kernel
def draw_integrated(s: State, rng: Generator, k: int) -> None:
    """Draw the volume or form that `log_evidence` integrates out."""
    now = s.now
    if now.own_volume:
        trace = band.trace_product(form_squares(s, k), s.shared_precision)
        shape = 0.5 * (now.dof + s.count[k] * len(s.scale))
        s.volume[k] = 0.5 * (now.dof + trace) / gamma(rng, shape)
    elif now.shared_volume:
        # The size of the form that the shape was rescaled from: no row sees it, the scale does.
        band.to_precision(s.own_root[k], s.forms[0])
        trace = band.trace_product(s.scale, s.forms[0])
        s.volume[k] = 0.5 * trace / gamma(rng, 0.5 * now.dof * len(s.scale))
    elif now.own_form:
        root = s.own_root[k]
        band.copy(form_squares(s, k), root)
        dof = forms.add_prior(s, root, s.count[k])
        band.to_root(root)
        forms.draw_root(s, rng, dof, root)


@kernel
def set_form_root(s: State, k: int, out: ndarray) -> None:
    """Set `out` to the root of cluster `k`'s covariance before any rotation."""
    form = s.own_root[k] if s.now.own_form else s.shared_root
    volume = s.volume[k] if s.now.own_volume else s.now.volume
    band.combine(1.0 / math.sqrt(volume), form, 0.0, form, out)


@pasted
def draw_covariance(s: State, rng: Generator, k: int) -> None:
    """Update all of cluster `k`'s own part of its covariance."""
    if s.now.shared_volume:
        spare = s.now.capacity
        copy_slot(s, k, spare)
        if log_uniform(rng) < log_weight(s, rng, spare, True) - log_weight(s, rng, k, False):
            copy_slot(s, spare, k)
    draw_integrated(s, rng, k)
    if s.now.turn == OWN_TURN:
        set_form_root(s, k, s.axes[k])
        draw_rotation(s, rng, k, k + 1)


@kernel
def draw_gaussian(s: State, rng: Generator, k: int) -> None:
    """Assemble cluster `k`'s covariance, then draw its mean and its unnormalised weight.

    Given masses g ~ Gamma(count - discount), labels are independent with odds g × density, as
    long as no cluster empties. That holds for every partition prior of Gibbs type.
    """
    root, mean, noise = s.root[k], s.mean[k], s.vectors[0]
    if s.now.turn == UNTURNED:
        set_form_root(s, k, root)
    else:
        set_form_root(s, k, s.axes[k])
        turn_root(s.axes[k], rotation_of(s, k), root)
    width = 1.0 / math.sqrt(s.now.kappa + s.count[k])
    for j in range(len(mean)):
        noise[j] = width * normal(rng)
    band.solve(root, noise)
    posterior_mean(s, k, mean)
    for j in range(len(mean)):
        mean[j] += noise[j]
    band.multiply(root, mean, s.center[k])
    s.log_mass[k] = math.log(gamma(rng, s.count[k] - s.now.discount))
    s.log_peak[k] = s.log_mass[k] + band.log_determinant(root) - 0.5 * len(mean) * LOG_2PI


@kernel
def squared_distance(s: State, k: int, point: ndarray) -> float:
    """Squared distance of `point` from cluster `k`; its whitened gap is left in `vectors[1]`."""
    gap, mean = s.vectors[0], s.mean[k]
    for j in range(len(gap)):
        gap[j] = point[j] - mean[j]
    return band.multiply(s.root[k], gap, s.vectors[1])
