"""The blocked sweep's bookkeeping, its threads, and the parameter draws between sweeps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import parsimix as px
from parsimix.models.mixture import specify
from parsimix.numerics.band import from_band
from parsimix.samplers import threads
from parsimix.samplers.chain import Chain
from parsimix.samplers.iteration import Moves
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up

OVERLAPPING = px.datasets.blobs(13_000, 5, 4, 1.0, random_seed=0).data  # three blocks of rows


@pytest.fixture(autouse=True)
def _threads_on_any_data(monkeypatch):
    monkeypatch.setattr(threads, "SHARED_WORK", 0)


@pytest.fixture
def chain():
    mixture = specify(OVERLAPPING, "VVV")
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0), threads=3)
    warm_up(chain, 1)
    return chain


def assert_statistics_match_labels(chain):
    clusters, moments, n = chain.clusters, chain.component, chain.rows.n
    values = chain.data.to_rows()
    for k in range(chain.n_clusters):
        rows = np.flatnonzero(clusters.labels[:n] == k)
        gaps = values[rows] - values[rows].mean(axis=0)
        assert (clusters.n_rows[k], clusters.row_sum[k]) == (len(rows), rows.sum())
        assert clusters.size[k] == moments.exponent[k] == moments.precision[k] == len(rows)
        np.testing.assert_allclose(moments.average[k], values[rows].mean(axis=0), atol=1e-10)
        np.testing.assert_allclose(from_band(moments.scatter[k]), np.tril(gaps.T @ gaps), atol=1e-8)


def test_statistics_follow_the_labels(chain):
    before = chain.clusters.labels.copy()
    with ThreadPoolExecutor(2) as pool:
        chain.advance(20, pool)
    assert (chain.clusters.labels != before).mean() > 0.05
    assert_statistics_match_labels(chain)


def test_an_outlier_that_leaves_a_cluster_leaves_its_statistics_whole():
    x = np.r_[OVERLAPPING[:200], np.full((1, 5), 1e8)]
    mixture = specify(x, "VVV")
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    chain.set_labels(np.zeros(len(x), int))
    chain.guess_parameters()
    chain.follow(Moves(collapsed_rows=len(x)))
    chain.advance(1)
    assert chain.sizes[chain.clusters.labels[chain.rows.position[-1]]] == 1
    assert_statistics_match_labels(chain)


def test_draws_do_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    options = {"draws": 10, "tune": 2, "chains": 2, "random_seed": 0, "progressbar": False}
    runs = [px.fit(OVERLAPPING, "VVV", cores=cores, **options) for cores in (1, 2, 6)]
    for group, name in (("components", "means"), ("sample_stats", "total_log_likelihood")):
        assert all(np.array_equal(r.idata[group][name], runs[0].idata[group][name]) for r in runs)


def test_mirrored_parameters_follow_their_conditional():
    """One cluster of three rows, against the normal-inverse-Wishart posterior."""
    x, kappa, dof = np.array([[0.0, 1.0], [2.0, 0.5], [1.0, 3.0]]), 2.0, 3.0
    prior = px.ComponentPrior(0.0, kappa, dof, 1.0)
    mixture = specify(x, "VVV", px.FiniteMixture(1), prior, standardize=False, resolution=0)
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    warm_up(chain, 0)
    chain.follow(Moves())
    center = x.sum(axis=0) / (kappa + 3)
    scale = np.eye(2) + x.T @ x - (kappa + 3) * np.outer(center, center)

    def pivots():
        root = from_band(chain.component.roots[0]) / mixture.scale
        gap = chain.component.means[0] * mixture.scale + mixture.center - center
        bartlett = root @ np.linalg.cholesky(scale)
        return [
            *stats.norm.cdf([*(root @ gap * (kappa + 3) ** 0.5), bartlett[1, 0]]),
            *stats.chi2.cdf(bartlett.diagonal() ** 2, [dof + 2, dof + 3]),
            stats.gamma.cdf(np.exp(chain.clusters.log_mass[0]), 4),
        ]

    fresh, mirrored = [], []
    for _ in range(4000):
        start = chain.rng.bit_generator.state
        chain.advance(1)
        fresh.append(pivots())
        chain.rng.bit_generator.state = start
        chain.advance(2)  # the same first iteration, and then its mirror
        mirrored.append(pivots())
    for first, second in zip(np.transpose(fresh), np.transpose(mirrored), strict=True):
        assert stats.kstest(second, "uniform").pvalue > 1e-4
        assert np.corrcoef(first, second)[0, 1] < -0.9


def test_a_shape_follows_its_posterior():
    """One cluster in two columns, where the shape is one number and the volume integrates out."""
    x, kappa, dof = np.array([[0.0, 0.1], [4.0, 0.3], [-3.0, -0.2]]), 1.0, 3.0
    prior = px.ComponentPrior(0.0, kappa, dof, 1.0)
    mixture = specify(x, "EVI", px.FiniteMixture(1), prior, standardize=False, resolution=0)
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    warm_up(chain, 0)
    chain.follow(Moves())
    sampled = np.empty(20_000)
    for draw in range(len(sampled)):
        chain.advance(10)
        deviations = mixture.scale / chain.component.matrix_roots[0, :, 0]
        sampled[draw] = np.log(deviations[0] / deviations[1])

    squares = (x**2).sum(axis=0) - x.sum(axis=0) ** 2 / (kappa + 3)
    grid = np.linspace(-15, 15, 30_001)
    trace = squares[0] * np.exp(-grid) + squares[1] * np.exp(grid)
    density = np.cosh(grid) ** -dof * (1 + trace) ** -(dof / 2 + 3)
    levels = np.interp(sampled, grid, density.cumsum() / density.sum())
    assert stats.kstest(levels, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("family", ["EVI", "EVV"])
def test_a_far_fetched_shape_does_not_stick(family, rows):
    """The first rows say nothing against a cluster that is flat along the second column."""
    x = np.array([[0.0, 0.0, 0.0], [6.0, 0.0, -5.0], [7.0, 3.0, 1.0], [8.0, -2.0, 5.0]])
    prior = px.ComponentPrior(np.array([1.0, 1e-7, 1.0]), 1.0, 6.0, 1.0)
    mixture = specify(x, family, prior=prior, standardize=False, resolution=0)
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    chain.set_labels((chain.rows.order >= rows).astype(int))
    chain.guess_parameters()
    chain.follow(Moves())
    chain.component.matrix_roots[0] = 0.0
    chain.component.matrix_roots[0, :, 0] = [1e-2, 1e4, 1e-2]
    chain.advance(200)
    assert chain.component.matrix_roots[0, 1, 0] < 100
