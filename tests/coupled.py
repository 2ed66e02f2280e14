"""What the tests of mixtures inside larger models share."""

import numpy as np
import pymc as pm
from enumeration import LARGEST_Z, PARTITIONS

import parsimix as px

X = np.array([[-1.2, -0.7], [-0.8, -1.1], [0.1, 0.4], [0.3, -0.2], [1.1, 0.9], [1.5, 0.3]])
Y = np.array([1.9, -0.4, 1.4, -1.0, -0.6, 2.2])
FIXED = {"mean": 0.2, "kappa": 0.4, "dof": 4.0}
QUIET = {"progressbar": False, "compute_convergence_checks": False, "cores": 1}
CLUSTERS = [[np.flatnonzero(z == k) for k in range(z.max() + 1)] for z in PARTITIONS]


def fixed_prior(scale=1.2):
    return {"prior": px.ComponentPrior(scale=scale, **FIXED), "standardize": False}


def sample(draws, tune=100, **options):
    """One chain of the model in context, as its arrays."""
    posterior = pm.sample(draws, tune=tune, chains=1, random_seed=0, **QUIET | options)["posterior"]
    return {name: posterior[name].values[0] for name in posterior.data_vars}


def of_row(draws, name, row=0):
    """The value of a variable in the component that holds `row`."""
    return draws[name][np.arange(len(draws["labels"])), draws["labels"][:, row]]


def batch_means(values, weights=None, batches=40):
    """The mean of draws (draws, ...) in the order sampled, and its variance."""
    values = values.reshape(batches, -1, *values.shape[1:]).astype(float)
    weights = np.ones(values.shape[:2]) if weights is None else weights.reshape(batches, -1)
    mean = np.einsum("bs,bs...->...", weights, values) / weights.sum()
    gaps = np.einsum("bs,bs...->b...", weights, values - mean) / weights.sum()
    return mean, (gaps**2).sum(axis=0) * batches / (batches - 1)


def assert_mean(values, expected, variance=0.0):
    mean, own = batch_means(values)
    spread = values.var(axis=0) + 1e-12
    z = (mean - expected) / np.sqrt(np.maximum(own, spread / len(values)) + variance + 1e-7)
    assert np.abs(z).max() < LARGEST_Z, np.round(z, 1)
    assert np.median((own + variance) / spread) < 0.1**2, "too imprecise to show anything"
