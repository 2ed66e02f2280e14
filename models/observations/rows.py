"""The distributions of rows: labels, latent cells and the observed table.

The joint density is the usual one, but it is shared out so that the observed variable's term is
each row's density with its label summed out. That is the term which ``pm.compute_log_likelihood``
reads, and the only one that gives a sound LOO. The last latent variable carries the remainder:

    log p(complete rows | labels) - log p(recorded rows)
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from parsimix.models.components.discrete import Trees
from parsimix.models.components.distributions import draw_factored, draw_rows, log_density
from parsimix.models.components.stack import Stack
from parsimix.models.partitions.distributions import Labelling
from parsimix.numerics.records import Records
from parsimix.tables.table import Table

_AXES = {
    **{"weights": "s", "means": "s,d", "sds": "s,d", "factors": "s,d,d"},
    **{"noise": "d", "loadings": "t,d,q", "rates": "s,l", "dispersion": "u"},
}


class Components(NamedTuple):
    """A mixture's tensors, by the names in `_AXES`, with what is fixed about its rows.

    A covariance is given by its Cholesky factor, its `sds`, or noise and loadings.
    """

    tensors: dict[str, Any]
    trees: Trees | None = None
    errors: np.ndarray | None = None  # as in `Records`
    sides: np.ndarray | None = None

    @property
    def signature(self) -> str:
        return ",".join(f"({_AXES[name]})" for name in self.tensors)

    def given(self, inputs: Sequence[Any]) -> Components:
        """With the first of a distribution's own `inputs` in place of the tensors."""
        return self._replace(tensors=dict(zip(self.tensors, inputs, strict=False)))

    @property
    def factors(self) -> Any:
        return self.tensors.get("sds", self.tensors.get("factors"))

    def draw(self, labels: Any) -> Any:
        """True values, and then the codes of any discrete columns."""
        own, parts = self.tensors, []
        if "loadings" in own:
            loadings = own["loadings"][labels % own["loadings"].shape[0]]
            parts = [draw_factored(own["means"][labels], pt.sqrt(own["noise"]), loadings)]
        elif "means" in own:
            parts = [draw_rows(own["means"][labels], self.factors[labels])]
        if self.trees:
            parts.append(_draw_codes(self.trees, own["rates"][labels], own.get("dispersion")))
        return pt.concatenate(parts, axis=1) if self.trees else parts[0]

    def log_marginal(self, recorded: Any) -> Any:
        """Each row's density, with its label and its NaN cells integrated out."""
        return _RowDensities(self, False)(recorded, *self.tensors.values())

    def log_given(self, labels: Any, complete: Any) -> Any:
        """Each row's density in its own component. Only a plain Gaussian's has a gradient."""
        if self.trees or "loadings" in self.tensors:
            return _RowDensities(self, True)(complete, *self.tensors.values(), labels)
        return log_density(complete - self.tensors["means"][labels], self.factors, labels)

    def remainder(self, labels: Any, complete: Any, recorded: Any) -> Any:
        return (self.log_given(labels, complete) - self.log_marginal(recorded)).sum()


def _draw_codes(trees: Trees, rates: Any, dispersion: Any) -> Any:
    """All levels are drawn by one sum, since a graph for each column would be slow to compile."""
    first, widths = trees.first_rate[:-1], np.diff(trees.first_rate)
    column = np.arange(len(first)).repeat(widths)
    shares = rates * np.isin(column, trees.counts, invert=True)
    below = shares.cumsum(axis=1)
    below -= (below - shares)[:, first[column]]
    passed = below <= pm.Uniform.dist(shape=(rates.shape[0], len(first)))[:, column]
    passed = passed.astype("float64").cumsum(axis=1)[:, trees.first_rate[1:] - 1]
    codes = pt.minimum(pt.concatenate([passed[:, :1], pt.diff(passed, axis=1)], axis=1), widths - 1)
    if not len(trees.counts):
        return codes
    means = pm.Gamma.dist(1 / dispersion, 1 / (dispersion * rates[:, first[trees.counts]] + 1e-200))
    return codes[:, trees.counts].set(pm.Poisson.dist(pt.minimum(means, 1e15)))


class _RowDensities(Op):
    """As a graph, this would need a matrix for every row and component."""

    def __init__(self, mixture: Components, labelled: bool) -> None:
        self.mixture, self.labelled = mixture.given([None] * len(mixture.tensors)), labelled

    def __str__(self) -> str:
        return f"RowDensities{self.labelled}"

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=tensors[0].type.shape[:1])])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        cells, *arrays = (np.asarray(each, float) for each in inputs)
        own, trees, errors, sides = self.mixture.given(arrays)
        if "sds" in own:
            own["variances"] = own["sds"] ** 2
        if "factors" in own:
            own["covariances"] = own["factors"] @ own["factors"].mT
        stack = Stack.of_draw(own, trees)
        values, codes = np.split(cells, [stack.gaussians.means.shape[1]], axis=1)
        if self.labelled:
            outputs[0][0] = stack.log_given(Records(values, codes), inputs[-1])
        else:
            rows, one_group = Records(values, codes, errors, sides), np.zeros(len(arrays[0]), int)
            outputs[0][0] = stack.log_sums(rows, own["weights"], one_group)[0]


