"""The draws of a trace as plain arrays, whichever variables were kept or thinned."""

from collections.abc import Collection
from functools import cached_property

import numpy as np
import xarray as xr
from scipy.special import entr

from parsimix.models.components.stack import Stack
from parsimix.models.layout import variables_of
from parsimix.models.mixture import Mixture
from parsimix.models.variables import stacked_names
from parsimix.numerics.records import Records
from parsimix.summaries.clusters.partitions import Partitions
from parsimix.tables.reading import list_names

_MAX_TABLE_CELLS = 2e7  # draws × K²: the contingency tables between the draws and an estimate
_MAX_REDRAWN_LABELS = 2e7  # a few seconds' work


def check_trace(groups: dict[str, xr.Dataset], shape: tuple[int, ...]) -> dict[str, xr.Dataset]:
    """Check that a trace belongs to data of `shape`, and add K and entropy if it lacks them."""
    if "posterior" not in groups or groups["posterior"].sizes.get("draw", 0) == 0:
        raise ValueError("idata holds no posterior draws. Pass what pm.sample returned.")
    found = variables_of(groups)
    for name, size, unit in (("labels", shape[0], "rows"), ("means", shape[1], "columns")):
        variable = found.get(name)
        if variable is not None and variable.shape[-1] != size:
            raise ValueError(
                f"idata was sampled for {variable.shape[-1]} {unit}, but the model has {size}. "
                "Pass the model that these draws came from."
            )
    posterior = groups["posterior"]
    if "K" in posterior and "entropy" in posterior:
        return groups
    if "labels" not in posterior:
        raise ValueError(
            "idata lacks 'K' or 'entropy'. Include both in the var_names of pm.sample."
        )
    labels = posterior["labels"].values
    sizes = np.apply_along_axis(np.bincount, 2, labels, minlength=int(labels.max()) + 1)
    derived = {"K": (sizes > 0).sum(2), "entropy": entr(sizes / shape[0]).sum(2)}
    variables = {name: (("chain", "draw"), values) for name, values in derived.items()}
    return groups | {"posterior": posterior.assign(variables)}


def spread_out(total: int, wanted: float) -> np.ndarray:
    """Choose up to `wanted` evenly spaced positions out of `total`."""
    return np.linspace(0, total - 1, int(np.clip(wanted, 1, total))).round().astype(np.int64)


