import pickle

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from synthetic_draws import blobs, fit_of, sampled_fit, shuffle_slots, without

import parsimix as px
from parsimix import result
from parsimix.models.mixture import specify
from parsimix.models.partitions.builtin import DirichletProcess
from parsimix.summaries.clusters.clustering import Clustering

CENTRES = np.array([[0, 0], [9, 0], [0, 9]])
X, TRUTH = blobs(CENTRES)
DATA = pd.DataFrame(X, [f"r{i}" for i in range(len(X))], ["size", "<b>$/é"])


@pytest.fixture(scope="module")
def sampled():
    return sampled_fit(DATA, TRUTH)


def everything(fit):
    new = [[1, 2], [4, np.nan], [60, 60]]
    return [
        *(fit.labels, fit.partition("binder"), fit.k_table(), fit.membership(), fit.similarity()),
        *(fit.clusters(), fit.summary(), fit.covariances, fit.imputed()),
        *(fit.predict(new), fit.predict_proba(new), fit.novelty(new), fit.score_samples(new)),
        *(fit.density(), fit.simulate(20, random_seed=0)),
        fit.with_log_likelihood()["log_likelihood"]["data"],
        *(fit.diagnostics.table, fit.diagnostics.disagreement),
    ]


@pytest.mark.parametrize("dropped", [(), ("labels",)])
@pytest.mark.parametrize("family", ["VVV", "VVI"])
def test_shuffling_components_changes_nothing(family, dropped):
    x, truth = blobs(0.35 * CENTRES)  # overlapping, so that draws split and merge
    groups = without(sampled_fit(x, truth, family, draws=50)[1], *dropped)
    x[::9, 1] = np.nan
    first, second = fit_of(x, groups, family), fit_of(x, shuffle_slots(groups, seed=1), family)
    for a, b in zip(everything(first), everything(second), strict=True):
        np.testing.assert_array_equal(np.asarray(a, float), np.asarray(b, float))
    assert repr(first) == repr(second)
    if not dropped:
        np.testing.assert_array_equal(first.partition("map"), second.partition("map"))


def test_clusters_match_the_groups_that_made_the_data(sampled):
    fit, _ = sampled
    np.testing.assert_array_equal(fit.labels, TRUTH)
    np.testing.assert_allclose(fit.weights, np.bincount(TRUTH) / len(X), atol=0.01)
    for k in range(3):
        np.testing.assert_allclose(fit.means[k], X[k == TRUTH].mean(0), atol=0.05)
        np.testing.assert_allclose(fit.covariances[k], np.cov(X[k == TRUTH].T), atol=0.12)
    assert fit.membership().index.equals(DATA.index)
    assert fit.uncertainty().max() < 0.05
    assert fit.expected_loss() == pytest.approx(fit.expected_loss(np.array(list("abc"))[TRUTH]))


def test_k_summaries_count_the_draws(sampled):
    fit, groups = sampled
    sizes = groups["posterior"]["sizes"].values
    for min_size, rows in [(1, 1), (10, 10), (0.1, 12.6)]:
        expected = pd.Series((sizes >= rows).sum(2).ravel()).value_counts(normalize=True)
        posterior = fit.k_posterior(min_size)
        assert posterior[posterior > 0].to_dict() == pytest.approx(expected.to_dict())
        assert fit.k_mode(min_size) == expected.idxmax()
    chosen = fit.k_posterior()[fit.k_credible_set(0.95)]
    assert chosen.sum() >= 0.95 > chosen.sum() - chosen.min()
    assert fit.k_table(10).columns.tolist() == ["prior", "posterior", "posterior, ≥ 10 rows"]


def test_prior_of_large_clusters_has_the_mean_that_ewens_formula_gives(sampled):
    mixture = specify(DATA, partition=DirichletProcess(1.0))
    fit = result.fit_of(Clustering(mixture, sampled[1]))
    prior = fit.k_prior(10)
    # With alpha 1, the expected number of clusters of j rows is 1 / j.
    assert prior @ prior.index == pytest.approx(sum(1 / np.arange(10, len(X) + 1)), abs=0.12)


