import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from synthetic_draws import blobs, fit_of, sampled_fit

PLOTS = ["plot_clusters", "plot_uncertainty", "plot_density", "plot_k", "plot_similarity"]
NOT_MATHS = r"cost $\nonsense$"

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def example(d, k):
    """Clusters that only the last column separates."""
    x, truth = blobs(np.outer(12 * np.arange(k), np.arange(d) == d - 1), size=25)
    data = pd.DataFrame(x, columns=[*(f"c{j}" for j in range(d - 1)), NOT_MATHS])
    return sampled_fit(data, truth, draws=10, spare=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("d", "k"), [(1, 3), (2, 1), (5, 10)])
def test_every_plot_draws_on_the_given_axes(d, k):
    fit, _ = example(d, k)
    figure = Figure()
    for name, ax in zip(PLOTS, figure.subplots(1, 5), strict=True):
        assert getattr(fit, name)(ax=ax) is ax
        assert ax.has_data()
    figure.draw_without_rendering()
    assert NOT_MATHS in (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel())
    assert not plt.get_fignums()


def test_ellipses_hold_ninety_percent_and_every_row_is_drawn():
    fit, _ = example(2, 3)
    ax = fit.plot_clusters()
    assert [len(points.get_offsets()) for points in ax.collections] == [29, 27, 25]
    rng = np.random.default_rng(0)
    for ellipse, mean, covariance in zip(ax.patches, fit.means, fit.covariances, strict=True):
        inside = ellipse.get_path().contains_points(rng.multivariate_normal(mean, covariance, 9000))
        assert inside.mean() == pytest.approx(0.9, abs=0.015)


def test_many_columns_give_a_triangle_that_includes_the_separating_one():
    fit, _ = example(6, 3)
    axes = fit.plot()
    assert axes.shape == (3, 3)
    assert axes[2, 0].get_ylabel() == NOT_MATHS
    assert isinstance(fit.plot_clusters(["c1", 0]), Axes)
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        fit.plot_clusters([0, 1, 2], ax=axes[0, 0])
    with pytest.raises(ValueError, match="one or two"):
        fit.plot_density([0, 1, 2])


def test_rows_that_cannot_be_shown_are_counted():
    fit, groups = example(2, 3)
    data = fit.completed()
    data.iloc[0, 0], data.iloc[1:3, 1] = 1e6, np.nan
    ax = fit_of(data, groups).plot_clusters()
    assert ax.get_xlim()[1] < 10
    assert ax.get_title("right") == "rows not shown: 1 out of view, 2 incomplete"


def test_labels_alone_are_enough_to_plot_clusters():
    fit, groups = example(2, 3)
    ax = fit_of(fit.completed(), {"posterior": groups["posterior"][["labels"]]}).plot_clusters()
    assert len(ax.collections) == 3 and not ax.patches
