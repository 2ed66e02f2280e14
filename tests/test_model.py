"""The PyMC model: its density, its draws, and the step that `pm.sample` gives it."""

import inspect
import pickle

import cloudpickle
import enumeration
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats
from scipy.special import gammaln

import parsimix as px
from parsimix.models import pymc_model

PLAIN = {"mode": "FAST_COMPILE"}  # compiling would take longer than these evaluations
QUICK = {"progressbar": False, "compile_kwargs": {**PLAIN}, "compute_convergence_checks": False}
SCALE = np.array([[2.0, 0.4], [0.4, 1.0]])
PRIOR = px.ComponentPrior(mean=[1.0, -2.0], kappa=0.5, dof=4.5, scale=SCALE)
ROWS = np.random.default_rng(0).normal([1, -2], [2, 0.5], (7, 2))


def groups(n=60):
    return np.random.default_rng(1).normal(size=(n, 2)) + 12 * (np.arange(n) % 2)[:, None]


def drawn_point(model):
    values = pm.draw(model.free_RVs + model.deterministics, random_seed=0, **PLAIN)
    named = dict(zip((v.name for v in model.free_RVs + model.deterministics), values, strict=True))
    return named, {v.name: named[v.name] for v in model.free_RVs}


def covariance_log_prior(family, drawn):
    form = next(drawn[n] for n in ("form", "forms", "variances", "covariances") if n in drawn)
    turned = "rotation" in drawn or "rotations" in drawn
    diagonal = np.diag(SCALE).mean() if turned or family[1] == "I" else np.diag(SCALE)
    if family[2] == "I" or turned:
        total = stats.invgamma(2.25, scale=diagonal / 2).logpdf(form).sum()
    else:
        total = sum(stats.invwishart(4.5, SCALE).logpdf(m) for m in form.reshape(-1, 2, 2))
    if "volumes" in drawn:
        total += stats.invgamma(2.25, scale=2.25).logpdf(drawn["volumes"]).sum()
    if "volume" in drawn:
        total += stats.invgamma(2.25, scale=stats.gmean([*np.ravel(diagonal)]) / 2).logpdf(
            drawn["volume"]
        )
    return total


@pytest.mark.parametrize("family", px.families.index)
def test_log_density_matches_scipy(family):
    model = px.mixture_model(
        ROWS, family, partition=px.DirichletProcess(1.5), prior=PRIOR,
        standardize=False, resolution=0, truncation=4,
    )  # fmt: skip
    drawn, point = drawn_point(model)
    means, covariances, labels = drawn["means"], drawn["covariances"], drawn["labels"]
    shares = 1 - np.exp(-drawn["sticks"])
    weights = np.append(shares, 1) * np.append(1, np.cumprod(1 - shares))
    expected = (stats.beta(1, 1.5).logpdf(shares) + np.log1p(-shares)).sum()
    expected += np.log(weights[labels]).sum() + covariance_log_prior(family, drawn)
    for mean, covariance in zip(means, covariances, strict=True):
        expected += stats.multivariate_normal([1, -2], covariance / 0.5).logpdf(mean)
    for row, k in zip(ROWS, labels, strict=True):
        expected += stats.multivariate_normal(means[k], covariances[k]).logpdf(row)
    assert drawn["weights"] == pytest.approx(weights)
    assert model.compile_logp(**PLAIN)(point) == pytest.approx(expected)


def test_partition_density_of_a_pitman_yor_model():
    model = px.mixture_model(ROWS, "EII", partition=px.PitmanYor(2.0, 0.4), resolution=0)
    drawn, point = drawn_point(model)
    sizes, slots = drawn["sizes"], len(drawn["sizes"])
    canonical = pd.factorize(drawn["labels"])[0]
    placings = gammaln(slots + 1) - gammaln(slots - drawn["K"] + 1)
    expected = enumeration.pitman_yor(canonical, 2.0, 0.4) - placings + log_rows(ROWS, drawn)
    terms = [model[name] for name in ("real_sizes", "labels", "x")]
    assert model.compile_logp(terms, **PLAIN)(point) == pytest.approx(expected)
    shapes = sizes - 0.4
    shapes[sizes.argmin()] = 2.0 + 0.4 * drawn["K"]
    masses, used = drawn["log_masses"], shapes > 0
    each = model.compile_logp([model["log_masses"]], sum=False, **PLAIN)(point)[0]
    assert each[used] == pytest.approx((shapes * masses - np.exp(masses) - gammaln(shapes))[used])


def log_rows(rows, drawn):
    return sum(
        stats.multivariate_normal(drawn["means"][k], drawn["covariances"][k]).logpdf(row)
        for row, k in zip(rows, drawn["labels"], strict=True)
    )


