"""What the plots share: the data to show, colours, markers and axes."""

from functools import cached_property
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Polygon
from matplotlib.patheffects import withStroke

from parsimix.numerics.stacks import Gaussians
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.predictive import plotting_range

# Okabe and Ito's palette without its yellow. Seven colours and eight markers give 56 pairs.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555")
MARKERS = "o^sDv<p>"

_MAX_POINTS = 5000
_MIN_POINTS_PER_CLUSTER = 20
_ELLIPSE_RADIUS = np.sqrt(-2 * np.log(0.1))  # holds 90% of a bivariate Gaussian


def colour(cluster: int) -> str:
    """Give a cluster's colour."""
    return COLOURS[cluster % len(COLOURS)]


def marker(cluster: int) -> str:
    """Give a cluster's marker."""
    return MARKERS[cluster % len(MARKERS)]


def single_axes(ax: Any, size: tuple[float, float] = (6.0, 4.2)) -> Axes:
    """Return `ax`, or the axes of a new figure of `size` inches if it is None."""
    if ax is None:
        return plt.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def write_number(ax: Axes, cluster: int, x: float, y: float, va: str = "center") -> None:
    """Name a cluster in place, so that no reader depends on colour."""
    halo = [withStroke(linewidth=1.5, foreground="white")]
    style: dict[str, Any] = {"fontsize": 7, "weight": "bold", "color": "black"}
    ax.annotate(str(cluster), (x, y), ha="center", va=va, path_effects=halo, **style)


class Scene:
    """The data, its labels and, if the trace kept parameters, each cluster's Gaussian."""

    def __init__(self, clustering: Clustering) -> None:
        self.table, self.labels = clustering.mixture.table, clustering.labels
        self.n_clusters, self.gaussians = clustering.n_clusters, None
        if clustering.draws.has_parameters:
            parameters = clustering.parameters
            self.gaussians = Gaussians(parameters.means.mean(0), parameters.covariances)

    @cached_property
    def shown(self) -> np.ndarray:
        """The rows to draw as points: a sample of large data, which keeps small clusters."""
        order = np.random.default_rng(0).permutation(len(self.labels))
        rank = pd.Series(order).groupby(self.labels[order]).cumcount().to_numpy()
        return np.union1d(order[:_MAX_POINTS], order[rank < _MIN_POINTS_PER_CLUSTER])

    @property
    def point_area(self) -> float:
        """A marker size that shrinks as points crowd."""
        return float(np.clip(400 / np.sqrt(len(self.shown)), 6, 24))

    def choose_columns(self, columns: Any, most: int, strict: bool = False) -> list[int]:
        """Find the user's `columns`, or else choose up to `most`; if `strict`, refuse more."""
        if columns is None:
            return self._separating_columns(most)
        chosen = [*map(self.table.position, [columns] if np.ndim(columns) == 0 else columns)]
        if not chosen or len(set(chosen)) < len(chosen) or (strict and len(chosen) > most):
            count = "one or two" if strict else "one or more"
            raise ValueError(f"columns must name {count} different columns, not {columns!r}.")
        return chosen

    def _separating_columns(self, most: int) -> list[int]:
        """Choose columns in turn, each best at parting the clusters that are still confused."""
        frame = pd.DataFrame((self.table.values[self.shown] - self.table.center) / self.table.scale)
        clusters = frame.groupby(self.labels[self.shown])
        means, variances = clusters.mean().to_numpy(), clusters.var().fillna(1).to_numpy()
        gaps = np.nan_to_num(
            (means[:, None] - means) ** 2 / (variances[:, None] + variances + 1e-6)
        )
        pairs = np.triu(np.sqrt(np.outer(clusters.size(), clusters.size())), 1)[..., None]
        chosen: list[int] = []
        for _ in range(min(most, frame.shape[1])):
            so_far = gaps[..., chosen].sum(2, keepdims=True)
            confusion = (pairs / (1 + so_far + gaps)).sum((0, 1))
            confusion[chosen] = np.inf
            chosen.append(int(confusion.argmin()))
        return sorted(chosen)

    def frame_axes(self, ax: Axes, x: int, y: int | str) -> None:
        """Label and limit the axes, given a column for x, and a column or a caption for y."""
        ax.set_xlabel(self.table.columns[x], parse_math=False)
        ax.set_xlim(plotting_range(self.table, x))
        ax.set_ylabel(y if isinstance(y, str) else self.table.columns[y], parse_math=False)
        if not isinstance(y, str):
            ax.set_ylim(plotting_range(self.table, y))

    def note_omissions(self, ax: Axes, columns: list[int]) -> None:
        """Say above the axes how many rows are missing a cell or lie out of view."""
        low, high = np.transpose([plotting_range(self.table, column) for column in columns])
        values = self.table.values[:, columns]
        hidden = {
            "out of view": ((values < low) | (values > high)).any(1).sum(),
            "incomplete": np.isnan(values).any(1).sum(),
        }
        if listed := ", ".join(f"{count:,} {why}" for why, count in hidden.items() if count):
            ax.set_title(f"rows not shown: {listed}", loc="right", fontsize=8, color="0.4")

    def draw_ellipses(self, ax: Axes, pair: list[int], edge: str | None = None) -> None:
        """Outline each cluster in the plane of two columns."""
        if self.gaussians is None:
            return
        angles = np.linspace(0, 2 * np.pi, 120)
        circle = _ELLIPSE_RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
        for cluster, (mean, covariance) in enumerate(zip(*self.gaussians, strict=True)):
            outline = mean[pair] + circle @ np.linalg.cholesky(covariance[np.ix_(pair, pair)]).T
            ax.add_patch(Polygon(outline, fill=False, lw=1.2, edgecolor=edge or colour(cluster)))
