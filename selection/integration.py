"""The probability of the data and one partition together, with every parameter integrated out."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from parsimix.models.components.families import FAMILIES
from parsimix.models.components.resolved import default_kappa
from parsimix.models.mixture import Mixture
from parsimix.samplers import export
from parsimix.samplers.chain import Chain
from parsimix.samplers.iteration import Moves
from parsimix.samplers.rows import Rows

_WORK = 5e7  # small beside a fit, since every family is scored on each partition
_BATCHES = 6  # the fewest batch means that give a usable standard error


class Score(NamedTuple):
    """A log probability and its Monte Carlo standard error."""

    value: float
    error: float


def integrated_likelihood(mixture: Mixture, labels: np.ndarray, seed: int) -> Score:
    """Log p(data, partition): the exact ICL of Biernacki, Celeux and Govaert (2010).

    What is conjugate integrates by formula. The rest is averaged over a short chain that holds
    the labels still. `mixture` must have numbers or defaults for its hyperparameters.
    """
    rows = Rows(mixture)
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    chain = Chain(mixture, rows, np.random.default_rng([seed, 2]))
    if mixture.prior.kappa is None:  # one prior on the means for all, so that covariances decide
        chain.component.prior.of_kappa.take(default_kappa(FAMILIES["VVV"], *mixture.shape))
    chain.set_labels(labels[rows.order])
    chain.guess_parameters()
    chain.replan()
    chain.follow(Moves(cell_period=rows.cell_period))
    # The chain below makes about 30 iterations for each of these.
    each = int(np.clip(_WORK / chain.schedule.work / 30, 2, 10))
    chain.advance(10 * each)
    draws = []
    for _ in range(_BATCHES * each):
        chain.advance(3)
        draws.append(chain.snapshot(parameters=False, labels=False))
    batches = export.statistics(rows, draws)["log_evidence"].reshape(_BATCHES, -1).mean(axis=1)
    priors = mixture.partition.from_prior()
    log_prior = logsumexp([prior.log_probability(sizes) for prior in priors], b=1 / len(priors))
    return Score(float(batches.mean() + log_prior), float(batches.std(ddof=1) / _BATCHES**0.5))
