import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from synthetic_draws import blobs

import parsimix as px

X, TRUTH = blobs([[0, 0], [9, 0], [0, 9]])


@parametrize_with_checks([px.ParsimixMixture("VVV", draws=15, tune=5, chains=2, cores=1)])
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
