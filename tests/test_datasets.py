import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from parsimix import datasets
from parsimix.models.components.families import FAMILIES


def test_iris_has_fishers_values():
    iris = datasets.iris(labels=True)
    assert iris["species"].value_counts().to_dict() == dict.fromkeys(
        ["setosa", "versicolor", "virginica"], 50
    )
    assert datasets.iris().equals(iris.drop(columns="species"))
    # These sums tell Fisher's table from a widely copied version with two wrong rows.
    assert_allclose(datasets.iris().sum(), [876.5, 458.6, 563.7, 179.9])


def test_faithful_has_its_published_means():
    faithful = datasets.faithful()
    assert faithful.shape == (272, 2)
    assert_allclose(faithful[["eruptions", "waiting"]].mean(), [3.487783, 70.897059], rtol=1e-6)


SIMULATORS = [
    datasets.two_class,
    lambda seed: datasets.blobs(4000, 3, 4, random_seed=seed),
    lambda seed: datasets.blobs(500, 1, 1, random_seed=seed),
    lambda seed: datasets.simulate("vvv", random_seed=seed),
    lambda seed: datasets.simulate("VEV", n_columns=1, n_clusters=1, random_seed=seed),
]


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_rows_follow_the_stated_means_and_covariances(simulator):
    data, labels, means, covariances = simulator(0)
    for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        white = np.linalg.solve(np.linalg.cholesky(covariance), (data[labels == k] - mean).T)
        error = 1 / np.sqrt(white.shape[1])
        assert_allclose(white.mean(axis=1), 0, atol=5 * error)
        assert_allclose(white @ white.T * error**2, np.eye(len(mean)), atol=5 * 2**0.5 * error)


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_a_seed_fixes_the_rows(simulator):
    assert_array_equal(simulator(1).data, simulator(1).data)
    assert not np.array_equal(simulator(1).data, simulator(2).data)


def test_two_class_has_the_papers_parameters():
    data, _, means, covariances = datasets.two_class(0)
    assert data.shape == (500, 2)
    assert_array_equal(means, [[0, 0], [3, 0]])
    assert_array_equal(covariances, [100 * np.eye(2), np.eye(2)])


def test_blobs_have_geometric_weights_and_bounded_axes():
    _, labels, _, covariances = datasets.blobs(100_000, 5, 4, random_seed=0)
    counts = np.bincount(labels)
    assert_allclose(counts[1:] / counts[:-1], 0.75, atol=0.04)
    assert np.abs(np.sqrt(np.linalg.eigvalsh(covariances)) - 1).max() <= 0.5


def letter(from_identity, between_clusters):
    """Name a constraint, insisting that it either holds exactly or fails clearly."""
    for name, departure in (("I", from_identity), ("E", between_clusters)):
        if np.abs(departure).max() < 1e-9:
            return name
        assert np.abs(departure).max() > 0.2
    return "V"


@pytest.mark.parametrize(("n_columns", "n_clusters"), [(4, 4), (2, 2), (3, 7)])
@pytest.mark.parametrize("family", FAMILIES)
def test_simulate_obeys_its_family_and_no_smaller_one(family, n_columns, n_clusters):
    for seed in range(5):
        data, labels, means, covariances = datasets.simulate(
            family, 200, n_columns, n_clusters, seed
        )
        log_axes = np.log(np.linalg.eigvalsh(covariances))
        log_volumes = log_axes.mean(axis=1, keepdims=True)
        log_shapes = log_axes - log_volumes
        shapes = covariances / np.exp(log_volumes)[:, :, None]
        products = shapes[:, None] @ shapes  # matrices share their axes if they commute
        found = (
            letter(np.inf, log_volumes - log_volumes[0])
            + letter(log_shapes, log_shapes - log_shapes[0])
            + letter(np.triu(shapes, 1), products - products.mT)
        )
        assert found == family
        nearest = np.linalg.norm(data[:, None] - means, axis=2).argmin(axis=1)
        assert (nearest == labels).mean() > 0.97


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: datasets.simulate("XYZ"), "Unknown family"),
        (lambda: datasets.simulate("VVV", n_rows=0), "n_rows"),
        (lambda: datasets.blobs(n_clusters=2.5), "n_clusters"),
        (lambda: datasets.blobs(spread=-1), "spread"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
