"""Do intervals cover, and are membership probabilities calibrated, on simulated data?

    python benchmarks/calibration.py [--sets 200] [--family VVV] [--draws 200]

Each set has 240 rows from three Gaussians in two columns, with random weights, shapes and
orientations, and neighbouring centres 4 to 6 apart. Priors are the defaults, so nothing
guarantees the result. 5% of cells are hidden, to check the intervals of imputed values too.
"""

import argparse
from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.stats import ortho_group

import parsimix as px

N_ROWS, N_CLUSTERS, HIDDEN, PROB = 240, 3, 0.05, 0.9
BINS = [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1]


def simulate(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows, their clusters and the clusters' means."""
    angles = rng.uniform(0, 2 * np.pi) + np.array([0, rng.uniform(np.pi / 2, np.pi)])
    arms = rng.uniform(4, 6, (2, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    means = np.vstack([[0, 0], arms])
    roots = ortho_group.rvs(2, N_CLUSTERS, rng) * rng.uniform(0.5, 1.3, (N_CLUSTERS, 1, 2))
    truth = rng.choice(N_CLUSTERS, N_ROWS, p=rng.dirichlet(np.full(N_CLUSTERS, 10)))
    return means[truth] + (roots[truth] @ rng.normal(size=(N_ROWS, 2, 1)))[..., 0], truth, means


def check_one(seed: int, **options: object) -> tuple[dict[str, float], pd.DataFrame]:
    """Fit one set; return its coverages, and each membership probability with its outcome."""
    rng = np.random.default_rng(seed)
    rows, truth, means = simulate(rng)
    hidden = rng.random(rows.shape) < HIDDEN
    fit = px.fit(np.where(hidden, np.nan, rows), random_seed=seed, progressbar=False, **options)

    found, real = linear_sum_assignment(pd.crosstab(fit.labels, truth).loc[0:], maximize=True)
    intervals = fit.summary(PROB).xs("mean", level="quantity")
    lower, upper = (intervals[end].unstack().to_numpy()[found] for end in ("lower", "upper"))
    cells = fit.imputed(PROB)
    scores = {
        # A true cluster that was not found counts as a miss.
        "means covered": ((lower <= means[real]) & (means[real] <= upper)).sum() / means.size,
        "cells covered": ((cells.lower <= rows[hidden]) & (rows[hidden] <= cells.upper)).mean(),
        "right n_clusters": fit.n_clusters == N_CLUSTERS,
        "converged": fit.converged,
    }
    belongs = np.zeros((N_ROWS, fit.n_clusters), bool)
    belongs[:, found] = truth[:, None] == real
    stated = fit.membership().to_numpy()[:, : fit.n_clusters]
    return scores, pd.DataFrame({"stated": stated.ravel(), "observed": belongs.ravel()})


def calibrate(n_sets: int, **options: object) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the mean and standard error of each score, and the reliability table."""
    scores, outcomes = zip(*(check_one(seed, **options) for seed in range(n_sets)), strict=True)
    return pd.DataFrame(scores).astype(float).agg(["mean", "sem"]).T, reliability(outcomes)


def reliability(outcomes: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Set stated probabilities beside observed frequencies, in bins."""
    pooled = pd.concat(outcomes, ignore_index=True)
    bins = pooled.groupby(pd.cut(pooled.stated, BINS, include_lowest=True), observed=True)
    return bins.mean().assign(count=bins.size()).rename_axis("membership")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--family", default="VVV")
    parser.add_argument("--draws", type=int, default=200)
    arguments = parser.parse_args()
    for table in calibrate(arguments.sets, family=arguments.family, draws=arguments.draws):
        print(table.round(3), end="\n\n")