def labels(
    name: str, prior: Labelling, mixture: Components, recorded: Any, last: bool, **kwargs: Any
) -> Any:
    """Each row's slot. It is the `last` latent variable if all cells are exact and observed."""
    dtype = kwargs["dtype"]

    def logp(value: Any, parameter: Any, recorded: Any, *tensors: Any) -> Any:
        rest = mixture.given(tensors).remainder(value, recorded, recorded) if last else 0.0
        return prior.logp(value, parameter) + rest

    def draw(parameter: Any, recorded: Any, *rest: Any) -> Any:
        return prior.draw(parameter, recorded.shape[0]).astype(dtype)

    def start(rv: Any, size: Any, parameter: Any, recorded: Any, *rest: Any) -> Any:
        return prior.start(parameter, recorded.shape[0]).astype(dtype)

    return pm.CustomDist(
        name,
        prior.parameter,
        recorded,
        *mixture.tensors.values(),
        dist=draw,
        logp=logp,
        support_point=start,
        signature=f"(s),(n,w),{mixture.signature}->(n)",
        class_name="Labels",
        **kwargs,
    )


class Cells(NamedTuple):
    """The cells whose values are latent, row by row."""

    positions: Any  # in the flattened `values` of the table
    lower: Any
    upper: Any
    start: Any  # a value between


def find_cells(table: Table) -> Cells:
    """If all are exact, the first cell stands in, since PyMC cannot store an empty variable."""
    lower, upper = (bound.ravel() for bound in table.closed_bounds() or (table.values,) * 2)
    positions = np.flatnonzero(lower < upper) if (lower < upper).any() else np.zeros(1, np.int64)
    return Cells(positions, lower[positions], upper[positions], table.filled.ravel()[positions])


def latent_cells(
    name: str, labels: Any, mixture: Components, recorded: Any, cells: Cells, **kwargs: Any
) -> Any:
    """The true values of the `cells`."""

    def logp(value: Any, labels: Any, recorded: Any, *rest: Any) -> Any:
        cells, places = Cells(*rest[:4]), widened(rest[0], recorded)
        complete = recorded.ravel()[places].set(value).reshape(recorded.shape)
        within = ((value >= cells.lower) & (value <= cells.upper)).all()
        total = mixture.given(rest[4:]).remainder(labels, complete, recorded)
        if mixture.errors is not None:  # `start` is what was measured
            sds = pt.as_tensor(np.nan_to_num(mixture.errors)).ravel()[cells.positions]
            terms = pm.logp(pm.Normal.dist(value, sds + pt.eq(sds, 0)), cells.start)
            total += (terms * (sds > 0)).sum()
        return pt.switch(within, total, -np.inf)

    def widened(positions: Any, recorded: Any) -> Any:
        m = len(mixture.trees.columns) if mixture.trees else 0
        return positions + m * (positions // (recorded.shape[1] - m)) if m else positions

    def draw(labels: Any, recorded: Any, *rest: Any) -> Any:
        return mixture.given(rest[4:]).draw(labels).ravel()[widened(rest[0], recorded)]

    return pm.CustomDist(
        name,
        labels,
        recorded,
        *cells,
        *mixture.tensors.values(),
        dist=draw,
        logp=logp,
        support_point=lambda rv, size, labels, recorded, *rest: Cells(*rest[:4]).start,
        signature=f"(n),(n,w),(c),(c),(c),(c),{mixture.signature}->(c)",
        class_name="LatentCells",
        **kwargs,
    )


def observed_rows(name: str, labels: Any, mixture: Components, recorded: Any, **kwargs: Any) -> Any:
    """The table, NaN where missing. New draws of it are complete, and follow the labels."""

    def draw(labels: Any, *tensors: Any) -> Any:
        rows = mixture.given(tensors).draw(labels)
        if mixture.errors is None:
            return rows
        sds = np.nan_to_num(mixture.errors)
        return rows[:, : sds.shape[1]].inc(sds * pm.Normal.dist(shape=sds.shape))

    return pm.CustomDist(
        name,
        labels,
        *mixture.tensors.values(),
        dist=draw,
        logp=lambda value, labels, *tensors: mixture.given(tensors).log_marginal(value),
        support_point=lambda rv, size, *parameters: pt.zeros_like(rv),
        signature=f"(n),{mixture.signature}->(n,{'w' if mixture.trees else 'd'})",
        class_name="MixtureRows",
        observed=recorded,  # a tensor, or PyMC would impute its NaNs in a way of its own
        **kwargs,
    )
