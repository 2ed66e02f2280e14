import enumeration
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import parsimix as px
from parsimix.models.components.resolved import resolve
from parsimix.models.mixture import specify

PARTITIONS = enumeration.all_partitions(6)
SEEDED = settings(derandomize=True, max_examples=15, deadline=None, database=None)


def assert_same_prior(prior, exact):
    probabilities = np.exp([exact(labels) for labels in PARTITIONS])
    with np.errstate(divide="ignore"):
        ours = np.exp([prior.log_probability(np.bincount(labels)) for labels in PARTITIONS])
    assert ours == pytest.approx(probabilities, abs=1e-9)
    by_k = np.bincount(PARTITIONS.max(axis=1), probabilities)
    assert prior.prior_k(6).reindex(range(1, 7), fill_value=0).values == pytest.approx(
        by_k, abs=1e-9
    )


@SEEDED
@given(st.floats(0.01, 20), st.floats(0, 0.95))
def test_pitman_yor(alpha, discount):
    assert_same_prior(
        px.PitmanYor(alpha, discount), lambda z: enumeration.pitman_yor(z, alpha, discount)
    )


@SEEDED
@given(st.integers(1, 9), st.floats(0.05, 5))
def test_finite_mixture(k, concentration):
    assert_same_prior(
        px.FiniteMixture(k, concentration), lambda z: enumeration.finite(z, k, concentration)
    )


def test_mixture_of_finite_mixtures():
    assert_same_prior(
        px.MixtureOfFiniteMixtures(2.5, 0.7), lambda z: enumeration.mixture_of_finite(z, 2.5, 0.7)
    )


def test_a_prior_of_the_user_is_normalised():
    class Restaurant(px.PartitionPrior):
        def log_v(self, n, k):
            return k * np.log(2.0)

    assert_same_prior(Restaurant(), lambda z: enumeration.pitman_yor(z, 2.0, 0))


def test_prior_of_k_for_many_rows():
    prior = px.DirichletProcess(3.0).prior_k(100_000)
    assert prior @ prior.index == pytest.approx((3 / (3 + np.arange(100_000))).sum())


@pytest.mark.parametrize(
    "kind", [px.DirichletProcess, px.PitmanYor, px.FiniteMixture, px.MixtureOfFiniteMixtures]
)
def test_expecting(kind):
    prior = kind.expecting(5, 200).prior_k(200)
    assert prior @ prior.index == pytest.approx(5, abs=0.2 if kind is px.FiniteMixture else 1e-4)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: px.DirichletProcess(0), "alpha must be above 0"),
        (lambda: px.DirichletProcess("1"), "alpha must be a number"),
        (lambda: px.PitmanYor(1, 1.0), "discount"),
        (lambda: px.PitmanYor(1, -0.1), "discount"),
        (lambda: px.PitmanYor.expecting(2, 1000, discount=0.5), "Lower the discount"),
        (lambda: px.FiniteMixture(2.5), "whole number"),
        (lambda: px.MixtureOfFiniteMixtures(1), "mean_components"),
        (lambda: px.ComponentPrior(kappa=np.nan), "kappa"),
        (lambda: px.ComponentPrior(scale=[[1, 2], [2, 1]]), "positive definite"),
    ],
)
def test_bad_values_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_parameter_counts_are_those_of_celeux_and_govaert():
    from parsimix.models.components.families import FAMILIES

    counts = {name: family.n_parameters(3, 4) for name, family in FAMILIES.items()}
    assert list(counts.values()) == [1, 3, 4, 6, 10, 12, 10, 12, 16, 18, 22, 24, 28, 30]
    assert px.families.loc["VEV", "parameters"] == "K + (d−1) + Kd(d−1)/2"


FAITHFUL = px.datasets.faithful()
QUICK = {"draws": 30, "random_seed": 0, "progressbar": False}


def standard_prior(data, **values):
    prior = px.ComponentPrior(**values)
    return resolve(specify(data, "VVV", prior=prior, standardize=False))


@pytest.mark.filterwarnings("ignore:Columns set aside")
@pytest.mark.parametrize(
    "data", [FAITHFUL, FAITHFUL.set_axis([0, 1], axis=1), FAITHFUL.set_axis([1, 0], axis=1)]
)
def test_values_with_names_are_matched_by_name(data):
    expected = standard_prior(data, mean=data.mean().to_numpy(), scale=data.cov().to_numpy())
    backwards = data.iloc[:, ::-1]
    for mean, scale in [
        (backwards.mean(), backwards.cov()),
        (backwards.mean().to_dict(), backwards.cov().iloc[::-1]),
        (xr.DataArray(backwards.mean()), data.cov()),
        (pd.concat([pd.Series({"id": 1.0}), data.mean()]), data.cov()),
    ]:
        found = standard_prior(data, mean=mean, scale=scale)
        np.testing.assert_allclose(found.mean, expected.mean, atol=1e-12)
        np.testing.assert_allclose(found.scale, expected.scale)
    np.testing.assert_allclose(standard_prior(data, scale=backwards.var()).scale, np.eye(2))


