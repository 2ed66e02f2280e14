import enumeration
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parsimix as px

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
    from parsimix.models.families import FAMILIES

    counts = {name: family.n_parameters(3, 4) for name, family in FAMILIES.items()}
    assert list(counts.values()) == [1, 3, 4, 6, 10, 12, 10, 12, 16, 18, 22, 24, 28, 30]
    assert px.families.loc["VEV", "parameters"] == "K + (d−1) + Kd(d−1)/2"
