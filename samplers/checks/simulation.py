"""Short runs of the successive-conditional simulator of Geweke (2004), each from a prior draw.

A run alternates between the chain's own moves and fresh data drawn given its state. If every move
is exact, it ends at a prior draw too. Runs are independent, so the test needs no mixing, which
vague priors would deny it (Gandy and Scott 2020).
"""

from collections.abc import Callable, Mapping

import numpy as np

from parsimix.models.mixture import Mixture
from parsimix.numerics.tiles import to_tiles
from parsimix.samplers import engine, export
from parsimix.samplers.birth_proposals import tune_pair_births
from parsimix.samplers.chain import Chain
from parsimix.samplers.components.gaussian.costs import scores_tiles_exactly
from parsimix.samplers.components.gaussian.start import simulate
from parsimix.samplers.hyperpriors import StandaloneHyperpriors
from parsimix.samplers.iteration import Moves
from parsimix.samplers.observations import Intervals
from parsimix.samplers.restore import restore
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up

RUN_LENGTH = 5

# Gives the lower and upper bounds that would be recorded for (n, d) standardised values.
Recorder = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def simulate_jointly(
    mixture: Mixture,
    starts: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    recorder: Recorder | None = None,
    moves: Moves | None = None,
) -> dict[str, np.ndarray]:
    """The model's variables and rows ``x`` at the end of a run from each draw in `starts`.

    By default every move takes part.
    """
    priors = StandaloneHyperpriors(mixture) if mixture.variables else None
    rows, (n_runs, n_slots) = Rows(mixture), starts["weights"].shape
    chain = Chain(priors.start(priors.initial_point)[0] if priors else mixture, rows, rng, n_slots)
    warm_up(chain, 0)
    everything = Moves(split_merges=2, split_period=1, births=4, blocked_sweep=True)
    everything.collapsed_rows, everything.cell_period = (
        rows.n * mixture.family.conjugate,
        bool(recorder),
    )
    if scores_tiles_exactly(mixture.family):
        everything.light_sweeps, everything.pair_births = 1, 2
        everything.light_mass = np.exp(
            0.5
        )  # about as many clusters of a few rows are light as heavy
        tune_pair_births(chain)
    chain.follow(moves or everything)
    ends, data = [], []
    for run in range(n_runs):
        start = {name: values[run] for name, values in starts.items()}
        if priors:
            point = priors.point_at(start)
            chain.set_priors(priors.resolve(point)[1][0])
        restore(chain, start)
        values = rows.standardize(start["x"])
        for step in range(RUN_LENGTH):
            if step:
                values = simulate(chain.component, chain.clusters.labels[: rows.n], rng)
            _set_data(chain, values, recorder)
            if priors:
                point = priors.update(point, [chain], rng)
            chain.advance(2)  # the second iteration mirrors what the first drew
        ends.append(chain.snapshot(others=priors.named_values(point) if priors else None))
        data.append(rows.in_data_units(chain.data))
    return export.everything(rows, ends, n_slots, rng) | {"x": np.array(data)}


def _set_data(chain: Chain, values: np.ndarray, recorder: Recorder | None) -> None:
    chain.data.values = to_tiles(values)
    if recorder:
        lower, upper = map(np.ascontiguousarray, recorder(values))
        chain.sampler.observation = Intervals(lower=lower, upper=upper)
    chain.run(engine.RECOUNT)
