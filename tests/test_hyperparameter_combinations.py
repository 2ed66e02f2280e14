"""Default, fixed and user-given hyperparameters together, under both exactness checks."""

from itertools import product

import numpy as np
import pymc as pm
import pytest

import parsimix as px

pytestmark = pytest.mark.slow

KINDS = ("default", "fixed", "variable")
# Some 10,000 statistics are tested here, so an exact sampler passes this 998 times in 1,000.
LARGEST_Z = 5.3
SCALE = np.array([[2.0, 0.6], [0.6, 1.0]])
VALUES = {
    "mean": (lambda: [0.5, -1.0], lambda: pm.Normal("m", 0.5, 1)),
    "kappa": (lambda: 0.4, lambda: pm.Gamma("k", 3, 5)),
    "dof": (lambda: 3.5, lambda: 2 + pm.Gamma("excess", 3, 1)),
    "scale": (lambda: SCALE, lambda: pm.Gamma("s", 3, 2) * SCALE),
    "alpha": (lambda: 0.8, lambda: pm.LogNormal("a", -0.5, 0.5)),
}


def cases():
    """All of kappa, dof and scale under VVV, and every pair of the four settings under EVV.

    The other families, which do not learn dof, share those pairs out among them.
    Alpha acts only on the partition, and takes its kinds in turn.
    """
    for position, family in enumerate(px.families.index):
        for dof, scale in product(range(3), repeat=2):
            if family not in ("VVV", "EVV") and (dof + scale + position) % 3:
                continue
            for turn in range(3 if family == "VVV" else 1):
                kappa, mean = (dof + scale + turn) % 3, (dof + 2 * scale + 2 * turn) % 3
                kinds = [KINDS[k] for k in (mean, kappa, dof, scale, (dof + turn + position) % 3)]
                name = "-".join(f"{n} {kind}" for n, kind in zip(VALUES, kinds, strict=True))
                yield pytest.param(family, kinds, id=f"{family}-{name}")


@pytest.mark.parametrize("family, kinds", list(cases()))
def test_combination(family, kinds):
    with pm.Model():
        values = {
            name: None if kind == "default" else makers[kind == "variable"]()
            for (name, makers), kind in zip(VALUES.items(), kinds, strict=True)
        }
        options = {"partition": px.DirichletProcess(values.pop("alpha"))}
        options["prior"] = px.ComponentPrior(**values)
        check = px.check_sampler(family, **options, draws=1500, random_seed=0)
        assert check.table.z.abs().max() < LARGEST_Z and check.table.ess.min() > 30, check
        px.mixture_model(np.random.default_rng(0).normal(size=(9, 2)), family, **options)
        px.MixtureGibbs()  # raises if its density is not the model's
