"""The terms of a model that read one mixture, compiled into the `Target` of its chains."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from parsimix.models.components.covariances import own_variables, part_dims
from parsimix.models.marks import Mark
from parsimix.models.terms import Term, indexed_by_component
from parsimix.samplers.coupled.target import Target, Values
from parsimix.samplers.steps.audit import BY_HAND, refuse
from parsimix.samplers.steps.functions import Point, PointFunction
from parsimix.samplers.steps.label_table import LabelTable, jittered

_PROBES, _RENUMBERED = 8, 0.1  # renumberings before sampling, and the share of draws that get one


class Coupling:
    """Sorts the `terms` that are not the mixture's own, and refuses those that no move would keep.

    Terms written in the labels go into a table. Those in the components and their sizes are summed.
    """

    def __init__(self, model: pm.Model, mark: Mark, terms: Sequence[Term]) -> None:
        self.mark, family = mark, mark.mixture.family
        for term in terms:
            _check_reads(term, mark)
        by_row = [term for term in terms if "labels" in term.names]
        whole = [term for term in terms if term.reads and "labels" not in term.names]
        self.reads = set().union(*(term.reads for term in whole))
        self._total = PointFunction(model, [_total([t.logp for t in whole])]) if whole else None
        self._table = None
        if by_row:
            named = {term.variable.name: term.logp for term in by_row}
            count = pt.constant(mark.truncation)
            self._table = LabelTable(model, mark.prefix + "labels", count, named, _refuse_coupled)

        self._theirs = {}
        for variable, axes in indexed_by_component(model, mark).items() if by_row or whole else ():
            self._theirs[model.rvs_to_values[variable].name] = axes
        self._ours = {mark.prefix + name: [0] for name in own_variables(family) & {*mark.free}}
        self._names = [term.variable.name for term in terms]
        self._each = PointFunction(model, [term.logp.sum() for term in terms], once=True)

    def target(self, point: Point) -> Target:
        """What the model says of the mixture, given its other variables at `point`."""
        outcomes = partial(self._table.log_odds, point) if self._table else None
        log_total = partial(self._log_total, point) if self._total else None
        return Target(outcomes, log_total, self.reads)

    def _log_total(self, point: Point, values: Values) -> float:
        assert self._total is not None
        prefix = self.mark.prefix
        total = float(self._total({**point, **{prefix + k: v for k, v in values.items()}})[0])
        return -math.inf if math.isnan(total) else total

    def follow(self, point: Point, sources: np.ndarray) -> dict[str, np.ndarray]:
        """The user's variables, with each slot's values taken from the slot in `sources`."""
        return _take(point, self._theirs, sources)

    def _renumbered(self, point: Point, rng: np.random.Generator) -> dict[str, np.ndarray]:
        sources, name = rng.permutation(self.mark.truncation), self.mark.prefix + "labels"
        moved = _take(point, self._theirs | self._ours, sources)
        return {**point, **moved, name: np.argsort(sources)[point[name]]}

    def verify(self, before: Point, after: Point, sources: np.ndarray, rng: Any) -> None:
        """Test, on a draw that went from `before` to `after`, what the moves take for granted."""
        if self._table:
            self._table.verify(before, sources[after[self.mark.prefix + "labels"]])
        if self._total and rng.random() < _RENUMBERED:
            other = self._renumbered(after, rng)
            if not _alike(self._log_total(after, {}), self._log_total(other, {})):
                self._compare(after, other)

    def probe(self, point: Point) -> None:
        """Refuse before sampling, if the same shows near `point`, which holds a draw."""
        for name, axes in self._theirs.items():
            if any(point[name].shape[axis] != self.mark.truncation for axis in axes):
                refuse(
                    f"the transform of '{name}' ties the components together",
                    "Give each component an independent value, such as a Normal, and constrain "
                    "those in a Deterministic.",
                )
        rng = np.random.default_rng(0)  # so that one model is always accepted or always refused
        ours = {name: point[name] for name in (self.mark.prefix + n for n in self.mark.free)}
        if self._table:
            self._table.probe(point)
        for reach in np.linspace(0, 1, _PROBES):
            near = jittered(point, reach, rng) | ours
            self._compare(near, self._renumbered(near, rng))

    def _compare(self, point: Point, renumbered: Point) -> None:
        with np.errstate(all="ignore"):
            pairs = zip(self._names, self._each(point), self._each(renumbered), strict=True)
        for name, one, other in pairs:
            if not _alike(one, other):
                refuse(
                    f"the density of '{name}' changes when the components are renumbered",
                    f'Give every variable that has a value for each component dims="'
                    f'{self.mark.prefix}component", and treat all components alike. {BY_HAND}',
                )


def _total(logps: Sequence[Any]) -> Any:
    return pt.add(pt.constant(0.0, dtype="float64"), *(logp.sum() for logp in logps))


def _alike(one: Any, other: Any) -> bool:
    """But for the order of a sum, in single precision at worst."""
    both_nan = math.isnan(one) and math.isnan(other)
    return both_nan or math.isclose(one, other, rel_tol=1e-5, abs_tol=1e-5)


def _take(point: Point, axes: dict[str, list[int]], sources: np.ndarray) -> dict[str, np.ndarray]:
    moved = {name: point[name] for name in axes}
    for name, own in axes.items():
        for axis in own:
            moved[name] = moved[name].take(sources, axis)
    return moved


def _check_reads(term: Term, mark: Mark) -> None:
    """Refuse a term that reads what the moves integrate out or put in an order of their own."""
    family, subject = mark.mixture.family, f"'{term.variable.name}' depends on"
    parts = part_dims(family).keys()
    if term.reads & {"sticks", "log_masses", "real_sizes"}:
        refuse(f"{subject} the weights", f"Write it in 'sizes', which are rows. {BY_HAND}")
    if "cells" in term.reads:
        refuse(f"{subject} 'cells'", "Make the true values a variable, and pass that as the data.")
    if learned := term.reads - {"labels", "means", *parts}:
        refuse(
            f"{subject} '{mark.prefix}{min(learned)}', a default hyperparameter",
            "Make that a variable of your own, and pass it in partition= or prior=.",
        )
    if family.rotated and (part := term.names & parts):
        refuse(
            f"{subject} '{mark.prefix}{min(part)}', whose axes have no order",
            "Write it in 'covariances'.",
        )
    if "labels" in term.names and term.reads != {"labels"}:
        refuse(f"{subject} both the labels and the components", BY_HAND)


def _refuse_coupled(term: str) -> NoReturn:
    refuse(
        f"an element of the log density of '{term}' depends on more than one label",
        "If it is a sum over rows, leave the sum out; if it counts them, write it in 'sizes'. "
        "Otherwise write the mixture in plain PyMC, which will update the labels one at a time.",
    )
