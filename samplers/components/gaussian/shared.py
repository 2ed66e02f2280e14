"""Draws of what clusters share: a form, a volume, a rotation and the learned hyperparameters.

While measuring, each draw adds the log of its prior density over its conditional density to
`now.occam`. On average that is what integrating the part out would cost (Chib's identity).
"""

import math

from numpy.random import Generator

from parsimix.numerics import band
from parsimix.numerics import wishart as forms
from parsimix.numerics.compiler import kernel
from parsimix.numerics.variates import (
    gamma,
    log_gamma_density,
    log_uniform,
    normal,
    uniform,
)
from parsimix.samplers.components.gaussian import shapes
from parsimix.samplers.components.gaussian.evidence import form_squares
from parsimix.samplers.components.gaussian.parameters import (
    draw_covariance,
    draw_gaussian,
    draw_mass,
    set_form_root,
    squared_distance,
    whiten_mean,
)
from parsimix.samplers.components.gaussian.rotations import draw_rotation
from parsimix.samplers.scores import log_density_given_prior
from parsimix.samplers.state import SHARED_TURN, SPHERE, State

# Exactly tied values would drive a learned scale to zero. The prior has 1e-9 of its mass below.
_SMALLEST_SPREAD = 1e-19
_DOF_STEPS = 6


@kernel
def refresh(s: State) -> None:
    """Recompute what follows from the scale and the shared form."""
    band.copy(s.scale, s.forms[0])
    s.now.prior_normalizer = forms.log_normalizer(s, s.now.dof, band.factor(s.forms[0]))
    if not s.now.own_form:
        band.to_precision(s.shared_root, s.shared_precision)
        s.now.shared_log_root = band.log_determinant(s.shared_root)


@kernel
def _draw_gamma(
    s: State, rng: Generator, shape: float, rate: float, more_shape: float, more_rate: float
) -> float:
    """Draw from the conditional of a parameter whose prior is Gamma(shape, rate)."""
    value = gamma(rng, shape + more_shape) / (rate + more_rate)
    if s.now.measuring:
        s.now.occam += log_gamma_density(value, shape, rate)
        s.now.occam -= log_gamma_density(value, shape + more_shape, rate + more_rate)
    return value


@kernel
def _draw_form(s: State, rng: Generator) -> None:
    now, root, pooled = s.now, s.shared_root, s.forms[1]
    band.fill(pooled, 0.0)
    for k in range(now.K):
        band.combine(1.0, pooled, 1.0 / s.volume[k], form_squares(s, k), pooled)
    band.copy(pooled, root)
    dof = forms.add_prior(s, root, float(now.n))
    half_log_determinant = band.to_root(root)
    forms.draw_root(s, rng, dof, root)
    refresh(s)
    if now.measuring:
        now.occam += now.prior_normalizer - forms.log_normalizer(s, dof, half_log_determinant)
        now.occam += 0.5 * band.trace_product(pooled, s.shared_precision)
        now.occam += now.n * (0.5 * len(root) * math.log(2.0) - now.shared_log_root)


@kernel
def _trade_size(s: State, rng: Generator) -> None:
    """Multiply all volumes and divide the shared form by one factor, which no row can notice."""
    now, d = s.now, len(s.scale)
    inverse_volumes = 0.0
    for k in range(now.K):
        inverse_volumes += 1.0 / s.volume[k]
    log_factor = 2.0 * normal(rng) * math.sqrt(2.0 / (now.dof * (now.K + d)))
    factor = math.exp(log_factor)
    log_ratio = now.dof * ((d - now.K) * log_factor - inverse_volumes * (1.0 / factor - 1.0))
    log_ratio -= band.trace_product(s.scale, s.shared_precision) * (factor - 1.0)
    if log_uniform(rng) < 0.5 * log_ratio:
        for k in range(now.K):
            s.volume[k] *= factor
        band.combine(math.sqrt(factor), s.shared_root, 0.0, s.shared_root, s.shared_root)
    # Along this ridge the form is far less certain than its conditional says.
    now.occam += 0.5 * math.log(1.0 + now.n * d / (now.dof * now.K))


@kernel
def _draw_volume(s: State, rng: Generator) -> None:
    now, trace = s.now, 0.0
    for k in range(now.K):
        trace += shapes.trace_against(s, form_squares(s, k), s.own_root[k])
    shape, rate = 0.5 * now.dof, 0.5 * forms.mean_scale(s)
    now.volume = 1.0 / _draw_gamma(s, rng, shape, rate, 0.5 * now.n * len(s.scale), 0.5 * trace)


