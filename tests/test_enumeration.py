"""The sampler against the exact posterior of six rows, in Monte Carlo standard errors."""

import enumeration
import numpy as np
import pytest
from enumeration import LARGEST_Z, MOVES, PARTITIONS

import parsimix as px
from parsimix.models.mixture import specify
from parsimix.samplers.birth_proposals import tune_pair_births
from parsimix.samplers.chain import Chain
from parsimix.samplers.components.gaussian.costs import scores_tiles_exactly
from parsimix.samplers.iteration import Moves
from parsimix.samplers.observations import Intervals
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up

FAMILIES = list(px.families.index)
PRIORS = {
    "dp": (px.DirichletProcess(1.3), lambda z: enumeration.pitman_yor(z, 1.3, 0)),
    "py": (px.PitmanYor(0.6, 0.3), lambda z: enumeration.pitman_yor(z, 0.6, 0.3)),
    "finite": (px.FiniteMixture(4, 0.7), lambda z: enumeration.finite(z, 4, 0.7)),
    "mfm": (px.MixtureOfFiniteMixtures(3, 1.5), lambda z: enumeration.mixture_of_finite(z, 3, 1.5)),
}


class Case:
    def __init__(self, family, d, **counting):
        rng = np.random.default_rng(d)
        self.x = rng.normal(size=(6, d)) * np.linspace(1.3, 0.6, d) + 5
        self.x[:3] += 1.2
        scale = np.diag(np.linspace(3.5, 1.5, d)) + 0.5
        self.values = {"mean": np.full(d, 5.3), "kappa": 0.4, "dof": d + 3.5, "scale": scale}
        self.options = {"prior": px.ComponentPrior(**self.values), "standardize": False}
        self.log_marginals = enumeration.log_marginals(
            family, self.x, PARTITIONS, **self.values, rng=rng, **counting
        )

    def assert_matches(self, labels, log_prior):
        """`labels` is (draws, rows), in the order sampled."""
        enumeration.assert_follows(labels, self.log_marginals + log_prior)


def moves_for(family):
    applies = {"collapsed": family.conjugate, "light": scores_tiles_exactly(family)}
    return [Moves(**amounts) for name, amounts in MOVES.items() if applies.get(name, True)]


def sample_with(mixture, moves, draws, weights=None, precisions=None, power=1.0, bounds=None):
    rows = Rows(mixture)
    chain = Chain(mixture, rows, np.random.default_rng(0))
    chain.data.power = power
    if weights is not None:
        precisions = np.ones(rows.n) if precisions is None else precisions
        chain.data.weigh(weights[rows.order], precisions[rows.order])
    if bounds is not None:
        lower, upper = map(rows.standardize, bounds)
        chain.sampler.observation = Intervals(lower=lower, upper=upper)
    warm_up(chain, 0)
    tune_pair_births(chain)
    chain.follow(moves)
    labels = np.empty((draws, rows.n), int)
    for draw in labels:
        chain.advance(10)
        draw[:] = chain.clusters.labels[rows.position]
    return labels


@pytest.fixture(scope="module")
def log_priors():
    return {name: np.array([exact(z) for z in PARTITIONS]) for name, (_, exact) in PRIORS.items()}


@pytest.mark.slow
@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_fit_follows_the_posterior_under_every_partition_prior(family, d, log_priors):
    case = Case(family, d)
    for name, (partition, _) in PRIORS.items():
        fit = px.fit(
            case.x, family, partition=partition, **case.options, resolution=0,
            draws=800, chains=2, cores=1, random_seed=d, progressbar=False,
        )  # fmt: skip
        case.assert_matches(
            fit.idata["components"]["labels"].values.reshape(-1, 6), log_priors[name]
        )


@pytest.mark.parametrize("family", FAMILIES)
def test_each_move_alone_follows_the_posterior(family, log_priors):
    case = Case(family, 3)
    mixture = specify(case.x, family, PRIORS["py"][0], **case.options, resolution=0)
    for moves in moves_for(mixture.family):
        case.assert_matches(sample_with(mixture, moves, 3000), log_priors["py"])


@pytest.mark.parametrize("family", ["EEV", "VEV"])
def test_rotations_proposed_in_four_columns(family, log_priors):
    """From four columns on, later axes are centred only roughly."""
    case = Case(family, 4)
    mixture = specify(case.x, family, PRIORS["py"][0], **case.options, resolution=0)
    case.assert_matches(sample_with(mixture, Moves(**MOVES["split_merge"]), 3000), log_priors["py"])


@pytest.mark.slow
def test_light_sweeps_at_length(log_priors):
    """The blocked sweep that they need does much of their work, and hides a small fault."""
    case = Case("VVV", 3)
    mixture = specify(case.x, "VVV", PRIORS["py"][0], **case.options, resolution=0)
    case.assert_matches(sample_with(mixture, Moves(**MOVES["light"]), 30_000), log_priors["py"])


def test_births_under_a_sparse_prior():
    """Here most births are refused, so every term of their ratio shows."""
    case = Case("EEE", 2)
    mixture = specify(case.x, "EEE", px.DirichletProcess(0.4), **case.options, resolution=0)
    log_prior = np.array([enumeration.pitman_yor(z, 0.4, 0) for z in PARTITIONS])
    case.assert_matches(sample_with(mixture, Moves(**MOVES["births"]), 40_000), log_prior)


def _shares_of_largest(moves):
    x = np.random.default_rng(0).standard_t(6, size=(300, 2))
    prior = px.ComponentPrior(0.0, 1.0, 8.0, 6.0)
    mixture = specify(x, "VVV", px.FiniteMixture(2, 0.1), prior, resolution=0)
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(1))
    warm_up(chain, 0)
    chain.follow(moves)
    largest = np.empty(8000)
    for draw in range(len(largest)):
        chain.advance(5)
        largest[draw] = chain.sizes.max()
    return (largest[:, None] > [200, 260, 290, 299]).reshape(40, -1, 4).mean(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "moves",
    [
        Moves(split_merges=6, split_period=1, blocked_sweep=True),
        Moves(births=4, blocked_sweep=True, light_sweeps=2, light_mass=55),
        Moves(reallocations=1.5, blocked_sweep=True),
    ],
    ids=["splits", "light", "reallocations"],
)
def test_long_moves_agree_with_the_collapsed_sweep(moves):
    """Six rows never fill a tile or reach a split's checkpoints, so 300 are set against a sweep."""
    batches = [_shares_of_largest(Moves(collapsed_rows=300)), _shares_of_largest(moves)]
    error = np.sqrt(sum(batch.var(axis=0, ddof=1) / 40 for batch in batches))
    gap = batches[0].mean(axis=0) - batches[1].mean(axis=0)
    assert 0.02 < batches[0].mean(axis=0)[-1] < 0.9, "the case must split and merge"
    assert np.abs(gap / error).max() < LARGEST_Z, (gap, error)
