"""Ctrl-C returns the draws so far, wherever it falls, and no kernel outlasts it."""

import _thread
import itertools
import threading

import numpy as np
import pytest

import parsimix as px
from parsimix.models.mixture import specify
from parsimix.samplers.bridge import Bridge
from parsimix.samplers.chain import Chain
from parsimix.samplers.iteration import Moves
from parsimix.samplers.rows import Rows
from parsimix.samplers.run import Run
from parsimix.samplers.warmup import warm_up
from parsimix.selection import ranking, stopping

DATA = px.datasets.faithful()
QUIET = {"random_seed": 0, "progressbar": False}


@pytest.fixture
def interrupt(monkeypatch):
    """Press Ctrl-C, once, as a function is called for the given time."""

    def arrange(owner, name, call):
        function, calls = getattr(owner, name), itertools.count(1)

        def interrupting(*arguments, **options):
            if next(calls) == call:
                _thread.interrupt_main()
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, interrupting)

    return arrange


def count_draws(fit):
    return fit.idata["posterior"].sizes["draw"]


@pytest.mark.parametrize("cores", [1, 2])
def test_while_sampling(cores, interrupt):
    interrupt(Chain, "snapshot", 2500)
    fit = px.fit(DATA, "VVV", draws=100_000, cores=cores, **QUIET)
    assert fit.interrupted and "when interrupted" in repr(fit) and len(fit.labels) == 272
    assert 100 < count_draws(fit) < 100_000
    assert count_draws(fit.extend(5)) == count_draws(fit) + 5


@pytest.mark.parametrize("owner, name", [(stopping, "diagnose"), (Run, "groups")])
def test_while_convergence_is_checked(owner, name, interrupt, monkeypatch):
    monkeypatch.setattr(stopping, "_FIRST_WORK", 1e12)  # so the first check is at the latest
    interrupt(owner, name, 1)
    fit = px.fit(DATA, "VVV", **QUIET)
    assert fit.interrupted and count_draws(fit) == 500


def test_while_the_trace_is_built(interrupt):
    interrupt(Run, "groups", 1)
    assert count_draws(px.fit(DATA, "VVV", draws=50, **QUIET)) == 50


def test_while_extending_a_thinned_fit(interrupt, monkeypatch):
    monkeypatch.setattr("parsimix.samplers.trace.COMPONENT_BYTES", 1)
    fit = px.fit(DATA, "VVV", draws=50, **QUIET)
    interrupt(Chain, "snapshot", 1500)
    longer = fit.extend(100_000)
    assert longer.interrupted and count_draws(longer) > count_draws(fit) == 50
    assert longer.n_clusters >= 2


def test_before_any_draw(interrupt):
    interrupt(Chain, "advance", 1)
    with pytest.raises(KeyboardInterrupt):
        px.fit(DATA, "VVV", tune=10**8, **QUIET)


def test_while_the_family_is_chosen(interrupt):
    interrupt(Chain, "group", 20)
    with pytest.raises(KeyboardInterrupt):
        px.fit(DATA, **QUIET)


def test_while_the_evidence_is_estimated(interrupt):
    fit = px.fit(DATA, "VVV", draws=10, **QUIET)
    interrupt(Bridge, "cross", 1)
    with pytest.raises(KeyboardInterrupt):
        fit.log_evidence(draws=10**5)


def test_compare_keeps_the_finished_fits(interrupt):
    interrupt(ranking, "sample_groups", 3)
    with pytest.warns(match="2 of the 4 fits"):
        table = px.compare(DATA, ["EEE", "VVI", "EII", "VVV"], draws=30, **QUIET)
    assert set(table.fits) == {"EEE", "VVI"}


def test_sensitivity_and_the_estimator_stop(interrupt):
    interrupt(Run, "groups", 2)
    with pytest.warns(match="2 of the 4 fits"):
        assert len(px.sensitivity(DATA, family="VVV", draws=30, **QUIET)) == 2
    interrupt(Run, "groups", 1)
    estimator = px.ParsimixMixture("VVV", draws=30)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(DATA)
    assert count_draws(estimator.result_) == 30


def warm_chain(family="VVV"):
    mixture = specify(DATA, family)
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    warm_up(chain, 0)
    return chain


@pytest.mark.parametrize(
    "moves, iterations",
    [
        (Moves(split_merges=10**12, split_period=1), 1),
        (Moves(births=10**12), 1),
        (Moves(reallocations=1e12), 1),
        (Moves(collapsed_rows=10**12), 1),
        (Moves(blocked_sweep=True, cell_period=1), 10**12),
    ],
)
def test_a_kernel_that_would_run_for_days_is_halted(moves, iterations):
    chain = warm_chain()
    chain.follow(moves)
    chain.schedule = chain.schedule._replace(work=1e12)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        chain.advance(iterations)


@pytest.mark.parametrize("spoilt", [np.nan, np.inf, 1e300])
@pytest.mark.parametrize("family", ["VVV", "VEI", "EVE", "VEV", "EVV"])
def test_a_state_that_is_not_finite_ends_in_an_error(family, spoilt):
    chain = warm_chain(family)
    chain.follow(Moves(split_merges=4, split_period=1, births=4, blocked_sweep=True, cell_period=1))
    chain.sampler.moves.collapsed_rows = 272 * chain.mixture.family.conjugate
    chain.component.prior.mean[0] = spoilt
    with pytest.raises(FloatingPointError, match="overflowed"):
        chain.advance(50)
