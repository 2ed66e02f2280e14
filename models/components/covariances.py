"""How a family's parts make covariances. The same formulas serve NumPy and PyTensor."""

from typing import Any

import numpy as np

from parsimix.models.components.families import Family


def axis_dims(family: Family) -> tuple[str, ...]:
    """The dimension along which the family's matrix has separate variances, if any."""
    if family.spherical:
        return ()
    return ("data_column",) if not family.rotated else ("axis",)


def part_dims(family: Family) -> dict[str, tuple[str, ...]]:
    """The family's random parts and their dimensions; plural names are each cluster's own."""
    if family.low_rank:
        own = ("component",) * family.own_loadings
        loadings = (*own, "data_column", "factor")
        return {"noise": ("data_column",), "strengths": (*own, "factor"), "loadings": loadings}
    matrix = axis_dims(family) + ("data_column_2",) * (family.full)
    parts = {matrix_name(family): ("component",) * family.own_matrix + matrix}
    if family.own_volume:
        parts["volumes"] = ("component",)
    if family.shared_volume:
        parts["volume"] = ()
    if family.shared_rotation:
        parts["rotation"] = ("data_column", "axis")
    if family.own_rotation:
        parts["rotations"] = ("component", "data_column", "axis")
    return parts


def own_variables(family: Family) -> set[str]:
    """The free variables that hold each cluster's own parameters."""
    return {"means", *(name for name, dims in part_dims(family).items() if "component" in dims)}


def matrix_name(family: Family) -> str:
    """Its variable. A matrix that is the whole covariance goes by that name, and is stored once."""
    if not family.own_matrix:
        return "form"
    if not family.unconstrained:
        return "forms"
    return "variances" if family.diagonal else "covariances"


def assemble(xp: Any, family: Family, parts: dict[str, Any], slots: int, d: int) -> Any:
    """Covariances (..., slots, d, d), or variances (..., slots, d) if the family is diagonal.

    `xp` is ``numpy`` or ``pytensor.tensor``.
    """
    matrix = parts[matrix_name(family)]
    if family.spherical:
        matrix = matrix[..., None] * np.ones(d)
    axes = (-2, -1) if family.full else (-1,)
    if not family.own_matrix:
        volumes = parts.get("volumes", np.ones(slots))
        matrix = xp.expand_dims(matrix, -len(axes) - 1) * xp.expand_dims(volumes, axes)
    if family.shared_volume:
        pivots = matrix
        if family.full:
            pivots = xp.diagonal(xp.linalg.cholesky(matrix), axis1=-2, axis2=-1) ** 2
        factor = parts["volume"][..., None] / xp.exp(xp.log(pivots).mean(axis=-1))
        matrix = matrix * xp.expand_dims(factor, axes)
    if not family.rotated:
        return matrix
    rotations = parts["rotations"] if family.own_rotation else parts["rotation"][..., None, :, :]
    factors = rotations * xp.sqrt(matrix)[..., None, :]
    return factors @ factors.mT
