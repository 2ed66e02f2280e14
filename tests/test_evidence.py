"""The evidence and the score, against sums over all partitions of six rows."""

import enumeration
import numpy as np
import pymc as pm
import pytest
from enumeration import PARTITIONS
from scipy import stats
from scipy.special import logsumexp
from test_enumeration import FAMILIES, PRIORS, Case
from test_joint_distribution import Gnedin

import parsimix as px
from parsimix.selection.evidence import combine
from parsimix.selection.score import score_of

QUICK = {"draws": 10, "chains": 1, "cores": 1, "random_seed": 0, "progressbar": False}


def log_prior(name):
    return np.array([PRIORS[name][1](z) for z in PARTITIONS])


def summed(log_joints):
    """The log of the mean over batches of the sum over partitions, and its standard error."""
    each = logsumexp(log_joints, axis=1)
    return logsumexp(each, b=1 / len(each)), each.std() / len(each) ** 0.5


def assert_matches(fit, exact, error=0.0, draws=400, precision=0.15):
    estimate, se = fit.log_evidence(draws)
    assert abs(estimate - exact) < 4.5 * np.hypot(se, error), (estimate, se, exact, error)
    assert np.hypot(se, error) < precision, "too imprecise to show anything"


@pytest.mark.parametrize("position, family", list(enumerate(FAMILIES)))
@pytest.mark.slow
def test_every_family_with_a_fixed_prior(position, family):
    case, name = Case(family, 2 + position % 2), list(PRIORS)[position % 4]
    fit = px.fit(case.x, family, partition=PRIORS[name][0], **case.options, resolution=0, **QUICK)
    assert_matches(fit, *summed(case.log_marginals + log_prior(name)))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_with_all_defaults(family):
    """The exact value averages over the PyMC model's own prior, which the sampler never reads."""
    x, draws, batches = Case("EII", 2).x[:4] * [1, 1.5], 80_000, 8
    fit = px.fit(x, family, resolution=0, **QUICK)
    model = px.mixture_model(x, family, resolution=0, truncation=4)
    covariances, kappa = pm.draw([model["covariances"], model["kappa"]], draws, random_seed=0)
    alphas = stats.gamma(1, scale=0.5).ppf((np.arange(200) + 0.5) / 200)
    gaps, total = x - fit.mixture.center, np.zeros(draws)
    inverses, log_determinants = np.linalg.inv(covariances), np.linalg.slogdet(covariances)[1]
    for z in enumeration.all_partitions(4):
        given = np.zeros(draws)
        for k in range(z.max() + 1):
            rows, n = gaps[z == k], (z == k).sum()
            squares = rows.T @ rows - np.outer(*[rows.sum(0)] * 2) / (kappa + n)[:, None, None]
            given -= np.einsum("sij,sij->s", inverses[:, k], squares) / 2
            given += np.log(kappa / (kappa + n)) - n / 2 * log_determinants[:, k]
        chance = np.mean([np.exp(enumeration.pitman_yor(z, alpha, 0)) for alpha in alphas])
        total += chance * np.exp(given) / (2 * np.pi) ** 4
    assert_matches(fit, *summed(np.log(total.reshape(batches, -1).mean(1, keepdims=True))))


@pytest.mark.slow
def test_the_users_own_variables_are_integrated_out():
    case, levels = Case("VVV", 2), (np.arange(30) + 0.5) / 30
    marginals = [
        enumeration.log_marginals("VVV", case.x, PARTITIONS, **case.values | {"kappa": k}, rng=None)
        for k in stats.gamma(2, scale=1 / 20).ppf(levels)
    ]
    priors = [[enumeration.pitman_yor(z, 1.3, d) for z in PARTITIONS] for d in 0.8 * levels]
    exact = logsumexp(logsumexp(marginals, 0, 1 / 30) + logsumexp(priors, 0, 1 / 30))
    fit = px.fit(
        case.x, "VVV", partition=px.PitmanYor(1.3, pm.Uniform.dist(0, 0.8)),
        prior=px.ComponentPrior(**case.values | {"kappa": pm.Gamma.dist(2, 20)}),
        standardize=False, resolution=0, **QUICK,
    )  # fmt: skip
    assert_matches(fit, exact, draws=40, precision=0.3)


def test_a_prior_that_is_not_normalised():
    case, prior = Case("VVI", 2), Gnedin(0.4)
    weights = np.array([prior.log_v(6, z.max() + 1) for z in PARTITIONS])
    weights += [
        np.log([np.arange(1, n + 1).prod() for n in np.bincount(z)]).sum() for z in PARTITIONS
    ]
    fit = px.fit(case.x, "VVI", partition=prior, **case.options, resolution=0, **QUICK)
    assert_matches(fit, logsumexp(case.log_marginals + weights - logsumexp(weights)))


@pytest.mark.parametrize("family", ["EEE", "VVV"])
@pytest.mark.slow
def test_a_missing_cell_is_integrated_out(family):
    case = Case(family, 2)
    x, terms = case.x.copy(), []
    for x[4, 1] in np.arange(-10, 20, 0.5):
        terms.append(enumeration.log_marginals(family, x, PARTITIONS, **case.values, rng=None))
    x[4, 1] = np.nan
    fit = px.fit(x, family, partition=PRIORS["dp"][0], **case.options, resolution=0, **QUICK)
    assert_matches(fit, logsumexp(terms + log_prior("dp"), b=0.5))


