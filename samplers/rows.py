"""The data as the kernels read it: standardised, shuffled once, and laid out in tiles."""

from functools import cached_property
from typing import Any

import numpy as np

from parsimix.models.components.discrete import Trees
from parsimix.models.mixture import Mixture
from parsimix.numerics import Tiles
from parsimix.numerics.tiles import to_tiles
from parsimix.samplers.components.discrete.component import bin_cells
from parsimix.samplers.moves.cells import LONGEST_WAIT
from parsimix.samplers.observations import Intervals

_LONGEST_PERIOD = 64  # so that even fine cells move every few draws
_SMALLEST_ERROR = 1e-12  # of a column's deviation; a smaller one would be lost in rounding
_TYPICAL_DEVIATION = 0.3  # of a cell given its cluster and row, for counting work alone


class Rows:
    """What all chains on one mixture share.

    The shuffle makes every leading run of rows a random subsample, whatever the input's order.
    """

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.n, self.d = mixture.shape
        self.order = np.random.default_rng(0).permutation(self.n)
        self.position = np.argsort(self.order)  # where each input row is among the shuffled ones
        self.tiles = to_tiles(self.standardize(mixture.table.filled))
        self.codes = mixture.table.codes[self.order]
        self.trees = mixture.trees or Trees((), self.codes)
        self.bins, self.first_bin, self.bin_values = bin_cells(self.trees, self.codes)
        self.lower = self.upper = np.zeros((0, self.d))
        self.measurements: dict[str, Any] = {}  # the fields of `Intervals` for errors
        self.cell_period = 0  # iterations between updates of the latent cells, if there are any
        self.cell_share = 0.0  # of the cells, that an update draws
        if (bounds := mixture.table.closed_bounds()) is not None:
            self.lower, self.upper = (self.standardize(bound) for bound in bounds)
            widths = self.upper - self.lower
            self.cell_share = float((widths / _TYPICAL_DEVIATION).clip(1 / LONGEST_WAIT, 1).mean())
            self.cell_period = 1 if np.isinf(widths).any() else self._period()
        if (errors := mixture.table.errors) is not None:
            variances = (errors[self.order] / mixture.scale) ** 2
            floored = np.maximum(variances, _SMALLEST_ERROR**2)
            precisions = np.where(variances > 0, 1 / floored, 0.0)
            records = self.standardize(mixture.table.filled)
            self.measurements = {"records": records, "precisions": precisions}
            self.cell_share *= 2 + self.d / 2  # each row factorises a matrix, twice
        self.log_jacobian = self.log_jacobian_of(self.n)

    def observation(self) -> Intervals:
        return Intervals(lower=self.lower, upper=self.upper, **self.measurements)

    def log_jacobian_of(self, n: int) -> float:
        """What turns a log density of the first `n` rows into one of the recorded values."""
        missing = np.isinf(self.upper[:n] - self.lower[:n])
        if self.measurements:
            missing &= self.measurements["precisions"][:n] == 0
        return -float((n - missing.sum(axis=0)) @ np.log(self.mixture.scale))

    def standardize(self, values: np.ndarray) -> np.ndarray:
        """Rows (n, d) in the data's units and order, as the kernels have them."""
        shuffled = values[self.order]
        shuffled -= self.mixture.center
        shuffled /= self.mixture.scale
        return shuffled

    def in_data_units(self, data: Tiles) -> np.ndarray:
        """The inverse of `standardize`, from a chain's data."""
        values = data.to_rows()[self.position]
        return values * self.mixture.scale + self.mixture.center

    def _period(self) -> int:
        """Cells matter in proportion to how much of a column one of them holds."""
        sample = self.lower[:10_000]  # enough to find a level that holds 1 / 128
        largest = max(np.unique(column, return_counts=True)[1].max() for column in sample.T)
        return int(np.clip(0.5 * len(sample) / largest, 1, _LONGEST_PERIOD))

    def starting_tiles(self, rng: np.random.Generator) -> np.ndarray:
        """One chain's tiles, with each latent cell somewhere in its interval."""
        if not self.cell_period:
            return self.tiles
        values = Tiles(self.tiles, self.n, self.d).to_rows().copy()
        errors = self.mixture.table.errors
        for j, (column, lower, upper) in enumerate(
            zip(values.T, self.lower.T, self.upper.T, strict=True)
        ):
            width = np.minimum(upper - lower, 1.0)
            if errors is not None:
                width[errors[self.order, j] > 0] = 0.0
            column += width * (rng.random(self.n) - 0.5)
            np.clip(column, lower, upper, out=column)
        return to_tiles(values)

    @cached_property
    def _inexact(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which cells are latent, and their bounds, in the data's units and order."""
        lower, upper = self.mixture.table.closed_bounds() or (self.lower, self.upper)
        return lower < upper, lower[lower < upper], upper[lower < upper]

    def latent_cells(self, data: Tiles) -> np.ndarray:
        """The latent values in the data's units and order, row by row."""
        inexact, lower, upper = self._inexact
        # Undoing the standardising can round a value to just outside its interval.
        return self.in_data_units(data)[inexact].clip(lower, upper)
