"""Default fits beside mclust and HDBSCAN: accuracy, convergence and time.

python benchmarks/accuracy.py [labelled] [rows] [families] [missing] [--folder DIR] [--seeds N]
"""

import argparse
import warnings
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import QUIET, run_r, show, timed
from scipy.stats import gmean
from sklearn import datasets
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import parsimix as px


def labelled_sets(folder: Path | None) -> dict[str, tuple[pd.DataFrame, Any]]:
    """Each CSV file of `folder` with its column ``label``, if any, or scikit-learn's small sets."""
    if folder is None:
        loaders = (datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer)
        return {f.__name__[5:]: f(return_X_y=True, as_frame=True) for f in loaders}
    frames = {path.stem: pd.read_csv(path) for path in sorted(folder.glob("*.csv"))}
    return {
        n: (f.drop(columns="label", errors="ignore"), f.get("label")) for n, f in frames.items()
    }


def labelled(folder: Path | None, seeds: int) -> None:
    rows = {}
    px.fit(px.datasets.iris(), draws=10, **QUIET)  # compiling is not timed
    for name, (data, truth) in labelled_sets(folder).items():
        runs = [timed(partial(_labelled_fit, data, seed)) for seed in range(seeds)]
        fits, seconds = zip(*runs, strict=True)
        complete = data.notna().all(axis=1).to_numpy()  # the peers take no missing cells
        peer = run_r("mclust.R", data[complete])
        agreements = (adjusted_rand_score(a.labels, b.labels) for a, b in combinations(fits, 2))
        rows[name] = {
            "rows": len(data),
            "family": fits[0].family,
            "clusters": fits[0].n_clusters,
            "converged": sum(fit.converged for fit in fits),
            "agreement": min(agreements, default=1.0),
            "seconds": np.mean(seconds),
            "slowest": max(seconds),
            "mclust seconds": peer.seconds[0],
        }
        if truth is not None:
            density_based = HDBSCAN(min_cluster_size=max(5, len(data) // 100), copy=True)
            peers = {
                "mclust": peer.label,
                "HDBSCAN": density_based.fit_predict(scale(data[complete])),
            }
            rows[name]["parsimix"] = np.mean([adjusted_rand_score(truth, f.labels) for f in fits])
            rows[name] |= {key: adjusted_rand_score(truth[complete], z) for key, z in peers.items()}
    table = show(f"Default fits on one core, {seeds} seeds; then the adjusted Rand index", rows)
    table = table.dropna()
    print(table[["parsimix", "mclust", "HDBSCAN"]].mean().round(3).to_string())
    large = table[table["rows"] >= 1000]
    print("Time over mclust's, from 1,000 rows:", gmean(large.seconds / large["mclust seconds"]))


def _labelled_fit(data: pd.DataFrame, seed: int) -> px.Fit:
    fit = px.fit(data, cores=1, random_seed=seed, **QUIET)
    assert len(fit.labels) == len(data)  # they are on the clock too
    return fit


def fewer_rows(folder: Path | None, seeds: int) -> None:
    rows = {}
    for name, (data, truth) in labelled_sets(folder).items():
        for seed in range(seeds if len(data) >= 3000 and truth is not None else 0):
            some = np.random.default_rng(seed).permutation(len(data))[:500]
            labels = px.fit(data.iloc[some], random_seed=seed, **QUIET).labels
            rows.setdefault(name, {})[seed] = adjusted_rand_score(truth.iloc[some], labels)
    show("Adjusted Rand index on random 500 rows of each large set", rows)


def families(seeds: int) -> None:
    rows = {}
    for family in px.families.index:
        counts = np.zeros(4, int)
        for seed in range(seeds):
            data = px.datasets.simulate(family, random_seed=100 + seed).data
            fit, peer = px.fit(data, random_seed=seed, **QUIET), run_r("mclust.R", data)
            counts[:2] += fit.n_clusters == 4, fit.family == family
            counts[2:] += peer.label.nunique() == 4, peer.family[0] == family
        rows[family] = dict(zip(("K", "family", "mclust K", "mclust family"), counts, strict=True))
    print(show(f"Right answers in {seeds} simulated sets of each family", rows).sum().to_string())


def missing(seeds: int) -> None:
    iris, rows = px.datasets.iris(labels=True), {}
    for seed in range(seeds):
        data = iris.drop(columns="species")
        data = data.mask(np.random.default_rng(seed).random(data.shape) < 0.2)
        found = {
            "parsimix": px.fit(data, random_seed=seed, **QUIET).labels,
            "means, then mclust": run_r("mclust.R", data.fillna(data.mean())).label,
        }
        rows[seed] = {key: adjusted_rand_score(iris.species, z) for key, z in found.items()}
    show("Adjusted Rand index on iris with 20% of its cells missing", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["labelled", "families", "missing"])
    parser.add_argument("--folder", type=Path, help="CSV files with a column named label")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts = {"labelled": partial(labelled, arguments.folder), "families": families}
    parts["rows"] = partial(fewer_rows, arguments.folder)
    for part in arguments.parts:
        (parts | {"missing": missing})[part](arguments.seeds)
