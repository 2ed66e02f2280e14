"""Densities of the present state, for diagnostics, for ranking and for users' hyperpriors."""

import math

from numpy.random import Generator

from parsimix.numerics import band
from parsimix.numerics import wishart as forms
from parsimix.numerics.compiler import kernel
from parsimix.numerics.lanes import TILE
from parsimix.numerics.variates import log_gamma_density
from parsimix.samplers.clusters import copy_slot, log_cohesion
from parsimix.samplers.components.gaussian.evidence import log_evidence, log_weight
from parsimix.samplers.state import SPHERE, State


@kernel
def measure(s: State, rng: Generator) -> None:
    """Total what the last blocked sweep saw, and score the partition."""
    now, sums = s.now, s.tile_sums
    log_likelihood = label_entropy = 0.0
    for tile in range((now.n + TILE - 1) // TILE):
        log_likelihood += sums[tile, 0]
        label_entropy += sums[tile, 1]
    now.log_partition, now.log_evidence = s.log_v[now.K], 0.0
    for k in range(now.K):
        if now.halted:
            return
        now.log_partition += log_cohesion(s, k)
        # Fresh importance weights are low on average, so a poor proposal never flatters a family.
        copy_slot(s, k, now.capacity)
        now.log_evidence += log_weight(s, rng, now.capacity, True)
    now.log_likelihood = log_likelihood - now.n * now.log_total_mass
    now.label_entropy = label_entropy


@kernel
def log_density_given_prior(s: State) -> float:
    """Log density of the rows and of all that does not integrate out, given the component prior."""
    now, d = s.now, len(s.scale)
    total = 0.0
    for k in range(now.K):
        total += log_evidence(s, k)
    if now.shared_volume:
        total += log_gamma_density(1.0 / now.volume, 0.5 * now.dof, 0.5 * forms.mean_scale(s))
    if not now.own_form:
        kernel_part = now.dof * (now.shared_log_root - 0.5 * d * math.log(2.0))
        kernel_part -= 0.5 * band.trace_product(s.scale, s.shared_precision)
        total += now.prior_normalizer + (kernel_part / d if now.form == SPHERE else kernel_part)
    return total
