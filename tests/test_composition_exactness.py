"""Each kind of larger model, under plain `pm.sample`, against a sum over all partitions."""

import enumeration
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from coupled import CLUSTERS, FIXED, X, Y, assert_mean, fixed_prior, of_row, sample
from enumeration import PARTITIONS, assert_follows, log_marginals
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax

import parsimix as px

DRAWS = 3000
RESTAURANT = np.array([enumeration.pitman_yor(z, 1.0, 0.0) for z in PARTITIONS])
DIRICHLET = {"partition": px.DirichletProcess(1.0), "resolution": 0}


def gaussian_marginals(family, x, scale=1.2):
    scales = scale * np.eye(x.shape[1])
    return log_marginals(family, x, PARTITIONS, **FIXED, scale=scales, rng=None)[0]


@pytest.mark.parametrize("last", ["mixture", pytest.param("nuts", marks=pytest.mark.slow)])
def test_residuals_as_data(last):
    y, t, slopes = X[:, 0] + X[:, 1], X[:, 1] + 1, np.linspace(-3.5, 4.5, 81)
    with pm.Model():
        b = pm.Normal("b", 0.3, 1)
        px.mixture_model(y - b * t, "VII", **DIRICHLET, **fixed_prior(0.5))
        draws = sample(
            2 * DRAWS, target_accept=0.9, step=px.MixtureGibbs() if last == "nuts" else None
        )
    joint = np.array([gaussian_marginals("VII", (y - b * t)[:, None], 0.5) for b in slopes])
    joint += RESTAURANT + stats.norm.logpdf(slopes, 0.3)[:, None]
    assert_follows(draws["labels"], logsumexp(joint, axis=0)[None])

    # The means move with b. If NUTS goes last, their product tests that it hands them back.
    residuals, mates = y - slopes[:, None] * t, PARTITIONS[:, [4]] == PARTITIONS
    means = (residuals @ mates.T + 0.4 * 0.2) / (mates.sum(axis=1) + 0.4)
    b, mean, grid = draws["b"], of_row(draws, "means", 4)[:, 0], slopes[:, None]
    centers = [(softmax(joint) * each).sum() for each in (grid, means)]
    grid, means, b, mean = grid - centers[0], means - centers[1], b - centers[0], mean - centers[1]
    held = 1.9 * grid + means  # small, since that row's residual holds its mean
    expected = [0, 0, *((softmax(joint) * each).sum() for each in (grid**2, grid * held))]
    assert_mean(np.c_[b, mean, b**2, b * (1.9 * b + mean)], expected)


@pytest.mark.slow
def test_residuals_under_the_default_priors():
    """The prior is centred on the residuals' average, and scaled as the model records."""
    y, t, slopes = X[:, 0] + X[:, 1], Y + 50, np.linspace(-3, 3, 41)
    with pm.Model() as model:
        px.mixture_model(y - pm.Normal("b") * t, "VII")
        draws = sample(DRAWS)
    rng, size = np.random.default_rng(0), (8, 500, 1)
    alpha, kappa = rng.gamma(1, 1 / 2, size), rng.uniform(0, 0.5, size)
    scale = 3 * rng.gamma(0.5, 1 / 2.5, size) * model["data_scale"].eval()[0] ** 2
    residuals, given = y - y.mean() - slopes[:, None] * (t - t.mean()), {}
    for rows in {tuple(rows) for clusters in CLUSTERS for rows in clusters}:
        own, n = residuals[:, rows], len(rows)
        squares = (own**2).sum(axis=1) - own.sum(axis=1) ** 2 / (n + kappa)
        given[rows] = enumeration.log_variance(n, squares, 3, scale) + gammaln(n) + np.log(alpha)
        given[rows] += 0.5 * np.log(kappa / (kappa + n))
    common = gammaln(alpha) - gammaln(alpha + 6) + stats.norm.logpdf(slopes)
    each = (common + sum(given[tuple(rows)] for rows in clusters) for clusters in CLUSTERS)
    joint = np.stack([np.exp(values).sum(axis=1) for values in each], axis=1)
    assert_follows(draws["labels"], np.log(joint.sum(axis=2)))
    expected = joint.sum(axis=1) @ np.c_[slopes, slopes**2] / joint.sum(axis=(1, 2))[:, None]
    b = draws["b"]
    assert_mean(np.c_[b, b**2], expected.mean(axis=0), expected.var(axis=0) / 7)