class Draws:
    """The draws that hold both a partition and, if any were kept, the components' parameters.

    They are numbered chain by chain, from 0 to ``n_chains * len(draw_numbers) - 1``.
    `groups` are the trace's, under plain names. Labels that they lack are redrawn.
    """

    def __init__(self, groups: dict[str, xr.Dataset], mixture: Mixture) -> None:
        self.groups, self.mixture = groups, mixture
        self.values = mixture.table.values
        self._found = found = variables_of(groups)
        self.diagonal = "variances" in found
        self._needed = ["weights", *stacked_names(mixture)]
        names = ["labels", *self._needed]
        names = ["variances" if self.diagonal and n == "covariances" else n for n in names]
        self._variables = {name: found[name] for name in names if name in found}
        self.has_parameters = self._variables.keys() >= set(names[1:])
        self.has_partitions = self.has_parameters or "labels" in found
        self.n_chains = groups["posterior"].sizes["chain"]

    @cached_property
    def draw_numbers(self) -> np.ndarray:
        """The ``draw`` coordinates in use, the same for every chain."""
        if "labels" not in self._variables:
            self.require_parameters()
        numbers = min((variable["draw"].values for variable in self._variables.values()), key=len)
        limit = _MAX_TABLE_CELLS / float(self.groups["posterior"]["K"].max()) ** 2
        if "labels" not in self._variables:
            limit = min(limit, _MAX_REDRAWN_LABELS / len(self.values))
        return numbers[spread_out(len(numbers), max(10, limit / self.n_chains))]

    def __len__(self) -> int:
        return self.n_chains * len(self.draw_numbers)

    @property
    def n_slots(self) -> int:
        """The size of the component dimension, or as much of it as the labels reveal."""
        for group in self.groups.values():
            if "component" in group.sizes:
                return group.sizes["component"]
        return int(self.labels.max()) + 1

    def require_parameters(self) -> None:
        """Explain what to pass to ``pm.sample`` if the components' parameters were not kept."""
        if not self.has_parameters:
            raise ValueError(
                "This needs the components' parameters, which the trace lacks. Include "
                f"{list_names(self._needed)} in the var_names of pm.sample, or leave var_names "
                "out. A fit made from labels has none."
            )

    def aligned(self, variable: xr.DataArray) -> np.ndarray:
        """Select a variable's draws in use, with chains and draws on one axis."""
        if variable.sizes["draw"] != len(self.draw_numbers):
            variable = variable.sel(draw=self.draw_numbers)
        return variable.values.reshape(len(self), *variable.shape[2:])

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of every slot, of shape (n_draws, n_slots)."""
        self.require_parameters()
        return self.aligned(self._variables["weights"])

    @property
    def cluster_of(self) -> np.ndarray | None:
        """The slot that stands for each slot's cluster, (n_draws, n_slots), if that was stored."""
        return self.aligned(self._found["cluster_of"]) if "cluster_of" in self._found else None

    def stack(self, draw: np.ndarray, slot: np.ndarray) -> Stack:
        """Gather the components at the given draws and slots, two arrays of one length."""
        self.require_parameters()
        chain, position = np.divmod(draw, len(self.draw_numbers))

        def gather(name: str) -> np.ndarray | None:
            if (variable := self._variables.get(name)) is None:
                return None
            stored = variable.get_index("draw").get_indexer(self.draw_numbers)
            own = (slot,) if "component" in variable.dims else ()
            return variable.values[chain, stored[position], *own].astype(float, copy=False)

        return Stack.read(gather, len(draw), self.mixture.trees)

    def by_component(self, without: Collection[str]) -> dict[str, xr.DataArray]:
        """The variables that have a value for each slot, with the slots on their third axis."""
        return {
            name: variable.transpose("chain", "draw", "component", ...)
            for name, variable in self._found.items()
            if "component" in variable.dims and name not in without
        }

    def weighted_slots(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the slots of positive weight in `draws`, heaviest first within each draw.

        Returns each one's position in `draws`, and its slot.
        """
        weights = self.weights[draws]
        order = np.argsort(-weights, axis=1)
        position, rank = np.nonzero(np.take_along_axis(weights, order, axis=1) > 0)
        return position, order[position, rank]

    @cached_property
    def labels(self) -> np.ndarray:
        """The slot of every row, of shape (n_draws, n_rows)."""
        if "labels" in self._variables:
            return self.aligned(self._variables["labels"])
        return self._redraw(self.mixture.table.records, self.weights)

    @cached_property
    def left_out_labels(self) -> np.ndarray:
        """The same for the table's rows that are `left_out`, among the occupied slots."""
        occupied = np.zeros(self.weights.shape, bool)
        np.put_along_axis(occupied, self.labels.astype(np.int64), True, axis=1)
        return self._redraw(self.mixture.table.records_left_out, self.weights * occupied)

    def _redraw(self, records: Records, weights: np.ndarray) -> np.ndarray:
        rng, n = np.random.default_rng(0), len(records.values)
        labels = np.empty((len(self), n), np.min_scalar_type(self.n_slots))
        for draw, own in enumerate(weights):
            slots = np.argsort(-own)[: np.count_nonzero(own)]
            components, apart = self.stack(np.full(len(slots), draw), slots), np.arange(len(slots))
            for rows in np.array_split(np.arange(n), n // 2**14 + 1):
                log_odds = components.log_sums(records.take(rows), own[slots], apart)
                cumulative = np.exp(log_odds - log_odds.max(0)).cumsum(0)
                chosen = (cumulative < rng.random(len(rows)) * cumulative[-1]).sum(0)
                labels[draw, rows] = slots[chosen]
        return labels

    @cached_property
    def partitions(self) -> Partitions:
        """The labels, freed of their arbitrary numbering."""
        return Partitions.from_labels(self.labels)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The rows in each component, of shape (draws, components), from all draws that tell."""
        sizes = self._found.get("sizes")
        if sizes is not None:
            return sizes.values.reshape(-1, sizes.shape[-1])
        return self.partitions.overlaps(np.zeros(len(self.values), np.int64))[..., 0]

    def most_probable_labels(self) -> np.ndarray:
        """Return the stored labels of highest joint density with the data."""
        stats = self.groups.get("sample_stats", xr.Dataset())
        if "labels" not in self._variables or "log_joint" not in stats:
            raise ValueError(
                "The most probable draw needs 'labels' among the var_names of pm.sample, "
                "and the log_joint statistic of parsimix's own step method."
            )
        labels = self._variables["labels"]
        log_joint = stats["log_joint"].sel(draw=labels["draw"]).values
        return labels.values[np.unravel_index(np.nanargmax(log_joint), log_joint.shape)]
