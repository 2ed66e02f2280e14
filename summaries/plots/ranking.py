"""The plot of a ranking of models."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from parsimix.summaries.plots.parts import COLOURS, single_axes


def plot_ranking(table: pd.DataFrame, criterion: str, ax: Axes | None) -> Axes:
    """Draw ``delta`` with bars of one ``dse``; hollow markers have not converged."""
    ax = single_axes(ax, (7, 1.2 + 0.28 * len(table)))
    rows, delta = np.arange(len(table)), table["delta"].to_numpy()
    ax.hlines(rows, np.maximum(delta - table["dse"], 0), delta + table["dse"], color="0.6")
    faces = np.where(table["converged"], COLOURS[0], "white")
    ax.scatter(delta, rows, c=faces, edgecolors=COLOURS[0], zorder=3, clip_on=False)
    names = [f"{name} ({k})" for name, k in table["n_clusters"].items()]
    ax.set_yticks(rows, names, parse_math=False)
    ax.set_xscale("symlog", linthresh=10)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    hollow = "" if table["converged"].all() else "; hollow: not converged"
    ax.set(xlim=(0, None), ylim=(len(table) - 0.5, -0.5), ylabel="Model (clusters)")
    ax.set_xlabel(
        f"Behind the best in {criterion.upper() if len(criterion) == 3 else criterion}{hollow}"
    )
    return ax
