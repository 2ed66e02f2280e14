"""The score that ranks families, which the draws of any run give.

It is a lower bound on the log evidence, less a price for each component that only tiles a cluster.
The log evidence is the posterior mean of log p(data, partition) plus the partition's entropy, and
the bound takes that entropy given the parameters.

Any family can fit the density by tiling, but the clusters are then harder to sample and to tell
apart. The price is the one that a stray cluster must pay: BIC's, for a mean and a weight.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from parsimix.models.groups.grouping import count_tiles
from parsimix.models.mixture import Mixture
from parsimix.models.partitions.stirling import log_cohesion
from parsimix.selection.evidence import Estimate, transforms_jacobian
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.draws import spread_out

_BATCHES, _RESAMPLES = 12, 100  # about the fewest that give a usable standard error
_SCORED_DRAWS = 1000  # in all chains; more would move the score by under half a unit


def bound_terms(mixture: Mixture, sizes: Sequence[np.ndarray], given: np.ndarray) -> np.ndarray:
    """Each draw's term of the bound, from its components' sizes.

    `given` is its log p(data | partition) plus the entropy of its labels.
    """
    n, k, every_size = int(sizes[0].sum()), np.array([*map(len, sizes)]), np.concatenate(sizes)
    log_priors = [
        prior.log_v_table(n, k.max())[k]
        + np.add.reduceat(log_cohesion(every_size, prior.discount), k.cumsum() - k)
        - prior.log_total(n)
        for prior in mixture.partition.without_latent().from_prior()
    ]
    return given + logsumexp(log_priors, 0, 1 / len(log_priors))


def score(terms: np.ndarray, tiles: np.ndarray, n: int, d: int) -> Estimate:
    """From successive draws' `bound_terms` and tiles, with an error from resampling batches.

    The tiles are those of the median draw, so a component that comes and goes costs nothing.
    """

    def of(draws: np.ndarray) -> np.ndarray:
        return terms[draws].mean(-1) - (d + 1) / 2 * math.log(n) * np.median(tiles[draws], -1)

    everything, count = np.arange(len(terms)), min(_BATCHES, len(terms))
    batches = everything[len(terms) % count :].reshape(count, -1)
    resampled = (
        np.random.default_rng(0).choice(batches, (_RESAMPLES, count)).reshape(_RESAMPLES, -1)
    )
    return Estimate(float(of(everything)), float(of(resampled).std()))


def score_of(clustering: Clustering) -> Estimate:
    """The score of a fit, in the data's units."""
    draws, stats, mixture = clustering.draws, clustering.groups["sample_stats"], clustering.mixture
    used = spread_out(len(draws), _SCORED_DRAWS)
    given = draws.aligned(stats["log_evidence"] + stats["label_entropy"])[used]
    sizes = draws.aligned(clustering.groups["components"]["sizes"])[used]
    cluster_of = draws.cluster_of
    tiles = np.zeros(len(used)) if cluster_of is None else count_tiles(cluster_of[used])
    given += transforms_jacobian(mixture)
    terms = bound_terms(mixture, [row[row > 0] for row in sizes], given)
    return score(terms, tiles, *mixture.shape)
