"""Posteriors with known, separate modes: the chains must cross, or the verdict must say so."""

import warnings

import enumeration
import numpy as np
import pytest
from scipy.special import softmax

import parsimix as px
from parsimix.models.compat import ess_and_rhat

PRIOR = {"mean": np.zeros(2), "kappa": 0.001, "dof": 4.0, "scale": 0.05 * np.eye(2)}
CORNER = np.repeat(np.arange(4), 30)
SIDES = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])[:, CORNER]  # by the first column, or the second


def corners(stretch=1.0):
    """Four tight groups, which two components can halve either way."""
    noise = 0.1 * np.random.default_rng(0).normal(size=(15, 2))
    noise = np.tile(np.concatenate([noise, noise[:, ::-1]]), (4, 1))
    return 2.0 * SIDES.T - 1.0 + noise * [1.0, stretch]


def cut(x, family, k, seed, **options):
    return px.fit(
        x, family, partition=px.FiniteMixture(k), prior=px.ComponentPrior(**PRIOR), resolution=0,
        standardize=False, cores=1, random_seed=seed, progressbar=False, **options,
    )  # fmt: skip


def by_first_column(fit):
    labels = fit.idata["components"]["labels"].values
    return labels[..., 0] == labels[..., 30]


@pytest.mark.parametrize("stretch", [1.0, 1.012])
def test_every_chain_crosses_and_the_modes_get_their_weights(stretch):
    x = corners(stretch)
    exact = softmax(enumeration.log_marginals("VVV", x, SIDES, **PRIOR, rng=None))[0, 0]
    fit = cut(x, "VVV", 2, 0)
    found = by_first_column(fit)
    assert fit.converged and found.mean(1).min() > 0 and found.mean(1).max() < 1
    error = (exact * (1 - exact) / ess_and_rhat(found.astype(float))[0]) ** 0.5
    assert abs(found.mean() - exact) < 4.5 * error < 0.25
    assert (abs(exact - 0.5) > 0.2) == (stretch > 1)


def test_chains_that_cannot_cross_are_not_steered_together_and_do_not_pass():
    """The jump holds what clusters share, and a shared covariance fits only one way."""
    fits = [cut(corners(), "EEE", 2, seed, draws=150) for seed in range(6)]
    apart = [np.ptp(by_first_column(fit).mean(1)) == 1 for fit in fits]
    assert sum(apart) >= 3  # by chance alone, seven times in eight
    assert [not fit.converged for fit in fits] == apart


def test_a_failed_fit_warns_and_names_what_holds():
    x = np.concatenate([corners(), corners()[:20] + 30])  # every chain finds the far group
    with pytest.warns(px.ConvergenceWarning, match="All chains agree on cluster 2") as caught:
        fit = cut(x, "EEE", 3, 0, chains=12, draws=100)
    assert caught[0].filename == __file__ and "chains=" in str(caught[0].message)
    assert fit.diagnostics.stuck and fit.diagnostics.agreed == [fit.labels[-1]]
    for shown in (repr(fit), fit._repr_html_()):
        assert "Not converged" in shown and "credible" not in shown and "P(" not in shown
    for call in (fit.n_clusters_credible_set, fit.k_credible_set, lambda: fit.extend(5)):
        with pytest.warns(px.ConvergenceWarning):
            call()


def test_too_few_draws_get_advice_that_works():
    with pytest.warns(px.ConvergenceWarning, match=r"fit\.extend\(\d+\)"):
        fit = px.fit(px.datasets.iris(), "VVV", draws=20, random_seed=0, progressbar=False)
    more = int(fit.diagnostics.advice.split("extend(")[1].split(")")[0])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        longer = fit.extend(4 * more)  # twenty draws tell the need only roughly
    assert longer.converged and longer.diagnostics.agreed == [0, 1, 2]
