"""The point partition beside salso's: expected loss and CPU seconds on the same 1,000 draws.

    python benchmarks/point_partition.py [--rscript PATH] [data.csv ...]

It needs R with the salso package (conda-forge has r-salso), which runs with its default search on
one core. CSV files add their numeric columns as further data sets.
"""

import argparse
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import parsimix as px
from parsimix.models.compat import groups_of
from parsimix.result import fit_of
from parsimix.summaries.clusters.clustering import Clustering

SALSO_LOSSES = {"vi": "VI()", "binder": "binder()"}
SALSO = """
suppressMessages(library(salso))
arguments <- commandArgs(TRUE)
draws <- matrix(scan(arguments[1], quiet = TRUE), nrow = as.integer(arguments[2]), byrow = TRUE)
set.seed(1)
time <- system.time(labels <- salso(draws, loss = {loss}, nCores = 1))
cat(time[["user.self"]] + time[["sys.self"]], labels)
"""


def salso(rscript: str, draws: np.ndarray, loss: str) -> tuple[np.ndarray, float]:
    """Return salso's labels for draws of shape (n_draws, n_rows), and its CPU seconds."""
    with TemporaryDirectory() as folder:
        script, table = Path(folder, "search.R"), Path(folder, "draws.txt")
        script.write_text(SALSO.format(loss=SALSO_LOSSES[loss]))
        np.savetxt(table, draws, fmt="%d")
        command = [rscript, str(script), str(table), str(len(draws))]
        seconds, *labels = subprocess.check_output(command, text=True).split()
    return np.array(labels, int), float(seconds)


def race(data: object, rscript: str) -> pd.DataFrame:
    """Sample `data`, and time both searches under both losses."""
    sampled = px.fit(data, family="VVV", draws=250, chains=4, random_seed=1, progressbar=False)
    labels = sampled.idata["components"]["labels"].values
    rows = {}
    for loss in SALSO_LOSSES:
        sampled.partition(loss)  # compiles the kernels
        fresh = fit_of(Clustering(sampled.mixture, groups_of(sampled.idata)))
        start = time.process_time()
        ours = fresh.partition(loss)
        our_seconds = time.process_time() - start
        theirs, their_seconds = salso(rscript, labels.reshape(-1, labels.shape[-1]), loss)
        rows[loss] = {
            "loss": fresh.expected_loss(ours, loss),
            "salso loss": fresh.expected_loss(theirs, loss),
            "clusters": len(set(ours)),
            "salso clusters": len(set(theirs)),
            "seconds": round(our_seconds, 2),
            "salso seconds": round(their_seconds, 2),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    sets = {
        "faithful": px.datasets.faithful(),
        "blobs 10,000 × 5": px.datasets.blobs(random_seed=0).data,
    }
    sets |= {file.stem: pd.read_csv(file).select_dtypes("number") for file in arguments.files}
    for name, data in sets.items():
        print(name, race(data, arguments.rscript).to_string(), sep="\n", end="\n\n", flush=True)
