"""The distributions of rows: labels, latent cells and the observed table.

The joint density is the usual one, but it is shared out so that the observed variable's term is
each row's density with its label summed out. That is the term which ``pm.compute_log_likelihood``
reads, and the only one that gives a sound LOO. The last latent variable carries the remainder:

    log p(complete rows | labels) - log p(recorded rows)
"""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from parsimix.models.components.distributions import draw_rows, log_density
from parsimix.models.partitions.distributions import Labelling
from parsimix.numerics.stacks import Gaussians
from parsimix.tables.table import Table


class Components(NamedTuple):
    """A mixture's tensors."""

    weights: Any  # (slots,)
    means: Any  # (slots, d)
    factors: Any  # Cholesky factors (slots, d, d), or standard deviations (slots, d)

    @property
    def signature(self) -> str:
        return "(s),(s,d)," + ("(s,d)" if self.factors.ndim == 2 else "(s,d,d)")

    def draw(self, labels: Any) -> Any:
        return draw_rows(self.means[labels], self.factors[labels])

    def log_marginal(self, recorded: Any) -> Any:
        """Each row's density, with its label and its NaN cells integrated out."""
        spreads = self.factors**2 if self.factors.ndim == 2 else self.factors @ self.factors.mT
        return _MixtureDensity()(recorded, self.weights, self.means, spreads)

    def log_given(self, labels: Any, complete: Any) -> Any:
        """Each row's density in its own component."""
        return log_density(complete - self.means[labels], self.factors, labels)

    def remainder(self, labels: Any, complete: Any, recorded: Any) -> Any:
        return (self.log_given(labels, complete) - self.log_marginal(recorded)).sum()


class _MixtureDensity(Op):
    """As a graph, this would need a matrix for every row and component."""

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=tensors[0].type.shape[:1])])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        values, weights, means, spreads = (np.asarray(each, float) for each in inputs)
        one_group = np.zeros(len(weights), np.int64)
        outputs[0][0] = Gaussians(means, spreads).log_sums(values, weights, one_group)[0]


def labels(
    name: str, prior: Labelling, mixture: Components, recorded: Any, last: bool, **kwargs: Any
) -> Any:
    """Each row's slot. It is the `last` latent variable if all cells are exact and observed."""
    dtype = kwargs["dtype"]

    def logp(value: Any, parameter: Any, recorded: Any, *mixture: Any) -> Any:
        rest = Components(*mixture).remainder(value, recorded, recorded) if last else 0.0
        return prior.logp(value, parameter) + rest

    def draw(parameter: Any, recorded: Any, *rest: Any) -> Any:
        return prior.draw(parameter, recorded.shape[0]).astype(dtype)

    def start(rv: Any, size: Any, parameter: Any, recorded: Any, *rest: Any) -> Any:
        return prior.start(parameter, recorded.shape[0]).astype(dtype)

    return pm.CustomDist(
        name,
        prior.parameter,
        recorded,
        *mixture,
        dist=draw,
        logp=logp,
        support_point=start,
        signature=f"(s),(n,d),{mixture.signature}->(n)",
        class_name="Labels",
        **kwargs,
    )


class Cells(NamedTuple):
    """The cells whose values are latent, row by row."""

    positions: Any  # in the flattened table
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
        cells, mixture = Cells(*rest[:4]), Components(*rest[4:])
        complete = recorded.ravel()[cells.positions].set(value).reshape(recorded.shape)
        within = ((value >= cells.lower) & (value <= cells.upper)).all()
        return pt.switch(within, mixture.remainder(labels, complete, recorded), -np.inf)

    def draw(labels: Any, recorded: Any, *rest: Any) -> Any:
        return Components(*rest[4:-1]).draw(labels).ravel()[Cells(*rest[:4]).positions]

    return pm.CustomDist(
        name,
        labels,
        recorded,
        *cells,
        *mixture,
        dist=draw,
        logp=logp,
        support_point=lambda rv, size, labels, recorded, *rest: Cells(*rest[:4]).start,
        signature=f"(n),(n,d),(c),(c),(c),(c),{mixture.signature}->(c)",
        class_name="LatentCells",
        **kwargs,
    )


def observed_rows(name: str, labels: Any, mixture: Components, recorded: Any, **kwargs: Any) -> Any:
    """The table, NaN where missing. New draws of it are complete, and follow the labels."""
    return pm.CustomDist(
        name,
        labels,
        *mixture,
        dist=lambda labels, *rest: Components(*rest[:-1]).draw(labels),
        logp=lambda value, labels, *mixture: Components(*mixture).log_marginal(value),
        support_point=lambda rv, size, labels, weights, means, factors: means[labels],
        signature=f"(n),{mixture.signature}->(n,d)",
        class_name="MixtureRows",
        observed=recorded,  # a tensor, or PyMC would impute its NaNs in a way of its own
        **kwargs,
    )
