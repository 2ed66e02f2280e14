"""Low-rank families, errors and detection limits against all partitions of six rows.

Given a covariance, a cluster's cells are jointly Gaussian. That is averaged over the prior.
"""

from functools import cache

import enumeration
import numpy as np
import pytest
from coupled import CLUSTERS, X
from enumeration import MOVES, PARTITIONS
from scipy import stats
from scipy.special import logsumexp
from test_enumeration import PRIORS

import parsimix as px
from parsimix.models.mixture import specify
from parsimix.samplers.birth_proposals import tune_pair_births
from parsimix.samplers.chain import Chain
from parsimix.samplers.iteration import Moves
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up
from parsimix.selection.evidence import log_evidence
from parsimix.tables.knowledge import Knowledge

MEAN, KAPPA, DOF, SCALE = 0.2, 0.4, 6.0, 1.5
BATCHES, DRAWS = 8, 1000
LOG_PRIOR = np.array([PRIORS["py"][1](z) for z in PARTITIONS])
ERRORS = np.array([[0.9, 0], [0, 0], [0.3, 1.5], [0, 0], [0.6, 0.6], [0, 0.1]])
HOLED = np.where(X[3, 0] == X, np.nan, X)
LIMIT = -0.9  # of the second column, which only row 1 is below


def prior_covariances(family, rng):
    """(6, draws, 2, 2). Strengths are near 1, since few draws from their default would matter."""
    count = BATCHES * DRAWS
    if not family.startswith("LR"):
        return enumeration.prior_covariances(family, 6, count, DOF, SCALE * np.eye(2), rng)
    noise = stats.invgamma(DOF / 2, scale=SCALE / 2).rvs((count, 2), rng)
    strengths = stats.invgamma(3, scale=3).rvs((6 if family == "LRV" else 1, count, 1, 2), rng)
    loadings = rng.normal(size=(len(strengths), count, 2, 2)) * np.sqrt(
        noise[..., None] * strengths
    )
    return np.broadcast_to(loadings @ loadings.mT + noise[..., None] * np.eye(2), (6, count, 2, 2))


@cache
def log_marginals(family, inexact):
    covariances, x = prior_covariances(family, np.random.default_rng(0)), HOLED if inexact else X

    @cache
    def of_cluster(rows):
        own, rows = covariances[rows[0]], list(rows)
        whole = np.einsum("ik,sjl->sijkl", np.eye(len(rows)) + 1 / KAPPA, own)
        whole = whole.reshape(len(own), 2 * len(rows), -1)
        whole += np.diag(ERRORS[rows].ravel() ** 2) * inexact
        cells, below = x[rows].ravel() - MEAN, inexact & (np.array(rows)[:, None] * [0, 1] == 1)
        seen = np.flatnonzero(~np.isnan(cells) & ~below.ravel())
        order = [*seen, *np.flatnonzero(below)]
        factor = np.linalg.cholesky(whole[:, order][:, :, order])
        white = np.linalg.solve(factor, np.where(below.ravel(), LIMIT - MEAN, cells)[order])
        terms = stats.norm.logpdf(white) - np.log(factor.diagonal(0, 1, 2))
        return terms[:, : len(seen)].sum(1) + stats.norm.logcdf(white[:, len(seen) :]).sum(1)

    joint = np.array([sum(of_cluster(tuple(rows)) for rows in each) for each in CLUSTERS])
    return logsumexp(joint.reshape(len(joint), BATCHES, -1), axis=2, b=1 / DRAWS).T


@pytest.fixture(autouse=True)
def strong_factors(monkeypatch):
    for name in ("STRENGTH_SHAPE", "STRENGTH_SCALE"):
        monkeypatch.setattr(f"parsimix.samplers.components.low_rank.state.{name}", 3.0)


def mixture_of(family, inexact):
    knowledge = Knowledge(errors=ERRORS, censored={1: (LIMIT, None)}) if inexact else None
    prior, rank = px.ComponentPrior(MEAN, KAPPA, DOF, SCALE), 2 if family[0] == "L" else None
    data = HOLED if inexact else X
    return specify(data, family, PRIORS["py"][0], prior, False, 0, knowledge=knowledge, rank=rank)


def assert_follows(family, inexact, moves, draws):
    mixture = mixture_of(family, inexact)
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    warm_up(chain, 0)
    tune_pair_births(chain)
    chain.follow(Moves(**moves, cell_period=inexact))
    labels = np.empty((draws, 6), int)
    for draw in labels:
        chain.advance(10)
        draw[:] = chain.clusters.labels[chain.rows.position]
    enumeration.assert_follows(labels, log_marginals(family, inexact) + LOG_PRIOR)


@pytest.mark.slow
@pytest.mark.parametrize(
    "family, move", [*(("LRE", move) for move in MOVES), ("LRV", "births"), ("LRV", "blocked")]
)
def test_each_move_of_a_low_rank_family(family, move):
    assert_follows(family, False, MOVES[move], 4000)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["LRE", "LRV", "VVV", "VEI"])
def test_errors_beside_a_censored_and_a_missing_cell(family):
    assert_follows(family, True, MOVES["blocked"], 10_000)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["LRV", "VVV"])
def test_their_evidence(family):
    estimate, se = log_evidence(mixture_of(family, True), 0, 500, 1)
    exact = logsumexp(log_marginals(family, True) + LOG_PRIOR, axis=1)
    # A censored cell's probability is per unit of its interval, as a rounded one's is.
    lower, upper = mixture_of(family, True).table.closed_bounds()
    error = np.hypot(se, exact.std() / np.sqrt(BATCHES - 1))
    assert error < 0.1
    assert abs(estimate + np.log(upper[1, 1] - lower[1, 1]) - exact.mean()) < 4.5 * error


@pytest.mark.slow
@pytest.mark.parametrize("family", ["LRE", "LRV"])
def test_the_joint_distribution_under_the_default_priors(family, monkeypatch):
    monkeypatch.undo()
    check = px.check_sampler(family, draws=20_000, random_seed=0)
    assert check.passed, check
