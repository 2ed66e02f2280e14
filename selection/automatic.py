"""``family="auto"``: a race between the families, by the score of `compare`.

Each round gives every family that is left a short chain, drops those that are clearly behind, and
doubles the work. That is successive halving (Karnin, Koren and Somekh 2013).
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from parsimix.models.components.families import FAMILIES, LOW_RANK, Family
from parsimix.models.groups.grouping import count_clusters, grouping_of
from parsimix.models.mixture import Mixture
from parsimix.models.pymc_model import add_hyperparameters
from parsimix.samplers import warmup
from parsimix.samplers.chain import Chain
from parsimix.samplers.progress import progress_bar
from parsimix.samplers.rows import Rows
from parsimix.samplers.run import Run, check_memory
from parsimix.selection.evidence import transforms_jacobian
from parsimix.selection.factors import count_factors, with_nearer_outliers
from parsimix.selection.score import average, score_draws
from parsimix.selection.series import run_all

_MOST_ROWS = 20_000  # the last rounds have so many, which tell close families apart
_MOST_NARROW_COLUMNS = 30  # above which low-rank families are tried too
_MOST_ROTATED_COLUMNS = 40  # a proposed rotation costs their cube, and they mix slowly
_MOST_FULL_COLUMNS = 128  # above which even a trial of a full matrix takes many seconds
# Own full matrices rival own factors from so many rows a column in each component, of at least 8.
_ROWS_PER_OWN_COLUMN, _FEWEST_OWN_MATRICES = 5, 8
_FEWEST_FOR_FACTORS = 6  # rows and columns
_ROUNDS, _FIRST_WORK = 4, 1e7  # about a second in all, if every round is needed
_MOST_LOW_RANK_WORK = 1e9  # after which no round follows, as their shortest trials can take seconds
_FEW_COMPONENTS = 12  # so many may well be real, however few the rows
_STEPS = 6  # of a trial's first half, each with the mix of moves fitted afresh
_EARLY = 2  # the last of those are scored too, to show whether it is still climbing
# Log Bayes factors that Kass and Raftery (1995) call very strong, and not worth a mention.
_BEHIND, _TIE = 5.0, 1.0


class Trial(NamedTuple):
    """Where a short chain ended, and its score."""

    score: float
    se: float
    gain: float  # in its second half; one that is still climbing may catch up
    labels: np.ndarray  # of the first rows of `Rows`
    work: float
    is_tiling: bool  # covering by many components what LRV would fit with few


def eligible_families(mixture: Mixture) -> list[Family]:
    """The families that the data can tell apart, and that the priors and memory allow."""
    n, d = mixture.shape
    if not d:
        return [mixture.family]
    families = list(FAMILIES.values()) if d > 1 else [FAMILIES["EII"], FAMILIES["VII"]]
    if n < 2 * d or d > _MOST_FULL_COLUMNS:  # too few rows for every correlation, or too slow
        families = [family for family in families if family.diagonal]
    if d > _MOST_ROTATED_COLUMNS:
        families = [family for family in families if not family.rotated]
    wide = d > _MOST_NARROW_COLUMNS or (n < 2 * d and min(n, d) >= _FEWEST_FOR_FACTORS)
    rank = count_factors(mixture.table) if wide else 0
    factored = [replace(family, rank=rank) for family in LOW_RANK.values() if rank]
    factored = [family for family in factored if _is_possible(replace(mixture, family=family))]
    if factored and d > _MOST_ROTATED_COLUMNS:  # a diagonal family would tile the factors, slowly
        families = [f for f in families if f.full and _has_rows_for(f, n, d, _FEWEST_OWN_MATRICES)]
    return [*(f for f in families if _is_possible(replace(mixture, family=f))), *factored]


def _has_rows_for(family: Family, n: int, d: int, k: int) -> bool:
    """Whether `k` components would be sampled in useful time, where factors could serve instead."""
    is_costly = family.full and family.own_matrix and d > _MOST_ROTATED_COLUMNS
    return not is_costly or n >= _ROWS_PER_OWN_COLUMN * k * d


def _is_possible(mixture: Mixture) -> bool:
    try:
        mixture.check()
        check_memory(mixture, chains=4, draws=1)
    except ValueError:  # if even the diagonal ones are not, fitting them says why
        return mixture.family.diagonal and not mixture.family.low_rank
    return True


def choose_family(
    mixture: Mixture, executor: Any, progressbar: bool
) -> tuple[Family, pd.DataFrame]:
    """The simplest family that ties with the best, and the table of scores behind the choice.

    The race has a seed of its own, so that one table gets one model whatever the fit's seed.
    """
    # Simplest first, for a few clusters in a few columns, where no two have as many parameters.
    families = sorted(
        eligible_families(mixture), key=lambda f: (f.low_rank, f.own_loadings, f.n_parameters(3, 6))
    )
    if families[-1].low_rank:
        mixture = with_nearer_outliers(mixture)
    shape = mixture.shape
    if shape[0] > _MOST_ROWS:
        rows = np.random.default_rng(0).permutation(mixture.shape[0])[:_MOST_ROWS]
        mixture = replace(mixture, table=mixture.table.take(rows))
    total, freest, spent = mixture.shape[0], families[-1], 0.0
    n, rows_of = warmup.first_rows(total), dict[Family, tuple[float, ...]]()
    with progress_bar(progressbar, "Choosing the family") as progress:
        mixture, found = _pilot(replace(mixture, family=freest), n)
        if freest.low_rank:
            families = [f for f in families if _has_rows_for(f, *shape, found.max() + 1)]
        entries: list[tuple[Family, np.ndarray | None]] = [(family, found) for family in families]
        for turn in range(_ROUNDS):
            work = _FIRST_WORK * 2**turn
            most = max(_FEW_COMPONENTS, n**0.5 / 2) if freest.own_loadings else math.inf
            calls = [(replace(mixture, family=f), start, n, work, most) for f, start in entries]
            trials: dict[Family, Trial] = {}
            for (family, _), trial in zip(entries, run_all(executor, _try, calls), strict=True):
                other = trials.get(family, trial)
                trials[family] = max(trial, other, key=lambda t: (t.is_tiling, t.score))
            lead = max(trial.score for trial in trials.values())
            for family, (score, se, _, labels, *_) in trials.items():
                rows_of[family] = score, se, lead - score, labels.max() + 1, n, turn + 1
            spent += freest.low_rank * sum(trial.work for trial in trials.values())
            progress((turn + 1) / _ROUNDS)
            trials = {f: trial for f, trial in trials.items() if not trial.is_tiling}
            left = _contenders(trials)
            # More rows can only help the freest, and LRV's rivals may yet tile.
            is_open = len(left) > 1 or trials[left[0]].gain > _BEHIND
            if n < total or (freest.own_loadings and is_open):
                left = list(dict.fromkeys([*left, freest]))
            if len(left) == 1 or spent > _MOST_LOW_RANK_WORK:
                break
            entries = [(family, trials[family].labels) for family in left]
            if turn == 0:  # the freest family's partition may be a trap for another
                entries += [(family, None) for family in left if family != freest]
            else:
                n = min(4 * n, total)

    best = max(trials.values(), key=lambda trial: trial.score)
    tied = (family for family, trial in trials.items() if best.score - trial.score <= _TIE)
    chosen = min(tied, key=families.index)
    table = pd.DataFrame(
        list(rows_of.values()),
        pd.Index([family.name for family in rows_of], name="family"),
        ["score", "se", "delta", "n_components", "rows", "rounds"],
    ).sort_values(["rounds", "score"], ascending=False)
    return chosen, table.loc[[chosen.name, *table.index.drop(chosen.name)]]


def _contenders(trials: dict[Family, Trial]) -> list[Family]:
    """The better half, less any that could not close the gap by gaining as much again."""
    ranked = sorted(trials, key=lambda family: -trials[family].score)
    best = trials[ranked[0]]

    def is_close(trial: Trial) -> bool:
        return best.score - trial.score < _BEHIND + 2 * math.hypot(best.se, trial.se) + trial.gain

    return [family for family in ranked[: len(ranked) // 2 + 1] if is_close(trials[family])]


def _pilot(mixture: Mixture, n: int) -> tuple[Mixture, np.ndarray]:
    """The mixture with likely numbers for the user's variables, and likely labels of `n` rows."""
    if mixture.variables:
        sample = replace(mixture, table=mixture.table.take(np.arange(n) * mixture.shape[0] // n))
        run = Run(sample, {"tune": None, "chains": 1, "cores": 1, "seed": 0})
        run.advance(1)
        names, last = add_hyperparameters(pm.Model(model=None), mixture), run.workers[0].draws[-1]
        mixture = mixture.given({key: last.others[v.name][()] for key, v in names.items()})
    mixture.check()
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    warmup.search(chain, 0, n)
    return mixture, chain.clusters.labels[:n].copy()


def _try(mixture: Mixture, start: np.ndarray | None, n: int, work: float, most: float) -> Trial:
    """Sample the first `n` rows from `start`, or from many clusters, and score the second half.

    A rival of LRV with over `most` components is tiling. Its draws would be slow and its tiles
    seldom joined again, so once they multiply the trial is cut short.
    """
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(int(work)))
    if start is None:
        warmup.scatter(chain, n, warmup.many_clusters(chain, n), 1.0)
    else:
        warmup.restart(chain, start)
    if chain.data.n < n:
        warmup.admit(chain, n)
    sizes, given, n_clusters = [], [], []
    scores, grouping = chain.sampler.scores, grouping_of(mixture)

    def draw(iterations: int) -> None:
        chain.advance(iterations)
        sizes.append(chain.sizes.copy())
        given.append(scores.log_marginal + scores.label_entropy)
        groups = chain.group(grouping)
        n_clusters.append(chain.n_clusters if groups is None else count_clusters(groups))

    def is_hopeless() -> bool:
        return chain.n_clusters > max(most, first)

    most, first = math.inf if mixture.family.own_loadings else most, chain.n_clusters
    for step in range(_STEPS):
        chain.replan(searching=True)
        iterations = max(int(work / 2 / _STEPS / chain.schedule.work), 1)
        (draw if step >= _STEPS - _EARLY else chain.advance)(iterations)
        if is_hopeless():
            break
    early = len(sizes)
    chain.replan()
    schedule = chain.schedule
    iterations = max(schedule.iterations // 2, 1)
    each = schedule.draw_work * iterations / schedule.iterations
    for _ in range(max(int(work / 2 / each), _STEPS)):
        draw(iterations)
        if is_hopeless():
            break
    found = score_draws(mixture, sizes, np.array(given), np.array(n_clusters))
    found += chain.rows.log_jacobian_of(n) + transforms_jacobian(mixture, chain.rows.order[:n])
    score, se = average(found[early:])
    gain = max(score - found[:early].mean(), 0.0) if early else 0.0
    labels = chain.clusters.labels[:n].copy()
    return Trial(score, se, gain, labels, chain.work_done, chain.n_clusters > most)
