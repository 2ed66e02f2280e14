"""Rows to predict, read as a fitted table's were."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from parsimix.numerics.records import Records
from parsimix.tables.discrete import COUNT
from parsimix.tables.indicators import join_indicators
from parsimix.tables.kinds import check_counts
from parsimix.tables.knowledge import read_errors, read_marks
from parsimix.tables.reading import list_names, names_of, read_frame, read_matrix, shorten
from parsimix.tables.table import Table, check_errors


def read_new(table: Table, new: Any, errors: Any = None) -> Records:
    """Read new rows with `table`'s columns, scales and levels.

    Columns are matched by name if both sides have names, and others are then ignored.
    Otherwise they are matched by position among `given_columns`. If the table has several
    columns, a flat vector is one row, and so is a Series that is not named after a column.
    """
    frame = _aligned(table, new)
    sds = read_errors(errors, frame)
    check_errors(sds, table.columns, table.transforms)
    frame, answers = read_marks(frame, table.limits), table.answers
    values = np.empty((len(frame), 0))
    if table.columns:
        values = table.as_modelled(read_matrix(frame[list(table.columns)]).values)
    codes = np.full((len(frame), len(table.discrete)), np.nan)
    unseen = []
    for j, column in enumerate(answers):
        if column.kind == COUNT:
            codes[:, j] = read_matrix(frame[[column.name]]).values[:, 0]
            check_counts(column.name, codes[:, j])
            continue
        codes[:, j], labels = column.encode(frame[column.name])
        unseen += [f"{label!r} in '{column.name}'" for label in labels]
    if unseen:
        message = f"Levels that the fit has not seen count as missing: {shorten(unseen)}."
        warnings.warn(message, UserWarning, stacklevel=3)
    zeros = np.zeros(len(frame))
    spread = np.column_stack([sds.get(name, zeros) for name in table.columns]) if sds else None
    return table.to_records(values, codes, spread)


def _aligned(table: Table, new: Any) -> pd.DataFrame:
    """`new`, with the table's names on its columns."""
    if isinstance(new, pd.Series) and len(table.given_columns) > 1:
        new = new.to_frame() if str(new.name) in table.names else new.to_frame().T
    frame = read_frame(new)
    names, named = names_of(frame)
    if table.named and hasattr(new, "columns") and not named:  # numbers may be names too
        names = tuple(map(str, frame.columns))
        named = not set(names).isdisjoint(table.names)
    if table.named and named:
        frame = join_indicators(frame.set_axis(names, axis=1), table.indicators)
        lacking = [name for name in table.names if name not in frame.columns]
        wanted = [each for name in lacking for each in table.indicators.get(name, [name])]
        if absent := [name for name in wanted if name not in names]:
            raise ValueError(
                f"The new data is missing columns {list_names(absent)}. "
                "Add them, filled with NaN if they were not measured."
            )
        return frame
    names = tuple(table.given_columns)
    if frame.shape == (len(names), 1) and np.ndim(new) == 1:
        frame = frame.T
    if frame.shape[1] != len(names):
        raise ValueError(
            f"The new data has {frame.shape[1]} columns, but the fitted data had "
            f"{len(names)}: {list_names(names)}. Pass the same columns in the same order."
        )
    return join_indicators(frame.set_axis(names, axis=1), table.indicators)
