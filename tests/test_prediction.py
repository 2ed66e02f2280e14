import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm
from synthetic_draws import blobs, fit_of, log_normal, sampled_fit, without

from parsimix.numerics.stacks import Gaussians

X, TRUTH = blobs([[0, 0, 0], [9, 0, 4], [0, 9, 9]])
X = X @ [[1, 0.3, 0], [0, 1, 0.3], [0, 0, 1]]
DATA = pd.DataFrame(X, columns=list("abc"))


@pytest.fixture(scope="module", params=["VVV", "VVI"])
def sampled(request):
    fit, groups = sampled_fit(DATA, TRUTH, request.param)
    if request.param == "VVI":
        fit = fit_of(DATA, without(groups, "covariances"), "VVI")
    return fit, groups


def flat(groups, *names):
    return [np.concatenate(groups["posterior"][name].values) for name in names]


def log_densities(groups, rows, columns=(0, 1, 2)):
    """The mixture of every draw, of shape (draw, row), on the given columns."""
    columns = list(columns)
    return np.array(
        [
            logsumexp(
                log_normal(rows[:, columns], m[:, columns], c[:, columns][..., columns]), 1, w
            )
            for w, m, c in zip(*flat(groups, "weights", "means", "covariances"), strict=True)
        ]
    )


def test_predict_agrees_with_labels_and_matches_columns_by_name(sampled):
    fit, _ = sampled
    np.testing.assert_array_equal(fit.predict(DATA[["c", "a", "b"]]), fit.labels)
    np.testing.assert_allclose(fit.predict_proba(X), fit.membership(), atol=0.1)
    np.testing.assert_allclose(fit.predict_proba(X)[5], fit.predict_proba(X[5])[0])
    with pytest.raises(ValueError, match="missing columns 'b'"):
        fit.predict(DATA[["a", "c"]])


@pytest.mark.parametrize("columns", [(0, 1, 2), (0, 2), (1,)])
def test_score_is_the_mean_density_with_missing_cells_integrated_out(sampled, columns):
    fit, groups = sampled
    rows = np.full_like(X, np.nan)
    rows[:, columns] = X[:, columns]
    expected = logsumexp(log_densities(groups, X, columns), axis=0) - np.log(300)
    # Only the share of unseen clusters is approximated.
    np.testing.assert_allclose(fit.score_samples(rows), expected, atol=0.02)


@pytest.mark.filterwarnings("error")
def test_empty_and_distant_rows(sampled):
    fit, groups = sampled
    rows = [[np.nan] * 3, [1e6] * 3, fit.means[0]]
    weights, sizes = flat(groups, "weights", "sizes")
    np.testing.assert_allclose(fit.predict_proba(rows)[0], fit.weights, atol=1e-3)
    np.testing.assert_allclose(fit.predict_proba(rows).sum(1), 1)
    expected = [weights[sizes == 0].sum() / len(weights), 1, 0]
    np.testing.assert_allclose(fit.novelty(rows), expected, atol=1e-4)
    assert fit.score_samples(rows)[0] == pytest.approx(0, abs=1e-9)


def test_overflowing_and_weightless_empty_slots_are_harmless(sampled):
    fit, groups = sampled
    posterior = groups["posterior"].drop_vars("variances", errors="ignore").copy(deep=True)
    empty = posterior["sizes"].values == 0
    posterior["covariances"].values[empty] = np.inf
    posterior["weights"].values[0][empty[0]] = 0
    other = fit_of(DATA, {"posterior": posterior}, fit.family)
    np.testing.assert_allclose(other.score_samples(X), fit.score_samples(X), atol=0.05)


