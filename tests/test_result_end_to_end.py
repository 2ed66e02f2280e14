"""Summaries of draws from the library's own sampler."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from synthetic_draws import blobs

import parsimix as px

X, TRUTH = blobs([[0, 0], [9, 0], [0, 9]])
QUICK = {"draws": 100, "random_seed": 0, "progressbar": False}


@pytest.fixture(scope="module")
def fit():
    return px.fit(X, "VVV", **QUICK)


@pytest.mark.parametrize("family", px.families.index)
def test_every_family_is_summarised_within_its_constraint(family):
    fit = px.fit(X, family, **QUICK)
    np.testing.assert_array_equal(fit.labels, TRUTH)
    np.testing.assert_array_equal(fit.predict(X), TRUTH)
    assert np.isfinite(fit.summary()).all(axis=None)
    draws = fit.relabelled["posterior"]
    for letter, part in zip(family, ("volumes", "shapes"), strict=False):
        equal = np.allclose(draws[part], draws[part].isel(cluster=[0]))
        assert equal == (letter != "V")
    total = fit.with_log_likelihood()["log_likelihood"]["data"].sum("row")
    recorded = fit.idata["sample_stats"]["total_log_likelihood"]
    assert float(total.mean()) == pytest.approx(float(recorded.mean()), abs=1)


def test_the_model_is_built_to_match_the_draws(fit):
    assert len(fit.model.coords["component"]) == fit.idata["components"].sizes["component"]


def test_a_nested_model_sampled_by_pymc_is_summarised_and_saved(tmp_path):
    with pm.Model() as model:
        with pm.Model("inner"):
            alpha = pm.LogNormal("alpha", 0, 1)
            px.mixture_model(X, family="VII", partition=px.DirichletProcess(alpha))
        idata = pm.sample(60, tune=30, chains=2, cores=1, random_seed=0, progressbar=False)
    fit = px.Fit(model, idata)
    np.testing.assert_array_equal(fit.labels, TRUTH)
    assert {"K", "alpha", "log_likelihood"} <= set(fit.diagnostics.table.index)
    fit.save(tmp_path / "fit.nc")
    loaded = px.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.k_table(), fit.k_table())


def test_sensitivity_shows_k_following_the_prior_while_labels_stay(fit):
    priors = [px.DirichletProcess(0.01), px.DirichletProcess(3.0)]
    table = px.sensitivity(fit, priors, **QUICK)
    assert table.index.tolist() == [repr(p) for p in (fit.mixture.partition, *priors)]
    assert table["mean"].iloc[1] < table["mean"].iloc[2]
    assert (table["n_clusters"] == 3).all() and table["distance"].max() < 1e-9
    from_data = px.sensitivity(X, family="VVV", **QUICK)
    pd.testing.assert_series_equal(from_data.iloc[0], table.iloc[0])
    np.testing.assert_allclose(from_data["prior_mean"].iloc[1:3], [2, 10], rtol=1e-3)
    with pytest.raises(TypeError, match="partition priors"):
        px.sensitivity(fit, [0.1, 1.0])
    with pytest.raises(TypeError, match="its own family"):
        px.sensitivity(fit, family="EII")


@pytest.mark.slow
def test_intervals_cover_and_membership_is_calibrated():
    benchmark = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "calibration.py"))
    scores, reliability = benchmark["calibrate"](25, family="VVV", draws=100, chains=2)
    for name in ("means covered", "cells covered"):
        assert abs(scores.loc[name, "mean"] - 0.9) < 3.5 * scores.loc[name, "sem"] < 0.15
    stated, observed, count = (reliability[name] for name in ("stated", "observed", "count"))
    # Rows of one set err together, which about doubles the binomial standard error.
    assert (abs(observed - stated) < 0.005 + 6 * np.sqrt(stated * (1 - stated) / count)).all()
