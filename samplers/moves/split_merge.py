"""Split one cluster or merge two, with sequentially allocated proposals (Dahl and Newcomb 2022).

Two anchor rows start the halves. The other rows follow in random order and in growing batches,
each scored at once against the halves so far. A merge is weighed by the chance that this would
have produced the present two clusters. Hopeless proposals stop early on both sides, so most cost
far less than a sweep.
"""

import math

from numpy.random import Generator

from parsimix.numerics import band, lanes
from parsimix.numerics.compiler import kernel
from parsimix.numerics.lanes import TILE, if_less, load, store
from parsimix.numerics.variates import below, log_uniform, uniform
from parsimix.samplers import clusters
from parsimix.samplers.clusters import absorb, copy_slot, log_cohesion, read_row
from parsimix.samplers.components.gaussian.evidence import (
    log_student_odds,
    log_student_peak,
    log_weight,
    set_predictive,
    student_dof,
)
from parsimix.samplers.moves import tallies
from parsimix.samplers.state import OWN_TURN, State

# Each batch adds this share of the rows placed so far.
_GROWTH = 0.5
# From this many rows on, a split that predicts worse than the whole cluster is abandoned with
# probability 1/2 each time that its rows double. That chance is part of the proposal density.
_FIRST_CHECKPOINT = 128


@kernel
def _set_borrowed(s: State, k: int, rows: float, correlated: bool) -> float:
    """Like `set_predictive`, with `rows` imagined rows shaped like the whole as the prior."""
    whole, root = s.now.capacity + 2, s.root[k]
    share, scatter = 0.5 * rows / s.count[whole], s.scatter[whole]
    band.combine(1.0, s.scatter[k], share * correlated, scatter, root)
    for j in range(len(root)):
        root[j, 0] += share * scatter[j, 0] * (1e-6 if correlated else 1.0) + 1e-30
    log_root = -band.to_root(root)
    band.multiply(root, s.average[k], s.center[k])
    return log_root


@kernel
def _prepare(s: State, k: int, share: float) -> None:
    """Set slot `k`'s predictive density for allocating rows; any density gives an exact move.

    In many columns the model's own learns too slowly to find a split, so some proposals are
    *stiff*: they lean on the whole's variances, much as k-means would.
    """
    count, d = s.count[k], len(s.scale)
    if s.now.stiff or s.now.turn == OWN_TURN:
        rows = 4.0 * d if s.now.stiff else 4.0
        log_root, dof = _set_borrowed(s, k, rows, not s.now.stiff), rows + count
    else:
        log_root, dof = set_predictive(s, k), student_dof(s, count)
    s.weights[k] = dof
    s.log_peak[k] = log_root + log_student_peak(s, count, dof, d) + math.log(share)


@kernel
def _score(s: State, k: int, out: int) -> None:
    """Store the log predictive odds of slot `k` for the rows gathered in `lanes`."""
    store(s.lanes[0], out, log_student_odds(s, k, s.lanes[0], 0, s.weights[k]))


@kernel
def _place(s: State, rng: Generator, start: int, stop: int, merging: int) -> tuple[float, float]:
    """Place up to a tile of rows of `pool`: at random, or as they are if cluster `merging` >= 0.

    Returns the log probability of those choices, and how much better than the whole the halves
    predicted these rows.
    """
    table, pool, row, d = s.lanes[0], s.pool, s.vectors[2], len(s.scale)
    left, right, whole = s.now.capacity, s.now.capacity + 1, s.now.capacity + 2
    for position in range(start, stop):
        read_row(s, pool[position] + 0, row)
        for j in range(d):
            table[j, position - start] = row[j]
    _score(s, left, d)
    _score(s, right, d + 1)
    _score(s, whole, d + 2)
    left_score, right_score = load(table, d), load(table, d + 1)
    larger = lanes.maximum(left_score, right_score)
    smaller_odds = lanes.exp(left_score + right_score - larger - larger)
    both = larger + lanes.log(1.0 + smaller_odds)
    store(table, d, left_score - both)
    store(table, d + 1, right_score - both)
    store(table, d + 2, both - load(table, d + 2))
    store(table, d + 3, if_less(left_score, right_score, smaller_odds, 1.0) / (1.0 + smaller_odds))
    log_chance = gain = 0.0
    for lane in range(stop - start):
        i = pool[start + lane]
        side = s.labels[i] != merging if merging >= 0 else uniform(rng) >= table[d + 3, lane]
        s.sides[i] = side
        log_chance += table[d + side, lane]
        gain += table[d + 2, lane]
    return log_chance, gain


