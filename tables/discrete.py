"""A column of categories, yes/no answers, ordered ratings or counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

BINARY, CATEGORICAL, ORDINAL, COUNT = "binary", "categorical", "ordinal", "count"
KNOWN = "known"  # the user's labels, which are modelled as one more column


@dataclass(frozen=True)
class DiscreteColumn:
    """A cell is held as the position of its level, or as itself if it is a count."""

    name: str
    kind: str
    levels: tuple[Any, ...] = ()

    @property
    def is_numeric(self) -> bool:
        return all(isinstance(level, int | float) for level in self.levels)

    @property
    def numbers(self) -> np.ndarray | None:
        """What each level counts as in a mean: itself, 0 or 1, or its rank. None if unordered."""
        if self.kind in (CATEGORICAL, KNOWN, COUNT):
            return None
        if self.is_numeric:
            return np.array(self.levels, float)
        return np.arange(len(self.levels)) + float(self.kind == ORDINAL)

    def as_numbers(self, codes: np.ndarray) -> np.ndarray:
        """The cells as `numbers`, or else as they are."""
        if (numbers := self.numbers) is None:
            return codes
        return np.append(numbers, np.nan)[np.nan_to_num(codes, nan=-1).astype(int)]

    def decode(self, codes: np.ndarray) -> Any:
        """The cells as they were recorded."""
        if self.kind == COUNT:
            return codes
        positions = np.nan_to_num(codes, nan=-1).astype(int)
        levels = pd.Index(self.levels, tupleize_cols=False)
        if levels.dtype.kind in "iuf" and self.numbers is not None:
            return self.as_numbers(codes)
        if levels.dtype.kind == "b":
            return pd.array(self.as_numbers(codes), "boolean")
        return pd.Categorical.from_codes(positions, levels, ordered=self.kind == ORDINAL)

    def encode(self, column: pd.Series) -> tuple[np.ndarray, list[Any]]:
        """The position of each cell's level, and the labels that are none, whose cells are NaN."""
        codes, labels = factorize(column)
        position = {_loosely(level): j for j, level in enumerate(self.levels)}
        position |= {level: j for j, level in enumerate(self.levels)}
        found = [position.get(label, position.get(_loosely(label), np.nan)) for label in labels]
        unseen = [label for label, j in zip(labels, found, strict=True) if np.isnan(j)]
        return np.array([*found, np.nan])[codes], unseen


def factorize(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Number a column's distinct labels, with -1 for a missing or blank cell."""
    codes, raw = pd.factorize(column)
    merged, labels = pd.factorize(pd.Series([*map(_tidy, raw.tolist())], dtype=object))
    return np.append(merged, -1)[codes], labels.tolist()


def _tidy(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    label = label.decode("latin-1") if isinstance(label, bytes) else label
    if isinstance(label, str):
        return label.strip() or None
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _loosely(label: Any) -> str:
    """So that "Yes" finds "yes", "2" finds 2 and "true" finds True."""
    return str(label).casefold()
