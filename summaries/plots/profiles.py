"""The clusters' profiles: one panel for each column, with a line for each cluster."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.plots.parts import colour, short
from parsimix.summaries.profiles import profiles, rate_name
from parsimix.tables.discrete import BINARY, COUNT, ORDINAL, DiscreteColumn

_MOST_PANELS, _PANELS_ACROSS, _MOST_LEVELS = 12, 4, 7


def plot_profiles(clustering: Clustering, wanted: Any, prob: float, axes: Any) -> np.ndarray:
    """Draw the `wanted` columns, or those that separate the clusters best."""
    table, count = clustering.mixture.table, clustering.n_clusters
    if wanted is not None:
        wanted = [
            table.names[table.position(each)] for each in np.atleast_1d(np.array(wanted, object))
        ]
    found = profiles(clustering, prob)
    most = _MOST_PANELS if axes is None else np.size(axes)
    names = list(found.index.levels[1][:most]) if wanted is None else wanted
    if not names or (axes is not None and len(names) > most):
        raise ValueError("columns must name one column or more, and ax have an Axes for each.")
    across = min(len(names), _PANELS_ACROSS)
    if axes is None:
        down = math.ceil(len(names) / across)
        size = (1.2 + 2.5 * across, 0.4 + down * (1.25 + 0.22 * count))
        figure, axes = plt.subplots(down, across, figsize=size, layout="constrained", squeeze=False)
        caption = f"Lines are {100 * prob:g}% intervals, and the dashed one is the whole table."
        figure.supxlabel(caption, fontsize=8, color="0.4")
    axes, shares = np.atleast_2d(axes), np.bincount(clustering.labels[clustering.labels >= 0])
    ticks = [f"{k} ({share:.0%})" for k, share in enumerate(shares / len(clustering.labels))]
    discrete = {column.name: column for column in table.answers}
    for position, (ax, name) in enumerate(zip(axes.flat, names, strict=False)):
        own, column = found.xs(name, level="column"), discrete.get(name)
        if column is None or column.kind in (BINARY, COUNT):
            _plot_points(ax, own, column, name in table.transforms and name not in table.limits)
        else:
            _plot_shares(ax, own["estimate"].unstack(sort=False), column)
        ax.set_title(short(name, 26), loc="left", fontsize=10, weight="bold", parse_math=False)
        leading = position % axes.shape[1] == 0
        ax.set_yticks(range(count), ticks if leading else [""] * count)
        ax.set(ylim=(count - 0.5, -0.5), ylabel="cluster" * leading)
        ax.tick_params(labelsize=8, left=False)
        ax.spines[["top", "right", "left"]].set_visible(False)
    for ax in axes.flat[len(names) :]:
        ax.set_axis_off()
    return axes


def _plot_points(ax: Axes, own: pd.DataFrame, column: DiscreteColumn | None, skewed: bool) -> None:
    is_rate = column is not None and column.kind == BINARY
    quantity = own.index[0][1] if is_rate else "median" if skewed else "mean"
    shown = own.xs(quantity, level="quantity")
    colours = [colour(k, len(shown)) for k in shown.index]
    ax.axvline(shown["overall"].iloc[0], color="0.5", lw=0.8, ls="--")
    ax.hlines(shown.index, shown["lower"], shown["upper"], colours, lw=2)
    ax.scatter(shown["estimate"], shown.index, 30, colours, zorder=3, clip_on=False)
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)
    ax.set_xlabel(short(quantity, 34), fontsize=8, parse_math=False)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    if is_rate:
        ax.set(xlim=(-0.03, 1.03), xticks=[0, 0.5, 1])
        ax.xaxis.set_major_formatter(PercentFormatter(1))


def _plot_shares(ax: Axes, estimates: pd.DataFrame, column: DiscreteColumn) -> None:
    """Each cluster's bar is divided among the levels. Rare categories go together."""
    shares = estimates[[rate_name(level) for level in column.levels]]
    shares = shares.set_axis([short(level, 14) for level in column.levels], axis=1)
    values, names = shares.to_numpy().T, list(shares.columns)
    if column.kind == ORDINAL:
        shades: Any = plt.get_cmap("Blues")(np.linspace(0.15, 1, len(names)))
        listed = np.linspace(0, len(names) - 1, min(len(names), _MOST_LEVELS + 1)).round()
    else:
        if len(names) > _MOST_LEVELS + 1:
            order = np.argsort(-values.max(axis=1))
            kept = np.sort(order[:_MOST_LEVELS])
            values = np.vstack([values[kept], values[order[_MOST_LEVELS:]].sum(axis=0)])
            names = [*(names[j] for j in kept), "other"]
        shades, listed = plt.get_cmap("Set2")(range(len(names))), np.arange(len(names), dtype=float)
    starts = values.cumsum(axis=0) - values
    bars = [
        ax.barh(shares.index, width, 0.75, start, color=shade)
        for width, start, shade in zip(values, starts, shades, strict=True)
    ]
    legend = ax.legend(
        [bars[int(j)] for j in listed],
        [names[int(j)] for j in listed],
        loc="upper left",
        bbox_to_anchor=(0, 0),
        ncols=max(2, 30 // (max(map(len, names)) + 4)),
        fontsize=7,
        frameon=False,
        handlelength=1,
        columnspacing=0.8,
        borderaxespad=0,
    )
    plt.setp(legend.get_texts(), parse_math=False)
    ax.set(xlim=(0, 1), xticks=[])
    ax.spines["bottom"].set_visible(False)
