"""Plots of the sampled partitions: the number of clusters and the similarity matrix."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.clusters.counts import describe_size, k_posterior
from parsimix.summaries.clusters.partitions import Partitions
from parsimix.summaries.clusters.similarity import similarity
from parsimix.summaries.draws import spread_out
from parsimix.summaries.plots.parts import COLOURS, single_axes

_MAX_ROWS = 800  # about one for each pixel


def plot_k(clustering: Clustering, min_size: float, ax: Any) -> Axes:
    """Draw the posterior of the number of clusters, and the prior and posterior of K."""
    clusters, components = clustering.count_posterior, k_posterior(clustering.draws, min_size)
    ax = single_axes(ax, (6.0, 3.6))
    # A heavy-tailed prior must not squeeze the posterior into a corner.
    last = max(clusters.index[-1], components.index[components.cumsum() >= 0.995][0]) + 1
    first, prior = min(1, components.index[0]), clustering.prior_k.loc[:last]
    name = "components, K" if min_size == 1 else f"components ≥ {describe_size(min_size)}"
    ax.bar(clusters.index - 0.2, clusters, 0.4, color=COLOURS[0], label="clusters")
    ax.bar(components.index + 0.2, components, 0.4, color="0.78", label=name)
    ax.plot(prior.index, prior, "o--", color="0.45", markersize=3, lw=0.8, label="prior of K")
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ax.set(xlabel="number", ylabel="probability", xlim=(first - 0.6, last + 0.6))
    ax.set_ylim(0, 1.18 * max(clusters.max(), components.max(), *prior))
    handles = [*ax.containers[-2:], *ax.lines[-1:]][: 2 + (not prior.empty)]
    ax.legend(handles=handles, frameon=False, ncols=3, loc="upper center", fontsize="small")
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
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a cluster")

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
