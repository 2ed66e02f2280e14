import numpy as np
import pytest
from scipy.stats import entropy
from synthetic_draws import blobs, gibbs

from parsimix.summaries.clusters.matching import Matching, place_undecided
from parsimix.summaries.clusters.partitions import Partitions
from parsimix.summaries.clusters.point_partition import expected_loss, point_partition
from parsimix.summaries.clusters.similarity import similarity


def all_partitions(n):
    found = [[0]]
    for _ in range(n - 1):
        found = [[*p, k] for p in found for k in range(max(p) + 2)]
    return np.array(found)


def vi(a, b):
    def bits(labels):
        return entropy(np.unique(labels, return_counts=True)[1], base=2)

    return 2 * bits(1000 * a + b) - bits(a) - bits(b)


def binder(a, b):
    return np.mean((a[:, None] == a) != (b[:, None] == b))


def noisy_draws(rng, n_rows, n_draws, k, noise):
    modes = rng.integers(k, size=(2, n_rows))[rng.integers(2, size=n_draws)]
    return np.where(rng.random(modes.shape) < noise, rng.integers(k, size=modes.shape), modes)


@pytest.mark.parametrize(("loss", "distance"), [("vi", vi), ("binder", binder)])
def test_expected_loss_follows_its_definition(loss, distance):
    rng = np.random.default_rng(0)
    draws = noisy_draws(rng, 30, 6, 4, 0.05)
    labels = rng.integers(3, size=30)  # cuts rows that every draw keeps together
    expected = np.mean([distance(labels, draw) for draw in draws])
    assert expected_loss(Partitions.from_labels(draws), labels, loss) == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["vi", "binder"])
@pytest.mark.parametrize("seed", range(8))
def test_search_finds_the_best_of_all_partitions(loss, seed):
    draws = noisy_draws(np.random.default_rng(seed), 7, 250, 4, 0.1 * (seed % 4))
    partitions = Partitions.from_labels(draws)
    candidates = all_partitions(7)
    losses = np.array([expected_loss(partitions, labels, loss) for labels in candidates])
    for most in (None, 2, 1):
        best = losses[candidates.max(1) < (most or partitions.slots.shape[1])].min()
        found = point_partition(partitions, loss, most)
        assert expected_loss(partitions, found, loss) == pytest.approx(best)


@pytest.mark.parametrize("loss", ["vi", "binder"])
def test_no_draw_and_no_single_move_is_better(loss):
    x, truth = blobs(3.5 * np.arange(5), size=8)
    draws = gibbs(x, truth, ["x"], chains=1, draws=220)["posterior"]["labels"].values[0]
    partitions = Partitions.from_labels(draws)
    labels = point_partition(partitions, loss)
    rivals = list(draws)
    for row in range(len(x)):
        for cluster in range(min(labels.max() + 2, partitions.slots.shape[1])):
            rivals.append(np.where(np.arange(len(x)) == row, cluster, labels))
    best_rival = min(expected_loss(partitions, rival, loss) for rival in rivals)
    assert expected_loss(partitions, labels, loss) <= best_rival + 1e-12
    assert (np.diff(np.bincount(labels)) <= 0).all()


def test_many_clusters_are_found_though_every_draw_merges_some():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(300), 2)
    draws = np.array([np.where(truth % 5 == s % 5, truth ^ 1, truth) for s in range(20)])
    draws[:, 0] = 300 + rng.integers(2, size=20)
    draws = np.vstack([draws, np.arange(600) % 400])  # room for as many clusters as the truth has
    labels = point_partition(Partitions.from_labels(draws))
    assert vi(labels[2:], truth[2:]) == pytest.approx(0, abs=1e-9)


def test_similarity_is_the_share_of_draws_that_join_two_rows():
    draws = noisy_draws(np.random.default_rng(0), 40, 30, 3, 0.02)
    rows = np.array([5, 3, 3, *range(10, 40)])
    expected = (draws[:, rows, None] == draws[:, None, rows]).mean(0)
    np.testing.assert_allclose(similarity(Partitions.from_labels(draws), rows), expected)


def test_similarity_across_blocks_of_rows_and_draws():
    draws = noisy_draws(np.random.default_rng(0), 2300, 600, 3, 0.05)
    matrix = similarity(Partitions.from_labels(draws), np.arange(2300))
    np.testing.assert_allclose(matrix[::100], (draws[:, ::100, None] == draws[:, None]).mean(0))


def test_similarity_refuses_a_matrix_that_is_too_large():
    partitions = Partitions.from_labels(np.zeros((2, 100_000), np.int8))
    with pytest.raises(ValueError, match=r"80\.0 GB.*rows="):
        similarity(partitions, np.arange(100_000))


def test_splits_and_merges_are_shared_out_by_rows():
    labels = np.array([0, 0, 0, 0, 1, 1])
    split, merged = [0, 0, 0, 1, 2, 2], [0] * 6
    partitions = Partitions.from_labels(np.array([split, merged]))
    matching = Matching.between(partitions, labels)
    np.testing.assert_allclose(matching.distinct.mean(0), [1, 0.5])
    expected = np.where(labels == 0, (1 + 4 / 6) / 2, (0 + 4 / 6) / 2)
    np.testing.assert_allclose(matching.membership(partitions)[:, 0], expected)


def test_a_row_midway_between_clusters_is_not_a_cluster_but_an_outlier_is():
    truth = np.repeat([0, 1], 50)
    midway, outlier = [0] * 9 + [1] * 8 + [2] * 3, [3] * 14 + [0] * 6
    draws = np.array([[*truth, *pair] for pair in zip(midway, outlier[::-1], strict=True)])
    partitions = Partitions.from_labels(draws)
    labels = point_partition(partitions)
    assert np.bincount(labels).tolist() == [50, 50, 1, 1]
    assert place_undecided(partitions, labels, np.zeros(102, bool))[-2:].tolist() == [0, 2]


def test_a_sliver_of_a_passing_component_is_not_a_cluster():
    labels = np.repeat([0, 1, 2], [50, 50, 3])
    draws = np.tile(labels, (20, 1))
    draws[:7, 100:], draws[7:13, 100:] = 0, 1
    draws[13:, :4] = 2  # the sliver is never the larger part of its component
    placed = place_undecided(Partitions.from_labels(draws), labels, np.zeros(103, bool))
    assert np.bincount(placed).tolist() == [53, 50]


def test_an_empty_row_is_not_a_cluster_but_an_incomplete_outlier_is():
    truth = np.repeat([0, 1, 2], 30)
    draws = np.array([[*truth, draw % 3, 3 if draw % 10 else 4] for draw in range(30)])
    partitions = Partitions.from_labels(draws)
    labels = point_partition(partitions)
    assert labels[-2] >= 3
    placed = place_undecided(partitions, labels, np.arange(92) >= 90)
    assert np.bincount(placed).tolist() == [31, 30, 30, 1]
    assert placed[-1] == 3
