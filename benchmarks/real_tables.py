"""Mixed and wide tables, the cost of a low-rank sweep, and intervals under errors and limits.

python benchmarks/real_tables.py [sets] [columns] [coverage] [--folder DIR] [--seeds N]
"""

import argparse
import resource
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import QUIET, show, timed
from sklearn.metrics import adjusted_rand_score

import parsimix as px
from parsimix.models.mixture import specify
from parsimix.samplers import warmup
from parsimix.samplers.chain import Chain
from parsimix.samplers.rows import Rows


def sets(folder: Path, seeds: int) -> None:
    """Default fits of each CSV file of `folder`, against its column ``label``."""
    rows = {}
    px.fit(np.random.default_rng(0).normal(size=(40, 8)), "LRE", draws=10, **QUIET)  # to compile
    for path in sorted(folder.glob("*.csv")):
        data = pd.read_csv(path)
        truth = data.pop("label")
        runs, seconds = zip(*(timed(partial(_fit, data, s)) for s in range(seeds)), strict=True)
        labels, families, converged = zip(*runs, strict=True)
        indices = [adjusted_rand_score(truth, each) for each in labels]
        rows[path.stem] = {
            "family": families[0],
            "clusters": labels[0].max() + 1,
            "index": np.mean(indices),
            "lowest": min(indices),
            "converged": sum(converged),
            "slowest": max(seconds),
            "peak GB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        }
    print("Mean index:", show(f"Default fits on one core, {seeds} seeds", rows)["index"].mean())


def _fit(data: pd.DataFrame, seed: int) -> tuple[np.ndarray, str, bool]:
    fit = px.fit(data, cores=1, random_seed=seed, **QUIET)
    return fit.labels, fit.family, fit.converged


def columns() -> None:
    """Three clusters with three factors each, in 500 rows."""
    rng, z, rows = np.random.default_rng(0), np.arange(500) % 3, {}
    for d in (50, 100, 200, 500, 1000, 2000, 5000):
        x = 2 * rng.normal(size=(3, d))[z] + rng.normal(size=(500, 3)) @ rng.normal(size=(3, d))
        x += rng.normal(size=x.shape)
        for family in ("LRE", "LRV"):
            mixture = specify(x, family, rank=3)
            chain = Chain(mixture, Rows(mixture), rng)
            warmup.restart(chain, z[chain.rows.order])
            chain.replan()
            seconds = min(timed(partial(chain.advance, 8))[1] for _ in range(5))
            rows.setdefault(d, {})[family] = 1e3 * seconds / 8
    show("Milliseconds for an iteration of every move, by the number of columns", rows)


def coverage(seeds: int) -> None:
    """Two clusters of 150 rows, 7 deviations apart in the second column, with all defaults."""
    means, z, rows = np.array([[0, 0], [1, 7]]), np.arange(300) % 2, {}
    for name in ("errors", "censored", "both ignored"):
        hits = []
        for rng in map(np.random.default_rng, range(seeds)):
            x, sds = means[z] + rng.normal(size=(300, 2)), rng.uniform(0.3, 1.5, (300, 2))
            x = x if name == "censored" else x + sds * rng.normal(size=x.shape)
            x[:, 0] = x[:, 0] if name == "errors" else x[:, 0].clip(0)
            options = {"errors": {"errors": sds}, "censored": {"censored": {0: (0, None)}}}
            fit = px.fit(x, cores=1, random_seed=rng, **options.get(name, {}), **QUIET)
            found = fit.summary()
            for k in np.arange(2)[: fit.n_clusters]:
                own = found.loc[k]
                truth = {"mean": means[int(own.loc[("mean", "x1"), "estimate"] > 3.5)], "sd": 1}
                hits += [
                    {"quantity": q, "hit": hit}
                    for q, value in truth.items()
                    for hit in (own.loc[q, "lower"] <= value) & (value <= own.loc[q, "upper"])
                ]
        rows[name] = pd.DataFrame(hits).groupby("quantity")["hit"].mean().to_dict()
    show(f"Share of 90% intervals that hold the truth, in {seeds} tables", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["columns", "coverage"])
    parser.add_argument("--folder", type=Path, help="CSV files with a column named label")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts = {"sets": partial(sets, arguments.folder, arguments.seeds), "columns": columns}
    for part in arguments.parts:
        (parts | {"coverage": partial(coverage, arguments.seeds)})[part]()
