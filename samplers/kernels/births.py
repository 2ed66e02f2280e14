"""Births and deaths of one-row clusters, at a cost that does not grow with the rows.

A birth picks a row by its fixed `interest` and gives it a cluster of its own. A death picks a
singleton and draws its row's label among the other clusters, whose parameters stay as they are.
"""

import math

from numpy.random import Generator

from parsimix.samplers.kernels.clusters import absorb, clear, drop, move_row, read_row
from parsimix.samplers.kernels.compiler import kernel
from parsimix.samplers.kernels.evidence import log_weight
from parsimix.samplers.kernels.parameters import (
    draw_gaussian,
    draw_integrated,
    draw_mass,
    squared_distance,
)
from parsimix.samplers.kernels.state import State
from parsimix.samplers.kernels.variates import accumulate, below, log_uniform, pick, uniform


@kernel
def _log_birth_ratio(s: State, i: int, singleton: int, others: int) -> float:
    """All of the log ratio for row `i` but the evidence and the choice among singletons.

    Leaves in `weights` the row's cumulative odds for the `others` clusters.
    """
    row = s.vectors[2]
    read_row(s, i, row)
    for k in range(s.now.K):
        s.weights[k] = s.log_peak[k] - 0.5 * squared_distance(s, k, row)
    s.weights[singleton] = -math.inf
    chance = (s.interest[i] - (s.interest[i - 1] if i else 0.0)) / s.interest[s.now.n - 1]
    log_prior = s.log_v[others + 1] - s.log_v[others]
    return log_prior - accumulate(s.weights, s.now.K) - math.log(chance)


@kernel
def birth_or_death(s: State, rng: Generator) -> None:
    now, count = s.now, s.count
    singletons = 0
    for k in range(now.K):
        singletons += count[k] == 1.0
    if uniform(rng) < 0.5:
        i, new = pick(rng, s.interest, now.n), now.K
        old = s.labels[i] + 0
        if count[old] == 1.0:
            return
        clear(s, new)
        absorb(s, new, i, 1.0)
        log_ratio = log_weight(s, rng, new, True) + _log_birth_ratio(s, i, new, now.K)
        if log_uniform(rng) < log_ratio - math.log(singletons + 1.0 + (count[old] == 2.0)):
            absorb(s, old, i, -1.0)
            s.labels[i] = new
            now.K += 1
            s.drawn[new] = False
            draw_integrated(s, rng, new)
            draw_mass(s, rng, new)
            draw_gaussian(s, rng, new)
    elif singletons:
        old, skip = -1, below(rng, singletons)
        while skip >= 0:
            old += 1
            skip -= count[old] == 1.0
        i = s.row_sum[old]
        log_ratio = log_weight(s, rng, old, False) + _log_birth_ratio(s, i, old, now.K - 1)
        if log_uniform(rng) < math.log(singletons) - log_ratio:
            move_row(s, i, pick(rng, s.weights, now.K))
            drop(s, old)
