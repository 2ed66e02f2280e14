"""The checked data: its values, its scaling and the interval that each cell stands for."""

import warnings
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from parsimix.tables import reading
from parsimix.tables.identifiers import is_identifier
from parsimix.tables.reading import Matrix, as_frame, column_name, list_names, read_matrix, shorten
from parsimix.tables.repeats import describe_repeats
from parsimix.tables.rounding import Rounding, find_rounding
from parsimix.tables.scaling import FURTHEST, Spread, measure_spread
from parsimix.tables.screening import find_collinear

Step = float | str
Resolution = Step | list[Step] | dict[str, Step]


@dataclass(frozen=True, eq=False)
class Table:
    """Data that is ready to be modelled; made by `read_table`.

    Attributes
    ----------
    values : ndarray of shape (n, d)
        The kept columns in the data's units, NaN where missing, and within `reach` of the centre.
        Every input row keeps its place.
    columns, input_columns : tuple of str
        The names of the kept columns and of all columns; ``x0, x1, ...`` if the input had none.
    named : bool
        Whether the input had column names.
    index : pandas.Index
        The input's row index.
    center, scale : ndarray of shape (d,)
        Mean and standard deviation without gross outliers. The scale is positive.
    resolution : ndarray of shape (d,)
        The measurement step of each column; 0 if it has none.
    set_aside : dict
        The reason, as a phrase, for each column that was not kept.
    notes : tuple of str
        Sentences on whatever was unusual in the data.
    requested_resolution : str, float, list or dict
        The `resolution` argument, in a form that JSON can hold.
    input_values : ndarray of shape (n, len(input_columns))
        The values of all columns.
    roundings : tuple of Rounding
        The intervals of each kept column.
    reach : float
        The scales from its column's centre beyond which a value is modelled as lying there.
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

    @property
    def frame(self) -> pd.DataFrame:
        """All input columns as float64. Reading it again gives this table, with `named` true."""
        return pd.DataFrame(self.input_values, self.index, list(self.input_columns), copy=True)

    @property
    def recorded(self) -> np.ndarray:
        """A copy of the kept columns as they were given, however far out."""
        return self.input_values.take([*map(self.input_columns.index, self.columns)], axis=1)

    @cached_property
    def correlation(self) -> np.ndarray:
        """The covariance of the standardised columns, with missing cells at the centre.

        Gross outliers count as missing, as they do in the scaling.
        """
        scores = (self.values - self.center) / self.scale
        for column, values in zip(scores.T, self.values.T, strict=True):
            if len(observed := values[~np.isnan(values)]):
                spread = measure_spread(np.sort(observed))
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
            In the data's units. They are equal for an exact cell and both infinite for a missing
            one. One is infinite at the end of a rating scale.
        """
        if all(rounding.exact for rounding in self.roundings) and not np.isnan(self.values).any():
            return None
        lower, upper = np.empty_like(self.values), np.empty_like(self.values)
        for j, rounding in enumerate(self.roundings):
            lower[:, j], upper[:, j] = rounding.bounds(np.ascontiguousarray(self.values[:, j]))
        return lower, upper

    def match(self, new: Any) -> np.ndarray:
        """Read new rows into an array of shape (m, d) with this table's columns.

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
        return self.within_reach(values.take([position[name] for name in self.columns], axis=1))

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

    def take(self, rows: Any) -> "Table":
        """Select rows by position or mask, keeping the columns, scaling and intervals."""
        values = self.values[rows]
        input_values = values if self.input_values is self.values else self.input_values[rows]
        return replace(self, values=values, input_values=input_values, index=self.index[rows])


def read_table(data: Any, resolution: Any = "auto") -> Table:
    """Check data, set useless columns aside with a warning, and find its scaling and rounding.

    The arguments are those of `fit`, and a Table is returned as it is. A TypeError or ValueError
    names the cause and the way out.
    """
    if isinstance(data, Table):
        return data
    matrix = read_matrix(data)
    names = matrix.columns
    if len(matrix.values) == 1:
        raise ValueError(
            "data has only one row (1 sample), and clustering needs at least two. "
            "Rows are observations: transpose the data if they are in its columns."
        )
    requested, steps = _read_resolution(resolution, matrix)
    measured = requested.keys() if isinstance(requested, dict) else ()
    spreads, roundings, reasons = _examine_columns(matrix, steps, measured)
    set_aside = {names[j]: reasons[j] for j in sorted(reasons)}
    listed = shorten([f"'{name}' ({reason})" for name, reason in set_aside.items()])
    kept = [j for j in range(len(names)) if j not in reasons]
    if not kept:
        raise ValueError(f"No column is left to cluster: {listed}. Pass columns that vary.")

    values = matrix.values.take(kept, axis=1) if set_aside else matrix.values
    kept_roundings = tuple(roundings[j] for j in kept)
    notes = (
        f"Columns set aside: {listed}." if set_aside else "",
        describe_repeats(values, kept_roundings, matrix.rows),
        _describe_missing(values),
        _describe_outliers({names[j]: spreads[j].n_outliers for j in kept}),
    )
    if set_aside:
        warnings.warn(notes[0], UserWarning, stacklevel=4)
    table = Table(
        values=values,
        columns=tuple(names[j] for j in kept),
        input_columns=names,
        named=matrix.named,
        index=matrix.rows,
        center=np.array([spreads[j].center for j in kept]),
        scale=np.array([spreads[j].scale for j in kept]),
        resolution=np.array([rounding.step for rounding in kept_roundings]),
        set_aside=set_aside,
        notes=tuple(filter(None, notes)),
        requested_resolution=requested,
        input_values=matrix.values,
        roundings=kept_roundings,
        reach=FURTHEST,
    )
    if (modelled := table.within_reach(values)) is values:
        return table
    note = (
        f"Cells more than {FURTHEST:,.0f} standard deviations out are modelled as lying that far "
        f"out: {np.count_nonzero(abs(modelled - values) > 0):,} of them."
    )
    return replace(table, values=modelled, notes=(*table.notes, note))


def _examine_columns(
    matrix: Matrix, steps: list[Step], measured: Container[str]
) -> tuple[dict[int, Spread], dict[int, Rounding], dict[int, str]]:
    """Give spreads, intervals and reasons for setting aside, each by column position."""
    spreads, roundings, reasons = {}, {}, {}
    for j, step in enumerate(steps):
        ordered = np.sort(matrix.values[:, j])
        ordered = ordered[: np.searchsorted(ordered, np.nan)]
        if len(ordered) == 0:
            reasons[j] = "empty"
        elif (spread := measure_spread(ordered)).constant:
            reasons[j] = "constant"
        elif spread.scale < 1 / reading.LARGEST_VALUE:
            raise ValueError(
                f"Column '{matrix.columns[j]}' varies by only {spread.scale:.0e}, "
                "too little to square. Rescale it."
            )
        else:
            spreads[j] = spread
            roundings[j] = find_rounding(ordered, spread, None if step == "auto" else float(step))

    doubtful = {j: matrix.columns[j] for j in spreads if matrix.columns[j] not in measured}
    identifiers = [j for j, name in doubtful.items() if is_identifier(name, matrix.values[:, j])]
    if len(identifiers) < len(spreads):
        reasons.update(dict.fromkeys(identifiers, "a likely row number or identifier"))
    useful = {j: spread for j, spread in spreads.items() if j not in reasons}
    for j, sources in find_collinear(matrix.values, useful).items():
        reasons[j] = f"collinear with {list_names(matrix.columns[i] for i in sources)}"
    return spreads, roundings, reasons


def _read_resolution(resolution: Any, matrix: Matrix) -> tuple[Resolution, list[Step]]:
    """Give the argument in plain types, and the step that it asks for in each column."""
    names = matrix.columns
    if isinstance(resolution, pd.Series) and not isinstance(resolution.index, pd.RangeIndex):
        resolution = resolution.to_dict()
    if isinstance(resolution, Mapping):
        by_name = {column_name(k, matrix.named): _read_step(v) for k, v in resolution.items()}
        if unknown := [name for name in by_name if name not in names]:
            raise ValueError(
                f"resolution names unknown columns: {list_names(unknown)}. "
                f"The columns are {list_names(names)}."
            )
        return by_name, [by_name.get(name, "auto") for name in names]
    if isinstance(resolution, np.ndarray | pd.Series):
        resolution = resolution.tolist()
    if isinstance(resolution, list | tuple):
        if len(resolution) != len(names):
            raise ValueError(
                f"resolution has {len(resolution)} entries, but data has {len(names)} columns. "
                "Give one step for each column, or one number for all."
            )
        steps = [_read_step(step) for step in resolution]
        return steps, steps
    step = _read_step(resolution)
    return step, [step] * len(names)


def _read_step(step: Any) -> Step:
    if isinstance(step, str) and step == "auto":
        return "auto"
    message = f"resolution must be 'auto' or a finite step of 0 (exact) or more, not {step!r}."
    if isinstance(step, bool) or not isinstance(step, Real | str):
        raise TypeError(message)
    if isinstance(step, str) or not 0 <= float(step) < np.inf:
        raise ValueError(message)
    return float(step)


def _describe_missing(values: np.ndarray) -> str:
    missing = np.isnan(values)
    if not missing.any():
        return ""
    n_empty = missing.all(axis=1).sum()
    return (
        f"Missing cells are sampled with the model: {missing.sum():,} of {missing.size:,}, "
        f"in {missing.any(axis=1).sum():,} of the rows"
        + (f" ({n_empty:,} with no value at all)." if n_empty else ".")
    )


def _describe_outliers(counts: dict[str, int]) -> str:
    listed = shorten([f"{count:,} in '{name}'" for name, count in counts.items() if count])
    return f"Gross outliers are clustered but left out of the scaling: {listed}." if listed else ""
