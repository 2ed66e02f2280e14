"""A mixture inside a larger model, as users write one: what works, and what is refused."""

import logging
import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from coupled import QUIET
from pymc.sampling.mcmc import assign_step_methods
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import parsimix as px
from parsimix.models.compat import groups_of, make_idata
from parsimix.models.marks import marks_of
from parsimix.models.terms import other_terms

RNG = np.random.default_rng(0)
TRUTH = np.repeat([0, 1, 2], [50, 30, 20])
X = np.array([[0, 0], [9, 0], [0, 9]])[TRUTH] + RNG.normal(size=(100, 2))
LEVEL = RNG.normal(np.array([0, 6, -7])[TRUTH], 0.5)
EFFECTS = np.array([4.0, -3.0, 0.5])
Y = RNG.normal(EFFECTS[TRUTH], 0.5)


@pytest.fixture(autouse=True)
def interpreted():
    """These runs are far shorter than compiling. The exactness tests compile."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def sample(draws=40, tune=40, chains=1, **options):
    return pm.sample(draws, tune=tune, chains=chains, random_seed=0, **QUIET | options)


def assert_finds(fit, truth=TRUTH):
    assert adjusted_rand_score(fit.labels, truth) > 0.9


@pytest.mark.slow
def test_residuals_on_a_covariate_that_is_far_from_centred(tmp_path):
    year = np.random.default_rng(1).uniform(1990, 2020, 100)
    with pm.Model() as model:
        slope = pm.Normal("slope", 0, 100)
        px.mixture_model(1000 * LEVEL + 40 * year - slope * pm.Data("x", year), "VII")
        idata = sample(150, 100, target_accept=0.9)
    draws = idata["posterior"]["slope"].values
    assert abs(draws.mean() - 40) < 4 * draws.std() < 40 and az.ess(draws) > 30
    pm.set_data({"x": 0 * year}, model=model)  # a fit is of the data that were sampled
    fit = px.Fit(model, idata)
    assert_finds(fit)
    assert np.ptp(fit.means) == pytest.approx(13_000, rel=0.1)
    assert "posterior means" in str(fit) and "slope" in fit.diagnostics.table.index
    fit.save(tmp_path / "fit.nc")
    for copy in (px.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        for call in (lambda f: f.model, px.Fit.log_evidence, px.Fit.with_log_likelihood):
            with pytest.raises(ValueError, match="model of your own"):
                call(copy)
    partial = make_idata({"posterior": groups_of(idata)["posterior"].drop_vars("slope")})
    with pytest.raises(ValueError, match="depend on 'slope', which idata lacks"):
        px.Fit(model, partial)


def test_random_effects_take_their_scale_from_a_likelihood_that_comes_later():
    group = np.repeat(np.arange(100), 4)
    y = 5e4 + 300 * np.random.default_rng(2).normal(LEVEL[group], 0.5)
    with pm.Model(coords={"school": [f"s{i}" for i in range(100)]}) as model:
        effect = pm.Flat("effect", dims="school")
        px.mixture_model(effect, "EII")
        pm.Normal("y", effect[group], pm.HalfNormal("noise", 300), observed=y)
        fit = px.Fit(model, sample(60, 100))
    assert_finds(fit)
    assert fit.membership().index[0] == "s0"
    assert fit.means[0, 0] == pytest.approx(5e4, abs=100)


@pytest.mark.parametrize("partition", [None, px.PitmanYor()])
def test_set_data_may_change_the_rows_their_units_and_their_rounding(partition):
    other = (1000 * X[20:, ::-1] + 1e6).round(-2)
    with pm.Model(coords={"measure": ["a", "b"]}) as model:
        px.mixture_model(pm.Data("x", X, dims=("case", "measure")), "VVI", partition=partition)
        first = sample()
        pm.set_data({"x": other})
        second = sample()
    assert_finds(before := px.Fit(model, first))
    assert_finds(after := px.Fit(model, second), TRUTH[20:])
    assert before.columns == after.columns == ["a", "b"]
    assert (after.mixture.table.resolution == 100).all() and not after.mixture.embedded
    assert np.sqrt(after.covariances[0, 0, 0]) == pytest.approx(1000, rel=0.4)
    fresh = px.mixture_model(
        other, "VVI", partition=partition, truncation=len(model.coords["component"])
    )
    point = {v.name: second["posterior"][v.name].values[0, -1] for v in model.value_vars}
    assert model.compile_logp()(point) == pytest.approx(fresh.compile_logp()(point))
    replicated = pm.sample_posterior_predictive(second, model, progressbar=False)
    gaps = replicated["posterior_predictive"]["x_value"].values[0].mean(axis=0) - other
    assert gaps.std() < 1500  # each row comes from its own cluster


def test_effects_are_relabelled_and_part_clusters_that_the_columns_do_not(tmp_path):
    x = pd.DataFrame(X - [9, 0] * (TRUTH[:, None] == 1), columns=["a", "b"])
    x.iloc[0, 0] = np.nan
    with px.mixture_model(x, "EII") as model:
        model.add_coord("term", ["level", "slope"])
        beta = pm.Normal("beta", 0, 5, dims=("term", "component"))
        pm.Deterministic("effect", beta[0], dims="component")
        own = beta[:, model["labels"]]
        pm.Normal("y", own[0] + own[1] * X[:, 1].clip(-1, 0), 0.5, observed=Y)
        fit = px.Fit(model, sample(60, 80, chains=2))
    assert_finds(fit)
    assert fit.relabelled["posterior"]["beta"].dims == ("chain", "draw", "cluster", "term")
    np.testing.assert_allclose(fit.clusters()["effect"], EFFECTS, atol=0.4)
    assert fit.summary().loc[(1, "beta", "level"), "upper"] < -2.5
    assert "effect" in str(fit) and "effect" in fit._repr_html_()
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(px.load(tmp_path / "fit.nc").summary(), fit.summary())


def test_a_discrete_variable_follows_its_component_too():
    with px.mixture_model(X, "EII", partition=px.FiniteMixture(3)) as model:
        high = pm.Bernoulli("high", 0.5, dims="component")
        pm.Normal("y", 7 * high[model["labels"]] - 3, 2, observed=np.where(TRUTH, -3, 4))
        fit = px.Fit(model, sample())
    assert fit.clusters()["high"].tolist() == [1, 0, 0]


@pytest.mark.parametrize("cores", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_named_mixtures_in_one_model(cores):
    with pm.Model() as model:
        first = px.mixture_model(X, "EII", name="first", truncation=20)
        effect = pm.Normal("effect", 0, 5, dims="first::component")
        pm.Normal("y", effect[first["labels"]], 0.5, observed=Y)
        y = np.random.default_rng(3).normal(9 * (np.arange(100) % 2)) + X[:, 0]
        second = px.mixture_model({"rest": y - pm.Normal("b") * X[:, 0]}, name="second")
        idata = sample(chains=2, cores=cores)
    assert_finds(px.Fit(first, idata))
    assert px.Fit(second, idata).n_clusters == 2 and px.Fit(second, idata).columns == ["rest"]
    assert "effect" in px.Fit(first, idata).clusters()
    with pytest.raises(ValueError, match="2 mixtures"):
        px.Fit(model, idata)


def test_priors_of_priors_reach_an_independent_prior():
    with pm.Model() as model:
        width, scale = pm.HalfNormal("width", 0.3), pm.Gamma("scale", 2, 2)
        prior = px.IndependentPrior(pm.Normal.dist(0, width), scale=scale)
        px.mixture_model(X, "VEI", prior=prior, partition=px.FiniteMixture(3))
        fit = px.Fit(model, sample())
    assert_finds(fit)
    assert fit.idata["posterior"]["width"].mean() > 0.5  # its prior mean is 0.24
    assert fit.idata["posterior"]["scale"].std() > 0


@pytest.mark.filterwarnings("ignore:Four chains")
def test_the_lkj_prior_has_the_density_of_its_draws():
    """Its mean density ratio to an inverse Wishart is 1 only if it is normalised."""
    prior = px.IndependentPrior(sds=pm.Gamma.dist(8, 8), lkj=3)
    x = np.c_[X, Y]
    model = px.mixture_model(x, prior=prior, standardize=False, truncation=10_000, resolution=0)
    drawn = pm.draw(model["covariances"], random_seed=0)
    sds = np.sqrt(drawn.diagonal(axis1=1, axis2=2))
    assert stats.kstest(sds[:, 2], stats.gamma(8, scale=1 / 8).cdf).pvalue > 1e-4
    correlation = drawn[:, 1, 2] / sds[:, 1] / sds[:, 2]
    assert stats.kstest(correlation, stats.beta(3.5, 3.5, -1, 2).cdf).pvalue > 1e-4
    other = stats.invwishart(12, 8 * np.eye(3)).logpdf(drawn.transpose(1, 2, 0))
    ratios = np.exp(other - pm.logp(model["covariances"], drawn).eval())
    assert abs(ratios.mean() - 1) < 4.5 * ratios.std() / 100 < 0.1


def test_other_models_keep_their_own_nuts(caplog):
    px.mixture_model(X, truncation=5)
    with pm.Model() as model:
        pm.Normal("a")
        assert list(assign_step_methods(model)[1]) == [pm.NUTS]
        px.mixture_model(X, "EII", truncation=20)
    with caplog.at_level(logging.INFO, "pymc"):
        sample(5, 0, model=model, nuts={"max_treedepth": 3})
    assert "ConditionalNUTS: [a]" in caplog.text


def refused(term):
    with px.mixture_model(X, "VVE", truncation=20) as model:
        term(model)
        sample(3, 0)


def outcome(mean):
    pm.Normal("y", mean, 1, observed=Y)


def effects():
    return pm.Normal("effect", dims="component")


@pytest.mark.parametrize(
    "term, reason, way_out",
    [
        (
            lambda m: pm.Potential("p", -(m["weights"] ** 2).sum()),
            "depends on the weights. Write it in 'sizes'",
            lambda m: pm.Potential("p", -((m["sizes"] / 100) ** 2).sum() - m["K"]),
        ),
        (
            lambda m: pm.Potential("p", -m["forms"][:, 0].sum()),
            "'forms', whose axes have no order. Write it in 'covariances'",
            lambda m: pm.Potential("p", -pt.log1p(m["covariances"][:, 0, 0]).mean()),
        ),
        (
            lambda m: outcome(pm.Normal("effect", shape=20)[m["labels"]]),
            "'y' changes when the components are renumbered.*dims=\"component\"",
            lambda m: outcome(effects()[m["labels"]]),
        ),
        (
            lambda m: pm.Potential("p", -((Y - effects()[m["labels"]]) ** 2).sum()),
            "more than one label. If it is a sum over rows, leave the sum out",
            lambda m: pm.Potential("p", -((Y - effects()[m["labels"]]) ** 2)),
        ),
        (
            lambda m: outcome(pm.ZeroSumNormal("effect", dims="component")[m["labels"]]),
            "ties the components together",
            lambda m: outcome(((e := effects()) - e.mean())[m["labels"]]),
        ),
        (lambda m: pm.Potential("p", -(m["means"][0, 0] ** 2)), "renumbered.*LabelGibbs", None),
        (lambda m: outcome(m["means"][m["labels"], 0]), "labels and the comp.*LabelGibbs", None),
        (lambda m: outcome(m["alpha"]), "'alpha', a default hyperparameter", None),
        (lambda m: px.LabelGibbs([m["labels"]]), "has a step of its own", None),
    ],
)
def test_a_refusal_gives_a_way_out_that_works(term, reason, way_out):
    with pytest.raises((ValueError, TypeError), match=reason):
        refused(term)
    if way_out:
        refused(way_out)


def test_the_way_out_for_a_default_hyperparameter():
    with pm.Model() as model:
        alpha = pm.Gamma("alpha", 1, 2)
        px.mixture_model(X, "EII", partition=px.DirichletProcess(alpha))
        pm.Normal("known", alpha, 0.01, observed=2.0)
        fit = px.Fit(model, sample())
    assert fit.idata["posterior"]["alpha"].mean() == pytest.approx(2, abs=0.02)


def test_the_way_out_by_hand_is_summarised_from_its_labels(tmp_path):
    """An outcome on the components' means, which are not alike a priori."""
    frame = pd.DataFrame({"level": LEVEL}, index=np.arange(100) + 7)
    with pm.Model():
        means = pm.Normal("means", [-5, 0, 5], 3)
        z = pm.Categorical("z", pm.Dirichlet("w", np.ones(3)), shape=100)
        pm.Normal("level", means[z], 0.5, observed=LEVEL)
        pm.Normal("y", -0.5 * means[z], 3, observed=Y)
        labels = sample(30, 30, 2, step=px.LabelGibbs([z]))["posterior"]["z"]
    with pytest.warns(px.ConvergenceWarning, match="effective draws"):
        fit = px.Fit.from_labels(labels, frame)
    assert_finds(fit)
    assert fit.k_mode() == 3 and fit.k_table().columns[0] == "posterior"
    assert fit.membership().index[0] == 7 and fit.family == "" and "Family" not in str(fit)
    fit.plot_k(), fit.plot_clusters(), fit.plot_similarity(), az.plot_trace(fit.idata)
    fit.save(tmp_path / "fit.nc")
    stacked = labels.stack(sample=("chain", "draw"))
    same = (labels.T, stacked, labels.values * 1e9 - 5)
    for other in (px.load(tmp_path / "fit.nc"), *(px.Fit.from_labels(s, frame) for s in same)):
        assert str(other) == str(fit)
    for call, message in ((fit.k_prior, "labels alone"), (fit.summary, "from labels has none")):
        with pytest.raises(ValueError, match=message):
            call()


