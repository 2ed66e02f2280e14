"""The score that ranks families, which the draws of any run give.

It is a lower bound on the log evidence, less log n for each component that is not a cluster of its
own. The log evidence is the posterior mean of log p(data, partition) plus the partition's entropy.
The bound takes that entropy given the parameters.

Any family can fit the density by tiling each cluster, but the clusters are then harder to sample
and to tell apart. So tiles are charged as if alpha were n times smaller for them.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from parsimix.models.groups.grouping import count_clusters
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.models.partitions.stirling import log_cohesion
from parsimix.selection.evidence import Estimate, transforms_jacobian
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.draws import spread_out

_BATCHES = 8  # the fewest batch means that give a usable standard error
_SCORED_DRAWS = 1000  # in all chains; more would move the score by under half a unit


def score_draws(
    partition: PartitionPrior, sizes: Sequence[np.ndarray], given: np.ndarray, tiles: np.ndarray
) -> np.ndarray:
    """Each draw's term, from its sizes and its components beyond its clusters.

    `given` is its log p(data | partition) plus the entropy of its labels.
    """
    n, k, every_size = int(sizes[0].sum()), np.array([*map(len, sizes)]), np.concatenate(sizes)
    log_priors = [
        prior.log_v_table(n, k.max())[k]
        + np.add.reduceat(log_cohesion(every_size, prior.discount), k.cumsum() - k)
        - prior.log_total(n)
        for prior in partition.without_latent().from_prior()
    ]
    return given + logsumexp(log_priors, 0, 1 / len(log_priors)) - tiles * math.log(n)


def average(terms: np.ndarray) -> Estimate:
    """The mean of successive draws, with an error from the means of batches."""
    batches = [batch.mean() for batch in np.array_split(terms, min(_BATCHES, len(terms)))]
    error = np.std(batches, ddof=1) / len(batches) ** 0.5 if len(batches) > 1 else np.nan
    return Estimate(float(terms.mean()), float(error))


def score_of(clustering: Clustering) -> Estimate:
    """The score of a fit, in the data's units."""
    draws, stats, mixture = clustering.draws, clustering.groups["sample_stats"], clustering.mixture
    used = spread_out(len(draws), _SCORED_DRAWS)
    given = draws.aligned(stats["log_evidence"] + stats["label_entropy"])[used]
    sizes = draws.aligned(clustering.groups["components"]["sizes"])[used]
    tiles = np.zeros(len(used))
    if (cluster_of := draws.cluster_of) is not None:
        tiles = np.count_nonzero(sizes, axis=1) - count_clusters(cluster_of[used])
    given += transforms_jacobian(mixture)
    return average(score_draws(mixture.partition, [row[row > 0] for row in sizes], given, tiles))
