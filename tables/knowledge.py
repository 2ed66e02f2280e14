"""What the user knows beyond the table: weights, labels, errors and detection limits."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from parsimix.tables import reading
from parsimix.tables.discrete import KNOWN, DiscreteColumn, factorize
from parsimix.tables.kinds import MOST_LEVELS
from parsimix.tables.reading import as_frame, by_column, list_names

Limits = tuple[float, float]  # infinite where there is none


class Knowledge(NamedTuple):
    """The arguments of `fit` that say more about the table."""

    kinds: Any = None
    weights: Any = None
    known: Any = None
    errors: Any = None
    censored: Any = None

    def borrowed(self) -> dict[str, str]:
        """The columns that these name in place of values, each with what it then holds."""
        errors = self.errors.values() if isinstance(self.errors, Mapping) else ()
        named = [(self.weights, "weights"), (self.known, "known labels")]
        named += [(name, "errors") for name in errors]
        return {name: role for name, role in named if isinstance(name, str)}


def _by_row(name: str, value: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """A column of `frame` by its name, or values in its order. A pandas index is matched."""
    if isinstance(value, str):
        names, named = reading.names_of(frame)
        by_column(name, {value: None}, names, named)
        return frame.iloc[:, [names.index(value)]]
    if np.isscalar(value):
        raise TypeError(f"{name} must have an entry for each row or name a column, not {value!r}.")
    given = as_frame(np.array(value, object) if isinstance(value, list | tuple) else value)
    if len(given) != len(frame):
        raise ValueError(f"{name} has {len(given):,} entries, but data has {len(frame):,} rows.")
    labelled = isinstance(value, pd.Series | pd.DataFrame) and frame.index.is_unique
    if labelled and given.index.is_unique and given.index.isin(frame.index).all():
        return given.loc[frame.index]
    return given


def _one_column(name: str, value: Any, frame: pd.DataFrame) -> pd.Series:
    given = _by_row(name, value, frame)
    if given.shape[1] != 1:
        raise ValueError(f"{name} must have one entry for each row, but has {given.shape[1]}.")
    return given.iloc[:, 0]


def _sizes(name: str, values: Any) -> np.ndarray:
    """Numbers that are neither negative nor infinite."""
    try:
        numbers = np.array(pd.DataFrame(values).to_numpy(float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be numbers: {error}") from error
    if (wrong := (numbers < 0) | np.isinf(numbers)).any():
        raise ValueError(f"{name} must be finite and not negative, but one is {numbers[wrong][0]}.")
    return numbers


def read_weights(weights: Any, frame: pd.DataFrame) -> np.ndarray | None:
    """One for each row, or None if all are 1."""
    if weights is None:
        return None
    found = _sizes("weights", _one_column("weights", weights, frame))[:, 0]
    if np.isnan(found).any():
        row = frame.index[np.isnan(found).argmax()]
        raise ValueError(f"weights has no value for row {row}. Give 0 to leave a row out.")
    if np.count_nonzero(found) < 2:
        raise ValueError("weights must be above zero for two rows or more.")
    return None if (found == 1).all() else found


def read_known(known: Any, frame: pd.DataFrame) -> tuple[DiscreteColumn, np.ndarray] | None:
    """The known classes and each row's. A missing label is unknown, and so is -1."""
    if known is None:
        return None
    codes, labels = factorize(column := _one_column("known", known, frame))
    classes = sorted((label for label in labels if label not in (-1, "-1")), key=str)
    if len(classes) > MOST_LEVELS:
        raise ValueError(f"known has {len(classes):,} labels, above the limit of {MOST_LEVELS:,}.")
    found = DiscreteColumn(KNOWN, KNOWN, tuple(classes))
    return (found, found.encode(column)[0]) if classes else None


