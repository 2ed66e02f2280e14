"""Fitting every model of a list, and ranking them by a criterion."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from parsimix.models.mixture import Mixture
from parsimix.selection.criteria import information_criteria
from parsimix.selection.evidence import log_evidence
from parsimix.selection.score import score_of
from parsimix.selection.series import keeping_finished, run_all
from parsimix.selection.stopping import sample_groups
from parsimix.summaries.clusters.clustering import Clustering

LOG_PROBABILITIES = ("score", "evidence")  # the criteria for which higher is better
_BUDGET_WORK = 1e9  # for each model, so that all 14 take about as long as a few fits
_POINTWISE_ROWS = 1000  # they give a standard deviation to a few percent


class Fitted(NamedTuple):
    clustering: Clustering
    row: dict[str, Any]  # of the table
    densities: np.ndarray  # log predictive, of the same sample of rows for every model


def fit_models(
    mixtures: Sequence[Mixture],
    n_families: int,
    settings: dict[str, Any],
    draws: int | None,
    criterion: str,
    executor: Any,
    progress: Callable[[float], None],
) -> dict[str, Fitted]:
    """Fit and name `mixtures`, which go through the families for one partition prior at a time."""
    done: list[Fitted] = []
    with keeping_finished(done, len(mixtures), stacklevel=5):
        calls = [(mixture, settings, draws, criterion) for mixture in mixtures]
        done.extend(run_all(executor, _fit_model, calls, progress))

    named: dict[str, Fitted] = {}
    for position, fitted in enumerate(done):
        mixture, row = mixtures[position], fitted.row
        name = mixture.family.name
        if len(mixtures) > n_families:
            row = {"family": name, "partition": repr(mixture.partition)} | row
            name += f", {mixture.partition!r}"
        name += f" #{position // n_families + 1}" if name in named else ""
        named[name] = fitted._replace(row=row)
    return named


def _fit_model(
    mixture: Mixture, settings: dict[str, Any], draws: int | None, criterion: str
) -> Fitted:
    groups, interrupted = sample_groups(mixture, settings, draws, budget=_BUDGET_WORK)
    if interrupted:
        raise KeyboardInterrupt
    clustering, records, row = Clustering(mixture, groups), mixture.table.records, {}
    if criterion == "evidence":
        evidence = log_evidence(mixture, settings["seed"], None, settings["cores"])
        row = dict(zip(("evidence", "evidence_se"), evidence, strict=True))
    labels = clustering.components
    if labels.max() < clustering.labels.max():  # it joined groups that overlap
        labels = pd.factorize(clustering.labels)[0]
    row |= dict(zip(("score", "se"), score_of(clustering), strict=True))
    row |= {
        "n_clusters": clustering.n_clusters,
        "n_components": int(labels.max()) + 1,
        "mean_K": float(clustering.groups["posterior"]["K"].mean()),
        "converged": clustering.checks.converged,
        **information_criteria(mixture, labels, clustering.draws),
    }
    sample = np.random.default_rng(0).permutation(mixture.shape[0])[:_POINTWISE_ROWS]
    return Fitted(clustering, row, clustering.predictive.log_density(records.take(sample)))


def rank(fitted: dict[str, Fitted], criterion: str) -> tuple[pd.DataFrame, str]:
    """The table of a `Comparison`, and the criterion that it could be sorted by."""
    frame = pd.DataFrame.from_dict({name: each.row for name, each in fitted.items()}, "index")
    if frame[criterion].isna().all():
        warnings.warn(
            f"No model has a finite {criterion}, which needs one of px.families, continuous cells "
            "without errors or limits, and a maximum likelihood that is not singular. They are "
            "ranked by score.",
            UserWarning,
            stacklevel=3,
        )
        criterion = "score"
    is_log_probability = criterion in LOG_PROBABILITIES
    frame = frame.sort_values(criterion, ascending=not is_log_probability, kind="stable")
    pointwise = np.array([fitted[name].densities for name in frame.index])
    n, units = fitted[frame.index[0]].clustering.mixture.shape[0], 1 if is_log_probability else 2
    after = frame.columns.get_loc("se") + 1
    frame.insert(after, "delta", (frame[criterion] - frame[criterion].iloc[0]).abs())
    frame.insert(after + 1, "dse", units * n**0.5 * (pointwise - pointwise[0]).std(1))
    if criterion == "evidence":
        frame.insert(after - 2, "bayes_factor", np.exp(-frame["delta"]))
    return frame.rename_axis("model" if "family" in frame else "family"), criterion
