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

    def remainder(self, labels: Any, complete: Any, recorded: Any) -> Any:
        given_labels = log_density(complete - self.means[labels], self.factors, labels)
        return (given_labels - self.log_marginal(recorded)).sum()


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
    """Each row's slot. It is the `last` latent variable if all cells are exact."""
    dtype = kwargs["dtype"]

    def logp(value: Any, parameter: Any, recorded: Any, *mixture: Any) -> Any:
        rest = Components(*mixture).remainder(value, recorded, recorded) if last else 0.0
        return prior.logp(value, parameter) + rest

    return pm.CustomDist(
        name,
        prior.parameter,
        recorded,
        *mixture,
        dist=lambda parameter, *rest: prior.draw(parameter).astype(dtype),
        logp=logp,
        support_point=lambda rv, size, parameter, *rest: prior.start(parameter).astype(dtype),
        signature=f"(s),(n,d),{mixture.signature}->(n)",
        class_name="Labels",
        **kwargs,
    )


def latent_cells(
    name: str,
    labels: Any,
    mixture: Components,
    recorded: Any,
    bounds: tuple[np.ndarray, np.ndarray],
    filled: np.ndarray,
    **kwargs: Any,
) -> Any:
    """The true values of the cells whose `bounds` differ, row by row; `filled` lies within."""
    where = np.nonzero(bounds[0] < bounds[1])
    lower, upper = (bound[where] for bound in bounds)

    def logp(value: Any, start: Any, labels: Any, recorded: Any, *mixture: Any) -> Any:
        rest = Components(*mixture).remainder(labels, recorded[where].set(value), recorded)
        return pt.switch(((value >= lower) & (value <= upper)).all(), rest, -np.inf)

    return pm.CustomDist(
        name,
        filled[where],
        labels,
        recorded,
        *mixture,
        dist=lambda start, labels, recorded, *rest: Components(*rest[:-1]).draw(labels)[where],
        logp=logp,
        support_point=lambda rv, size, start, *rest: start,
        signature=f"(c),(n),(n,d),{mixture.signature}->(c)",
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
