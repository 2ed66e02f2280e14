"""Each shared parameter's prior density over its conditional, for `scores`. No move uses these."""

import math

from parsimix.numerics import givens, kernel, wishart
from parsimix.numerics.variates import log_gamma_density
from parsimix.samplers.components.gaussian import hyperparameters, rotations, shared
from parsimix.samplers.components.gaussian.state import GaussianState
from parsimix.samplers.partition import Partition


@kernel
def log_shared_ratio(g: GaussianState, partition: Partition) -> float:
    K, prior, d = partition.K, g.prior, len(g.gap)
    total = shared.log_shared_prior(g)
    if g.shared_volume:
        shape, rate = shared.volume_posterior(g, K)
        total -= log_gamma_density(1.0 / g.volume, shape, rate)
    if not g.own_matrix:
        dof, root = shared.matrix_posterior(g, K), g.matrix_root
        total -= wishart.log_density(g.spherical, dof, g.pooled_squares, root, g.matrix_squares)
        if g.own_volume:  # along the ridge of `trade_size`, the matrix is far less certain
            total += 0.5 * math.log(1.0 + (dof - prior.dof) * d / (prior.dof * K))
    if g.shared_rotation:
        total += _log_rotation_ratio(g, K)
    if prior.of_spread.learned:
        for j in range(1 if g.spherical else d):
            shape, rate = hyperparameters.spread_posterior(g, K, j)
            total += log_gamma_density(prior.spread[j], prior.of_spread.shape, prior.of_spread.rate)
            total -= log_gamma_density(prior.spread[j], shape, rate)
    if prior.of_dof.learned:  # rows say little of it, so its log has a conditional about 1 wide
        excess = prior.dof - prior.of_dof.floor
        total += log_gamma_density(excess, prior.of_dof.shape, prior.of_dof.rate) + math.log(excess)
    if prior.of_kappa.learned:
        # The prior's width over the conditional's, each as the exponential of an entropy. That is
        # nearly normal if the upper end is far off, and exponential if it cuts most away.
        (shape, rate), upper = hyperparameters.kappa_posterior(g, K), prior.of_kappa.upper
        uncut = upper * rate / math.sqrt(2.0 * math.pi * math.e * shape)
        total -= math.log(uncut + max(shape - upper * rate, 0.0) / math.e)
    return total


@kernel
def _log_rotation_ratio(g: GaussianState, K: int) -> float:
    """Plane by plane. Reordering the axes gives d! equal modes, fewer if they run together."""
    rotations.view_from_axes(g, g.rotation, 0, K)
    squares, roots = g.rotation_scratch.squares[:K], g.rotation_scratch.roots[:K]
    total = math.lgamma(len(g.gap) + 1.0)
    for j in range(len(g.gap)):
        for m in range(j + 1, len(g.gap)):
            along, across = givens.best_direction(squares, roots, j, m)
            x = math.sqrt(along * along + across * across)
            # log I0(x), by a formula with the right slope at 0 and the right limit.
            log_bessel = x - 0.25 * math.log(1.0 + 4.0 * x + 4.0 * math.pi**2 * x**3 / (x + 0.5))
            total += log_bessel - along
    return min(0.0, total)
