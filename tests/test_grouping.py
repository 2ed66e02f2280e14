"""The rule that gathers one draw's components into clusters, on mixtures that are written down."""

import numpy as np
import pytest
from scipy.stats import norm

from parsimix.models.groups import contrast
from parsimix.models.groups.grouping import Grouping, count_clusters
from parsimix.models.groups.state import Groups
from parsimix.models.mixture import specify
from parsimix.numerics.stacks import roots_of

ANY = specify(np.random.default_rng(0).normal(size=(20, 2)))


def arrays(components):
    sizes, means, sds = zip(*components, strict=True)
    spreads = np.array([np.eye(2) * np.square(sd) for sd in sds], float)
    return np.array(sizes), np.array(means, float), spreads


def groups_of(sizes, means, spreads, side=30.0):
    """The partition of the components, numbered by first appearance, with -1 for outliers."""
    grouping = Grouping(ANY)
    grouping.log_volume = means.shape[1] * np.log(side)
    groups = grouping.group(sizes, means, roots_of(spreads))
    names = list(dict.fromkeys(groups[groups >= 0]))
    assert count_clusters(groups) == len(names)
    return [names.index(name) if name >= 0 else -1 for name in groups]


@pytest.mark.parametrize(
    "components, expected",
    [
        ([(100, (0, 0), 1), (100, (3, 0), 1)], [0, 1]),
        ([(100, (0, 0), 1), (100, (2, 0), 1)], [0, 0]),
        ([(10**6, (0, 0), 1), (10**6, (2, 0), 1)], [0, 0]),
        ([(15, (0, 0), 1), (15, (2.5, 0), 1)], [0, 0]),
        ([(1000, (0, 0), 1), (1000, (2.5, 0), 1)], [0, 1]),
        ([(300, (0, 0), 1), (300, (0, 0), 6)], [0, 1]),
        ([(270, (0, 0), 1), (30, (0, 0), 3)], [0, 0]),
        ([(500, (0, 0), 0.5), (300, (1, 0), 0.8), (100, (2.5, 0), 1.3)], [0, 0, 0]),
        ([(99_900, (0, 0), 1), (100, (8, 0), 1)], [0, 1]),
        ([(300, (0, 0), 1), (1, (1, 1), 1), (1, (12, 0), 1)], [0, 0, -1]),
        ([(150, (0, 0), 1), (70, (-6, 0), (5, 9)), (70, (8, 0), (5, 9))], [0, -1, -1]),
        ([(1, (0, 0), 1), (1, (0, 0), 1)], [0, 0]),
    ],
    ids=[
        *("valley", "none", "none-ever", "chance", "shallow", "shapes", "tail", "skew", "rare"),
        *("stray", "background", "twins"),
    ],
)
def test_mixtures_with_a_plain_answer(components, expected):
    sizes, means, spreads = arrays(components)
    assert groups_of(sizes, means, spreads) == expected
    assert groups_of(sizes, means, spreads.diagonal(0, 1, 2)) == expected


def random_mixture(rng, k, d):
    factors = rng.normal(size=(k, d, d + 2)) / np.sqrt(d)
    return rng.integers(1, 200, k), 2 * rng.normal(size=(k, d)), factors @ factors.mT


@pytest.mark.parametrize("seed", range(20))
def test_units_and_order_change_nothing(seed):
    rng = np.random.default_rng(seed)
    sizes, means, spreads = random_mixture(rng, 8, 3)
    order, units = rng.permutation(8), np.array([1e-4, 1.0, 1e4])
    first = np.array(groups_of(sizes, means, spreads))[order]
    scaled = spreads[order] * np.outer(units, units)
    second = np.array(groups_of(sizes[order], means[order] * units + 5, scaled))
    assert np.array_equal(first[:, None] == first, second[:, None] == second)
    assert np.array_equal(first < 0, second < 0)


def test_the_kernels_follow_the_formulas_of_the_manual():
    sizes, means, spreads = random_mixture(np.random.default_rng(1), 2, 3)
    g = Groups({"K": 2, "d": 3, "width": 3, "rates": 0}, first_rate=np.zeros(1, int))
    g.start(sizes, means, roots_of(spreads))
    n, gap = sizes.sum(), means[1] - means[0]
    shares = sizes / n
    union = np.tensordot(shares, spreads, 1) + shares.prod() * np.outer(gap, gap)
    blur = (0.002 + 0.1 * 3 / n) * np.diag(union.diagonal())
    halves = np.linalg.slogdet(spreads + blur)[1] / 2
    average = spreads.mean(0) + blur
    w = np.linalg.solve(average, gap)
    distance = gap @ w / 8 + np.linalg.slogdet(average)[1] / 2 - halves.mean()
    assert contrast.distance(g, 0, 1) == pytest.approx(distance)

    gain = np.linalg.slogdet(union + blur)[1] / 2 - shares @ (halves - np.log(shares))
    gain *= (4 * shares.prod()) ** 2 if halves.argmax() == shares.argmin() else 1
    assert contrast._shape_gain(g, 0, 1, shares[0]) == pytest.approx(gain)

    sds = np.sqrt((spreads + blur) @ w @ w + w @ union @ w * (0.005 + 0.4 / sizes))
    x = np.linspace(-9 * sds.max(), gap @ w + 9 * sds.max(), 20_001)
    density = norm.pdf(x[:, None], [0, gap @ w], sds) @ shares
    centred = x - np.average(x, weights=density)
    m2, m3, m4 = (np.average(centred**power, weights=density) for power in (2, 3, 4))
    assert contrast._project(g, 0, 1, shares[0]) == pytest.approx(m4 / m2**2 - m3**2 / m2**3 - 3)
    banks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    assert contrast._valley(g) == pytest.approx(np.log(banks / density).max(), abs=0.02)