def read_errors(errors: Any, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """The standard deviation of each cell's error, for the columns that have any above 0."""
    (names, named), n = reading.names_of(frame), len(frame)
    if isinstance(errors, pd.Series) and len(names) > 1 and len(errors) != n:
        errors = errors.to_dict()
    if errors is not None and not isinstance(errors, Mapping):
        errors = _errors_by_column(errors, frame)
    found = {}
    for name, value in by_column("errors", errors or {}, names, named).items():
        given = [value] * n if isinstance(value, Real) else _one_column("errors", value, frame)
        sds = _sizes("errors", given)[:, 0]
        if (unstated := np.isnan(sds) & frame.iloc[:, names.index(name)].notna().values).any():
            raise ValueError(
                f"errors has no value for row {frame.index[unstated.argmax()]} of '{name}', which "
                "was measured. Give a standard deviation, or 0 for an exact cell."
            )
        found[name] = np.nan_to_num(sds)
    return {name: sds for name, sds in found.items() if sds.any()}


def _errors_by_column(errors: Any, frame: pd.DataFrame) -> dict[str, Any]:
    """From one number, one for each column, or a table."""
    names, _ = reading.names_of(frame)
    numeric = [name for name, dtype in zip(names, frame.dtypes, strict=True) if dtype.kind in "iuf"]
    if isinstance(errors, Real):
        return dict.fromkeys(numeric, errors)
    if np.ndim(errors) == 1 and len(errors) in {len(names), len(numeric)} - {len(frame)}:
        given = [*errors]
    else:
        table = _by_row("errors", errors, frame)
        own, named = reading.names_of(table)
        given = [table.iloc[:, j].to_numpy() for j in range(len(own))]
        if named and set(own) & set(names):
            return dict(zip(own, given, strict=True))
    for columns in (names, numeric):
        if len(given) == len(columns):
            return dict(zip(columns, given, strict=True))
    raise ValueError(
        f"errors has {len(given)} columns, but data has {len(names)}. Give a standard deviation "
        "for each cell or each column, or a mapping from some columns to those."
    )


def read_limits(censored: Any, names: Sequence[str], named: bool) -> dict[str, Limits]:
    """Each censored column's lower and upper limit."""
    usage = "censored must map columns to (lower, upper) limits, as in {'lead': (0.05, None)}"
    if not isinstance(censored, Mapping | None):
        raise TypeError(f"{usage}, not {censored!r}.")
    found = {}
    for name, pair in by_column("censored", censored or {}, names, named).items():
        is_pair = isinstance(pair, list | tuple) and len(pair) == 2
        if not (is_pair and all(isinstance(end, Real | None) for end in pair)):
            raise TypeError(f"{usage}; for '{name}' it has {pair!r}.")
        lower, upper = np.where([end is None for end in pair], [-np.inf, np.inf], pair)
        if not lower < upper:
            raise ValueError(f"The lower limit of '{name}' must be below its upper; got {pair!r}.")
        found[name] = float(lower), float(upper)
    return {name: pair for name, pair in found.items() if np.isfinite(pair).any()}


def read_marks(frame: pd.DataFrame, limits: Mapping[str, Limits]) -> pd.DataFrame:
    """Read text such as "<0.05" or "<LOD" as the limit of its column."""
    frame, (names, _) = frame.copy(deep=False), reading.names_of(frame)
    for j, name in enumerate(names):
        if name in limits and frame.dtypes.iloc[j].kind not in "iuf":
            cells = frame.iloc[:, j].astype(object)
            for signs, limit in zip(("<≤", ">≥"), limits[name], strict=True):
                marked = cells.astype(str).str.match(rf"\s*[{signs}]") & np.isfinite(limit)
                _check_marks(name, cells[marked].unique(), limit)
                cells = cells.mask(marked, limit)
            frame.isetitem(j, cells.to_numpy())
    return frame


def _check_marks(name: str, marks: Any, limit: float) -> None:
    numbers = pd.to_numeric([re.sub(r"[<≤>≥=\s]", "", mark) for mark in marks], errors="coerce")
    if len(other := marks[np.isfinite(numbers) & ~np.isclose(numbers, limit, atol=0)]):
        raise ValueError(
            f"Column '{name}' is censored at {limit:g}, but holds {list_names(other)}. A column "
            "has one limit at each end: write those cells as that limit, or as NaN."
        )
