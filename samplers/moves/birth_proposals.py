"""Which rows births try, set once after the warm-up. Any fixed choice leaves the moves exact."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import softmax

from parsimix.samplers import engine
from parsimix.samplers.chain import Chain
from parsimix.samplers.state import from_tiles

_OUTLIERS, _NEIGHBOURS = 2000, 4


def _outliers_first(chain: Chain) -> np.ndarray:
    return np.argsort(chain.state.host_density.ravel()[: chain.rows.n])


def aim_births(chain: Chain) -> None:
    """Make half of all births try the rows of lowest density, which most often stand alone."""
    interest = np.empty(chain.rows.n)
    interest[_outliers_first(chain)] = 1 / (np.arange(chain.rows.n) + 20)
    chain.state.interest[:] = (interest + interest.mean()).cumsum()


def aim_pair_births(chain: Chain) -> None:
    """List the rows of lowest density, each with its nearest neighbours among them."""
    outliers = _outliers_first(chain)[:_OUTLIERS]
    points = from_tiles(chain.state.tiles, chain.rows.n, chain.rows.d)[outliers]
    count = min(_NEIGHBOURS + 1, len(points))  # a row is its own nearest
    nearest = outliers[KDTree(points).query(points, count)[1]]
    pairs = np.column_stack([outliers.repeat(count), nearest.ravel()])
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    if not len(pairs):
        return
    chain.state = chain.state._replace(pairs=pairs, pair_interest=np.zeros(len(pairs)))
    chain.run(engine.SCORE_PAIRS)
    # Chances follow the odds, capped so that a few certain pairs do not take every try.
    log_odds = chain.state.pair_interest
    cap = np.sort(log_odds)[-10:][0]
    log_odds[:] = softmax(np.minimum(log_odds, cap)).cumsum()
