"""How a family's parts make covariances. The same formulas serve NumPy and PyTensor."""

from typing import Any

import numpy as np

from parsimix.models.components.families import Family, Form, Turn


def axis_dims(family: Family) -> tuple[str, ...]:
    """The dimension along which the family's form has separate variances, if any."""
    if family.form == Form.SPHERE:
        return ()
    return ("data_column",) if family.turn == Turn.NONE else ("axis",)


def part_dims(family: Family) -> dict[str, tuple[str, ...]]:
    """The family's random parts and their dimensions; plural names are each cluster's own."""
    form = axis_dims(family) + ("data_column_2",) * (family.form == Form.MATRIX)
    parts = {form_name(family): ("component",) * family.own_form + form}
    if family.own_volume:
        parts["volumes"] = ("component",)
    if family.shared_volume:
        parts["volume"] = ()
    if family.turn == Turn.SHARED:
        parts["rotation"] = ("data_column", "axis")
    if family.turn == Turn.OWN:
        parts["rotations"] = ("component", "data_column", "axis")
    return parts


def form_name(family: Family) -> str:
    """A form that is the whole covariance goes by that name, so that it is stored once."""
    if not family.own_form:
        return "form"
    if not family.unconstrained:
        return "forms"
    return "variances" if family.diagonal else "covariances"


def assemble(xp: Any, family: Family, parts: dict[str, Any], slots: int, d: int) -> Any:
    """Covariances (..., slots, d, d), or variances (..., slots, d) if the family is diagonal.

    `xp` is ``numpy`` or ``pytensor.tensor``.
    """
    form = parts[form_name(family)]
    if family.form == Form.SPHERE:
        form = form[..., None] * np.ones(d)
    axes = (-2, -1) if family.form == Form.MATRIX else (-1,)
    if not family.own_form:
        volumes = parts.get("volumes", np.ones(slots))
        form = xp.expand_dims(form, -len(axes) - 1) * xp.expand_dims(volumes, axes)
    if family.shared_volume:
        pivots = form
        if family.form == Form.MATRIX:
            pivots = xp.diagonal(xp.linalg.cholesky(form), axis1=-2, axis2=-1) ** 2
        factor = parts["volume"][..., None] / xp.exp(xp.log(pivots).mean(axis=-1))
        form = form * xp.expand_dims(factor, axes)
    if family.turn == Turn.NONE:
        return form
    rotations = (
        parts["rotations"] if family.turn == Turn.OWN else parts["rotation"][..., None, :, :]
    )
    factors = rotations * xp.sqrt(form)[..., None, :]
    return factors @ factors.mT
