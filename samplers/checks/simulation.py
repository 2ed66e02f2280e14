"""Short runs of the successive-conditional simulator of Geweke (2004), each from a prior draw.

A run alternates between the chain's own moves and fresh data drawn given its state. If every move
is exact, it ends at a prior draw too. Runs are independent, so the test needs no mixing, which
vague priors would deny it (Gandy and Scott 2020).
"""

from collections.abc import Callable, Mapping

import numpy as np

from parsimix.models.mixture import Mixture
from parsimix.samplers import engine, export
from parsimix.samplers.chain import Chain
from parsimix.samplers.hyperpriors import StandaloneHyperpriors
from parsimix.samplers.moves.birth_proposals import aim_pair_births
from parsimix.samplers.restore import restore
from parsimix.samplers.rows import Rows
from parsimix.samplers.schedule import Moves, sweeps_guests
from parsimix.samplers.state import from_band, to_tiles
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
    engine.load()
    chain = Chain(priors.start(priors.initial_point)[0] if priors else mixture, rows, rng, n_slots)
    warm_up(chain, 0)
    everything = Moves(rows.n * mixture.family.conjugate, 2, 1, 4, 1, int(recorder is not None))
    if sweeps_guests(mixture.family):
        everything = everything._replace(guest_sweeps=1, log_guest_mass=0.5, pair_births=2)
        aim_pair_births(chain)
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
            _set_data(chain, _new_data(chain) if step else values, recorder)
            if priors:
                point = priors.update(point, [chain], rng)
            chain.advance(2)  # the second iteration mirrors what the first drew
        ends.append(chain.snapshot(others=priors.named_values(point) if priors else None))
        data.append(rows.in_data_units(chain.state.tiles))
    return export.everything(rows, ends, n_slots, rng) | {"x": np.array(data)}


def _new_data(chain: Chain) -> np.ndarray:
    state, n, d = chain.state, chain.rows.n, chain.rows.d
    labels = state.labels[:n]
    # Means are drawn afresh with the rows, since the two would otherwise pin each other.
    noise = chain.rng.standard_normal((chain.n_clusters, d, 1))[labels] / state.now.kappa**0.5
    noise += chain.rng.standard_normal((n, d, 1))
    roots = state.root[labels]
    gaps = noise / roots if chain.family.diagonal else np.linalg.solve(from_band(roots), noise)
    return state.prior_mean + gaps[..., 0]


def _set_data(chain: Chain, values: np.ndarray, recorder: Recorder | None) -> None:
    chain.state = chain.state._replace(tiles=to_tiles(values))
    if recorder:
        lower, upper = map(np.ascontiguousarray, recorder(values))
        chain.state = chain.state._replace(lower=lower, upper=upper)
    chain.run(engine.RECOUNT)
