"""What differs between PyMC 6 with ArviZ 1 and PyMC 5 with ArviZ 0.23."""

from importlib.metadata import version
from typing import Any

import xarray as xr


def make_idata(groups: dict[str, xr.Dataset]) -> Any:
    """Gather groups into what this PyMC's ``pm.sample`` returns.

    That is an ``xarray.DataTree`` with ArviZ 1 and an ``arviz.InferenceData`` before it.
    """
    if version("arviz").startswith("0."):
        import arviz as az

        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)


def groups_of(idata: Any) -> dict[str, xr.Dataset]:
    """Split a ``DataTree`` or an ``InferenceData`` into its groups, without copying draws."""
    if isinstance(idata, xr.DataTree):
        return {name: node.to_dataset() for name, node in idata.children.items()}
    if not hasattr(idata, "groups") or not callable(idata.groups):
        raise TypeError(f"idata must be what pm.sample returns, not {type(idata).__name__}.")
    return {name: idata[name] for name in idata.groups()}
