"""The successive-conditional simulator of Geweke (2004).

The chain alternates between its own moves and fresh data drawn given its state. If every move is
exact, the states follow the prior.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from parsimix.models.mixture import Mixture
from parsimix.samplers import export
from parsimix.samplers.aiming import aim_pair_births
from parsimix.samplers.chain import Chain
from parsimix.samplers.hyperpriors import StandaloneHyperpriors
from parsimix.samplers.kernels import engine
from parsimix.samplers.kernels.state import from_band, from_tiles, to_tiles
from parsimix.samplers.rows import Rows
from parsimix.samplers.schedule import Moves, sweeps_guests
from parsimix.samplers.warmup import warm_up

# Gives the lower and upper bounds that would be recorded for (n, d) standardised values.
Recorder = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def simulate_jointly(
    mixture: Mixture,
    n_slots: int,
    n_draws: int,
    rng: np.random.Generator,
    recorder: Recorder | None = None,
    moves: Moves | None = None,
) -> dict[str, np.ndarray]:
    """Draw the model's variables and rows ``x``. By default every move takes part."""
    priors = StandaloneHyperpriors(mixture) if mixture.variables else None
    point = priors.initial_point if priors else {}
    rows = Rows(mixture)
    chain = Chain(priors.start(point)[0] if priors else mixture, rows, rng, n_slots)
    warm_up(chain, 0)
    everything = Moves(rows.n * mixture.family.conjugate, 2, 1, 4, 1, int(recorder is not None))
    if sweeps_guests(mixture.family):
        everything = everything._replace(guest_sweeps=1, log_guest_mass=0.5, pair_births=2)
        aim_pair_births(chain)
    chain.follow(moves or everything)
    draws, data = [], []
    for _ in range(n_draws + n_draws // 20):
        _redraw_data(chain, recorder)
        if priors:
            point = priors.update(point, [chain], rng)
        chain.advance(2)  # the second iteration mirrors what the first drew
        draws.append(chain.snapshot(others=priors.named_values(point) if priors else None))
        data.append(from_tiles(chain.state.tiles, rows.n, rows.d)[rows.position])
    draws = draws[-n_draws:]
    placement, _ = export.place(mixture, draws, rng, n_slots)
    found: dict[str, Any] = export.scalar_variables(mixture, draws)
    found |= export.components(mixture, draws, placement, n_slots, rng)
    found["labels"] = export.labels(rows, draws, placement, n_slots)
    found["x"] = np.array(data[-n_draws:]) * mixture.scale + mixture.center
    return found


def _redraw_data(chain: Chain, recorder: Recorder | None) -> None:
    state, n, d = chain.state, chain.rows.n, chain.rows.d
    labels = state.labels[:n]
    # Means are drawn afresh with the rows, since the two would otherwise pin each other.
    noise = chain.rng.standard_normal((chain.n_clusters, d, 1))[labels] / state.now.kappa**0.5
    noise += chain.rng.standard_normal((n, d, 1))
    roots = state.root[labels]
    gaps = noise / roots if chain.family.diagonal else np.linalg.solve(from_band(roots), noise)
    values = state.prior_mean + gaps[..., 0]
    chain.state = state._replace(tiles=to_tiles(values))
    if recorder:
        lower, upper = map(np.ascontiguousarray, recorder(values))
        chain.state = chain.state._replace(lower=lower, upper=upper)
    chain.run(engine.RECOUNT)
