"""The coupled chain, under the default priors, against the plain sampler's draws with weights.

Enumeration holds the plain sampler. Weighing its draws by the further terms gives the target.
"""

import numpy as np
import pytest
from coupled import X, Y, assert_mean, batch_means, of_row
from enumeration import LARGEST_Z, events
from scipy import stats

import parsimix as px
from parsimix.models.components.covariances import assemble, part_dims
from parsimix.models.mixture import specify
from parsimix.numerics.band import from_band
from parsimix.numerics.stacks import roots_of
from parsimix.samplers import engine, export
from parsimix.samplers.chain import Chain
from parsimix.samplers.components.gaussian import reversible
from parsimix.samplers.coupled.chain import CoupledChain
from parsimix.samplers.coupled.target import Target
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up

SLOTS = 7
FIRST, SECOND = np.triu_indices(SLOTS, 1)


def log_terms(values, family):
    """Of all slots' means and covariances, and of K."""
    means, spreads = values["means"], assemble(np, family, values, SLOTS, 2)
    variances = spreads[..., 0] if family.diagonal else spreads[..., 0, 0]
    squares = ((means[..., FIRST, :] - means[..., SECOND, :]) ** 2).sum(axis=-1)
    occupied = (values["labels"][..., None] == np.arange(SLOTS)).any(axis=-2)
    penalty = 0.3 * np.exp(-squares).sum(axis=-1) + (1 / (1 + 4 * variances)).mean(axis=-1)
    return 0.3 * occupied.sum(axis=-1) - 1.5 * penalty


def log_outcomes(labels):
    """Of Y, when each cluster has a standard normal effect."""
    total = (labels[:, :, None] == labels[:, None]) + np.eye(6)
    return -0.5 * (np.linalg.solve(total, Y) @ Y + np.linalg.slogdet(total)[1])


def warm_chain(mixture, seed):
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(seed), SLOTS)
    warm_up(chain, 0)
    return chain


def plain_draws(mixture, count):
    chain, draws = warm_chain(mixture, 1), []
    for _ in range(count):
        chain.advance(3)
        draws.append(chain.snapshot())
    return export.everything(chain.rows, draws, SLOTS, chain.rng)


def coupled_draws(mixture, count, terms, offered=SLOTS):
    chain, family, found = warm_chain(mixture, 2), mixture.family, []
    sampler, rng, effects = CoupledChain(chain, SLOTS), chain.rng, np.zeros(SLOTS)
    sampler.offered, sampler.tilt = offered, 0.3
    target = Target(lambda slots: -0.5 * (Y[:, None] - effects[slots]) ** 2)
    if terms:
        reads = {"labels", "means", *part_dims(family)}
        target = target._replace(log_terms=lambda values: log_terms(values, family), reads=reads)
    for _ in range(count):
        sampler.advance(target)
        draw, _ = sampler.snapshot()
        found.append(export.everything(chain.rows, [draw], SLOTS, rng))
        labels = found[-1]["labels"][0]
        precisions = 1 + np.bincount(labels, minlength=SLOTS)
        effects[:] = rng.normal(np.bincount(labels, Y, SLOTS) / precisions, precisions**-0.5)
    return {name: np.concatenate([each[name] for each in found]) for name in found[0]}


def statistics(draws, family):
    """Bounded or logarithmic, since these priors have heavy tails."""
    spreads = assemble(np, family, draws, SLOTS, 2).reshape(*draws["means"].shape[:2], -1)
    draws = draws | {
        "first": np.log(spreads[..., 0]),
        "last": np.tanh(spreads[..., 1] / spreads[..., 0]),
    }
    learned = [np.log(draws[name]) for name in ("alpha", "kappa", "excess_dof") if name in draws]
    empty = draws["sizes"] == 0
    of_empties = (draws["first"], np.tanh(abs(draws["means"][..., 0]) / 2))
    return np.column_stack(
        [
            events(draws["labels"]),
            *learned,
            np.log(draws["spread"]).reshape(len(empty), -1).mean(axis=1),
            *(of_row(draws, name) for name in ("first", "last")),
            np.tanh(of_row(draws, "means")),
            np.tanh((of_row(draws, "means") - X[0]) ** 2),
            *((each * empty).sum(axis=1) / empty.sum(axis=1) for each in of_empties),
        ]
    )


def assert_exact(mixture, count, terms=True, **options):
    family, plain = mixture.family, plain_draws(mixture, 5 * count)
    log_weights = log_outcomes(plain["labels"]) + (log_terms(plain, family) if terms else 0)
    expected = batch_means(statistics(plain, family), np.exp(log_weights - log_weights.max()))
    assert_mean(statistics(coupled_draws(mixture, count, terms, **options), family), *expected)


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    """Six rows forget their partition at once, and a long run would hide a move's faults."""
    monkeypatch.setattr(CoupledChain, "_iterations", lambda self, work: 1)


@pytest.mark.slow
@pytest.mark.parametrize("family", px.families.index)
def test_every_family_with_outcomes_and_terms(family):
    assert_exact(specify(X, family, resolution=0), 1600)


ALONE = {
    "walk": lambda c: [(1, c.move_shared, 0)] * 4,
    "carried": lambda c: [(1, c.move_shared, 2)] * 2,
    "held": lambda c: [(1, c.move_shared, 1, True)] * 4,
    "nudges": lambda c: [(1, c.nudge_means), (1, c.nudge_covariances), (0.2, c.move_shared, 6)],
    "conditional": lambda c: [
        (1, c.move_partition, engine.CONDITIONAL, 1),
        (0.5, c.move_shared, 6),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "move, family",
    [("walk", "VVV"), ("carried", "EVV"), ("held", "VEE"), ("held", "VVV"), ("nudges", "VVV"),
     ("conditional", "VVI")],
)  # fmt: skip
def test_each_move_with_little_else(move, family, monkeypatch):
    """Fresh draws come only as often as it takes to reach every state."""

    def moves(chain):
        return [*ALONE[move](chain), (0.3, chain.redraw_slots)]

    monkeypatch.setattr(CoupledChain, "_moves", moves)
    partition = None if move == "conditional" else px.FiniteMixture(1)
    assert_exact(specify(X, family, partition, resolution=0), 3200)


@pytest.mark.slow
def test_more_clusters_than_slots_on_offer():
    assert_exact(specify(X, "VVI", resolution=0), 6000, terms=False, offered=2)


@pytest.mark.slow
@pytest.mark.parametrize("terms", [False, True])
def test_missing_and_rounded_cells(terms):
    x = np.where(X[2, 1] == X, np.nan, X)
    assert_exact(specify(x, "VVV", resolution=[0.8, 0]), 2400, terms)


@pytest.mark.slow
@pytest.mark.parametrize("old, new", [(4.0, 9.0), (9.0, 4.0)])
def test_a_carried_matrix_follows_the_new_prior(old, new):
    chain, rng = warm_chain(specify(X, "VVV", resolution=0), 0), np.random.default_rng(0)
    g, before, found = chain.component, np.diag([2.0, 0.5]), []
    g.prior.dof, g.prior.scale[:, 0] = new, [3.0, 7.0]
    for root in roots_of(stats.invwishart(old, before).rvs(2000, rng)):
        g.matrix_roots[0] = root
        reversible._carry_matrix(g, rng, 0, old, roots_of(before[None])[0])
        found.append(from_band(g.matrix_roots[0]))
    precisions = np.mean([root.T @ root for root in found], axis=0) * np.sqrt(
        np.outer([3, 7], [3, 7])
    )
    assert abs(precisions - new * np.eye(2)).max() < LARGEST_Z * np.sqrt(2 * new / 2000)
