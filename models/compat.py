"""What differs between PyMC 6 with ArviZ 1 and PyMC 5 with ArviZ 0.23."""

from importlib import import_module
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

_ARVIZ_1 = not version("arviz").startswith("0.")


def make_idata(groups: dict[str, xr.Dataset]) -> Any:
    """Gather groups into what this PyMC's ``pm.sample`` returns.

    That is an ``xarray.DataTree`` with ArviZ 1 and an ``arviz.InferenceData`` before it.
    """
    if _ARVIZ_1:
        return xr.DataTree.from_dict(groups)
    return import_module("arviz").InferenceData(**groups)


def groups_of(idata: Any) -> dict[str, xr.Dataset]:
    """Split a ``DataTree`` or an ``InferenceData`` into its groups, without copying draws."""
    if isinstance(idata, xr.DataTree):
        return {name: node.to_dataset() for name, node in idata.children.items()}
    if not hasattr(idata, "groups") or not callable(idata.groups):
        raise TypeError(f"idata must be what pm.sample returns, not {type(idata).__name__}.")
    return {name: idata[name] for name in idata.groups()}


def ess_and_rhat(values: np.ndarray) -> tuple[float, float]:
    """Compute ArviZ's bulk effective sample size and rank R-hat of a (chain, draw) array."""
    # ArviZ 1 keeps these in a package that imports without its plots.
    stats = import_module("arviz_stats" if _ARVIZ_1 else "arviz")
    return float(stats.ess(values)), float(stats.rhat(values))
