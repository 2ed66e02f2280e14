"""Bookkeeping of the partition: each cluster's rows, count, average and scatter."""

import math
import sys

from numpy import ndarray

from parsimix.numerics import band
from parsimix.numerics.compiler import inlined, kernel
from parsimix.numerics.lanes import TILE
from parsimix.samplers.state import State

_TILE_BITS = TILE.bit_length() - 1
# A far outlier's squares are singular but for rounding, which may tip them negative. A diagonal
# that is raised by this share for each column keeps them positive.
ROUNDING = 8 * sys.float_info.epsilon
_MOST_SHRINKING = 1e6  # which leaves ten digits


@inlined
def locate(i: int, columns: int) -> tuple[int, int]:
    """Where row `i` starts in `State.tiles`, and its lane."""
    return (i >> _TILE_BITS) * columns, i & (TILE - 1)


@inlined
def read_row(s: State, i: int, out: ndarray) -> None:
    tiles = s.tiles
    start, lane = locate(i, len(out))
    for j in range(len(out)):
        out[j] = tiles[start + j, lane]


@kernel
def clear(s: State, k: int) -> None:
    s.count[k] = 0.0
    s.row_sum[k] = 0
    band.fill(s.average[k], 0.0)
    band.fill(s.scatter[k], 0.0)


@inlined
def note_cancellation(s: State, k: int, earlier_trace: float) -> None:
    """A far outlier that leaves cluster `k` takes the digits of its scatter along."""
    if earlier_trace > _MOST_SHRINKING * (band.trace(s.scatter[k]) + s.scale[0, 0]):
        s.now.cancelled = True


@kernel
def absorb(s: State, k: int, i: int, sign: float) -> None:
    """Add row `i` to the statistics of cluster `k`, or take it out if `sign` is -1 (Welford)."""
    before = s.count[k]
    after = before + sign
    if after == 0.0:
        clear(s, k)
        return
    s.count[k] = after
    s.row_sum[k] += int(sign) * i
    average, gap = s.average[k], s.vectors[0]
    read_row(s, i, gap)
    step = sign / after
    for j in range(len(gap)):
        gap[j] -= average[j]
        average[j] += step * gap[j]
    earlier = band.trace(s.scatter[k])
    band.add_outer(s.scatter[k], step * before, gap)
    note_cancellation(s, k, earlier)


@kernel
def move_row(s: State, i: int, k: int) -> None:
    absorb(s, s.labels[i] + 0, i, -1.0)
    absorb(s, k, i, 1.0)
    s.labels[i] = k


@kernel
def join(s: State, a: int, b: int, out: int) -> None:
    """Give slot `out` the statistics of clusters `a` and `b` together."""
    count = s.count[a] + s.count[b]
    s.count[out] = count
    s.row_sum[out] = s.row_sum[a] + s.row_sum[b]
    average, gap = s.average, s.vectors[0]
    for j in range(len(gap)):
        gap[j] = average[b, j] - average[a, j]
        average[out, j] = average[a, j] + gap[j] * s.count[b] / count
    band.combine(1.0, s.scatter[a], 1.0, s.scatter[b], s.scatter[out])
    band.add_outer(s.scatter[out], s.count[a] * s.count[b] / count, gap)


@kernel
def copy_slot(s: State, source: int, target: int) -> None:
    s.row_sum[target], s.drawn[target] = s.row_sum[source], s.drawn[source]
    for numbers in (s.count, s.volume, s.log_mass, s.log_peak, s.log_peak_without):
        numbers[target] = numbers[source]
    for vectors in (s.average, s.mean, s.center):
        band.copy(vectors[source], vectors[target])
    for matrices in (s.scatter, s.own_root, s.rotation, s.root, s.axes):
        band.copy(matrices[source], matrices[target])


@kernel
def relabel(s: State, old: int, new: int) -> None:
    labels = s.labels
    for i in range(s.now.n):
        labels[i] = new if labels[i] == old else labels[i]


@kernel
def drop(s: State, k: int) -> None:
    """Close the gap that cluster `k` leaves, by moving the last cluster into its slot."""
    s.now.K -= 1
    if k != s.now.K:
        copy_slot(s, s.now.K, k)
        relabel(s, s.now.K, k)


@kernel
def group_members(s: State) -> None:
    """List the rows of cluster k in `members`, from ``first[k]`` on."""
    first, labels, members = s.first, s.labels, s.members
    end = 0
    for k in range(s.now.K):
        end += int(s.count[k])
        first[k] = end
    for i in range(s.now.n):
        first[labels[i]] -= 1
        members[first[labels[i]]] = i


@inlined
def is_guest(s: State, k: int) -> bool:
    """Whether cluster `k` is light enough for the sweeps in `guests`."""
    return s.log_mass[k] < s.now.log_guest_mass


@inlined
def log_cohesion(s: State, k: int) -> float:
    """The partition prior's factor for a cluster of this size."""
    return math.lgamma(s.count[k] - s.now.discount) - math.lgamma(1.0 - s.now.discount)


@kernel
def set_squares(s: State, k: int) -> None:
    """Set `squares` to what cluster `k` says about its covariance, with its mean integrated out."""
    gap, average, prior_mean = s.vectors[0], s.average[k], s.prior_mean
    for j in range(len(gap)):
        gap[j] = average[j] - prior_mean[j]
    band.copy(s.scatter[k], s.squares)
    band.add_outer(s.squares, s.now.kappa * s.count[k] / (s.now.kappa + s.count[k]), gap)
    for j in range(len(gap)):
        s.squares[j, 0] *= 1.0 + ROUNDING * len(gap)


@kernel
def posterior_mean(s: State, k: int, out: ndarray) -> None:
    shrinkage = s.now.kappa / (s.now.kappa + s.count[k])
    average, prior_mean = s.average[k], s.prior_mean
    for j in range(len(out)):
        out[j] = average[j] + shrinkage * (prior_mean[j] - average[j])
