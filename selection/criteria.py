"""Classical information criteria, at the maximum likelihood. Lower is better, as for a deviance."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import pdist

from parsimix.models.layout import LOG_LIKELIHOOD
from parsimix.models.mixture import Mixture
from parsimix.models.partitions.builtin import FiniteMixture
from parsimix.selection.maximum_likelihood import Em, Estimate
from parsimix.summaries.draws import Draws

_SAMPLED_STARTS = _MERGED_STARTS = 3  # each costs an EM trial, and later ones mostly repeat


def information_criteria(mixture: Mixture, labels: np.ndarray, draws: Draws) -> dict[str, float]:
    """BIC, ICL and AWE (Banfield and Raftery 1993), for as many components as `labels` has.

    With p parameters, maximum log-likelihood L, and C the same with each row counted only in its
    most probable component, BIC is ``-2 L + p log n``, ICL is ``-2 C + p log n`` and AWE is
    ``-2 C + 2 p (3/2 + log n)``. A finite mixture has all its k components.
    """
    table, unknown = mixture.table, dict.fromkeys(("bic", "icl", "awe"), math.nan)
    if mixture.family.low_rank or table.discrete or table.limits or table.errors is not None:
        return unknown
    values, k = table.values, int(labels.max()) + 1
    if isinstance(mixture.partition, FiniteMixture) and "k" not in mixture.partition.variables:
        k = int(mixture.partition.k)
    observed = ~np.isnan(values)
    n, d = np.count_nonzero(observed.any(axis=1)), values.shape[1]
    em = Em(mixture.family, (values - mixture.center) / mixture.scale)
    estimate = em.maximise(_starts(em, labels, draws, k)) if k <= n else None
    if estimate is None:
        return unknown
    likelihood, memberships = em.expect(estimate)
    likelihood -= observed.sum(axis=0) @ np.log(mixture.scale)
    classification = likelihood + np.log(memberships.max(axis=0)[observed.any(axis=1)]).sum()
    parameters = k - 1 + k * d + mixture.family.n_parameters(k, d)
    return {
        "bic": -2 * likelihood + parameters * math.log(n),
        "icl": -2 * classification + parameters * math.log(n),
        "awe": -2 * classification + 2 * parameters * (1.5 + math.log(n)),
    }


def _starts(em: Em, labels: np.ndarray, draws: Draws, k: int) -> Iterator[np.ndarray]:
    """The fit's own labels, its likeliest draws, and regroupings, as (k, n) memberships."""
    yield _with_k_groups(em.rows, labels, k)
    if k == 1:
        return
    likelihoods = draws.aligned(draws.groups["sample_stats"][LOG_LIKELIHOOD])
    for draw in np.argsort(-likelihoods)[:_SAMPLED_STARTS]:
        yield _with_k_groups(em.rows, draws.labels[draw], k)
    # A cluster of so few rows has no covariance of its own, so here EM places them.
    fewest = 2 if em.family.diagonal else em.rows.shape[1] + 1
    if np.bincount(labels).min() < fewest <= np.bincount(labels).max():
        yield _with_k_groups(em.rows, labels, k, fewest)
    # With too few components, the chains may have joined the wrong groups. So split one and rejoin.
    if k < len(labels) and (trial := em.try_start(_with_k_groups(em.rows, labels, k + 1))):
        yield from _merged(trial[1], em.expect(trial[1])[1])


def _merged(estimate: Estimate, memberships: np.ndarray) -> Iterator[np.ndarray]:
    """Join two components, for each of the pairs that are closest by Ward's distance."""
    first, second = np.triu_indices(len(memberships), 1)
    ward = pdist(estimate.means) ** 2 / (1 / estimate.weights[first] + 1 / estimate.weights[second])
    for pair in np.argsort(ward)[:_MERGED_STARTS]:
        joined = np.delete(memberships, second[pair], axis=0)
        joined[first[pair]] += memberships[second[pair]]
        yield joined


def _with_k_groups(rows: np.ndarray, labels: np.ndarray, k: int, fewest: int = 1) -> np.ndarray:
    """Keep the k largest groups of `fewest` rows or more; halve the widest until there are k."""
    sizes = np.bincount(labels)
    kept = [label for label in np.argsort(-sizes)[:k] if sizes[label] >= fewest]
    groups = [np.flatnonzero(labels == label) for label in kept]
    scatters = [len(group) * rows[group].var(axis=0).sum() for group in groups]
    for _ in range(k - len(groups)):
        widest = int(np.argmax(scatters))
        members = groups.pop(widest)
        del scatters[widest]
        gaps = rows[members] - rows[members].mean(axis=0)
        along = gaps @ np.linalg.svd(gaps, full_matrices=False)[2][0]
        for half in np.array_split(members[np.argsort(along)], 2):
            groups.append(half)
            scatters.append(len(half) * rows[half].var(axis=0).sum() if len(half) else 0.0)
    memberships = np.zeros((k, len(rows)))
    for shares, group in zip(memberships, groups, strict=True):
        shares[group] = 1.0
    return memberships
