"""How much the number of clusters owes to the partition prior."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from parsimix.fitting import fit
from parsimix.models.partitions.builtin import (
    DirichletProcess,
    FiniteMixture,
    MixtureOfFiniteMixtures,
)
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.result import Fit
from parsimix.selection.series import keeping_finished
from parsimix.summaries.clusters.counts import credible_set, format_set, substantial_size
from parsimix.summaries.clusters.partitions import Partitions
from parsimix.summaries.clusters.point_partition import expected_loss
from parsimix.tables.knowledge import Knowledge

_OF_TABLE = ("resolution", "transform", "copies", "rank", *Knowledge._fields)


def sensitivity(
    data: Any, partitions: Iterable[PartitionPrior] | None = None, **options: Any
) -> pd.DataFrame:
    """Fit again under other partition priors, and tabulate what each says about K.

    The family, the transforms and the component prior stay those of the first row.

    Parameters
    ----------
    data : Fit, or data as for `fit`
        A Fit becomes the first row.
    partitions : sequence of partition priors, optional
        By default: the default prior, Dirichlet processes that expect 2 and 10 clusters, and a
        mixture of finite mixtures.
    **options
        Passed to `fit`, such as ``draws`` or ``random_seed``.

    Returns
    -------
    DataFrame
        One row for each prior. ``prior_mean``, ``mean``, ``mode`` and ``credible_set`` (90%)
        describe K, and ``mode_large`` leaves out tiny components, as `Fit.k_table` does.
        ``n_clusters`` counts the labels, ``distance`` is their variation of information from the
        first row's, in bits, and ``converged`` is the verdict on K. Without it there is no set.
    """
    if "partition" in options:
        raise TypeError("Pass the partition priors as a list, in partitions=.")
    priors = None if partitions is None else _check_priors(partitions)
    if isinstance(data, Fit):
        if fixed := sorted({"family", "prior", "standardize", *_OF_TABLE} & options.keys()):
            raise TypeError(f"A Fit brings its own {', '.join(fixed)}: pass the data to change it.")
        first = data
    else:
        first = fit(data, partition=priors.pop(0) if priors else None, **options)
    mixture = first.mixture
    if priors is None:
        priors = _default_priors(mixture.shape[0])
        priors = [prior for prior in priors if repr(prior) != repr(mixture.partition)]
    options |= {
        "family": mixture.family.name,
        "prior": mixture.prior,
        "standardize": mixture.standardize,
    }
    options["rank"] = mixture.family.rank or None
    if not isinstance(mixture.partition, FiniteMixture):
        turned_off = [name for name in ("merge", "outliers") if not getattr(mixture, name)]
        options = dict.fromkeys(turned_off, False) | options

    rows = [_describe(first, first.labels)]
    with keeping_finished(rows, 1 + len(priors)):
        result = None if first is data else first
        for prior in priors:
            if result is not None and result.interrupted:
                raise KeyboardInterrupt
            result = fit(mixture.table, partition=prior, **options)
            rows.append(_describe(result, first.labels))
    return pd.DataFrame(rows).set_index("partition")


def _check_priors(partitions: Any) -> list[PartitionPrior]:
    priors = list(partitions) if isinstance(partitions, Iterable) else [partitions]
    if not priors or not all(isinstance(prior, PartitionPrior) for prior in priors):
        raise TypeError(
            "partitions must be a list of partition priors, such as "
            f"[px.DirichletProcess(0.1), px.DirichletProcess(5)], not {partitions!r}."
        )
    return priors


def _default_priors(n_rows: int) -> list[PartitionPrior]:
    expecting = [DirichletProcess.expecting(k, n_rows) for k in (2, 10) if k < n_rows]
    return [DirichletProcess(), *expecting, MixtureOfFiniteMixtures()]


def _describe(result: Fit, reference: np.ndarray) -> dict[str, Any]:
    prior, posterior = result.k_prior(), result.k_posterior()
    trusted = result.diagnostics.components_converged
    distance = expected_loss(Partitions.from_labels(reference[None] + 1), result.labels)
    return {
        "partition": repr(result.mixture.partition),
        "prior_mean": prior @ prior.index,
        "mean": posterior @ posterior.index,
        "mode": result.k_mode(),
        "credible_set": format_set(credible_set(posterior, 0.9)) if trusted else "",
        "mode_large": result.k_mode(substantial_size(reference)),
        "n_clusters": result.n_clusters,
        "distance": distance,
        "converged": trusted,
    }
