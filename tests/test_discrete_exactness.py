"""Discrete columns and known labels against all partitions of six rows, under default priors."""

from functools import cache

import enumeration
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from coupled import CLUSTERS, Y, sample
from enumeration import MOVES, PARTITIONS
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp
from test_coupled_moves import log_outcomes
from test_enumeration import PRIORS, Case, sample_with

import parsimix as px
from parsimix.models.mixture import specify
from parsimix.samplers.iteration import Moves
from parsimix.tables.knowledge import Knowledge

FRAME = pd.DataFrame(
    {
        "colour": ["red", "red", None, "blue", "green", "blue"],
        "smokes": [True, True, True, False, False, True],
        "grade": [1, 1, 2, 4, 3, 4],
        "visits": [0, 1, 0, 9, np.nan, 5],
    }
)
KINDS = {"grade": "ordinal", "visits": "count"}
KNOWN = ["a", None, "a", None, "b", None]
PARTITION, LOG_PRIOR = PRIORS["py"][0], np.array([PRIORS["py"][1](z) for z in PARTITIONS])

# Equally likely values of each hyperparameter.
CONCENTRATIONS = stats.gamma(0.5, scale=10).ppf((np.arange(200) + 0.5) / 200)[:, None]
DISPERSIONS = stats.expon(scale=0.5).ppf((np.arange(60) + 0.5) / 60)


def dirichlet(bases, counts):
    shapes = CONCENTRATIONS * bases
    terms = (gammaln(shapes + counts) - gammaln(shapes)).sum(axis=1)
    return terms + gammaln(shapes.sum(axis=1)) - gammaln(shapes.sum(axis=1) + np.sum(counts))


def categorical(column):
    shares = (column.value_counts() + 1) / (column.count() + column.nunique())
    return lambda x: dirichlet(len(shares) * shares.values, [(x == k).sum() for k in shares.index])


def grade(x):
    """The smoothed shares are 3, 2, 2 and 3 tenths, so the tree parts 1 and 2 from 3 and 4."""
    n = [(x == level).sum() for level in (1, 2, 3, 4)]
    halves = dirichlet(np.array([4.8, 3.2]), n[:2]) + dirichlet(np.array([3.2, 4.8]), n[2:])
    return halves + dirichlet(np.ones(2), [n[0] + n[1], n[2] + n[3]])


def visits(x):
    x, size = x.dropna().to_numpy()[:, None], 1 / DISPERSIONS
    a, b = CONCENTRATIONS, 1 + CONCENTRATIONS * size / (16 / 6)
    ways = (gammaln(x + size) - gammaln(size) - gammaln(x + 1)).sum(axis=0)
    return (ways + betaln(a + x.sum(), b + len(x) * size) - betaln(a, b)).ravel()


@cache
def log_likelihoods():
    """Of FRAME under each partition. Columns are independent, each with its own hyperparameters."""
    models = {"grade": grade, "visits": visits}
    models |= {name: categorical(FRAME[name]) for name in ("colour", "smokes")}
    total = 0.0
    for name, model in models.items():
        of_rows = cache(lambda rows, name=name, model=model: model(FRAME[name].iloc[list(rows)]))
        joint = np.array([sum(of_rows(tuple(rows)) for rows in each) for each in CLUSTERS])
        total += logsumexp(joint, axis=1, b=1 / joint.shape[1])
    return total


def log_known():
    """Each cluster is of either class at random, and holds no row of the other."""
    held = [[{KNOWN[i] for i in rows} - {None} for rows in each] for each in CLUSTERS]
    chances = [np.prod([(1, 0.5, 0)[len(classes)] for classes in each]) for each in held]
    return np.log(chances, out=np.full(len(held), -np.inf), where=np.greater(chances, 0))


def with_gaussian(case):
    return FRAME.assign(x=case.x[:, 0], y=case.x[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize("known", [None, KNOWN], ids=["unknown", "known"])
@pytest.mark.parametrize("move", [name for name in MOVES if name != "light"])
def test_each_move_alone(move, known):
    mixture = specify(FRAME, partition=PARTITION, knowledge=Knowledge(KINDS, known=known))
    target = log_likelihoods() + LOG_PRIOR + (log_known() if known else 0)
    enumeration.assert_follows(sample_with(mixture, Moves(**MOVES[move]), 6000), target[None])


def test_beside_gaussian_columns():
    case, options = Case("VVV", 2), {"draws": 1500, "chains": 2, "random_seed": 0}
    options |= case.options | {"partition": PARTITION, "resolution": 0, "progressbar": False}
    fit = px.fit(with_gaussian(case), "VVV", kinds=KINDS, **options)
    labels = fit.idata["components"]["labels"].values.reshape(-1, 6)
    case.assert_matches(labels, log_likelihoods() + LOG_PRIOR)


@pytest.mark.slow
def test_the_evidence():
    options = {"kinds": KINDS, "known": KNOWN, "partition": PARTITION, "progressbar": False}
    estimate, se = px.fit(FRAME, draws=10, random_seed=0, **options).log_evidence(draws=500)
    exact = logsumexp(log_likelihoods() + LOG_PRIOR + log_known())
    assert se < 0.1 and abs(estimate - exact) < 4.5 * se + 0.02  # for the quadrature


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
def test_with_an_outcome_under_pymc(continuous):
    case = Case("VVV", 2)
    data, options = (with_gaussian(case), case.options) if continuous else (FRAME, {})
    options |= {"kinds": KINDS, "partition": px.DirichletProcess(1.3), "resolution": 0}
    with px.mixture_model(data, truncation=7, **options) as model:
        effect = pm.Normal("effect", dims="component")
        pm.Normal("outcome", effect[model["labels"]], observed=Y)
        labels = sample(3000)["labels"]
    target = log_likelihoods() + log_outcomes(PARTITIONS) + [PRIORS["dp"][1](z) for z in PARTITIONS]
    enumeration.assert_follows(labels, target + (case.log_marginals if continuous else [[0]]))
