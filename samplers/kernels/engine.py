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

from parsimix.models.families import FAMILIES
from parsimix.samplers.kernels import blocked, clusters
from parsimix.samplers.kernels.births import birth_or_death
from parsimix.samplers.kernels.cells import draw_cells
from parsimix.samplers.kernels.collapsed import collapsed_sweep
from parsimix.samplers.kernels.compiler import OPTIONS, by_reference
from parsimix.samplers.kernels.evidence import log_weight
from parsimix.samplers.kernels.lanes import TILE
from parsimix.samplers.kernels.measures import log_density_given_prior, measure
from parsimix.samplers.kernels.shared import draw_parameters, refresh
from parsimix.samplers.kernels.split_merge import split_or_merge
from parsimix.samplers.kernels.state import State, new_state, to_tiles

# Tasks, combined as bits and done in this order.
RECOUNT = 1  # statistics from the labels
ADOPT = 2  # first values for the parameters that do not integrate out
MOVE = 4  # every move but the blocked sweep
DRAW_LABELS = 8  # the part of the blocked sweep that threads can share
APPLY_LABELS = 16
MEASURING = 32  # have the last iteration gather what MEASURE totals; implied by MEASURE
MEASURE = 64
LOG_PRIOR = 128  # return the density of data and state as a function of the hyperparameters
ITERATE = MOVE | DRAW_LABELS | APPLY_LABELS

_RECOUNT_EVERY = 128


def _door(sources_digest: int) -> Any:
    """numba's cache watches this file and the closure; the digest makes it watch every kernel."""

    @njit(cache=True, nogil=True, **OPTIONS)
    def run(state: State, rng: Generator, tasks: int, repeats: int, part: int, parts: int) -> float:
        """Do `tasks`, `repeats` times; a thread draws the labels of its `part` of the rows."""
        assert sources_digest
        s = by_reference(state)
        now = s.now
        if tasks & (ADOPT | MOVE | LOG_PRIOR):
            refresh(s)
        for repeat in range(repeats):
            if tasks & MOVE:
                now.iteration += 1
                now.measuring = repeat == repeats - 1 and tasks & (MEASURING | MEASURE) > 0
            if tasks & RECOUNT or (tasks & MOVE and now.iteration % _RECOUNT_EVERY == 0):
                clusters.recount(s)
            if tasks & ADOPT:
                for k in range(now.K):
                    log_weight(s, rng, k, True)
            if tasks & MOVE:
                if now.collapsed_rows:
                    collapsed_sweep(s, rng)
                if now.split_period and now.iteration % now.split_period == 0:
                    clusters.group_members(s)
                    for _ in range(now.split_merges):
                        split_or_merge(s, rng)
                draw_parameters(s, rng)
                if now.cell_period and now.iteration % now.cell_period == 0:
                    draw_cells(s, rng)
                    clusters.recount(s)
                for _ in range(now.births):
                    birth_or_death(s, rng)
                blocked.begin_sweep(s, rng)
            if tasks & DRAW_LABELS and now.blocked_sweeps:
                tiles = (now.n + TILE - 1) // TILE
                blocked.draw_labels(s, tiles * part // parts, tiles * (part + 1) // parts, part)
            if tasks & APPLY_LABELS and now.blocked_sweeps:
                blocked.end_sweep(s)
        if tasks & MEASURE:
            measure(s, rng)
        return log_density_given_prior(s) if tasks & LOG_PRIOR else 0.0

    return run


_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
run = _door(zlib.crc32(_SOURCES) + 1)


class _Announce(event.Listener):
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"] is run:
            print(
                "Compiling parsimix's sampler. This happens once, and takes up to a minute.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, compilation: Any) -> None:
        pass


@cache
def load() -> None:
    """Load the compiled sampler from disk, or compile it and say so."""
    no_bounds = np.zeros((0, 1))
    state = new_state(FAMILIES["VVV"], to_tiles(np.zeros((1, 1))), no_bounds, no_bounds, 1, 1)
    with event.install_listener("numba:compile", _Announce()):
        run(state, np.random.default_rng(0), 0, 0, 0, 1)