def test_map_partition_is_the_draw_of_highest_log_joint(sampled):
    _, groups = sampled
    posterior = groups["posterior"]
    chain, draw = np.unravel_index(posterior["K"].values.argmax(), posterior["K"].shape)
    stats = groups["sample_stats"].copy(deep=True)
    stats["log_joint"][chain, draw] = 1e6
    labels = fit_of(DATA, groups | {"sample_stats": stats}).partition("map")
    expected = posterior["labels"].values[chain, draw]
    np.testing.assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)


@pytest.mark.filterwarnings("error")
def test_summary_decomposes_the_relabelled_covariances(sampled):
    fit, _ = sampled
    draws = fit.relabelled["posterior"]
    turn, lengths = draws["orientations"].values, (draws["volumes"] * draws["shapes"]).values
    np.testing.assert_allclose(turn * lengths[..., None, :] @ turn.mT, draws["covariances"])
    np.testing.assert_allclose(draws["shapes"].prod("axis"), 1)
    row = fit.summary(0.8).loc[1, "mean"].loc["size"]
    means = draws["means"].sel(cluster=1, data_column="size").values
    np.testing.assert_allclose(row, [means.mean(), means.std(), *np.quantile(means, [0.1, 0.9])])


def test_relabelled_means_mix_where_raw_ones_switch(sampled):
    fit, _ = sampled
    table = az.summary(fit.relabelled, var_names=["means"], round_to=4)
    assert len(table) == 6
    assert table["sd"].max() < 0.25 and table["r_hat"].max() < 1.05


def test_a_shared_covariance_stays_shared(sampled):
    posterior = sampled[1]["posterior"].copy(deep=True)
    posterior["covariances"][:] = posterior["entropy"].values[..., None, None, None] * np.eye(2)
    covariances = fit_of(DATA, {"posterior": posterior}, "EEE").relabelled["posterior"][
        "covariances"
    ]
    assert np.ptp(covariances.values, axis=2).max() == 0


def test_summaries_follow_extreme_units(sampled):
    fit, groups = sampled
    units, posterior = np.array([1e-8, 1e8]), groups["posterior"]
    scaled = posterior.assign(
        means=posterior["means"] * units + [0, 1e12],
        covariances=posterior["covariances"] * np.outer(units, units),
    )
    data = DATA * units + [0, 1e12]
    other = fit_of(data, groups | {"posterior": scaled})
    np.testing.assert_allclose(other.score_samples(data), fit.score_samples(DATA), atol=1e-8)
    np.testing.assert_allclose(other.summary().loc[0, "volume"], fit.summary().loc[0, "volume"])
    np.testing.assert_allclose(other.relabelled["posterior"]["shapes"].prod("axis"), 1)


@pytest.mark.parametrize(
    "moved",
    [["labels"], ["sizes", "weights", "means", "covariances"], ["labels", "means", "covariances"]],
)
def test_thinned_variables_give_the_summaries_of_their_draws(sampled, moved):
    _, groups = sampled
    kept = {"draw": slice(4, None, 15)}
    split = without(groups, *moved) | {"components": groups["posterior"][moved].isel(kept)}
    fit = fit_of(DATA, split)
    plain = fit_of(DATA, {name: group.isel(kept) for name, group in groups.items()})
    pd.testing.assert_frame_equal(fit.summary(), plain.summary())
    np.testing.assert_array_equal(fit.score_samples(X), plain.score_samples(X))
    pd.testing.assert_series_equal(fit.k_posterior(), sampled[0].k_posterior())


def test_a_trace_without_labels_redraws_them(sampled):
    fit = fit_of(DATA, without(sampled[1], "labels", "sizes"))
    np.testing.assert_array_equal(fit.labels, TRUTH)
    np.testing.assert_allclose(fit.similarity(), sampled[0].similarity(), atol=0.12)
    assert fit.k_mode(10) == 3


def test_a_trace_of_labels_alone_gives_partitions_and_explains_the_rest(sampled):
    fit = fit_of(DATA, {"posterior": sampled[1]["posterior"][["labels"]]})
    pd.testing.assert_series_equal(fit.k_posterior(), sampled[0].k_posterior())
    assert "3 clusters" in repr(fit)
    for call in (fit.summary, fit.simulate, fit.with_log_likelihood, lambda: fit.predict(X)):
        with pytest.raises(ValueError, match="var_names"):
            call()


