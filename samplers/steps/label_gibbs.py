"""A PyMC step that draws all the labels of a hand-written mixture at once.

Suppose that each element e of the model's log density depends on at most one label, its owner.
Setting every label to k then gives, in one evaluation, the value t[k, e] that each element takes
when its owner is k. The labels are independent given the other variables, with

    log P(label i = k | rest) = sum of t[k, e] over the elements that i owns, plus a constant.

The supposition is tested when the step is built, and again at every draw, on the old labels and
the new. The table does not depend on the old labels, so passing that test means that the draw,
seen as an independence Metropolis proposal, has an acceptance ratio of exactly 1.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor import config
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

Point = dict[str, np.ndarray]

_UNOWNED = -1  # for an element that no label is known to change
_PROBE_POINTS = 4  # probes only fail early, since every draw is verified too
_PROBE_LABELLINGS = 8  # at each of them


class LabelGibbs(BlockedStep):
    """Draw the labels of any mixture from their exact conditional distribution.

    A draw costs K + 2 evaluations of the likelihood for K components, where PyMC's own categorical
    step spends one on every row. The other variables keep their usual steps, such as NUTS.

    Parameters
    ----------
    vars : variable or list of variables
        Free ``pm.Categorical`` or ``pm.Bernoulli`` variables of any shape. Several are updated
        in turn, each given the others.
    model : pymc.Model, optional
        By default, the model of the enclosing ``with`` block.
    rng : int or numpy.random.Generator, optional
        ``pm.sample`` replaces it with a generator for each chain.

    Raises
    ------
    TypeError
        If a variable is not a free Categorical or Bernoulli variable.
    ValueError
        If a variable's labels are not independent given everything else, as in a Markov chain or
        under a Potential on their counts. A coupling that acts only at some parameter values
        raises during sampling, when the chain meets it.

    Notes
    -----
    A label may govern several observations (``means[z[group]]``), in any order. A likelihood
    written as a Potential must keep one element per row, not their sum.

    Examples
    --------
    >>> with pm.Model():
    ...     weights = pm.Dirichlet("weights", np.ones(3))
    ...     means = pm.Normal("means", [-1, 0, 1], 5)
    ...     z = pm.Categorical("z", weights, shape=len(x))
    ...     pm.StudentT("x", nu=4, mu=means[z], observed=x)
    ...     idata = pm.sample(step=px.LabelGibbs([z]))
    """

    name = "label_gibbs"

    def __init__(
        self,
        vars: TensorVariable | Sequence[TensorVariable],
        *,
        model: pm.Model | None = None,
        rng: Any = None,
        blocked: bool = True,
    ) -> None:
        model = pm.modelcontext(model)
        self.vars = get_value_vars_from_user_vars(vars, model)
        self.var_names = tuple(value.name for value in self.vars)
        self.rng = get_random_generator(rng)
        self._conditionals = [_Conditional(value, model) for value in self.vars]
        start = model.initial_point(random_seed=0)
        for conditional in self._conditionals:
            conditional.probe(start)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Return the point with new labels."""
        for conditional in self._conditionals:
            point = point | {conditional.name: conditional.draw(point, self.rng)}
        return point, [{}]


