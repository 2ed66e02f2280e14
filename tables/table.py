"""The checked data: its values, its scaling and the interval that each cell stands for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from parsimix.numerics.records import Records
from parsimix.tables.discrete import KNOWN, DiscreteColumn
from parsimix.tables.indicators import Indicators
from parsimix.tables.kinds import CONTINUOUS
from parsimix.tables.knowledge import Limits
from parsimix.tables.reading import list_names
from parsimix.tables.rounding import Rounding
from parsimix.tables.scaling import fit_censored, in_order, measure_spread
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
        The continuous columns as they are modelled: after `transforms`, NaN where missing, within
        `limits` and within `reach` of the centre. Rows are the input's, unless `source_row` is set.
    columns, input_columns : tuple of str
        The names of those columns and of all columns; ``x0, x1, ...`` if the input had none.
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
        The values of all rows and columns; a discrete column's as `DiscreteColumn` holds them.
    roundings : tuple of Rounding
        The intervals of each kept column.
    reach : float
        The scales from its column's centre beyond which a value is modelled as lying there.
    transforms : dict
        By name, the columns that are not modelled as recorded. Their `resolution` and `roundings`
        are in the data's units.
    source_row : ndarray of shape (n,), or None
        The input row behind each modelled one, if copies are modelled once or rows have weights.
    distinct_row : ndarray of shape (len(index),), or None
        Then also the modelled row that stands for each input row, or -1 if its weight gave it none.
    discrete : tuple of DiscreteColumn
        The other modelled columns, and last any known labels.
    limits : dict
        By name, the detection limits that the user gave.
    indicators : dict
        The user's columns behind each of `input_columns` that was joined from several.
    input_known, input_errors : ndarray of shape (len(index),) and (len(index), d), or None
        Each row's known label, as a position, and the standard deviation of each cell's error.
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
    source_row: np.ndarray | None = None
    distinct_row: np.ndarray | None = None
    discrete: tuple[DiscreteColumn, ...] = ()
    limits: Mapping[str, Limits] = field(default_factory=dict)
    indicators: Indicators = field(default_factory=dict)
    input_known: np.ndarray | None = None
    input_errors: np.ndarray | None = None

    @property
    def frame(self) -> pd.DataFrame:
        """All input columns: as float64 or, if they are discrete, as their levels."""
        frame = pd.DataFrame(self.input_values, self.index, list(self.input_columns), copy=True)
        return self._decoded(frame)

    @property
    def given_columns(self) -> list[str]:
        """`input_columns`, before any were joined."""
        return [each for name in self.input_columns for each in self.indicators.get(name, [name])]

    @property
    def answers(self) -> tuple[DiscreteColumn, ...]:
        """The discrete columns of the input, without the known labels."""
        return tuple(column for column in self.discrete if column.kind != KNOWN)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each modelled column, in the input's order."""
        kinds = dict.fromkeys(self.columns, CONTINUOUS) | {c.name: c.kind for c in self.answers}
        return {name: kinds[name] for name in self.input_columns if name in kinds}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """`columns`, and then those of `answers`: the order of `cells`."""
        return (*self.columns, *(column.name for column in self.answers))

    def inputs(self, names: Any) -> np.ndarray:
        """A copy of these columns of `input_values`."""
        position = {name: j for j, name in enumerate(self.input_columns)}
        return self.input_values.take(np.array([position[name] for name in names], int), axis=1)

    def as_frame(self, cells: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """Rows in the data's units and the order of `names`, as the input's columns have them."""
        frame = pd.DataFrame(cells[:, : len(self.names)], index, list(self.names), copy=False)
        return self._decoded(frame)[list(self.kinds)] if self.answers else frame

    def _decoded(self, frame: pd.DataFrame) -> pd.DataFrame:
        for column in self.answers:
            frame[column.name] = column.decode(frame[column.name].to_numpy())
        return frame

    def modelled(self, by_input_row: np.ndarray) -> np.ndarray:
        """Give each modelled row the entry of the input row behind it."""
        return by_input_row if self.source_row is None else by_input_row[self.source_row]

    @cached_property
    def codes(self) -> np.ndarray:
        """The modelled cells of the `discrete` columns."""
        answers = self.inputs(column.name for column in self.answers)
        known = () if self.input_known is None else (self.input_known,)
        return self.modelled(np.column_stack([answers, *known]))

    @cached_property
    def cells(self) -> np.ndarray:
        """`values` and `codes`, side by side."""
        return np.hstack([self.values, self.codes]) if self.discrete else self.values

    @cached_property
    def errors(self) -> np.ndarray | None:
        """Of `values`. A censored or missing cell has none."""
        if self.input_errors is None:
            return None
        return self.modelled(self.input_errors) * (self.sides(self.values) == 0)

    @cached_property
    def modelled_limits(self) -> np.ndarray:
        """The lower and upper limit of each column (2, d), on the scale of `values`."""
        unlimited = (-np.inf, np.inf)
        limits = np.reshape([self.limits.get(name, unlimited) for name in self.columns], (-1, 2)).T
        return np.where(
            np.isinf(limits), limits, self.forward(np.where(np.isinf(limits), 0, limits))
        )

    def sides(self, values: np.ndarray) -> np.ndarray:
        """For each cell of (m, d) rows: -1 or 1 at its lower or upper limit, else 0, or NaN."""
        low, high = self.modelled_limits
        return np.where(np.isnan(values), np.nan, 1.0 * (values >= high) - (values <= low))

    @property
    def recorded(self) -> np.ndarray:
        """A copy of the continuous columns as they were given, however far out."""
        return self.inputs(self.columns)

    @property
    def distinct(self) -> np.ndarray:
        """The rows of `recorded` that are modelled."""
        return self.modelled(self.recorded)

    @property
    def filled(self) -> np.ndarray:
        """A copy of `values` with each missing cell at its column's centre, as a placeholder."""
        return np.where(np.isnan(self.values), self.center, self.values)

    @cached_property
    def is_weighted(self) -> bool:
        """Whether some input row is modelled twice or is left out."""
        repeats = self.source_row is not None and (np.diff(self.source_row) == 0).any()
        return bool(repeats or len(self.left_out))

    @cached_property
    def left_out(self) -> np.ndarray:
        """The input rows that no modelled row stands for."""
        return np.flatnonzero([] if self.distinct_row is None else self.distinct_row < 0)

    def for_each_row(self, modelled: np.ndarray, others: Any = 0) -> np.ndarray:
        """Give each input row its modelled row's entry, and those `left_out` the `others`."""
        if self.distinct_row is None:
            return modelled
        entries = modelled[self.distinct_row]
        entries[self.left_out] = others
        return entries

    def transformed(self, transforms: Mapping[str, Transform]) -> Table:
        """The same data, modelled after `transforms` in place of the present ones."""
        if not transforms and not self.transforms:
            return self
        table = replace(self, transforms=transforms)
        values = table.forward(self.distinct).clip(*table.modelled_limits)
        spreads = [measure_spread(in_order(column)) for column in values.T]
        center, scale = np.transpose([(spread.center, spread.scale) for spread in spreads])
        return replace(table, values=values, center=center, scale=scale).settled()

    def settled(self) -> Table:
        """With censored columns scaled by what lies beyond too, and every value within reach."""
        center, scale = self.center.copy(), self.scale.copy()
        for j in map(self.columns.index, self.limits):
            found = fit_censored(in_order(self.values[:, j]), self.modelled_limits[:, j])
            center[j], scale[j], _ = found
        table = replace(self, center=center, scale=scale)
        return replace(table, values=table.within_reach(self.values))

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
            values = modelled[:, (j := self.columns.index(name))]
            free = (values > self.modelled_limits[0, j]) & (values < self.modelled_limits[1, j])
            total += np.where(free, transform.log_slope(values), 0.0)  # the rest are probabilities
        return total

    def span(self, column: int) -> tuple[float, float]:
        """The least and greatest of a column's `values`, leaving out gross outliers."""
        values, center = self.values[:, column], self.center[column]
        near = values[abs(values - center) <= _NEAR * self.scale[column]]
        return (float(near.min()), float(near.max())) if len(near) else (center, center)

    @cached_property
    def extent(self) -> np.ndarray:
        """The sides of the box that holds the rows, and what their open intervals stand for."""
        spans = np.array([np.ptp(self.span(j)) for j in range(len(self.columns))])
        open_ends = [np.isinf(rounding.exceptions[:, 2:]).sum() for rounding in self.roundings]
        return np.maximum(spans, self.scale) + self.open_end * open_ends

    @property
    def open_end(self) -> np.ndarray:
        """How far an open interval reaches in each column."""
        as_recorded = [name not in self.transforms for name in self.columns]
        return _OPEN_END * np.maximum(self.scale, self.resolution * as_recorded)

    def scores(self) -> np.ndarray:
        """The standardised `values`, with missing cells and gross outliers at the centre."""
        scores = (self.values - self.center) / self.scale
        for column, values in zip(scores.T, self.values.T, strict=True):
            if len(observed := in_order(values)):
                spread = measure_spread(observed)
                column[(values < spread.low) | (values > spread.high)] = 0.0
        return np.nan_to_num(scores, copy=False)

    @cached_property
    def correlation(self) -> np.ndarray:
        """That of the `scores`."""
        scores = self.scores()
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
            On the scale of `values`. They are equal for an exact cell, and both infinite for one
            that is missing or has an error. One is infinite for a censored cell, or at the end of
            a rating scale.
        """
        exact = self.errors is None and all(rounding.exact for rounding in self.roundings)
        if exact and not np.isnan(self.values).any():
            return None
        lower, upper = np.empty_like(self.values), np.empty_like(self.values)
        recorded = self.distinct if self.transforms else self.values
        for j, (name, rounding) in enumerate(zip(self.columns, self.roundings, strict=True)):
            column = (recorded if name in self.transforms else self.values)[:, j]
            lower[:, j], upper[:, j] = rounding.bounds(np.ascontiguousarray(column))
        if self.errors is not None:
            lower[self.errors > 0], upper[self.errors > 0] = -np.inf, np.inf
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

    def as_modelled(self, recorded: np.ndarray) -> np.ndarray:
        """Rows (m, d) in the data's units, as `values` would have them."""
        modelled = self.forward(recorded)
        return self.within_reach(modelled.clip(*self.modelled_limits) if self.limits else modelled)

    def to_records(self, values: np.ndarray, codes: np.ndarray, errors: Any) -> Records:
        """Rows on the modelled scales, with the side of each cell that is at a limit."""
        return Records(values, codes, errors, self.sides(values) if self.limits else None)

    @cached_property
    def records(self) -> Records:
        """The modelled rows."""
        return self.to_records(self.values, self.codes, self.errors)

    @cached_property
    def records_left_out(self) -> Records:
        """Those of `left_out`."""
        part = replace(self, source_row=self.left_out)
        return replace(part, values=self.as_modelled(part.distinct)).records

    def position(self, column: Any) -> int:
        """Find a column among `names`, given its name or its position among `kinds`."""
        if isinstance(column, Integral) and str(column) not in self.kinds:
            column = list(self.kinds)[column] if 0 <= int(column) < len(self.kinds) else column
        if str(column) in self.kinds:
            return self.names.index(str(column))
        cause = f"No column {column!r}"
        if reason := self.set_aside.get(str(column)):
            cause = f"Column {column!r} was set aside as {reason}"
        raise ValueError(f"{cause}. Give a position, or one of {list_names(self.kinds)}.")

    def take(self, rows: Any) -> Table:
        """Select modelled rows by position or mask, keeping the columns, scaling and intervals."""
        values = self.values[rows]
        rows = rows if self.source_row is None else self.source_row[rows]
        known, errors = self.input_known, self.input_errors
        return replace(
            self,
            values=values,
            input_values=values if self.input_values is self.values else self.input_values[rows],
            index=self.index[rows],
            source_row=None,
            distinct_row=None,
            input_known=None if known is None else known[rows],
            input_errors=None if errors is None else errors[rows],
        )


def check_errors(errors: Collection[str], continuous: Any, transformed: Collection[str]) -> None:
    """Raise ValueError unless every column that has `errors` can."""
    if wrong := [name for name in errors if name not in continuous or name in transformed]:
        raise ValueError(
            f"errors are for continuous columns that are not transformed, unlike "
            f"{list_names(wrong)}. Leave those out of errors, or set their kinds and transform."
        )


def first_copies(distinct_row: np.ndarray) -> np.ndarray:
    """Give the position among the input's rows of each distinct row."""
    return np.unique(distinct_row, return_index=True)[1]
