"""What each column is: a measurement, something discrete, or of no use for clustering."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from parsimix.tables import reading
from parsimix.tables.discrete import BINARY, CATEGORICAL, COUNT, ORDINAL, DiscreteColumn, factorize
from parsimix.tables.identifiers import has_identifier_name
from parsimix.tables.reading import Matrix, list_names, shorten
from parsimix.tables.rounding import RATING_LEVELS, ROWS_PER_RATING_LEVEL

CONTINUOUS, IGNORE = "continuous", "ignore"
KINDS = (CONTINUOUS, BINARY, CATEGORICAL, ORDINAL, COUNT, IGNORE)
MOST_LEVELS = 5000  # of a column, each with a number in every component of every draw
_RARE_TOP = 0.02  # of the rows; a count's tail dies out, and a rating's highest level is in use
_MOST_SPOILERS = 10  # distinct words among numbers; codes that mix letters and digits have more
_SAMPLED_LABELS = 20  # to tell dates by
_NO_AND_YES = ({"no", "yes"}, {"n", "y"}, {"false", "true"}, {"f", "t"})
# A number as people write one: with a sign, a limit, a currency or any separators.
_NUMBER = re.compile(r"[<>≤≥~=$€£¥\s]*[-+−]?[$€£¥]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*[%$€£¥]?")

Kind = str | list[Any]  # a list has an ordinal column's levels

Judge = Callable[[np.ndarray], bool]


class Columns(NamedTuple):
    """A table as numbers, with what is known by position of the columns that are not continuous."""

    matrix: Matrix
    discrete: dict[int, DiscreteColumn]
    reasons: dict[int, str]  # for setting a column aside


def read_kinds(kinds: Any, names: Sequence[str], named: bool) -> dict[str, Kind]:
    """The argument `kinds` of `fit`, by column. "auto" leaves a column to its values."""
    given = (
        kinds
        if isinstance(kinds, Mapping)
        else dict.fromkeys(() if kinds is None else names, kinds)
    )
    found = reading.by_column("kinds", given, names, named)
    for kind in found.values():
        listed = isinstance(kind, list | tuple) and isinstance(kinds, Mapping)
        if not (listed or isinstance(kind, str) and kind in ("auto", *KINDS)):
            raise ValueError(
                f"kinds must map columns to {list_names(KINDS)}, or to a list of ordered levels; "
                f"got {kind!r}."
            )
    return found


def read_columns(
    frame: pd.DataFrame,
    kinds: Mapping[str, Kind],
    rows: np.ndarray | slice,
    are_related: Judge | None,
) -> Columns:
    """Read each column as `kinds` says, or else by its type. Only `rows` decide anything.

    Numbers that look like ratings or counts stay continuous if they `are_related` within groups,
    since discrete columns are independent within a component.
    """
    names, named = reading.names_of(frame)
    frame, discrete, reasons, spoilt = frame.copy(deep=False), {}, {}, list[str]()
    for j, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
        kind = kinds.get(name)
        if dtype.kind in "iuf" and kind in (None, "auto", CONTINUOUS, COUNT):
            continue
        column = frame.iloc[:, j]
        found = "as asked" if kind == IGNORE else _read_labels(name, column, kind, rows, spoilt)
        if isinstance(found, DiscreteColumn):
            discrete[j], found = found, found.encode(column)[0]
        elif isinstance(found, str):
            reasons[j], found = found, np.full(len(frame), np.nan)
        frame.isetitem(j, found)
    if spoilt:
        raise TypeError(
            f"These columns should hold numbers, but some cells are not: {shorten(spoilt)}. Write "
            "missing cells as NaN and decimals with a point, as the na_values, decimal and "
            "thousands of pandas.read_csv do. For a detection limit pass censored=, and for "
            "categories kinds={name: 'categorical'}."
        )
    matrix = reading.read_matrix(frame)
    numeric = {
        j: kinds.get(n) for j, n in enumerate(names) if j not in discrete and j not in reasons
    }
    inferred = [j for j, kind in numeric.items() if kind == "auto"]
    numeric |= {j: _kind_of_numbers(matrix.values[rows, j]) for j in inferred}
    graded = [j for j in inferred if numeric[j] in (ORDINAL, COUNT)]
    if graded and are_related and are_related(matrix.values[rows][:, graded]):
        numeric |= dict.fromkeys(graded, CONTINUOUS)
    for j, kind in numeric.items():
        values = matrix.values[:, j]
        if kind == COUNT:
            discrete[j] = DiscreteColumn(names[j], COUNT)
            check_counts(names[j], values)
        elif kind in (BINARY, ORDINAL):
            discrete[j] = _with_levels(names[j], kind, factorize(pd.Series(values[rows]))[1])
            values[:] = discrete[j].encode(pd.Series(values))[0]
    return Columns(matrix, dict(sorted(discrete.items())), reasons)


def check_counts(name: str, values: np.ndarray) -> None:
    """Raise ValueError unless they are whole, not negative, and not too various."""
    levels = np.unique(values[~np.isnan(values)])
    if len(wrong := levels[(levels < 0) | (levels % 1 != 0)]):
        raise ValueError(f"Column '{name}' is a count, but holds {wrong[0]:g}.")
    _check_levels(name, len(levels))


def _check_levels(name: str, count: int) -> None:
    if count > MOST_LEVELS:
        raise ValueError(
            f"Column '{name}' has {count:,} distinct values, above the limit of {MOST_LEVELS:,} "
            "for a discrete column. Pool the rare ones, or make its kind 'continuous' or 'ignore'."
        )


def _kind_of_numbers(values: np.ndarray) -> str:
    """Whole numbers are discrete if they are so few or so small that no Gaussian suits them."""
    if (values[:RATING_LEVELS] % 1 > 0).any():  # which settles most columns at once
        return CONTINUOUS
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    n = counts.sum()
    if len(levels) < 2 or (levels % 1 > 0).any() or n < ROWS_PER_RATING_LEVEL * len(levels):
        return CONTINUOUS
    if len(levels) == 2:
        return BINARY
    if levels[0] == 0 and levels @ counts <= RATING_LEVELS * n and counts[-1] < _RARE_TOP * n:
        return COUNT if len(levels) <= MOST_LEVELS else CONTINUOUS
    return ORDINAL if len(levels) <= RATING_LEVELS else CONTINUOUS


def _read_labels(
    name: str, column: pd.Series, kind: Kind | None, rows: Any, spoilt: list[str]
) -> DiscreteColumn | np.ndarray | str:
    """Its levels, its numbers, or the reason to set it aside."""
    reading.refuse_complex(name, column)
    kind = None if kind == "auto" else kind
    held = "categorical" if reading.holds_categories(column) else infer_dtype(column)
    if kind in (CONTINUOUS, COUNT) or (kind is None and held != "boolean"):
        try:
            return reading.parse_numbers(column.astype(object) if kind else column)
        except TypeError, ValueError, OverflowError:
            pass
    if kind is None and reading.holds_times(column):
        return "dates or times"
    try:
        codes, labels = factorize(column.iloc[rows])
    except TypeError:  # lists and dictionaries have no hash
        return "not plain values"
    if kind is None and held != "categorical" and _are_dates(labels):
        return "dates or times"
    words = [label for label in labels if not _NUMBER.fullmatch(str(label))]
    numeric = held != "categorical" and len(labels) >= 2 * len(words) and bool(labels)
    if kind in (CONTINUOUS, COUNT) or (kind is None and numeric and len(words) <= _MOST_SPOILERS):
        spoilt.append(f"'{name}' (such as {_first_unread(labels)!r})")
        return "spoilt"
    # Each level of a category turns up again and again, so they grow far slower than the rows.
    filled = np.count_nonzero(codes >= 0)
    various = len(labels) ** 2 > 4 * filled or len(labels) == filled > 2
    if kind is None and (various or has_identifier_name(name)):
        return "names, identifiers or free text"
    if isinstance(kind, list | tuple):
        return _with_order(name, kind, labels)
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        present = set(labels)
        order = [label for label in factorize(column.cat.categories)[1] if label in present]
        return _with_levels(name, kind or ORDINAL, order, ordered=kind != CATEGORICAL)
    return _with_levels(name, kind or CATEGORICAL, labels)


def _are_dates(labels: list[Any]) -> bool:
    """Whether most of the first labels have a year or an hour in a form that pandas knows."""
    sample = [str(label) for label in labels[:_SAMPLED_LABELS]]
    sample = ["2000-01-01 " + t if re.fullmatch(r"\d\d?:\d\d.*", t) else t for t in sample]
    sample = [re.sub(r"^(\d\d?([/.-])\d\d?\2)(\d\d)$", r"\g<1>20\3", text) for text in sample]
    with warnings.catch_warnings(action="ignore"):  # about whether the day comes first
        forms = [guess_datetime_format(text) or "" for text in sample if not text.isdigit()]
    return 2 * sum("%Y" in form and "%d" in form for form in forms) > len(sample)


def _first_unread(labels: list[Any]) -> Any:
    unread = pd.to_numeric(pd.Series([*map(str, labels)]), errors="coerce").isna()
    return labels[int(unread.argmax())]


def _with_order(name: str, order: Sequence[Any], labels: list[Any]) -> DiscreteColumn:
    column = DiscreteColumn(name, ORDINAL, tuple(factorize(pd.Series(order, dtype=object))[1]))
    if unlisted := column.encode(pd.Series(labels, dtype=object))[1]:
        raise ValueError(f"Column '{name}' holds {list_names(unlisted)}, which kinds leaves out.")
    return column


def _with_levels(name: str, kind: str, labels: list[Any], ordered: bool = False) -> DiscreteColumn:
    """Unless they are `ordered`, levels are sorted, so that no order of the rows changes them."""
    _check_levels(name, len(labels))
    if (folded := {str(label).casefold() for label in labels}) in _NO_AND_YES and len(labels) > 2:
        labels = list(folded)
    if not ordered:
        numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").fillna(np.inf)
        number = dict(zip(labels, numbers, strict=True))
        labels = sorted(
            labels, key=lambda label: (number[label], str(label).casefold(), str(label))
        )
    if kind == BINARY and len(labels) > 2:
        raise ValueError(f"Column '{name}' is to be binary, but holds {list_names(labels)}.")
    return DiscreteColumn(name, BINARY if len(labels) == 2 else kind, tuple(labels))
