"""A partition prior's variables in PyMC: the clusters' sizes and masses, and the labels."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy.special import gammaln

from parsimix.models.partitions.prior import PartitionPrior

# These call Python by design, so PyTensor's remark on that tells users nothing.
warnings.filterwarnings(
    "ignore",
    "Numba will use object mode to run (_OfPartition|ClusterSizes|_MixtureDensity|LatentCells)",
)


def log_gamma(name: str, shapes: Any, **kwargs: Any) -> Any:
    """Logarithms of unit-rate gamma variables, which stay finite however small the shape."""

    def draw(shapes: Any, size: Any) -> Any:
        boosted = pm.Gamma.dist(shapes + 1, 1, size=size)
        return pt.log(boosted) - pm.Exponential.dist(1, size=size) / shapes

    return pm.CustomDist(
        name,
        shapes,
        dist=draw,
        logp=lambda value, shapes: shapes * value - pt.exp(value) - pt.gammaln(shapes),
        support_point=lambda rv, size, shapes: pt.zeros(size),
        class_name="LogGamma",
        **kwargs,
    )


class _OfPartition(Op):
    """Calls ``function(partition, sizes)`` in Python, with numbers for the prior's variables."""

    def __init__(self, function: Callable[..., Any], partition: PartitionPrior, ndim: int) -> None:
        self.function, self.ndim, self.names = function, ndim, list(partition.variables)
        self.partition = partition.given(**dict.fromkeys(self.names))

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(value) for value in inputs]
        shape = tensors[0].type.shape[: self.ndim]
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=shape)])

    def given(self, values: Any) -> PartitionPrior:
        return self.partition.given(
            **{name: np.asarray(value)[()] for name, value in zip(self.names, values, strict=True)}
        )

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.asarray(self.function(self.given(inputs[1:]), inputs[0]), "float64")


def log_orders(sizes: Any, gammaln: Any = gammaln) -> Any:
    """Log of the number of ways to label rows so that slots have these sizes."""
    return gammaln(sizes.sum() + 1) - gammaln(sizes + 1).sum()


def log_sizes(partition: PartitionPrior, sizes: np.ndarray) -> float:
    """Log probability of the size of each slot, if clusters take slots at random."""
    occupied = sizes[sizes > 0]
    try:
        partition.check()
    except ValueError:
        return -np.inf
    if not len(occupied) or (sizes < 0).any():
        return -np.inf
    placings = gammaln(len(sizes) + 1) - gammaln(len(sizes) - len(occupied) + 1)
    return partition.log_probability(occupied) + log_orders(sizes) - placings


def cluster_sizes(name: str, partition: PartitionPrior, n: Any, slots: int, **kwargs: Any) -> Any:
    """Sizes of the clusters in random slots, and zeros in the others; each plus U(0, 1).

    Without the fraction, PyMC's convergence check would divide by the variance of a constant.
    """
    density = _OfPartition(log_sizes, partition, 0)

    def draw(start: Any, *values: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        sizes = density.given(values).draw_sizes(int(start[0]), slots, rng)
        return rng.permutation(sizes) + rng.random(slots)

    def logp(value: Any, start: Any, *values: Any) -> Any:
        sizes = pt.floor(value).astype("int64")
        return pt.switch(pt.eq(sizes.sum(), pt.floor(start[0])), density(sizes, *values), -np.inf)

    values = list(partition.variables.values())
    cores = [",".join(f"v{i}_{j}" for j in range(value.ndim)) for i, value in enumerate(values)]
    return pm.CustomDist(
        name,
        n * np.eye(slots)[0] + 0.5,
        *values,
        random=draw,
        logp=logp,
        support_point=lambda rv, size, start, *values: start,
        signature=",".join(f"({core})" for core in ["s", *cores]) + "->(s)",
        class_name="ClusterSizes",
        **kwargs,
    )


def weight_shapes(partition: PartitionPrior, sizes: Any) -> Any:
    """`PartitionPrior.weight_shapes` as a tensor."""
    op = _OfPartition(type(partition).weight_shapes, partition, 1)
    return op(sizes, *partition.variables.values())


def count_labels(labels: Any, slots: Any) -> Any:
    """Rows in each slot."""
    return pt.zeros(slots, "int64")[labels].inc(1)


class Labelling(NamedTuple):
    """The prior of n labels, given `parameter`, which has an entry for each slot."""

    parameter: Any
    draw: Callable[[Any, Any], Any]  # from it and n
    logp: Callable[[Any, Any], Any]  # from the labels and it
    start: Callable[[Any, Any], Any]


def independent_labels(weights: Any) -> Labelling:
    """Each label is drawn from the weights."""
    return Labelling(
        weights,
        lambda weights, n: pm.Categorical.dist(weights, shape=n),
        lambda value, weights: pm.logp(pm.Categorical.dist(weights), value).sum(),
        lambda weights, n: pt.full((n,), weights.argmax()),
    )


def shuffled_labels(sizes: Any) -> Labelling:
    """The labels come in a uniformly random order, with `sizes` rows in each slot."""

    def in_order(sizes: Any, rows: Any) -> Any:
        return (rows[:, None] >= sizes.cumsum()).sum(axis=1)

    def logp(value: Any, sizes: Any) -> Any:
        matches = pt.eq(count_labels(value, sizes.shape[0]), sizes).all()
        return pt.switch(matches, -log_orders(sizes, pt.gammaln), -np.inf)

    return Labelling(
        sizes,
        lambda sizes, n: in_order(sizes, pt.argsort(pm.Uniform.dist(shape=n))),
        logp,
        lambda sizes, n: in_order(sizes, pt.arange(n)),
    )
