"""Inputs that trip mixture software, under default settings. `test_table` has the input errors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import parsimix as px

TRUTH = np.arange(300) // 100
CENTERS = 6.0 * np.eye(3)[:, 1:]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


BLOBS = CENTERS[TRUTH] + noise(300, 2)


def fit(data, *family, **options):
    return px.fit(data, *family, random_seed=0, cores=1, progressbar=False, **options)


def assert_recovers(result, truth=TRUTH):
    assert adjusted_rand_score(truth, result.labels[: len(truth)]) > 0.95


@pytest.mark.parametrize(
    "unit, offset, dtype", [([1e-8, 1e8], 0, float), (1, 1e9, float), (1, 1e4, "f4")]
)
@pytest.mark.slow
def test_units_and_offsets(unit, offset, dtype):
    result = fit((BLOBS * unit + offset).astype(dtype))
    assert_recovers(result)
    assert result.n_clusters == 3
    numbers = result.labels[[50, 150, 250]]
    assert (result.means[numbers] - offset) / unit == pytest.approx(CENTERS, abs=0.4)
    variances = np.diagonal(result.covariances, axis1=1, axis2=2) / np.square(unit)
    assert variances == pytest.approx(1, abs=0.4)


@pytest.mark.slow
def test_order_of_rows_and_columns():
    shuffled = BLOBS[np.random.default_rng(1).permutation(300), ::-1]
    first, second = (fit(x, "VVV", draws=1500).k_posterior() for x in (BLOBS, shuffled))
    assert first.sub(second, fill_value=0).abs().max() < 0.04


@pytest.mark.parametrize("extra", [np.ones(300), BLOBS[:, 0], BLOBS.sum(axis=1), np.arange(1, 301)])
@pytest.mark.slow
def test_a_useless_column_is_named_and_set_aside(extra):
    with pytest.warns(match="'useless'"):
        result = fit(pd.DataFrame(BLOBS, columns=["a", "b"]).assign(useless=extra))
    assert_recovers(result)
    assert "useless" in repr(result)


def test_a_gross_outlier_stands_alone():
    result = fit(np.vstack([BLOBS, [1e6, 1e6]]))
    assert_recovers(result)
    assert (result.labels == result.labels[-1]).sum() == 1


@pytest.mark.slow
def test_a_cell_of_any_size_is_an_outlier(tmp_path):
    data = px.datasets.faithful().astype(float)
    data.loc[5, "waiting"] = 1e99
    fit(data).save(tmp_path / "fit.nc")
    result = px.load(tmp_path / "fit.nc")
    assert np.flatnonzero(result.labels == result.labels[5]).tolist() == [5]
    assert adjusted_rand_score(data.eruptions > 3, result.labels) > 0.9
    assert "1,000,000,000 standard deviations" in repr(result)
    assert result.predict(data)[5] == result.labels[5] and result.completed().equals(data)


@pytest.mark.parametrize("far", [1e6, 1e9, 9.97e36])
@pytest.mark.parametrize("family", px.families.index)
def test_a_row_of_codes_spoils_no_family(family, far):
    result = fit(np.vstack([BLOBS, [far, far]]), family, draws=30)
    assert_recovers(result)
    assert (result.labels == result.labels[-1]).sum() == 1
    assert np.isfinite(result.summary()).all(axis=None)


def test_incomplete_rows_do_not_carry_an_outlier_into_their_cluster():
    x = np.vstack([BLOBS, [5000.0, 0.0]])
    x[:100:4, 0] = np.nan
    result = fit(x, "VVV")
    assert result.means[result.labels[1]] == pytest.approx([0, 0], abs=0.5)


def test_missing_cells():
    x = np.where(np.random.default_rng(2).random(BLOBS.shape) < 0.1, np.nan, BLOBS)
    x[7] = np.nan
    result, complete = fit(x), ~np.isnan(x).any(axis=1)
    assert len(result.labels) == 300 and result.n_clusters == 3
    assert adjusted_rand_score(TRUTH[complete], result.labels[complete]) > 0.95
    uncertainty = np.asarray(result.uncertainty())
    assert uncertainty[~complete].mean() > 5 * uncertainty[complete].mean()


def test_copies_of_one_row():
    result = fit(np.vstack([BLOBS, BLOBS[[3] * 100]]))
    assert_recovers(result)
    assert "101" in repr(result)


@pytest.mark.parametrize(
    "data",
    [
        (2 * noise(500, 2)).round(),
        (4 + 1.3 * noise(500, 4)).round().clip(1, 5),
        noise(10_000, 2),
        noise(500, 20),
    ],
    ids=["integers", "ratings", "long", "wide"],
)
@pytest.mark.slow
def test_one_gaussian_is_one_cluster(data):
    assert fit(data, draws=200).n_clusters == 1


@pytest.mark.slow
def test_stripes_from_every_chain():
    result = fit(noise(300, 2) * [10, 0.3] + np.outer(TRUTH, [0, 3]))
    assert result.n_clusters == 3
    for labels in result.idata["components"]["labels"].values[:, ::50]:
        assert np.median([adjusted_rand_score(TRUTH, draw) for draw in labels]) > 0.95


def test_two_clusters_with_one_centre():
    result = fit(noise(600, 2) * np.repeat([1, 6], 300)[:, None])
    assert result.n_clusters == 2
    assert np.sort(np.sqrt(result.covariances[:, 0, 0])) == pytest.approx([1, 6], rel=0.2)


@pytest.mark.parametrize("columns", [8, 40])
@pytest.mark.slow
def test_forty_clusters_in_a_grid_or_a_line(columns):
    truth = np.arange(800) // 20
    result = fit(15.0 * np.c_[truth % columns, truth // columns] + noise(800, 2), draws=100)
    assert result.n_clusters == 40
    assert result.idata["posterior"]["K"].min() >= 40


@pytest.mark.slow
def test_more_columns_than_a_cluster_has_rows():
    result = fit(noise(300, 256) + 2 * TRUTH[:, None], draws=100)
    assert_recovers(result)
    assert result.n_clusters == 3


def test_more_columns_than_rows():
    truth = np.arange(20) // 10
    result = fit(noise(20, 50) + 3 * truth[:, None])
    assert_recovers(result, truth)
    assert len(result.columns) == 50


@pytest.mark.parametrize("family", ["EII", "VII"])
def test_spheres_in_a_row(family):
    assert fit(noise(300, 2) + np.outer(TRUTH, [10, 0]), family).n_clusters == 3


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series])
def test_one_column(wrap):
    result = fit(wrap(noise(300) + 10 * TRUTH))
    assert_recovers(result)
    assert result.means.shape == (3, 1)


def test_two_rows_follow_the_prior():
    result = fit([[0.0, 1.0], [2.0, 5.0]])
    assert len(result.labels) == 2
    assert (result.k_posterior().loc[[1, 2]] > 0.02).all()


def test_nullable_columns_and_any_index_change_nothing():
    clean = pd.DataFrame((BLOBS * 100).round(), columns=["a", "b"])
    messy = clean.astype({"a": "Int64", "b": object}).set_axis([f"r{i % 7}" for i in range(300)])
    first, second = (fit(frame, "VVV", draws=50).idata["components"] for frame in (clean, messy))
    assert np.array_equal(first["means"], second["means"])


def test_groups_far_apart_converge_with_their_own_variances():
    result = fit(noise(300, 2) + 100 * CENTERS[TRUTH])
    assert result.converged and result.n_clusters == 3
    assert np.diagonal(result.covariances, axis1=1, axis2=2) == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize("shape, options", [((50, 2), {"draws": 10**11}), ((40, 10_000), {})])
def test_a_size_that_cannot_fit_is_refused(shape, options):
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GB.*Use fewer"):
        fit(noise(*shape), "VVV", resolution=0, **options)


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="200,000 columns.*transpose"):
        fit(noise(3, 200_000))
