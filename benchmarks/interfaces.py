"""Wall time of everything that users call, on small, large and wide data.

python benchmarks/interfaces.py [calls] [models] [waiting] [million] [wide] [interrupt]
"""

import _thread
import argparse
import logging
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from common import QUIET, blobs, run_r, show, timed
from sklearn.metrics import adjusted_rand_score

import parsimix as px

fit = partial(px.fit, random_seed=0, **QUIET)
DRAWS = 100


def seconds(call: Callable[[], Any]) -> float:
    return timed(call, time.perf_counter)[1]


def inputs() -> dict[str, np.ndarray]:
    return {
        "300 × 2": px.datasets.blobs(300, 2, 3, 5.0, random_seed=0).data,
        "10,000 × 5": blobs(10_000).data,
        "600 × 30": px.datasets.blobs(600, 30, 3, 1.0, random_seed=0).data,
    }


def _sample(data: np.ndarray, checks: bool) -> None:
    with warnings.catch_warnings(action="ignore"), px.mixture_model(data):
        options = {"var_names": ["K", "entropy", "labels"], "compute_convergence_checks": checks}
        pm.sample(DRAWS, tune=DRAWS, chains=4, cores=1, **options, **QUIET)


def _time_calls(data: np.ndarray, path: Path) -> dict[str, float]:
    holes = np.where(np.random.default_rng(0).random(data.shape) < 0.1, np.nan, data)
    result = fit(data, "VVV", draws=DRAWS)
    timings = {
        "fit, VVV": lambda: fit(data, "VVV", draws=DRAWS),
        "fit, auto": lambda: fit(data, draws=DRAWS),
        "fit, 10% missing": lambda: fit(holes, "VVV", draws=DRAWS),
        "fit, rounded": lambda: fit(data.round(1), "VVV", draws=DRAWS),
        "pm.sample": lambda: _sample(data, checks=False),
        "pm.sample, with PyMC's checks": lambda: _sample(data, checks=True),
        "compare, 3 families": lambda: px.compare(
            data, ["EII", "VVI", "VVV"], draws=DRAWS, **QUIET
        ),
        "extend": lambda: result.extend(DRAWS),
        "labels": lambda: result.labels,
        "printout": lambda: repr(result),
    }
    for name in ("k_table", "summary", "membership", "similarity", "with_log_likelihood"):
        timings[name] = getattr(result, name)
    for name in ("predict", "score_samples", "novelty"):
        timings[name] = partial(getattr(result, name), data)
    for name in ("clusters", "k", "similarity", "uncertainty", "density"):
        timings[f"plot_{name}"] = getattr(result, f"plot_{name}")
    timings |= {"save": lambda: result.save(path), "load": lambda: px.load(path)}
    found = {name: seconds(call) for name, call in timings.items()}
    plt.close("all")
    return found


def calls() -> None:
    logging.getLogger("pymc").setLevel(logging.CRITICAL)  # it would ask for more draws
    with tempfile.TemporaryDirectory() as folder:
        _time_calls(px.datasets.iris().to_numpy(), Path(folder, "fit.nc"))  # fills the caches
        columns = {name: _time_calls(x, Path(folder, "fit.nc")) for name, x in inputs().items()}
    rows = {call: {name: columns[name][call] for name in columns} for call in columns["300 × 2"]}
    show(f"Seconds, with four chains of {DRAWS} draws", rows)


def models() -> None:
    options: dict[str, dict[str, Any]] = {name: {"family": name} for name in px.families.index}
    for partition in (px.PitmanYor(), px.FiniteMixture(10), px.MixtureOfFiniteMixtures()):
        options[f"VVV, {type(partition).__name__}"] = {"family": "VVV", "partition": partition}
    rows = {
        name: {size: seconds(partial(fit, x, draws=DRAWS, **o)) for size, x in inputs().items()}
        for name, o in options.items()
    }
    show(f"Seconds for fit, with four chains of {DRAWS} draws", rows)


def waiting() -> None:
    job = "import parsimix as px; repr(px.fit(px.datasets.faithful(), 'VVV'))"
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", job]
        run = partial(
            subprocess.run, command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True
        )
        found = {"Old Faithful, VVV: first ever": seconds(run), "in a new process": seconds(run)}
    faithful, iris, many = px.datasets.faithful(), px.datasets.iris(), blobs(10_000).data
    repr(fit(faithful, "VVV"))
    found["again in one process"] = seconds(lambda: repr(fit(faithful, "VVV")))
    for name, data in {"Old Faithful": faithful, "iris": iris, "blobs 10,000": many}.items():
        found[f"{name}, all defaults"] = seconds(lambda data=data: repr(fit(data)))
    found["blobs 10,000, Mclust"] = run_r("mclust.R", many).seconds[0]
    show("Seconds to a printed result", {name: {"seconds": value} for name, value in found.items()})


def _peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def million() -> None:
    truth = blobs(1_000_000)
    result, sampling = timed(lambda: fit(truth.data, "VVV"), time.perf_counter)
    row = {"fit": sampling, "summaries": seconds(lambda: (repr(result), result.summary()))}
    row |= {"clusters": result.n_clusters, "ARI": adjusted_rand_score(truth.labels, result.labels)}
    row |= {"converged": result.converged, "peak GB": _peak_gb()}
    show("Default priors; run it alone for a true peak", {"1,000,000 × 10": row})


def wide() -> None:
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for family in (*px.families.index, "auto"):
            result, elapsed = timed(partial(fit, inputs()["600 × 30"], family), time.perf_counter)
            result.save(path := Path(folder, "fit.nc"))
            rows[family] = {"seconds": elapsed, "clusters": result.n_clusters}
            rows[family]["converged"] = result.converged
            rows[family] |= {"file MB": path.stat().st_size / 1e6, "peak GB so far": _peak_gb()}
    show("600 × 30 with default settings; run it alone for a true peak", rows)


def _answer_time(call: Callable[[], Any], delay: float) -> float:
    threading.Timer(delay, _thread.interrupt_main).start()
    start = time.perf_counter()
    with suppress(KeyboardInterrupt):
        call()
    return time.perf_counter() - start - delay


def interrupt() -> None:
    rng = np.random.default_rng(0)
    jobs = {
        "Old Faithful, VVV": (px.datasets.faithful(), "VVV"),
        "10,000 × 5": (blobs(10_000).data, "auto"),
        "600 × 30": (inputs()["600 × 30"], "auto"),
        "1,500 × 256, VVV": (rng.normal(size=(1500, 256)), "VVV"),
        "1,000,000 × 10, VVV": (blobs(1_000_000).data, "VVV"),
    }
    fit(px.datasets.iris(), draws=1)  # compiles
    rows = {
        name: {
            delay: _answer_time(partial(fit, *job, draws=200_000), delay)
            for delay in (0.3, 1, 3, 10, 30)
        }
        for name, job in jobs.items()
    }
    show("Seconds to answer Ctrl-C, by the seconds after which it is pressed", rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (wide, million, calls, models, waiting, interrupt)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    plt.switch_backend("Agg")
    for name in parser.parse_args().parts:
        parts[name]()
