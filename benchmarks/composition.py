"""Mixtures inside larger models, beside the same models written by hand for LabelGibbs.

Run ``python benchmarks/composition.py [MODEL ...]``. Both sides make four chains of a plain
``pm.sample`` on one core. Seconds are PyMC's sampling time: tuning counts, and compiling does not.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from common import QUIET, mixing, show
from scipy.special import entr
from threadpoolctl import threadpool_limits

import parsimix as px

ROWS = 500, 5000, 50_000
BY_HAND_COMPONENTS = 20  # what a user would write; ours are several times as many


class Data(NamedTuple):
    """Three groups, which differ in two columns, in a level and in an outcome."""

    columns: np.ndarray
    level: np.ndarray
    covariate: np.ndarray
    noise: np.ndarray
    outcome: np.ndarray


def simulate(n: int, seed: int) -> Data:
    rng = np.random.default_rng(seed)
    z = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return Data(
        np.array([[0, 0], [4, 0], [1, 4]])[z] + rng.normal(size=(n, 2)),
        rng.normal(np.array([-3, 0, 4])[z], 0.6),
        rng.normal(size=n),
        rng.normal(0, 0.5, n),
        rng.normal(np.array([0, 2, -1])[z]),
    )


def built_in(rows: Any, typical: np.ndarray, lkj: bool = False) -> tuple[Any, Any]:
    """The labels and means of our mixture."""
    prior = px.IndependentPrior(pm.Normal.dist(0, 2), pm.HalfNormal.dist(1), 2) if lkj else None
    model = px.mixture_model(rows, "VVV" if lkj else "VVI", prior=prior)
    return model["labels"], model["means"]


def by_hand(rows: Any, typical: np.ndarray, lkj: bool = False) -> tuple[Any, Any]:
    """The same priors in plain PyMC, scaled by the `typical` rows."""
    k, (n, d) = BY_HAND_COMPONENTS, typical.reshape(len(typical), -1).shape
    pm.modelcontext(None).add_coord("component", range(k))
    center, unit = typical.mean(axis=0), typical.std(axis=0)
    sticks = pm.Exponential("sticks", pm.Gamma("alpha", 1, 2), shape=k - 1)
    left = pt.exp(-pt.concatenate([[0], sticks.cumsum()]))
    z = pm.Categorical("labels", left * pt.concatenate([-pt.expm1(-sticks), [1]]), shape=n)
    if lkj:
        sds = unit * pm.HalfNormal("sds", 1, shape=(k, d))
        means = pm.Normal("means", center, 2 * unit, shape=(k, d))
        r = 2 * pm.Beta("correlation", 2, 2, shape=k)[z] - 1
        a, b = (((rows - means[z]) / sds[z])[:, j] for j in range(d))
        squares = (a**2 - 2 * r * a * b + b**2) / (1 - r**2)
        pm.Potential("x", -0.5 * (squares + pt.log1p(-(r**2))) - pt.log(sds).sum(axis=1)[z])
        return z, means
    spread = pm.Gamma("spread", 0.5, 2.5, shape=d)
    sds = unit * pt.sqrt(pm.InverseGamma("variances", 1.5, 1.5 * spread, shape=(k, d)))
    kappa = pm.Uniform("kappa", 0, max(0.01, min(50 / n, 0.5)))
    means = pm.Normal("means", center, sds / pt.sqrt(kappa))
    pm.Potential("x", pm.logp(pm.Normal.dist(means[z], sds[z]), pt.reshape(rows, (n, d))))
    return z, means


def residuals(mixture: Callable[..., Any], data: Data) -> None:
    y = data.level + 2 * data.covariate
    mixture(y - pm.Normal("slope", 0, 5) * data.covariate, data.level)


def latent_values(mixture: Callable[..., Any], data: Data) -> None:
    true, measured = pm.Flat("true", shape=len(data.level)), data.level + data.noise
    mixture(true, measured)
    pm.Normal("measured", true, 0.5, observed=measured)


def outcome(mixture: Callable[..., Any], data: Data) -> None:
    labels, _ = mixture(data.columns, data.columns)
    effect = pm.Normal("effect", 0, 5, dims="component")
    pm.Normal("y", effect[labels], 1, observed=data.outcome)


def repulsion(mixture: Callable[..., Any], data: Data) -> None:
    labels, means = mixture(data.columns, data.columns)
    first, second = np.triu_indices(means.type.shape[0], 1)
    squares = ((means[first] - means[second]) ** 2).sum(axis=1)
    pm.Potential("repulsion", -pt.exp(-squares / 2).sum())


def lkj(mixture: Callable[..., Any], data: Data) -> None:
    mixture(data.columns, data.columns, lkj=True)


MODELS = {f.__name__: f for f in (residuals, latent_values, outcome, repulsion, lkj)}


def measure(name: str, mixture: Callable[..., Any], data: Data, **options: Any) -> dict[str, float]:
    with pm.Model() as model, threadpool_limits(1):
        MODELS[name](mixture, data)
        step = px.LabelGibbs([model["labels"]]) if mixture is by_hand else None
        options |= QUIET | {"quiet": True, "compute_convergence_checks": False}
        posterior = pm.sample(step=step, cores=1, **options)["posterior"]
    labels = posterior["labels"].values
    sizes = np.apply_along_axis(np.bincount, 2, labels, minlength=int(labels.max()) + 1)
    traces = {"K": (sizes > 0).sum(2), "entropy": entr(sizes / labels.shape[2]).sum(2)}
    return mixing(traces, posterior.attrs["sampling_time"])


def milliseconds_a_draw(name: str, data: Data) -> float:
    """CPU time in one chain, after its tuning."""
    clock: list[float] = []
    options = {"draws": 101, "tune": 150, "chains": 1, "random_seed": 0}
    measure(name, built_in, data, callback=lambda **_: clock.append(time.process_time()), **options)
    return 10 * (clock[-1] - clock[-101])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", choices=list(MODELS))
    parser.add_argument("--seed", type=int, default=0, help="of the data and of the chains")
    parser.add_argument("--only", choices=["ours", "by-hand", "rows"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)  # NUTS overflows on the models by hand
    seed, only, results, costs = arguments.seed, arguments.only, {}, {}
    for name in arguments.models or MODELS:
        for side, mixture in (("ours", built_in), ("by-hand", by_hand)):
            if only in (None, side):
                found = measure(name, mixture, simulate(ROWS[0], seed), chains=4, random_seed=seed)
                results[name, side] = found
        if only in (None, "rows"):
            costs[name] = {n: milliseconds_a_draw(name, simulate(n, seed)) for n in ROWS}
    show(f"PyMC {pm.__version__}, 500 rows", results)
    show("Milliseconds a draw, by the rows", costs)


if __name__ == "__main__":
    main()
