"""Traces for testing summaries, from a small Gibbs sampler that shares no code with the library."""

import numpy as np
import xarray as xr
from scipy.special import entr, logsumexp

from parsimix import result
from parsimix.models.mixture import specify
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.tables.preparation import read_table


def blobs(centres, size=40, seed=0):
    """Unit Gaussians whose sizes fall, so that the truth is numbered as `labels` should be."""
    centres = np.asarray(centres, float).reshape(len(centres), -1)
    truth = np.repeat(np.arange(len(centres)), size + 2 * np.arange(len(centres))[::-1])
    noise = np.random.default_rng(seed).normal(size=(len(truth), centres.shape[1]))
    return centres[truth] + noise, truth


def log_normal(x, means, covariances):
    """Log densities of shape (row, slot)."""
    gaps = x[None] - means[:, None]
    distances = np.einsum("kni,kni->nk", gaps @ np.linalg.inv(covariances), gaps)
    return -0.5 * (distances + np.linalg.slogdet(2 * np.pi * covariances)[1])


def draw_component(rows, centre, rng, diagonal, kappa=0.02):
    n, d = rows.shape
    mean = (kappa * centre + rows.sum(0)) / (kappa + n)
    scatter = 2 * np.eye(d) + (rows - mean).T @ (rows - mean)
    scatter += kappa * np.outer(mean - centre, mean - centre)
    if diagonal:
        covariance = np.diag(np.diag(scatter) / rng.chisquare(4 + n, d))
    else:
        z = rng.normal(size=(d + 3 + n, d)) @ np.linalg.cholesky(np.linalg.inv(scatter)).T
        covariance = np.linalg.inv(z.T @ z)
    return mean + np.linalg.cholesky(covariance / (kappa + n)) @ rng.normal(size=d), covariance


def gibbs(x, start, columns, chains=2, draws=150, spare=5, diagonal=False, seed=0):
    rng = np.random.default_rng(seed)
    slots, records = start.max() + 1 + spare, []
    for _ in range(chains):
        labels = start
        for _ in range(draws):
            sizes = np.bincount(labels, minlength=slots)
            weights = rng.dirichlet(sizes + 1 / slots)
            parts = [draw_component(x[labels == k], x.mean(0), rng, diagonal) for k in range(slots)]
            means, covariances = map(np.array, zip(*parts, strict=True))
            terms = np.log(weights + 1e-300) + log_normal(x, means, covariances)
            fits = logsumexp(terms, axis=1).sum(), terms[np.arange(len(x)), labels].sum()
            records.append((labels.astype(np.int8), sizes, weights, means, covariances, *fits))
            labels = (terms + rng.gumbel(size=terms.shape)).argmax(1)

    labels, sizes, weights, means, covariances, likelihood, joint = (
        np.reshape(values, (chains, draws, *np.shape(values[0])))
        for values in zip(*records, strict=True)
    )
    lead = ("chain", "draw")
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    posterior = xr.Dataset(
        {
            "K": (lead, (sizes > 0).sum(2)),
            "entropy": (lead, entr(sizes / len(x)).sum(2)),
            "labels": ((*lead, "row"), labels),
            "sizes": ((*lead, "component"), sizes),
            "weights": ((*lead, "component"), weights),
            "means": ((*lead, "component", "data_column"), means),
            "covariances": ((*lead, "component", "data_column", "data_column_2"), covariances),
        },
        coords | {"data_column": list(columns), "data_column_2": list(columns)},
    )
    if diagonal:
        posterior["variances"] = (*lead, "component", "data_column"), covariances.diagonal(0, 3, 4)
    stats = {"total_log_likelihood": likelihood, "log_joint": joint, "truncated": joint > np.inf}
    stats = xr.Dataset({name: (lead, values) for name, values in stats.items()}, coords)
    return {"posterior": posterior, "sample_stats": stats}


def shuffle_slots(groups, seed=0):
    """Give every draw a slot order of its own."""
    posterior = groups["posterior"].copy()
    keys = np.random.default_rng(seed).random(posterior["weights"].shape)
    order = keys.argsort(2)
    for name, variable in groups["posterior"].items():
        if "component" in variable.dims:
            index = order.reshape(order.shape + (1,) * (variable.ndim - 3))
            posterior[name] = variable.dims, np.take_along_axis(variable.values, index, 2)
    if "labels" in posterior:
        labels = np.take_along_axis(order.argsort(2), posterior["labels"].values, 2)
        posterior["labels"] = posterior["labels"].dims, labels.astype(np.int8)
    return groups | {"posterior": posterior}


def without(groups, *names):
    return groups | {"posterior": groups["posterior"].drop_vars(names)}


def fit_of(data, groups, family="VVV", **extras):
    return result.fit_of(Clustering(specify(data, family, resolution=0), groups), **extras)


def sampled_fit(data, truth, family="VVV", **options):
    """Sample complete data from the truth, and return the Fit and its groups."""
    table = read_table(data, 0)
    groups = gibbs(table.values, truth, table.columns, diagonal=family.endswith("I"), **options)
    groups = shuffle_slots(groups)
    return fit_of(data, groups, family), groups
