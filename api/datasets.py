"""Two classic data sets, and simulated mixtures whose truth is known."""

from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import special_ortho_group

from parsimix.arguments import check_count
from parsimix.models.components.families import find_family

__all__ = ["Simulation", "blobs", "faithful", "iris", "simulate", "two_class"]

Seed = int | np.random.Generator | None

_CANDIDATES = 20  # random layouts and rotations tried, of which the most distinct is kept
_SEPARATION = 4.0  # standard deviations from each cluster's mean to the space between clusters


class Simulation(NamedTuple):
    """Rows drawn from a Gaussian mixture, with the truth behind them.

    Attributes
    ----------
    data : ndarray of shape (n_rows, n_columns)
    labels : ndarray of shape (n_rows,)
        The cluster of each row, as an index into `means` and `covariances`.
    means : ndarray of shape (n_clusters, n_columns)
    covariances : ndarray of shape (n_clusters, n_columns, n_columns)
    """

    data: np.ndarray
    labels: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


def iris(labels: bool = False) -> pd.DataFrame:
    """Sepal and petal sizes, in centimetres, of 50 flowers from each of three iris species.

    Parameters
    ----------
    labels : bool, default False
        Whether to add the categorical column ``species``.

    Returns
    -------
    DataFrame of shape (150, 4), or (150, 5) with `labels`
        ``sepal_length``, ``sepal_width``, ``petal_length`` and ``petal_width``.

    Notes
    -----
    Collected by Edgar Anderson (1935), Bulletin of the American Iris Society 59, 2-5, and
    published by R. A. Fisher (1936), Annals of Eugenics 7, 179-188. The values are exported from
    the ``datasets`` package of R 4.2.2, which is distributed under the GNU GPL, version 2 or 3,
    and states no separate terms for them.
    """
    frame = _read("iris.csv").astype({"species": "category"})
    return frame if labels else frame.drop(columns="species")


def faithful() -> pd.DataFrame:
    """Eruptions of the Old Faithful geyser in Yellowstone National Park.

    Returns
    -------
    DataFrame of shape (272, 2)
        ``eruptions``, the duration, and ``waiting``, the time to the next one, both in minutes.

    Notes
    -----
    From W. Härdle (1991), Smoothing Techniques with Implementation in S; see also A. Azzalini and
    A. W. Bowman (1990), Applied Statistics 39, 357-365. The values are exported from the
    ``datasets`` package of R 4.2.2, which is distributed under the GNU GPL, version 2 or 3, and
    states no separate terms for them.
    """
    return _read("faithful.csv")


def two_class(random_seed: Seed = None) -> Simulation:
    """Simulate a narrow cluster inside a wide one, as in section 4.1 of the paper.

    There are 500 rows and 2 columns. With equal probability a row comes from
    Normal((0, 0), 100 I) or from Normal((3, 0), I).

    Parameters
    ----------
    random_seed : int or numpy.random.Generator, optional
    """
    rng = np.random.default_rng(random_seed)
    means = np.array([[0.0, 0.0], [3.0, 0.0]])
    return _draw(rng.integers(2, size=500), means, np.array([10 * np.eye(2), np.eye(2)]), rng)


def blobs(
    n_rows: int = 10_000,
    n_columns: int = 5,
    n_clusters: int = 8,
    spread: float = 2.0,
    random_seed: Seed = None,
) -> Simulation:
    """Simulate ellipsoids of unequal weight, which may overlap.

    Cluster k has weight proportional to 0.75ᵏ, a uniformly random orientation, and standard
    deviations along its axes that are uniform on 0.5 to 1.5.

    Parameters
    ----------
    n_rows, n_columns, n_clusters : int, default 10000, 5 and 8
    spread : float, default 2.0
        The standard deviation of each coordinate of the cluster means.
    random_seed : int or numpy.random.Generator, optional
    """
    _check_sizes(n_rows=n_rows, n_columns=n_columns, n_clusters=n_clusters)
    if not 0 <= spread < np.inf:
        raise ValueError(f"spread must be a finite number of 0 or more, not {spread!r}.")
    rng = np.random.default_rng(random_seed)
    means = rng.normal(0, spread, (n_clusters, n_columns))
    deviations = rng.uniform(0.5, 1.5, (n_clusters, 1, n_columns))
    roots = _rotations(n_clusters, n_columns, rng) * deviations
    weights = 0.75 ** np.arange(n_clusters)
    return _draw(rng.choice(n_clusters, n_rows, p=weights / weights.sum()), means, roots, rng)


