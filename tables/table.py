"""The checked data: its values, its scaling and the interval that each cell stands for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from parsimix.tables.reading import as_frame, list_names, read_matrix
from parsimix.tables.rounding import Rounding
from parsimix.tables.scaling import in_order, measure_spread
from parsimix.tables.transforms import Transform

_NEAR = 30  # scales from the centre; a gross outlier of a Gaussian column starts at 27
_OPEN_END = 4.0  # in standard deviations or steps of the column, whichever are larger

Step = float | str
Resolution = Step | list[Step] | dict[str, Step]


@dataclass(frozen=True, eq=False)
class Table:
    """Data that is ready to be modelled; made by `read_table`.

    Attributes
    ----------
    values : ndarray of shape (n, d)
        What is modelled: the kept columns after `transforms`, NaN where missing, and within `reach`
        of the centre. Every input row keeps its place, unless `distinct_row` is set.
    columns, input_columns : tuple of str
        The names of the kept columns and of all columns; ``x0, x1, ...`` if the input had none.
    named : bool
        Whether the input had column names.
    index : pandas.Index
        The input's row index.
    center, scale : ndarray of shape (d,)
        Mean and standard deviation of `values` without gross outliers. The scale is positive.
    resolution : ndarray of shape (d,)
        The measurement step of each column; 0 if it has none.
    set_aside : dict
        The reason, as a phrase, for each column that was not kept.
    notes : tuple of str
        Sentences on whatever was unusual in the data.
    requested_resolution : str, float, list or dict
        The `resolution` argument, in a form that JSON can hold.
    input_values : ndarray of shape (len(index), len(input_columns))
        The values of all rows and columns.
    roundings : tuple of Rounding
        The intervals of each kept column.
    reach : float
        The scales from its column's centre beyond which a value is modelled as lying there.
    transforms : dict
        By name, the columns that are not modelled as recorded. Their `resolution` and `roundings`
        are in the data's units.
    distinct_row : ndarray of shape (len(index),), or None
        If copies of a row are modelled once, the row of `values` that stands for each input row.
    """

    values: np.ndarray
    columns: tuple[str, ...]
    input_columns: tuple[str, ...]
    named: bool
    index: pd.Index
    center: np.ndarray
    scale: np.ndarray
    resolution: np.ndarray
    set_aside: dict[str, str]
    notes: tuple[str, ...]
    requested_resolution: Resolution
    input_values: np.ndarray
    roundings: tuple[Rounding, ...]
    reach: float
    transforms: Mapping[str, Transform] = field(default_factory=dict)
    distinct_row: np.ndarray | None = None

    @property
    def frame(self) -> pd.DataFrame:
        """All input columns as float64. Reading it again gives this table, with `named` true."""
        return pd.DataFrame(self.input_values, self.index, list(self.input_columns), copy=True)

    @property
    def recorded(self) -> np.ndarray:
        """A copy of the kept columns as they were given, however far out."""
        return self.input_values.take([*map(self.input_columns.index, self.columns)], axis=1)

    @property
    def distinct(self) -> np.ndarray:
        """The rows of `recorded` that are modelled."""
        if self.distinct_row is None:
            return self.recorded
        return self.recorded[first_copies(self.distinct_row)]

    @property
    def filled(self) -> np.ndarray:
        """A copy of `values` with each missing cell at its column's centre, as a placeholder."""
        return np.where(np.isnan(self.values), self.center, self.values)

    def for_each_row(self, modelled: np.ndarray) -> np.ndarray:
        """Give each input row the entry of the modelled row that stands for it."""
        return modelled if self.distinct_row is None else modelled[self.distinct_row]

    def transformed(self, transforms: Mapping[str, Transform]) -> Table:
        """The same data, modelled after `transforms` in place of the present ones."""
        if not transforms and not self.transforms:
            return self
        table = replace(self, transforms=transforms)
        values = table.forward(self.distinct)
        table = replace(table, **_scaling_of(values))  # type: ignore[arg-type]
        return replace(table, values=table.within_reach(values))

    @property
    def as_recorded(self) -> Table:
        """The modelled rows and their scaling in the data's units."""
        return self._untransformed if self.transforms else self

    @cached_property
    def _untransformed(self) -> Table:
        return self.transformed({})

    def forward(self, recorded: np.ndarray) -> np.ndarray:
        """Take rows (..., d) from the data's units to the modelled scales."""
        return self._each_column("forward", recorded)

    def inverse(self, modelled: np.ndarray) -> np.ndarray:
        """Take rows (..., d) from the modelled scales to the data's units."""
        return self._each_column("inverse", modelled)

    def _each_column(self, way: str, values: np.ndarray) -> np.ndarray:
        values = np.array(values) if self.transforms else values
        for name, transform in self.transforms.items():
            j = self.columns.index(name)
            values[..., j] = getattr(transform, way)(values[..., j])
        return values

    def log_jacobian(self, modelled: np.ndarray) -> np.ndarray:
        """What turns the log density of each modelled row into one in the data's units."""
        total = np.zeros(len(modelled))
        for name, transform in self.transforms.items():
            total += np.nan_to_num(transform.log_slope(modelled[:, self.columns.index(name)]))
        return total

    def span(self, column: int) -> tuple[float, float]:
        """The least and greatest of a column's `values`, leaving out gross outliers."""
        values, center = self.values[:, column], self.center[column]
        near = values[abs(values - center) <= _NEAR * self.scale[column]]
        return (float(near.min()), float(near.max())) if len(near) else (center, center)

    @cached_property
    def extent(self) -> np.ndarray:
        """The sides of the box that holds the rows, and what their open intervals stand for."""
        spans = np.ptp([self.span(j) for j in range(len(self.columns))], axis=1)
        open_ends = [np.isinf(rounding.exceptions).sum() for rounding in self.roundings]
        return np.maximum(spans, self.scale) + self.open_end * open_ends

    @property
    def open_end(self) -> np.ndarray:
        """How far an open interval reaches in each column."""
        as_recorded = [name not in self.transforms for name in self.columns]
        return _OPEN_END * np.maximum(self.scale, self.resolution * as_recorded)

    @cached_property
    def correlation(self) -> np.ndarray:
        """The covariance of the standardised columns, with missing cells at the centre.

        Gross outliers count as missing, as they do in the scaling.
        """
        scores = (self.values - self.center) / self.scale
        for column, values in zip(scores.T, self.values.T, strict=True):
            if len(observed := in_order(values)):
                spread = measure_spread(observed)
                column[(values < spread.low) | (values > spread.high)] = 0.0
        scores = np.nan_to_num(scores, copy=False)
        products = scores.T @ scores
        products += np.diag(products.diagonal() == 0)  # a subsample may hold none of a column
        lengths = np.sqrt(products.diagonal())
        return products / np.outer(lengths, lengths)

    def within_reach(self, values: np.ndarray) -> np.ndarray:
        """Move the cells of (m, d) rows that lie beyond `reach` to it; a copy only if any do."""
        low, high = (self.center + sign * self.reach * self.scale for sign in (-1, 1))
        return values.clip(low, high) if ((values < low) | (values > high)).any() else values

    def bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Give the interval of every cell, or None if all cells are exact.

        Returns
        -------
        lower, upper : ndarray of shape (n, d)
            On the scale of `values`. They are equal for an exact cell and both infinite for a
            missing one. One is infinite for a censored cell, or at the end of a rating scale.
        """
        if all(rounding.exact for rounding in self.roundings) and not np.isnan(self.values).any():
            return None
        lower, upper = np.empty_like(self.values), np.empty_like(self.values)
        recorded = self.distinct if self.transforms else self.values
        for j, (name, rounding) in enumerate(zip(self.columns, self.roundings, strict=True)):
            column = (recorded if name in self.transforms else self.values)[:, j]
            lower[:, j], upper[:, j] = rounding.bounds(np.ascontiguousarray(column))
        if not self.transforms:
            return lower, upper
        lower, upper = (
            np.where(np.isinf(ends), ends, self.within_reach(self.forward(ends)))
            for ends in (lower, upper)
        )
        return lower, upper

    def closed_bounds(self) -> tuple[np.ndarray, np.ndarray] | None:
        """`bounds`, with open ends stopped where no cluster's tail reaches.

        Otherwise a few rows in one corner of a rating scale could be a cluster at infinity, which
        the sampler would never come back from.
        """
        bounds = self.bounds()
        if bounds is not None:
            reach, (lower, upper) = self.open_end, bounds
            np.subtract(upper, reach, out=lower, where=np.isinf(lower) & np.isfinite(upper))
            np.add(lower, reach, out=upper, where=np.isinf(upper) & np.isfinite(lower))
        return bounds

    def match(self, new: Any) -> np.ndarray:
        """Read new rows into an array of shape (m, d) with this table's columns and scales.

        Columns are matched by name if both sides have names, and others are then ignored.
        Otherwise they are matched by position among `input_columns`. If the table has several
        columns, a flat vector is one row, and so is a Series that is not named after a column.
        """
        if isinstance(new, pd.Series) and len(self.input_columns) > 1:
            new = new.to_frame() if str(new.name) in self.columns else new.to_frame().T
        if hasattr(new, "columns") and self.named:
            new = as_frame(new)
            wanted = [str(name) in self.columns for name in new.columns]
            if any(wanted):  # the other columns need not be numbers
                new = new.loc[:, wanted].rename(columns=str)

        matrix = read_matrix(new)
        values, names = matrix.values, matrix.columns
        if self.named and matrix.named:
            if absent := [name for name in self.columns if name not in names]:
                raise ValueError(
                    f"The new data is missing columns {list_names(absent)}. "
                    "Add them, filled with NaN if they were not measured."
                )
        else:
            names = self.input_columns
            if values.shape == (len(names), 1) and np.ndim(new) == 1:
                values = values.T
            if values.shape[1] != len(names):
                raise ValueError(
                    f"The new data has {values.shape[1]} columns, but the fitted data had "
                    f"{len(names)}: {list_names(names)}. Pass the same columns in the same order."
                )
        position = {name: j for j, name in enumerate(names)}
        values = values.take([position[name] for name in self.columns], axis=1)
        return self.within_reach(self.forward(values))

    def position(self, column: Any) -> int:
        """Find a kept column, given its name or its position."""
        if str(column) in self.columns:
            return self.columns.index(str(column))
        if isinstance(column, Integral) and 0 <= int(column) < len(self.columns):
            return int(column)
        cause = f"No column {column!r}"
        if reason := self.set_aside.get(str(column)):
            cause = f"Column {column!r} was set aside as {reason}"
        raise ValueError(f"{cause}. Give a position, or one of {list_names(self.columns)}.")

    def take(self, rows: Any) -> Table:
        """Select modelled rows by position or mask, keeping the columns, scaling and intervals."""
        values = self.values[rows]
        if self.distinct_row is not None:
            rows = first_copies(self.distinct_row)[rows]
        inputs = values if self.input_values is self.values else self.input_values[rows]
        index = self.index[rows]
        return replace(self, values=values, input_values=inputs, index=index, distinct_row=None)


def first_copies(distinct_row: np.ndarray) -> np.ndarray:
    """Give the position among the input's rows of each distinct row."""
    return np.unique(distinct_row, return_index=True)[1]


def _scaling_of(values: np.ndarray) -> dict[str, np.ndarray]:
    spreads = [measure_spread(in_order(column)) for column in values.T]
    return {name: np.array([vars(s)[name] for s in spreads]) for name in ("center", "scale")}
