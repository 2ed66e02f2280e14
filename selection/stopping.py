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
_FIRST_WORK = 2e9  # the first verdict comes after about two seconds
_POLISH_WORK = 4e9  # until here, sampling goes on past the verdict to R-hat 1.01 and 400 draws
_LEAST_BUDGET, _BUDGET_PER_CELL, _MOST_BUDGET = 4e9, 5e6, 1.8e11  # from seconds to 3 minutes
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
    """Take half as many draws again each time, until the verdict passes."""
    if budget is None:
        budget = min(_LEAST_BUDGET + _BUDGET_PER_CELL * run.mixture.table.values.size, _MOST_BUDGET)
    run.advance(0)
    # Four chains of 100 draws can pass the verdict, and 500 usually pass the strict one.
    draws = int(np.clip(min(_FIRST_WORK, budget) / run.draw_work, 100, 500))
    most = max(draws, min(_MOST_DRAWS, int(budget / run.draw_work)))
    run.advance(draws, progress)
    while draws < most and not _settled(run, draws):
        draws = min(most, draws * 3 // 2)
        run.advance(draws, progress)


def _settled(run: Run, draws: int) -> bool:
    strict = {"max_rhat": 1.01, "min_ess": 400} if draws * run.draw_work < _POLISH_WORK else {}
    return diagnose(run.groups(components=False), **strict).converged
