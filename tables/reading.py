"""Turn arrays, lists and data frames into one matrix of floats, or say why that cannot be done."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse

# Covariances hold squares, which leave the range of float64 not far beyond this.
LARGEST_VALUE = 1e150
MOST_COLUMNS = 50_000  # above a genome's genes; more is usually a transposed table
_NAMES_SHOWN = 8  # about one line


class Matrix(NamedTuple):
    """Numbers with their labels."""

    values: np.ndarray  # (n, d) float64, C order, own copy; NaN is missing
    columns: tuple[str, ...]
    named: bool
    rows: pd.Index


def read_matrix(data: Any) -> Matrix:
    """Read rows of numbers. A flat vector or a Series is one column."""
    frame = read_frame(data)
    columns, named = names_of(frame)
    values = _as_floats(frame, columns)
    _check_range(values, columns, frame.index)
    return Matrix(values, columns, named, frame.index)


def read_frame(data: Any) -> pd.DataFrame:
    """`as_frame`, for a table whose shape and names can be used."""
    frame = as_frame(data)
    if frame.shape[0] == 0:
        raise ValueError("data has no rows. Pass one row for each observation.")
    if frame.shape[1] == 0:
        raise ValueError("data has no columns. Pass one column for each measurement.")
    if frame.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"data has {frame.shape[1]:,} columns, above the limit of {MOST_COLUMNS:,}. Rows are "
            "observations: transpose the data if they are in its columns, or reduce it first."
        )
    if repeated := [name for name, count in Counter(names_of(frame)[0]).items() if count > 1]:
        raise ValueError(
            f"Column names are repeated: {list_names(repeated)}. Give each column its own name."
        )
    return frame


def names_of(frame: pd.DataFrame) -> tuple[tuple[str, ...], bool]:
    """The columns' names, and whether they had any. Without, pandas numbers them 0, 1, ..."""
    named = list(frame.columns) != list(range(frame.shape[1]))
    return tuple(column_name(name, named) for name in frame.columns), named


def by_column(argument: str, given: Mapping, names: Sequence[str], named: bool) -> dict[str, Any]:
    """Key a mapping of the user's by the names of its columns, which must exist."""
    found, existing = {column_name(key, named): value for key, value in given.items()}, set(names)
    if unknown := [name for name in found if name not in existing]:
        raise ValueError(
            f"{argument} names unknown columns: {list_names(unknown)}. "
            f"The columns are {list_names(names)}."
        )
    return found


def column_name(label: Any, named: bool) -> str:
    """The name under which a column is known. Without names, column 0 is "x0"."""
    return f"x{label}" if not named and isinstance(label, Integral) else str(label)


def list_names(names: Iterable[Any]) -> str:
    """Quote names for a message, cutting a long list short."""
    return shorten([f"'{name}'" for name in names])


def shorten(phrases: list[str], most: int = _NAMES_SHOWN) -> str:
    """Join phrases with commas, counting those that would make the line too long."""
    hidden = len(phrases) - most
    return ", ".join(phrases[:most]) + (f" and {hidden} more" if hidden > 0 else "")


