"""Rows laid out for vector arithmetic, with how much each one counts."""

from typing import Any

import numpy as np
from numpy import ndarray

from parsimix.numerics.compiler import inlined
from parsimix.numerics.lanes import TILE
from parsimix.numerics.structs import Struct, array, zeros

_TILE_BITS = TILE.bit_length() - 1


def to_tiles(rows: ndarray, dtype: Any = float) -> ndarray:
    """Lay (n, d) rows out as (tiles * d, TILE): each tile of rows, column by column."""
    n, d = rows.shape
    whole, rest = divmod(n, TILE)
    tiles = zeros(whole + (rest > 0), d, TILE, dtype=dtype)
    tiles[:whole] = rows[: whole * TILE].reshape(whole, TILE, d).swapaxes(1, 2)
    tiles[whole:, :, :rest] = rows[whole * TILE :].T
    return tiles.reshape(-1, TILE)


class Tiles(Struct):
    """The first `n` rows of `values`, which `to_tiles` laid out.

    A row of weight w is w copies of itself that keep together: it adds w to its cluster's size.
    Its likelihood is raised to its *exponent*, ``power * w``. A row may also have a precision of
    its own, which divides its cluster's covariance, as Student's tails do.
    """

    n: int
    d: int
    values: ndarray
    power: float  # above 0
    weighted: bool  # if not, every weight and precision is 1, and neither is stored
    weights = array(0, TILE)
    precisions = array(0, TILE)
    m: int
    codes = array(0, TILE, dtype=np.int32)  # the `m` discrete cells of each row, laid out alike

    def __init__(self, values: ndarray, n: int, d: int, codes: ndarray | None = None) -> None:
        super().__init__(values=values, n=n, d=d, power=1.0)
        if codes is not None:
            self.codes, self.m = to_tiles(codes, np.int32), codes.shape[1]

    @classmethod
    def scratch(cls, sizes: dict[str, int]) -> Tiles:
        """One tile, for `gather`."""
        return cls(zeros(sizes["d"], TILE), TILE, sizes["d"], np.zeros((TILE, sizes["m"])))

    def weigh(self, weights: ndarray, precisions: ndarray) -> None:
        """Give each row a weight and a precision. Statistics must then be counted again."""
        self.weights, self.precisions = to_tiles(weights[:, None]), to_tiles(precisions[:, None])
        self.weighted = True

    def total_weight(self) -> Any:
        return self.weights.ravel()[: self.n].sum() if self.weighted else self.n

    def to_rows(self) -> ndarray:
        """The rows as an array (n, d)."""
        count = -(-self.n // TILE)
        tiles = self.values[: count * self.d].reshape(count, self.d, TILE)
        return np.reshape(tiles.swapaxes(1, 2), (count * TILE, self.d))[: self.n]

    @inlined
    def locate(self, i: int) -> tuple[int, int]:
        """Where row `i` starts in `values`, and its lane."""
        return (i >> _TILE_BITS) * self.d, i & (TILE - 1)

    @inlined
    def subtract(self, i: int, point: ndarray, out: ndarray) -> None:
        """Set `out` to row `i` less `point`."""
        values, (start, lane) = self.values, self.locate(i)
        for j in range(len(out)):
            out[j] = values[start + j, lane] - point[j]

    @inlined
    def gather(self, i: int, out: ndarray, lane: int) -> None:
        """Copy row `i` into one lane of the tile `out`."""
        values, (start, source) = self.values, self.locate(i)
        for j in range(self.d):
            out[j, lane] = values[start + j, source]

    @inlined
    def gather_codes(self, i: int, out: ndarray, lane: int) -> None:
        for j in range(self.m):
            out[j, lane] = self.code(i, j)

    @inlined
    def code(self, i: int, j: int) -> int:
        return self.codes[(i >> _TILE_BITS) * self.m + j, i & (TILE - 1)]

    @inlined
    def weight(self, i: int) -> float:
        return self.weights.flat[i] if self.weighted else 1.0

    @inlined
    def factors(self, i: int) -> tuple[float, float]:
        """Row `i`'s exponent, and that times its precision."""
        if not self.weighted:
            return self.power, self.power
        exponent = self.power * self.weights.flat[i]
        return exponent, exponent * self.precisions.flat[i]
