"""The methods of a `Fit` that concern new rows and missing cells."""

from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.arguments import check_count
from parsimix.models.compat import make_idata
from parsimix.result_core import FitCore
from parsimix.summaries.draws import spread_out
from parsimix.summaries.imputation import impute
from parsimix.summaries.intervals import describe
from parsimix.summaries.predictive import Predictive, log_density_by_draw, plotting_range
from parsimix.tables.reading import list_names

_MIN_LOO_DRAWS = 100


class FitPrediction(FitCore):
    """What a `Fit` can say about rows and cells that it has not seen."""

    @cached_property
    def _predictive(self) -> Predictive:
        return Predictive(self._draws, self._matching)

    def predict(self, new: Any) -> np.ndarray:
        """Give each new row's most probable cluster, of shape (m,), numbered as in `labels`.

        Parameters
        ----------
        new : array-like or DataFrame of shape (m, n_columns)
            Columns are matched by name if both sides have names. Cells may be NaN.
        """
        return self._predictive.log_joint(self.mixture.table.match(new))[:, :-1].argmax(1)

    def predict_proba(self, new: Any) -> np.ndarray:
        """Give each new row's probability of each cluster, of shape (m, n_clusters).

        Rows sum to 1: they assume that the row joins a known cluster, which `novelty` tests.
        `new` is as in `predict`.
        """
        return self._predictive.probabilities(self.mixture.table.match(new))

    def novelty(self, new: Any) -> np.ndarray:
        """Give each new row's probability of belonging to no cluster seen so far, of shape (m,).

        `new` is as in `predict`.
        """
        return self._predictive.novelty(self.mixture.table.match(new))

    def score_samples(self, new: Any) -> np.ndarray:
        """Give each new row's log posterior predictive density, of shape (m,), in the data's units.

        `new` is as in `predict`. Missing cells are integrated out.
        """
        return self._predictive.log_density(self.mixture.table.match(new))

    def density(self, column: Any = 0, grid: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """Give one column's density with a pointwise credible band, indexed by the grid.

        Parameters
        ----------
        column : str or int, default 0
            A name, or a position among `columns`.
        grid : array-like of shape (m,), optional
            Where to evaluate it; by default 400 points that span the data.
        prob : float, default 0.9
            The probability between ``lower`` and ``upper``.
        """
        table, position = self.mixture.table, self._column_position(column)
        if grid is None:
            grid = np.linspace(*plotting_range(table, position), 400)
        points = np.atleast_1d(np.asarray(grid, float))
        if points.ndim != 1 or not np.isfinite(points).all():
            raise ValueError("grid must be a flat sequence of finite numbers.")
        values = np.full((len(points), len(table.columns)), np.nan)
        values[:, position] = points
        used = spread_out(len(self._draws), 500)
        band = describe(np.exp(log_density_by_draw(self._draws, used, values)), prob)
        return band.set_index(pd.Index(points, name=table.columns[position]))

    def simulate(self, n_rows: int | None = None, random_seed: Any = None) -> pd.DataFrame:
        """Draw independent rows from the posterior predictive distribution.

        Parameters
        ----------
        n_rows : int, optional
            As many as were fitted by default.
        random_seed : int or Generator, optional

        Returns
        -------
        DataFrame of shape (n_rows, n_columns)
            Its index is each row's cluster, or -1 for a cluster not seen so far.
        """
        table = self.mixture.table
        n_rows = len(table.values) if n_rows is None else check_count("n_rows", n_rows, 1)
        values, clusters = self._predictive.sample(n_rows, np.random.default_rng(random_seed))
        return pd.DataFrame(values, pd.Index(clusters, name="cluster"), list(table.columns))

    def imputed(self, prob: float = 0.9) -> pd.DataFrame:
        """Give the posterior of each missing cell, indexed by its row label and column name.

        The columns are ``estimate`` (the mean), ``sd``, and ``lower`` and ``upper``, which bound an
        equal-tailed interval of probability `prob` (default 0.9).
        """
        table, cells = self.mixture.table, impute(self._draws, prob)
        rows = table.index[cells.index.get_level_values("row")].to_flat_index()
        columns = pd.Index(table.columns)[cells.index.get_level_values("column")]
        return cells.set_index(pd.MultiIndex.from_arrays([rows, columns], names=["row", "column"]))

    def completed(self) -> pd.DataFrame:
        """Give the modelled columns, with each missing cell replaced by its posterior mean."""
        table = self.mixture.table
        values = table.recorded
        values[np.isnan(values)] = self.imputed()["estimate"].to_numpy()
        return pd.DataFrame(values, table.index, list(table.columns), copy=False)

    def with_log_likelihood(self, max_values: float = 25e6) -> Any:
        """Give ArviZ data for ``az.loo`` and ``az.compare``.

        It holds each row's log-likelihood, of shape (chain, draw, row), with the row's label summed
        out, and the posterior's scalar variables at the same draws.

        Parameters
        ----------
        max_values : int, default 25,000,000 (200 MB)
            Draws are thinned so that the log-likelihood holds no more numbers than this.
        """
        draws, values = self._draws, self.mixture.table.values
        needed = min(len(draws), _MIN_LOO_DRAWS) * len(values)
        if max_values < needed:
            raise ValueError(
                f"The log-likelihood of {len(values):,} rows needs at least {8e-6 * needed:,.1f} "
                f"MB. Pass max_values={needed}, or compare fits by score_samples on held-out rows."
            )
        n_stored = len(draws.draw_numbers)
        kept = spread_out(n_stored, max_values / len(values) / draws.n_chains)
        used = (n_stored * np.arange(draws.n_chains)[:, None] + kept).ravel()
        pointwise = log_density_by_draw(draws, used, values).reshape(draws.n_chains, len(kept), -1)

        posterior = self._groups["posterior"]
        posterior = posterior.drop_dims(set(posterior.dims) - {"chain", "draw"})
        posterior = posterior.sel(draw=draws.draw_numbers[kept])
        coords = {"chain": posterior.chain, "draw": posterior.draw, "row": np.arange(len(values))}
        log_likelihood = xr.Dataset({"data": (("chain", "draw", "row"), pointwise)}, coords)
        return make_idata({"posterior": posterior, "log_likelihood": log_likelihood})

    def _column_position(self, column: Any) -> int:
        table = self.mixture.table
        if str(column) in table.columns:
            return table.columns.index(str(column))
        if isinstance(column, Integral) and 0 <= int(column) < len(table.columns):
            return int(column)
        reason = table.set_aside.get(str(column))
        raise ValueError(
            (
                f"Column {column!r} was set aside as {reason}."
                if reason
                else f"No column {column!r}."
            )
            + f" Give a position, or one of {list_names(table.columns)}."
        )
