"""Geweke's test against the PyMC model's own prior draws, with the hyperparameters learned."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
from scipy.special import gammaln

import parsimix as px
from parsimix.checking import compare_with_prior
from parsimix.models.hyperparameters import GammaPrior
from parsimix.models.mixture import specify
from parsimix.samplers.schedule import Moves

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


@pytest.fixture
def narrow_spread(monkeypatch):
    """The simulation wanders slowly over the default's many orders of magnitude."""
    for module in ("samplers.chain", "models.pymc_model"):
        monkeypatch.setattr(f"parsimix.{module}.SPREAD_PRIOR", GammaPrior(6.0, 10.0))


@pytest.mark.parametrize("position, family", list(enumerate(px.families.index)))
def test_every_family_with_learned_hyperparameters(position, family, narrow_spread):
    options = {"partition": PARTITIONS[position % 4], "n_columns": 3 - position // 4 % 2}
    check = px.check_sampler(family, **options, draws=5000, random_seed=position)
    assert check, check


def test_the_defaults_as_they_are():
    check = px.check_sampler(random_seed=0)
    assert check, check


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
def test_missing_and_rounded_cells(family):
    moves = Moves(births=2, blocked_sweeps=1, cell_period=1)
    rng = np.random.default_rng(0)
    check = compare_with_prior(_mixture(family, 3), 10_000, rng, recorder=_record, moves=moves)
    assert check, check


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
def test_variable_dof_with_shared_parts(family, narrow_spread):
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
