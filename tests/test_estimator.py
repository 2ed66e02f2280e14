import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic_draws import blobs

import parsimix as px

X, TRUTH = blobs([[0, 0], [9, 0], [0, 9]])


@parametrize_with_checks(
    [px.ParsimixMixture("VVV", draws=15, tune=5, chains=2, cores=1)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "it shuffles the rows, which alters draws"
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_pipeline_keeps_names_and_takes_missing_cells():
    data = pd.DataFrame(X, columns=["a", "b"])
    data.iloc[-1, 0] = np.nan
    mixture = px.ParsimixMixture("VVV", draws=50, random_state=0)
    pipeline = make_pipeline(StandardScaler(), mixture).set_output(transform="pandas")
    np.testing.assert_array_equal(pipeline.fit_predict(data), TRUTH)
    np.testing.assert_array_equal(pipeline.predict(data), TRUTH)
    assert mixture.result_.columns == ["a", "b"]
    assert pipeline.score(data) == pytest.approx(pipeline.score_samples(data).mean())


def test_random_state_is_the_seed_of_fit():
    mixture = px.ParsimixMixture("VII", draws=20, random_state=3).fit(X)
    fit = px.fit(X, "VII", draws=20, random_seed=3, progressbar=False)
    np.testing.assert_array_equal(mixture.means_, fit.means)


def test_a_priors_parameters_can_be_set_and_searched():
    shared = px.PitmanYor(0.5)
    mixture = px.ParsimixMixture("VII", draws=20, partition=shared).set_params(partition__alpha=2)
    assert (mixture.partition.alpha, mixture.partition.discount, shared.alpha) == (2, 0.25, 0.5)
    assert clone(mixture).get_params()["partition__alpha"] == 2
    grid = {"partition__alpha": [0.1, 2], "prior__kappa": [0.01]}
    search = GridSearchCV(px.ParsimixMixture("VII", draws=20), grid, cv=2, error_score="raise")
    best = search.fit(X).best_estimator_.result_.mixture
    assert (best.partition.alpha, best.prior.kappa) == (
        search.best_params_["partition__alpha"],
        0.01,
    )
    with pytest.raises(ValueError, match="Invalid parameter 'beta'.*alpha"):
        mixture.set_params(partition__beta=1)
    with pytest.raises(ValueError, match="alpha must be above"):
        mixture.set_params(partition__alpha=-1).fit(X)


@pytest.mark.parametrize(
    "data, key", [(X, 1), (pd.DataFrame(X), 1), (pd.DataFrame(X, columns=[7, 0]), 0)]
)
def test_resolution_may_be_keyed_by_integer_names(data, key):
    mixture = px.ParsimixMixture("VII", draws=20, resolution={key: 0.5}).fit(data)
    assert mixture.result_.mixture.table.resolution.tolist() == [0, 0.5]
    np.testing.assert_array_equal(mixture.predict(data), TRUTH)


def test_a_frame_is_read_as_fit_reads_it():
    dated = pl.DataFrame({"a": X[:, 0]}).with_columns(day=pl.int_range(len(X)).cast(pl.Date))
    for data in (dated, pd.DataFrame({"a": X[:, 0], "day": "2021_001"})):
        with pytest.warns(UserWarning, match="set aside: 'day'"):
            assert px.ParsimixMixture("VII", draws=20).fit(data).predict(data).shape == (len(X),)
