"""The posterior predictive distribution of a new row."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from parsimix.models.groups.state import OUTLIERS
from parsimix.numerics.records import Records
from parsimix.summaries.clusters.matching import Matching
from parsimix.summaries.draws import Draws, spread_out
from parsimix.summaries.intervals import describe
from parsimix.tables.table import Table

_UNSEEN_PER_DRAW = 4  # the heaviest empty slots, which hold nearly all the empty weight
_MOST_DRAWS = 500  # their Monte Carlo error is a twentieth of the posterior's spread
_MIN_LOO_DRAWS = 100  # Pareto smoothing fits a tail to the top fifth
_GRID_POINTS = 400  # about one for each pixel
_MAX_TERMS = 2**14  # Gaussians gathered at once for densities draw by draw


def predictive_draws(draws: Draws) -> np.ndarray:
    """Choose the draws that predictions average over.

    Parameters vary less the more rows were fitted, so fewer draws reach the same precision. The
    choice ignores the rows to predict, so that a row's result does not depend on its company.
    """
    return spread_out(len(draws), np.clip(2e6 / len(draws.values), 16, _MOST_DRAWS))


class Predictive:
    """The predictive distribution as one large mixture, over draws and their components.

    Each component in it belongs to a cluster, to the outliers, or to no cluster seen so far. Rows
    are on the modelled scales.
    """

    def __init__(self, draws: Draws, matching: Matching, n_clusters: int) -> None:
        used = predictive_draws(draws)
        shares, slots = matching.shares[used], draws.partitions.slots[used]
        self.n_clusters = n_clusters
        position, component, cluster = np.nonzero(shares)
        slot = slots[position, component]
        weight = draws.weights[used[position], slot] * shares[position, component, cluster]

        # Empty slots are exchangeable draws from the prior, so a few can stand for them all.
        empty = draws.weights[used].astype(float)
        empty[position, slot] = 0
        heaviest = np.argsort(-empty, axis=1)[:, :_UNSEEN_PER_DRAW]
        new_position, rank = np.nonzero(np.take_along_axis(empty, heaviest, axis=1) > 0)
        new_weight = empty.sum(1)[new_position] / np.bincount(new_position)[new_position]

        self.weights = np.concatenate([weight, new_weight]) / len(used)
        self.clusters = np.concatenate([cluster, np.full(len(rank), n_clusters + 1)])
        self.stack = draws.stack(
            used[np.concatenate([position, new_position])],
            np.concatenate([slot, heaviest[new_position, rank]]),
        )

    def log_joint(self, values: Records) -> np.ndarray:
        """Compute log p(row, cluster), of shape (n_rows, n_clusters + 2); outliers, then unseen."""
        return self.stack.log_sums(values, self.weights, self.clusters, self.n_clusters + 2).T

    def likeliest(self, values: Records) -> np.ndarray:
        """Give each row's most probable cluster among the known ones, or -1 for the outliers."""
        likeliest = self.log_joint(values)[:, :-1].argmax(1)
        return np.where(likeliest < self.n_clusters, likeliest, OUTLIERS)

    def probabilities(self, values: Records) -> np.ndarray:
        """Compute P(cluster | row, it joins a known one), of shape (n_rows, n_clusters)."""
        return softmax(self.log_joint(values)[:, :-2], axis=1)

    def novelty(self, values: Records) -> np.ndarray:
        """Compute the probability that each row belongs to no cluster seen so far."""
        log_joint = self.log_joint(values)
        return np.exp(np.logaddexp(*log_joint.T[-2:]) - np.logaddexp.reduce(log_joint, axis=1))

    def log_density(self, values: Records) -> np.ndarray:
        """Compute the log predictive density of each row's observed cells."""
        return np.logaddexp.reduce(self.log_joint(values), axis=1)

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows (n_rows, d) and their clusters, with -1 for those in no known cluster."""
        which = rng.choice(len(self.weights), n_rows, p=self.weights / self.weights.sum())
        clusters = self.clusters[which]
        return self.stack.sample(which, rng), np.where(clusters < self.n_clusters, clusters, -1)


def log_density_by_draw(draws: Draws, used: np.ndarray, values: Records) -> np.ndarray:
    """Evaluate the mixture of each draw in `used`, giving shape (len(used), n_rows)."""
    result = np.empty((len(used), len(values.values)))
    step = max(1, _MAX_TERMS // draws.n_slots // (1 + 10 * draws.mixture.family.rank))
    for start in range(0, len(used), step):
        batch = used[start : start + step]
        position, slot = draws.weighted_slots(batch)
        stack = draws.stack(batch[position], slot)
        weights = draws.weights[batch[position], slot]
        result[start : start + step] = stack.log_sums(values, weights, position)
    return result


def continuous(table: Table, position: int) -> int:
    """Pass on a position among the table's `names`, unless that column has no density."""
    if position >= len(table.columns):
        name = table.names[position]
        raise ValueError(
            f"Column '{name}' is {table.kinds[name]}, so it has no density. fit.profiles() has "
            "its rates."
        )
    return position


def marginal_band(draws: Draws, table: Table, column: Any, grid: Any, prob: float) -> pd.DataFrame:
    """One column's density on a grid, with a pointwise band."""
    position = continuous(table, table.position(column))
    if grid is None:
        grid = np.linspace(*plotting_range(table.as_recorded, position), _GRID_POINTS)
    points = np.atleast_1d(np.asarray(grid, float))
    if points.ndim != 1 or not np.isfinite(points).all():
        raise ValueError("grid must be a flat sequence of finite numbers.")
    values = np.full((len(points), len(table.columns)), np.nan)
    values[:, position] = points
    used = spread_out(len(draws), _MOST_DRAWS)
    values = table.forward(values)
    densities = log_density_by_draw(draws, used, Records(values)) + table.log_jacobian(values)
    band = describe(np.exp(densities), prob)
    return band.set_index(pd.Index(points, name=table.columns[position]))


def pointwise_groups(draws: Draws, table: Table, max_values: float) -> dict[str, xr.Dataset]:
    """Each row's log-likelihood in up to `max_values` numbers, and the scalars at those draws."""
    values = draws.values
    needed = min(len(draws), _MIN_LOO_DRAWS) * len(values)
    if max_values < needed:
        raise ValueError(
            f"The log-likelihood of {len(values):,} rows needs at least {8e-6 * needed:,.1f} "
            f"MB. Pass max_values={needed}, or compare fits by score_samples on held-out rows."
        )
    n_stored = len(draws.draw_numbers)
    kept = spread_out(n_stored, max_values / len(values) / draws.n_chains)
    used = (n_stored * np.arange(draws.n_chains)[:, None] + kept).ravel()
    pointwise = log_density_by_draw(draws, used, table.records).reshape(
        draws.n_chains, len(kept), -1
    )
    pointwise += table.log_jacobian(values)

    posterior = draws.groups["posterior"]
    posterior = posterior.drop_dims(set(posterior.dims) - {"chain", "draw"})
    posterior = posterior.sel(draw=draws.draw_numbers[kept])
    coords = {"chain": posterior.chain, "draw": posterior.draw, "row": np.arange(len(values))}
    log_likelihood = xr.Dataset({"data": (("chain", "draw", "row"), pointwise)}, coords)
    return {"posterior": posterior, "log_likelihood": log_likelihood}


def plotting_range(table: Table, column: int) -> tuple[float, float]:
    """Span a column's values with a margin, leaving out gross outliers, which would flatten it."""
    low, high = table.span(column)
    margin = 0.08 * ((high - low) or table.scale[column])
    return low - margin, high + margin
