"""The draws of a run as ArviZ data of bounded size."""

import math
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from parsimix.models import variables
from parsimix.models.components.covariances import part_dims
from parsimix.models.groups.grouping import count_clusters
from parsimix.models.groups.state import OUTLIERS
from parsimix.models.layout import lay_out, variables_of
from parsimix.models.mixture import Mixture
from parsimix.samplers import export
from parsimix.samplers.chain import Draw
from parsimix.samplers.rows import Rows

LABEL_LIMIT = 1e8  # labels over all chains and draws
COMPONENT_BYTES = 8e7  # with the labels, a trace then stays within a few hundred MB
FEWEST_KEPT = 8  # draws a chain, however large each is
_SIZING_DRAWS = 4000  # enough to see how deep the sticks go
# What a component added to earlier draws holds: no rows and no weight. The rest repeats the last.
_ADDED_SLOT = {"sizes": 0, "real_sizes": 0.5, "weights": 0.0, "log_masses": -1e12, "sticks": 750.0}
_ADDED_SLOT |= {"cluster_of": OUTLIERS}


def slot_bytes(mixture: Mixture) -> int:
    """Bytes of one component in one draw, with a diagonal covariance stored as its variances."""
    d, family, trees = mixture.shape[1], mixture.family, mixture.trees
    discrete = len(trees.base) + len(trees.paths) if trees else 0
    if family.low_rank:
        return 8 * (3 + discrete + d + (d + 1) * family.rank * family.own_loadings)
    whole = "variances" if family.diagonal else "covariances"
    names = {"sizes", "weights", "sticks", "means", whole, *part_dims(mixture.family)}
    dims = variables.dimensions(mixture)
    return 8 * (discrete + sum(d ** max(len(dims[name]) - 1, 0) for name in names))


def stride(n_draws: int, size_of_each: float, limit: float) -> int:
    """The power of two that thins `n_draws` to fit `limit`; larger ones keep a subset."""
    step = 1
    while math.ceil(n_draws / step) * size_of_each > limit and n_draws >= 2 * step * FEWEST_KEPT:
        step *= 2
    return step


