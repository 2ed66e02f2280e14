"""One iteration of the sampler, and the single compiled door to all the kernels.

Python enters through `run` alone, so one cached compilation serves every family and prior.
"""

import sys
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit
from numba.core import event
from numpy.random import Generator

from parsimix.models.components.families import FAMILIES
from parsimix.numerics import band
from parsimix.numerics.compiler import OPTIONS, by_reference, kernel
from parsimix.numerics.lanes import TILE
from parsimix.samplers.clusters import group_members
from parsimix.samplers.components.gaussian.evidence import log_weight
from parsimix.samplers.components.gaussian.parameters import assemble_root
from parsimix.samplers.components.gaussian.shared import draw_parameters, refresh
from parsimix.samplers.moves import blocked
from parsimix.samplers.moves.births import birth_or_death, pair_birth_or_death, score_pairs
from parsimix.samplers.moves.cells import draw_cells
from parsimix.samplers.moves.collapsed import collapsed_sweep
from parsimix.samplers.moves.light_clusters import sweep_guests
from parsimix.samplers.moves.split_merge import split_or_merge
from parsimix.samplers.moves.tallies import mend, recount
from parsimix.samplers.scores import log_density_given_prior, measure
from parsimix.samplers.state import State, new_state, to_tiles

RECOUNT = 1  # statistics from the labels
ADOPT = 2  # first values for the parameters that do not integrate out
ITERATE = 3
HELP = 4  # with the blocked sweep of another thread
LOG_PRIOR = 5  # return the density of data and state as a function of the hyperparameters
SCORE_PAIRS = 6
DRAW_CELLS = 7  # given means and parts of covariances that Python has set

_RECOUNT_EVERY = 128


@kernel
def _move(s: State, rng: Generator) -> None:
    """The first half of an iteration: everything but the blocked sweep, which it sets up."""
    now = s.now
    now.iteration += 1
    if now.iteration % _RECOUNT_EVERY == 0:
        recount(s)
    if now.collapsed_rows:
        collapsed_sweep(s, rng)
    mend(s)
    if now.split_period and now.iteration % now.split_period == 0:
        group_members(s)
        for _ in range(now.split_merges):
            if now.halted:
                return
            split_or_merge(s, rng)
    draw_parameters(s, rng)
    if now.cell_period and now.iteration % now.cell_period == 0:
        draw_cells(s, rng)
        recount(s)
    for _ in range(now.births):
        if now.halted:
            return
        birth_or_death(s, rng)
    for _ in range(now.pair_births if len(s.pairs) else 0):
        if now.halted:
            return
        pair_birth_or_death(s, rng)
    mend(s)
    if now.blocked_sweeps:
        blocked.begin_sweep(s, rng)


def _door(sources_digest: int) -> Any:
    """numba's cache watches this file and the closure; the digest makes it watch every kernel."""

    @njit(cache=True, nogil=True, **OPTIONS)
    def run(state: State, rng: Generator, task: int, start: int, stop: int) -> float:
        """Do a task. ITERATE counts half iterations from `start` to `stop`; a draw ends at 0."""
        assert sources_digest
        s = by_reference(state)
        if task == HELP:
            blocked.help_sweeps(s)
            return 0.0
        if task == RECOUNT:
            recount(s)
            return 0.0
        refresh(s)
        if task == LOG_PRIOR:
            return log_density_given_prior(s)
        if task == SCORE_PAIRS:
            score_pairs(s, rng)
        if task == ADOPT:
            for k in range(s.now.K):
                log_weight(s, rng, k, True)
        if task == DRAW_CELLS:
            for k in range(s.now.K):
                assemble_root(s, k)
            draw_cells(s, rng)
        for half in range(start, stop):
            if s.now.halted:
                break
            if half % 2 == 0:
                s.now.measuring = half == -2
                _move(s, rng)
            elif s.now.blocked_sweeps:
                blocked.draw_labels(s)
                blocked.end_sweep(s)
                mend(s)
                sweep_guests(s, rng)
            if half == -1:
                measure(s, rng)
        return 0.0

    return run


_SOURCES = b"".join(
    path.read_bytes()
    for path in sorted(
        [*Path(__file__).parent.rglob("*.py"), *Path(band.__file__).parent.glob("*.py")]
    )
)
run = _door(zlib.crc32(_SOURCES) + TILE)


class _Announce(event.Listener):
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is run:
            print(
                "Compiling parsimix's sampler. This happens once, and takes about half a minute.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, compilation: Any) -> None:
        pass


@cache
def load() -> None:
    """Load the compiled sampler from disk, or compile it and say so."""
    no_bounds = np.zeros((0, 1))
    state = new_state(FAMILIES["VVV"], to_tiles(np.zeros((1, 1))), no_bounds, no_bounds, 1)
    with event.install_listener("numba:compile", _Announce()):
        run(state, np.random.default_rng(0), RECOUNT, 0, 0)
