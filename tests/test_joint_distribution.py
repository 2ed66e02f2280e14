"""Geweke's test against the PyMC model's own prior draws, with the hyperparameters learned."""

from dataclasses import dataclass

import enumeration
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import gammaln, softmax

import parsimix as px
from parsimix.models.compat import ess_and_rhat
from parsimix.models.mixture import specify
from parsimix.samplers.chain import Chain
from parsimix.samplers.checks.statistics import compare_with_prior
from parsimix.samplers.iteration import Moves

FIXED_SCALE = px.ComponentPrior(scale=2.0)
PARTITIONS = (
    px.DirichletProcess(),
    px.PitmanYor(),
    px.FiniteMixture(3, 0.8),
    px.MixtureOfFiniteMixtures(3.0),
)


@dataclass
class Gnedin(px.PartitionPrior):
    """Unnormalised: the factor that depends on n alone is left out."""

    gamma: float = 0.5
    discount = -1.0

    def log_v(self, n, k):
        return gammaln(k) + gammaln(k - self.gamma) + gammaln(n - k + self.gamma)


@pytest.mark.parametrize(
    "position, family",
    [
        pytest.param(position, family, marks=[pytest.mark.slow] * (family not in ("EVI", "VVV")))
        for position, family in enumerate(px.families.index)
    ],
)
def test_every_family_with_learned_hyperparameters(position, family):
    options = {"partition": PARTITIONS[position % 4], "n_columns": 3 - position // 4 % 2}
    check = px.check_sampler(family, **options, draws=10_000, random_seed=position)
    assert check, check


@pytest.mark.slow
def test_the_defaults_as_they_are():
    check = px.check_sampler(random_seed=0)
    assert check, check


@pytest.mark.parametrize("family", ["VVV", "EVV"])
@pytest.mark.slow
def test_a_fixed_scale_with_learned_dof(family):
    check = px.check_sampler(family, prior=FIXED_SCALE, draws=5000, random_seed=0)
    assert check, check


def test_dof_under_a_fixed_scale_matches_quadrature():
    x = np.random.default_rng(0).normal(size=(50, 4))
    fit = px.fit(
        x, "VVV", partition=px.FiniteMixture(1), prior=px.ComponentPrior(0, 1, None, 20),
        standardize=False, resolution=0, draws=2000, random_seed=0, progressbar=False,
    )  # fmt: skip
    grid = np.linspace(0.01, 60, 3000)
    one_cluster, values = np.zeros((1, 50), int), (np.zeros(4), 1.0)
    evidence = [
        enumeration.log_marginals("VVV", x, one_cluster, *values, 5 + excess, 20 * np.eye(4), None)
        for excess in grid
    ]
    exact = softmax(np.ravel(evidence) + stats.gamma(2).logpdf(grid)) @ grid
    sampled = fit.idata["posterior"]["excess_dof"].values
    assert exact == pytest.approx(10.32, abs=0.01)
    assert abs(sampled.mean() - exact) < 4.5 * sampled.std() / ess_and_rhat(sampled)[0] ** 0.5 < 0.3


def _mixture(family, d, partition=None):
    prior = px.ComponentPrior(0.3, 0.5, d + 3.0, 0.2 * np.diag(np.arange(2.0, d + 2)) + 2.0)
    x = np.random.default_rng(0).normal(size=(5, d))
    return specify(x, family, partition or px.FiniteMixture(3), prior, resolution=0)


def _record(values):
    """Column 0 is a rating scale with open ends, column 1 is rounded; some cells are missing."""
    lower, upper = values.copy(), values.copy()
    levels = np.clip(np.round(values[:, 0]), -1, 1)
    lower[:, 0] = np.where(levels == -1, -np.inf, levels - 0.5)
    upper[:, 0] = np.where(levels == 1, np.inf, levels + 0.5)
    lower[:, 1] = np.floor(values[:, 1] / 1.5) * 1.5
    upper[:, 1] = lower[:, 1] + 1.5
    missing = np.zeros(values.shape, bool)
    missing[0], missing[1, [0, 2]], missing[2, 1] = True, True, True
    return np.where(missing, -np.inf, lower), np.where(missing, np.inf, upper)


@pytest.mark.parametrize("family", ["VVV", "VEI"])
@pytest.mark.slow
def test_missing_and_rounded_cells(family):
    moves = Moves(births=2, blocked_sweep=True, cell_period=1)
    rng = np.random.default_rng(0)
    check = compare_with_prior(_mixture(family, 3), 15_000, rng, recorder=_record, moves=moves)
    assert check, check


@pytest.mark.slow
def test_hyperparameters_of_the_user():
    with pm.Model():
        alpha = pm.LogNormal("alpha", pm.Normal("level", 0, 0.3), 0.5)
        partition = px.PitmanYor(alpha, pm.Beta("discount", 2, 5))
        prior = px.ComponentPrior(
            mean=pm.Normal("center", 0, 1, shape=2),
            kappa=pm.Gamma.dist(4, 4),
            dof=3 + pm.Poisson("extra", 3),
            scale=pm.Gamma("scale", 6, 2),
        )
        check = px.check_sampler("VVV", partition=partition, prior=prior, draws=1500, random_seed=0)
    assert check, check
    assert {"alpha", "discount", "kappa", "extra", "scale"} <= set(check.table.index)


@pytest.mark.parametrize("family", ["EII", "VEE", "EVI"])
@pytest.mark.slow
def test_variable_dof_with_shared_parts(family):
    prior = px.ComponentPrior(kappa=0.5, dof=2 + pm.Gamma.dist(3, 1))
    partition = px.FiniteMixture(3)
    check = px.check_sampler(family, partition=partition, prior=prior, draws=3000, random_seed=0)
    assert check, check


def test_partition_prior_of_the_user():
    partition = Gnedin(pm.Beta.dist(4, 4))
    prior = px.ComponentPrior(kappa=0.5, scale=2.0)
    check = px.check_sampler("VII", partition=partition, prior=prior, draws=3000, random_seed=0)
    assert check, check


def test_a_sampler_of_another_model_fails(monkeypatch):
    exact = px.DirichletProcess.draw_latent

    def one_cluster_too_many(self, previous, n, k, rng):
        return exact(self, previous, n, k + 1, rng)

    monkeypatch.setattr(px.DirichletProcess, "draw_latent", one_cluster_too_many)
    check = px.check_sampler("VII", prior=px.ComponentPrior(scale=2.0), draws=3000, random_seed=0)
    assert not check
    assert repr(check).startswith("FAILED")


@pytest.mark.slow
def test_a_sampler_whose_scale_follows_dof_fails(monkeypatch):
    advance = Chain.advance

    def rescaling_the_fixed_scale(self, *arguments):
        before = self.component.prior.dof
        advance(self, *arguments)
        self.component.prior.scale[:] *= self.component.prior.dof / before

    monkeypatch.setattr(Chain, "advance", rescaling_the_fixed_scale)
    check = px.check_sampler("VVV", prior=FIXED_SCALE, draws=2000, random_seed=0)
    assert repr(check).startswith("FAILED")


def test_a_sampler_that_stands_still_does_not_pass():
    check = compare_with_prior(_mixture("VII", 2), 2000, np.random.default_rng(0), moves=Moves())
    assert repr(check).startswith("Inconclusive")
