"""Columns on other scales: which are chosen, and that results come back in the data's units."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import parsimix as px
from parsimix.numerics.stacks import Gaussians
from parsimix.selection.scales import choose_transforms
from parsimix.summaries.units import recorded_moments
from parsimix.tables.preparation import read_table
from parsimix.tables.transforms import Log, Probit

RNG = np.random.default_rng(0)
TRUTH = np.arange(600) % 2
LATENT = RNG.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 600) + np.outer(TRUTH, [0, 8])
DATA = pd.DataFrame({"amount": 50 * np.exp(LATENT[:, 0]), "plain": LATENT[:, 1]})
QUICK = {"draws": 100, "random_seed": 0, "cores": 1, "progressbar": False}


@pytest.mark.parametrize("transform", [Log(-2.0, 3.0, 0.1), Probit(1.0, 4.0, 0.01)])
def test_a_transform_maps_all_numbers_one_to_one_with_the_slope_that_it_states(transform):
    x = np.linspace(-20, 20, 801) + 0.013
    y = transform.forward(x)
    np.testing.assert_allclose(transform.inverse(y), x, atol=1e-9)
    slopes = (transform.forward(x + 1e-7) - y) / 1e-7
    np.testing.assert_allclose(np.exp(transform.log_slope(y)), slopes, rtol=1e-4)
    ends = np.array([-np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(transform.forward(ends), ends)


@pytest.mark.parametrize(
    "column, kind",
    [
        (RNG.lognormal(size=400), Log),
        (1e9 * RNG.lognormal(size=400) - 5e9, Log),
        (RNG.poisson(RNG.lognormal(3, 1, 400)), Log),
        (RNG.random(400), Probit),
        (RNG.normal(size=400), None),
        (RNG.standard_t(3, 400), None),
        (RNG.normal(size=400) + 8 * (np.arange(400) < 40), None),
        (RNG.normal(size=800) + 15 * (np.arange(800) % 40), None),
        (RNG.integers(5, size=400), None),
        (np.r_[RNG.normal(size=400), 1e99], None),
    ],
    ids=[
        "amount",
        "shifted",
        "count",
        "flat",
        "normal",
        "tails",
        "lopsided",
        "comb",
        "rating",
        "far",
    ],
)
def test_only_a_skewed_or_flat_column_is_transformed(column, kind):
    chosen = choose_transforms(read_table(column), "auto")
    assert [type(each) for each in chosen.values()] == ([kind] if kind else [])


def test_moments_match_those_of_the_lognormal():
    table = read_table(np.exp(3 * LATENT[:, :1]) * [1, 0] + LATENT[:, 1:] * [0, 1])
    table = table.transformed({"x0": Log(0.0, 1.0, 1e-9)})
    covariance = np.array([[0.8, -0.5], [-0.5, 2.0]])
    (means,), (spreads,), _ = recorded_moments(
        table, Gaussians(np.array([[0.3, 1]]), covariance[None])
    )
    mean = np.exp(0.3 + 0.4)
    np.testing.assert_allclose(means, [mean, 1], rtol=1e-4)
    exact = [[mean**2 * np.expm1(0.8), -0.5 * mean], [-0.5 * mean, 2]]
    np.testing.assert_allclose(spreads, exact, rtol=1e-3)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    path, holes = tmp_path_factory.mktemp("fit") / "fit.nc", DATA.copy()
    holes.loc[::10, "amount"] = np.nan
    made = px.fit(holes, **QUICK)
    made.save(path)
    loaded = px.load(path)
    assert repr(loaded) == repr(made) and np.array_equal(loaded.means, made.means)
    return loaded


def test_the_transform_is_named(fit):
    assert list(fit.transforms) == ["amount"] and "amount as log(x" in repr(fit)
    assert fit.extend(5).transforms == fit.transforms


def test_parameters_and_simulations_are_in_the_datas_units(fit):
    for rows in (DATA.groupby(fit.labels), fit.simulate(20_000, 0).loc[[0, 1]].groupby("cluster")):
        np.testing.assert_allclose(fit.means, rows.mean(), rtol=0.12, atol=0.1)
        np.testing.assert_allclose(fit.covariances.reshape(4, 2), rows.cov(), rtol=0.45)
    assert fit.simulate(1000, 0)["amount"].quantile(0.01) > 0


def test_densities_are_in_the_datas_units(fit):
    exact = stats.lognorm(1, scale=50)
    grid = exact.ppf([0.1, 0.5, 0.9])
    np.testing.assert_allclose(fit.density("amount", grid)["estimate"], exact.pdf(grid), rtol=0.2)
    alone = pd.DataFrame({"amount": grid, "plain": np.nan})
    np.testing.assert_allclose(fit.score_samples(alone), exact.logpdf(grid), atol=0.2)
    pointwise = fit.with_log_likelihood()["log_likelihood"]["data"].mean(["chain", "draw"])
    assert np.median(abs(pointwise - fit.score_samples(fit.mixture.table.frame))) < 0.05
    assert np.isfinite(fit.score_samples([[-5.0, 0.0]])).all()


def test_missing_amounts_are_imputed_as_amounts(fit):
    cells, real = fit.imputed(0.9), DATA.loc[::10, "amount"].to_numpy()
    assert (cells.lower > 0).all() and np.mean((cells.lower < real) & (real < cells.upper)) >= 0.8
    assert cells.estimate.mean() == pytest.approx(real.mean(), rel=0.25)
    assert fit.completed().drop(index=range(0, 600, 10)).equals(DATA.drop(index=range(0, 600, 10)))


def test_outlines_hold_nine_tenths_of_skewed_clusters(fit):
    ax = fit.plot_clusters(ax=Figure().subplots())
    inside = [patch.get_path().contains_points(DATA) for patch in ax.patches]
    assert np.any(inside, axis=0).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    "options, expected",
    [
        ({"family": "VVV"}, {}),
        ({"transform": "none"}, {}),
        ({"prior": px.ComponentPrior(scale=0.3)}, {}),
        ({"family": "VVV", "transform": {"amount": "log"}}, {"amount": "log(x)"}),
    ],
)
def test_the_user_decides(options, expected):
    assert px.fit(DATA[:150], **options | QUICK | {"draws": 5}).transforms == expected


@pytest.mark.parametrize(
    "options, message",
    [
        ({"transform": "sqrt"}, "transform must be"),
        ({"transform": {"weight": "log"}}, "not clustered: 'weight'"),
        ({"copies": True}, "copies must be"),
        ({"merge": "no"}, "merge must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        px.fit(DATA, **options)


def test_a_code_of_any_size_among_amounts_is_an_outlier():
    data = DATA.round(1)
    data.loc[0, "amount"] = 1e99
    result = px.fit(data, "VVV", transform={"amount": "log"}, **QUICK)
    assert result.n_clusters == 2 and result.labels[0] == -1 and np.isfinite(result.means).all()
