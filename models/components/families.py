"""The 14 covariance families of Celeux and Govaert (1995), as combinations of a few parts."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Family:
    """A covariance family: ``covariance = volume * rotation @ matrix @ rotation.T``.

    The matrix is diagonal, with an inverse-gamma variance for each axis, and all clusters share it.
    There is no volume or rotation. Each trait changes one of those things.

    Attributes
    ----------
    name : str
        The mclust name: volume, shape and orientation are each Equal, Varying or Identity.
    spherical, full : bool
        The matrix has one variance for all axes, or is an inverse Wishart.
    own_matrix : bool
        Each cluster draws a matrix of its own.
    own_volume, shared_volume : bool
        Each cluster multiplies the shared matrix by a volume, or rescales its own to a shared one.
    own_rotation, shared_rotation : bool
        There is a uniformly distributed rotation for each cluster, or one for all.
    """

    name: str
    formula: str
    description: str
    spherical: bool = False
    full: bool = False
    own_matrix: bool = False
    own_volume: bool = False
    shared_volume: bool = False
    own_rotation: bool = False
    shared_rotation: bool = False

    # Those of a `LowRankFamily`
    low_rank = False
    own_loadings = False
    rank = 0

    @property
    def rotated(self) -> bool:
        return self.own_rotation or self.shared_rotation

    @property
    def diagonal(self) -> bool:
        """Whether every covariance is a diagonal matrix, but for any loadings."""
        return not (self.full or self.rotated)

    @property
    def one_scale(self) -> bool:
        """Whether rescaling columns one by one would break the family's constraint."""
        return self.spherical or self.rotated

    @property
    def own_orientation(self) -> bool:
        """Whether each cluster can point its own way."""
        return self.own_rotation or (self.own_matrix and self.full)

    @property
    def volumes_vary(self) -> bool:
        """Whether clusters differ in volume."""
        return self.own_volume or (self.own_matrix and not self.shared_volume)

    @property
    def unconstrained(self) -> bool:
        """Whether each cluster may have any covariance, or any diagonal one."""
        return self.own_matrix and not (self.shared_volume or self.one_scale)

    @property
    def conjugate(self) -> bool:
        """Whether a cluster's own parameters integrate out in closed form."""
        return not self.shared_volume and not self.own_rotation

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


@dataclass(frozen=True)
class LowRankFamily(Family):
    """Covariances ``loadings @ loadings.T`` plus a diagonal noise that all clusters share."""

    own_loadings: bool = False
    rank: int = 0  # until a table gives it one

    low_rank = True

    def n_parameters(self, n_clusters: Any, n_columns: int) -> Any:
        each = n_columns * self.rank - self.rank * (self.rank - 1) // 2
        return n_columns + each * (n_clusters if self.own_loadings else 1)


LOW_RANK = {
    "LRE": LowRankFamily("LRE", "LLᵀ + Ψ", "a few factors that all clusters share"),
    "LRV": LowRankFamily("LRV", "LₖLₖᵀ + Ψ", "a few factors for each cluster", own_loadings=True),
}

# fmt: off
_ALL = (
    Family("EII", "λI", "spheres of one size", spherical=True),
    Family("VII", "λₖI", "spheres of any size", spherical=True, own_matrix=True),
    Family("EEI", "λA", "identical ellipsoids along the columns"),
    Family("VEI", "λₖA", "ellipsoids of one shape and any size, along the columns",
           own_volume=True),
    Family("EVI", "λAₖ", "ellipsoids of one size and any shape, along the columns",
           own_matrix=True, shared_volume=True),
    Family("VVI", "λₖAₖ", "any ellipsoids along the columns", own_matrix=True),
    Family("EEE", "λDADᵀ", "identical ellipsoids", full=True),
    Family("VEE", "λₖDADᵀ", "ellipsoids that differ in size only", full=True, own_volume=True),
    Family("EVE", "λDAₖDᵀ", "ellipsoids that differ in shape only",
           own_matrix=True, shared_volume=True, shared_rotation=True),
    Family("VVE", "λₖDAₖDᵀ", "any ellipsoids along shared axes",
           own_matrix=True, shared_rotation=True),
    Family("EEV", "λDₖADₖᵀ", "one ellipsoid, turned any way", own_rotation=True),
    Family("VEV", "λₖDₖADₖᵀ", "ellipsoids of one shape, of any size and turned any way",
           own_volume=True, own_rotation=True),
    Family("EVV", "λDₖAₖDₖᵀ", "any ellipsoids of one size",
           full=True, own_matrix=True, shared_volume=True),
    Family("VVV", "λₖDₖAₖDₖᵀ", "any ellipsoids", full=True, own_matrix=True),
)
# fmt: on

FAMILIES: dict[str, Family] = {family.name: family for family in _ALL}

families = pd.DataFrame(
    [(f.formula, f.parameter_formula, f.description) for f in _ALL],
    index=pd.Index(list(FAMILIES), name="family"),
    columns=["covariance", "parameters", "description"],
)


def find_family(name: str) -> Family:
    """Look a family up by its name, in any letter case."""
    if not isinstance(name, str):
        raise TypeError(f"family must be a name such as 'VVV', not {type(name).__name__}.")
    known: dict[str, Family] = {**FAMILIES, **LOW_RANK}
    if name.upper() not in known:
        raise ValueError(f"Unknown family {name!r}. Choose one of {', '.join(known)}.")
    return known[name.upper()]


def with_rank(family: Family, rank: Any, n_columns: int) -> Family:
    """Give a low-rank family this rank, unless it is None."""
    if rank is None:
        return family
    if not isinstance(family, LowRankFamily):
        raise ValueError("rank is for the families LRE and LRV, so name one of them.")
    if isinstance(rank, bool) or not isinstance(rank, Integral) or not 0 < int(rank) <= n_columns:
        raise ValueError(f"rank must be a whole number from 1 to {n_columns}; got {rank!r}.")
    return replace(family, rank=int(rank))
