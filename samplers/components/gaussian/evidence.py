"""How well one cluster explains its rows, and where it expects the next.

A cluster's mean always integrates out, and so do its volume and its form. A unit-determinant shape
and a rotation of its own do not: they stay in the state, and a move that makes a cluster draws them
from a proposal and carries the importance weight in its acceptance ratio.
"""

import math

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band, lanes
from parsimix.numerics import wishart as forms
from parsimix.numerics.compiler import inlined, kernel, pasted
from parsimix.samplers.clusters import posterior_mean, set_squares
from parsimix.samplers.components.gaussian import shapes
from parsimix.samplers.components.gaussian.rotations import (
    along_axes,
    propose_rotation,
    rotation_of,
    turn_root,
)
from parsimix.samplers.state import MATRIX, OWN_TURN, SHARED_TURN, SPHERE, UNTURNED, State

LOG_PI = math.log(math.pi)
LOG_2PI = math.log(2 * math.pi)


@kernel
def _set_form_squares(s: State, k: int, out: ndarray) -> None:
    set_squares(s, k)
    if s.now.turn == UNTURNED:
        band.copy(s.squares, out)
    else:
        along_axes(s.squares, rotation_of(s, k), out)


@pasted
def form_squares(s: State, k: int) -> ndarray:
    """Cluster `k`'s squares as its form sees them: along the axes, if those are turned."""
    _set_form_squares(s, k, s.forms[0])
    return s.forms[0]


@kernel
def log_evidence(s: State, k: int) -> float:
    """Log joint density of cluster `k`'s rows and of the parameters that stay in the state."""
    now = s.now
    squares = form_squares(s, k)
    count, dof = s.count[k], now.dof
    cells = count * len(squares)
    total = 0.5 * len(squares) * math.log(now.kappa / (now.kappa + count))
    if now.shared_volume:
        trace = shapes.trace_against(s, s.scale, s.own_root[k])
        total += shapes.log_density(s, dof, now.prior_normalizer, trace)
        total -= 0.5 * shapes.trace_against(s, squares, s.own_root[k]) / now.volume
        return total - 0.5 * cells * (LOG_2PI + math.log(now.volume))
    if now.own_form:
        dof = forms.add_prior(s, squares, count)
        total += now.prior_normalizer - forms.log_normalizer(s, dof, band.factor(squares))
        return total - 0.5 * cells * LOG_PI
    total += count * now.shared_log_root
    trace = band.trace_product(squares, s.shared_precision)
    if now.own_volume:
        total += 0.5 * (dof * math.log(dof) - (dof + cells) * math.log(dof + trace))
        total += math.lgamma(0.5 * (dof + cells)) - math.lgamma(0.5 * dof)
        return total - 0.5 * cells * LOG_PI
    return total - 0.5 * (trace + cells * LOG_2PI)


@kernel
def log_weight(s: State, rng: Generator, k: int, fresh: bool) -> float:
    """Log evidence over the proposal density of what stays in the state, drawn first if `fresh`.

    For a conjugate family this is the marginal likelihood of the cluster's rows.
    """
    log_proposal = 0.0
    if s.now.shared_volume:
        log_proposal = shapes.propose(s, rng, k, form_squares(s, k), fresh)
    elif s.now.turn == OWN_TURN:
        set_squares(s, k)
        log_proposal = propose_rotation(s, rng, k, fresh)
    return log_evidence(s, k) - log_proposal


@inlined
def student_dof(s: State, count: float) -> float:
    """Degrees of freedom of the predictive density after `count` rows; inf if it is Gaussian."""
    now, d = s.now, len(s.scale)
    if not (now.own_form or now.own_volume):
        return math.inf
    if now.own_form and now.form == MATRIX:
        return now.dof + count - d + 1
    if now.form == SPHERE or now.own_volume:
        return now.dof + count * d
    return now.dof + count


@inlined
def shrinkage(s: State, count: float) -> float:
    """Share of a new row's squared distance that it adds to the squares of `count` rows."""
    return (s.now.kappa + count) / (s.now.kappa + count + 1.0)


@kernel
def log_student_peak(s: State, count: float, dof: float, joint_columns: int) -> float:
    """Predictive density at its centre, for a unit root and independent groups of columns."""
    d = len(s.scale)
    total = 0.5 * d * math.log(shrinkage(s, count))
    if dof == math.inf:
        return total - 0.5 * d * LOG_2PI
    group = math.lgamma(0.5 * (dof + joint_columns)) - math.lgamma(0.5 * dof)
    return total + d / joint_columns * group - 0.5 * d * LOG_PI


@inlined
def log_student_odds(s: State, k: int, tiles: ndarray, tile: int, dof: float) -> lanes.Lanes:
    """Log odds of a tile of rows under cluster `k`'s multivariate Student predictive."""
    energy = lanes.squared_distances(tiles, tile, s.root[k], s.center[k]) * shrinkage(s, s.count[k])
    if dof < math.inf:
        energy = lanes.log(1.0 + energy) * (dof + len(s.scale))
    return s.log_peak[k] - 0.5 * energy


@kernel
def set_predictive(s: State, k: int) -> float:
    """Set `root` and `center` of cluster `k`'s predictive density; return the root's determinant.

    The determinant is on the log scale. The density is exact for conjugate families. One with a
    shared volume borrows that of the family without it, which is enough for a proposal.
    """
    now, root = s.now, s.root[k]
    if now.own_form:
        squares = form_squares(s, k)
        forms.add_prior(s, squares, s.count[k])
        band.to_root(squares)
        if now.turn == SHARED_TURN:
            band.copy(squares, s.axes[k])
            turn_root(squares, s.shared_rotation, root)
        else:
            band.copy(squares, root)
    else:
        size = 1.0
        if now.own_volume:
            size = now.dof + band.trace_product(form_squares(s, k), s.shared_precision)
        band.combine(1.0 / math.sqrt(size), s.shared_root, 0.0, s.shared_root, root)
    posterior_mean(s, k, s.mean[k])
    band.multiply(root, s.mean[k], s.center[k])
    return band.log_determinant(root)
