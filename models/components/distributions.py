"""Components' distributions that PyMC lacks. Each adds one variable to the model in context."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters, multigammaln


def log_diagonal(triangle: Any) -> Any:
    """Log determinants of a stack of triangular matrices."""
    return pt.log(pt.diagonal(triangle, axis1=-2, axis2=-1)).sum(axis=-1)


def solve_lower(triangle: Any, matrix: Any) -> Any:
    """Solve a stack of lower-triangular systems."""
    return pt.linalg.solve_triangular(triangle, matrix, lower=True, b_ndim=2)


def bartlett(dofs: Any, shape: tuple[int, ...]) -> Any:
    """Lower triangles of normals, whose diagonals are chi variables with these `dofs`."""
    d, diagonal = shape[-1], pt.sqrt(pm.ChiSquared.dist(dofs, shape=shape[:-1]))
    return pm.Normal.dist(shape=shape) * np.tri(d, k=-1) + diagonal[..., None] * np.eye(d)


def inverse_wishart(name: str, dof: Any, scale: Any, shape: tuple[int, ...], **kwargs: Any) -> Any:
    """Inverse Wishart matrices of `shape` (..., d, d), for any real ``dof > d - 1``."""
    d = shape[-1]

    def draw(dof: Any, scale: Any, size: Any) -> Any:
        triangle = bartlett(dof - np.arange(d)[::-1], shape)
        factor = pt.linalg.cholesky(scale) @ solve_lower(triangle, np.eye(d))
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


def draw_rows(centers: Any, factors: Any) -> Any:
    noise = pm.Normal.dist(shape=tuple(centers.shape))
    return centers + (factors * noise if factors.ndim == 2 else (factors * noise[:, None]).sum(-1))


def log_density(gaps: Any, factors: Any, which: Any = slice(None)) -> Any:
    """Of centred rows, each under the factor that `which` numbers."""
    if factors.ndim == 2:
        return pm.logp(pm.Normal.dist(0, factors[which]), gaps).sum(axis=-1)
    roots = solve_lower(factors, pt.eye(factors.shape[-1], dtype="float64"))
    white = (roots[which] * gaps[:, None]).sum(axis=-1)
    return pm.logp(pm.Normal.dist(), white).sum(axis=-1) - log_diagonal(factors)[which]


def draw_factored(centers: Any, sds: Any, loadings: Any) -> Any:
    """Rows (m, d), given the noise's deviations (d,) and loadings (m or 1, d, rank)."""
    factors = pm.Normal.dist(shape=(centers.shape[0], 1, loadings.shape[-1]))
    return centers + sds * pm.Normal.dist(shape=tuple(centers.shape)) + (loadings * factors).sum(-1)


def factored_gaussians(name: str, centers: Any, sds: Any, loadings: Any, **kwargs: Any) -> Any:
    """Gaussian rows as in `draw_factored`. Their density follows from Woodbury's identity."""

    def logp(value: Any, centers: Any, sds: Any, loadings: Any) -> Any:
        white, loadings = (value - centers) / sds, loadings / sds[:, None]
        triangles = pt.linalg.cholesky(loadings.mT @ loadings + pt.eye(loadings.shape[-1]))
        scores = solve_lower(triangles, (loadings * white[..., None]).sum(axis=1)[..., None])
        total = pm.logp(pm.Normal.dist(), white).sum(axis=-1) + 0.5 * (scores**2).sum(axis=(1, 2))
        return (total - pt.log(sds).sum() - log_diagonal(triangles)).sum()

    return pm.CustomDist(
        name,
        centers,
        sds,
        loadings,
        dist=lambda centers, sds, loadings, size: draw_factored(centers, sds, loadings),
        logp=logp,
        support_point=lambda rv, size, centers, sds, loadings: centers,
        signature="(m,d),(d),(s,d,q)->(m,d)",
        class_name="FactoredGaussians",
        **kwargs,
    )


def gaussians(name: str, centers: Any, factors: Any, **kwargs: Any) -> Any:
    """Gaussian rows (m, d), given Cholesky factors (m, d, d) or standard deviations (m, d)."""
    return pm.CustomDist(
        name,
        centers,
        factors,
        dist=lambda centers, factors, size: draw_rows(centers, factors),
        logp=lambda value, centers, factors: log_density(value - centers, factors),
        support_point=lambda rv, size, centers, factors: centers,
        signature=f"(d),{'(d)' if factors.ndim == 2 else '(d,d)'}->(d)",
        class_name="Gaussians",
        **kwargs,
    )
