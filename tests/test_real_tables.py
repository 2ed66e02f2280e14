"""Mixed columns, wide tables and what is known of each row, as users call them."""

import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import parsimix as px
from parsimix.numerics.records import Records
from parsimix.numerics.stacks import Gaussians

QUIET = {"random_seed": 0, "progressbar": False}
QUICK = QUIET | {"draws": 100, "chains": 2}
Z = np.arange(240) % 3 == 0
pytestmark = pytest.mark.filterwarnings("ignore:Columns set aside")


def survey():
    rng, n = np.random.default_rng(0), len(Z)
    frame = pd.DataFrame(
        {
            "name": [f"p{i}" for i in range(n)],
            "<b>$town$": np.where(
                Z, rng.choice(["Ely", "$Rye$"], n), rng.choice(["Hull", "Ely"], n)
            ),
            "age": rng.normal(30 + 25 * Z, 4),
            "smokes": pd.array(rng.random(n) < np.where(Z, 0.9, 0.2), "boolean"),
            "visits": rng.poisson(np.where(Z, 6, 1)),
            "grade": pd.Categorical.from_codes(rng.binomial(2, 0.2 + 0.6 * Z), [*"CBA"], True),
            "noise": rng.normal(size=n),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.04)


def factored(own, n=400, d=60):
    rng, z = np.random.default_rng(1), np.arange(n) % 2
    loadings = rng.normal(size=(2, d, 2))[z * own]
    means = np.zeros((2, d)) if own else 1.5 * rng.normal(size=(2, d))
    return means[z] + (loadings @ rng.normal(size=(n, 2, 1)))[..., 0] + rng.normal(
        0, 0.5, (n, d)
    ), z


@pytest.fixture(scope="module")
def mixed():
    return px.fit(survey(), "VVV", kinds={"visits": "count"}, **QUICK)


def assert_survives(fit, new, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for other in (px.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(other) == repr(fit) and other.kinds == fit.kinds
        assert_array_equal(other.labels, fit.labels)
        assert_array_equal(other.score_samples(new), fit.score_samples(new))
    assert other.profiles().equals(fit.profiles())
    longer = px.load(tmp_path / "fit.nc").extend(20)
    assert adjusted_rand_score(longer.labels, fit.labels) > 0.8


def assert_draws(fit):
    """Every summary and plot can be made."""
    n, k, width = len(fit.labels), fit.n_clusters, len(fit.columns)
    assert fit.means.shape == (k, width) and fit.covariances.shape == (k, width, width)
    assert len(fit.membership()) == len(fit.uncertainty()) == len(fit.partition()) == n
    assert fit.similarity().shape == (n, n) and fit.expected_loss() >= 0
    assert list(fit.simulate(5)) == list(fit.completed()) == fit.columns
    assert fit.completed().notna().all(axis=None) and fit.summary().notna().all(axis=None)
    assert fit.regroup(1).n_clusters == 1 and "<script" not in fit._repr_html_()
    assert np.isfinite(fit.with_log_likelihood()["log_likelihood"]["data"]).all()
    for plot in (fit.plot_clusters, fit.plot_profiles, fit.plot_uncertainty):
        np.ravel(plot())[0].figure.canvas.draw()


class TestMixedColumns:
    def test_the_groups_and_their_rates_are_found(self, mixed):
        assert adjusted_rand_score(Z, mixed.labels) > 0.95
        means = pd.DataFrame(mixed.means, columns=mixed.columns)
        assert_allclose(means[["smokes", "grade"]], [[0.2, 1.4], [0.9, 2.6]], atol=0.12)
        assert_allclose(means["visits"], [1, 6], rtol=0.15)
        assert means.iloc[:, 0].isna().all() and "grade (C < B < A)" in " ".join(
            repr(mixed).split()
        )

    def test_profiles_are_in_recorded_terms(self, mixed):
        found, frame = mixed.profiles(), survey()
        assert list(found.index.levels[1][[0, -1]]) == ["age", "noise"]
        own = frame[mixed.labels == 1]
        expected = {
            ("age", "mean"): own["age"].mean(),
            ("visits", "median"): own["visits"].median(),
            ("smokes", "rate of True"): own["smokes"].mean(),
            ("<b>$town$", "rate of Ely"): (own["<b>$town$"].dropna() == "Ely").mean(),
        }
        for key, value in expected.items():
            assert found.loc[(1, *key), "lower"] <= value <= found.loc[(1, *key), "upper"]
        width = found.loc[(1, "age", "mean"), ["lower", "upper"]].diff().iloc[1]
        assert width == pytest.approx(2 * 1.645 * own["age"].sem(), rel=0.25)

    def test_new_rows(self, mixed):
        frame = survey().iloc[:30]
        assert_array_equal(mixed.predict(frame.iloc[:, ::-1]), mixed.labels[:30])
        with pytest.warns(UserWarning, match="'Oslo' in '<b>"):
            unseen = mixed.predict_proba(frame.assign(**{"<b>$town$": "Oslo"}))
        assert_array_equal(unseen, mixed.predict_proba(frame.assign(**{"<b>$town$": None})))

    def test_the_probabilities_of_all_answers_sum_to_one(self, mixed):
        grid = pd.MultiIndex.from_product([[*"ABC"], [True, False], range(400)])
        new = grid.to_frame(False, ["grade", "smokes", "visits"]).reindex(columns=mixed.columns)
        assert np.exp(mixed.score_samples(new)).sum() == pytest.approx(1, abs=1e-3)

    def test_summaries_plots_and_saving(self, mixed, tmp_path):
        assert_draws(mixed)
        assert_survives(mixed, survey(), tmp_path)
        az.plot_trace(mixed.idata)
        assert mixed.plot_clusters(["grade", "visits"]).get_xticklabels()[0].get_text() == "C"
        with pytest.raises(ValueError, match="'grade' is ordinal"):
            mixed.density("grade")

    @pytest.mark.parametrize("convert", [pd.DataFrame, lambda frame: frame.to_numpy(float)])
    def test_indicators_give_the_fit_of_their_category(self, convert, tmp_path):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame({"a": rng.normal(6 * Z), "hue": rng.choice([*"rgby"], len(Z))})
        spelt = convert(pd.get_dummies(frame))
        fit, clean = (px.fit(each, "VVV", kinds="auto", **QUICK) for each in (spelt, frame))
        assert_array_equal(fit.score_samples(spelt), clean.score_samples(frame))
        assert fit.n_clusters == 2 and "Indicator columns are joined" in str(fit)
        assert_survives(fit, spelt, tmp_path)
        estimator = px.ParsimixMixture(draws=50, chains=1, random_state=0).fit(spelt)
        assert adjusted_rand_score(Z, estimator.predict(spelt)) > 0.95

    def test_without_a_continuous_column(self, tmp_path):
        frame = survey().drop(columns=["age", "noise"])
        fit = px.fit(frame, **QUICK)
        assert fit.family == "" and adjusted_rand_score(Z, fit.labels) > 0.7
        assert_draws(fit)
        assert_survives(fit, frame, tmp_path)

    def test_the_estimator_takes_a_frame_and_weights(self):
        estimator = px.ParsimixMixture("VVI", copies="once", draws=50, chains=1, random_state=0)
        labels = estimator.fit_predict(survey(), sample_weight=np.where(Z, 4, 1))
        assert (labels == estimator.predict(survey())).mean() > 0.95
        assert_allclose(estimator.weights_, [2 / 3, 1 / 3], atol=0.05)


def section_d(name):
    rng, z = np.random.default_rng(0), np.arange(600)[:, None] % 2
    if name == "answers":
        return (rng.random((300, 8)) < np.where(z[:300], 0.85, 0.15)).astype(int), [0.15, 0.85]
    if name == "counts":
        return rng.poisson(np.where(z, 5, 0.5), (600, 8)), [0.5, 5]
    x, anchors = np.rint(rng.normal(4 + 5 * z, 2, (600, 6))).clip(1, 12), np.array([1, 6, 12])
    x = np.where(rng.random(x.shape) < 0.5, anchors[abs(x[..., None] - anchors).argmin(-1)], x)
    return x, [x[::2].mean(), x[1::2].mean()]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["answers", "counts", "heaped ratings"])
def test_discrete_numbers_with_all_defaults(name):
    data, means = section_d(name)
    fit = px.fit(data, **QUIET)
    assert fit.n_clusters == 2 and fit.converged
    assert_allclose(np.sort(fit.means.mean(axis=1)), means, rtol=0.05, atol=0.03)


@pytest.mark.slow
class TestWideTables:
    def test_one_correlated_group_is_one_cluster(self):
        rng = np.random.default_rng(0)
        fit = px.fit(2 * rng.normal(size=(50, 1)) + rng.normal(size=(50, 30)), **QUIET)
        assert (fit.n_clusters, fit.family, fit.mixture.family.rank) == (1, "LRE", 1)
        assert np.median(fit.covariances) == pytest.approx(4, rel=0.4)

    def test_correlations_of_no_low_rank_get_a_full_family(self):
        factor = np.linalg.cholesky(0.9 ** abs(np.subtract.outer(range(50), range(50))))
        fit = px.fit(np.random.default_rng(0).normal(size=(500, 50)) @ factor.T, **QUICK)
        assert fit.n_clusters == 1 and fit.family in ("EEE", "VEE")

    def test_many_curved_groups_are_not_tiled_by_a_shared_matrix(self):
        rng, z, t = np.random.default_rng(0), np.arange(400) % 4, np.linspace(0, 1, 60)
        shifts = rng.normal(0, 0.1, (400, 1))
        curves = np.sin((6 + 4 * z[:, None]) * (t + shifts)) + 2 * np.cos(9 * z[:, None] * t)
        fit = px.fit(curves + rng.normal(0, 0.05, curves.shape), **QUIET)
        assert fit.family == "LRV" and adjusted_rand_score(z, fit.labels) > 0.9

    def test_groups_are_not_taken_for_factors(self):
        rng, z = np.random.default_rng(0), np.arange(120) % 4
        fit = px.fit(rng.normal(0, 0.8, (4, 100))[z] + rng.normal(size=(120, 100)), **QUICK)
        assert adjusted_rand_score(z, fit.labels) == 1

    @pytest.mark.parametrize("columns", [0, slice(None)])
    def test_a_code_is_an_outlier(self, columns):
        data, z = factored(False, 200)
        data[3, columns] = 1e30
        labels = px.fit(data, **QUICK).labels
        assert labels[3] == -1 and adjusted_rand_score(z, labels) > 0.95

    @pytest.mark.parametrize("own", [False, True])
    def test_the_family_and_its_groups_are_found(self, own, tmp_path):
        data, z = factored(own)
        data[::7, 3] = np.nan
        fit = px.fit(data, **QUICK)
        assert fit.family == ("LRV" if own else "LRE")
        assert adjusted_rand_score(z, fit.labels) > 0.85
        assert np.corrcoef(fit.imputed()["estimate"], factored(own)[0][::7, 3])[0, 1] > 0.5
        assert_draws(fit)
        assert_survives(fit, data, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["VVV", "LRV", "LRE", None])
def test_pymc_samples_the_same_model(family):
    """The step refuses a model whose density is not its own."""
    frame, options = survey().iloc[:60], {"kinds": {"visits": "count"}, "known": [0, 1] + [-1] * 58}
    if family:
        options |= {"errors": {"age": 1.0}, "censored": {"noise": (-1, None)}}
    data = frame if family else frame.drop(columns=["age", "noise"])
    with px.mixture_model(data, family or "VVV", truncation=12, **options) as model:
        quiet = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 0}
        idata = pm.sample(100, tune=10, chains=1, **quiet)
        new = pm.sample_posterior_predictive(idata, progressbar=False, random_seed=0)
    fit = px.Fit(model, idata)
    assert adjusted_rand_score(Z[:60], fit.labels) > 0.5
    simulated = new["posterior_predictive"]["x"].mean(["chain", "draw", "row"]).values
    recorded = np.nanmean(fit.mixture.table.cells, axis=0)
    assert_allclose(simulated[:-1], recorded[:-1], rtol=0.15, atol=0.2)


class TestWhatIsKnown:
    x = np.random.default_rng(0).normal(size=(240, 2)) + 6 * Z[:, None]

    def test_whole_weights_are_repeated_rows(self):
        weights = np.random.default_rng(1).integers(0, 4, len(Z))
        fit = px.fit(self.x, "EEE", weights=weights, **QUICK)
        repeated = px.fit(self.x.repeat(weights, axis=0), "EEE", **QUICK)
        assert fit.summary().equals(repeated.summary())
        assert adjusted_rand_score(Z, fit.labels) == 1

    def test_relative_weights_have_no_scale(self, tmp_path):
        weights = np.where(Z, 4.0, 1.0) * np.exp(0.5 * (self.x[:, 0] - 6 * Z))
        data = np.where(np.arange(480).reshape(-1, 2) % 41 == 0, np.nan, self.x)
        fit, scaled = (px.fit(data, "EEE", weights=weights * s, **QUICK) for s in (1, 1024))
        assert_array_equal(fit.means, scaled.means)
        assert_allclose(fit.means[0], np.average(self.x[Z], 0, weights[Z]), atol=0.15)
        assert fit.weights[0] == pytest.approx(weights[Z].sum() / weights.sum(), abs=0.03)
        assert_draws(fit)
        assert_survives(fit, data, tmp_path)

    def test_known_labels_part_and_join_groups_and_leave_room_for_more(self, tmp_path):
        rng, z = np.random.default_rng(0), np.arange(400) % 5
        x = np.array([[0, 0], [1.5, 0], [9, 0], [9, 9], [0, 9]])[z] + rng.normal(size=(400, 2))
        known = np.where(np.arange(400) < 200, np.array(["a", "b", "c", "c", None])[z], None)
        fit = px.fit(x, "EEE", known=known, **QUICK)
        names = fit.clusters()["known"].astype(object).fillna("new")
        assert sorted(names) == ["a", "b", "c", "new"]
        assert_array_equal(names[fit.labels[:200]], pd.Series(known[:200]).fillna("new"))
        assert names[fit.predict([[9, 9], [9, 0], [0, 9]])].tolist() == ["c", "c", "new"]
        assert_survives(fit, x, tmp_path)
        with pytest.raises(ValueError, match="known has 3 labels"):
            px.fit(x, known=known, partition=px.FiniteMixture(2))

    def test_errors_and_limits_give_the_true_moments(self, tmp_path):
        rng = np.random.default_rng(0)
        sds, true = rng.uniform(0.3, 1.5, 600), rng.normal(size=(600, 2))
        data = pd.DataFrame(
            {"a": true[:, 0] + rng.normal(0, sds), "b": true[:, 1].clip(0), "e": sds}
        )
        options = {"errors": {"a": "e"}, "censored": {"b": (0, None)}}
        fit = px.fit(data, "VVV", partition=px.FiniteMixture(1), **options, **QUICK)
        assert_allclose(fit.means[0], 0, atol=0.2)
        assert_allclose(fit.covariances[0], np.eye(2), atol=0.3)
        assert fit.profiles().loc[(0, "b", "mean"), "estimate"] == pytest.approx(fit.means[0, 1])
        assert_survives(fit, data, tmp_path)
        below = fit.score_samples({"a": [np.nan] * 2, "b": [0, -5]})
        assert_allclose(np.exp(below), (data["b"] == 0).mean(), atol=0.05)

    @pytest.mark.parametrize("form", ["full", "diagonal", "factored"])
    def test_densities_of_inexact_rows_match_scipy(self, form):
        rng = np.random.default_rng(0)
        loadings, noise, x = (
            rng.normal(size=(4, 2)) * (form != "diagonal"),
            rng.gamma(3, size=4),
            rng.normal(size=4),
        )
        whole, errors = loadings @ loadings.T + np.diag(noise), np.array([0.5, 0, 2, 0])
        parts = {"full": [whole], "diagonal": [noise], "factored": [noise, loadings]}[form]
        stack = Gaussians(np.zeros((1, 4)), *(each[None] for each in parts))
        values, sides = np.array([x, x, x, [x[0], np.nan, x[2], x[3]]]), np.zeros((4, 4))
        sides[2, 3] = -1
        rows = Records(values, None, np.outer([0, 1, 1, 0], errors), sides)
        noisy = whole + np.diag(errors**2)
        slopes = np.linalg.solve(noisy[:3, :3], noisy[:3, 3])
        tail = stats.norm.logcdf(x[3], slopes @ x[:3], np.sqrt(noisy[3, 3] - slopes @ noisy[:3, 3]))
        expected = [
            stats.multivariate_normal.logpdf(x, None, whole),
            stats.multivariate_normal.logpdf(x, None, noisy),
            stats.multivariate_normal.logpdf(x[:3], None, noisy[:3, :3]) + tail,
            stats.multivariate_normal.logpdf(x[[0, 2, 3]], None, whole[np.ix_(*[[0, 2, 3]] * 2)]),
        ]
        assert_allclose(stack.log_sums(rows, np.ones(1), np.zeros(1, int))[0], expected)