def test_a_rounded_cell_counts_as_its_mean_density():
    case, rng = Case("VVV", 2), np.random.default_rng(0)
    x, values = case.x * [0.5, 1], case.values | {"mean": np.array([2.6, 5.3]), "scale": np.eye(2)}
    x[:, 0] = x[:, 0].round()
    fit = px.fit(
        x, "VVV", partition=px.FiniteMixture(1), prior=px.ComponentPrior(**values),
        standardize=False, resolution=[1, 0], **QUICK,
    )  # fmt: skip
    latent = rng.uniform(*fit.mixture.table.closed_bounds(), (4000, 6, 2))
    terms = [
        enumeration.log_marginals("VVV", y, PARTITIONS[:1], **values, rng=None) for y in latent
    ]
    assert_matches(fit, *summed(np.reshape(terms, (8, -1)) - np.log(500)))


def test_many_rows_in_one_component_match_the_formula():
    """So many rows are admitted several at a time, and a shared matrix must be sampled."""
    case, x = Case("EEE", 3), np.random.default_rng(0).standard_t(5, (600, 3)) + 5
    fit = px.fit(x, "EEE", partition=px.FiniteMixture(1), **case.options, resolution=0, **QUICK)
    exact = enumeration.log_marginals("EEE", x, np.zeros((1, 600), int), **case.values, rng=None)
    assert_matches(fit, exact.item(), draws=100, precision=0.4)


@pytest.mark.slow
def test_a_transform_is_charged_its_jacobian():
    x = np.exp(np.random.default_rng(0).normal(size=(20, 1)))
    logged = px.fit(x, "VII", transform="log", resolution=0, **QUICK)
    y = logged.mixture.table.values
    plain = px.fit(y, "VII", resolution=0, **QUICK).log_evidence(400)
    slopes = (logged.mixture.table.forward(x * (1 + 1e-7)) - y) / (1e-7 * x)
    assert_matches(logged, plain.estimate + np.log(slopes).sum(), plain.se, precision=0.3)


@pytest.mark.slow
def test_on_iris_the_error_is_small_and_matches_the_spread_over_seeds():
    fit = px.fit(px.datasets.iris(), "VVV", **QUICK | {"cores": 2})
    estimates, errors = np.transpose([fit.log_evidence(random_seed=seed) for seed in range(8)])
    assert errors.max() < 0.5
    assert 0.3 < estimates.std(ddof=1) / np.sqrt(np.mean(errors**2)) < 2


def test_passes_that_disagree_or_weights_that_do_not_overlap_widen_the_error():
    def passes(ratio, sd, rng=np.random.default_rng(0)):  # noqa: B008
        means = ratio + np.array([1, -1])[:, None, None] * sd**2 / 2
        return means + sd * rng.normal(size=(4, 2, 10, 200))

    estimate, se = combine(passes(3, 1), passes(3, 1))
    assert abs(estimate - 30) < 4.5 * se < 0.5
    assert combine(passes(2, 1), passes(3, 1)).se == pytest.approx(10 / 12**0.5, rel=0.05)
    assert combine(passes(3, 20), passes(3, 20)).se > 100


@pytest.mark.parametrize("family", FAMILIES)
def test_the_score_is_a_little_below_the_evidence(family):
    case = Case(family, 2)
    case.x[:3] += 30  # so that the partition says little about the parameters
    values = case.values | {"kappa": 0.001}
    marginals = enumeration.log_marginals(
        family, case.x, PARTITIONS, **values, rng=np.random.default_rng(0)
    )
    fit = px.fit(
        case.x, family, partition=PRIORS["dp"][0], prior=px.ComponentPrior(**values),
        standardize=False, resolution=0, merge=False, outliers=False, **QUICK | {"draws": 400},
    )  # fmt: skip
    assert -1.5 < score_of(fit._clustering).estimate - summed(marginals + log_prior("dp"))[0] < 0.5


def test_each_component_beyond_the_clusters_costs_a_mean_and_a_weight():
    data = np.random.default_rng(0).gamma(2, size=(200, 2))
    grouped, plain = (
        px.fit(data, "EII", merge=on, outliers=False, **QUICK | {"draws": 50})
        for on in (True, False)
    )
    posterior = grouped.idata["posterior"]
    tiles = float((posterior["K"] - posterior["n_clusters"]).mean())
    charge = score_of(plain._clustering).estimate - score_of(grouped._clustering).estimate
    assert tiles > 2 and charge == pytest.approx(tiles * 3)


@pytest.mark.slow
def test_compare_gives_bayes_factors(monkeypatch):
    monkeypatch.setattr("parsimix.selection.evidence._WORK", 3e8)
    data = px.datasets.faithful()[:40]
    ranking = px.compare(data, ["EII", "EEE"], criterion="evidence", **QUICK | {"cores": 2})
    assert ranking.index.tolist() == ["EEE", "EII"] and ranking.criterion == "evidence"
    assert np.allclose(np.log(ranking.bayes_factor), ranking.evidence - ranking.evidence.max())
    assert (ranking.score < ranking.evidence + 3 * np.hypot(ranking.se, ranking.evidence_se)).all()
    ranking.plot()
