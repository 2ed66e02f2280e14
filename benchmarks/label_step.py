"""Time one draw of all labels: LabelGibbs beside PyMC's CategoricalGibbsMetropolis.

Run ``python benchmarks/label_step.py``. Times are CPU times, without compilation.
"""

import argparse
import time

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep
from threadpoolctl import threadpool_limits

import parsimix as px

N_COMPONENTS = 3
SECONDS_PER_STEP = 2.0


def student_mixture(data: np.ndarray) -> pm.Model:
    """Heavy-tailed components in one column."""
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("weights", np.ones(N_COMPONENTS)), shape=len(data))
        means = pm.Normal("means", np.linspace(-2, 2, N_COMPONENTS), 5)
        scales = pm.HalfNormal("scales", 2, shape=N_COMPONENTS)
        pm.StudentT("x", nu=4, mu=means[z], sigma=scales[z], observed=data[:, 0])
    return model


def lkj_mixture(data: np.ndarray) -> pm.Model:
    """Gaussian components with LKJ covariances in two columns."""
    with pm.Model() as model:
        z = pm.Categorical("z", pm.Dirichlet("weights", np.ones(N_COMPONENTS)), shape=len(data))
        means = pm.Normal("means", np.linspace(-2, 2, N_COMPONENTS)[:, None] * np.ones(2), 5)
        roots = [
            pm.LKJCholeskyCov(f"root{k}", n=2, eta=2, sd_dist=pm.HalfNormal.dist(2))[0]
            for k in range(N_COMPONENTS)
        ]
        pm.MvNormal("x", means[z], chol=pm.math.stack(roots)[z], observed=data)
    return model


def milliseconds_per_draw(step: BlockedStep, model: pm.Model) -> float:
    point, _ = step.step(model.initial_point())
    start, draws = time.process_time(), 0
    while time.process_time() - start < SECONDS_PER_STEP:
        point, _ = step.step(point)
        draws += 1
    return 1000 * (time.process_time() - start) / draws


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    data = px.datasets.blobs(parser.parse_args().rows, 2, N_COMPONENTS, random_seed=0).data
    print(f"PyMC {pm.__version__}, {len(data):,} rows, {N_COMPONENTS} components; ms a draw")
    print(f"{'model':<16}{'LabelGibbs':>12}{'PyMC':>12}{'ratio':>8}")
    for build in (student_mixture, lkj_mixture):
        with build(data) as model, threadpool_limits(1):
            ours = milliseconds_per_draw(px.LabelGibbs([model["z"]]), model)
            theirs = milliseconds_per_draw(pm.CategoricalGibbsMetropolis([model["z"]]), model)
        print(f"{build.__name__:<16}{ours:>12.2f}{theirs:>12.0f}{theirs / ours:>8.0f}")


if __name__ == "__main__":
    main()
