"""The score that ranks families, which the draws of any run give.

It is a lower bound on the log evidence, less d + 1 for each component beyond the clusters. The log
evidence is the posterior mean of log p(data, partition) plus the partition's entropy, and the bound
takes that entropy given the parameters.

Any family can fit the density with enough components, but the clusters are then harder to sample
and to tell apart. So each extra one pays what AIC charges for a mean and a weight. LRV's loadings
can stand in for the gaps between groups, so each component after the first pays half that for them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from parsimix.models.mixture import Mixture
from parsimix.selection.evidence import Estimate, transforms_jacobian
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.draws import spread_out

_BATCHES = 8  # the fewest batch means that give a usable standard error
_SCORED_DRAWS = 1000  # in all chains; more would move the score by under half a unit


def score_draws(
    mixture: Mixture, sizes: Sequence[np.ndarray], given: np.ndarray, n_clusters: np.ndarray
) -> np.ndarray:
    """Each draw's score; `given` is its log p(data | partition) plus the entropy of its labels."""
    k, every_size = np.array([*map(len, sizes)]), np.concatenate(sizes)
    priors = mixture.partition.without_latent().from_prior()
    log_priors = [prior.log_probabilities(every_size, k) for prior in priors]
    bound = given + logsumexp(log_priors, 0, 1 / len(log_priors))
    if mixture.family.own_loadings:
        bound -= (k - 1) * mixture.shape[1] * mixture.family.rank / 2
    return bound - (len(mixture.table.names) + 1) * (k - n_clusters)


def average(scores: np.ndarray) -> Estimate:
    """The mean of successive draws, with an error from the means of batches."""
    batches = [batch.mean() for batch in np.array_split(scores, min(_BATCHES, len(scores)))]
    error = np.std(batches, ddof=1) / len(batches) ** 0.5 if len(batches) > 1 else np.nan
    return Estimate(float(scores.mean()), float(error))


def score_of(clustering: Clustering) -> Estimate:
    """The score of a fit, in the data's units."""
    draws, groups, mixture = clustering.draws, clustering.groups, clustering.mixture
    stats, used = groups["sample_stats"], spread_out(len(draws), _SCORED_DRAWS)
    variables = stats["log_evidence"] + stats["label_entropy"], groups["posterior"]["n_clusters"]
    given, n_clusters = (draws.aligned(variable)[used] for variable in variables)
    sizes = [row[row > 0] for row in draws.aligned(groups["components"]["sizes"])[used]]
    return average(score_draws(mixture, sizes, given + transforms_jacobian(mixture), n_clusters))
