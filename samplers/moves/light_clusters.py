"""Collapsed sweeps for one small cluster at a time, at a fraction of the cost of a whole sweep.

A cluster with few rows for its parameters clings to them in the blocked sweep, and on large data
can outlive a whole run. So each *guest*, a cluster whose mass is below a limit, has its
Gaussian integrated out while it trades rows with the *hosts*, all the heavier clusters. Their
Gaussians stay as they are, and the blocked sweep has just left their density in `host_density`.
"""

import math

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.random import Generator

from parsimix.numerics import lanes
from parsimix.numerics.compiler import kernel
from parsimix.numerics.lanes import TILE, if_less
from parsimix.numerics.variates import accumulate, below, gamma, log_uniform, pick
from parsimix.samplers.clusters import is_guest, move_row, read_row
from parsimix.samplers.components.gaussian.evidence import log_student_odds, student_dof
from parsimix.samplers.components.gaussian.parameters import (
    draw_gaussian,
    draw_integrated,
    squared_distance,
)
from parsimix.samplers.moves.collapsed import log_odds, prepare
from parsimix.samplers.state import State


@kernel
def _candidates(s: State, k: int, tile: int, key: int, dof: float) -> int:
    """A bit for each row of a tile that is in guest `k`, or whose random number would admit it."""
    score = log_student_odds(s, k, s.tiles, tile, dof) + s.log_mass[k]
    score = score - math.log(s.count[k] - s.now.discount) - lanes.load(s.host_density, tile)
    chance = lanes.exp(if_less(score, 0.0, score, 0.0))
    labels = lanes.load_whole(s.labels, tile)
    proposed = if_less(lanes.uniforms(key, tile * TILE), chance, k, labels)
    return lanes.differing(proposed, labels) | ~lanes.differing(labels, lanes.broadcast(k))


@kernel
def _destination(s: State, rng: Generator, k: int, i: int) -> int:
    """The host that row `i` of guest `k` leaves for, or `k` if it stays."""
    row = s.vectors[2]
    read_row(s, i, row)
    score = log_odds(s, k, row, True) + s.log_mass[k] - math.log(s.count[k] - 1 - s.now.discount)
    if not log_uniform(rng) < s.host_density.flat[i] - score:
        return k
    for host in range(s.now.K):
        s.weights[host] = -math.inf
        if not is_guest(s, host):
            s.weights[host] = s.log_peak[host] - 0.5 * squared_distance(s, host, row)
    accumulate(s.weights, s.now.K)
    return pick(rng, s.weights, s.now.K)


@kernel
def _sweep(s: State, rng: Generator, k: int) -> None:
    """Offer each row in turn a Metropolis move into or out of guest `k`."""
    n, key, d = s.now.n, below(rng, 1 << 53), len(s.scale)
    prepare(s, k)
    for tile in range((n + TILE - 1) // TILE):
        if s.now.halted:
            return
        for j in range(d):
            lanes.prefetch(s.tiles, (tile + 1) * d + j)
        unvisited = (1 << min(TILE, n - tile * TILE)) - 1
        bits = _candidates(s, k, tile, key, student_dof(s, s.count[k])) & unvisited
        while bits:
            lane = trailing_zeros(bits)
            unvisited &= -2 << lane
            i = tile * TILE + lane
            new = old = s.labels[i] + 0
            if s.count[old] > 1.0 and old == k:
                new = _destination(s, rng, k, i)
            elif s.count[old] > 1.0 and not is_guest(s, old):
                new = k
            if new != old:
                move_row(s, i, new)
                prepare(s, k)
                bits = _candidates(s, k, tile, key, student_dof(s, s.count[k]))
            bits &= unvisited


@kernel
def sweep_guests(s: State, rng: Generator) -> None:
    """Make `guest_sweeps` sweeps, each for a random guest. It must follow a blocked sweep."""
    now, guests = s.now, 0
    for k in range(now.K):
        guests += is_guest(s, k)
    for _ in range(now.guest_sweeps if 0 < guests < now.K else 0):
        k, skip = -1, below(rng, guests)
        while skip >= 0 and k + 1 < now.K:
            k += 1
            skip -= is_guest(s, k)
        _sweep(s, rng, k)
        log_mass = math.log(gamma(rng, s.count[k] - now.discount))
        if log_mass < now.log_guest_mass:
            s.log_mass[k] = log_mass
    for k in range(now.K):
        if not s.drawn[k]:
            draw_integrated(s, rng, k)
            draw_gaussian(s, rng, k)