@kernel
def _allocate(s: State, rng: Generator, size: int, merging: int, needed: float) -> float:
    """Build the halves from the two anchors at the head of `pool`.

    Returns the proposal's log probability, or -inf once it is abandoned or falls below `needed`.
    """
    pool, left = s.pool, s.now.capacity
    for side in range(2):
        clusters.clear(s, left + side)
        absorb(s, left + side, pool[side] + 0, 1.0)
        s.sides[pool[side]] = side
    _prepare(s, left + 2, 1.0)
    placed, checkpoint = 2, _FIRST_CHECKPOINT
    log_chance = gain = 0.0
    while placed < size:
        if placed >= checkpoint:
            if gain < 0.0:
                log_chance -= math.log(2.0)
                if merging < 0 and uniform(rng) < 0.5:
                    return -math.inf
            checkpoint, gain = 2 * checkpoint, 0.0
        end = min(size, placed + math.ceil(_GROWTH * placed))
        for position in range(placed, end):
            other = position + below(rng, size - position)
            pool[position], pool[other] = pool[other], pool[position]
        for side in range(2):
            _prepare(s, left + side, s.count[left + side] / placed)
        for start in range(placed, end, TILE):
            more_chance, more_gain = _place(s, rng, start, min(start + TILE, end), merging)
            log_chance += more_chance
            if 2 * placed >= checkpoint:
                gain += more_gain
            if log_chance < needed:
                return -math.inf
        if merging < 0 or end < size:
            for position in range(placed, end):
                i = pool[position] + 0
                tallies.stage(s, 0, left + s.sides[i], i)
            tallies.commit(s, 1, left)
            tallies.commit(s, 1, left + 1)
        placed = end
    return log_chance


@kernel
def _gather(s: State, rng: Generator, a: int, b: int) -> int:
    """List the rows of clusters `a` and `b` in `pool`, an anchor of each first; count them."""
    pool, size = s.pool, 0
    for side in range(1 if a == b else 2):
        k = b if side else a
        source, target = s.members[s.first[k] :], pool[size:]
        for position in range(int(s.count[k])):
            target[position] = source[position]
        size += int(s.count[k])
    for anchor in range(2):
        low = anchor * (1 if a == b else int(s.count[a]))
        high = size if anchor else int(s.count[a])
        other = low + below(rng, high - low)
        pool[anchor], pool[other] = pool[other], pool[anchor]
    return size


@kernel
def _log_split_ratio(s: State, rng: Generator, left: int, right: int, splitting: bool) -> float:
    """Log ratio for splitting the whole into two halves, apart from the allocation's chance."""
    whole = s.now.capacity + 2
    merged_k = s.now.K if splitting else s.now.K - 1
    total = s.log_v[merged_k + 1] - s.log_v[merged_k]
    total -= log_cohesion(s, whole) + log_weight(s, rng, whole, not splitting)
    for half in (left, right):
        total += log_cohesion(s, half) + log_weight(s, rng, half, splitting)
    size = s.count[whole]
    anchors = size * (size - 1.0) / (s.count[left] * s.count[right])
    return total + math.log(anchors * merged_k * merged_k / ((merged_k + 1.0) * (merged_k + 1.0)))


@kernel
def split_or_merge(s: State, rng: Generator) -> None:
    """Pick two clusters; split if they are the same one, else merge. `members` must be current."""
    now = s.now
    left, right, whole = now.capacity, now.capacity + 1, now.capacity + 2
    a, b = below(rng, now.K), below(rng, now.K)
    threshold = log_uniform(rng)
    now.stiff = uniform(rng) * (len(s.scale) + 8) < len(s.scale) / 2
    if a == b:
        if s.count[a] == 1.0 or s.log_v[now.K + 1] == -math.inf:
            return
        copy_slot(s, a, whole)
        size = _gather(s, rng, a, b)
        log_chance = _allocate(s, rng, size, -1, -math.inf)
        if log_chance == -math.inf:
            return
        if not threshold < _log_split_ratio(s, rng, left, right, True) - log_chance:
            return
        copy_slot(s, left, a)
        copy_slot(s, right, now.K)
        for position in range(size):
            if s.sides[s.pool[position]]:
                s.labels[s.pool[position]] = now.K
        s.drawn[a] = s.drawn[now.K] = False
        now.K += 1
    else:
        clusters.join(s, a, b, whole)
        needed = threshold + _log_split_ratio(s, rng, a, b, False)
        if not (needed < 0.0 and needed < _allocate(s, rng, _gather(s, rng, a, b), a, needed)):
            return
        copy_slot(s, whole, a)
        s.drawn[a] = False
        clusters.relabel(s, b, a)
        clusters.drop(s, b)
    clusters.group_members(s)