@kernel
def _draw_scale(s: State, rng: Generator) -> None:
    """Update the diagonal scale: one entry at a time, or all as one for a sphere."""
    now, scale = s.now, s.scale
    d = len(scale)
    tied = d if now.form == SPHERE else 1
    n_forms = now.K if now.own_form else 1
    for start in range(0, d, tied):
        precision = 0.0
        for k in range(n_forms):
            root = s.own_root[k] if now.own_form else s.shared_root
            size = s.volume[k] if now.shared_volume else 1.0
            precision += band.precision_entry(root, start, start) / size
        shape = 0.5 * now.dof * (n_forms + now.shared_volume / d)
        value = _draw_gamma(
            s, rng, now.spread_shape, now.spread_rate / now.dof, shape, 0.5 * precision
        )
        accepted = value > _SMALLEST_SPREAD * now.dof
        if now.shared_volume:
            # The shared volume's prior holds the scale too, in a factor that is not conjugate.
            growth = (value / scale[start, 0]) ** (1 / d) - 1.0
            accepted &= log_uniform(rng) < -0.5 * growth * forms.mean_scale(s) / now.volume
        if accepted:
            for j in range(start, start + tied):
                scale[j, 0] = value


@kernel
def _set_dof(s: State, dof: float) -> None:
    if s.now.spread_shape > 0.0:  # a learned scale is dof × spread; a given one stays as it is
        band.combine(dof / s.now.dof, s.scale, 0.0, s.scale, s.scale)
    s.now.dof = dof
    refresh(s)


@kernel
def _draw_dof(s: State, rng: Generator) -> None:
    """Random walk on the log of ``dof - d - 1``, with the clusters' forms integrated out."""
    now, d = s.now, len(s.scale)
    least, density = d + 1.0, log_density_given_prior(s)
    for _ in range(_DOF_STEPS):
        if now.halted:
            return
        # Large clusters pin it down and small ones do not, so steps of many lengths are tried.
        step = normal(rng) * math.sqrt(10.0 / (d + 4.0) / (now.K * d) ** uniform(rng))
        old = now.dof - least
        new = old * math.exp(step)
        _set_dof(s, least + new)
        gain = log_density_given_prior(s) - density
        if log_uniform(rng) < gain + now.dof_shape * step - now.dof_rate * (new - old):
            density += gain
        else:
            _set_dof(s, least + old)


@kernel
def _draw_kappa(s: State, rng: Generator) -> None:
    now = s.now
    distance = 0.0
    for k in range(now.K):
        distance += squared_distance(s, k, s.prior_mean)
    # The conditional is a gamma cut off at the limit. A slice step moves where most is cut off.
    shape, rate, limit = 1.0 + 0.5 * now.K * len(s.scale), 0.5 * distance, now.kappa_limit
    uncut = gamma(rng, shape) / rate
    top = min(limit, (uncut if uncut < limit else now.kappa) - log_uniform(rng) / rate)
    now.kappa = top * math.exp(log_uniform(rng) / shape)
    # The conditional's width, roughly, against the prior's.
    now.occam -= math.log(
        limit * rate / (4.0 * math.sqrt(shape)) + max(shape - limit * rate, 0) / 2.7
    )


@kernel
def draw_parameters(s: State, rng: Generator) -> None:
    """Update every parameter given the partition. Means are integrated out until the end."""
    now = s.now
    now.occam = 0.0
    if now.starting:
        # Python may have changed their prior, and each draw should have noise of its own.
        band.fill(s.drawn, False)
    if now.dof_shape > 0.0:
        if now.starting:
            _draw_dof(s, rng)
        # Rows cannot say much about it, so its conditional is about one unit wide in the log.
        excess = now.dof - len(s.scale) - 1.0
        now.occam += log_gamma_density(excess, now.dof_shape, now.dof_rate) + math.log(excess)
    for k in range(now.K):
        if now.halted:
            return
        if s.drawn[k]:
            whiten_mean(s, k)
        draw_covariance(s, rng, k)
    if now.turn == SHARED_TURN:
        for k in range(now.K):
            set_form_root(s, k, s.axes[k])
        occam = draw_rotation(s, rng, 0, now.K)
        # Reordering the axes gives d! equal modes, fewer when they run into each other.
        now.occam += min(0.0, occam + math.lgamma(len(s.scale) + 1.0))
    if now.shared_volume:
        _draw_volume(s, rng)
    if not now.own_form:
        _draw_form(s, rng)
    if now.own_volume:
        _trade_size(s, rng)
    if now.spread_shape > 0.0:
        _draw_scale(s, rng)
    refresh(s)
    for k in range(now.K):
        draw_mass(s, rng, k)
        draw_gaussian(s, rng, k)
    if now.kappa_limit > 0.0:
        _draw_kappa(s, rng)
    now.starting = False
