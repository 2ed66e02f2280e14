"""Sampling one mixture until its chains agree, within a budget."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from parsimix.models.mixture import Mixture
from parsimix.samplers.progress import progress_bar
from parsimix.samplers.run import Run
from parsimix.summaries.diagnostics import diagnose

# Work is in the sampler's nominal nanoseconds, over all chains.
_FIRST_WORK = 3e8  # the first verdict comes after about so much
_POLISH_WORK = 1e9  # until here, sampling goes on until every quantity passes the strict limits
_STRICT: dict[str, Any] = {"max_rhat": 1.01, "min_ess": 400}  # of Vehtari and others (2021)
# The budget is a few seconds on small data, and then grows with the rows to about a minute.
_LEAST_BUDGET, _BUDGET_PER_ROW, _MOST_BUDGET = 2.4e9, 1.5e6, 4e10
# Chains that are still stuck after so much will not gain 100 effective draws from the rest.
_LEAST_PATIENCE, _PATIENT_SHARE = 1.8e9, 0.4
_FEWEST_DRAWS = 50  # four chains of so many can pass the verdict
_FEWEST_UNSPLIT_DRAWS = 20  # enough to see chains apart, which without splits and merges stay so
_MOST_DRAWS = 32_000  # their scalars alone take 200 MB in four chains


def sample_groups(
    mixture: Mixture,
    settings: dict[str, Any],
    draws: int | None,
    progressbar: bool = False,
    budget: float | None = None,
    earlier: dict[str, xr.Dataset] | None = None,
) -> tuple[dict[str, xr.Dataset], bool]:
    """Take `draws` a chain or, if None, as many as it takes; also say if that was interrupted.

    An interrupt is passed on only if there is no draw to return, or if it is the second.
    """
    run = Run(mixture, settings, earlier)
    try:
        with progress_bar(progressbar, f"Sampling {mixture.family.name}") as progress:
            if draws is None:
                _converge(run, budget, progress)
            else:
                run.advance(draws, progress)
        return run.groups(), False
    except KeyboardInterrupt:
        if not run.n_draws:
            raise
    return run.groups(), True


def _converge(run: Run, budget: float | None, progress: Callable[[float], None]) -> None:
    """Take half as many draws again each time, until the verdict passes or plainly will not."""
    run.advance(0)
    draws, patience, most = _limits(run, budget)
    run.advance(draws, progress)
    while draws < most and not _is_done(run, draws, draws >= patience):
        draws = min(patience if draws < patience else most, draws * 3 // 2)
        run.advance(draws, progress)


def _limits(run: Run, budget: float | None) -> tuple[int, int, int]:
    """The draws at the first verdict, at which stuck chains stop, and at which any do."""
    if budget is None:
        budget = np.clip(_BUDGET_PER_ROW * run.mixture.shape[0], _LEAST_BUDGET, _MOST_BUDGET)
    fewest = _FEWEST_UNSPLIT_DRAWS if run.mixture.family.own_loadings else _FEWEST_DRAWS
    first = int(np.clip(_FIRST_WORK / run.draw_work, fewest, 500))

    def draws_within(work: float) -> int:
        return int(np.clip((work - run.start_work) / run.draw_work, first, _MOST_DRAWS))

    patience = draws_within(min(budget, max(_LEAST_PATIENCE, _PATIENT_SHARE * budget)))
    # The fewest draws seldom pass, so there is always a second look.
    return first, patience, max(draws_within(budget), max(first, _FEWEST_DRAWS) * 3 // 2)


def _is_done(run: Run, draws: int, out_of_patience: bool) -> bool:
    groups = run.groups(components=False)
    if 1.5 * draws * run.draw_work < _POLISH_WORK and not out_of_patience:
        return diagnose(groups, **_STRICT).components_converged
    verdict = diagnose(groups)
    stuck = verdict.apart if run.mixture.family.own_loadings else verdict.stuck
    return verdict.converged or (out_of_patience and stuck)
