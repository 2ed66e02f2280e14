"""PyMC's NUTS for the other variables of a model that holds a mixture.

Plain NUTS would evaluate the whole mixture at every leapfrog. Its mass matrix would also average
over draws in which a component has no rows and draws in which it has hundreds.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.model.core import ValueGradFunction
from pymc.step_methods.compound import Competence
from pymc.step_methods.hmc.quadpotential import QuadPotentialDiag
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, explicit_graph_inputs, toposort

from parsimix.models.marks import MODELS, Mark, marks_of
from parsimix.models.partitions.distributions import count_labels
from parsimix.models.terms import indexed_by_component, log_terms, other_terms, reading, values_in
from parsimix.samplers.steps.functions import Point, PointFunction

_FIRST_WINDOW = 4  # draws; each window is twice the last, and forgets the start


class CurvaturePotential(QuadPotentialDiag):
    """A diagonal mass ``base + slope × rows``, for an element whose component holds those `rows`.

    A mean squared gradient is a mean curvature, so tuning learns both numbers from gradients.
    Elements of one group share them. The rows do not depend on what NUTS moves, so it stays exact.
    """

    def __init__(self, groups: np.ndarray, dtype: str, rng: Any = None) -> None:
        super().__init__(np.ones(len(groups)), dtype, rng)
        self.groups = groups
        self.reset()

    def reset(self) -> None:
        self.mass = np.ones((2, self.groups.max() + 1))
        self.sums = np.zeros((2, *self.mass.shape))  # of squared gradients, and of what they count
        self.window, self.seen = _FIRST_WINDOW, 0

    def set_rows(self, rows: np.ndarray) -> None:
        base, slope = self.mass[:, self.groups]
        self.rows, self.v = rows, (1 / (base + slope * rows)).astype(self.dtype)
        self.s = np.sqrt(self.v)
        self.inv_s = 1 / self.s

    def update(self, sample: np.ndarray, grad: np.ndarray, tune: bool) -> None:
        if not tune:
            return
        cell = self.groups + self.mass.shape[1] * (self.rows > 0)
        for total, each in zip(self.sums, (grad**2, np.maximum(self.rows, 1)), strict=True):
            total += np.bincount(cell, each, total.size).reshape(total.shape)
        self.seen += 1
        if self.seen == self.window:
            squares, counts = self.sums
            found = np.divide(squares, counts, out=self.mass.copy(), where=squares > 0)
            found[0] = np.where(counts[0] > 0, found[0], found[1])  # no component was ever empty
            trust = self.window / (self.window + _FIRST_WINDOW / 4)
            self.mass = found**trust * self.mass ** (1 - trust)
            self.sums, self.window, self.seen = 0 * self.sums, 2 * self.window, 0


class ConditionalNUTS(pm.NUTS):
    """NUTS on the terms that its variables enter. It keeps the name "nuts", and so its arguments.

    Where they move a mixture's data, each mean moves with the average of its rows. Otherwise the
    means would hold them back, as an intercept holds the slope of a covariate that is not centred.
    """

    def __init__(
        self,
        vars: Sequence[Any],
        *,
        model: pm.Model,
        initial_point: Point | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        vars = get_value_vars_from_user_vars(vars, model)
        point = dict(initial_point or model.initial_point())
        logp, averages = _conditional_density(model, vars)
        logp, constants = _hoist(model, logp, vars)
        for means, average, gaps in averages.values():
            constants[gaps] = means - average
        self._constants = [placeholder.name for placeholder in constants]
        self._prepare = PointFunction(model, list(constants.values()))
        self._means = {name: gaps.name for name, (_, _, gaps) in averages.items()}
        if averages:
            self._averages = PointFunction(model, [each[1] for each in averages.values()])

        given = {
            value: point[value.name] for value in values_in(model, [logp]) if value not in vars
        }
        given |= zip(constants, map(np.asarray, self._prepare(point)), strict=True)
        function = ValueGradFunction(
            [logp],
            vars,
            given,
            dtype=options.pop("dtype", None),
            model=model,
            initial_point=point,
            ravel_inputs=True,
            **(compile_kwargs or {}),
        )
        function.trust_input = True
        groups, self._slots = _layout(model, vars, point)
        if "scaling" not in options:
            options.setdefault("potential", CurvaturePotential(groups, function.dtype))
        super().__init__(
            vars, model=model, logp_dlogp_func=function, initial_point=point, **options
        )

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        models = [*MODELS, *filter(None, [pm.Model.get_context(error_if_none=False)])]
        beside_mixture = any(var in model.free_RVs and marks_of(model) for model in models)
        return pm.NUTS.competence(var, has_grad) if beside_mixture else Competence.INCOMPATIBLE

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        if isinstance(self.potential, CurvaturePotential):
            rows = np.zeros(len(self.potential.groups))
            for labels, count, positions, slots in self._slots:
                rows[positions] = np.bincount(point[labels], minlength=count)[slots]
            self.potential.set_rows(rows)
        constants = dict(zip(self._constants, map(np.asarray, self._prepare(point)), strict=True))
        # With nothing shared, PyMC takes the whole point for the step's own.
        own = {name: point[name] for name in self.var_names}
        new, stats = super().step(point | constants if self.shared else own)
        new = point | new
        if self._means:
            for (name, gaps), average in zip(self._means.items(), self._averages(new), strict=True):
                new[name] = constants[gaps] + average
        return {name: new[name] for name in point}, stats


def _conditional_density(model: pm.Model, vars: Sequence[Any]) -> tuple[Any, dict[str, Any]]:
    """The terms that `vars` enter, with carried means as their rows' average plus a placeholder.

    For each such variable of means, it also gives its value, that average and the placeholder.
    """
    averages, carried = {}, {}
    for mark in marks_of(model):
        average = _average_rows(model, mark, vars)
        if average is not None:
            means = model.rvs_to_values[model.named_vars[mark.prefix + "means"]]
            gaps = means.type(name=f"{means.name} less their rows' average")
            averages[means.name] = means, average, gaps
            carried[means] = means.type.filter_variable(gaps + average)
    terms = log_terms(model, [*model.basic_RVs, *model.potentials])
    entered = [term.sum() for term in terms if {*vars, *carried} & set(ancestors([term]))]
    logp = pt.add(0.0, *entered)
    return graph_replace(logp, carried) if carried else logp, averages


def _average_rows(model: pm.Model, mark: Mark, vars: Sequence[Any]) -> Any:
    """Of each slot, if `vars` move the mixture's data and nothing else leans on its means.

    An empty slot goes with the prior's centre.
    """
    if not mark.tensor or (data := mark.data_in(model)) is None:
        return None
    rows, labels = model.replace_rvs_by_values([data, model.named_vars[mark.prefix + "labels"]])
    if set(vars).isdisjoint(ancestors([rows])) or reading(other_terms(model, mark), ["means"]):
        return None
    sums = pt.zeros((mark.truncation, mark.mixture.shape[1]), "float64")[labels].inc(rows)
    sizes = count_labels(labels, mark.truncation)[:, None]
    center = rows.mean(axis=0) if mark.recentered else 0.0
    return pt.where(sizes > 0, sums / pt.maximum(sizes, 1), center)


def _hoist(model: pm.Model, logp: Any, vars: Sequence[Any]) -> tuple[Any, dict[Any, Any]]:
    """Replace by placeholders the results that only the other variables decide.

    Those need computing once a draw, and not at every leapfrog. Also gives each one's graph.
    """
    held = set(model.value_vars) - set(vars)
    moving = set(explicit_graph_inputs([logp])) - held
    found: dict[Any, Any] = {}
    for node in toposort([logp]):
        if not moving.isdisjoint(node.inputs):
            moving.update(node.outputs)
            for v in node.inputs:
                if v in held and v.owner and isinstance(v.type, pt.TensorType) and v not in found:
                    found[v] = v.type(name=f"held {len(found)}")
        elif not held.isdisjoint(node.inputs):
            held.update(node.outputs)
    return graph_replace(logp, found) if found else logp, {new: old for old, new in found.items()}


def _layout(model: pm.Model, vars: Sequence[Any], point: Point) -> tuple[np.ndarray, list[Any]]:
    """For NUTS's flat vector: each element's group, and where the components' variables lie.

    Each of the latter comes with its mixture's labels, the count of slots and each element's slot.
    """
    groups, slots, start = [], [], 0
    indexed = {
        v: (m, axes[0])
        for m in marks_of(model)
        for v, axes in indexed_by_component(model, m).items()
    }
    for value in vars:
        shape = point[value.name].shape
        positions = start + np.arange(point[value.name].size).reshape(shape)
        start += positions.size
        mark, axis = indexed.get(model.values_to_rvs[value], (None, 0))
        if mark:
            own = np.indices(shape)[axis].ravel() % mark.truncation
            slots.append((mark.prefix + "labels", mark.truncation, positions.ravel(), own))
            positions = np.broadcast_to(positions.take([0], axis), shape)
        groups.append(positions.ravel())
    return np.concatenate(groups), slots
