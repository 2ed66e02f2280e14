"""What the benchmarks share: the benchmark prior, clocks, and the peers in R."""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import pandas as pd

import parsimix as px

QUIET: dict[str, Any] = {"progressbar": False}
warnings.simplefilter("ignore", px.ConvergenceWarning)  # the tables give the verdicts


def benchmark_prior(d: int) -> dict[str, Any]:
    """The fixed prior that bayesm and BNPmix can both take."""
    return {
        "family": "VVV",
        "partition": px.DirichletProcess(1.0),
        "prior": px.ComponentPrior(mean=0.0, kappa=0.1, dof=d + 2, scale=0.5),
        "resolution": 0,
    }


def blobs(n: int, seed: int = 0) -> Any:
    """Eight clusters in 5 columns up to 10,000 rows, and ten in 10 columns beyond."""
    shape = (5, 8, 2.0) if n <= 10_000 else (10, 10, 1.4)
    return px.datasets.blobs(n, *shape, random_seed=seed)


def timed(call: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> Any:
    """The result of `call` and the seconds that it took; CPU seconds by default."""
    start = clock()
    return call(), clock() - start


def mixing(traces: Any, seconds: float) -> dict[str, float]:
    """Bulk effective samples a second, and R-hat, from (chain, draw) traces of K and entropy."""
    found = {"seconds": seconds, "mean K": float(np.mean(traces["K"]))}
    for name in ("K", "entropy"):
        values = np.asarray(traces[name], float)
        found[f"ESS {name}"] = float(az.ess(values))
        found[f"ESS/s {name}"] = found[f"ESS {name}"] / seconds
        found[f"R-hat {name}"] = float(az.rhat(values))
    return found


def run_r(script: str, data: Any, *arguments: Any) -> pd.DataFrame:
    """Run a script of this folder on `data`, and read the table that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "data.csv"), Path(folder, "result.csv")
        pd.DataFrame(data).to_csv(source, index=False)
        command = ["Rscript", Path(__file__).with_name(script), source, result, *arguments]
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return pd.read_csv(result)


def show(title: str, rows: dict[Any, dict[str, Any]]) -> pd.DataFrame:
    """Print one table of results."""
    table = pd.DataFrame.from_dict(rows, "index")
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)
    return table
