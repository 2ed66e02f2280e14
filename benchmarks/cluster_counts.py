"""Does the posterior of the number of clusters hold the truth, when groups are not Gaussian?

    python benchmarks/cluster_counts.py [--sets 20] [--first 0]

Each set has 1 to 5 groups in 2 to 5 columns, with 200 to 1,000 rows, random weights, shapes and
orientations. Neighbouring centres are 6 to 9 typical deviations apart. All settings are defaults.
"""

import argparse

import numpy as np
import pandas as pd
from calibration import reliability
from common import QUIET, show
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist
from scipy.stats import ortho_group

import parsimix as px

SHAPES = {
    "Gaussian": lambda rng, n, d: rng.normal(size=(n, d)),
    "gamma(3)": lambda rng, n, d: (rng.gamma(3, size=(n, d)) - 3) / 3**0.5,
    "Student(4)": lambda rng, n, d: rng.normal(size=(n, d)) / (rng.chisquare(4, (n, 1)) / 2) ** 0.5,
}


def simulate(shape: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    k, d, n = rng.integers(1, 6), rng.integers(2, 6), rng.integers(200, 1001)
    centres = max((rng.normal(size=(k + 1, d)) for _ in range(20)), key=lambda c: pdist(c).min())
    centres *= rng.uniform(6, 9) / pdist(centres).min()
    truth = rng.choice(k, n, p=rng.dirichlet(np.full(k, 8)))
    roots = np.array([ortho_group.rvs(d, random_state=rng) for _ in range(k)])
    roots *= rng.uniform(0.6, 1.4, (k, 1, d))
    return centres[truth] + (roots[truth] @ SHAPES[shape](rng, n, d)[..., None])[..., 0], truth


def check_one(shape: str, seed: int) -> tuple[dict[str, float], pd.DataFrame]:
    rows, truth = simulate(shape, np.random.default_rng([seed, list(SHAPES).index(shape)]))
    fit, k = px.fit(rows, random_seed=seed, **QUIET), truth.max() + 1
    stated = fit.membership().to_numpy()[:, : fit.n_clusters]
    found, real = linear_sum_assignment(stated.T @ np.eye(k)[truth], maximize=True)
    belongs = np.zeros(stated.shape, bool)
    belongs[:, found] = truth[:, None] == real
    scores = {"covered": k in fit.n_clusters_credible_set(0.9), "right": fit.n_clusters == k}
    return scores, pd.DataFrame({"stated": stated.ravel(), "observed": belongs.ravel()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", type=int, default=20, help="of each shape")
    parser.add_argument("--first", type=int, default=0, help="seed")
    arguments = parser.parse_args()
    seeds, shares, pooled = range(arguments.first, arguments.first + arguments.sets), {}, []
    for shape in SHAPES:
        scores, outcomes = zip(*(check_one(shape, seed) for seed in seeds), strict=True)
        shares[shape] = pd.DataFrame(scores).mean().to_dict()
        pooled += outcomes
    show("Share of sets whose number is in the 90% credible set, and is n_clusters", shares)
    print(reliability(pooled).round(3))
