"""Each cluster's predictive density in one column, and its outline in the plane of two."""

import numpy as np
from contourpy import contour_generator

from parsimix.numerics.stacks import Gaussians
from parsimix.summaries.predictive import Predictive
from parsimix.tables.table import Table

_MASS = 0.9
_TERMS = 400  # Gaussians that stand for a cluster's predictive mixture
_SAMPLE = 4000  # rows, which set the level of an outline to within half a percent of its mass
_GRID = 70


def _marginal(predictive: Predictive, cluster: int, columns: list[int]) -> Gaussians:
    """An equal mixture that stands for the cluster, by systematic resampling."""
    own = np.flatnonzero(predictive.clusters == cluster)
    cumulative = predictive.weights[own].cumsum()
    chosen = own[cumulative.searchsorted((np.arange(_TERMS) + 0.5) / _TERMS * cumulative[-1])]
    return predictive.stack.gaussians.marginal(columns).take(chosen)


def _log_density(mixture: Gaussians, points: np.ndarray) -> np.ndarray:
    return mixture.log_sums(points, np.full(_TERMS, 1 / _TERMS), np.zeros(_TERMS, np.int64))[0]


def curve(
    predictive: Predictive, table: Table, cluster: int, column: int, grid: np.ndarray
) -> np.ndarray:
    """The cluster's density on a grid in the data's units."""
    rows = np.full((len(grid), len(table.columns)), np.nan)
    rows[:, column] = grid
    rows = table.forward(rows)
    modelled = _log_density(_marginal(predictive, cluster, [column]), rows[:, [column]])
    return np.exp(modelled + table.log_jacobian(rows))


def outlines(
    predictive: Predictive, table: Table, cluster: int, pair: list[int]
) -> list[np.ndarray]:
    """Closed lines (point, 2), in the data's units, round the densest 90% of the cluster."""
    mixture = _marginal(predictive, cluster, pair)
    sample = mixture.sample(np.arange(_SAMPLE) % _TERMS, np.random.default_rng(0))
    heights = _log_density(mixture, sample)
    level = np.quantile(heights, 1 - _MASS)
    # The grid follows the cluster's own axes, or a thin one would fall between its points.
    inside = sample[heights >= level]
    center, factor = inside.mean(0), np.linalg.cholesky(np.cov(inside.T) * (1 + 1e-9 * np.eye(2)))
    white = np.linalg.solve(factor, (inside - center).T)
    u, v = np.meshgrid(*(np.linspace(each.min() - 0.5, each.max() + 0.5, _GRID) for each in white))
    grid = center + np.column_stack([u.ravel(), v.ravel()]) @ factor.T
    lines = contour_generator(u, v, _log_density(mixture, grid).reshape(u.shape)).lines(level)
    drawn = []
    for line in lines:
        rows = np.zeros((len(line), len(table.columns)))
        rows[:, pair] = center + np.asarray(line) @ factor.T
        drawn.append(table.inverse(rows)[:, pair])
    return drawn
