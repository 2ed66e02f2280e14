"""Groups that are not Gaussian, under default settings, and the summaries of such fits."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from sklearn.metrics import adjusted_rand_score

import parsimix as px

TRUTH = np.arange(300) // 100
CENTERS = 6.0 * np.eye(3)[:, 1:]
HALVES = np.arange(300) % 2


def rng(seed=0):
    return np.random.default_rng(seed)


BLOBS = CENTERS[TRUTH] + rng().normal(size=(300, 2))


def fit(data, *family, **options):
    return px.fit(data, *family, random_seed=0, cores=1, progressbar=False, **options)


def text(result):
    return " ".join(repr(result).split())


def assert_finds(result, truth, index=0.9):
    assert result.n_clusters == result.n_clusters_posterior().idxmax() == truth.max() + 1
    assert adjusted_rand_score(truth, result.labels) > index


@pytest.mark.parametrize(
    "data",
    [rng().lognormal(size=(500, 2)), rng().random((500, 2)), rng().standard_t(3, (300, 3))],
    ids=["lognormal", "uniform", "student"],
)
@pytest.mark.slow
def test_one_group_of_any_shape_is_one_cluster(data):
    result = fit(data)
    assert result.n_clusters == 1 and np.mean(result.labels < 0) < 0.02


@pytest.mark.parametrize("n", [300, pytest.param(30_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", ["lognormal", "gamma", "student"])
def test_skewed_and_heavy_tailed_groups(shape, n):
    truth = TRUTH.repeat(n // 300)
    data = {
        "lognormal": np.exp((CENTERS[truth] + rng().normal(size=(n, 2))) / 2),
        "gamma": CENTERS[truth] + 0.7 * rng().gamma(2, size=(n, 2)),
        "student": CENTERS[truth] + 0.7 * rng().standard_t(4, (n, 2)),
    }
    assert_finds(fit(data[shape], draws=200), truth)


@pytest.mark.slow
def test_one_row_in_a_thousand_is_still_a_cluster():
    truth = np.r_[np.arange(99_900) % 2, [2] * 100]
    result = fit(1.2 * CENTERS[truth] + rng().normal(size=(100_000, 2)), draws=100)
    assert_finds(result, truth)
    assert np.mean(result.labels[truth == 2] == 2) > 0.95


@pytest.mark.slow
def test_the_simulation_of_the_paper():
    assert sum(fit(px.datasets.two_class(seed).data).n_clusters == 2 for seed in range(20)) >= 19


@pytest.mark.slow
def test_ten_rows_of_noise_are_one_cluster():
    assert [fit(rng(seed).normal(size=(10, 2))).n_clusters for seed in range(4)] == [1] * 4


@pytest.mark.slow
def test_groups_three_deviations_apart():
    samples = (
        rng(seed).normal(size=(200, 2)) + np.outer(HALVES[:200], [3, 0]) for seed in range(10)
    )
    assert sum(fit(x, draws=300).n_clusters == 2 for x in samples) >= 9


@pytest.mark.slow
def test_a_shallow_valley_in_many_rows():
    truth = np.arange(2000) % 2
    assert_finds(fit(rng().normal(size=2000) + 2.5 * truth, draws=300), truth, 0.55)


@pytest.mark.slow
def test_old_faithful_has_one_answer():
    result = fit(px.datasets.faithful())
    assert result.n_clusters_credible_set() == [result.n_clusters] == [2] != [result.k_mode()]
    assert text(result).startswith("parsimix fit: 2 clusters in 272 rows × 2 columns Clusters P(2)")
    counts = result.idata["posterior"]["n_clusters"].values.ravel()
    np.testing.assert_array_equal(counts, result._clustering.sampled.counts)


@pytest.mark.parametrize("family", px.families.index)
def test_the_sampler_counts_the_clusters_of_the_draws_that_it_stores(family):
    result = fit(rng().standard_t(2, (120, 3)) * [1, 5, 9], family, draws=40, chains=2)
    counts = result.idata["posterior"]["n_clusters"].values.ravel()
    np.testing.assert_array_equal(counts, result._clustering.sampled.counts)


def test_a_trace_from_pymc_gets_its_clusters_counted():
    with px.mixture_model(px.datasets.faithful()) as model:
        idata = pm.sample(60, tune=20, chains=2, cores=1, random_seed=0, progressbar=False)
    result = px.Fit(model, idata)
    assert result.n_clusters == np.median(result.idata["posterior"]["n_clusters"]) == 2


@pytest.mark.parametrize("options", [{"merge": False}, {"partition": px.FiniteMixture(3)}])
def test_components_are_not_merged_against_the_users_wish(options):
    data = rng().lognormal(size=(500, 2))
    result = fit(data, "VVV", draws=100, outliers=False, **options)
    assert adjusted_rand_score(result.partition("vi"), result.labels) > 0.95
    assert result.n_clusters_posterior().tolist() == result.k_posterior().tolist()


def test_a_merged_cluster_has_its_own_spread_under_a_family_that_tiles_it():
    data = rng().normal(size=(600, 2)) * [4, 1] + np.outer(np.arange(600) % 2, [0, 12])
    result = fit(data, "EII", draws=100)
    assert result.n_clusters == 2 < result.k_mode()
    assert np.sqrt(result.covariances[0].diagonal()) == pytest.approx([4, 1], rel=0.2)


class TestOutliers:
    STREWN = np.r_[
        CENTERS[1] + rng().normal(size=(150, 2)), CENTERS[2] + rng(1).normal(size=(150, 2))
    ]
    STREWN = np.r_[STREWN, rng(2).uniform(-10, 16, (150, 2))]

    @pytest.fixture(scope="class")
    @classmethod
    def strewn(cls):
        return fit(cls.STREWN, draws=200)

    def test_a_background_is_counted_apart(self, strewn):
        assert strewn.n_clusters == 2 == len(strewn.clusters()) == len(strewn.means)
        assert (
            np.mean(strewn.labels[300:] == -1) > 0.75 and np.mean(strewn.labels[:300] == -1) < 0.05
        )
        assert f"2 clusters and {(strewn.labels == -1).sum()} outliers" in text(strewn)
        assert np.diagonal(strewn.covariances, 0, 1, 2) == pytest.approx(1, abs=0.5)

    def test_every_summary_agrees_on_them(self, strewn):
        membership = strewn.membership()
        assert membership.columns.tolist() == [0, 1, -1]
        assert np.mean(membership.idxmax(axis=1) == strewn.labels) > 0.99
        assert np.mean(strewn.predict(self.STREWN) == strewn.labels) > 0.98
        assert strewn.novelty([[-8, -8], [6, 0]]) == pytest.approx([1, 0], abs=0.05)
        assert np.mean(strewn.simulate(3000, 0).index == -1) == pytest.approx(1 / 3, abs=0.06)
        assert np.array_equal(strewn.regroup(1).labels, np.minimum(strewn.labels, 0))

    def test_they_can_be_left_as_clusters(self):
        assert fit(self.STREWN, "VVV", outliers=False, draws=50).labels.min() == 0

    def test_one_outlier_does_not_choose_the_columns_shown(self):
        data = rng().normal(size=(300, 8))
        data[:150, :5] += 3
        data[0, 7] = 12
        result = fit(data)
        assert "2 clusters and 1 outlier in" in text(result) and result.labels[0] == -1
        assert "x7" not in {ax.get_ylabel() for ax in result.plot_clusters().ravel()}


class TestPilesAndCopies:
    @pytest.mark.slow
    def test_a_floor_is_censored(self):
        result = fit(np.maximum(rng().normal(size=(400, 2)), -0.5))
        assert result.n_clusters == 1 and "at -0.5 in 'x1' (a floor)" in text(result)
        assert result.means[0] == pytest.approx(0, abs=0.2)

    def test_a_ceiling_is_censored(self):
        result = fit(np.minimum(BLOBS, 6.5))
        assert_finds(result, TRUTH, 0.95)
        assert "(a ceiling)" in text(result)

    @pytest.mark.parametrize("kind", ["normal", "exponential"])
    @pytest.mark.slow
    def test_a_noise_column_that_is_half_zeros(self, kind):
        noise = getattr(rng(1), kind)(size=300) * (rng(2).random(300) < 0.5)
        assert_finds(fit(np.c_[rng().normal(size=(300, 2)) + 6 * HALVES[:, None], noise]), HALVES)

    def test_few_rows_copied(self):
        assert_finds(fit(np.repeat(BLOBS[::5], 3, 0)), np.repeat(TRUTH[::5], 3))

    def test_copies_give_the_fit_of_the_distinct_rows(self, tmp_path):
        clean = pd.DataFrame(BLOBS, columns=["a", "b"])
        clean.iloc[4, 0] = np.nan
        source = np.repeat(np.arange(300), np.r_[[2] * 5, rng().integers(1, 4, 295)])
        copied = clean.iloc[source].reset_index(drop=True)
        first = fit(clean, draws=50)
        fit(copied, draws=50).save(tmp_path / "fit.nc")
        second = px.load(tmp_path / "fit.nc")
        assert "Each row is modelled once" in text(second)
        assert adjusted_rand_score(second.labels, first.labels[source]) == 1
        assert second.clusters()["size"].is_monotonic_decreasing
        np.testing.assert_array_equal(second.partition("binder"), first.partition("binder")[source])
        np.testing.assert_allclose(second.uncertainty(), first.uncertainty().iloc[source])
        np.testing.assert_allclose(second.similarity(), first.similarity(source))
        np.testing.assert_allclose(second.completed(), first.completed().iloc[source])
        assert second.imputed().index.tolist() == [(8, "a"), (9, "a")]
        assert second.clusters()["size"].sum() == len(copied) == len(second.extend(5).labels)
        assert 0 < second.expected_loss() < 0.3


class TestRegrouping:
    NESTED = np.arange(400) // 100

    @pytest.fixture(scope="class")
    @classmethod
    def nested(cls):
        centers = np.array([[0, 0], [7, 0], [40, 0], [40, 12]])
        return fit(centers[cls.NESTED] + rng().normal(size=(400, 2)), "VVV", draws=100)

    @pytest.mark.parametrize("k, joined", [(1, [0] * 4), (2, [0, 0, 1, 1]), (3, [0, 0, 1, 2])])
    def test_coarser_clusters_join_the_nearest(self, nested, k, joined, tmp_path):
        nested.regroup(k).save(tmp_path / "fit.nc")
        coarse = px.load(tmp_path / "fit.nc")
        assert coarse.n_clusters == k == len(coarse.means) and nested.n_clusters == 4
        assert adjusted_rand_score(np.take(joined, self.NESTED), coarse.labels) == 1
        np.testing.assert_array_equal(coarse.predict(coarse.completed()), coarse.labels)

    @pytest.mark.parametrize("k", [2, 3, 4])
    def test_finer_clusters_are_parts(self, k):
        whole = fit(px.datasets.faithful(), "VVV", draws=100)
        parts = whole.regroup(k)
        assert parts.n_clusters == k and np.isfinite(parts.summary()).all(axis=None)
        assert (pd.crosstab(parts.labels, whole.labels) > 0).sum(axis=1).max() == 1
        assert np.bincount(parts.labels).min() >= 5

    def test_impossible_numbers_are_refused(self, nested):
        with pytest.raises(ValueError, match="FiniteMixture.200"):
            nested.regroup(200)
        with pytest.raises(ValueError, match="n_clusters must be at least 1"):
            nested.regroup(0)
        assert pickle.loads(pickle.dumps(nested.regroup(2))).n_clusters == 2
