"""The 14 covariance families of Celeux and Govaert (1995), as combinations of a few parts."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import pandas as pd


class Form(IntEnum):
    """The conjugate random matrix that a family is built from."""

    SPHERE = 0  # one inverse-gamma variance
    AXES = 1  # an inverse-gamma variance for each axis
    MATRIX = 2  # an inverse-Wishart matrix


class Turn(IntEnum):
    """Who holds a uniformly distributed rotation of the form."""

    NONE = 0
    SHARED = 1
    OWN = 2


@dataclass(frozen=True)
class Family:
    """A covariance family: ``covariance = volume * rotation @ form @ rotation.T``.

    Attributes
    ----------
    name : str
        The mclust name: volume, shape and orientation are each Equal, Varying or Identity.
    form : Form
        What kind of random matrix carries the shape.
    own_form : bool
        Whether each cluster draws a form of its own; otherwise all share one.
    own_volume : bool
        Whether each cluster multiplies the shared form by a volume of its own.
    shared_volume : bool
        Whether each cluster's form is rescaled to one shared volume.
    turn : Turn
        Who holds a rotation.
    """

    name: str
    formula: str
    description: str
    form: Form
    own_form: bool = False
    own_volume: bool = False
    shared_volume: bool = False
    turn: Turn = Turn.NONE

    @property
    def diagonal(self) -> bool:
        """Whether every covariance is a diagonal matrix."""
        return self.form != Form.MATRIX and self.turn == Turn.NONE

    @property
    def one_scale(self) -> bool:
        """Whether rescaling columns one by one would break the family's constraint."""
        return self.form == Form.SPHERE or self.turn != Turn.NONE

    @property
    def own_orientation(self) -> bool:
        """Whether each cluster can turn by itself."""
        return self.turn == Turn.OWN or (self.own_form and self.form == Form.MATRIX)

    @property
    def volumes_vary(self) -> bool:
        """Whether clusters differ in volume."""
        return self.own_volume or (self.own_form and not self.shared_volume)

    @property
    def unconstrained(self) -> bool:
        """Whether each cluster may have any covariance, or any diagonal one."""
        return self.own_form and not (self.shared_volume or self.one_scale)

    @property
    def conjugate(self) -> bool:
        """Whether a cluster's own parameters integrate out in closed form."""
        return not self.shared_volume and self.turn != Turn.OWN

    def n_parameters(self, n_clusters: Any, n_columns: int) -> Any:
        """Count the free parameters of the covariances of `n_clusters` clusters (or an array)."""
        copies = {"I": 0, "E": 1, "V": n_clusters}
        sizes = (1, n_columns - 1, n_columns * (n_columns - 1) // 2)
        return sum(copies[letter] * size for letter, size in zip(self.name, sizes, strict=True))

    @property
    def parameter_formula(self) -> str:
        """`n_parameters` as text, for K clusters in d columns."""
        terms = (
            {"E": "1", "V": "K"},
            {"E": "(d−1)", "V": "K(d−1)"},
            {"E": "d(d−1)/2", "V": "Kd(d−1)/2"},
        )
        return " + ".join(t[c] for t, c in zip(terms, self.name, strict=True) if c != "I")


# fmt: off
_ALL = (
    Family("EII", "λI", "spheres of one size", Form.SPHERE),
    Family("VII", "λₖI", "spheres of any size", Form.SPHERE, own_form=True),
    Family("EEI", "λA", "identical ellipsoids along the columns", Form.AXES),
    Family("VEI", "λₖA", "ellipsoids of one shape and any size, along the columns",
           Form.AXES, own_volume=True),
    Family("EVI", "λAₖ", "ellipsoids of one size and any shape, along the columns",
           Form.AXES, own_form=True, shared_volume=True),
    Family("VVI", "λₖAₖ", "any ellipsoids along the columns", Form.AXES, own_form=True),
    Family("EEE", "λDADᵀ", "identical ellipsoids", Form.MATRIX),
    Family("VEE", "λₖDADᵀ", "ellipsoids that differ in size only", Form.MATRIX, own_volume=True),
    Family("EVE", "λDAₖDᵀ", "ellipsoids that differ in shape only",
           Form.AXES, own_form=True, shared_volume=True, turn=Turn.SHARED),
    Family("VVE", "λₖDAₖDᵀ", "any ellipsoids along shared axes",
           Form.AXES, own_form=True, turn=Turn.SHARED),
    Family("EEV", "λDₖADₖᵀ", "one ellipsoid, turned any way", Form.AXES, turn=Turn.OWN),
    Family("VEV", "λₖDₖADₖᵀ", "ellipsoids of one shape, of any size and turned any way",
           Form.AXES, own_volume=True, turn=Turn.OWN),
    Family("EVV", "λDₖAₖDₖᵀ", "any ellipsoids of one size",
           Form.MATRIX, own_form=True, shared_volume=True),
    Family("VVV", "λₖDₖAₖDₖᵀ", "any ellipsoids", Form.MATRIX, own_form=True),
)
# fmt: on

FAMILIES: dict[str, Family] = {family.name: family for family in _ALL}

families = pd.DataFrame(
    [(f.formula, f.parameter_formula, f.description) for f in _ALL],
    index=pd.Index(list(FAMILIES), name="family"),
    columns=["covariance", "parameters", "description"],
)


def find_family(name: str) -> Family:
    """Look a family up by its mclust name, in any letter case."""
    if not isinstance(name, str):
        raise TypeError(f"family must be a name such as 'VVV', not {type(name).__name__}.")
    if name.upper() not in FAMILIES:
        raise ValueError(f"Unknown family {name!r}. Choose one of {', '.join(FAMILIES)}.")
    return FAMILIES[name.upper()]
