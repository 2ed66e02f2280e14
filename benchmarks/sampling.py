"""Speed of the sampler: beside bayesm, per sweep, to convergence on large data, and by family.

python benchmarks/sampling.py [small] [sweep] [large] [families] [priors] [evidence] [--csv FILE]
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from common import QUIET, benchmark_prior, blobs, mixing, run_r, show, timed
from threadpoolctl import threadpool_limits

import parsimix as px
from parsimix.models.mixture import specify
from parsimix.samplers.chain import Chain
from parsimix.samplers.iteration import Moves
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up


def ours(data: Any, seed: int = 0, **options: Any) -> dict[str, float]:
    """Everything that `fit` does is on the clock: checks, warm-up, tuning and building idata."""
    fit, seconds = timed(lambda: px.fit(data, cores=1, random_seed=seed, **QUIET, **options))
    return mixing(fit.idata["posterior"], seconds)


def through_pymc(data: Any, draws: int) -> dict[str, float]:
    """Building the model is on the clock, and PyMC's own R-hat of every label is not."""

    def sample() -> Any:
        with px.mixture_model(data, **benchmark_prior(2)):
            options = {"chains": 4, "cores": 1, "compute_convergence_checks": False}
            return pm.sample(draws, random_seed=0, **options, **QUIET)

    idata, seconds = timed(sample)
    return mixing(idata["posterior"], seconds)


def bayesm(data: Any, chains: int, sweeps: int, burn: int) -> tuple[dict[str, Any], float]:
    frame = pd.DataFrame(data)
    draws = run_r("bayesm.R", (frame - frame.mean()) / frame.std(), chains, sweeps, burn)
    traces = {name: draws[name].to_numpy().reshape(chains, -1) for name in ("K", "entropy")}
    return traces, draws.groupby("chain").seconds.first().sum()


def small() -> None:
    sets = {"faithful": px.datasets.faithful(), "two classes": px.datasets.two_class(0).data}
    rows = {}
    for name, data in sets.items():
        peer = rows[name, "bayesm"] = mixing(*bayesm(data, 4, 10_000, 500))
        own = rows[name, "px.fit"] = ours(data, draws=10_000, **benchmark_prior(2))
        through_pymc(data, 10)  # fills PyTensor's cache
        rows[name, "pm.sample"] = through_pymc(data, 10_000)
        rows[name, "ratio"] = {key: own[key] / peer[key] for key in ("ESS/s K", "ESS/s entropy")}
    rows["iris", "px.fit"] = ours(px.datasets.iris(), draws=10_000, **benchmark_prior(4))
    show("Four chains of 10,000 draws on one core", rows)


