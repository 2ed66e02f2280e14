"""A PyMC step that draws all the labels of a hand-written mixture at once."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from parsimix.samplers.steps.label_table import LabelTable

Point = dict[str, np.ndarray]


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
        self._tables = [_table_of(model, value) for value in self.vars]
        start = model.initial_point(random_seed=0)
        for table in self._tables:
            table.probe(start)

    def step(self, point: Point) -> tuple[Point, list[dict[str, Any]]]:
        """Return the point with new labels."""
        for table in self._tables:
            old, log_odds = point[table.name], table.log_odds(point)
            cumulative = np.exp(log_odds - log_odds.max(axis=1, keepdims=True)).cumsum(axis=1)
            new = (cumulative <= self.rng.random((old.size, 1)) * cumulative[:, -1:]).sum(axis=1)
            table.verify(point, new)
            point = point | {table.name: new.astype(old.dtype).reshape(old.shape)}
        return point, [{}]


def _table_of(model: pm.Model, value: TensorVariable) -> LabelTable:
    (count,) = model.replace_rvs_by_values([_count_components(model.values_to_rvs[value])])
    factors = model.basic_RVs + model.potentials
    terms = zip(factors, model.logp(factors, sum=False), strict=True)
    named = {factor.name: term for factor, term in terms if value in ancestors([term])}
    return LabelTable(model, str(value.name), count, named, partial(_refuse, str(value.name)))


def _refuse(labels: str, term: str) -> NoReturn:
    raise ValueError(
        f"LabelGibbs cannot draw '{labels}' exactly: an element of the log density of "
        f"'{term}' depends on more than one label, so the labels are not independent given "
        "the other variables. If it is a sum over rows, leave the sum out. Otherwise drop "
        "step=, and PyMC will update the labels one at a time."
    )


def _count_components(labels: TensorVariable) -> TensorVariable:
    op = labels.owner.op
    if hasattr(labels.tag, "parsimix_mark"):
        raise TypeError(
            f"'{labels.name}' belongs to px.mixture_model, which has a step of its own. Drop "
            "step=, or write the mixture in plain PyMC."
        )
    if isinstance(op, pm.Categorical):
        return op.dist_params(labels.owner)[0].shape[-1]
    if isinstance(op, pm.Bernoulli):
        return pm.math.constant(2)
    raise TypeError(
        f"LabelGibbs needs Categorical or Bernoulli variables, and '{labels.name}' is neither. "
        "Leave it out, and PyMC will choose a step for it."
    )
