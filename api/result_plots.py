"""The plotting methods of a `Fit`. Matplotlib is imported when the first one is called."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from parsimix.numerics.stacks import Gaussians
from parsimix.result_prediction import FitPrediction
from parsimix.summaries.clusters.parameters import Clusters

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from parsimix.summaries.plots.parts import Scene


class FitPlots(FitPrediction):
    """The pictures of a `Fit`. Each draws on `ax`, or on a new figure, and returns the axes."""

    @cached_property
    def _clusters(self) -> Clusters:
        return Clusters(self._draws, self._matching, self.mixture.family)

    def plot_clusters(self, columns: Any = None, ax: Any = None) -> Any:
        """Draw the rows by cluster, with ellipses that hold 90% of each cluster's mass.

        One column gives a histogram under each cluster's density, and three or more a triangle of
        scatter plots.

        Parameters
        ----------
        columns : str, int or sequence of them, optional
            Names or positions. By default, up to four that best separate the clusters; two if `ax`
            is a single Axes.
        ax : Axes, or array of shape (c - 1, c - 1) for c > 2 columns, optional

        Returns
        -------
        Axes, or an array of them for more than two columns.
        """
        from parsimix.summaries.plots.rows import plot_clusters

        most = 4 if ax is None else len(np.atleast_2d(ax)) + 1
        return plot_clusters(self._scene, self._choose_columns(columns, most), ax)

    plot = plot_clusters

    def plot_uncertainty(self, columns: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draw each row's `uncertainty` against one column, or as shade and size over two.

        `columns` is as in `plot_clusters`; the default is the two that best separate the clusters.
        """
        from parsimix.summaries.plots.rows import plot_uncertainty

        chosen = self._choose_columns(columns, 2, strict=True)
        return plot_uncertainty(self._scene, chosen, self.uncertainty().to_numpy(), ax)

    def plot_density(
        self, columns: Any = None, prob: float = 0.9, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the predictive density: a curve for one column, or contours for two.

        `columns` is as in `plot_uncertainty`. The curve has a pointwise band of probability `prob`
        (default 0.9).
        """
        from parsimix.summaries.plots.rows import plot_band, plot_contours

        chosen = self._choose_columns(columns, 2, strict=True)
        if len(chosen) == 2:
            return plot_contours(self._scene, chosen, self._predictive, ax)
        band = self.density(self.mixture.table.columns[chosen[0]], prob=prob)
        return plot_band(self._scene, chosen[0], band, prob, ax)

    def plot_k(self, min_size: float | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the prior and posterior of K; `min_size` is as in `k_table`."""
        from parsimix.summaries.plots.partitions import plot_k

        return plot_k(self.k_table(min_size), ax)

    def plot_similarity(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the similarity matrix ordered by cluster, for up to 800 rows spread through it."""
        from parsimix.summaries.plots.partitions import plot_similarity

        return plot_similarity(self._draws.partitions, self._labels, ax)

    @property
    def _scene(self) -> "Scene":
        from parsimix.summaries.plots.parts import Scene

        if not self._draws.has_parameters:
            return Scene(self.mixture.table, self._labels, None)
        gaussians = Gaussians(self._clusters.means.mean(0), self._clusters.covariances)
        return Scene(self.mixture.table, self._labels, gaussians)

    def _choose_columns(self, columns: Any, most: int, strict: bool = False) -> list[int]:
        if columns is None:
            return self._scene.separating_columns(most)
        chosen = [
            self._column_position(c) for c in ([columns] if np.ndim(columns) == 0 else columns)
        ]
        if not chosen or len(set(chosen)) < len(chosen) or (strict and len(chosen) > most):
            count = "one or two" if strict else "one or more"
            raise ValueError(f"columns must name {count} different columns, not {columns!r}.")
        return chosen