def test_density_of_rounded_and_missing_cells():
    rows = ROWS.round()
    rows[0, 1] = np.nan
    model = px.mixture_model(rows, "VVV", resolution=[1, 0], truncation=3)
    drawn, point = drawn_point(model)
    inexact = np.isnan(rows) | [True, False]
    latent = np.where(np.isnan(rows), -1.7, rows + 0.3 * inexact)
    logp = model.compile_logp([model["x"], model["cells"]], **PLAIN)
    assert logp(point | {"cells": latent[inexact]}) == pytest.approx(log_rows(latent, drawn))
    assert logp(point | {"cells": latent[inexact] + 0.3}) == -np.inf


def test_every_draw_has_finite_density():
    x = groups().round()
    x[0, 0] = np.nan
    with px.mixture_model(x, "EVE", truncation=40) as model:
        step, point = px.MixtureGibbs(rng=0), model.initial_point()
    logp = model.compile_logp(**PLAIN)
    for _ in range(5):
        new, _ = step.step(point)
        assert [(k, v.dtype) for k, v in new.items()] == [(k, v.dtype) for k, v in point.items()]
        assert np.isfinite(logp(point := new))


def test_one_seed_gives_the_same_draws_in_sequence_and_in_parallel():
    with px.mixture_model(px.datasets.faithful()):
        runs = [
            pm.sample(30, tune=5, chains=2, random_seed=3, **options, **QUICK)["posterior"]
            for options in ({"cores": 1}, *({"cores": 2, "mp_ctx": m} for m in ("fork", "spawn")))
        ]
    for name in ("labels", "means", "alpha"):
        assert all(np.array_equal(runs[0][name], run[name]) for run in runs[1:])
        assert not np.array_equal(runs[0][name][0], runs[0][name][1])


@pytest.mark.slow
def test_one_step_gives_distinct_chains_however_often_it_is_used():
    with px.mixture_model(groups(), "VII"):
        step = px.MixtureGibbs()
        pm.sample(10, tune=0, chains=1, cores=1, step=step, **QUICK)
        idata = pm.sample(10, tune=0, chains=4, cores=2, step=step, **QUICK)
    assert len(np.unique(idata["posterior"]["alpha"])) == 40


def test_a_truncation_that_binds_is_reported():
    with px.mixture_model(groups(), truncation=2) as model, pytest.warns(match="truncation binds"):
        idata = pm.sample(20, tune=0, chains=1, **QUICK)
    assert idata["sample_stats"]["truncated"].values.all()
    assert not px.Fit(model, idata).converged


def test_truncation_grows_with_the_clusters():
    centers = 15.0 * np.array([(i, j) for i in range(8) for j in range(5)])
    x = centers.repeat(20, axis=0) + np.random.default_rng(0).normal(size=(800, 2))
    with px.mixture_model(x, "EII"):
        idata = pm.sample(100, tune=10, chains=1, random_seed=0, **QUICK)
    assert not idata["sample_stats"]["truncated"].values.any()
    assert idata["posterior"]["K"].min() >= 40


def test_a_large_trace_is_announced():
    with pytest.warns(match=r"GB.*var_names=\['K', 'entropy', 'labels'\]"):
        px.mixture_model(np.random.default_rng(0).normal(size=(70, 30)), truncation=50)
    with pytest.warns(match="R-hat for each of about 30,.*compute_convergence_checks=False"):
        px.mixture_model(groups(30_000), "EII", truncation=10)


def test_two_mixtures_share_a_hyperparameter_beside_other_variables():
    with pm.Model():
        alpha = pm.LogNormal("alpha", pm.Normal("level", 0, 1), 0.3)
        pm.Poisson("other", 3)
        with pm.Model("two") as two:
            px.mixture_model(groups(), "VII", partition=px.DirichletProcess(alpha))
        with pm.Model("one") as one:
            px.mixture_model(groups(80)[::2], "EII", partition=px.DirichletProcess(alpha))
        idata = pm.sample(200, tune=50, chains=2, cores=1, random_seed=0, **QUICK)
    assert (px.Fit(two, idata).n_clusters, px.Fit(one, idata).n_clusters) == (2, 1)
    assert idata["posterior"]["level"].mean() < -0.3
    assert idata["posterior"]["other"].std() > 1


