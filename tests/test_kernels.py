"""Kernels and structs, called from Python."""

import pickle

import numpy as np
import pytest
from scipy import stats

from parsimix.numerics import Struct, array, band, kernel, wishart
from parsimix.numerics.stacks import Gaussians, roots_of
from parsimix.samplers.observations import Intervals

RNG = np.random.default_rng(0)
COVARIANCE, SCALE = stats.wishart(6, np.eye(4)).rvs(2, RNG)


class Counter(Struct):
    step: float
    totals = array("slots", "d", fill=1)

    @kernel
    def add(self, k):
        self.totals[k, 0] += self.step
        self.step *= 2


class Owner(Struct):
    counter: Counter

    @kernel
    def add_twice(self, k):
        for _ in range(2):
            self.counter.add(k)


def test_python_and_kernels_share_a_struct_as_it_grows_and_is_copied():
    owner = Owner({"d": 2})
    owner.counter.step = 1
    owner.reserve(1, 0)
    owner.add_twice(0)
    owner.reserve(2, 1)
    copy = pickle.loads(pickle.dumps(owner))
    copy.add_twice(1)
    assert (owner.counter.step, owner.counter.totals.tolist()) == (4, [[4, 1], [1, 1]])
    assert (copy.counter.step, copy.counter.totals.tolist()) == (16, [[4, 1], [13, 1]])


@pytest.mark.parametrize("other", [np.zeros(3), np.zeros((2, 2), int), np.zeros((3, 3))[:, :2]])
def test_an_array_that_kernels_would_misread_is_refused(other):
    with pytest.raises(TypeError, match="totals must"):
        Counter({"d": 2}).totals = other


def test_a_root_inverts_its_covariance():
    root = band.to_band(COVARIANCE)
    half_log_determinant = band.to_root(root)
    lower = band.from_band(root)
    np.testing.assert_allclose(lower.T @ lower, np.linalg.inv(COVARIANCE))
    assert 2 * half_log_determinant == pytest.approx(np.linalg.slogdet(COVARIANCE)[1])


def test_the_conjugate_densities_are_scipys():
    def ours(spherical, scale, spread):
        return wishart.log_density(spherical, 5.5, scale, roots_of(spread[None])[0], scale.copy())

    full = stats.invwishart.logpdf(COVARIANCE, 5.5, SCALE)
    assert ours(False, band.to_band(SCALE), COVARIANCE) == pytest.approx(full)
    variances, scales = COVARIANCE.diagonal(), SCALE.diagonal().copy()
    each = stats.invgamma.logpdf(variances, 5.5 / 2, scale=scales / 2)
    assert ours(False, scales[:, None], variances) == pytest.approx(each.sum())
    assert ours(True, np.full((4, 1), scales[0]), np.full(4, variances[0])) == pytest.approx(
        each[0]
    )


def test_missing_cells_are_completed_by_regression():
    mean, row = np.arange(4.0), np.array([[np.nan, 2.0, np.nan, -1.0]])
    unseen, seen = [0, 2], [1, 3]
    slopes = COVARIANCE[np.ix_(unseen, seen)] @ np.linalg.inv(COVARIANCE[np.ix_(seen, seen)])
    rest = COVARIANCE[np.ix_(unseen, unseen)] - slopes @ COVARIANCE[np.ix_(seen, unseen)]
    stack, which = Gaussians(mean[None], COVARIANCE[None]), np.zeros(1, int)
    filled, variances = stack.complete(row, which)
    np.testing.assert_allclose(filled[0, unseen], mean[unseen] + slopes @ (row[0] - mean)[seen])
    np.testing.assert_allclose(variances[0], [rest[0, 0], 0, rest[1, 1], 0])
    total = stack.complete(row, which, np.array([0.5]))[1]
    np.testing.assert_allclose(total[np.ix_(unseen, unseen)], 0.5 * rest)


@pytest.mark.parametrize("middle", [0.0, -0.7, 1.9, 6.0, -25.0])
@pytest.mark.parametrize("width", [1e-4, 0.03, 0.16, 0.49, 0.51, 3.0])
def test_integrating_out_a_rounded_cell(middle, width):
    lower, upper = 5 + 2 * (middle + np.array([-0.5, 0.5]) * width)
    seen, value = Intervals(lower=np.array([[lower]]), upper=np.array([[upper]])), upper
    density = stats.truncnorm.logpdf(middle + width / 2, middle - width / 2, middle + width / 2)
    assert seen.log_ratio(0, 0, value, 5.0, 2.0) == pytest.approx(
        -density - np.log(width), abs=2e-5
    )
