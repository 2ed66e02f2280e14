"""What the plots share: the data to show, colours, markers and axes."""

from functools import cached_property
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.patches import Polygon
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FixedLocator, NullLocator

from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.clusters.separation import separating_columns
from parsimix.summaries.plots.outlines import outlines
from parsimix.summaries.predictive import plotting_range
from parsimix.tables.transforms import Log

# Okabe and Ito's palette without its yellow. Seven colours and eight markers give 56 pairs.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
# Matplotlib's twenty without its greys, the dark ones first.
_MANY_COLOURS = [
    to_hex(plt.get_cmap("tab20")(i)) for i in [*range(0, 20, 2), *range(1, 20, 2)] if i // 2 != 7
]
MARKERS = "o^sDv<p>"

_MAX_POINTS = 5000
_MIN_POINTS_PER_CLUSTER = 20
_MOST_TICKS, _MOST_JITTERED_LEVELS, _JITTER = 15, 40, 0.35


def colour(cluster: int, count: int) -> str:
    """Give the colour of a cluster among `count`; outliers are grey."""
    palette = COLOURS if count <= len(COLOURS) else _MANY_COLOURS
    return palette[cluster % len(palette)] if cluster >= 0 else "0.6"


def short(label: Any, most: int) -> str:
    text = " ".join(str(label).split())
    return text if len(text) <= most else text[: most - 1] + "…"


def marker(cluster: int) -> str:
    """Give a cluster's marker."""
    return MARKERS[cluster % len(MARKERS)] if cluster >= 0 else "X"


def single_axes(ax: Any, size: tuple[float, float] = (6.0, 4.2)) -> Axes:
    """Return `ax`, or the axes of a new figure of `size` inches if it is None."""
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def write_number(ax: Axes, cluster: int, x: float, y: float, va: str = "center") -> None:
    """Name a cluster in place, so that no reader depends on colour."""
    halo = [withStroke(linewidth=2.5, foreground="white")]
    style: dict[str, Any] = {"fontsize": 8, "weight": "bold", "color": "black"}
    ax.annotate(str(cluster), (x, y), ha="center", va=va, path_effects=halo, **style)