def test_chains_that_hold_different_labels_fail_the_verdict():
    chains = np.array([TRUTH, TRUTH.clip(0, 1), (TRUTH + 1) % 3])[:, None].repeat(200, axis=1)
    assert not px.Fit.from_labels(chains[:2], X).converged
    assert px.Fit.from_labels(chains[::2], X).converged


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: px.Fit.from_labels(TRUTH, X), "must have shape"),
        (lambda: px.Fit.from_labels([TRUTH + 0.5], X), "whole numbers"),
        (lambda: px.Fit.from_labels([TRUTH], X[1:]), "for 100 rows, but data has 99"),
        (lambda: px.fit(pm.Data("d", X)), "tensor as data needs a PyMC model"),
        (lambda: px.fit(X, prior=px.IndependentPrior()), "needs a PyMC model"),
        (lambda: px.mixture_model(X - pm.Normal.dist()), "not in the model"),
        (lambda: px.mixture_model(pm.Flat("u", shape=(9, 2, 2))), "has 3 axes"),
        (lambda: px.mixture_model(X / pm.Normal("b")), "finite values"),
        (lambda: px.mixture_model(X - pm.Normal("b"), resolution=1), "drop resolution"),
        (lambda: px.mixture_model(pm.Data("d", X * [1, 0])), "'x1' is constant"),
        (lambda: px.mixture_model(pm.Data("d", X), prior=px.ComponentPrior.broad()), "broad"),
        (lambda: px.mixture_model(X - pm.Normal("alpha")), "already has 'alpha'.*name="),
        (lambda: px.mixture_model(X, name=3), "name must be text"),
        (lambda: px.IndependentPrior(pm.Normal("m")), "made by .dist"),
        (lambda: px.IndependentPrior(lkj=2, dof=5), "not both"),
        (lambda: px.mixture_model(X, "VEV", prior=px.IndependentPrior(lkj=2)), "EEE, VVV, not"),
        (lambda: px.mixture_model(X, prior=px.IndependentPrior(sds=pm.Normal.dist())), "positive"),
        (lambda: px.mixture_model(X, prior=px.IndependentPrior(pm.Normal.dist(shape=3))), "shape"),
    ],
)
@pytest.mark.filterwarnings("ignore:Columns set aside")
def test_bad_input_is_named(call, message):
    with pm.Model(), pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_constraint_that_no_state_meets_is_an_error():
    with px.mixture_model(X, "EII", truncation=20) as model:
        pm.Potential("never", pt.switch(abs(model["means"]).max() < 1e-9, 0, -np.inf))
        with pytest.raises(ValueError, match="has any density"):
            sample(3, 3)


def test_an_outcome_may_be_listed_twice():
    """As PyMC 5 leaves it after a posterior prediction."""
    with px.mixture_model(X, "EII", truncation=5) as model:
        outcome(effects()[model["labels"]])
    model.observed_RVs.append(model["y"])
    terms = other_terms(model, marks_of(model)[0])
    assert [(term.variable.name, term.reads) for term in terms if term.reads] == [("y", {"labels"})]