def simulate(
    family: str,
    n_rows: int = 1000,
    n_columns: int = 4,
    n_clusters: int = 4,
    random_seed: Seed = None,
) -> Simulation:
    """Simulate well-separated clusters of equal weight from one covariance family.

    Whatever the family lets vary does vary clearly, so that no smaller family holds the
    covariances. That takes at least two columns and two clusters.

    Parameters
    ----------
    family : str
        One of the 14 names in `parsimix.families`, such as "VEE".
    n_rows, n_columns, n_clusters : int, default 1000, 4 and 4
    random_seed : int or numpy.random.Generator, optional
    """
    volume, shape, orientation = tuple(find_family(family).name)
    _check_sizes(n_rows=n_rows, n_columns=n_columns, n_clusters=n_clusters)
    rng = np.random.default_rng(random_seed)
    variances = _volumes(volume, n_clusters, rng) * _shapes(shape, n_clusters, n_columns, rng)
    roots = _orientations(orientation, n_clusters, n_columns, rng) * np.sqrt(variances)[:, None, :]
    means = _separated_means(np.sqrt(variances.max(axis=1)), n_columns, rng)
    return _draw(rng.permutation(n_rows) % n_clusters, means, roots, rng)


def _read(name: str) -> pd.DataFrame:
    with files("parsimix").joinpath(name).open("rb") as file:
        return pd.read_csv(file)


def _check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        check_count(name, size, 1)


def _draw(
    labels: np.ndarray, means: np.ndarray, roots: np.ndarray, rng: np.random.Generator
) -> Simulation:
    """Draw rows given their labels; cluster k's covariance is ``roots[k] @ roots[k].T``."""
    data = rng.standard_normal((len(labels), means.shape[1]))
    for k, (mean, root) in enumerate(zip(means, roots, strict=True)):
        members = labels == k
        data[members] = mean + data[members] @ root.T
    return Simulation(data, labels, means, roots @ roots.mT)


def _volumes(letter: str, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    largest = 3.0 if letter == "V" else 1.0
    return rng.permutation(np.geomspace(1 / largest, largest, n_clusters))[:, None]


def _shapes(letter: str, n_clusters: int, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """Give each cluster's variances along its axes, with product 1."""
    ramp = np.linspace(-1, 1, n_columns)
    ramp -= ramp.mean()
    if letter == "V":
        # Elongations differ too: reordering one shape's axes would only be a rotation of it.
        elongations = rng.permutation(np.linspace(0.5, 2.5, n_clusters))
        return np.exp([elongation * rng.permutation(ramp) for elongation in elongations])
    return np.tile(np.exp(1.5 * rng.permutation(ramp) * (letter == "E")), (n_clusters, 1))


def _orientations(
    letter: str, n_clusters: int, n_columns: int, rng: np.random.Generator
) -> np.ndarray:
    """Give each cluster's axes, rotated well away from the columns and from other clusters'."""
    frames = [np.eye(n_columns)]
    for _ in range({"I": 0, "E": 1, "V": n_clusters}[letter]):
        candidates = _rotations(_CANDIDATES, n_columns, rng)
        # Fourth powers of the cosines between two sets of axes peak when the sets coincide.
        alignment = [((frame.T @ candidates) ** 4).sum(axis=(1, 2)) for frame in frames]
        frames.append(candidates[np.max(alignment, axis=0).argmin()])
    return np.broadcast_to(frames[1:] or frames, (n_clusters, n_columns, n_columns))


def _rotations(count: int, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    if n_columns == 1:
        return np.ones((count, 1, 1))
    return special_ortho_group.rvs(n_columns, count, rng).reshape(count, n_columns, n_columns)


def _separated_means(radii: np.ndarray, n_columns: int, rng: np.random.Generator) -> np.ndarray:
    """Place clusters at random, as compactly as their longest standard deviations allow."""
    first, second = np.triu_indices(len(radii), 1)
    needed = _SEPARATION * (radii[first] + radii[second])
    layouts = rng.uniform(-1, 1, (_CANDIDATES, len(radii), n_columns))
    stretches = np.array([(needed / pdist(layout)).max(initial=0) for layout in layouts])
    return stretches.min() * layouts[stretches.argmin()]
