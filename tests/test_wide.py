"""The parts that only wide tables use: first tiles, the count of factors, and grouping on axes."""

import numpy as np
import pandas as pd
import pytest

from parsimix.models.groups.grouping import Grouping
from parsimix.models.mixture import specify
from parsimix.numerics.stacks import Gaussians
from parsimix.samplers.components.low_rank.start import tiles
from parsimix.selection.factors import are_related

D = 60
WIDE = specify(np.random.default_rng(0).normal(size=(200, D)), "EEE")
SMOOTH = 0.95 ** abs(np.subtract.outer(range(D), range(D)))


def groups_of(sizes, *gaussians):
    stack = Gaussians(*(np.array(each, float) for each in gaussians))
    groups = Grouping(WIDE).group_gaussians(np.array(sizes), stack, None, None)
    names = list(dict.fromkeys(groups[groups >= 0]))
    return [names.index(name) if name >= 0 else -1 for name in groups]


@pytest.mark.parametrize("gap, expected", [(1.5, [0, 0]), (5, [0, 1])])
@pytest.mark.parametrize("axis", [0, -1], ids=["narrowest", "widest"])
def test_a_gap_counts_in_deviations_along_its_own_axis(axis, gap, expected):
    variances, axes = np.linalg.eigh(SMOOTH)
    means = [np.zeros(D), gap * variances[axis] ** 0.5 * axes[:, axis]]
    assert groups_of([300, 300], means, [SMOOTH] * 2) == expected
    far = [*means, np.full(D, 1e9)]
    assert groups_of([300, 300, 1], far, [SMOOTH] * 3) == [*expected, -1]


def test_groups_that_differ_in_shape_alone_are_seen():
    flat = np.diag(np.where(np.arange(D) % 8 == 0, 1e-3, 1))
    other = np.roll(flat, 1, axis=(0, 1))
    assert groups_of([500, 500], np.zeros((2, D)), [flat, other]) == [0, 1]


@pytest.mark.parametrize("gap, expected", [(1.5, [0, 0]), (5, [0, 1])])
def test_a_gap_along_a_factor_counts_in_its_deviations(gap, expected):
    loadings = np.random.default_rng(0).normal(size=(D, 1))
    means = [np.zeros(D), gap * loadings[:, 0]]
    assert groups_of([300, 300], means, np.ones((2, D)), [loadings] * 2) == expected


@pytest.mark.parametrize("seed", range(3))
def test_tiles_keep_to_their_groups_however_small(seed):
    rng, z = np.random.default_rng(seed), np.repeat(range(4), [200, 200, 5, 1])
    rows = np.array([[1], [1], [5], [15]])[z] * rng.normal(size=(4, D))[z]
    labels = tiles(rows + rng.normal(size=rows.shape), 8, rng)
    assert set(labels) == set(range(8))
    commonest = pd.crosstab(labels, z).idxmax(axis=1).to_numpy()
    assert pd.Series(commonest[labels] == z).groupby(z).mean().min() > 0.9


@pytest.mark.parametrize("n, count", [(2, 1), (2, 2), (9, 9), (40, 7)])
def test_equal_rows_still_give_as_many_tiles_as_were_asked_for(n, count):
    assert set(tiles(np.ones((n, 5)), count, np.random.default_rng(0))) == set(range(count))


@pytest.mark.parametrize("seed", range(4))
def test_groups_with_light_tails_show_no_factor(seed):
    rng, z = np.random.default_rng(seed), np.arange(600)[:, None] % 2
    x, anchors = np.rint(rng.normal(4 + 5 * z, 2, (600, 6))).clip(1, 12), np.array([1, 6, 12])
    heaped = np.where(rng.random(x.shape) < 0.5, anchors[abs(x[..., None] - anchors).argmin(-1)], x)
    assert not are_related(heaped)
