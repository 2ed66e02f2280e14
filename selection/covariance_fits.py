"""The M-step of Celeux and Govaert (1995): a family's likeliest covariances, given scatters.

Orientation, shape and volume are each maximised once, given the other two, so families with no
closed form converge along with EM itself.
"""

import math
from typing import NamedTuple

import numpy as np

from parsimix.models.components.families import Family
from parsimix.numerics import entry, givens


class Ellipsoids(NamedTuple):
    """Covariances ``axes @ diag(variances) @ axes.T``."""

    variances: np.ndarray  # (k, d)
    axes: np.ndarray | None  # (k, d, d); None if they are the columns


def fit_covariances(
    family: Family, scatters: np.ndarray, counts: np.ndarray, previous: Ellipsoids
) -> Ellipsoids:
    """Improve on `previous`, given (k, d, d) scatters, or a diagonal family's (k, d)."""
    volume, shape, _ = tuple(family.name)
    volumes = _volumes(previous.variances)
    squares, axes = scatters, None
    if not family.diagonal:
        axes = _fit_axes(family, scatters, previous)
        squares = (scatters @ axes * axes).sum(axis=1)
    shapes = squares if shape == "V" else (squares / volumes).sum(axis=0, keepdims=True)
    shapes = np.ones_like(shapes) if shape == "I" else shapes / _volumes(shapes)
    traces = (squares / shapes).mean(axis=1)
    volumes = (
        traces / counts if volume == "V" else np.full_like(traces, traces.sum() / counts.sum())
    )
    return Ellipsoids(volumes[:, None] * shapes, axes)


def _volumes(variances: np.ndarray) -> np.ndarray:
    return np.exp(np.log(variances).mean(axis=1, keepdims=True))


def _fit_axes(family: Family, scatters: np.ndarray, previous: Ellipsoids) -> np.ndarray:
    _, shape, orientation = tuple(family.name)
    if orientation == "V":
        return np.linalg.eigh(scatters)[1]
    if shape == "E" or previous.axes is None:
        shared = np.linalg.eigh((scatters / _volumes(previous.variances)[..., None]).sum(axis=0))[1]
    else:
        shared = previous.axes[0].copy()
        _rotate_to_best(shared, shared.T @ scatters @ shared, previous.variances[..., None] ** -0.5)
    return np.broadcast_to(shared, scatters.shape)


@entry
def _rotate_to_best(axes: np.ndarray, squares: np.ndarray, roots: np.ndarray) -> None:
    """Give every pair of axes in turn its best angle, as Jacobi's method does."""
    for j in range(len(axes)):
        for m in range(j + 1, len(axes)):
            along, across = givens.best_direction(squares, roots, j, m)
            givens.rotate_axes(axes, squares, j, m, 0.5 * math.atan2(across, along))
