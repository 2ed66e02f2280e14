"""PyMC's and ArviZ's own calls, with no arguments but those that keep a test quiet and quick."""

import logging

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import parsimix as px
from parsimix.models.compat import groups_of

TRUTH = np.repeat([0, 1, 2], 100)
CENTERS = np.array([[0, 0], [6, 0], [0, 6.0]])
BLOBS = CENTERS[TRUTH] + np.random.default_rng(0).normal(size=(300, 2))
HOLES = np.where((np.arange(300) % 7 == 0)[:, None] & [True, False], np.nan, BLOBS)
QUIET = {"progressbar": False, "random_seed": 0}


def plain():
    """Compiling would take longer than these calls. PyMC writes into the options that it gets."""
    return {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


@pytest.fixture(scope="module")
def fit():
    return px.fit(px.datasets.faithful(), **QUIET)


@pytest.fixture(scope="module", params=["complete", "holes"])
def sampled(request):
    """The data, the arguments of its model, and draws. PyMC 5's predictions spoil a used model."""
    data, partition = (BLOBS, None) if request.param == "complete" else (HOLES, px.PitmanYor())
    with px.mixture_model(data, partition=partition):
        idata = pm.sample(150, tune=20, chains=2, compute_convergence_checks=False, **QUIET)
    return data, partition, idata


@pytest.fixture
def model(sampled):
    with px.mixture_model(sampled[0], partition=sampled[1]) as model:
        yield model


@pytest.fixture
def idata(sampled):
    return sampled[2].copy()


def count_panels():
    return len([ax for ax in plt.gcf().axes if ax.has_data()])


def test_bare_plot_trace_and_summary(fit):
    az.plot_trace(fit.idata)
    assert 6 <= count_panels() <= 16
    table = az.summary(fit.idata)
    assert {"K", "entropy", "alpha"} <= set(table.index) and len(table) <= 10
    assert fit.idata["components"]["labels"].dims == ("chain", "draw", "row")


@pytest.mark.parametrize("family, columns", [("VVI", 200), ("EEE", 12), ("VEV", 6), ("EVI", 6)])
def test_bare_plot_trace_at_any_width(family, columns):
    x = np.random.default_rng(0).normal(size=(40, columns)) + 9 * (np.arange(40) % 2)[:, None]
    fit = px.fit(x, family, draws=20, tune=0, chains=2, **QUIET)
    az.plot_trace(fit.idata)
    assert count_panels() <= 20 and "spread" in fit.diagnostics.table.index


def test_plots_of_the_relabelled_draws(fit):
    az.plot_forest(fit.relabelled)
    assert count_panels() >= 1
    getattr(az, "plot_trace_dist", az.plot_trace)(fit.relabelled)
    assert count_panels() == 2 * len(fit.relabelled["posterior"].data_vars)


def assert_components_follow_clusters(draws):
    means = draws["means"].values.reshape(-1, *draws["means"].shape[2:])[:, :3]
    nearest = abs(np.median(means, axis=0)[:, None] - CENTERS).max(axis=2).argmin(axis=1)
    assert sorted(nearest) == [0, 1, 2]
    assert (abs(means - CENTERS[nearest]).max(axis=2) < 2).mean() > 0.99


def test_the_finest_cells_move_in_every_draw():
    with px.mixture_model(BLOBS.round(1)):
        idata = pm.sample(10, tune=0, chains=1, compute_convergence_checks=False, **QUIET)
    assert (np.diff(idata["posterior"]["cells"].values, axis=1) != 0).all()


def test_a_component_follows_one_cluster_in_all_chains(idata):
    assert_components_follow_clusters(idata["posterior"])
    table = az.summary(idata, var_names=["means"])
    assert (table["sd"].astype(float)[:6] < 0.5).all()


def test_so_it_does_in_a_fit_and_its_extension():
    fit = px.fit(BLOBS, "VVV", draws=100, **QUIET).extend(100)
    assert_components_follow_clusters(fit.idata["components"])


def test_turned_axes_come_widest_first_and_keep_their_sign():
    x = px.datasets.simulate("EEV", 400, 3, 2, random_seed=0).data
    draws = px.fit(x, "EEV", draws=50, **QUIET).idata["components"]
    assert (np.diff(draws["form"].values) < 0).all()
    rotations = draws["rotations"].values
    assert (rotations.max(axis=-2) >= -rotations.min(axis=-2)).all()


def test_bare_sample_raises_no_alarm(caplog, recwarn):
    with caplog.at_level(logging.INFO), px.mixture_model(3 * CENTERS[TRUTH[::5]] + BLOBS[::5]):
        pm.sample(chains=4, **QUIET)
    assert "MixtureGibbs" in caplog.text and "NUTS" not in caplog.text
    assert "rhat" not in caplog.text and "effective sample size" not in caplog.text
    assert not [w for w in recwarn if w.category is RuntimeWarning]


def test_bare_prior_predictive(model):
    prior = pm.sample_prior_predictive(random_seed=0)
    x, draws = prior["prior_predictive"]["x"].values[0], prior["prior"]
    own = np.arange(len(x))[:, None], draws["labels"].values[0]
    gaps = x - draws["means"].values[0][own]
    white = np.linalg.solve(
        np.linalg.cholesky(draws["covariances"].values[0])[own], gaps[..., None]
    )
    assert x.shape == (500, 300, 2) and white.std() == pytest.approx(1, abs=0.01)


def test_log_likelihood_is_one_value_a_row_with_the_label_summed_out(model, idata, sampled):
    with pytest.raises(TypeError, match="log likelihood not found"):
        az.loo(idata)
    pm.compute_log_likelihood(idata, **plain())
    found, draw = idata["log_likelihood"]["x"], idata["posterior"].isel(chain=1, draw=7)
    assert found.dims == ("chain", "draw", "row")
    for row in (0, 1, 150):
        seen = ~np.isnan(sampled[0][row])
        terms = [
            stats.multivariate_normal(mean[seen], cov[np.ix_(seen, seen)]).logpdf(BLOBS[row, seen])
            for mean, cov in zip(draw["means"].values, draw["covariances"].values, strict=True)
        ]
        assert found[1, 7, row] == pytest.approx(logsumexp(terms, b=draw["weights"].values))
    ours, theirs = az.loo(px.Fit(model, idata).with_log_likelihood()), az.loo(idata)
    name = "elpd" if hasattr(ours, "elpd") else "elpd_loo"
    assert getattr(theirs, name) == pytest.approx(getattr(ours, name), abs=0.5)


def test_a_fit_offers_no_wrong_loo(fit):
    with pytest.raises(TypeError, match="log likelihood not found"):
        az.loo(fit.idata)


def test_posterior_prediction_uses_the_sampled_labels(model, idata, sampled):
    pm.Deterministic("fitted", model["means"][model["labels"]])
    new = pm.sample_posterior_predictive(idata, var_names=["fitted", "x"], **plain())
    complete = ~np.isnan(sampled[0]).any(axis=1)
    for values in groups_of(new)["posterior_predictive"].values():
        errors = abs(values.mean(["chain", "draw"]).values - CENTERS[TRUTH]).max(axis=1)
        assert (errors[complete] < 1).mean() > 0.97


def test_predictive_checks_leave_missing_cells_out(model, idata, sampled):
    pm.sample_posterior_predictive(idata, extend_inferencedata=True, **plain())
    np.testing.assert_array_equal(idata["observed_data"]["x"], sampled[0])
    assert np.isfinite(idata["posterior_predictive"]["x"]).all()
    (az.plot_ppc_dist if hasattr(az, "plot_ppc_dist") else az.plot_ppc)(idata)
    assert all(np.isfinite(line.get_ydata()).all() for line in plt.gcf().axes[0].lines)


def test_a_fit_from_pymc_is_laid_out_alike_and_never_predicts_from_the_prior(model, idata):
    fit = px.Fit(model, idata)
    az.plot_trace(fit.idata)
    assert count_panels() <= 16 and "labels" in fit.idata["components"]
    with pytest.raises(ValueError, match=r"Pass fit.idata\['components'\]"):
        pm.sample_posterior_predictive(fit.idata, **plain())


def test_the_model_of_a_fit_takes_its_components(fit):
    draws = fit.idata["components"].isel(draw=slice(10))
    new = pm.sample_posterior_predictive(draws, fit.model, **plain())["posterior_predictive"]["x"]
    errors = new.mean(["chain", "draw"]).values - px.datasets.faithful().to_numpy()
    assert (errors.std(axis=0) < [0.5, 7]).all()
    with pytest.raises(ValueError, match=r"Pass fit.idata\['components'\]"):
        pm.sample_posterior_predictive(fit.idata, fit.model, **plain())


def test_a_nested_model_never_predicts_from_the_prior():
    with pm.Model() as model:
        with pm.Model("inner"):
            px.mixture_model(BLOBS, "VII")
        idata = pm.sample(20, tune=5, chains=1, **QUIET)
    fit = px.Fit(model, idata)
    for draws in (fit.idata["components"], fit.idata["posterior"]):
        with pytest.raises(ValueError, match="pass what pm.sample returned"):
            pm.sample_posterior_predictive(draws, model, **plain())
    new = pm.sample_posterior_predictive(idata, model, **plain())["posterior_predictive"]
    errors = abs(new["inner::x"].mean(["chain", "draw"]).values - CENTERS[TRUTH]).max(axis=1)
    assert (errors < 1.5).mean() > 0.97
