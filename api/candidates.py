"""Fitting and scoring the models that compete in `compare` and under ``family="auto"``."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parsimix.models.families import Family
from parsimix.models.mixture import Mixture
from parsimix.models.table import Table
from parsimix.result import Fit
from parsimix.samplers.integration import Score, integrated_likelihood
from parsimix.sampling import sample_mixture


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted model, and the score of its partition."""

    fit: Fit
    labels: np.ndarray  # of the rows that were scored
    scored: Mixture  # on those rows, with the last draw of any PyMC variables
    score: Score

    @property
    def n_clusters(self) -> int:
        return self.fit.n_clusters


def fit_candidate(
    mixture: Mixture,
    settings: dict[str, Any],
    draws: int | None,
    budget: float,
    scored_rows: Table | None = None,
) -> Candidate:
    """Fit `mixture`, and score its partition, extended to `scored_rows` if those are given."""
    fit = sample_mixture(mixture, settings, draws, budget=budget)
    assert fit.run is not None
    if fit.run.interrupted:
        raise KeyboardInterrupt
    scored, labels = fit.run.workers[0].chain.mixture, fit.labels
    if scored_rows is not None:
        scored, labels = replace(scored, table=scored_rows), fit.predict(scored_rows.input_values)
    return Candidate(fit, labels, scored, integrated_likelihood(scored, labels, settings["seed"]))


def freest(families: Sequence[Family], d: int) -> Family:
    """The family with the most parameters."""
    return max(families, key=lambda family: family.n_parameters(3, max(d, 2)))


def count_penalty(n_clusters: int, reference: int, shape: tuple[int, int]) -> float:
    """The charge for finding another number of clusters than the freest family does.

    A constraint that holds explains the same clusters with fewer parameters. One that does not is
    made up for by tiling or lumping them, so each cluster of difference costs a mean's BIC penalty.
    """
    n, d = shape
    return abs(n_clusters - reference) * d / 2 * math.log(n)


def run_all(
    executor: Any,
    function: Callable[..., Any],
    calls: Sequence[tuple[Any, ...]],
    progress: Callable[[float], None] = lambda share: None,
) -> list[Any]:
    """Call `function` on each tuple of arguments, through `executor` if there is one."""
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            "executor must be a concurrent.futures executor, such as a Dask client's "
            f"get_executor(), not {executor!r}."
        )
    futures = [executor.submit(function, *call) for call in calls] if executor else []
    results = []
    try:
        for position, call in enumerate(calls):
            results.append(futures[position].result() if futures else function(*call))
            progress(len(results) / len(calls))
    finally:
        for future in futures:
            future.cancel()
    return results
