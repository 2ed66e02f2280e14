"""Wrote the files beside it, when run with parsimix at commit 5e44b96. Do not write them again."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import parsimix as px
from parsimix.samplers import trace

FOLDER = Path(__file__).parent
SHORT = {"draws": 32, "chains": 2, "random_seed": 1, "progressbar": False}


def summaries(fit):
    """What a user would have seen, in plain types."""
    rows = fit.mixture.table.input_values[:6]
    found = {
        "labels": fit.labels,
        "map": fit.partition("map"),
        "clusters": fit.clusters(),
        "summary": fit.summary(),
        "membership": fit.membership(),
        "k_table": fit.k_table(),
        "imputed": fit.imputed(),
        "diagnostics": fit.diagnostics.table[["r_hat", "ess"]],
        "disagreement": fit.diagnostics.disagreement,
        "predict_proba": fit.predict_proba(rows),
        "score_samples": fit.score_samples(rows),
    }
    return {name: np.asarray(value, float).tolist() for name, value in found.items()}


def fits():
    x = px.datasets.simulate("VEV", 40, 2, 2, random_seed=0).data
    messy = pd.DataFrame(x.round(), pd.date_range("2024", periods=40), ["a", "é <b>"])
    messy.iloc[3, 0] = np.nan
    yield "automatic", px.fit(messy.assign(constant=1.0), **SHORT)

    with pm.Model() as model:
        px.mixture_model(
            x, "VII", partition=px.DirichletProcess(pm.Gamma("a", 1, 4)), truncation=12
        )
        idata = pm.sample(tune=20, cores=1, **SHORT)
    yield "from_pymc", px.Fit(model, idata)

    trace.COMPONENT_BYTES = 1
    prior = px.ComponentPrior(kappa=0.01, scale=[0.2, 0.3])
    yield "thinned_arrays", px.fit(x, "VEV", partition=px.PitmanYor(), prior=prior, **SHORT)
    trace.COMPONENT_BYTES, trace.LABEL_LIMIT = 8e7, 1
    yield "thinned_labels", px.fit(x, "EVV", partition=px.MixtureOfFiniteMixtures(), **SHORT)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, fit in fits():
        fit.save(FOLDER / f"{name}.nc")
        (FOLDER / f"{name}.json").write_text(json.dumps(summaries(fit)) + "\n")
