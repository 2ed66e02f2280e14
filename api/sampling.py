"""Sampling one mixture until its chains agree, within a budget."""

from typing import Any

import numpy as np

from parsimix.models.compat import make_idata
from parsimix.models.mixture import Mixture
from parsimix.result import Fit
from parsimix.samplers.progress import progress_bar
from parsimix.samplers.run import Run
from parsimix.summaries.diagnostics import diagnose

# Work is in the sampler's nominal nanoseconds, over all chains.
_FIRST_WORK = 2e9
_POLISH_WORK = 4e9  # until here, sampling goes on past the verdict to R-hat 1.01 and 400 draws
_LEAST_BUDGET, _BUDGET_PER_CELL, _MOST_BUDGET = 4e9, 5e6, 1.8e11
_MOST_DRAWS = 32_000


def sample_mixture(
    mixture: Mixture,
    settings: dict[str, Any],
    draws: int | None,
    progressbar: bool = False,
    budget: float | None = None,
) -> Fit:
    """Take `draws` a chain or, if None, half as many again each time until the verdict passes."""
    run = Run(mixture, **settings)
    if draws is not None:
        return Fit.from_draws(mixture, run.sample(draws, progressbar), run)
    if budget is None:
        budget = min(_LEAST_BUDGET + _BUDGET_PER_CELL * mixture.table.values.size, _MOST_BUDGET)
    with progress_bar(progressbar, f"Sampling {mixture.family.name}") as progress:
        run.advance(0)
        draws = int(np.clip(min(_FIRST_WORK, budget) / run.draw_work, 100, 500))
        most = max(draws, min(_MOST_DRAWS, int(budget / run.draw_work)))
        run.advance(draws, progress)
        while not run.interrupted and draws < most and not _settled(run, draws):
            draws = min(most, draws * 3 // 2)
            run.advance(draws, progress)
    return Fit.from_draws(mixture, make_idata(run.groups(draws)), run)


def _settled(run: Run, draws: int) -> bool:
    strict = {"max_rhat": 1.01, "min_ess": 400} if draws * run.draw_work < _POLISH_WORK else {}
    return diagnose(run.groups(draws, components=False), **strict).converged