def test_density_integrates_to_one_and_simulated_rows_follow_it(sampled):
    fit, _ = sampled
    band = fit.density("b", np.arange(-30, 40, 0.05))
    cdf = 0.05 * (band["estimate"].cumsum() - band["estimate"] / 2)
    assert cdf.iloc[-1] == pytest.approx(1, abs=1e-3)
    bulk = band[band["estimate"] > 0.01]
    assert (bulk["lower"] < bulk["estimate"]).all() and (bulk["estimate"] < bulk["upper"]).all()
    rows = fit.simulate(20_000, random_seed=0)
    observed = np.searchsorted(np.sort(rows["b"]), cdf.index) / len(rows)
    assert abs(observed - cdf).max() < 2 / np.sqrt(len(rows))
    np.testing.assert_allclose(rows.loc[0].cov(), fit.covariances[0], atol=0.15)


def test_pointwise_log_likelihood_sums_labels_out_and_is_bounded(sampled):
    fit, groups = sampled
    pointwise = fit.with_log_likelihood()["log_likelihood"]["data"]
    np.testing.assert_allclose(np.concatenate(pointwise.values), log_densities(groups, X))
    thin = fit.with_log_likelihood(max_values=13_000)["log_likelihood"]["data"]
    assert thin.size <= 13_000
    np.testing.assert_array_equal(thin, pointwise.sel(draw=thin["draw"]))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_arviz_compares_fits():
    tilted = X @ [[1, 1, 0], [0, 1, 1], [0, 0, 1]]
    fits = {name: sampled_fit(tilted, TRUTH, name, spare=0)[0] for name in ("VVI", "VVV")}
    ranking = az.compare({name: fit.with_log_likelihood() for name, fit in fits.items()})
    assert ranking.index.tolist() == ["VVV", "VVI"]


def test_log_sums_match_scipy_over_many_patterns_and_blocks():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(3, 10, 12))
    gaussians = Gaussians(rng.normal(size=(3, 10)), roots @ roots.mT)
    rows = rng.normal(size=(700, 10))
    rows[::10][rng.random((70, 10)) < 0.3] = np.nan
    result = gaussians.log_sums(rows, np.array([0.2, 0.3, 0.5]), np.array([0, 1, 0]))
    for i in [*range(0, 700, 10), 1, 299, 699]:
        seen = ~np.isnan(rows[i])
        a, b, c = (
            multivariate_normal.pdf(rows[i, seen], mean[seen], covariance[seen][:, seen])
            for mean, covariance in zip(*gaussians[:2], strict=True)
        )
        np.testing.assert_allclose(result[:, i], np.log([0.2 * a + 0.5 * c, 0.3 * b]))


def test_imputations_are_mixtures_of_conditional_gaussians(sampled):
    complete, groups = sampled
    data = DATA.set_axis([f"r{i}" for i in DATA.index])
    data.iloc[3, 1] = data.iloc[50, [0, 2]] = data.iloc[60, 1] = data.iloc[100] = np.nan
    fit = fit_of(data, groups, complete.family)
    cells = fit.imputed(0.8)
    assert cells.index.tolist() == [i for i, missing in data.isna().stack().items() if missing]

    labels, means, covariances = flat(groups, "labels", "means", "covariances")
    for (name, column), cell in cells.iterrows():
        row, j, seen = data.index.get_loc(name), "abc".index(column), data.loc[name].notna().values
        m, c = (values[np.arange(300), labels[:, row]] for values in (means, covariances))
        slopes = np.linalg.solve(c[:, seen][..., seen], c[:, seen, j, None])[..., 0]
        centres = m[:, j] + (slopes * (X[row, seen] - m[:, seen])).sum(1)
        sds = np.sqrt(c[:, j, j] - (slopes * c[:, j, seen]).sum(1))
        assert cell["estimate"] == pytest.approx(centres.mean())
        assert cell["sd"] == pytest.approx(np.sqrt(centres.var() + np.mean(sds**2)))
        tails = [norm.cdf(cell[end], centres, sds).mean() for end in ("lower", "upper")]
        assert tails == pytest.approx([0.1, 0.9], abs=2e-3)
        assert fit.completed().loc[name, column] == cell["estimate"]
    assert complete.imputed().empty
