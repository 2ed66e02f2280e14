"""The exact posterior over all partitions of a few rows, written without the library."""

import numpy as np
from scipy import stats
from scipy.special import gammaln, logsumexp, multigammaln, softmax


def all_partitions(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [labels + [k] for labels in found for k in range(max(labels) + 2)]
    return np.array(found)


PARTITIONS = all_partitions(6)
LARGEST_Z = 4.5
# How much of each move tests it alone.
MOVES = {
    "collapsed": {"collapsed_rows": 6},
    "split_merge": {"split_merges": 4, "split_period": 1},
    "reallocation": {"reallocations": 4.0},
    "births": {"births": 8},
    # The blocked sweep keeps K, so it needs one birth or death to reach every partition.
    "blocked": {"births": 1, "blocked_sweep": True},
    "light": {"births": 1, "blocked_sweep": True, "light_sweeps": 4, "light_mass": 1.6},
    "pairs": {"births": 1, "blocked_sweep": True, "pair_births": 12},
}


def restaurant(labels, new_odds, discount):
    """Log probability of seating the rows one at a time."""
    total, sizes = 0.0, [1]
    for label in labels[1:]:
        odds = np.array([size - discount for size in sizes] + [max(new_odds(len(sizes)), 0.0)])
        if odds[label] == 0:
            return -np.inf
        total += np.log(odds[label] / odds.sum())
        sizes = sizes + [1] if label == len(sizes) else sizes
        sizes[label] += odds.size - 1 != label
    return total


def pitman_yor(labels, alpha, discount):
    return restaurant(labels, lambda k: alpha + k * discount, discount)


def finite(labels, components, concentration):
    return restaurant(labels, lambda k: (components - k) * concentration, -concentration)


def mixture_of_finite(labels, mean, concentration):
    counts = np.arange(1, 80)
    terms = [finite(labels, m, concentration) for m in counts]
    return logsumexp(terms + stats.geom(1 / mean).logpmf(counts))


def _squares(rows, mean, kappa, counts):
    """Rows' covariance is (diag(1 / counts) + 1 1ᵀ / kappa) ⊗ Σ: a log determinant, and squares."""
    coupling = np.diag(1 / counts) + 1 / kappa
    gaps = rows - mean
    term = -0.5 * rows.shape[1] * (np.linalg.slogdet(coupling)[1] + np.log(counts).sum())
    return term, gaps.T @ np.linalg.solve(coupling, gaps)


def log_variance(count, squares, dof, scale):
    """Log marginal of `count` centred numbers whose variance is InvGamma(dof/2, scale/2)."""
    return (
        gammaln((dof + count) / 2) - gammaln(dof / 2) - count / 2 * np.log(np.pi)
        + dof / 2 * np.log(scale) - (dof + count) / 2 * np.log(scale + squares)
    )  # fmt: skip


def _integrate(kind, n, squares, dof, scale):
    d = len(scale)
    if kind == "II":
        return log_variance(n * d, np.trace(squares), dof, np.diag(scale).mean())
    if kind != "full":
        return log_variance(n, np.diag(squares), dof, np.diag(scale)).sum()
    return (
        multigammaln((dof + n) / 2, d) - multigammaln(dof / 2, d) - n * d / 2 * np.log(np.pi)
        + dof / 2 * np.linalg.slogdet(scale)[1]
        - (dof + n) / 2 * np.linalg.slogdet(scale + squares)[1]
    )  # fmt: skip


CLOSED_FORM = {"EII": "II", "VII": "II", "EEI": "I", "VVI": "I", "EEE": "full", "VVV": "full"}


def prior_covariances(family, clusters, draws, dof, scale, rng):
    """Covariances (clusters, draws, d, d) from the documented prior of any family."""
    d, (volume, shape, orientation) = len(scale), family

    def each(letter, draw):
        return np.array([draw() for _ in range(clusters)] if letter == "V" else [draw()] * clusters)

    def variances(scales):
        return stats.invgamma(dof / 2, scale=scales / 2).rvs((draws, len(scales)), rng)

    turned = "V" in (shape, orientation) and orientation != "I" and shape != orientation
    diagonal = np.full(d, np.diag(scale).mean()) if turned or shape == "I" else np.diag(scale)
    if shape == "I":
        return each(volume, lambda: variances(diagonal[:1])[..., None] * np.eye(d))
    if orientation == "I" or turned:
        forms = each(shape, lambda: variances(diagonal)[..., None] * np.eye(d))
    else:
        forms = each(shape, lambda: stats.invwishart(dof, scale).rvs(draws, rng))
    if volume == "V" and shape == "E":
        forms = forms * each("V", lambda: variances(np.array([dof]))[..., None])
    if volume == "E" and shape == "V":
        shared = variances(np.array([stats.gmean(diagonal)]))[..., None]
        forms = forms * shared / np.linalg.det(forms)[..., None, None] ** (1 / d)
    if turned:
        turns = each(orientation, lambda: np.linalg.qr(rng.normal(size=(draws, d, d)))[0])
        forms = turns @ forms @ turns.swapaxes(-1, -2)
    return forms


def log_marginals(family, x, partitions, mean, kappa, dof, scale, rng, exponents=1, precisions=1):
    """Log p(x | partition), (batches, partitions): by formula, or averaged over the prior.

    A row's density is raised to its exponent, and its covariance is divided by its precision.
    """
    batches, draws, exponents = 8, 4000, exponents * np.ones(len(x))
    counts = exponents * precisions
    clusters = [[tuple(np.flatnonzero(z == k)) for k in range(z.max() + 1)] for z in partitions]
    parts = {
        rows: _squares(x[list(rows)], mean, kappa, counts[list(rows)])
        for rows in set().union(*clusters)
    }
    n = {rows: exponents[list(rows)].sum() for rows in parts}
    base = np.array([sum(parts[rows][0] for rows in c) for c in clusters])
    if family in CLOSED_FORM:

        def marginal(groups):
            squares = sum(parts[rows][1] for rows in groups)
            return _integrate(CLOSED_FORM[family], sum(map(n.get, groups)), squares, dof, scale)

        if family[0] == "E":
            return base + np.array([[marginal(c) for c in clusters]])
        return base + np.array([[sum(marginal([rows]) for rows in c) for c in clusters]])

    covariances = prior_covariances(family, len(x), batches * draws, dof, scale, rng)
    inverses = np.linalg.inv(covariances).reshape(len(x), batches * draws, -1)
    log_determinants = np.linalg.slogdet(2 * np.pi * covariances)[1]
    # Clusters of one partition start at different rows, so each has its own prior draws.
    given = {
        rows: -0.5 * (n[rows] * log_determinants[rows[0]] + inverses[rows[0]] @ squares.ravel())
        for rows, (_, squares) in parts.items()
    }
    joint = (sum(given[rows] for rows in c).reshape(batches, -1) for c in clusters)
    return base + np.array([np.log(np.exp(values).mean(axis=1)) for values in joint]).T


def events(labels):
    """Indicators of each K and of each pair of rows being together, (..., events)."""
    n = labels.shape[-1]
    k = 1 + (np.diff(np.sort(labels, axis=-1), axis=-1) != 0).sum(axis=-1)
    first, second = np.triu_indices(n, 1)
    return np.concatenate(
        [k[..., None] == np.arange(1, n + 1), labels[..., first] == labels[..., second]], axis=-1
    )


def assert_follows(labels, log_posteriors):
    """Set `labels` (draws, 6), in the order sampled, against estimates (batches, `PARTITIONS`)."""
    exact = softmax(log_posteriors, axis=1) @ events(PARTITIONS)
    sampled = events(labels).reshape(50, -1, exact.shape[1]).mean(axis=1)
    p = exact.mean(axis=0)
    variance = np.maximum(sampled.var(axis=0, ddof=1) / 50, p * (1 - p) / len(labels))
    variance += exact.var(axis=0) / max(len(exact) - 1, 1) + 1e-12
    z = (sampled.mean(axis=0) - p) / np.sqrt(variance)
    assert np.abs(z).max() < LARGEST_Z, z.round(1)
    assert variance.max() < 0.02**2, "too imprecise to show anything"
