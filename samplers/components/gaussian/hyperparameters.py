"""Updates of the hyperparameters that are learned by default, given the first `K` clusters."""

import math

from numpy.random import Generator

from parsimix.numerics import band, kernel
from parsimix.numerics.variates import gamma, log_uniform, next_cut_gamma, normal, uniform
from parsimix.samplers.components.gaussian.evidence import log_evidence
from parsimix.samplers.components.gaussian.prior import Hyperprior
from parsimix.samplers.components.gaussian.shared import log_shared_prior, refresh
from parsimix.samplers.components.gaussian.state import GaussianState
from parsimix.samplers.partition import Partition

# Exactly tied values would drive a learned scale to zero. The prior has 1e-9 of its mass below.
SMALLEST_SPREAD = 1e-19
_DOF_STEPS = 6  # a draw's; their lengths vary, and some of so many will suit


@kernel
def spread_posterior(g: GaussianState, K: int, j: int) -> tuple[float, float]:
    """The shape and rate of column `j`'s spread, but for one factor if the volume is shared."""
    prior, n_matrices, precision = g.prior, K if g.own_matrix else 1, 0.0
    for k in range(n_matrices):
        root = g.matrix_roots[k] if g.own_matrix else g.matrix_root
        precision += band.precision_entry(root, j, j) / g.matrix_sizes[k]
    shape = 0.5 * prior.dof * (n_matrices + g.shared_volume / len(g.gap))
    return prior.of_spread.shape + shape, prior.of_spread.rate + 0.5 * prior.dof * precision


@kernel
def draw_spread(g: GaussianState, rng: Generator, K: int, backwards: bool) -> None:
    """Update one column at a time, or all as one for a sphere."""
    prior, d = g.prior, len(g.gap)
    count = 1 if g.spherical else d
    for position in range(count):
        j = count - 1 - position if backwards else position
        shape, rate = spread_posterior(g, K, j)
        value = gamma(rng, shape) / rate
        accepted, growth = value > SMALLEST_SPREAD, (value / prior.spread[j]) ** (1 / d)
        if g.shared_volume:  # Metropolis-Hastings for the factor, from that volume's prior
            accepted &= log_uniform(rng) < -0.5 * (growth - 1.0) * prior.volume_scale / g.volume
        if accepted:
            prior.volume_scale *= growth
            for column in range(j, d if g.spherical else j + 1):
                prior.spread[column] = value


@kernel
def _log_joint(g: GaussianState, K: int, dof: float) -> float:
    g.prior.dof = dof
    refresh(g)
    total = log_shared_prior(g)
    for k in range(K):
        total += log_evidence(g, k)
    return total


@kernel
def draw_dof(g: GaussianState, rng: Generator, partition: Partition) -> None:
    """Random walk on the log of the dof above their floor, with own matrices integrated out."""
    K, d, hyperprior, dof = partition.K, len(g.gap), g.prior.of_dof, g.prior.dof
    density = _log_joint(g, K, dof)
    for _ in range(_DOF_STEPS):
        if partition.halted:
            return
        # The longest steps suit the prior alone, and shrink as more columns inform it. K d large
        # variances pin it down that much more, so steps of all lengths between are tried.
        step = normal(rng) * math.sqrt(10.0 / (d + 4.0) / max(K * d, 1) ** uniform(rng))
        new = hyperprior.floor + (dof - hyperprior.floor) * math.exp(step)
        gain = _log_joint(g, K, new) - density
        if log_uniform(rng) < gain + hyperprior.shape * step - hyperprior.rate * (new - dof):
            dof, density = new, density + gain
    g.prior.dof = dof
    refresh(g)


@kernel
def _walk(hyperprior: Hyperprior, old: float, step: float) -> tuple[float, float]:
    """Step the log of a learned value's excess over its floor; give that and its log ratio."""
    if not hyperprior.learned:
        return old, 0.0
    new = hyperprior.floor + (old - hyperprior.floor) * math.exp(step)
    if not SMALLEST_SPREAD < new - hyperprior.floor < hyperprior.upper:
        return old, -math.inf
    return new, hyperprior.shape * step - hyperprior.rate * (new - old)


@kernel
def walk_together(g: GaussianState, rng: Generator, K: int) -> float:
    """Propose a short step of all of them, and return its log ratio for the caller to test.

    Half of the steps take the spreads along with kappa, which leaves the means' prior as it is.
    """
    prior, d, length = g.prior, len(g.gap), 1.5 * 0.15 ** uniform(rng)
    log_ratio, step = -_log_joint(g, K, prior.dof), length * normal(rng)
    prior.kappa, gain = _walk(prior.of_kappa, prior.kappa, step)
    step, length = step * (uniform(rng) < 0.5), 0.5 * length / math.sqrt(d)
    log_ratio += gain
    for j in range(1 if g.spherical else d):
        value, gain = _walk(prior.of_spread, prior.spread[j], step + length * normal(rng))
        for column in range(j, d if g.spherical else j + 1):
            prior.spread[column] = value
        log_ratio += gain
    dof, gain = _walk(prior.of_dof, prior.dof, length * normal(rng))
    return log_ratio + gain + _log_joint(g, K, dof)


@kernel
def kappa_posterior(g: GaussianState, K: int) -> tuple[float, float]:
    """The shape and rate of a gamma, which the prior cuts off at its upper end."""
    gap, hyperprior, distance = g.gap, g.prior.of_kappa, 0.0
    for k in range(K):
        for j in range(len(gap)):
            gap[j] = g.prior.mean[j] - g.means[k, j]
        distance += band.multiply(g.roots[k], gap, g.white)
    return hyperprior.shape + 0.5 * K * len(gap), hyperprior.rate + 0.5 * distance


@kernel
def draw_kappa(g: GaussianState, rng: Generator, K: int) -> None:
    (shape, rate), upper = kappa_posterior(g, K), g.prior.of_kappa.upper
    g.prior.kappa = next_cut_gamma(rng, shape, rate, upper, g.prior.kappa)