def _sweep_times(data: np.ndarray) -> dict[str, float]:
    """Median milliseconds. The cases take turns, so that a drifting machine slows them alike."""
    mixture = specify(data, **benchmark_prior(data.shape[1]))
    rows, count = Rows(mixture), max(4_000_000 // len(data), 8)
    bare, twin, whole = (
        Chain(mixture, rows, np.random.default_rng(0), threads=2) for _ in range(3)
    )
    for chain in (bare, twin, whole):
        warm_up(chain, 1)
    for chain in (bare, twin):
        chain.follow(Moves(blocked_sweep=True))
    with ThreadPoolExecutor(2) as pool:
        cases = {
            "sweep": partial(bare.advance, count),
            "sweep, 2 threads": partial(bare.advance, count, pool),
            "sweep, 2 chains": lambda: list(
                pool.map(Chain.advance, (bare, twin), [count // 2] * 2)
            ),
            "all moves": partial(whole.advance, count),
            "all moves, 2 threads": partial(whole.advance, count, pool),
        }
        times = [[timed(call, time.perf_counter)[1] for call in cases.values()] for _ in range(25)]
    found = dict(zip(cases, 1e3 * np.median(times, axis=0) / count, strict=True))
    return {"K": bare.n_clusters, "floor": _floor(*data.shape, bare.n_clusters)} | found


def _floor(n: int, d: int, k: int) -> float:
    """Milliseconds for a sweep's multiply-adds, at the best rate of a matrix product here."""
    distance, exponential_and_choice = d * (d + 3) / 2, 25
    square = np.ones((1500, 1500))
    with threadpool_limits(1):
        seconds = min(timed(lambda: square @ square)[1] for _ in range(10))
    return 1e3 * n * k * (distance + exponential_and_choice) * seconds / len(square) ** 3


def sweep() -> None:
    rows = {n: _sweep_times(blobs(n).data) for n in (100_000, 1_000_000)}
    rows[100_000]["bayesm"] = 1e3 * bayesm(blobs(100_000).data, 1, 3, 0)[1] / 3
    show("Milliseconds for labels and parameters, 10 columns and 10 clusters", rows)


def large(csv: str | None) -> None:
    sets = {
        f"blobs {n:,}, seed {seed}": (blobs(n, seed).data, 250, 0)
        for n in (10_000, 100_000)
        for seed in range(3)
    }
    if csv:
        table = pd.read_csv(csv)
        sets |= {f"{Path(csv).name}, seed {seed}": (table, 10_000, seed) for seed in range(3)}
    rows = {
        name: ours(data, seed, draws=draws, **benchmark_prior(data.shape[1]))
        for name, (data, draws, seed) in sets.items()
    }
    show("Four chains started apart, on one core", rows)


def families() -> None:
    rows = {}
    for family in px.families.index:
        data = px.datasets.simulate(family, random_seed=0).data
        own, full = (ours(data, family=name, draws=1000) for name in (family, "VVV"))
        costs = {f"cost {n}": full[f"ESS/s {n}"] / own[f"ESS/s {n}"] for n in ("K", "entropy")}
        rows[family] = own | costs
    show("Each family on its own data; cost is per effective sample, over VVV's on that data", rows)


def priors() -> None:
    """The default priors of alpha and kappa, against the same priors given as PyMC variables."""
    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "alpha": {"partition": px.DirichletProcess(pm.Gamma.dist(1, 2))},
        "kappa": {"prior": px.ComponentPrior(kappa=pm.Uniform.dist(0, 0.02))},
    }
    rows = {}
    for name, options in variants.items():
        call = partial(px.fit, px.datasets.faithful(), "VVV", cores=1, random_seed=0, **QUIET)
        call(draws=1, **options)  # compiles the variable
        fit, seconds = timed(partial(call, draws=1000, **options))
        posterior = fit.idata["posterior"]
        rows[name] = {n: float(az.ess(posterior[n].values)) for n in ("K", "alpha", "kappa")}
        rows[name]["seconds"] = seconds
    show("Effective samples in 4,000 draws on Old Faithful, by which prior is the user's", rows)


def evidence() -> None:
    rows = {}
    for family in ("VVV", "VEV", "EEE"):
        fit = px.fit(px.datasets.iris(), family, cores=1, random_seed=0, **QUIET)
        runs = [timed(partial(fit.log_evidence, random_seed=seed)) for seed in range(8)]
        (estimates, errors), seconds = np.transpose([r[0] for r in runs]), [r[1] for r in runs]
        rows[family] = {"log evidence": estimates.mean(), "spread": estimates.std(ddof=1)}
        rows[family] |= {
            "se": errors.mean(),
            "largest se": errors.max(),
            "seconds": np.mean(seconds),
        }
    show("The evidence on iris, over eight seeds", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["small", "sweep", "large", "families", "priors", "evidence"]
    )
    parser.add_argument("--csv", help="a further large data set, such as mclust's GvHD.pos")
    arguments = parser.parse_args()
    px.fit(px.datasets.iris(), "VVV", draws=1, **QUIET)  # compiling is not timed here
    parts = {"small": small, "sweep": sweep, "families": families, "priors": priors}
    parts["evidence"] = evidence
    for part in arguments.parts:
        (parts | {"large": partial(large, arguments.csv)})[part]()
