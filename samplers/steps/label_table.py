"""Each label's log odds, read from terms of a model that is otherwise unknown.

Suppose that each element e of those terms depends on at most one label, its owner. Setting every
label to k then gives, in one evaluation, the value t[k, e] that each element takes when its owner
is k. The labels are independent given the other variables, with

    log P(label i = k | rest) = sum of t[k, e] over the elements that i owns, plus a constant.

The supposition is tested when the table is built, and again at every draw, on the old labels and
the new. The table does not depend on the old labels, so passing that test means that the draw,
seen as a Metropolis proposal, has an acceptance ratio of exactly 1.
"""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
import pymc as pm
from pytensor import config
from scipy.sparse import csr_array

from parsimix.samplers.steps.functions import Point, PointFunction

_UNOWNED = -1  # for an element that no label is known to change
_PROBE_POINTS = 4  # probes only fail early, since every draw is verified too
_PROBE_LABELLINGS = 8  # at each of them


class LabelTable:
    """Tabulates `terms` over the `count` values, a tensor, of the labels in the variable `name`.

    `refuse` is called with the name of a term in which labels are not independent, and must raise.
    """

    def __init__(
        self,
        model: pm.Model,
        name: str,
        count: Any,
        terms: Mapping[str, Any],
        refuse: Callable[[str], NoReturn],
    ) -> None:
        self.name, self._term_names, self._on_coupling = name, list(terms), refuse
        self._function = PointFunction(model, [count, *(term.ravel() for term in terms.values())])
        self._tolerance = 1000 * np.finfo(config.floatX).eps  # for the order of a long sum
        self._owners = np.empty(0, dtype=int)

    def log_odds(self, point: Point, values: np.ndarray | None = None) -> np.ndarray:
        """Of each label, flattened, taking each value: (labels, count).

        If only some `values` are wanted, they must include those that the labels have.
        """
        table = self._tabulate(point, values)
        self._assign_owners(point)
        log_odds = self._owned @ table.T
        if not (np.isfinite(log_odds.max(axis=1)).all() and np.isfinite(table.max(axis=0)).all()):
            raise ValueError(
                f"A label of '{self.name}' has no possible value, or a log density of NaN under "
                "some component. Check the model with model.debug()."
            )
        self.verify(point, point[self.name].ravel())
        return log_odds

    def verify(self, point: Point, labels: np.ndarray) -> None:
        """Refuse unless the last table gives the terms at these `labels`."""
        # An unowned element is the same in every row of the table, so any label serves for it.
        predicted = self._table[self._row_of[labels[self._owners]], np.arange(len(self._owners))]
        agree = self._same(self._evaluate(point, labels), predicted)
        if not agree.all():
            self._refuse(agree.argmin())

    def probe(self, start: Point) -> None:
        """Look for coupled labels before sampling, at points scattered around `start`."""
        rng = np.random.default_rng(0)  # so that one model is always accepted or always refused
        n_labels = start[self.name].size
        possible = np.isfinite(self._tabulate(start))
        # Components are often identical at the start, which hides what depends on the labels.
        for reach in np.linspace(0, 1, _PROBE_POINTS):
            point = jittered(start, reach, rng)
            table = self._tabulate(point)
            if not np.array_equal(np.isfinite(table), possible):
                continue  # one invalid parameter voids a whole term, which looks like coupling
            self._assign_owners(point)
            for shares in rng.dirichlet(np.ones(len(table)), _PROBE_LABELLINGS):
                self.verify(point, rng.choice(len(table), n_labels, p=shares))

        # A summary of the labels that never moved may yet single out some rare labelling.
        for owners, end in zip(np.split(self._owners, self._ends), self._ends, strict=False):
            if len(table) > 1 and 0 < len(owners) < n_labels and (owners == _UNOWNED).all():
                self._refuse(end - 1)

    def _evaluate(self, point: Point, labels: np.ndarray) -> np.ndarray:
        """Give the elements of the log density that involve the labels, end to end."""
        _, *terms = self._function({**point, self.name: labels.reshape(point[self.name].shape)})
        return np.concatenate(terms)

    def _tabulate(self, point: Point, values: np.ndarray | None = None) -> np.ndarray:
        """Give and keep t[k, e], the elements' values when every label is ``values[k]``."""
        labels = np.zeros_like(point[self.name])
        point = {**point, self.name: labels}
        count, *terms = self._function(point)
        self._ends = np.cumsum([len(term) for term in terms])
        self._values = np.arange(int(count)) if values is None else values
        self._row_of = np.zeros(count, int)
        self._row_of[self._values] = np.arange(len(self._values))
        self._table = np.empty((len(self._values), self._ends[-1]))
        for value, row in zip(self._values, self._table, strict=True):
            labels.fill(value)
            np.concatenate(self._function(point)[1:] if value else terms, out=row)
        return self._table

    def _assign_owners(self, point: Point) -> None:
        """Find the owner of each element that is seen to vary for the first time."""
        table, changed = self._table, len(self._owners) != self._table.shape[1]
        if changed:
            self._owners = np.full(table.shape[1], _UNOWNED)
        unowned = np.flatnonzero(self._owners == _UNOWNED)
        differs = ~self._same(table[:, unowned], table[:1, unowned])
        for k in np.flatnonzero(differs.any(axis=1)).tolist():
            varying, changed = unowned[differs[k] & (self._owners[unowned] == _UNOWNED)], True
            if len(varying):
                self._owners[varying] = self._find_owners(point, k, varying, table[k, varying])
        if changed:
            owned = np.flatnonzero(self._owners != _UNOWNED)
            entries = np.ones(len(owned)), (self._owners[owned], owned)
            self._owned = csr_array(entries, (point[self.name].size, table.shape[1]))

    def _find_owners(
        self, point: Point, k: int, elements: np.ndarray, values_at_k: np.ndarray
    ) -> np.ndarray:
        """Read each owner's position bit by bit, by setting to k the labels that have that bit."""
        positions = np.arange(point[self.name].size)
        owners = np.zeros(len(elements), dtype=int)
        for bit in range((len(positions) - 1).bit_length()):
            values = self._evaluate(point, self._values[k * ((positions >> bit) & 1)])
            owners |= self._same(values[elements], values_at_k).astype(int) << bit
        if owners.max() >= len(positions):
            self._refuse(elements[owners.argmax()])
        return owners

    def _same(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        equal = a == b
        if equal.all():
            return equal
        return np.isclose(a, b, self._tolerance, self._tolerance, equal_nan=True)

    def _refuse(self, element: Any) -> NoReturn:
        self._on_coupling(self._term_names[np.searchsorted(self._ends, element, "right")])


def jittered(point: Point, reach: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """`point` with each real number moved by up to `reach`."""
    return {
        name: np.asarray(x + reach * rng.uniform(-1, 1, x.shape), x.dtype)
        if x.dtype.kind == "f"
        else x
        for name, x in point.items()
    }
