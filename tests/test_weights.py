"""Weighted rows, a powered likelihood, and statistics that merge."""

import enumeration
import numpy as np
import pytest
from enumeration import PARTITIONS
from scipy.special import logsumexp
from test_enumeration import FAMILIES, PRIORS, Case, moves_for, sample_with

import parsimix as px
from parsimix.models.components.families import find_family
from parsimix.models.mixture import specify
from parsimix.numerics.band import from_band
from parsimix.numerics.tiles import Tiles, to_tiles
from parsimix.samplers.chain import Chain
from parsimix.samplers.clusters import sizes_of
from parsimix.samplers.components.gaussian.moments import Moments
from parsimix.samplers.iteration import Moves
from parsimix.samplers.rows import Rows

WEIGHTS = np.array([2, 1, 1, 1, 2, 1])
PRECISIONS = np.array([1, 0.3, 1, 3, 1, 1])


def assert_each_move_follows(case, family, log_posterior, **counting):
    mixture = specify(case.x, family, PRIORS["py"][0], **case.options, resolution=0)
    for moves in moves_for(mixture.family):
        enumeration.assert_follows(sample_with(mixture, moves, 5000, **counting), log_posterior)


def log_prior(weights=1):
    return np.array([PRIORS["py"][1](labels.repeat(weights)) for labels in PARTITIONS])


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_weighted_row_is_copies_that_keep_together(family):
    case, rng = Case(family, 2), np.random.default_rng(0)
    copies = case.x.repeat(WEIGHTS, axis=0), PARTITIONS.repeat(WEIGHTS, axis=1)
    log_marginals = enumeration.log_marginals(family, *copies, **case.values, rng=rng)
    assert_each_move_follows(case, family, log_marginals + log_prior(WEIGHTS), weights=WEIGHTS)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_powered_likelihood(family):
    case = Case(family, 2, exponents=np.full(6, 0.4))
    assert_each_move_follows(case, family, case.log_marginals + log_prior(), power=0.4)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["EEE", "VEI", "VVE", "EVV", "VEV", "VVV"])
def test_weights_a_power_and_precisions_together(family):
    case = Case(family, 3, exponents=0.7 * WEIGHTS, precisions=PRECISIONS)
    counting = {"weights": WEIGHTS, "power": 0.7, "precisions": PRECISIONS}
    assert_each_move_follows(case, family, case.log_marginals + log_prior(WEIGHTS), **counting)


def test_light_sweeps_of_weighted_rows_at_length():
    """The blocked sweep that they need does much of their work, and hides a small fault."""
    case = Case("VVV", 2, exponents=0.3 * WEIGHTS)
    mixture = specify(case.x, "VVV", PRIORS["py"][0], **case.options, resolution=0)
    moves = Moves(births=1, blocked_sweep=True, light_sweeps=4, light_mass=4)
    labels = sample_with(mixture, moves, 20_000, WEIGHTS, power=0.3)
    enumeration.assert_follows(labels, case.log_marginals + log_prior(WEIGHTS))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("family", [name for name in FAMILIES if find_family(name).conjugate])
def test_a_predictive_is_a_ratio_of_evidences(family, weighted):
    mixture = specify(px.datasets.blobs(6, 4, random_seed=0).data, family)
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    component, data, chain.data.power = chain.component, chain.data, 0.4
    if weighted:
        data.weigh(1.3 * WEIGHTS, PRECISIONS[::-1])
    chain.set_labels(np.array([0, 0, 0, 0, 1, 1]))
    chain.guess_parameters()
    component.prepare_predictive(0, data.power)
    joining, without = component.log_predictive(0, data, 4, False), component.log_evidence(0)
    component.add(0, data, 4, 1)
    component.prepare_predictive(0, data.power)
    assert joining == pytest.approx(component.log_evidence(0) - without, abs=1e-9)
    assert joining == pytest.approx(component.log_predictive(0, data, 4, True), abs=1e-9)


def test_the_enumeration_counts_an_exponent_as_copies():
    case = Case("VVV", 3, exponents=WEIGHTS)
    copies = case.x.repeat(WEIGHTS, axis=0), PARTITIONS.repeat(WEIGHTS, axis=1)
    expected = enumeration.log_marginals("VVV", *copies, **case.values, rng=None)
    np.testing.assert_allclose(case.log_marginals, expected)


@pytest.mark.parametrize("row, step", [(4, 0), (0, 4)], ids=["missing", "rounded"])
@pytest.mark.slow
def test_a_latent_cell_of_a_weighted_row(row, step):
    """The cell is integrated out on a grid."""
    case = Case("VVV", 2)
    x, partition = case.x.copy(), PRIORS["py"][0]
    x[row, 1] = x[row, 1] if step else np.nan
    grid = case.x[row, 1] + (np.arange(60) - 29.5) / 60 * (step or 24)
    terms = []
    for case.x[row, 1] in grid:
        terms.append(
            enumeration.log_marginals(
                "VVV", case.x, PARTITIONS, **case.values, rng=None, exponents=0.8 * WEIGHTS
            )
        )
    bounds = np.array([x, x])
    bounds[:, row, 1] = x[row, 1] + np.array([-step, step]) / 2 if step else [-np.inf, np.inf]
    mixture = specify(x, "VVV", partition, **case.options, resolution=0)
    moves = Moves(births=1, blocked_sweep=True, cell_period=1)
    labels = sample_with(mixture, moves, 20_000, WEIGHTS, power=0.8, bounds=bounds)
    enumeration.assert_follows(labels, logsumexp(terms, axis=0) + log_prior(WEIGHTS))


def test_a_weight_below_the_discount_is_refused():
    mixture = specify(Case("VVV", 2).x, "VVV", px.PitmanYor(1, 0.5), resolution=0)
    with pytest.raises(ValueError, match="above the discount of 0.5"):
        sample_with(mixture, Moves(), 1, weights=WEIGHTS / 2.5)


def moments_of(x, weights, precisions, diagonal):
    """Of one shard, whose rows are all in slot 0. Slot 1 stays empty."""
    data = Tiles(to_tiles(x), *x.shape)
    moments = Moments(sizes_of(data) | {"width": 1 if diagonal else data.d})
    data.weigh(weights, precisions)
    data.power = 0.5
    moments.reserve(2, 0)
    for rows in np.array_split(np.arange(len(x), dtype=np.int32), len(x) // 10):
        moments.tally(0, 0, data, rows)
    moments.commit(0, 1)
    return moments


@pytest.mark.parametrize("diagonal", [False, True])
def test_the_statistics_of_two_halves_merge_into_those_of_the_whole(diagonal):
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3)), axis=0) + 1e6
    weights, precisions = rng.gamma(2, size=(2, 300))
    first, second = (
        moments_of(x[half], weights[half], precisions[half], diagonal)
        for half in (slice(150), slice(150, None))
    )
    for k, other, j in [(1, second, 1), (1, first, 0), (1, second, 1), (1, second, 0)]:
        first.merge(k, other, j)
    counts = 0.5 * weights * precisions
    scatter = np.cov(x.T, aweights=counts, ddof=0) * counts.sum()
    assert first.exponent[1] == pytest.approx(0.5 * weights.sum(), rel=1e-12)
    assert first.precision[1] == pytest.approx(counts.sum(), rel=1e-12)
    np.testing.assert_allclose(first.average[1], np.average(x, 0, counts), rtol=1e-14)
    if diagonal:
        np.testing.assert_allclose(first.scatter[1, :, 0], scatter.diagonal(), rtol=1e-8)
    else:
        np.testing.assert_allclose(from_band(first.scatter[1]), np.tril(scatter), rtol=1e-8)
