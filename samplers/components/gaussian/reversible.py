"""Reversible updates of the hyperparameters and of the parts that do not integrate out.

Empty slots are carried along: each keeps the random numbers behind its draw from the prior. So a
short step hardly changes a term that reads them.
"""

import math

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band, entry, kernel
from parsimix.numerics.variates import below, gamma, uniform
from parsimix.samplers.components.gaussian import evidence, parameters, rotations, shapes, shared
from parsimix.samplers.components.gaussian.hyperparameters import (
    draw_dof,
    draw_kappa,
    draw_spread,
    walk_together,
)
from parsimix.samplers.components.gaussian.slots import nudge
from parsimix.samplers.components.gaussian.state import GaussianState
from parsimix.samplers.engine import Stream
from parsimix.samplers.partition import Partition

_KAPPA, _SPREAD, _DOF, _MATRIX, _VOLUME, _SIZE, _ROTATION, _SHAPES, _ROTATIONS = range(9)


def updates_of(g: GaussianState) -> ndarray:
    """The updates that this family and prior have, besides those of conjugate parts."""
    prior = g.prior
    learned = prior.of_kappa.learned, prior.of_spread.learned, prior.of_dof.learned
    parts = not g.own_matrix, g.shared_volume, g.own_volume, g.shared_rotation
    return np.flatnonzero([*learned, *parts, g.shared_volume, g.own_rotation])


def learns(g: GaussianState) -> bool:
    """Whether any hyperparameter is learned."""
    return bool((updates_of(g) <= _DOF).any())


@kernel
def _update(g: GaussianState, rng: Generator, partition: Partition, kind: int) -> None:
    """One update, reversible once the conjugate parts are forgotten. A scan may go either way."""
    K, heads = partition.K, uniform(rng) < 0.5
    for k in range(K):
        parameters.draw(g, rng, k)
    if kind == _KAPPA:
        draw_kappa(g, rng, K)
    elif kind == _SPREAD:
        draw_spread(g, rng, K, heads)
    elif kind == _DOF:
        draw_dof(g, rng, partition)
    elif kind == _MATRIX and heads:
        shared.draw_matrix(g, rng, K)
    elif kind == _MATRIX:
        nudge(g, rng, shared.matrix_posterior(g, K), g.pooled_squares, g.matrix_root)
    elif kind == _VOLUME:
        shared.draw_volume(g, rng, K)
    elif kind == _SIZE:
        shared.trade_size(g, rng, K)
    elif kind == _ROTATION:
        rotations.update_rotation(g, rng, g.rotation, 0, K, heads)
    else:
        for k in range(K):
            if kind == _SHAPES:
                evidence.set_matrix_squares(g, k)
                shapes.update(g, rng, k)
            else:
                rotations.update_rotation(g, rng, g.rotations[k], k, k + 1, heads)
    shared.refresh(g)


@kernel
def _carry_matrix(g: GaussianState, rng: Generator, k: int, dof: float, before: ndarray) -> None:
    """Make empty slot `k`'s matrix, drawn with `dof` and the scale of root `before`, a present one.

    Its root is Bartlett's triangle times the scale's. A gamma on that triangle's diagonal gains
    degrees of freedom by a sum, and loses them by a beta factor, which is the way back.
    """
    prior, root = g.prior, g.matrix_roots[k]
    (d, width), gained = root.shape, 0.5 * (prior.dof - dof)
    band.combine(1.0 / math.sqrt(g.matrix_sizes[k]), root, 0.0, root, root)
    for j in range(d):
        old = new = root[j, 0] / before[j, 0]
        if gained > 0.0:
            new = math.sqrt(old * old + 2.0 * gamma(rng, gained))
        elif gained < 0.0:
            kept = gamma(rng, 0.5 * (prior.dof - (width - 1 - j)))
            new = old * math.sqrt(kept / (kept + gamma(rng, -gained)))
        for offset in range(min(j + 1, width)):
            root[j, offset] += (new - old) * before[j, offset]
            if prior.of_spread.learned:
                root[j, offset] /= before[j - offset, 0] * math.sqrt(prior.scale[j - offset, 0])
    if g.shared_volume:
        g.matrix_sizes[k] = math.exp(-2.0 * band.log_determinant(root) / d)
        band.combine(math.sqrt(g.matrix_sizes[k]), root, 0.0, root, root)


@entry
def update(
    g: GaussianState,
    partition: Partition,
    stream: Stream,
    kinds: ndarray,
    steps: int,
    count: int,
    before: ndarray,
) -> float:
    """Make `steps` updates of random `kinds`, and carry the empty ones among `count` slots along.

    With no steps it proposes a walk of the hyperparameters instead, and returns its log ratio.
    `before` is scratch, shaped like the scale.
    """
    rng, dof = stream.rng, g.prior.dof
    shared.refresh(g)
    band.copy(g.prior.scale, before)
    band.to_root(before)
    for k in range(partition.K, count):
        parameters.note_mean_noise(g, k)
    log_ratio = 0.0 if steps else walk_together(g, rng, partition.K)
    for _ in range(steps):
        _update(g, rng, partition, kinds[below(rng, len(kinds))])
    for k in range(partition.K, count):
        if g.own_matrix:
            _carry_matrix(g, rng, k, dof, before)
        band.combine(-1.0, g.mean_noise[k], 0.0, g.mean_noise[k], g.mean_noise[k])
        parameters.draw_mean(g, rng, k, True)  # which mirrors the noise back
    return log_ratio