def as_frame(data: Any) -> pd.DataFrame:
    """Any accepted table as a pandas frame, whose columns keep their names and types."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame()
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError("data must hold numbers, not a file name. Read it with pandas.read_csv.")
    if issparse(data):
        raise TypeError("data is a sparse matrix, and dense data is required: use data.toarray().")
    if hasattr(data, "dims") and hasattr(data, "to_pandas") and len(data.dims) in (1, 2):
        return as_frame(data.to_pandas())  # xarray, whose coordinates name rows and columns
    if type(data).__module__.startswith("pyarrow") and hasattr(data, "to_pandas"):
        return as_frame(data.to_pandas())  # which also restores an index that pandas stored
    table = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(table, nw.LazyFrame):
        return as_frame(table.collect().to_native())
    if isinstance(table, nw.Series):
        return _to_pandas(table).to_frame(table.name or 0)
    if isinstance(table, nw.DataFrame):
        return pd.DataFrame({column.name: _to_pandas(column) for column in table.iter_columns()})
    if isinstance(data, Mapping):
        return _from_columns(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return pd.DataFrame(list(data))

    if isinstance(data, list | tuple) and data and _mixes_text(data[0]):
        data = np.array(data, object) if len({*map(np.size, data)}) == 1 else data
    try:
        array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError as error:
        raise ValueError(
            "The rows of data differ in length. Fill the missing cells with NaN."
        ) from error
    if array.ndim == 0:
        raise TypeError(
            f"data must be an array, a list of rows, a Series or a DataFrame, "
            f"not {type(data).__name__}."
        )
    if array.ndim > 2:
        raise ValueError(
            f"data has {array.ndim} dimensions, with shape {array.shape}. "
            "Reshape it to (rows, columns), for example with data.reshape(len(data), -1)."
        )
    if array.dtype.names:
        return pd.DataFrame(array)
    return pd.DataFrame(array, columns=getattr(data, "columns", None), copy=False)


def _mixes_text(row: Any) -> bool:
    """NumPy would turn the numbers and missing cells of such rows into text too."""
    return isinstance(row, str) or isinstance(row, list | tuple) and str in map(type, row)


def _to_pandas(column: Any) -> pd.Series:
    """Polars's own conversion would need pyarrow."""
    if column.dtype.is_nested():
        return pd.Series(column.to_list())
    if isinstance(column.dtype, nw.Enum):
        return pd.Series(pd.Categorical(column.to_list(), column.dtype.categories, ordered=True))
    return pd.Series(
        column.to_numpy(), dtype="category" if column.dtype == nw.Categorical else None
    )


def _from_columns(data: Mapping) -> pd.DataFrame:
    try:
        return pd.DataFrame(dict(data))
    except ValueError as error:
        raise ValueError(
            f"data, as a mapping, must hold one flat column per name, all of one length: {error}"
        ) from error


def _as_floats(frame: pd.DataFrame, columns: tuple[str, ...]) -> np.ndarray:
    unread = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    frame = frame.copy(deep=False)
    refused = []
    for j in unread:
        column = frame.iloc[:, j]
        refuse_complex(columns[j], column)
        try:
            frame.isetitem(j, parse_numbers(column))
        except (TypeError, ValueError, OverflowError) as error:
            refused.append(f"'{columns[j]}' ({error})")
    if refused:
        raise TypeError(
            f"These columns do not hold numbers: {shorten(refused)}. Convert them, or drop them, "
            "for example with data.select_dtypes('number'). Write missing cells as NaN."
        )
    return np.array(frame.to_numpy(dtype=float, na_value=np.nan), order="C")


def refuse_complex(name: str, column: pd.Series) -> None:
    if column.dtype.kind == "c" or infer_dtype(column) == "complex":
        raise ValueError(
            f"Complex data not supported: column '{name}'. "
            "Pass its real and imaginary parts as two columns."
        )


def holds_categories(column: pd.Series) -> bool:
    return issubclass(column.dtype.type, pd.CategoricalDtype.type)  # pandas's own, or Arrow's


def holds_times(column: pd.Series) -> bool:
    return column.dtype.kind in "mM" or infer_dtype(column).startswith(("date", "time", "period"))


def parse_numbers(column: pd.Series) -> np.ndarray:
    """Read numbers held as objects or as text. Blank text is a missing cell."""
    if holds_categories(column):
        raise TypeError("categories")
    if holds_times(column):
        raise TypeError("dates or times")
    cells = column.to_numpy(dtype=object, na_value=np.nan, copy=True)
    for position, cell in enumerate(cells):
        text = cell.decode("latin-1") if isinstance(cell, bytes) else cell
        if isinstance(text, str) and not text.strip():
            cells[position] = np.nan
        elif isinstance(text, str) and "_" in text:  # Python alone reads 2021_001 as a number
            raise ValueError(f"text such as {text!r}")
    return cells.astype(float)


def _check_range(values: np.ndarray, columns: tuple[str, ...], rows: pd.Index) -> None:
    beyond = (values > LARGEST_VALUE) | (values < -LARGEST_VALUE)
    if not beyond.any():
        return
    i, j = np.argwhere(beyond)[0]
    place = f"Column '{columns[j]}' holds {values[i, j]:g} in row {rows[i]}"
    if np.isinf(values[i, j]):
        raise ValueError(
            f"{place}. Replace infinite values with NaN to treat them as missing, "
            "or drop those rows."
        )
    raise ValueError(
        f"{place}, too large to square. Rescale the column, or write NaN if the value is missing."
    )
