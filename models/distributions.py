"""Distributions that PyMC lacks. Each function adds one variable to the model in context."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, multigammaln
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from scipy.special import gammaln

from parsimix.models.partitions.prior import PartitionPrior

# These call Python by design, so PyTensor's remark on that tells users nothing.
warnings.filterwarnings(
    "ignore", "Numba will use object mode to run (_OfPartition|ClusterSizes|_MixtureDensity)"
)


def log_diagonal(triangle: Any) -> Any:
    """Log determinants of a stack of triangular matrices."""
    return pt.log(pt.diagonal(triangle, axis1=-2, axis2=-1)).sum(axis=-1)


def solve_lower(triangle: Any, matrix: Any) -> Any:
    """Solve a stack of lower-triangular systems."""
    return pt.linalg.solve_triangular(triangle, matrix, lower=True, b_ndim=2)


def inverse_wishart(name: str, dof: Any, scale: Any, shape: tuple[int, ...], **kwargs: Any) -> Any:
    """Inverse Wishart matrices of `shape` (..., d, d), for any real ``dof > d - 1``."""
    d = shape[-1]

    def draw(dof: Any, scale: Any, size: Any) -> Any:
        diagonal = pt.sqrt(pm.ChiSquared.dist(dof - np.arange(d)[::-1], shape=shape[:-1]))
        bartlett = pm.Normal.dist(shape=shape) * np.tri(d, k=-1) + diagonal[..., None] * np.eye(d)
        factor = pt.linalg.cholesky(scale) @ solve_lower(bartlett, np.eye(d))
        return factor @ factor.mT

    def logp(value: Any, dof: Any, scale: Any) -> Any:
        factor, scale_factor = pt.linalg.cholesky(value), pt.linalg.cholesky(scale)
        total = dof * log_diagonal(scale_factor) - (dof + d + 1) * log_diagonal(factor)
        total -= 0.5 * (solve_lower(factor, scale_factor) ** 2).sum(axis=(-2, -1))
        total -= 0.5 * dof * d * np.log(2) + multigammaln(0.5 * dof, d)
        return check_parameters(total, dof > d - 1, msg="dof > d - 1")

    return pm.CustomDist(
        name,
        pt.as_tensor(dof).astype("float64"),
        scale,
        dist=draw,
        logp=logp,
        support_point=lambda rv, size, dof, scale: pt.broadcast_to(scale / dof, shape),
        signature="(),(d,d)->(d,d)",
        class_name="InverseWishart",
        shape=shape,
        **kwargs,
    )


def uniform_rotation(name: str, shape: tuple[int, ...], **kwargs: Any) -> Any:
    """Orthogonal matrices of `shape` (..., d, d); the density is 1 on the uniform measure."""
    identity = np.eye(shape[-1])

    def draw(identity: Any, size: Any) -> Any:
        rows = pm.Normal.dist(shape=shape)
        for _ in range(2):  # Gram-Schmidt, twice for accuracy
            rows = solve_lower(pt.linalg.cholesky(rows @ rows.mT), rows)
        return rows

    def logp(value: Any, identity: Any) -> Any:
        error = pt.abs(value @ value.mT - identity).max(axis=(-2, -1))
        return pt.switch(error < 1e-6, 0.0, -np.inf)

    return pm.CustomDist(
        name,
        identity,
        dist=draw,
        logp=logp,
        support_point=lambda rv, size, identity: pt.broadcast_to(identity, shape),
        signature="(d,d)->(d,d)",
        class_name="UniformRotation",
        shape=shape,
        **kwargs,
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


def _log_sizes(partition: PartitionPrior, sizes: np.ndarray) -> float:
    occupied = sizes[sizes > 0]
    try:
        partition.check()
    except ValueError:
        return -np.inf
    if not len(occupied) or (sizes < 0).any():
        return -np.inf
    labellings = gammaln(occupied.sum() + 1) - gammaln(occupied + 1).sum()
    placings = gammaln(len(sizes) + 1) - gammaln(len(sizes) - len(occupied) + 1)
    return partition.log_probability(occupied) + labellings - placings


def cluster_sizes(name: str, partition: PartitionPrior, n: int, slots: int, **kwargs: Any) -> Any:
    """Sizes of the clusters in random slots, and zeros in the others; each plus U(0, 1).

    Without the fraction, PyMC's convergence check would divide by the variance of a constant.
    """
    density = _OfPartition(_log_sizes, partition, 0)

    def draw(start: Any, *values: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        return rng.permutation(density.given(values).draw_sizes(n, slots, rng)) + rng.random(slots)

    def logp(value: Any, start: Any, *values: Any) -> Any:
        sizes = pt.floor(value).astype("int64")
        return pt.switch(pt.eq(sizes.sum(), n), density(sizes, *values), -np.inf)

    values = list(partition.variables.values())
    cores = [",".join(f"v{i}_{j}" for j in range(value.ndim)) for i, value in enumerate(values)]
    return pm.CustomDist(
        name,
        n * (np.arange(slots) == 0) + 0.5,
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
