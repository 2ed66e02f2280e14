"""``family="auto"``: the ranking of `compare`, reached without fitting most of the families.

The freest family and the freest diagonal one are fitted briefly. Every other family is scored on
their partitions, which is cheap, and only those that come close are fitted themselves.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from parsimix.models.components.families import FAMILIES, Family
from parsimix.models.mixture import Mixture
from parsimix.samplers.progress import progress_bar
from parsimix.samplers.run import check_memory
from parsimix.selection.candidates import (
    Candidate,
    count_adjustment,
    fit_candidate,
    freest,
    run_all,
)
from parsimix.selection.integration import Score, integrated_likelihood

_FITTED_ROWS = 2000  # enough to show the large clusters, and quick under any family
_SCORED_ROWS = 20_000  # scoring is cheap, and more rows tell close families apart
_MOST_ROTATED_COLUMNS = 40  # a proposed rotation costs their cube, and they mix slowly
_SCREENING_DRAWS = 60  # a point partition settles long before K's posterior does
_FINALISTS = 3  # a near tie is usually among a family and its two neighbours
_MARGIN = 5.0  # in log probability; a family's own partition seldom gains it more


def eligible_families(mixture: Mixture) -> list[Family]:
    """The families that the data can tell apart, and that the priors and memory allow."""
    n, d = mixture.shape
    families = list(FAMILIES.values()) if d > 1 else [FAMILIES["EII"], FAMILIES["VII"]]
    if n < 2 * d:  # too few rows to see correlations within clusters
        families = [family for family in families if family.diagonal]
    if d > _MOST_ROTATED_COLUMNS:
        families = [family for family in families if not family.rotated]
    return [family for family in families if _is_possible(replace(mixture, family=family))]


def _is_possible(mixture: Mixture) -> bool:
    try:
        mixture.check()
        check_memory(mixture, chains=4, draws=1)
    except ValueError:
        return mixture.family.diagonal  # if even these are not, fitting them says why
    return True


def choose_family(
    mixture: Mixture,
    settings: dict[str, Any],
    executor: Any,
    progressbar: bool,
    fitted: dict[Family, Candidate],
) -> tuple[Family, pd.DataFrame]:
    """The best family for `mixture`, and the table of scores behind the choice.

    Each brief fit goes into `fitted` as soon as it is done, where an interrupt leaves it.
    """
    (n, d), families = mixture.shape, eligible_families(mixture)
    scored_rows = None
    if n > 1.5 * _FITTED_ROWS:  # a smaller saving would not repay predicting the rest
        rows = np.random.default_rng(settings["seed"]).permutation(n)[:_SCORED_ROWS]
        scored_rows = mixture.table.take(rows)
        mixture = replace(mixture, table=mixture.table.take(rows[:_FITTED_ROWS]))
    brief = settings | {"chains": 2, "tune": 30}

    def fit_each(chosen: list[Family]) -> None:
        calls = [
            (replace(mixture, family=f), brief, _SCREENING_DRAWS, 0, scored_rows) for f in chosen
        ]
        fitted.update(zip(chosen, run_all(executor, fit_candidate, calls), strict=True))

    with progress_bar(progressbar, "Choosing the family") as progress:
        anchors = [freest(families, d), freest([f for f in families if f.diagonal], d)]
        fit_each(list(dict.fromkeys(anchors)))
        reference = fitted[anchors[0]]
        progress(0.3)

        def penalized(score: Score, of: Candidate) -> tuple[float, float, int]:
            adjustment = count_adjustment(of, reference, fitted.values())
            return score.value + adjustment, score.error, of.n_components

        rows_of = {f: penalized(c.score, c) for f, c in fitted.items()}
        # A partition is tried on the others only if it served its own family about as well.
        leader = max(fitted, key=lambda family: rows_of[family][0])
        partitions = {id(c): c for c in (reference, fitted[leader])}.values()
        pairs = [(f, c) for f in families if f not in fitted for c in partitions]
        calls = [(replace(c.scored, family=f), c.labels, settings["seed"]) for f, c in pairs]
        scores = run_all(executor, integrated_likelihood, calls, lambda s: progress(0.3 + 0.4 * s))
        for (family, candidate), score in zip(pairs, scores, strict=True):
            row = penalized(score, candidate)
            rows_of[family] = max(row, rows_of.get(family, row))

        ranked = sorted(rows_of, key=rows_of.__getitem__, reverse=True)[:_FINALISTS]
        bar = rows_of[leader][0] - _MARGIN
        fit_each([f for f in ranked if f not in fitted and rows_of[f][0] > bar])
    rows_of |= {f: penalized(c.score, c) for f, c in fitted.items()}

    table = pd.DataFrame(
        [(*row, family in fitted) for family, row in rows_of.items()],
        pd.Index([family.name for family in rows_of], name="family"),
        ["score", "se", "n_components", "fitted"],
    ).sort_values(["fitted", "score"], ascending=False)
    return FAMILIES[table.index[0]], table
