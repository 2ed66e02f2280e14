"""Plots in the space of the data: clusters, uncertainty and predictive density."""

import textwrap
from itertools import product
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from parsimix.numerics.records import Records
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.clusters.separation import separating_plane
from parsimix.summaries.plots.outlines import curve
from parsimix.summaries.plots.parts import COLOURS, Scene, marker, single_axes, write_number
from parsimix.summaries.predictive import Predictive, continuous, marginal_band, plotting_range

_MAX_LEGEND, _MOST_NARROW, _LABEL_WIDTH = 8, 20, 26
_CONTOUR_MASSES = (0.95, 0.8, 0.5)


def plot_clusters(clustering: Clustering, wanted: Any, ax: Any) -> Any:
    """Draw the clusters in one column, in two, or in every pair of several."""
    scene = Scene(clustering)
    if wanted is None and np.ndim(ax) == 0 and _is_wide(scene):
        return _plot_plane(scene, single_axes(ax, (6.5, 5.0)))
    most = 4 if scene.n_clusters <= _MAX_LEGEND else 2  # many clusters need one large panel
    columns = scene.choose_columns(wanted, most if ax is None else len(np.atleast_2d(ax)) + 1)
    if len(columns) > 2:
        return _plot_pairs(scene, columns, ax)
    ax = single_axes(ax)
    if len(columns) == 1:
        _plot_histograms(scene, columns[0], ax)
    else:
        _plot_pair(scene, columns, ax, scene.point_area)
    scene.note_omissions(ax, columns)
    _add_legend(scene, ax, points=len(columns) > 1)
    return ax


def _is_wide(scene: Scene) -> bool:
    """Whether a few columns would show little: there are many, or none is continuous."""
    return len(scene.table.names) > (_MOST_NARROW if scene.d else 2)


def _plot_plane(scene: Scene, ax: Axes) -> Axes:
    points = separating_plane(scene.table, scene.labels, scene.shown)
    if not scene.d:  # many rows are alike
        points += np.random.default_rng(0).normal(0, 0.04, points.shape)
    _draw_points(scene, ax, points, scene.point_area)
    inside = points[scene.labels[scene.shown] >= 0]
    low, high = inside.min(axis=0), inside.max(axis=0)
    xlim, ylim = np.transpose([low - 0.08 * (high - low), high + 0.08 * (high - low)])
    titles = [f"discriminant {i}" if i < scene.n_clusters else "widest other axis" for i in (1, 2)]
    ax.set(xlabel=titles[0], ylabel=titles[1], xlim=xlim, ylim=ylim)
    _add_legend(scene, ax, points=True)
    return ax


def plot_uncertainty(clustering: Clustering, wanted: Any, ax: Any) -> Axes:
    """Draw each row's probability of belonging to another cluster."""
    scene = Scene(clustering)
    columns = scene.choose_columns(wanted, 2, strict=True)
    ax = single_axes(ax)
    uncertainty = scene.table.modelled(clustering.uncertainty())
    rows = scene.shown[np.argsort(uncertainty[scene.shown], kind="stable")]
    points, doubt = scene.points(rows, columns).T, uncertainty[rows]
    top = max(0.5, doubt.max())
    if len(columns) == 1:
        _scatter(scene, ax, points[0], doubt, scene.labels[rows], scene.point_area)
        ax.set_ylim(-0.03 * top, 1.05 * top)
        scene.frame_axes(ax, columns[0], "uncertainty")
        _add_legend(scene, ax, points=True)
    else:
        scene.draw_outlines(ax, columns, edge="0.75")
        areas = scene.point_area * (0.4 + 3 * doubt / top)
        dots = ax.scatter(
            points[0], points[1], areas, doubt, cmap="cividis_r", vmin=0, vmax=top, zorder=2
        )
        dots.set(edgecolor="0.35", linewidth=0.3)
        ax.figure.colorbar(dots, ax=ax, label="uncertainty")
        scene.frame_axes(ax, columns[0], columns[1])
    scene.note_omissions(ax, columns)
    return ax


