"""Short runs of the successive-conditional simulator of Geweke (2004), each from a prior draw.

A run alternates between the chain's own moves and fresh data drawn given its state. If every move
is exact, it ends at a prior draw too. Runs are independent, so the test needs no mixing, which
vague priors would deny it (Gandy and Scott 2020).
"""

from collections.abc import Callable, Mapping

import numpy as np

from parsimix.models.mixture import Mixture
from parsimix.numerics.band import from_band
from parsimix.numerics.tiles import to_tiles
from parsimix.samplers import engine, export
from parsimix.samplers.birth_proposals import tune_pair_births
from parsimix.samplers.chain import Chain
from parsimix.samplers.components.low_rank.export import present_gaussians
from parsimix.samplers.hyperpriors import StandaloneHyperpriors
from parsimix.samplers.iteration import Moves
from parsimix.samplers.observations import Intervals
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import restore, warm_up

RUN_LENGTH = 5  # long enough for a fault to drift, short enough to leave many runs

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
    allowed, everything = chain.costs(rows.n), Moves(split_period=1, births=4, blocked_sweep=True)
    everything.split_merges, everything.reallocations = 2 * allowed.splits, allowed.splits
    everything.collapsed_rows = rows.n * allowed.conjugate
    everything.cell_period = recorder is not None
    if allowed.exact_tiles:  # a mass of 1.6 parts clusters of a few rows evenly
        everything.light_sweeps, everything.light_mass, everything.pair_births = 1, 1.6, 2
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
                values = _new_data(chain)
            _set_data(chain, values, recorder)
            if priors:
                point = priors.update(point, [chain], rng)
            chain.advance(2)  # the second iteration mirrors what the first drew
        ends.append(chain.snapshot(others=priors.named_values(point) if priors else None))
        data.append(rows.in_data_units(chain.data))
    return export.everything(rows, ends, n_slots, rng) | {"x": np.array(data)}


def _new_data(chain: Chain) -> np.ndarray:
    """Means are drawn afresh with the rows, since the two would otherwise pin each other."""
    g, labels, d = chain.component, chain.clusters.labels[: chain.rows.n], chain.rows.d
    if g.family.low_rank:
        centred = present_gaussians(g, chain.n_clusters)._replace(
            means=np.zeros((chain.n_clusters, d))
        )
        means = centred.sample(np.arange(chain.n_clusters), chain.rng) / g.prior.kappa**0.5
        return g.prior.mean + means[labels] + centred.sample(labels, chain.rng)
    noise = chain.rng.standard_normal((chain.n_clusters, d, 1))[labels] / g.prior.kappa**0.5
    noise, roots = noise + chain.rng.standard_normal(noise.shape), g.roots[labels]
    gaps = noise / roots if g.family.diagonal else np.linalg.solve(from_band(roots), noise)
    return g.prior.mean + gaps[..., 0]


def _set_data(chain: Chain, values: np.ndarray, recorder: Recorder | None) -> None:
    chain.data.values = to_tiles(values)
    if recorder:
        lower, upper = map(np.ascontiguousarray, recorder(values))
        chain.sampler.observation = Intervals(lower=lower, upper=upper)
    chain.run(engine.RECOUNT)
