"""`fit` and `compare`: known answers, constraints, seeds, bounds and argument errors."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

import parsimix as px
from parsimix.models.compat import ess_and_rhat, groups_of
from parsimix.samplers import trace, warmup

QUIET = {"cores": 1, "progressbar": False}


def benchmark_fit(data, **options):
    prior = px.ComponentPrior(0.0, 0.1, data.shape[1] + 2, 0.5)
    partition = px.DirichletProcess(1.0)
    return px.fit(data, "VVV", partition=partition, prior=prior, resolution=0, **QUIET, **options)


def error_rate(truth, labels):
    table = pd.crosstab(np.asarray(truth), labels).to_numpy()
    return 1 - table[linear_sum_assignment(-table)].sum() / len(labels)


def test_mean_k_of_old_faithful_agrees_with_other_samplers():
    k = benchmark_fit(px.datasets.faithful(), draws=1000, random_seed=0).idata["posterior"]["K"]
    assert float(k.mean()) == pytest.approx(4.2, abs=0.12)


@pytest.mark.slow
def test_chains_on_iris_cross_between_its_modes():
    fit = benchmark_fit(px.datasets.iris(), draws=4000, random_seed=0)
    assert ess_and_rhat(fit.idata["posterior"]["entropy"].values)[1] <= 1.01


def test_iris_under_default_priors():
    iris = px.datasets.iris(labels=True)
    fit = px.fit(iris.drop(columns="species"), "VVV", random_seed=0, **QUIET)
    assert fit.n_clusters == 3 and error_rate(iris.species, fit.labels) <= 8 / 150


@pytest.mark.parametrize("family", ["VII", "VVV"])
@pytest.mark.slow
def test_the_two_class_simulation(family):
    sets = [px.datasets.two_class(seed) for seed in range(10)]
    fits = [px.fit(s.data, family, draws=150, random_seed=0, **QUIET) for s in sets]
    # A chance clump of a few rows in the wide class can have real posterior support.
    assert [(np.bincount(fit.labels) > 5).sum() for fit in fits] == [2] * 10
    assert sum(fit.n_clusters == 2 for fit in fits) >= 9
    assert (
        np.mean([error_rate(s.labels, f.labels) for s, f in zip(sets, fits, strict=True)]) <= 0.044
    )


def assert_obeys(family, covariances):
    """`covariances` is (draws, components, d, d)."""
    d = covariances.shape[-1]
    volumes = np.linalg.det(covariances)[..., None, None] ** (1 / d)
    unit, eigenvalues = covariances / volumes, np.linalg.eigvalsh(covariances / volumes)
    holds = {
        (0, "E"): np.allclose(volumes, volumes[:, :1]),
        (1, "E"): np.allclose(eigenvalues, eigenvalues[:, :1]),
        (1, "I"): np.allclose(eigenvalues, 1),
        (2, "E"): np.allclose(unit @ unit[:, :1], unit[:, :1] @ unit),
        (2, "I"): np.allclose(unit, unit * np.eye(d)),
    }
    for place, letter in enumerate(family):
        assert holds[place, letter] if letter != "V" else not holds[place, "E"]


@pytest.mark.parametrize("family", px.families.index)
def test_each_family_recovers_its_own_data(family):
    truth = px.datasets.simulate(family, random_seed=1)
    fit = px.fit(truth.data, family, random_seed=0, draws=300, **QUIET)
    assert fit.converged and fit.n_clusters == 4
    assert adjusted_rand_score(truth.labels, fit.labels) > 0.98
    found = fit.covariances[fit.predict(truth.means)]
    ratios = np.linalg.eigvals(np.linalg.solve(truth.covariances, found)).real
    assert ratios.min() > 0.65 and ratios.max() < 1.5
    assert_obeys(
        family, fit.idata["components"]["covariances"].values[:, ::10].reshape(120, -1, 4, 4)
    )


@pytest.mark.parametrize("shape", [(30, 1), (6, 9)])
@pytest.mark.parametrize("family", px.families.index)
def test_one_column_and_more_columns_than_rows(family, shape):
    x = np.random.default_rng(0).normal(size=shape)
    fit = px.fit(x, family, draws=20, tune=5, chains=2, random_seed=0, **QUIET)
    assert np.isfinite(fit.score_samples(x)).all()


@pytest.mark.parametrize("family", ["EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVV", "VVV"])
def test_units_of_columns_change_no_draw(family):
    x = px.datasets.blobs(80, 3, 2, 3.0, random_seed=0).data
    x = x / x.std(axis=0)  # very unlike units would add a start, and so change the random stream
    first, second = (
        px.fit(data, family, draws=10, chains=1, random_seed=0, **QUIET).idata["components"]
        for data in (x, x * [0.5, 1, 2])
    )
    assert np.array_equal(first["labels"], second["labels"])


def test_chains_start_apart(monkeypatch):
    starts, start = [], warmup.scatter
    monkeypatch.setattr(warmup, "scatter", lambda *call: (starts.append(call[2]), start(*call)))
    px.fit(px.datasets.faithful(), "VVV", draws=1, **QUIET)
    assert min(starts) == 1 and max(starts) > 40 and len(set(starts)) == 4


def test_large_variables_are_thinned_but_keep_the_last_draw(monkeypatch):
    monkeypatch.setattr(trace, "LABEL_LIMIT", 30_000)
    monkeypatch.setattr(trace, "COMPONENT_BYTES", 300_000)
    fit = px.fit(px.datasets.faithful(), "VVV", draws=200, random_seed=0, **QUIET).extend(200)
    groups = groups_of(fit.idata)
    assert groups["posterior"].sizes["draw"] == 400 and groups["components"]["draw"][-1] == 399
    assert groups["components"]["labels"][:, :-1].size <= 30_000 and fit.n_clusters >= 2
    k = (groups["components"]["sizes"] > 0).sum("component")
    assert np.array_equal(k, groups["posterior"]["K"].sel(draw=k["draw"]))


@pytest.mark.parametrize("family", ["EII", "VEI", "VVE", "EEV", "VVV"])
def test_auto_finds_the_family(family):
    fit = px.fit(
        px.datasets.simulate(family, random_seed=2).data, draws=100, random_seed=0, **QUIET
    )
    assert (fit.family, fit.n_clusters) == (family, 4)
    assert fit.comparison.index[0] == family and len(fit.comparison) == 14


def test_auto_takes_the_simplest_of_families_that_tie():
    """With one component, VII is EII, and the seed has no say in the choice."""
    x = np.random.default_rng(0).normal(size=(300, 2))
    first, second = (
        px.fit(x, partition=px.FiniteMixture(1), draws=10, random_seed=seed, **QUIET)
        for seed in (0, 1)
    )
    assert first.family == "EII" and first.comparison.equals(second.comparison)
    assert abs(first.comparison.score["VII"] - first.comparison.score["EII"]) < 1


def test_a_score_does_not_depend_on_its_competitors():
    options = {"draws": 30, "random_seed": 0, **QUIET}
    alone, among = (px.compare(px.datasets.iris(), f, **options) for f in (["VEI"], ["VVV", "VEI"]))
    assert alone.score["VEI"] == among.score["VEI"]


@pytest.mark.slow
def test_compare_is_the_same_on_any_executor():
    x = px.datasets.simulate("VII", 200, 2, 3, random_seed=0).data
    options = {"families": ["eii", "VII", "VVV"], "draws": 100, "random_seed": 0, **QUIET}
    here = px.compare(x, **options)
    assert here.index[0] == "VII" and here.best is here.fits["VII"] and here.delta.iloc[0] == 0
    assert [t.get_text()[:3] for t in here.plot().get_yticklabels()] == list(here.index)
    with ThreadPoolExecutor(2) as pool:
        assert here.equals(px.compare(x, executor=pool, **options))
    with Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as dask:
        there = px.compare(x, executor=dask.get_executor(), **options)
        automatic = px.fit(x, executor=dask.get_executor(), draws=50, random_seed=0, **QUIET)
    assert np.allclose(here.score, there.score) and automatic.n_clusters == 3
    assert np.array_equal(here.best.labels, there.best.labels)


def test_choose_k():
    x = px.datasets.simulate("EEE", 300, 2, 3, random_seed=0).data
    ranking = px.choose_k(x, "EEE", range(1, 6), draws=200, random_seed=0, **QUIET)
    assert ranking.k.iloc[0] == ranking.k[ranking.bic.idxmin()] == 3
    single = ranking[ranking.k == 1].iloc[0]
    deviance = 300 * (np.linalg.slogdet(2 * np.pi * np.cov(np.asarray(x).T, ddof=0))[1] + 2)
    assert single.bic == pytest.approx(deviance + 5 * np.log(300), abs=1)
    assert single.awe == pytest.approx(deviance + 10 * (1.5 + np.log(300)), abs=1)


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"family": "VVX"}, ValueError, "Unknown family 'VVX'"),
        ({"family": 3}, TypeError, "family must be"),
        ({"draws": 0}, ValueError, "draws must be at least 1"),
        ({"chains": 2.5}, TypeError, "chains must be a whole number"),
        ({"random_seed": "a"}, TypeError, "random_seed"),
        ({"partition": px.DirichletProcess}, TypeError, "partition must be"),
        ({"prior": {"kappa": 1}}, TypeError, "prior must be"),
        ({"executor": 4}, TypeError, "executor must be"),
        ({"prior": px.ComponentPrior(mean=[0, 0, 0])}, ValueError, r"mean has shape \(3,\)"),
        ({"family": "VVV", "prior": px.ComponentPrior(dof=1)}, ValueError, "dof must be above 1"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        px.fit(px.datasets.faithful(), **options)