@pytest.mark.slow
def test_residuals_under_an_independent_prior():
    """Here the mixture's step goes on from the means that NUTS has moved."""
    y, t, slopes = X[:, 0] + X[:, 1], X[:, 1] + 1, np.linspace(-3.5, 4.5, 81)
    prior = px.IndependentPrior(pm.Normal.dist(0, 1), dof=4.0, scale=0.5)
    with pm.Model():
        b = pm.Normal("b", 0.3, 1)
        px.mixture_model(y - b * t, "EII", prior=prior, standardize=False, **DIRICHLET)
        draws = sample(3 * DRAWS)
    variances = stats.invgamma(2, scale=0.25).ppf((np.arange(100) + 0.5) / 100)
    total = variances[:, None, None, None] * np.eye(6)
    total = total + (PARTITIONS[:, :, None] == PARTITIONS[:, None])
    residuals = y - slopes[:, None] * t
    squares = np.einsum("bi,vpij,bj->bvp", residuals, np.linalg.inv(total), residuals)
    joint = logsumexp(-0.5 * (squares + np.linalg.slogdet(total)[1]), axis=1)
    joint += RESTAURANT + stats.norm.logpdf(slopes, 0.3)[:, None]
    assert_follows(draws["labels"], logsumexp(joint, axis=0)[None])
    b = draws["b"]
    assert_mean(np.c_[b, b**2], softmax(joint).sum(axis=1) @ np.c_[slopes, slopes**2])


@pytest.mark.slow
def test_latent_values_as_data():
    """Given the one variance, the measurements of a partition are jointly normal."""
    y, variances = X[:, 0], stats.invgamma(2, scale=0.25).ppf((np.arange(200) + 0.5) / 200)
    with pm.Model():
        true = pm.Flat("true", shape=6)
        px.mixture_model(true, "EII", **DIRICHLET, **fixed_prior(0.5))
        pm.Normal("y", true, 0.4, observed=y)
        draws = sample(2 * DRAWS, tune=300)
    together = PARTITIONS[:, :, None] == PARTITIONS[:, None]
    signal = variances[:, None, None, None] * (np.eye(6) + together / 0.4)
    total = signal + 0.4**2 * np.eye(6)
    solved = np.linalg.solve(total, y - 0.2)
    joint = RESTAURANT - 0.5 * (solved @ (y - 0.2) + np.linalg.slogdet(total)[1])
    assert_follows(draws["labels"], logsumexp(joint, axis=0)[None])
    assert_mean(draws["true"], 0.2 + np.einsum("vp,vpij,vpj->i", softmax(joint), signal, solved))


def test_an_outcome_with_an_effect_for_each_cluster():
    with px.mixture_model(X, "VVV", **DIRICHLET, **fixed_prior()) as model:
        effect = pm.Normal("effect", 0, 1.5, dims="component")
        pm.Normal("y", effect[model["labels"]], 0.8, observed=Y)
        draws = sample(DRAWS, target_accept=0.9)
    together = PARTITIONS[:, :, None] == PARTITIONS[:, None]
    outcomes = [
        stats.multivariate_normal.logpdf(Y, cov=1.5**2 * t + 0.8**2 * np.eye(6)) for t in together
    ]
    joint = RESTAURANT + gaussian_marginals("VVV", X) + outcomes
    assert_follows(draws["labels"], joint[None])
    effects = together @ Y / (together.sum(axis=2) + 0.8**2 / 1.5**2)
    sampled = np.take_along_axis(draws["effect"], draws["labels"], axis=1)
    assert_mean(sampled, softmax(joint) @ effects)


def repulsion(xp, means):
    first, second = np.triu_indices(4, 1)
    return -2 * xp.exp(-((means[..., first] - means[..., second]) ** 2)).sum(axis=-1)