class Trace:
    """Turns each chain's draws into groups, thinning large variables but keeping the last draw.

    The draws follow those in the groups `earlier`, which stay as they are, but for thinning.
    """

    def __init__(
        self,
        rows: Rows,
        chains: Sequence[Sequence[Draw]],
        rng: np.random.Generator,
        earlier: dict[str, xr.Dataset],
    ) -> None:
        self.rows, self.mixture, self.rng, self.earlier = rows, rows.mixture, rng, earlier
        self.n_chains, count = len(chains), min(map(len, chains))
        first = earlier["posterior"].sizes["draw"] if earlier else 0
        self.numbers = np.arange(first, first + count)
        self.draws = [draw for chain in chains for draw in chain[:count]]
        self.placement = export.place(self.draws)
        self.held = {field: self._holding(field) for field in ("labels", "parameters")}
        self.last_whole = np.intersect1d(self.held["labels"], self.held["parameters"])[-1]
        self.n_slots = self._choose_truncation()

    def _choose_truncation(self) -> int:
        """It is chosen after sampling, so it never binds."""
        used, draw, n = int(self.placement.slots.max()) + 1, self.draws[0], self.rows.n
        before = self.earlier["components"].sizes["component"] if self.earlier else 0
        if before > used:
            return before
        sample = self.draws[:: len(self.draws) // _SIZING_DRAWS + 1]
        needed = export.slots_needed(self.mixture, sample, self.rng).max()
        # Under a large alpha the sticks between clusters are countless, and their weight is pooled.
        # Otherwise a fifth more than the sample needed covers the other draws.
        roomy = max(int(min(1.2 * needed, 8 * used + 32)), used) + 1
        if draw.others or variables.breaks_sticks(self.mixture):
            return roomy
        # A fixed prior may allow fewer clusters. If only the rows limit them, one slot stays empty.
        most = int(np.flatnonzero(np.isfinite(draw.partition.log_v_table(n, roomy)))[-1])
        return max(min(roomy, most + (most == n)), used)

    def groups(self, components: bool = True) -> dict[str, xr.Dataset]:
        """Build the groups; leaving `components` out is quicker, and enough for diagnostics."""
        mixture, rows, n_slots = self.mixture, self.rows, self.n_slots
        earlier = variables_of(self.earlier)
        with_labels = self._kept("labels", earlier.get("labels"), rows.n, LABEL_LIMIT)
        with_parameters = with_labels
        if components:
            size = n_slots * slot_bytes(mixture)
            with_parameters = self._kept(
                "parameters", earlier.get("weights"), size, COMPONENT_BYTES
            )
        in_full = np.intersect1d(with_labels, with_parameters)
        everything = np.arange(self.numbers[-1] + 1)

        def gather(numbers: np.ndarray, make: Any) -> dict[str, xr.DataArray]:
            numbers = numbers if len(numbers) == len(everything) else in_full
            return self._joined(numbers, make, earlier)

        found = gather(everything, self._clusters)
        found |= gather(everything, partial(export.scalar_variables, mixture))
        found |= gather(with_labels, self._labels)
        if components:
            found |= gather(with_parameters, self._components)
        stats = self._joined(everything, self._statistics, self.earlier.get("sample_stats", {}))
        attrs = {"inference_library": "parsimix", "inference_library_version": version("parsimix")}
        others = {
            "posterior": xr.Dataset(attrs=attrs),
            "sample_stats": xr.Dataset(stats, attrs=attrs),
        }
        if components:
            recorded = xr.DataArray(mixture.table.cells, dims=variables.dimensions(mixture)["x"])
            others["observed_data"] = xr.Dataset({"x": self._with_coordinates(recorded)})
        return lay_out(found, others)

    def _holding(self, field: str) -> np.ndarray:
        """The numbers of our draws for which every chain has `field`."""
        held = np.array([getattr(draw, field) is not None for draw in self.draws])
        return self.numbers[held.reshape(self.n_chains, -1).all(axis=0)]

    def _kept(self, field: str, earlier: Any, size_of_each: float, limit: float) -> np.ndarray:
        """The numbers of the draws that keep `field`."""
        numbers = self.held[field]
        if earlier is not None:
            numbers = np.concatenate([earlier["draw"].values, numbers])
        step = stride(self.numbers[-1] + 1, self.n_chains * size_of_each, limit)
        return numbers[(numbers % step == 0) | (numbers == self.last_whole)]

    def _joined(self, numbers: np.ndarray, make: Any, earlier: Any) -> dict[str, xr.DataArray]:
        """Make variables from our draws that are in `numbers`, after the `earlier` ones."""
        positions = numbers[numbers >= self.numbers[0]] - self.numbers[0]
        chosen = (len(self.numbers) * np.arange(self.n_chains)[:, None] + positions).ravel()
        made = make([self.draws[s] for s in chosen], self.placement.take(chosen))
        known, joined = variables.dimensions(self.mixture), {}
        coordinates = {"chain": np.arange(self.n_chains), "draw": numbers}
        for name, flat in made.items():
            values = flat.reshape(self.n_chains, -1, *flat.shape[1:])
            if self.earlier:
                if name not in earlier:  # too large to have been kept, or from an earlier release
                    continue
                before = earlier[name].sel(draw=numbers[numbers < self.numbers[0]]).values
                values = np.concatenate([_widened(name, before, values.shape), values], axis=1)
            dims = known.get(name, [f"{name}_dim_{i}" for i in range(flat.ndim - 1)])
            array = xr.DataArray(values, coordinates, ("chain", "draw", *dims))
            joined[name] = self._with_coordinates(array)
        return joined

    def _clusters(self, draws: list[Draw], placement: export.Placement) -> dict[str, Any]:
        if draws[0].groups is None:
            return {"n_clusters": np.count_nonzero(placement.sizes, axis=1)}
        cluster_of = export.cluster_of(draws, placement, self.n_slots)
        return {"n_clusters": count_clusters(cluster_of), "cluster_of": cluster_of}

    def _labels(self, draws: list[Draw], placement: export.Placement) -> dict[str, np.ndarray]:
        return {"labels": export.labels(self.rows, draws, placement, self.n_slots)}

    def _statistics(self, draws: list[Draw], _: export.Placement) -> dict[str, np.ndarray]:
        return export.statistics(self.rows, draws) | {"truncated": np.zeros(len(draws), bool)}

    def _components(self, draws: list[Draw], placement: export.Placement) -> dict[str, np.ndarray]:
        found = export.components(self.mixture, draws, placement, self.n_slots, self.rng)
        d, whole = self.rows.d, (self.numbers[-1] + 1) / len(self.numbers)
        if "variances" in found and found["variances"].nbytes * d * whole <= COMPONENT_BYTES:
            found["covariances"] = found["variances"][..., None] * np.eye(d)
        return found

    def _with_coordinates(self, array: xr.DataArray) -> xr.DataArray:
        coordinates = variables.coordinates(self.mixture, self.n_slots)
        return array.assign_coords({k: v for k, v in coordinates.items() if k in array.dims})


def _widened(name: str, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Give earlier draws (chain, draw, ...) as many components as `shape` has."""
    if values.shape[2:] == shape[2:]:
        return values
    widths = [(0, 0), (0, 0), *((0, n) for n in np.subtract(shape, values.shape)[2:])]
    if name in _ADDED_SLOT:
        return np.pad(values, widths, constant_values=_ADDED_SLOT[name])
    return np.pad(values, widths, "edge")