class Scene:
    """The data, its labels and, if the trace kept parameters, each cluster's density."""

    def __init__(self, clustering: Clustering) -> None:
        self.table, self.labels = clustering.mixture.table, clustering.labels
        self.n_clusters, self.values = clustering.n_clusters, self.table.as_recorded.cells
        self.d = len(self.table.columns)
        self.predictive = clustering.predictive if clustering.draws.has_parameters else None

    @cached_property
    def shown(self) -> np.ndarray:
        """The rows to draw as points: a sample of large data, which keeps small clusters."""
        order = np.random.default_rng(0).permutation(len(self.labels))
        rank = pd.Series(order).groupby(self.labels[order]).cumcount().to_numpy()
        return np.union1d(order[:_MAX_POINTS], order[rank < _MIN_POINTS_PER_CLUSTER])

    def points(self, rows: np.ndarray, columns: list[int]) -> np.ndarray:
        """Where to draw these rows. Coarse and discrete values are spread, so that ties show."""
        points = self.values[np.ix_(rows, columns)]
        for values, j in zip(points.T, columns, strict=True):
            step = 1.0 if j >= self.d else self.table.resolution[j]
            if step and (j >= self.d or np.ptp(self.limits(j)) < _MOST_JITTERED_LEVELS * step):
                noise = np.random.default_rng(j).uniform(-_JITTER, _JITTER, len(self.values))
                values += step * noise[rows]
        return points

    def colour(self, cluster: int) -> str:
        return colour(cluster, self.n_clusters)

    @property
    def point_area(self) -> float:
        """A marker size that shrinks as points crowd."""
        return float(np.clip(400 / np.sqrt(len(self.shown)), 6, 24))

    def choose_columns(
        self, columns: Any, most: int, strict: bool = False, among: int = 0
    ) -> list[int]:
        """Find the user's `columns`, or else choose up to `most`; if `strict`, refuse more."""
        if columns is None:
            return sorted(separating_columns(self.table, self.labels, most, among))
        chosen = [*map(self.table.position, [columns] if np.ndim(columns) == 0 else columns)]
        if not chosen or len(set(chosen)) < len(chosen) or (strict and len(chosen) > most):
            count = "one or two" if strict else "one or more"
            raise ValueError(f"columns must name {count} different columns, not {columns!r}.")
        return chosen

    def limits(self, column: int, linear: bool = False) -> tuple[float, float]:
        """The values in view, on an axis that follows the column's transform unless `linear`."""
        if column >= self.d:
            return -0.5, np.nanmax(self.values[:, column]) + 0.5
        transform = self.table.transforms.get(self.table.columns[column])
        if linear or not isinstance(transform, Log):
            return plotting_range(self.table.as_recorded, column)
        low, high = transform.inverse(np.array(plotting_range(self.table, column)))
        return low, high

    def frame_axes(self, ax: Axes, x: int, y: int | str) -> None:
        """Label and limit the axes, given a column for x, and a column or a caption for y."""
        linear = isinstance(y, str)
        for name, column in zip("xy", (x, y), strict=True):
            caption = column if isinstance(column, str) else self.table.names[column]
            getattr(ax, f"set_{name}label")(caption, parse_math=False)
            if isinstance(column, str):
                continue
            if column >= self.d and (levels := self.table.discrete[column - self.d].levels):
                every = -(-len(levels) // _MOST_TICKS)
                texts = [short(level, 12) for level in levels[::every]]
                slanted = name == "x" and sum(map(len, texts)) > 20
                style = (
                    {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
                )
                ticks = range(0, len(levels), every)
                getattr(ax, f"set_{name}ticks")(ticks, texts, parse_math=False, **style)
            if not linear and isinstance(transform := self.table.transforms.get(caption), Log):
                # Like a logarithm, but it has room for zero.
                width = transform.knot * transform.unit
                getattr(ax, f"set_{name}scale")("asinh", linear_width=width)
                axis = getattr(ax, f"{name}axis")
                axis.set_major_locator(FixedLocator(_round_ticks(*self.limits(column), width)))
                axis.set_major_formatter("{x:g}")
                axis.set_minor_locator(NullLocator())
            ax.set(**{f"{name}lim": self.limits(column, linear)})

    def note_omissions(self, ax: Axes, columns: list[int]) -> None:
        """Say above the axes how many rows are missing a cell or lie out of view."""
        low, high = np.transpose([self.limits(column, len(columns) == 1) for column in columns])
        values = self.table.for_each_row(self.values[:, columns], (low + high) / 2)
        hidden = {
            "out of view": ((values < low) | (values > high)).any(1).sum(),
            "incomplete": np.isnan(values).any(1).sum(),
        }
        if listed := ", ".join(f"{count:,} {why}" for why, count in hidden.items() if count):
            ax.set_title(f"rows not shown: {listed}", loc="right", fontsize=8, color="0.4")

    def draw_outlines(self, ax: Axes, pair: list[int], edge: str | None = None) -> None:
        """Outline each cluster in the plane of two columns."""
        if self.predictive is None or max(pair) >= self.d:
            return
        for cluster in range(self.n_clusters):
            for line in outlines(self.predictive, self.table, cluster, pair):
                width = 1.2 if self.n_clusters <= len(COLOURS) else 0.6
                ax.add_patch(
                    Polygon(line, fill=False, lw=width, edgecolor=edge or self.colour(cluster))
                )


def _round_ticks(low: float, high: float, width: float) -> list[float]:
    """About four round numbers, spread over an axis that is linear only within `width` of zero."""
    even = width * np.sinh(np.linspace(np.arcsinh(low / width), np.arcsinh(high / width), 9)[1::2])
    digits = 1 if high > 4 * low else 1 + int(np.ceil(np.log10(2 * high / (high - low))))
    return [float(f"{tick:.{digits}g}") for tick in even]
