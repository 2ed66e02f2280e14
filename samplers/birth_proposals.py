"""Which rows births try, set once after the warm-up. Any fixed choice leaves the moves exact."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from parsimix.samplers.chain import Chain
from parsimix.samplers.engine import SCORE_PAIRS

_EQUAL_RANKS = 20  # chances fall as 1 / (rank + this), so that no one row takes most tries
# Scoring these costs about one sweep of large data, and a pair's partner is among its nearest.
_OUTLIERS, _NEIGHBOURS = 2000, 4
_BEST_PAIRS = 10  # these get equal chances, so that a few certain pairs do not take every try


def _outliers_first(chain: Chain) -> np.ndarray:
    return np.argsort(chain.sampler.densities.log_heavy.ravel()[: chain.rows.n])


def tune_births(chain: Chain) -> None:
    """Make half of all births try the rows of lowest density, which most often stand alone."""
    chances = np.empty(chain.rows.n)
    chances[_outliers_first(chain)] = 1 / (np.arange(chain.rows.n) + _EQUAL_RANKS)
    chain.sampler.births.cumulative = (chances + chances.mean()).cumsum()


def tune_pair_births(chain: Chain) -> None:
    """List the rows of lowest density, each with its nearest neighbours among them."""
    outliers, move = _outliers_first(chain)[:_OUTLIERS], chain.sampler.pair_births
    points = np.hstack([chain.clusters.data.to_rows()[outliers], chain.rows.bins[outliers]])
    count = min(_NEIGHBOURS + 1, len(points))  # a row is its own nearest
    nearest = outliers[KDTree(points).query(points, count)[1]]
    pairs = np.column_stack([outliers.repeat(count), nearest.ravel()])
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    if not len(pairs):
        return
    move.pairs, move.log_odds = np.ascontiguousarray(pairs), np.zeros(len(pairs))
    chain.run(SCORE_PAIRS)
    cap = np.sort(move.log_odds)[-_BEST_PAIRS:][0]
    move.cumulative = softmax(np.minimum(move.log_odds, cap)).cumsum()
