"""Columns of 0 and 1 that spell out one category, as `pandas.get_dummies` makes them.

Modelled apart they would exclude each other, and so make a cluster of every level.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from os.path import commonprefix

import numpy as np
import pandas as pd

from parsimix.tables.reading import list_names, shorten

Indicators = Mapping[str, Sequence[str]]  # the columns behind each category

_NONE = "none of these"  # the level that has no column
_TELLING_OVERLAPS = 7.0  # expected by chance; then none at all has a probability under 0.001


def find_indicators(frame: pd.DataFrame, candidates: Collection[str]) -> Indicators:
    """Runs of adjacent `candidates` of which no row has two. Columns have their names as text.

    Three or more are a category if every row has one, and two or more if they are named alike.
    """
    found: dict[str, Sequence[str]] = {}
    ones = {name: _ones(frame[name]) for name in frame.columns if name in candidates}
    for is_binary, run in groupby(frame.columns, lambda name: ones.get(name) is not None):
        names, start = [*run] if is_binary else [], 0
        while start < len(names):
            members = _spelling(names[start:], ones)
            start += max(len(members), 1)
            if members:
                name = _stem(members).removesuffix("_")
                is_free = name and name not in found and name not in frame.columns
                found[name if is_free else f"{members[0]} to {members[-1]}"] = members
    return found


def _ones(column: pd.Series) -> np.ndarray | None:
    """Its cells, if each is 0, 1 or missing."""
    if column.dtype.kind not in "biuf" or not column.iloc[:8].dropna().isin([0, 1]).all():
        return None
    cells = column.to_numpy(float, na_value=np.nan)
    return (
        cells.astype(np.float32) if ((cells == 0) | (cells == 1) | np.isnan(cells)).all() else None
    )


def _stem(names: Sequence[str]) -> str:
    """What they all begin with, up to its last underscore."""
    return "".join(commonprefix(list(names)).rpartition("_")[:2])


def _spelling(names: Sequence[str], ones: Mapping) -> list[str]:
    """The first of `names` that spell a category, if any do."""
    taken, overlaps = np.zeros(len(ones[names[0]]), bool), 0.0
    members, alike, unseen = list[str](), list[str](), taken.copy()
    for name in names:
        is_set = ones[name] == 1
        if (taken & is_set).any():
            break
        overlaps += taken.sum() * is_set.mean()
        taken, unseen, members = taken | is_set, unseen | np.isnan(ones[name]), [*members, name]
        if _stem(members) and overlaps >= _TELLING_OVERLAPS:
            alike = members
        if len(members) > 2 and (taken | unseen).all() and overlaps >= _TELLING_OVERLAPS:
            return members
    return alike


def join_indicators(frame: pd.DataFrame, indicators: Indicators) -> pd.DataFrame:
    """Put each category in the place of its columns, where `frame` has them all."""
    for name, members in indicators.items():
        if name in frame.columns or not set(members) <= set(frame.columns):
            continue
        cells = frame[list(members)].to_numpy(float, na_value=np.nan)
        is_set, unseen = cells == 1, np.isnan(cells)
        if (
            wrong := ~(is_set | unseen | (cells == 0)).all(axis=1) | (is_set.sum(axis=1) > 1)
        ).any():
            raise ValueError(
                f"Columns {list_names(members)} spell one category, so each is 0 or 1 and at most "
                f"one is 1. That fails in row {frame.index[wrong.argmax()]}."
            )
        levels = [*(member.removeprefix(_stem(members)) or member for member in members), _NONE]
        codes = np.select([is_set.any(1), unseen.any(1)], [is_set.argmax(1), -1], len(members))
        position, frame = list(frame.columns).index(members[0]), frame.drop(columns=list(members))
        category = pd.Categorical(np.array([*levels, None], object)[codes])
        frame.insert(min(position, frame.shape[1]), name, category)
    return frame


def describe_indicators(indicators: Indicators) -> str:
    listed = [f"'{name}' ({len(members)} columns)" for name, members in indicators.items()]
    return f"Indicator columns are joined into their category: {shorten(listed)}." if listed else ""
