"""Where a chain enters compiled code. One entry for all its tasks compiles each kernel once."""

import sys
from typing import Any

from numba.core import event
from numpy.random import Generator

from parsimix.numerics import Struct, entry
from parsimix.samplers.components import kinds  # noqa: F401  (`entry` digests their kernels)
from parsimix.samplers.iteration import Sampler
from parsimix.samplers.moves.parameters import draw_masses

DRAW = 0  # `iterations` of every move, and the scores
HELP = 1  # with the blocked sweeps of another thread's draw
RECOUNT = 2  # statistics from the labels
PROPOSE = 3  # first values for the parameters that do not integrate out
ASSIGN = 4  # labels for rows that have none
DRAW_CELLS = 5  # given parameters that Python has set
SCORE_PAIRS = 6  # for `birth_proposals`
LOG_JOINT = 7  # of the rows and of all that does not integrate out, given the hyperparameters
BRIDGE, GROW, SHRINK = 8, 9, 10  # for `bridge`: the draws at one stage, and the steps to the next
# For `coupled`: reversible `iterations`, collapsed or given the parameters; blocked sweeps alone;
# latent cells with the labels of rows that miss some; and the scores.
COLLAPSED, CONDITIONAL, SWEEP, DRAW_INCOMPLETE, SCORE = 11, 12, 13, 14, 15


class Stream(Struct):
    """A generator, unpacked once. As an argument it would take longer than a small iteration."""

    rng: Generator


@entry
def run(sampler: Sampler, stream: Stream, task: int, iterations: int) -> float:
    clusters, rng, total = sampler.clusters, stream.rng, 0.0
    if task == HELP:
        sampler.blocked_sweep.help(clusters, sampler.densities)
        return total
    clusters.component.refresh()
    if task >= CONDITIONAL:  # a refused proposal leaves the rates of another partition
        whole: Any = clusters.component
        whole.discrete.update(rng, clusters, task == SCORE)
    if task == DRAW:
        sampler.draw(rng, iterations)
    elif task == RECOUNT:
        clusters.recount()
    elif task == PROPOSE:
        for k in range(clusters.K):
            clusters.component.propose(rng, k, True)
    elif task == ASSIGN:
        sampler.blocked_sweep.assign(clusters, sampler.densities)
    elif task == DRAW_CELLS:
        sampler.latent_cells.run(clusters, rng, sampler.observation, False, 0)
    elif task == SCORE_PAIRS:
        sampler.pair_births.score(clusters, rng, sampler.densities)
    elif task == LOG_JOINT:
        total = clusters.component.log_shared_prior()
        for k in range(clusters.K):
            total += clusters.component.log_evidence(k)
    elif task == BRIDGE:
        sampler.weigh_neighbours(rng, iterations)
    elif task == GROW:
        sampler.admission.grow(clusters, rng, sampler.observation, True)
    elif task == SHRINK:
        sampler.admission.shrink(clusters, rng, sampler.observation, True)
    elif task in (COLLAPSED, CONDITIONAL):
        for _ in range(iterations):
            sampler.iterate_reversibly(rng, task == COLLAPSED)
    elif task == SWEEP:
        for _ in range(iterations):
            sampler.sweep(rng)
    elif task == DRAW_INCOMPLETE:
        draw_masses(clusters, rng)
        sampler.latent_cells.run(clusters, rng, sampler.observation, True, 0)
    elif task == SCORE:
        sampler.score(rng)
    return total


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


def load(sampler: Sampler, stream: Stream) -> None:
    """Load the machine code from disk, or compile it and say so. `sampler` has no clusters yet."""
    with event.install_listener("numba:compile", _Announce()):
        run(sampler, stream, PROPOSE, 0)
