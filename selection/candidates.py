"""Fitting and scoring the models that compete in `compare` and under ``family="auto"``."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from parsimix.models.components.families import Family
from parsimix.models.mixture import Mixture
from parsimix.models.pymc_model import add_hyperparameters
from parsimix.selection.integration import Score, integrated_likelihood
from parsimix.selection.stopping import sample_groups
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.tables.table import Table


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted model, and the score of its partition."""

    clustering: Clustering
    labels: np.ndarray  # the components of the rows that were scored
    scored: Mixture  # on those rows, with the last draw of any PyMC variables
    doubt: float  # -log p(labels | rows), which turns their joint probability into the rows' own
    score: Score

    @property
    def n_components(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def is_tiled(self) -> bool:
        """Whether the partition's components are not known to be distinct clusters."""
        inside = self.clustering.components[self.clustering.labels >= 0]
        return len(np.unique(inside)) > self.clustering.n_clusters or not self.scored.merge


def fit_candidate(
    mixture: Mixture,
    settings: dict[str, Any],
    draws: int | None,
    budget: float,
    scored_rows: Table | None = None,
) -> Candidate:
    """Fit `mixture`, and score its partition, extended to `scored_rows` if those are given."""
    groups, interrupted = sample_groups(mixture, settings, draws, budget=budget)
    if interrupted:
        raise KeyboardInterrupt
    clustering = Clustering(mixture, groups)
    scored, labels = mixture, clustering.components
    if labels.max() < clustering.labels.max():  # it joined groups that overlap
        labels = pd.factorize(clustering.labels)[0]
    components = Clustering(mixture, groups, labels)
    if mixture.variables:
        last = groups["components"].isel(chain=0, draw=-1)
        names = add_hyperparameters(pm.Model(model=None), mixture)
        scored = mixture.given({key: last[v.name].values[()] for key, v in names.items()})
    if scored_rows is None:
        # Draws that join two of its parts would leave every row of both in doubt.
        matching = components.matching
        held = matching.distinct.sum(1)
        matching = replace(matching, shares=matching.shares * (held == held.max())[:, None, None])
        shares = matching.membership(components.draws.partitions)
    else:
        scored = replace(scored, table=scored_rows)
        shares = components.predictive.probabilities(scored_rows.values)
        labels = shares.argmax(1)
    doubt = -float(np.log(shares.max(1)).sum())
    score = integrated_likelihood(scored, labels, settings["seed"])
    return Candidate(clustering, labels, scored, doubt, score)


def freest(families: Sequence[Family], d: int) -> Family:
    """The family with the most parameters, for a few clusters in at least two columns."""
    return max(families, key=lambda family: family.n_parameters(3, max(d, 2)))


def count_adjustment(own: Candidate, reference: Candidate, fitted: Iterable[Candidate]) -> float:
    """What the score of `own` partition gains or loses for its number of components.

    If they are distinct clusters it gets back its doubt, or no two that overlap would beat their
    union. That is noisy, so such partitions with one number share the least. And a constraint that
    does not hold is made up for by tiling or lumping, so each component more or fewer than the
    freest family finds costs a mean's BIC penalty.
    """
    (n, d), count = reference.scored.shape, own.n_components
    alike = [each.doubt for each in fitted if each.n_components == count and not each.is_tiled]
    doubt = 0.0 if own.is_tiled else min(alike)
    return doubt - abs(count - reference.n_components) * d / 2 * math.log(n)


def run_all(
    executor: Any,
    function: Callable[..., Any],
    calls: Sequence[tuple[Any, ...]],
    progress: Callable[[float], None] = lambda share: None,
) -> Iterator[Any]:
    """Yield `function` of each tuple of arguments, called through `executor` if there is one."""
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            "executor must be a concurrent.futures executor, such as a Dask client's "
            f"get_executor(), not {executor!r}."
        )
    futures = [executor.submit(function, *call) for call in calls] if executor else []
    try:
        for position, call in enumerate(calls):
            yield futures[position].result() if futures else function(*call)
            progress((position + 1) / len(calls))
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def keeping_finished(finished: Sized, total: int, stacklevel: int = 4) -> Iterator[None]:
    """Let Ctrl-C end a series of `total` fits without losing those in `finished`, if any."""
    try:
        yield
    except KeyboardInterrupt:
        if not len(finished):
            raise
        message = f"Interrupted: the table has {len(finished)} of the {total} fits."
        warnings.warn(message, UserWarning, stacklevel=stacklevel)
