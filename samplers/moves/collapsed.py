"""The collapsed (Chinese restaurant) label sweep, for conjugate families: Neal's algorithm 3."""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics.compiler import inlined, kernel
from parsimix.numerics.variates import accumulate, below, pick
from parsimix.samplers.clusters import clear, copy_slot, drop, move_row, read_row
from parsimix.samplers.components.gaussian.evidence import (
    log_student_peak,
    set_predictive,
    shrinkage,
    student_dof,
)
from parsimix.samplers.components.gaussian.parameters import squared_distance
from parsimix.samplers.state import AXES, MATRIX, SHARED_TURN, State


@inlined
def _joint_columns(s: State) -> int:
    """With a variance for each axis, the predictive density is a product over the axes."""
    return 1 if s.now.own_form and s.now.form == AXES else len(s.scale)


@kernel
def _log_peak(s: State, others: float) -> float:
    peak = log_student_peak(s, others, student_dof(s, others), _joint_columns(s))
    return peak + math.log(others - s.now.discount) if others else peak


@kernel
def prepare(s: State, k: int) -> None:
    """Integrate out cluster `k`'s parameters, and set what `log_odds` reads."""
    log_root = set_predictive(s, k)
    s.drawn[k] = False
    s.log_peak[k] = log_root + _log_peak(s, s.count[k])
    s.log_peak_without[k] = log_root + _log_peak(s, max(s.count[k] - 1.0, 0.0))


@kernel
def log_odds(s: State, k: int, row: ndarray, own: bool) -> float:
    """Log odds that `row` joins cluster `k`, given the cluster's other rows.

    The row's `own` cluster is not refactorised without it: the determinant lemma removes it.
    """
    others = s.count[k] - own
    peak = s.log_peak_without[k] if own else s.log_peak[k]
    factor = -1.0 / shrinkage(s, others) if own else shrinkage(s, others)
    distance = squared_distance(s, k, row)
    joint, dof = _joint_columns(s), student_dof(s, others)
    if dof == math.inf:
        return peak - 0.5 * abs(factor) * distance
    power = -0.5 * (dof + joint)
    if own:
        # Leaving the row out also shrinks the root's determinant: along one direction, or all.
        power = -power - 0.5 * (1 if s.now.own_form and s.now.form == MATRIX else joint)
    if joint == len(row):
        return peak + power * math.log(max(1.0 + factor * distance, 1e-300))
    gap, white = s.vectors[0], s.vectors[1]
    if s.now.turn == SHARED_TURN:
        rotation = s.shared_rotation
        for axis in range(len(row)):
            total = 0.0
            for j in range(len(row)):
                total += rotation[j, axis] * gap[j]
            white[axis] = total * s.axes[k, axis, 0]
    product = 1.0
    for axis in range(len(row)):
        product *= max(1.0 + factor * white[axis] * white[axis], 1e-100)
        if not 1e-100 < product < 1e100:
            peak, product = peak + power * math.log(product), 1.0
    return peak + power * math.log(product)


@kernel
def collapsed_sweep(s: State, rng: Generator) -> None:
    """Redraw the labels of `collapsed_rows` rows in a circle from a random start."""
    now, odds, row = s.now, s.weights, s.vectors[2]
    empty = now.capacity
    clear(s, empty)
    prepare(s, empty)
    for k in range(now.K):
        prepare(s, k)
    start = below(rng, now.n)
    for step in range(now.collapsed_rows):
        if now.halted:
            return
        i = (start + step) % now.n
        read_row(s, i, row)
        old = s.labels[i] + 0
        alone = s.count[old] == 1.0
        for k in range(now.K):
            odds[k] = -math.inf if alone and k == old else log_odds(s, k, row, k == old)
        others = now.K - alone
        odds[now.K] = log_odds(s, empty, row, False) + s.log_v[others + 1] - s.log_v[others]
        # Odds that are not numbers would pick a new cluster, whether or not there is room.
        if s.log_v[others] == -math.inf or not math.isfinite(accumulate(odds, now.K + 1)):
            continue
        new = pick(rng, odds, now.K + 1)
        if new == old or (alone and new == now.K):
            continue
        if new == now.K:
            copy_slot(s, empty, new)
            now.K += 1
        move_row(s, i, new)
        prepare(s, new)
        if alone:
            drop(s, old)
        else:
            prepare(s, old)
