"""`extend` goes on from the last draw, whichever release or process made it."""

import json
import pickle
import runpy
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from synthetic_draws import blobs

import parsimix as px
from parsimix.models.compat import groups_of
from parsimix.models.layout import variables_of
from parsimix.samplers import export
from parsimix.samplers.chain import Chain
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import restore

X, TRUTH = blobs([[0, 0], [9, 0], [0, 9]])
QUICK = {"draws": 40, "random_seed": 0, "progressbar": False}
FORMAT_1 = Path(__file__).with_name("format_1")
SAVED = ["automatic", "from_pymc", "thinned_arrays", "thinned_labels"]


def assert_begins_with(longer, fit):
    later = variables_of(groups_of(longer.idata))
    for name, variable in variables_of(groups_of(fit.idata)).items():
        start = later[name].sel({dim: variable[dim] for dim in variable.dims})
        np.testing.assert_array_equal(start, variable)


def test_a_loaded_or_pickled_fit_goes_on_alike_without_a_new_start(tmp_path, monkeypatch):
    fit = px.fit(X, "VVV", **QUICK)
    fit.save(tmp_path / "fit.nc")
    monkeypatch.delattr("parsimix.samplers.run.warm_up")
    longer = fit.extend(30)
    assert longer.idata["posterior"]["entropy"].shape == (4, 70)
    assert_begins_with(longer, fit)
    for copy in (fit, px.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        for title, group in groups_of(copy.extend(30).idata).items():
            xr.testing.assert_equal(group, groups_of(longer.idata)[title])
    alphas = longer.extend(30).idata["posterior"]["alpha"]
    assert len(np.unique(alphas)) == alphas.size


@pytest.mark.parametrize("family", px.families.index)
def test_a_draw_restores_the_chain_that_made_it(family):
    x = np.c_[X, X[::-1, 0].round()] * [1, 30, 0.1] + 7
    fit = px.fit(x, family, partition=px.PitmanYor(), chains=1, **QUICK)
    draw = {
        n: v.values for n, v in groups_of(fit.idata)["components"].isel(chain=0, draw=-1).items()
    }
    rows, rng = Rows(fit.mixture), np.random.default_rng(0)
    chain = Chain(fit.mixture, rows, rng)
    restore(chain, draw)
    again = export.everything(rows, [chain.snapshot()], len(draw["sizes"]), rng)
    for name in again.keys() - {"weights", "log_masses", "real_sizes"}:
        used = draw["sizes"] > 0 if "component" in fit.idata["components"][name].dims else ...
        np.testing.assert_allclose(again[name][0][used], draw[name][used], rtol=1e-7, atol=1e-12)


@pytest.mark.slow
def test_single_draws_end_to_end_follow_the_posterior_of_one_run():
    """Missing and rounded cells, which are not stored, must be redrawn given the rest."""
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[4, 3.8], [3.8, 4]], 60).round()
    x[:30, 1] = np.nan
    options = {"partition": px.FiniteMixture(1), "chains": 4} | QUICK
    fit = px.fit(x, "VVV", **options | {"draws": 1})
    for _ in range(60):
        fit = fit.extend(1)
    pieces, whole = (
        np.log(np.linalg.det(each.idata["components"]["covariances"].values[:, :, 0]))
        for each in (fit, px.fit(x, "VVV", **options | {"draws": 1000}))
    )
    error = whole.std() * np.sqrt(1 / az.ess(pieces) + 1 / az.ess(whole))
    assert abs(pieces.mean() - whole.mean()) < 4.5 * error < whole.std()


def test_a_variable_of_the_user_goes_on_too():
    prior = px.ComponentPrior(mean=pm.Normal.dist(shape=2), kappa=pm.Uniform.dist(0, 0.1))
    fit = px.fit(X, "VII", prior=prior, chains=2, **QUICK)
    longer = fit.extend(20)
    assert_begins_with(longer, fit)
    assert (
        0
        < longer.idata["posterior"]["kappa"].min()
        < longer.idata["posterior"]["kappa"].max()
        < 0.1
    )


@pytest.mark.parametrize("partition", [px.DirichletProcess(3), px.PitmanYor(3)])
def test_later_draws_may_need_more_components(partition, monkeypatch):
    monkeypatch.setattr(export, "slots_needed", lambda *call: np.ones(1))
    fit = px.fit(X, "VVV", partition=partition, chains=1, **QUICK | {"draws": 1})
    longer = fit.extend(2000)
    draws = longer.idata["components"]
    assert draws.sizes["component"] > fit.idata["components"].sizes["component"]
    assert_begins_with(longer, fit)
    np.testing.assert_allclose(draws["weights"].sum("component"), 1)
    np.testing.assert_array_equal(longer.labels, TRUTH)


@pytest.mark.parametrize("name", SAVED)
def test_a_file_of_format_1_opens_whole(name, tmp_path):
    summaries = runpy.run_path(str(FORMAT_1 / "write.py"))["summaries"]
    fit = px.load(FORMAT_1 / f"{name}.nc")
    fit.save(tmp_path / "again.nc")
    expected = json.loads((FORMAT_1 / f"{name}.json").read_text())
    # Today's checks are stricter: a smaller gap between chains counts, and the partition has a row.
    stricter = {"automatic": 11 / 38, "from_pymc": 1 / 35}
    expected["disagreement"] = stricter.get(name, expected["disagreement"])
    for each in (fit, px.load(tmp_path / "again.nc")):
        for key, found in summaries(each).items():
            if key == "diagnostics":
                found = each.diagnostics.table.drop("partition", errors="ignore").iloc[:, :2]
            np.testing.assert_allclose(found, expected[key], rtol=1e-7, atol=1e-12, err_msg=key)

    now = variables_of(groups_of(fit.idata))
    with xr.open_datatree(FORMAT_1 / f"{name}.nc", engine="h5netcdf") as tree:
        for title in {"posterior", "thinned"} & set(tree.children):
            for key, variable in tree[title].items():
                np.testing.assert_array_equal(now[key], variable)
    assert az.plot_trace(fit.idata) is not None


@pytest.mark.parametrize("name", [name for name in SAVED if name != "from_pymc"])
def test_a_file_of_format_1_is_extended(name):
    fit = px.load(FORMAT_1 / f"{name}.nc")
    longer = fit.extend(100)
    assert longer.idata["posterior"].sizes["draw"] == 132
    np.testing.assert_array_equal(
        longer.idata["posterior"]["K"][:, :32], fit.idata["posterior"]["K"]
    )
    assert abs(longer.n_clusters - fit.n_clusters) <= 1
    assert np.isfinite(longer.summary()).all(axis=None)