def test_a_name_that_is_absent_is_an_error():
    with pytest.raises(ValueError, match="mean has no entry for the columns 'waiting'"):
        standard_prior(FAITHFUL, mean=FAITHFUL.mean().rename({"waiting": "wait"}))


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"mean": pm.Normal("m", [3.5, 70], [1, 10])},
        lambda: {"mean": FAITHFUL.mean(), "kappa": 0.01},
        lambda: {"scale": FAITHFUL.cov()},
    ],
)
def test_a_prior_in_the_wrong_units_is_an_error_that_names_the_way_out(make):
    with pm.Model():
        prior = px.ComponentPrior(**make())
        for call in (px.fit, px.mixture_model, px.compare):
            with pytest.raises(ValueError, match="standardize=False"):
                call(FAITHFUL, prior=prior)
        assert specify(FAITHFUL, prior=prior, standardize=False).shape == (272, 2)


def test_a_far_prior_is_an_error_unless_kappa_reaches_the_rows():
    with pytest.raises(ValueError, match="far from every row.*standardize"):
        px.fit(FAITHFUL, prior=px.ComponentPrior(mean=1e200))
    far = {"data": FAITHFUL + 1000, "family": "VVV", "standardize": False}
    with pytest.raises(ValueError, match="far from every row.*standardize"):
        px.fit(**far, prior=px.ComponentPrior(mean=0))
    assert px.fit(**far, prior=px.ComponentPrior(mean=0, kappa=1e-7), **QUICK).n_clusters == 2


@pytest.mark.parametrize(
    "options",
    [
        {"partition": px.MixtureOfFiniteMixtures(1e9)},
        {"partition": px.DirichletProcess(1e4)},
        {"partition": px.DirichletProcess(1e300)},
        {"partition": px.FiniteMixture(3, 1e300)},
        {"prior": px.ComponentPrior(dof=1e300)},
        {"prior": px.ComponentPrior(kappa=1e-300)},
        {"prior": px.ComponentPrior(scale=1e300)},
    ],
    ids=repr,
)
def test_a_value_past_the_limits_is_refused(options):
    for call in (px.fit, px.mixture_model):
        with pytest.raises(ValueError, match="can be sampled with|must be within"):
            call(FAITHFUL, **options)


@pytest.mark.parametrize(
    "partition",
    [px.MixtureOfFiniteMixtures(1000), px.DirichletProcess(1000), px.DirichletProcess(1e-300)],
    ids=repr,
)
def test_a_value_at_the_limits_is_fitted(partition):
    fit = px.fit(FAITHFUL[:60], "VII", partition=partition, **QUICK)
    assert np.isfinite(fit.score_samples(FAITHFUL)).all()
    assert fit.idata["components"].sizes["component"] < 600


@pytest.mark.parametrize("resolution", ["auto", 0])
@pytest.mark.parametrize("family, expected", [("VII", 3), ("VEI", 3), ("VVV", 2)])
def test_the_broad_prior_gives_the_papers_iris_result(family, expected, resolution):
    options = QUICK | {"draws": None, "prior": px.ComponentPrior.broad(), "resolution": resolution}
    fit = px.fit(px.datasets.iris(), family, **options)
    assert fit.n_clusters == fit.k_mode() == fit.partition("map").max() + 1 == expected


def test_the_broad_prior_is_as_stated_and_is_saved(tmp_path):
    iris, broad = px.datasets.iris(), px.ComponentPrior.broad()
    stated = {"VVV": iris.cov(), "VII": np.linalg.eigvalsh(iris.cov())[-1]}
    stated["VEI"] = np.linalg.eigvalsh(iris.corr())[-1] * iris.var()
    for family, scale in stated.items():
        written = px.ComponentPrior(iris.mean(), 5, 6, scale)
        expected = resolve(specify(iris, family, prior=written, standardize=False))
        for standardize in (True, False):
            found = resolve(specify(iris, family, prior=broad, standardize=standardize))
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours, theirs, atol=1e-12)
    px.fit(iris, prior=broad, **QUICK).save(tmp_path / "fit.nc")
    assert repr(px.load(tmp_path / "fit.nc").extend(2).mixture.prior) == "ComponentPrior.broad()"
    with pytest.raises(ValueError, match="singular"):
        px.fit(np.random.default_rng(0).normal(size=(4, 6)), "VVV", prior=broad)


def test_the_broad_prior_outlasts_a_subsample_that_lacks_a_column():
    x = np.random.default_rng(0).normal(size=(60, 3))
    x[:50, 2] = np.nan
    table = specify(x).table.take(slice(50))
    assert resolve(specify(table, prior=px.ComponentPrior.broad())).scale[2, 2] == 1
