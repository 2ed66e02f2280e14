"""BIC, ICL and AWE are those of the maximum likelihood and of hard labels, as in mclust."""

import numpy as np
import pytest
from scipy import optimize, stats

import parsimix as px
from parsimix.models.components.families import FAMILIES

QUICK = {"draws": 100, "random_seed": 0, "progressbar": False}

# Minus the BIC and ICL of mclust 6.0.0's Mclust(faithful, 2, family), with tolerance 1e-9.
MCLUST = {
    "EII": (3453.00, 3455.80),
    "VII": (3458.30, 3460.88),
    "EEI": (2354.60, 2356.28),
    "VEI": (2350.61, 2350.73),
    "EVI": (2352.62, 2353.25),
    "VVI": (2346.07, 2346.16),
    "EEE": (2325.22, 2326.71),
    "VEE": (2322.97, 2323.39),
    "EVE": (2324.27, 2325.77),
    "VVE": (2320.43, 2320.76),
    "EEV": (2329.11, 2330.00),
    "VEV": (2325.42, 2325.73),
    "EVV": (2327.60, 2328.16),
    "VVV": (2322.19, 2322.70),
}


@pytest.mark.parametrize("family", px.families.index)
def test_old_faithful_as_in_mclust(family):
    found = px.choose_k(px.datasets.faithful(), family, [2], **QUICK).iloc[0]
    # mclust stops a little short of the maximum for a shared rotation.
    slack = 0.2 if family == "VVE" else 0.02
    assert (found.bic, found.icl) == pytest.approx(MCLUST[family], abs=slack)
    parameters = 5 + FAMILIES[family].n_parameters(2, 2)
    assert found.awe - found.icl == pytest.approx(parameters * (3 + np.log(272)))


def test_rounded_values_count_as_recorded():
    bic = px.choose_k(px.datasets.iris(), "VVV", [1, 2, 3], **QUICK).set_index("k").bic
    assert bic[[1, 2, 3]].tolist() == pytest.approx([829.98, 574.02, 580.84], abs=0.01)  # mclust's


@pytest.mark.parametrize("seed", range(3))
def test_many_parameters_cost_no_likelihood(seed):
    x = px.datasets.blobs(1000, 10, 3, 1.4, random_seed=0).data
    bic = px.choose_k(x, "VVV", [2, 3], **QUICK | {"random_seed": seed}).set_index("k").bic
    assert bic[[2, 3]].tolist() == pytest.approx([31234.26, 30714.69], abs=0.02)  # mclust's


@pytest.mark.slow
def test_overlapping_groups_are_two_by_hard_labels():
    """The soft entropy would charge about 470 here, and choose one on every sample."""
    chosen = []
    for seed in range(10):
        x = np.random.default_rng(seed).normal(size=(1000, 2))
        x[500:, 0] += 2.6
        ranking = px.choose_k(x, "EII", [1, 2], **QUICK).set_index("k")
        chosen.append([ranking.icl.idxmin(), ranking.awe.idxmin()])
    assert (np.mean(np.equal(chosen, 2), axis=0) > 0.5).all()


@pytest.mark.parametrize("family", ["VVV", "VVI"])
def test_missing_cells_are_integrated_out(family):
    rng = np.random.default_rng(0)
    x = rng.multivariate_normal([1, 5], [[1, 2], [2, 9]], 80)
    x[:20, 0] = x[20:30, 1] = np.nan

    def deviance(p):
        sds, r = np.exp(p[2:4]), np.tanh(p[4]) * (family == "VVV")
        both = stats.multivariate_normal(p[:2], np.outer(sds, sds) * [[1, r], [r, 1]])
        alone = np.nansum(stats.norm(p[:2], sds).logpdf(x[:30]))
        return -2 * (alone + both.logpdf(x[30:]).sum())

    least = optimize.minimize(deviance, [1, 5, 0, 1, 0]).fun
    bic = px.choose_k(x, family, [1], **QUICK).bic.iloc[0]
    assert bic == pytest.approx(least + (4 + (family == "VVV")) * np.log(80), abs=0.01)


def test_a_singular_maximum_has_no_criterion():
    x = np.random.default_rng(0).normal(size=(8, 3))
    ranking = px.choose_k(x, "VVV", [1, 4], criterion="bic", **QUICK)
    assert ranking.k.tolist() == [1, 4] and np.isnan(ranking.bic.iloc[1])
    with pytest.warns(match="ranked by score"):
        assert px.choose_k(x, "VVV", [4, 9], **QUICK).criterion == "score"
