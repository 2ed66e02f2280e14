"""The flat models that a notebook offers for copying have the built-in models' log density."""

import json

import numpy as np
import pymc as pm
import pytest
from folders import ROOT
from pymc.model.transform.conditioning import remove_value_transforms

import parsimix as px


@pytest.fixture(scope="module")
def notebook():
    cells = json.loads((ROOT / "notebooks" / "plain_pymc.ipynb").read_text("utf-8"))["cells"]
    names = {}
    for cell in cells:
        if "model" in cell["metadata"].get("tags", ()):
            exec("".join(cell["source"]), names)
    return names


def log_density(model, drawn):
    point = {value.name: drawn[value.name].astype(value.dtype) for value in model.value_vars}
    return model.compile_logp(mode="FAST_COMPILE")(point)


def log_bartlett_jacobian(drawn, unit):
    """From the chi-squares and normals to the covariances' entries, in two columns.

    With the triangle [[a, 0], [z, b]] and scales s and t, those are s / a², -√(st) z / (a² b) and
    t (1 + z² / a²) / b². Their Jacobian in a², z and b² is (st)^1.5 / (a⁶ b⁵).
    """
    scales = (3 + drawn["excess_dof"]) * drawn["spread"] * unit**2
    return (1.5 * np.log(scales).sum() - np.log(drawn["squares"]) @ [3, 2.5]).sum()


@pytest.mark.parametrize("family", ["EII", "VEI", "VVI", "VVV"])
def test_log_density(family, notebook):
    flat = notebook[family.lower()]
    ours = px.mixture_model(notebook["x"], family, resolution=0, truncation=notebook["T"])
    variables, plain = flat.unobserved_RVs, remove_value_transforms(flat)
    values = pm.draw(variables, 2, random_seed=0, mode="FAST_COMPILE")
    for draw in range(2):
        drawn = {v.name: np.asarray(x[draw]) for v, x in zip(variables, values, strict=True)}
        # Rows that are far out would drown the prior's terms.
        drawn["means"] = notebook["center"] + np.tanh(drawn["means"] / 1e3)
        jacobian = log_bartlett_jacobian(drawn, notebook["unit"]) if family == "VVV" else 0
        assert log_density(plain, drawn) == pytest.approx(log_density(ours, drawn) + jacobian, 1e-9)
