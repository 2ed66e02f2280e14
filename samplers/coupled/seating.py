"""Which of the model's slots each cluster has. Seats list the clusters' slots, then the rest.

All ways of giving K clusters distinct slots are equally likely a priori.
"""

import numpy as np
from numba import njit
from numpy import ndarray

from parsimix.samplers.clusters import Clusters

_WHOLE_OFFERS = 0.05  # of the draws; each costs several of the others


def reseat(seats: ndarray, before: int, after: int, rng: np.random.Generator) -> ndarray:
    """Seat `after` clusters at random where `before` were, taking or leaving slots at random.

    The chances of this and of the way back cancel the prior of the seats.
    """
    pool = np.concatenate([rng.permutation(seats[:before]), rng.permutation(seats[before:])])
    rng.shuffle(pool[:after])
    return pool


class Offer:
    """The `slots` whose outcomes one draw tabulates: the clusters' own, then random empty ones.

    Given any set of a fixed `size`, seats within it are again equally likely. So a chain with no
    more clusters than that is offered such a set. One with more is offered every slot, but must
    keep more. Only an occasional offer without conditions leads from one side to the other.
    """

    def __init__(self, seats: ndarray, K: int, size: int, rng: np.random.Generator) -> None:
        size = len(seats) if rng.random() < _WHOLE_OFFERS else size
        self._fewest, size = (size + 1, len(seats)) if size < K else (0, size)
        order = np.concatenate([seats[:K], rng.permutation(seats[K:])])
        self.slots, self._others, self.position = order[:size], order[size:], np.argsort(order)

    def log_weight(self, clusters: Clusters, seats: ndarray) -> float:
        """The weight that `seat` would give these."""
        return _weigh(clusters, np.zeros(0), self.position[seats[: len(self.slots)]])

    def seat(self, clusters: Clusters, rng: np.random.Generator) -> tuple[ndarray, float]:
        """Draw seats, and return them with their log importance weight.

        The moves let clusters share a slot's values. Here each in turn, from the largest, picks
        among the slots that are left. The weight is the share of its posterior that those hold.
        """
        chosen, log_weight = np.arange(len(self.slots)), -np.inf
        if self._fewest <= clusters.K <= len(chosen):
            log_weight = _weigh(clusters, rng.random(clusters.K), chosen)
        return np.concatenate([self.slots[chosen], self._others]), log_weight


def _weigh(clusters: Clusters, shares: ndarray, seats: ndarray) -> float:
    labels, sizes = clusters.labels[: clusters.data.n], clusters.n_rows[: clusters.K]
    return _seat(clusters.outcomes.sums, labels, sizes, shares, seats)


@njit(cache=True, nogil=True, error_model="numpy")
def _seat(sums: ndarray, labels: ndarray, sizes: ndarray, shares: ndarray, seats: ndarray) -> float:
    """Weigh `seats`, which are first drawn if there are uniform `shares` for that."""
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
