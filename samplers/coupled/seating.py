"""Which of the model's slots each cluster has. Seats list the clusters' slots, then the rest.

All ways of giving K clusters distinct slots are equally likely a priori.
"""

import numpy as np
from numba import njit
from numpy import ndarray

from parsimix.samplers.clusters import Clusters


def reseat(seats: ndarray, before: int, after: int, rng: np.random.Generator) -> ndarray:
    """Seat `after` clusters at random where `before` were, taking or leaving slots at random.

    The chances of this and of the way back cancel the prior of the seats.
    """
    pool = np.concatenate([rng.permutation(seats[:before]), rng.permutation(seats[before:])])
    rng.shuffle(pool[:after])
    return pool


def seat_by_outcomes(
    clusters: Clusters, rng: np.random.Generator, seats: ndarray | None = None
) -> tuple[ndarray, float]:
    """Draw seats, unless they are given, and return them with their log importance weight.

    The moves let clusters share a slot's values. Here each in turn, from the largest, picks among
    the slots that are left. The weight is the share of its posterior that those slots hold.
    """
    K, sums, fresh = clusters.K, clusters.outcomes.sums, seats is None
    seats = np.empty(sums.shape[1], np.int64) if seats is None else seats
    labels, sizes = clusters.labels[: clusters.data.n], clusters.n_rows[:K]
    return seats, _seat(sums, labels, sizes, rng.random(K * fresh), seats)


@njit(cache=True, nogil=True, error_model="numpy")
def _seat(sums: ndarray, labels: ndarray, sizes: ndarray, shares: ndarray, seats: ndarray) -> float:
    K, count, n = len(sizes), len(seats), len(labels)
    rank = np.zeros(K, np.int64)  # ties go by the first row, so the partition alone fixes the order
    for i in range(n - 1, -1, -1):
        rank[labels[i]] = sizes[labels[i]] * n - i
    free, cumulative, log_weight = np.ones(count, np.bool_), np.empty(count), 0.0
    for taken in range(K):
        k = rank.argmax()
        rank[k] = -1
        best, best_free, total, total_free = -np.inf, -np.inf, 0.0, 0.0
        for j in range(count):
            best = max(best, sums[k, j])
            best_free = max(best_free, sums[k, j]) if free[j] else best_free
        for j in range(count):
            total += np.exp(sums[k, j] - best)
            total_free += np.exp(sums[k, j] - best_free) if free[j] else 0.0
            cumulative[j] = total_free
        log_weight += best_free - best + np.log(total_free / total * count / (count - taken))
        if len(shares):
            seats[k] = (cumulative <= shares[k] * total_free).sum()
        free[seats[k]] = False
    if len(shares):
        for j in range(count):
            if free[j]:
                seats[K] = j
                K += 1
    return log_weight
