"""Fitting every model of a list, and ranking them by a criterion."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from parsimix.models.components.families import Family
from parsimix.models.mixture import Mixture
from parsimix.selection import candidates
from parsimix.selection.candidates import (
    Candidate,
    count_adjustment,
    fit_candidate,
    freest,
    run_all,
)
from parsimix.selection.criteria import information_criteria

_BUDGET_WORK = 1e9  # for each model, so that all 14 take about as long as a few fits
_POINTWISE_ROWS = 1000  # they give a standard deviation to a few percent


class Fitted(NamedTuple):
    candidate: Candidate
    row: dict[str, Any]  # of the table
    densities: np.ndarray  # log predictive, of the same sample of rows for every model


def fit_models(
    mixtures: Sequence[Mixture],
    families: Sequence[Family],
    settings: dict[str, Any],
    draws: int | None,
    executor: Any,
    progress: Callable[[float], None],
) -> dict[str, Fitted]:
    """Fit and name `mixtures`, which go through `families` for one partition prior at a time."""
    # The others are scored against the freest family, so it goes first.
    reference, count = freest(families, mixtures[0].shape[1]), len(families)
    order = sorted(range(len(mixtures)), key=lambda i: mixtures[i].family != reference)
    done: dict[int, Fitted] = {}
    with candidates.keeping_finished(done, len(mixtures), stacklevel=5):
        calls = [(mixtures[position], settings, draws) for position in order]
        done.update(zip(order, run_all(executor, _fit_model, calls, progress), strict=True))

    named: dict[str, Fitted] = {}
    for position, fitted in sorted(done.items()):
        mixture, row = mixtures[position], fitted.row
        against = done[position - position % count + families.index(reference)].candidate
        everyone = (each.candidate for each in done.values())
        row["score"] += count_adjustment(fitted.candidate, against, everyone)
        name = mixture.family.name
        if len(mixtures) > count:
            row = {"family": name, "partition": repr(mixture.partition)} | row
            name += f", {mixture.partition!r}"
        name += f" #{position // count + 1}" if name in named else ""
        named[name] = fitted._replace(row=row)
    return named


def _fit_model(mixture: Mixture, settings: dict[str, Any], draws: int | None) -> Fitted:
    candidate = fit_candidate(mixture, settings, draws, _BUDGET_WORK)
    clustering, values = candidate.clustering, mixture.table.values
    row = {
        "score": candidate.score.value,
        "se": candidate.score.error,
        "n_clusters": clustering.n_clusters,
        "n_components": candidate.n_components,
        "mean_K": float(clustering.groups["posterior"]["K"].mean()),
        "converged": clustering.verdict.converged,
        **information_criteria(mixture, candidate.labels, clustering.draws),
    }
    sample = np.random.default_rng(0).permutation(len(values))[:_POINTWISE_ROWS]
    return Fitted(candidate, row, clustering.predictive.log_density(values[sample]))


def rank(fitted: dict[str, Fitted], criterion: str) -> tuple[pd.DataFrame, str]:
    """The table of a `Comparison`, and the criterion that it could be sorted by."""
    frame = pd.DataFrame.from_dict({name: each.row for name, each in fitted.items()}, "index")
    if frame[criterion].isna().all():
        warnings.warn(
            f"No model has a finite {criterion}, since each has a singular covariance at its "
            "maximum likelihood. They are ranked by score.",
            UserWarning,
            stacklevel=3,
        )
        criterion = "score"
    frame = frame.sort_values(criterion, ascending=criterion != "score", kind="stable")
    pointwise = np.array([fitted[name].densities for name in frame.index])
    n, units = fitted[frame.index[0]].candidate.scored.shape[0], 1 if criterion == "score" else 2
    after = frame.columns.get_loc("se") + 1
    frame.insert(after, "delta", (frame[criterion] - frame[criterion].iloc[0]).abs())
    frame.insert(after + 1, "dse", units * n**0.5 * (pointwise - pointwise[0]).std(1))
    return frame.rename_axis("model" if "family" in frame else "family"), criterion
