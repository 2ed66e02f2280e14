import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

from parsimix.summaries.diagnostics import diagnose

LEAD = ("chain", "draw")


def trace(chains=4, draws=500, stats=None, **variables):
    rng = np.random.default_rng(0)
    shape = (chains, draws)
    posterior = {"K": (LEAD, 3 + rng.poisson(0.5, shape)), "entropy": (LEAD, rng.random(shape))}
    for name, value in variables.items():
        posterior[name] = value if isinstance(value, tuple) else (LEAD, value + np.zeros(shape))
    stats = {"total_log_likelihood": rng.normal(size=shape)} | (stats or {})
    stats = xr.Dataset({name: (LEAD, value) for name, value in stats.items()})
    return {"posterior": xr.Dataset(posterior), "sample_stats": stats}


def test_mixing_chains_pass_with_the_figures_of_arviz():
    groups = trace()
    verdict = diagnose(groups)
    assert verdict.converged and verdict.advice.startswith("Converged")
    entropy = groups["posterior"]["entropy"].values
    assert verdict.table.loc["entropy", "r_hat"] == pytest.approx(float(az.rhat(entropy)))
    assert verdict.table.loc["entropy", "ess"] == pytest.approx(float(az.ess(entropy)))


@pytest.mark.filterwarnings("error")
def test_a_constant_k_passes():
    last_digits = 1e-16 * np.arange(4)[:, None]
    verdict = diagnose(trace(K=3, entropy=0.7 + last_digits))
    assert verdict.converged
    assert verdict.table["steady"].tolist() == [True, True, False]


def test_a_k_that_rarely_moves_passes():
    k = np.full((4, 500), 3)
    k[1, 100:145] = 4
    assert az.ess(k) < 100
    assert diagnose(trace(K=k, entropy=np.log(k))).converged


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("stuck_at", [[3, 3, 3, 4], [2, 2, 3, 3], [1, 2, 3, 4]])
def test_chains_stuck_at_different_k_fail(stuck_at):
    verdict = diagnose(trace(K=np.array(stuck_at)[:, None]))
    assert not verdict.converged
    assert "differ in K" in verdict.advice


def test_a_slow_hyperparameter_fails_and_is_named():
    slow = lfilter([1], [1, -0.99], np.random.default_rng(1).normal(size=(4, 500)))
    verdict = diagnose(trace(my_alpha=slow))
    assert not verdict.converged
    assert "my_alpha" in verdict.advice and "extend" in verdict.advice


def test_one_stuck_element_of_an_array_fails():
    spread = np.random.default_rng(1).normal(size=(4, 500, 200))
    assert diagnose(trace(spread=((*LEAD, "data_column"), spread))).converged
    spread[0, :, 77] += 2
    assert not diagnose(trace(spread=((*LEAD, "data_column"), spread))).converged


def test_variables_that_switch_labels_are_ignored():
    stuck = np.arange(4.0)[:, None, None] + np.zeros((4, 500, 2))
    names = {"weights": "component", "sticks": "stick", "rotation": "axis"}
    assert diagnose(trace(**{name: ((*LEAD, dim), stuck) for name, dim in names.items()})).converged


def test_different_partitions_with_equal_k_and_entropy_fail():
    across, along = np.arange(100) % 2, np.arange(100) // 50

    def labels(*chains):
        return (*LEAD, "row"), np.repeat(np.array(chains)[:, None], 500, axis=1)

    assert diagnose(trace(labels=labels(along, 1 - along, along, along))).converged
    verdict = diagnose(trace(labels=labels(along, along, along, across)))
    assert not verdict.converged
    assert "different partitions" in verdict.advice


def test_chains_that_alternate_between_partitions_pass_on_few_thinned_draws():
    modes = np.array([np.arange(100) % 2, np.arange(100) // 50])
    alarms = 0
    for seed in range(40):
        labels = modes[np.random.default_rng(seed).integers(2, size=(4, 10))]
        thinned = xr.Dataset({"labels": ((*LEAD, "row"), labels)})
        alarms += not diagnose(trace(draws=100) | {"thinned": thinned}, 1.1).converged
    assert alarms <= 1


def grouped(cluster_of, n_clusters):
    """Two chains halve the first of two groups of rows, each in its own way."""
    rows = np.arange(100)
    tilings = np.where(rows < 50, [rows % 2, rows // 25, rows * 0, rows * 0], 2)
    groups = trace(
        K=np.array([[3], [3], [2], [2]]),
        n_clusters=n_clusters,
        labels=((*LEAD, "row"), np.repeat(tilings[:, None], 500, axis=1)),
        cluster_of=((*LEAD, "component"), np.broadcast_to(cluster_of, (4, 500, 3))),
    )
    return {"posterior": groups["posterior"].assign_coords(draw=np.arange(500))}


def test_clusters_can_converge_where_their_components_do_not():
    verdict = diagnose(grouped([0, 0, 2], 2))
    assert verdict.converged and not verdict.components_converged
    assert "K and the hyperparameters cannot be trusted" in verdict.advice
    assert verdict.table.index[verdict.table.decides].tolist() == ["n_clusters", "partition"]


def test_clusters_fail_on_their_number_or_on_their_rows():
    assert "n_clusters" in diagnose(grouped([0, 0, 2], np.array([[3], [2], [2], [2]]))).advice
    assert "different partitions" in diagnose(grouped([0, 1, 2], 2)).advice


def test_chains_that_cross_too_seldom_to_weigh_two_partitions_fail():
    modes = np.array([np.arange(100) % 2, np.arange(100) // 50])
    visits = (np.arange(500) + 60 * np.arange(4)[:, None]) // 125 % 2
    verdict = diagnose(trace(labels=((*LEAD, "row"), modes[visits])))
    assert verdict.disagreement == 0 and not verdict.converged and "partition" in verdict.advice


def test_a_truncation_that_binds_fails():
    truncated = np.zeros((4, 500), bool)
    truncated[2, 7] = True
    verdict = diagnose(trace(stats={"truncated": truncated}))
    assert not verdict.converged
    assert "truncation" in verdict.advice


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draws", [1, 3, 15])
def test_few_draws_fail(draws):
    assert not diagnose(trace(draws=draws, K=3)).converged


def test_one_chain_is_judged_by_its_halves():
    assert "One chain" in diagnose(trace(chains=1)).advice
    assert diagnose(trace(chains=1)).converged
    assert not diagnose(trace(chains=1, entropy=np.linspace(0, 1, 500))).converged
