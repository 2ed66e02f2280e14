"""The draws of a run as ArviZ data of bounded size."""

import math
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from parsimix.models import variables
from parsimix.models.covariances import part_dims
from parsimix.models.mixture import Mixture
from parsimix.samplers import export
from parsimix.samplers.chain import Draw
from parsimix.samplers.rows import Rows

LABEL_LIMIT = 1e8  # labels over all chains and draws
COMPONENT_BYTES = 8e7
FEWEST_KEPT = 8  # draws a chain, however large each is


def slot_bytes(mixture: Mixture) -> int:
    """Bytes of one component in one draw, with a diagonal covariance stored as its variances."""
    d = mixture.shape[1]
    whole = "variances" if mixture.family.diagonal else "covariances"
    names = {"sizes", "weights", "sticks", "means", whole, *part_dims(mixture.family)}
    dims = variables.dimensions(mixture)
    return 8 * sum(d ** max(len(dims[name]) - 1, 0) for name in names)


def stride(n_draws: int, size_of_each: float, limit: float) -> int:
    """The power of two that thins `n_draws` to fit `limit`; larger ones keep a subset."""
    step = 1
    while math.ceil(n_draws / step) * size_of_each > limit and n_draws >= 2 * step * FEWEST_KEPT:
        step *= 2
    return step


class Trace:
    """Turns each chain's draws into groups. Large variables may move to the group "thinned"."""

    def __init__(
        self, rows: Rows, chains: Sequence[Sequence[Draw]], rng: np.random.Generator
    ) -> None:
        self.rows, self.mixture, self.rng = rows, rows.mixture, rng
        self.n_chains, self.n_draws = len(chains), min(map(len, chains))
        self.draws = [draw for chain in chains for draw in chain[: self.n_draws]]
        self.placement, _ = export.place(self.mixture, self.draws, rng)
        self.n_slots = self._choose_truncation()

    def _choose_truncation(self) -> int:
        """It is chosen after sampling, so it never binds."""
        roomy, draw, n = int(1.2 * self.placement.slots.max()) + 3, self.draws[0], self.rows.n
        if draw.others or variables.breaks_sticks(self.mixture):
            return roomy
        # A fixed prior may allow fewer clusters. If only the rows limit them, one slot stays empty.
        most = int(np.flatnonzero(np.isfinite(draw.partition.log_v_table(n, roomy)))[-1])
        return min(roomy, most + (most == n))

    def groups(self, components: bool = True) -> dict[str, xr.Dataset]:
        """Build the groups; leaving `components` out is quicker, and enough for diagnostics."""
        mixture, rows = self.mixture, self.rows
        component_size = self.n_chains * self.n_slots * slot_bytes(mixture)
        strides = {
            "labels": self._stride("labels", self.n_chains * rows.n, LABEL_LIMIT),
            "arrays": self._stride("arrays", component_size, COMPONENT_BYTES) if components else 1,
        }
        thinning = max(strides.values())
        full = export.scalar_variables(mixture, self.draws)
        thinned: dict[str, np.ndarray] = {}
        for field, step in strides.items():
            draws, placement = self._every(1 if step == 1 else thinning)
            if field == "labels":
                found = {"labels": export.labels(rows, draws, placement, self.n_slots)}
            else:
                found = self._components(draws, placement) if components else {}
            (full if step == 1 else thinned).update(found)
        stats = export.statistics(rows, self.draws) | {"truncated": np.zeros(len(self.draws), bool)}
        groups = {"posterior": self._dataset(full, 1), "sample_stats": self._dataset(stats, 1)}
        if thinned:
            groups["thinned"] = self._dataset(thinned, thinning)
        if components:
            recorded = {"x": (("row", "column"), mixture.table.values)}
            groups["observed_data"] = self._with_coordinates(xr.Dataset(recorded))
        return groups

    def _stride(self, field: str, size_of_each: float, limit: float) -> int:
        step = stride(self.n_draws, size_of_each, limit)
        while any(getattr(draw, field) is None for draw in self._every(step)[0]):
            step *= 2
        return step

    def _every(self, step: int) -> tuple[list[Draw], export.Placement]:
        chosen = np.arange(len(self.draws)).reshape(self.n_chains, -1)[:, ::step].ravel()
        return [self.draws[s] for s in chosen], self.placement.take(chosen)

    def _components(self, draws: list[Draw], placement: export.Placement) -> dict[str, np.ndarray]:
        found = export.components(self.mixture, draws, placement, self.n_slots, self.rng)
        d = self.rows.d
        if self.mixture.family.diagonal and found["variances"].nbytes * d <= COMPONENT_BYTES:
            found["covariances"] = found["variances"][..., None] * np.eye(d)
        return found

    def _dataset(self, found: dict[str, np.ndarray], step: int) -> xr.Dataset:
        known = variables.dimensions(self.mixture)
        arrays: dict[str, Any] = {}
        for name, values in found.items():
            dims = known.get(name, [f"{name}_dim_{i}" for i in range(values.ndim - 1)])
            arrays[name] = (
                ("chain", "draw", *dims),
                values.reshape(self.n_chains, -1, *values.shape[1:]),
            )
        coordinates = {"chain": np.arange(self.n_chains), "draw": np.arange(0, self.n_draws, step)}
        attrs = {"inference_library": "parsimix", "inference_library_version": version("parsimix")}
        return self._with_coordinates(xr.Dataset(arrays, coordinates, attrs))

    def _with_coordinates(self, dataset: xr.Dataset) -> xr.Dataset:
        coordinates = variables.coordinates(self.mixture, self.n_slots)
        return dataset.assign_coords({k: v for k, v in coordinates.items() if k in dataset.dims})