def plot_density(clustering: Clustering, wanted: Any, prob: float, ax: Any) -> Axes:
    """Draw the predictive density of one column or two."""
    scene = Scene(clustering)
    columns = [continuous(scene.table, j) for j in scene.choose_columns(wanted, 2, True, scene.d)]
    if len(columns) == 2:
        return _plot_contours(scene, columns, clustering.predictive, ax)
    band = marginal_band(clustering.draws, scene.table, scene.table.columns[columns[0]], None, prob)
    return _plot_band(scene, columns[0], band, prob, ax)


def _plot_band(scene: Scene, column: int, band: pd.DataFrame, prob: float, ax: Any) -> Axes:
    """Draw one column's density and its band over a histogram."""
    ax = single_axes(ax)
    edges, heights = _histograms(scene, column)
    ax.stairs(heights.sum(0), edges, fill=True, color="0.85", label="data")
    label = f"{100 * prob:g}% band"
    ax.fill_between(band.index, band.lower, band.upper, color=COLOURS[4], alpha=0.5, label=label)
    ax.plot(band.index, band.estimate, color=COLOURS[0], label="predictive")
    ax.set_ylim(0, 1.2 * max(heights.sum(0).max(), band.upper.max()))
    ax.legend(frameon=False, ncols=3, loc="upper center", fontsize="small", columnspacing=1)
    scene.frame_axes(ax, column, "density")
    scene.note_omissions(ax, [column])
    return ax


def _plot_contours(scene: Scene, pair: list[int], predictive: Predictive, ax: Any) -> Axes:
    """Shade the regions of highest predictive density in the plane of two columns."""

    def log_density(points: np.ndarray) -> np.ndarray:
        rows = np.full((len(points), len(scene.table.columns)), np.nan)
        rows[:, pair] = points
        return predictive.log_density(Records(rows))

    ax = single_axes(ax)
    x, y = np.meshgrid(*(np.linspace(*plotting_range(scene.table, c), 120) for c in pair))
    heights = log_density(np.column_stack([x.ravel(), y.ravel()]))
    # Simulated rows give levels that also count the mass out of view.
    simulated = predictive.sample(4000, np.random.default_rng(0))[0][:, pair]
    levels = np.quantile(log_density(simulated), 1 - np.array(_CONTOUR_MASSES))
    levels = np.append(levels, max(levels[-1], heights.max()) + 1)
    shades = plt.get_cmap("Blues")(np.linspace(0.18, 0.62, len(_CONTOUR_MASSES)))
    nodes = np.zeros((*x.shape, len(scene.table.columns)))
    nodes[..., pair] = np.stack([x, y], axis=-1)
    x, y = np.moveaxis(scene.table.inverse(nodes)[..., pair], -1, 0)
    ax.contourf(x, y, heights.reshape(x.shape), levels, colors=shades)
    points = scene.points(scene.shown, pair).T
    ax.scatter(points[0], points[1], 0.25 * scene.point_area, "black", alpha=0.6, linewidths=0)
    handles = [
        Patch(color=shade, label=f"{share:.0%}")
        for share, shade in zip(_CONTOUR_MASSES, shades, strict=True)
    ]
    _legend_beside(ax, handles[::-1], "predictive\nmass")
    scene.frame_axes(ax, pair[0], pair[1])
    scene.note_omissions(ax, pair)
    return ax


def _plot_pairs(scene: Scene, columns: list[int], axes: Any) -> np.ndarray:
    side = len(columns) - 1
    if axes is None:
        inches = 1 + 2.3 * side
        axes = plt.subplots(side, side, figsize=(inches, 0.9 * inches), layout="constrained")[1]
    axes = np.asarray(axes)
    if axes.shape != (side, side):
        raise ValueError(
            f"{len(columns)} columns need ax of shape ({side}, {side}), as from "
            f"plt.subplots({side}, {side}). Pass two columns for a single Axes."
        )
    for row, place in product(range(side), repeat=2):
        ax = axes[row, place]
        if place > row:
            ax.set_axis_off()
            continue
        _plot_pair(scene, [columns[place], columns[row + 1]], ax, 0.5 * scene.point_area)
        ax.label_outer()
        for label in (ax.xaxis.label, ax.yaxis.label):
            label.set_text(textwrap.fill(label.get_text(), _LABEL_WIDTH))
    scene.note_omissions(axes[0, 0], columns)
    if _has_legend(scene):
        handles = _legend_handles(scene, points=True)
        axes[0, -1].legend(handles=handles, title="cluster", frameon=False, loc="upper right")
    return axes


