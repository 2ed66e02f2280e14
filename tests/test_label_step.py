import itertools

import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_array_equal
from scipy import stats
from scipy.special import softmax

from parsimix.samplers.steps.label_gibbs import LabelGibbs

X = np.array([-1.2, -0.4, 0.1, 0.9, 1.6])
MEANS = np.array([-1.0, 0.0, 1.5])
WEIGHTS = np.array([0.5, 0.3, 0.2])


@pytest.fixture
def uncompiled():
    """Evaluate graphs in Python, since compiling would take longer than these small tests."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def categorical(n=5):
    return pm.Categorical("z", WEIGHTS, shape=n)


def observe(index, x=X):
    pm.Normal("x", pt.constant(MEANS)[index], observed=x)


def plain():
    observe(categorical())


def shifted():
    observe(pt.roll(categorical(), 1))


def permuted():
    observe(categorical()[[3, 0, 4, 2, 1]])


def grouped():
    observe(categorical(3)[[2, 0, 0, 2, 2]])


def single_label():
    observe(pm.Categorical("z", WEIGHTS))


def matrix_of_labels():
    observe(categorical((2, 2)).T, X[:4].reshape(2, 2))


def square_data():
    """As many columns as rows, so that shapes cannot tell which axis the labels run along."""
    observe(categorical(3)[None, :], np.outer(X[:3], X[2:]))


def multivariate():
    means, roots = pt.constant(np.c_[MEANS, -MEANS]), pt.constant(np.eye(2) * [[[1]], [[2]], [[3]]])
    z = categorical(4)
    pm.MvNormal("x", means[z], chol=roots[z], observed=np.c_[X[:4], X[1:]])


def covariate_weights_and_counts():
    z = pm.Categorical("z", softmax(np.outer(X[:4], MEANS), axis=1))
    pm.Poisson("x", pt.constant([0.5, 2.0, 4.0])[z], observed=[0, 1, 3, 2])


def bounded_components():
    pm.Uniform("x", -2, pt.constant([0.0, 1.0, 2.0])[categorical()], observed=X)


def bernoulli_with_an_anchor():
    z = pm.Bernoulli("z", 0.3, shape=5)
    pm.Potential("x", -((X - z) ** 2))
    pm.Potential("anchor", pt.switch(pt.eq(z[1], 1), 0, -np.inf))


def assert_follows(draws, labellings, log_density):
    """Compare independent draws with a distribution over whole labellings."""
    expected = len(draws) * softmax(log_density)
    counts = (np.array(draws)[:, None] == labellings).all(axis=2).sum(axis=0)
    assert counts[expected > 0].sum() == len(draws)
    common = expected >= 5
    counts = np.r_[counts[common], counts[~common].sum()]
    expected = np.r_[expected[common], expected[~common].sum()]
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-4


@pytest.mark.parametrize(
    "build",
    [
        plain,
        shifted,
        permuted,
        grouped,
        single_label,
        matrix_of_labels,
        square_data,
        multivariate,
        covariate_weights_and_counts,
        bounded_components,
        bernoulli_with_an_anchor,
    ],
)
def test_draws_match_enumeration(build, uncompiled):
    with pm.Model() as model:
        build()
        step = LabelGibbs([model["z"]], rng=0)
    point, logp = model.initial_point(), model.compile_logp()
    like = point["z"]
    labellings = np.array(list(itertools.product(range(3), repeat=like.size)))
    draws = []
    for _ in range(600):
        point, _ = step.step(point)
        draws.append(point["z"].ravel())
    assert_follows(draws, labellings, [logp({"z": z.reshape(like.shape)}) for z in labellings])


def test_dependence_that_is_hidden_at_the_start_is_found_later(uncompiled):
    with pm.Model() as model:
        active = pm.Bernoulli("active", 0.1)
        z = categorical(3)
        pm.Normal("x", active * pt.constant(MEANS)[z[::-1]], observed=X[::2])
        step = LabelGibbs(z, rng=0)
    point = model.initial_point() | {"active": np.array(1)}
    labellings = np.array(list(itertools.product(range(3), repeat=3)))
    log_density = np.log(WEIGHTS[labellings]) + stats.norm.logpdf(X[::-2], MEANS[labellings])
    draws = [step.step(point)[0]["z"] for _ in range(600)]
    assert_follows(draws, labellings, log_density.sum(axis=1))


def test_two_variables_are_updated_in_turn(uncompiled):
    with pm.Model() as model:
        a, b = pm.Bernoulli("a", 0.5, shape=2), pm.Bernoulli("b", 0.4, shape=2)
        pm.Normal("x", a + b, 0.7, observed=[1.0, 1.4])
        step = LabelGibbs([a, b], rng=0)
    point, logp, draws = model.initial_point(), model.compile_logp(), []
    for _ in range(1500):
        point, _ = step.step(point)
        draws.append(np.r_[point["a"], point["b"]])
    labellings = np.array(list(itertools.product(range(2), repeat=4)))
    assert_follows(draws[::5], labellings, [logp({"a": z[:2], "b": z[2:]}) for z in labellings])


COUPLINGS = {
    "markov chain": lambda z: pt.constant(np.log(0.1 + 0.7 * np.eye(3)))[z[:-1], z[1:]],
    "cluster size": lambda z: -(pt.eq(z, 0).sum() ** 2.0),
    "no empty cluster": lambda z: pt.switch(pt.eq(z, 2).any(), 0, -np.inf),
    "one tied pair": lambda z: 0.01 * pt.eq(z[3], z[17]),
    "running total": lambda z: -0.1 * pt.cumsum(z),
    "mean in every row": lambda z: -((z - z.mean()) ** 2),
    "one rare labelling": lambda z: 100.0 * pt.eq(z, np.arange(30) % 3).all(),
}


@pytest.mark.parametrize("coupling", COUPLINGS)
def test_coupled_labels_are_refused(coupling, uncompiled):
    with pm.Model():
        z = categorical(30)
        observe(z, np.resize(X, 30))
        pm.Potential("link", COUPLINGS[coupling](z))
        with pytest.raises(ValueError, match="'z' exactly.*'link' depends on more than one label"):
            LabelGibbs([z])


def test_coupling_through_identical_starting_components_is_refused(uncompiled):
    with pm.Model():
        z, means = categorical(), pm.Normal("means", shape=3)
        pm.Normal("x", means[z] + 0.5 * means[pt.roll(z, 1)], observed=X)
        with pytest.raises(ValueError, match="'x' depends on more than one label"):
            LabelGibbs([z])


def test_coupling_far_from_the_start_is_refused_when_it_is_met(uncompiled):
    with pm.Model() as model:
        z, strength = categorical(30), pm.Normal("strength")
        pm.Normal("x", z + pt.maximum(strength - 5, 0) * pt.roll(z, 1), observed=np.resize(X, 30))
        step = LabelGibbs([z], rng=0)
    point, _ = step.step(model.initial_point())
    with pytest.raises(ValueError, match="'x' depends on more than one label"):
        step.step(point | {"strength": np.array(6.0)})


def test_invalid_parameters_near_the_start_are_not_mistaken_for_coupling(uncompiled):
    with pm.Model() as model:
        z, slopes = categorical(), pm.Normal("slopes", [0.0, 0.01, 0.02], 0.01)
        pm.Poisson("x", 0.1 + slopes[z] * X, observed=[0, 0, 0, 0, 1])
        step = LabelGibbs([z], rng=0)
    point = model.initial_point()
    labellings = np.array(list(itertools.product(range(3), repeat=5)))
    log_density = stats.poisson.logpmf([0, 0, 0, 0, 1], 0.1 + 0.01 * labellings * X)
    draws = [step.step(point)[0]["z"] for _ in range(600)]
    assert_follows(draws, labellings, (log_density + np.log(WEIGHTS[labellings])).sum(axis=1))


def test_a_row_that_no_component_allows_is_reported(uncompiled):
    with pm.Model() as model:
        z = categorical()
        pm.Uniform("x", -2, pt.constant([0.0, 0.5, 1.0])[z], observed=X)
        step = LabelGibbs([z])
    with pytest.raises(ValueError, match="no possible value"):
        step.step(model.initial_point())


def test_other_variables_are_refused(uncompiled):
    with pm.Model(), pytest.raises(TypeError, match="'count' is neither"):
        LabelGibbs([pm.Poisson("count", 2.0)])


def test_the_incoming_point_is_respected(uncompiled):
    with pm.Model() as model:
        z = pm.Categorical("z", WEIGHTS, shape=50, dtype="int8")
        pm.Normal("x", pm.Normal("means", shape=3)[z], observed=np.resize(X, 50))
        step = LabelGibbs([z], rng=0)
    point = model.initial_point()
    new, _ = step.step(point)
    assert list(new) == list(point)
    assert new["z"].dtype == point["z"].dtype
    assert new["z"].any()
    assert not point["z"].any()


@pytest.fixture(scope="module")
def runs_with_nuts():
    with pm.Model():
        z = categorical()
        pm.Normal("x", pm.Normal("means", MEANS)[z], 0.7, observed=X)
        options = {"tune": 300, "chains": 2, "random_seed": 0, "progressbar": False}
        options["compute_convergence_checks"] = False
        return [pm.sample(1500, step=LabelGibbs([z]), cores=cores, **options) for cores in (1, 2)]


def test_posterior_with_nuts_matches_enumeration(runs_with_nuts):
    labellings = np.array(list(itertools.product(range(3), repeat=5)))
    together = labellings[:, :, None] == labellings[:, None, :]
    # With the means integrated out, the rows of one component are correlated.
    log_density = np.log(WEIGHTS[labellings]).sum(axis=1) + [
        stats.multivariate_normal.logpdf(X, MEANS[z], same + 0.7**2 * np.eye(5))
        for z, same in zip(labellings, together, strict=True)
    ]
    draws = runs_with_nuts[0]["posterior"]["z"].values
    for row, k in itertools.product(range(5), range(3)):
        hits = (draws[:, :, row] == k).astype(float)
        exact = softmax(log_density) @ (labellings[:, row] == k)
        assert abs(hits.mean() - exact) < 4.5 * np.sqrt(exact * (1 - exact) / az.ess(hits))


def test_one_seed_gives_the_same_draws_in_sequence_and_in_parallel(runs_with_nuts):
    sequential, parallel = (run["posterior"]["z"].values for run in runs_with_nuts)
    assert_array_equal(sequential, parallel)
    assert not np.array_equal(sequential[0], sequential[1])