def test_summaries_wait_until_asked_for_and_survive_pickling(sampled):
    fit = fit_of(DATA, sampled[1])
    assert not {"draws", "labels", "verdict", "model"} & (vars(fit) | vars(fit._clustering)).keys()
    summary, uncertainty = fit.summary(), fit.uncertainty()
    fit.labels[:] = 0
    pd.testing.assert_series_equal(fit.uncertainty(), uncertainty)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).summary(), summary)


def test_printout_explains_a_mode_of_k_above_n_clusters(sampled):
    posterior = sampled[1]["posterior"][["labels"]].copy(deep=True)
    posterior = posterior.isel(draw=[0] * len(X)).assign_coords(draw=range(len(X)))
    posterior["labels"][:] = TRUTH
    for draw, row in enumerate(np.random.default_rng(0).permutation(len(X))):
        posterior["labels"][:, draw, row] = 3
    text = " ".join(repr(fit_of(DATA, {"posterior": posterior})).split())
    assert "The most probable number is 4, but the labels have 3 clusters" in text


def test_a_trace_of_k_alone_has_a_verdict(sampled):
    fit = fit_of(DATA, {"posterior": sampled[1]["posterior"][["K", "entropy"]]})
    assert fit.diagnostics.agreed is None and "K" in fit.diagnostics.table.index


def test_column_names_stay_text(sampled):
    fit = fit_of(DATA, sampled[1], comparison=pd.DataFrame({"score": [1.0]}, ["VVV"]))
    assert "<b>$/é" in repr(fit) and "fit.comparison" in repr(fit)
    assert "&lt;b&gt;$/é" in fit._repr_html_() and "<b>" not in fit._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.summary(90), "prob"),
        (lambda fit: fit.k_posterior(0), "min_size"),
        (lambda fit: fit.partition("rand"), "loss"),
        (lambda fit: fit.partition("map", max_clusters=2), "max_clusters"),
        (lambda fit: fit.expected_loss([0, 1]), "126 rows"),
        (lambda fit: fit.similarity(["r1"]), "positions"),
        (lambda fit: fit.density("height"), "No column 'height'"),
        (lambda fit: fit.simulate(-1), "n_rows"),
        (lambda fit: fit.extend(0), "draws"),
        (lambda fit: fit.extend(10), "pm.sample"),
        (lambda fit: fit.with_log_likelihood(100), "max_values=12600"),
        (lambda fit: fit_of(X[:50], fit._clustering.groups), "126 rows"),
        (
            lambda fit: fit_of(X, {"prior": xr.Dataset({"a": (("chain", "draw"), [[1]])})}),
            "no post",
        ),
    ],
)
def test_bad_arguments_are_named(sampled, call, message):
    with pytest.raises(ValueError, match=message):
        call(sampled[0])


@pytest.mark.parametrize("family", ["VEE", "VEI"])
def test_a_split_cluster_is_covered_within_its_family(family):
    data = px.datasets.faithful()  # most draws split the long eruptions in two
    fit = px.fit(data, family, draws=200, chains=2, random_seed=1, progressbar=False)
    own = np.cov(data[fit.labels == 0].T)
    assert np.trace(np.linalg.solve(fit.covariances[0], own)) / 2 == pytest.approx(1, abs=0.1)
    shapes = fit.relabelled.posterior["shapes"].values
    np.testing.assert_allclose(shapes[:, :, 0], shapes[:, :, 1])


def test_other_labels_regroup_every_summary(sampled):
    fine = sampled[0]
    coarse = result.fit_of(Clustering(fine.mixture, sampled[1], np.minimum(fine.labels, 1)))
    assert coarse.n_clusters == 2 < fine.n_clusters and "2 clusters" in repr(coarse)
    np.testing.assert_array_equal(coarse.predict(DATA), np.minimum(fine.predict(DATA), 1))
    np.testing.assert_allclose(coarse.weights[1], fine.weights[1:].sum(), atol=0.01)
    pooled = np.average(fine.means[1:], 0, fine.weights[1:])
    np.testing.assert_allclose(coarse.means[1], pooled, atol=0.1)
    assert coarse.membership().shape == (len(DATA), 2)