def _plot_pair(scene: Scene, pair: list[int], ax: Axes, area: float) -> None:
    _draw_points(scene, ax, scene.points(scene.shown, pair), area)
    scene.draw_outlines(ax, pair)
    scene.frame_axes(ax, pair[0], pair[1])


def _draw_points(scene: Scene, ax: Axes, points: np.ndarray, area: float) -> None:
    labels = scene.labels[scene.shown]
    _scatter(scene, ax, points[:, 0], points[:, 1], labels, area)
    if scene.n_clusters > _MAX_LEGEND:
        middles = pd.DataFrame(points).groupby(labels).median().loc[0:]
        for cluster, (x, y) in enumerate(middles.to_numpy()):
            write_number(ax, cluster, x, y)


def _plot_histograms(scene: Scene, column: int, ax: Axes) -> None:
    edges, heights = _histograms(scene, column)
    grid = np.linspace(*scene.limits(column, linear=True), 1000)
    ceiling = 2 * heights.sum(0).max()  # a density under a logarithm can spike at its origin
    for cluster, top in zip([*range(scene.n_clusters), -1], heights.cumsum(0), strict=True):
        bottom = top - heights[cluster]
        ax.stairs(
            top, edges, baseline=bottom, fill=True, color=scene.colour(cluster), alpha=0.35, lw=0
        )
        if scene.predictive is not None and cluster >= 0 and column < scene.d:
            density = curve(scene.predictive, scene.table, cluster, column, grid)
            density *= np.mean(scene.labels == cluster)
            visible = np.where(density > 1e-3 * density.max(), density, np.nan)
            ax.plot(grid, visible, color=scene.colour(cluster))
            if scene.n_clusters > 1:
                peak = min(1.01 * density.max(), ceiling)
                write_number(ax, cluster, grid[density.argmax()], peak, va="bottom")
    ax.set_ylim(0, 1.04 * min(ax.get_ylim()[1], ceiling))
    scene.frame_axes(ax, column, "density")


def _histograms(scene: Scene, column: int) -> tuple[np.ndarray, np.ndarray]:
    """Give bin edges, and each cluster's part of the density in each bin; the outliers' is last."""
    values = scene.values[:, column]
    low, high = scene.limits(column, linear=True)
    width = (high - low) / np.clip(max(2 * np.sqrt(len(values)), 6 * scene.n_clusters), 12, 200)
    if step := 1.0 if column >= scene.d else scene.table.resolution[column]:
        # Bins that held unequal numbers of a rounded column's levels would look like a comb.
        width = step * max(1, round(width / step))
        low = values[values >= low].min() - step / 2
    edges = np.arange(low, high + width, width)
    seen = ~np.isnan(values)
    places = scene.labels[seen] % (scene.n_clusters + 1)
    counts = np.histogram2d(places, values[seen], [np.arange(scene.n_clusters + 2), edges])[0]
    return edges, counts / (seen.sum() * width)


def _scatter(
    scene: Scene, ax: Axes, x: np.ndarray, y: np.ndarray, labels: np.ndarray, area: float
) -> None:
    for cluster in np.unique(labels):
        own = labels == cluster
        ax.scatter(
            x[own], y[own], area, scene.colour(cluster), marker=marker(cluster), alpha=0.75, lw=0
        )


def _legend_handles(scene: Scene, points: bool) -> list[Line2D]:
    names = {k: str(k) for k in range(scene.n_clusters)}
    names |= {-1: "outliers"} if scene.labels.min() < 0 else {}
    return [
        Line2D(
            [], [], color=scene.colour(k), label=name, marker=marker(k) if points else "s", ls=""
        )
        for k, name in names.items()
    ]


def _has_legend(scene: Scene) -> bool:
    return np.ptp(scene.labels) > 0 and scene.n_clusters <= _MAX_LEGEND


def _add_legend(scene: Scene, ax: Axes, points: bool) -> None:
    if _has_legend(scene):
        _legend_beside(ax, _legend_handles(scene, points), "cluster")


def _legend_beside(ax: Axes, handles: list, title: str) -> None:
    ax.legend(handles=handles, title=title, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
