"""Plots of the sampled partitions: the number of clusters and the similarity matrix."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from parsimix.summaries.clusters.partitions import Partitions
from parsimix.summaries.clusters.similarity import similarity
from parsimix.summaries.draws import spread_out
from parsimix.summaries.plots.parts import COLOURS, single_axes

_MAX_ROWS = 800  # about one for each pixel


def plot_k(table: pd.DataFrame, ax: Any) -> Axes:
    """Draw the three columns of `counts.k_table`."""
    ax = single_axes(ax, (6.0, 3.6))
    # A heavy-tailed prior must not squeeze the posterior into a corner.
    table = table.loc[: 2 * table.index[table["posterior"] > 0][-1] + 5]
    prior, posterior, large = (table[name] for name in table.columns)
    k = table.index.to_numpy()
    ax.bar(k - 0.2, posterior, 0.4, color=COLOURS[0], label=posterior.name)
    ax.bar(k + 0.2, large, 0.4, color=COLOURS[1], label=large.name)
    ax.plot(k, prior, "o--", color="0.25", markersize=3.5, linewidth=1, label=prior.name)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.set(xlabel="number of clusters, K", ylabel="probability", xlim=(k[0] - 0.6, k[-1] + 0.6))
    ax.set_ylim(0, 1.18 * table.to_numpy().max())
    ax.legend(frameon=False, ncols=3, loc="upper center", fontsize="small")
    return ax


def plot_similarity(partitions: Partitions, labels: np.ndarray, ax: Any) -> Axes:
    """Draw the similarity matrix, with rows by cluster and from its most typical down."""
    ax = single_axes(ax, (5.6, 4.6))
    rows = np.argsort(labels, kind="stable")[spread_out(len(labels), _MAX_ROWS)]
    matrix = similarity(partitions, rows)
    typicality = matrix.sum(1, where=labels[rows, None] == labels[rows])
    order = np.lexsort((-typicality, labels[rows]))
    extent = (0, len(rows), len(rows), 0)
    image = ax.imshow(matrix[np.ix_(order, order)], cmap="Blues", vmin=0, vmax=1, extent=extent)
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a component")

    clusters, starts, sizes = np.unique(labels[rows], return_index=True, return_counts=True)
    for start, size in zip(starts, sizes, strict=True):
        ax.add_patch(Rectangle((start, start), size, size, fill=False, color=COLOURS[1], lw=0.8))
    named = sizes >= len(rows) / 40  # the numbers of narrower clusters would collide
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks((starts + sizes / 2)[named], clusters[named], fontsize="x-small")
    ax.tick_params(axis="x", labelrotation=90 if named.sum() > 10 else 0)
    sampled = f" ({len(rows):,} of {len(labels):,})" if len(rows) < len(labels) else ""
    ax.set(xlabel=f"rows, by cluster{sampled}", ylabel="rows, by cluster")
    return ax