def test_a_repulsive_potential():
    """Its mean under each partition's conjugate posterior, empty components too, is the weight."""
    x, rng = X[:, :1], np.random.default_rng(0)
    with px.mixture_model(x, "VII", partition=px.FiniteMixture(4), resolution=0, **fixed_prior()):
        pm.Potential("repulsion", repulsion(pt, pm.modelcontext(None)["means"][:, 0]))
        draws = sample(DRAWS)
    weights, first_means = np.zeros((2, len(PARTITIONS), 8))
    for p, clusters in enumerate(CLUSTERS):
        groups = [x[rows, 0] - 0.2 for rows in clusters[:4]] + [np.zeros(0)] * (4 - len(clusters))
        n, sums, squares = np.transpose([(len(g), g.sum(), g @ g) for g in groups])
        width = np.sqrt((1.2 + squares - sums**2 / (n + 0.4)) / (4 + n) / (n + 0.4))
        means = 0.2 + sums / (n + 0.4) + width * rng.standard_t(4 + n, (8, 500, 4))
        each = np.exp(repulsion(np, means))
        weights[p], first_means[p] = each.mean(axis=1), (each * means[..., 0]).sum() / each.sum()
    prior = np.array([enumeration.finite(z, 4, 1.0) for z in PARTITIONS])
    joint = prior + gaussian_marginals("VII", x) + np.log(weights.T)
    assert_follows(draws["labels"], joint)
    assert_mean(of_row(draws, "means")[:, 0], (softmax(joint) * first_means.T).sum())


def prior_covariances(family, size, rng):
    """Deviations are Gamma(3, rate 4). In two columns an LKJ correlation is a stretched beta."""
    sds = rng.gamma(3, 1 / 4, (*size, 1 if family[1] == "I" else 2)) * np.ones(2)
    r = (2 * rng.beta(1.5, 1.5, size) - 1) * (family[2] != "I")
    return sds, r


@pytest.mark.slow
@pytest.mark.parametrize("family", ["VVV", "EEE", "VII", "EEI"])
def test_independent_means_and_lkj_correlations(family):
    """Normal means sum out, and the covariances are averaged over their prior."""
    lkj, rng = None if family[2] == "I" else 1.5, np.random.default_rng(0)
    prior = px.IndependentPrior(pm.Normal.dist(0.3, 1.2), pm.Gamma.dist(3, 4), lkj)
    x = X * [1, 2]
    with px.mixture_model(x, family, prior=prior, standardize=False, **DIRICHLET):
        draws = sample(2000 if family[0] == "V" else 4000)
    sds, r = prior_covariances(family, (8, 10_000), rng)
    covariances = sds[..., None] * sds[..., None, :] * np.where(np.eye(2), 1, r[..., None, None])

    def log_density(gaps, covariances):
        squares = np.einsum("ij,...jk,ik->...", gaps, np.linalg.inv(covariances), gaps)
        return -0.5 * (squares + len(gaps) * np.linalg.slogdet(covariances)[1])

    given = {}
    for rows in {tuple(rows) for clusters in CLUSTERS for rows in clusters}:
        own, n = x[list(rows)], len(rows)
        given[rows] = log_density(own - own.mean(axis=0), covariances)
        given[rows] += 0.5 * np.linalg.slogdet(covariances / n)[1]
        given[rows] += log_density(own.mean(axis=0)[None] - 0.3, covariances / n + 1.44 * np.eye(2))
    joint, log_sds = np.zeros((2, 8, len(PARTITIONS)))
    for p, clusters in enumerate(CLUSTERS):
        each = np.array([given[tuple(rows)] for rows in clusters])
        each = each if family[0] == "V" else each.sum(axis=0)[None]
        joint[:, p] = RESTAURANT[p] + np.log(np.exp(each).mean(axis=2)).sum(axis=0)
        log_sds[:, p] = (softmax(each[0], axis=1) * np.log(sds[..., 1])).sum(axis=1)
    assert_follows(draws["labels"], joint)
    expected = (softmax(joint, axis=1) * log_sds).sum(axis=1)
    sampled = 0.5 * np.log(of_row(draws, "covariances")[:, 1, 1])
    assert_mean(sampled, expected.mean(), expected.var() / 7)
    assert_mean(draws["means"][:, -1], 0.3)  # a slot that six rows never reach
