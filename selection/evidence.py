"""The evidence, or marginal likelihood, as a product of ratios between nested sets of rows."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from parsimix.models.mixture import Mixture
from parsimix.samplers.bridge import ITERATIONS, Bridge, summed
from parsimix.samplers.hyperpriors import StandaloneHyperpriors
from parsimix.samplers.rows import Rows
from parsimix.samplers.threads import count_threads, wait_for

_PASSES = 4  # in each direction: the fewest whose spread gives a usable error
_WORK = 4e9  # nominal nanoseconds for a round of them, which leaves iris an error near 0.3
_ROUNDS, _PRECISE = 6, 0.4  # more rounds follow, if so many can bring the error near this
_FEWEST_DRAWS, _MOST_DRAWS = 4, 2000  # at a stage; the most give a few rows an error near 0.02
_LARGEST_STEP = 0.1  # as a share of the rows so far, however large the data
_BISECTIONS = 40  # which narrow any bracket to rounding


class Estimate(NamedTuple):
    """A log probability and its Monte Carlo standard error."""

    estimate: float
    se: float


def log_evidence(mixture: Mixture, seed: int, draws: int | None, cores: int | None) -> Estimate:
    """Log p(data), from passes that rise from the prior and passes that fall from the posterior."""
    mixture.check()
    if not np.isfinite(mixture.partition.from_prior()[0].log_v_table(2, 2)[1]):
        raise ValueError(
            f"The evidence is built up from one row, but {mixture.partition!r} rules out a single "
            "cluster. Give that some probability, however small."
        )
    rows = Rows(summed(mixture))
    priors = StandaloneHyperpriors(rows.mixture) if mixture.variables else None
    rng, rising, falling = np.random.default_rng([seed, 4]), [], []
    # A compiled PyTensor function is not safe to share between threads.
    with ThreadPoolExecutor(1 if priors else count_threads(cores)) as pool:
        for turn in range(1, _ROUNDS + 1):
            bridges = [Bridge(rows, priors, each) for each in rng.spawn(2 * _PASSES)]
            partitions = [bridge.chain.clusters for bridge in bridges]
            starts = [pool.submit(bridge.start_at_prior) for bridge in bridges[:_PASSES]]
            starts += [
                pool.submit(b.start_at_posterior, i) for i, b in enumerate(bridges[_PASSES:])
            ]
            wait_for(starts, partitions)
            if turn == 1:
                stages, affordable = _plan(bridges[-1])
            passes = [pool.submit(bridge.cross, stages, draws or affordable) for bridge in bridges]
            wait_for(passes, partitions)
            rising += [each.result() for each in passes[:_PASSES]]
            falling += [each.result() for each in passes[_PASSES:]]
            total, error = combine(np.array(rising), np.array(falling))
            within_reach = error * math.sqrt(turn / _ROUNDS) < 2 * _PRECISE
            if draws or error < _PRECISE or not within_reach:
                break
    return Estimate(total + rows.log_jacobian + transforms_jacobian(mixture), error)


def transforms_jacobian(mixture: Mixture, rows: Any = ...) -> float:
    """What turns a log density of the transformed columns into one of the recorded values."""
    return float(mixture.table.log_jacobian(mixture.table.values[rows]).sum())


def _plan(bridge: Bridge) -> tuple[np.ndarray, int]:
    """The numbers of rows to stop at, and the draws that each can have.

    Adding a share s of the rows gives log weights a variance of about s times the number of
    parameters. So s is one over that number, if there is time.
    """
    chain = bridge.chain
    (n, d), k, schedule = chain.mixture.shape, chain.n_clusters, chain.schedule
    # The user's variables are updated in Python, which takes far longer than a small iteration.
    overhead = 3e5 * len(bridge.point)
    step = 1 / (k * (d + 1) + chain.mixture.family.n_parameters(k, d))
    while True:
        stages = [0]
        while stages[-1] < n:
            stages.append(min(n, stages[-1] + int(step * stages[-1]) + 1))
        # An iteration's cost falls with the rows, to about a third on small data.
        shares = np.array(stages) / n + min(0.3, 1e5 / schedule.work)
        work = ITERATIONS * schedule.work * shares.sum() + overhead * len(stages)
        work += 2 * n * (k + 1) * schedule.costs.admission
        draws = int(_WORK / (2 * _PASSES * work))
        if draws >= _FEWEST_DRAWS or step >= _LARGEST_STEP:
            return np.array(stages), int(np.clip(draws, _FEWEST_DRAWS, _MOST_DRAWS))
        step = min(1.5 * step, _LARGEST_STEP)


def combine(rising: np.ndarray, falling: np.ndarray) -> Estimate:
    """Sum the log ratios, given log weights (passes, 2, steps, draws) as `Bridge.cross` makes them.

    A chain lags behind its stage, so rising passes err low and falling ones high. The truth is
    taken as uniform between them, and likewise between the one-sided estimates of a step whose two
    sets of weights do not overlap. Both add to the variance that the passes show.
    """
    low, high = (_bennett(*np.concatenate(passes, -1)) for passes in (rising, falling))
    each = [[_bennett(*weights).sum() for weights in passes] for passes in (rising, falling)]
    variance = np.var(each, axis=1, ddof=1).mean() / (len(rising) + len(falling))
    larger, smaller = np.concatenate([*rising, *falling], -1)
    overlap = expit(smaller - (low + high)[:, None] / 2).sum(1)
    share = 1 / smaller.shape[1]
    bracket = -logsumexp(-larger, 1, share) - logsumexp(smaller, 1, share)
    unknown = (high - low).sum() ** 2 + (abs(bracket) @ np.exp(-overlap)) ** 2
    return Estimate(float((low + high).sum() / 2), float(np.sqrt(variance + unknown / 12)))


def _bennett(larger: np.ndarray, smaller: np.ndarray) -> np.ndarray:
    """Each step's log ratio, by the bridge of least variance (Bennett 1976; Meng and Wong 1996)."""
    low, high = np.minimum(larger, smaller).min(1), np.maximum(larger, smaller).max(1)
    for _ in range(_BISECTIONS):
        middle = (low + high)[:, None] / 2
        too_low = expit(smaller - middle).sum(1) > expit(middle - larger).sum(1)
        low, high = np.where(too_low, middle[:, 0], low), np.where(too_low, high, middle[:, 0])
    return (low + high) / 2