class _Conditional:
    """The distribution of one variable's labels given all other variables."""

    def __init__(self, value: TensorVariable, model: pm.Model) -> None:
        self.name = str(value.name)
        n_components = model.replace_rvs_by_values([_count_components(model.values_to_rvs[value])])
        factors = model.basic_RVs + model.potentials
        terms = {
            factor.name: term.ravel()
            for factor, term in zip(factors, model.logp(factors, sum=False), strict=True)
            if value in ancestors([term])
        }
        self._term_names = list(terms)
        self._function = model.compile_fn(
            [*n_components, *terms.values()], inputs=model.value_vars, on_unused_input="ignore"
        )
        self._tolerance = 1000 * np.finfo(config.floatX).eps  # for the order of a long sum
        self._owners = np.empty(0, dtype=int)

    def draw(self, point: Point, rng: np.random.Generator) -> np.ndarray:
        """Draw new labels, in the shape and type of the point's."""
        old = point[self.name]
        table = self._tabulate(point)
        self._assign_owners(point, table)
        owned = self._owners != _UNOWNED
        owners = self._owners[owned]
        log_odds = np.array([np.bincount(owners, row[owned], old.size) for row in table])
        peak = log_odds.max(axis=0)
        if not (np.isfinite(peak).all() and np.isfinite(table.max(axis=0)).all()):
            raise ValueError(
                f"A label of '{self.name}' has no possible value, or a log density of NaN under "
                "some component. Check the model with model.debug()."
            )
        cumulative = np.exp(log_odds - peak).cumsum(axis=0)
        new = (cumulative <= rng.random(old.size) * cumulative[-1]).sum(axis=0)
        self._verify(point, table, old.ravel())
        self._verify(point, table, new)
        return new.astype(old.dtype).reshape(old.shape)

    def probe(self, start: Point) -> None:
        """Look for coupled labels before sampling, at points scattered around `start`."""
        rng = np.random.default_rng(0)  # so that one model is always accepted or always refused
        n_labels = start[self.name].size
        possible = np.isfinite(self._tabulate(start))
        # Components are often identical at the start, which hides what depends on the labels.
        for reach in np.linspace(0, 1, _PROBE_POINTS):
            point = {
                name: np.asarray(x + reach * rng.uniform(-1, 1, x.shape), x.dtype)
                if x.dtype.kind == "f"
                else x
                for name, x in start.items()
            }
            table = self._tabulate(point)
            if not np.array_equal(np.isfinite(table), possible):
                continue  # one invalid parameter voids a whole term, which looks like coupling
            self._assign_owners(point, table)
            for shares in rng.dirichlet(np.ones(len(table)), _PROBE_LABELLINGS):
                self._verify(point, table, rng.choice(len(table), n_labels, p=shares))

        # A summary of the labels that never moved may yet single out some rare labelling.
        for owners, end in zip(np.split(self._owners, self._ends), self._ends, strict=False):
            if len(table) > 1 and 0 < len(owners) < n_labels and (owners == _UNOWNED).all():
                self._refuse(end - 1)

    def _evaluate(self, point: Point, labels: np.ndarray) -> np.ndarray:
        """Give the elements of the log density that involve the labels, end to end."""
        like = point[self.name]
        labels = labels.astype(like.dtype).reshape(like.shape)
        n_components, *terms = self._function(point | {self.name: labels})
        self._n_components = int(n_components)
        self._ends = np.cumsum([len(term) for term in terms])
        return np.concatenate(terms)

    def _tabulate(self, point: Point) -> np.ndarray:
        """Give t[k, e], the elements' values when every label is k."""
        zeros = np.zeros(point[self.name].size, dtype=int)
        rows = [self._evaluate(point, zeros)]
        rows += [self._evaluate(point, zeros + k) for k in range(1, self._n_components)]
        return np.array(rows)

    def _assign_owners(self, point: Point, table: np.ndarray) -> None:
        """Find the owner of each element that is seen to vary for the first time."""
        if len(self._owners) != table.shape[1]:
            self._owners = np.full(table.shape[1], _UNOWNED)
        for k in range(1, len(table)):
            unowned = np.flatnonzero(self._owners == _UNOWNED)
            varying = unowned[~self._same(table[k, unowned], table[0, unowned])]
            if len(varying):
                self._owners[varying] = self._find_owners(point, k, varying, table[k, varying])

    def _find_owners(
        self, point: Point, k: int, elements: np.ndarray, values_at_k: np.ndarray
    ) -> np.ndarray:
        """Read each owner's position bit by bit, by setting to k the labels that have that bit."""
        positions = np.arange(point[self.name].size)
        owners = np.zeros(len(elements), dtype=int)
        for bit in range((len(positions) - 1).bit_length()):
            values = self._evaluate(point, k * ((positions >> bit) & 1))
            owners |= self._same(values[elements], values_at_k).astype(int) << bit
        if owners.max() >= len(positions):
            self._refuse(elements[owners.argmax()])
        return owners

    def _verify(self, point: Point, table: np.ndarray, labels: np.ndarray) -> None:
        # An unowned element is the same in every row of the table, so any label serves for it.
        predicted = table[labels[self._owners], np.arange(table.shape[1])]
        agree = self._same(self._evaluate(point, labels), predicted)
        if not agree.all():
            self._refuse(agree.argmin())

    def _same(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        equal = a == b
        if equal.all():
            return equal
        return np.isclose(a, b, self._tolerance, self._tolerance, equal_nan=True)

    def _refuse(self, element: Any) -> NoReturn:
        term = self._term_names[np.searchsorted(self._ends, element, "right")]
        raise ValueError(
            f"LabelGibbs cannot draw '{self.name}' exactly: an element of the log density of "
            f"'{term}' depends on more than one label, so the labels are not independent given "
            "the other variables. If it is a sum over rows, leave the sum out. Otherwise drop "
            "step=, and PyMC will update the labels one at a time."
        )


def _count_components(labels: TensorVariable) -> TensorVariable:
    op = labels.owner.op
    if isinstance(op, pm.Categorical):
        return op.dist_params(labels.owner)[0].shape[-1]
    if isinstance(op, pm.Bernoulli):
        return pm.math.constant(2)
    raise TypeError(
        f"LabelGibbs needs Categorical or Bernoulli variables, and '{labels.name}' is neither. "
        "Leave it out, and PyMC will choose a step for it."
    )
