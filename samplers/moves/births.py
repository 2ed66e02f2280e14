"""Births and deaths of clusters of one or two rows, at a cost that does not grow with the rows.

A birth picks rows with fixed chances and gives them a cluster of their own. A death draws their
labels among the other clusters, whose parameters stay as they are. Two close outliers can be likely
together though neither is likely alone, so pairs have a move of their own.
"""

import math

from numpy.random import Generator

from parsimix.numerics.compiler import kernel
from parsimix.numerics.variates import accumulate, below, log_uniform, pick, uniform
from parsimix.samplers.clusters import (
    absorb,
    clear,
    drop,
    log_cohesion,
    move_row,
    read_row,
)
from parsimix.samplers.components.gaussian.evidence import log_weight
from parsimix.samplers.components.gaussian.parameters import (
    draw_gaussian,
    draw_integrated,
    draw_mass,
    squared_distance,
)
from parsimix.samplers.state import State


@kernel
def _log_density_elsewhere(s: State, i: int, own: int) -> float:
    """Log of mass × density of row `i` in all clusters but `own`; leaves the odds in `weights`."""
    row = s.vectors[2]
    read_row(s, i, row)
    for k in range(s.now.K):
        s.weights[k] = s.log_peak[k] - 0.5 * squared_distance(s, k, row)
    s.weights[own] = -math.inf
    return accumulate(s.weights, s.now.K)


@kernel
def _log_worth(s: State, rng: Generator, k: int) -> float:
    """Evidence and prior odds of cluster `k`, which is only proposed if it is in slot K."""
    fresh = k == s.now.K
    others = s.now.K - 1 + fresh
    return log_weight(s, rng, k, fresh) + log_cohesion(s, k) + s.log_v[others + 1] - s.log_v[others]


@kernel
def _propose(s: State, i: int, j: int) -> int:
    """Count rows `i` and `j`, which may be one row, in the first free slot, and return that."""
    new = s.now.K
    clear(s, new)
    absorb(s, new, i, 1.0)
    if j != i:
        absorb(s, new, j, 1.0)
    return new


@kernel
def _accept(s: State, rng: Generator, i: int, j: int) -> None:
    """Make a cluster of what `_propose` counted."""
    new = s.now.K
    for row in (i, j):
        if s.labels[row] != new:
            absorb(s, s.labels[row] + 0, row, -1.0)
            s.labels[row] = new
    s.now.K += 1
    s.drawn[new] = False
    draw_integrated(s, rng, new)
    draw_mass(s, rng, new)
    draw_gaussian(s, rng, new)


@kernel
def _log_birth_ratio(s: State, rng: Generator, i: int, k: int) -> float:
    """All of the log ratio for row `i` alone in cluster `k`, but the choice among singletons."""
    chance = (s.interest[i] - (s.interest[i - 1] if i else 0.0)) / s.interest[s.now.n - 1]
    return _log_worth(s, rng, k) - _log_density_elsewhere(s, i, k) - math.log(chance)


@kernel
def birth_or_death(s: State, rng: Generator) -> None:
    """Offer a row, picked by its `interest`, a cluster; or offer a random singleton its end."""
    now, count = s.now, s.count
    singletons = 0
    for k in range(now.K):
        singletons += count[k] == 1.0
    if uniform(rng) < 0.5:
        i = pick(rng, s.interest, now.n)
        old = s.labels[i] + 0
        if count[old] == 1.0:
            return
        log_ratio = _log_birth_ratio(s, rng, i, _propose(s, i, i))
        if log_uniform(rng) < log_ratio - math.log(singletons + 1.0 + (count[old] == 2.0)):
            _accept(s, rng, i, i)
    elif singletons:
        old, skip = -1, below(rng, singletons)
        while skip >= 0 and old + 1 < now.K:
            old += 1
            skip -= count[old] == 1.0
        i = s.row_sum[old]
        if log_uniform(rng) < math.log(singletons) - _log_birth_ratio(s, rng, i, old):
            move_row(s, i, pick(rng, s.weights, now.K))
            drop(s, old)


@kernel
def pair_birth_or_death(s: State, rng: Generator) -> None:
    """Pick one of the listed `pairs`. Offer it a cluster, or the end of the one that it makes."""
    pair = pick(rng, s.pair_interest, len(s.pairs))
    i, j = s.pairs[pair, 0], s.pairs[pair, 1]
    home, other_home = s.labels[i] + 0, s.labels[j] + 0
    if s.count[home] == 1.0 or s.count[other_home] == 1.0:
        return
    dying = home == other_home and s.count[home] == 2.0
    k = home if dying else _propose(s, i, j)
    log_ratio = _log_worth(s, rng, k)
    log_ratio -= _log_density_elsewhere(s, i, k) + _log_density_elsewhere(s, j, k)
    if dying and log_uniform(rng) < -log_ratio:
        for row in (i, j):
            _log_density_elsewhere(s, row, k)
            move_row(s, row, pick(rng, s.weights, s.now.K))
        drop(s, k)
    elif not dying and log_uniform(rng) < log_ratio:
        _accept(s, rng, i, j)


@kernel
def score_pairs(s: State, rng: Generator) -> None:
    """Leave in `pair_interest` the log odds, up to a constant, that each pair stands alone."""
    for pair in range(len(s.pairs)):
        if s.now.halted:
            return
        i, j = s.pairs[pair, 0], s.pairs[pair, 1]
        evidence = log_weight(s, rng, _propose(s, i, j), True)
        s.pair_interest[pair] = evidence - s.host_density.flat[i] - s.host_density.flat[j]