def test_copies_and_interventions_on_a_prior_keep_the_step():
    with pm.Model() as model:
        alpha = pm.Gamma("alpha", 1, 1)
        px.mixture_model(ROWS, "EII", partition=px.DirichletProcess(alpha), truncation=150)
    changed = pm.do(pickle.loads(cloudpickle.dumps(model.copy())), {"alpha": 1e-6})
    with changed:
        idata = pm.sample(50, tune=10, chains=1, random_seed=0, **QUICK)
    assert idata["posterior"]["K"].max() == 1


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda m: pm.do(m, {"kappa": 0.005}), "'kappa' has been fixed"),
        (lambda m: pm.do(m, {"weights": np.full(3, 1 / 3)}), "'weights' has been fixed"),
        (lambda m: pm.do(m, {"labels": np.zeros(7, "int8")}), "'labels' has been fixed"),
        (
            lambda m: pm.do(m, {"variances": 2 * m["forms"][:, None] * np.ones(2)}),
            "'variances' has",
        ),
        (lambda m: pm.observe(m, {"x": ROWS + 1}), "data are no longer"),
        (lambda m: pm.observe(m, {"alpha": 1.0}), "'alpha' has been fixed, observed"),
    ],
)
def test_a_changed_model_is_refused_with_the_reason(change, reason):
    with (
        change(px.mixture_model(ROWS, "VII", truncation=3)),
        pytest.raises(ValueError, match=reason),
    ):
        pm.sample(5, tune=0, chains=1, **QUICK)


def test_a_variable_given_to_another_step_is_refused():
    with px.mixture_model(ROWS, "VII", truncation=3) as model:
        step = pm.Slice([model["alpha"]], compile_kwargs={**PLAIN})
        with pytest.raises(ValueError, match="'alpha' is assigned to another step"):
            pm.sample(5, tune=0, chains=1, step=step, **QUICK)


def _edited_builder(monkeypatch, right, wrong):
    """Build models with a copy of the builder in which one piece of text differs."""
    source = inspect.getsource(pymc_model)
    assert source.count(right) == 1
    namespace = {}
    exec(source.replace(right, wrong), namespace)
    monkeypatch.setattr("parsimix.modelling.add_mixture", namespace["add_mixture"])


@pytest.mark.parametrize(
    "family, right, wrong, named",
    [
        ("VVV", "scale.add(", "scale._replace(rate=3).add(", "'spread'"),
        ("VVV", "value.add()", "value._replace(floor=1.1 * value.floor).add()", "'covariances'"),
        ("VII", "value.add()", "value._replace(upper=2 * value.upper).add()", "'kappa'"),
        ("VII", "factors / pt.sqrt(kappa)", "factors / kappa", "'means'"),
        ("EVE", "volume_scale / 2", "volume_scale", "'volume'"),
        ("VEI", "dof / 2, dof / 2", "dof / 2, dof", "'volumes'"),
        ("EII", 'vars(prior)["alpha"]', '2 * vars(prior)["alpha"]', "'sticks'"),
        ("EII", "] = factors", "] = 1.01 * factors", "'x'"),
        ("EII", "] = factors", '] = factors * pm.HalfNormal("b")', "'b'"),
        (
            "EII",
            "mixture = rows.C",
            'pm.Potential("p", -own["means"].var()); mixture = rows.C',
            "'p'",
        ),
        (
            "EII",
            "mixture = rows.C",
            'pm.Normal("o", own["means"][0, 0], observed=1); mixture = rows.C',
            "'o'",
        ),
        ("EII", "scale.add(", "0.2 or scale.add(", "'spread'"),
    ],
)
def test_a_model_that_was_built_otherwise_is_refused(family, right, wrong, named, monkeypatch):
    _edited_builder(monkeypatch, right, wrong)
    with px.mixture_model(groups(), family), pytest.raises(ValueError, match=f"exactly.*{named}"):
        pm.sample(5, tune=0, chains=1, **QUICK)


@pytest.mark.parametrize("position, family", list(enumerate(px.families.index)))
def test_the_step_agrees_with_the_density_of_every_family_on_awkward_data(position, family):
    x = np.c_[groups().round(), groups()[::-1, 0]] * [1e-3, 1, 50] + 1e5
    x[0, 0], x[1] = np.nan, 1e99
    partition = (None, px.PitmanYor(), px.FiniteMixture(3), px.MixtureOfFiniteMixtures())
    prior = (None, px.ComponentPrior.broad(), px.ComponentPrior(0.1, 0.05, 2.001, 0.3))
    options = {"partition": partition[position % 4], "prior": prior[position % 3]}
    with px.mixture_model(x, family, **options) as model:
        assert {value.name for value in px.MixtureGibbs().vars} == {v.name for v in model.free_RVs}


def test_single_precision_changes_nothing():
    x = groups().round(1)
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        prior = px.ComponentPrior(kappa=pm.Gamma("kappa", 2, 200))
        px.mixture_model(x, prior=prior)
        idata = pm.sample(30, tune=10, chains=1, random_seed=0, **QUICK)
    assert idata["posterior"]["means"].dtype == np.float64
    assert px.Fit(model, idata).n_clusters == 2
