"""Which group of a fit's ArviZ data holds which variable.

``posterior`` has the few quantities that do not depend on how components are numbered, so ArviZ can
plot and summarise all of it. ``components`` has every variable, at the draws that have them all.
If those are not all the draws, ``unthinned`` has the other variables that every draw has.
"""

import math
from collections.abc import Mapping
from functools import reduce

import numpy as np
import xarray as xr

# ArviZ would read a statistic named log_likelihood as the pointwise one, of a single observation.
LOG_LIKELIHOOD = "total_log_likelihood"
DRAW_GROUPS = ("components", "unthinned", "posterior")  # from the fewest draws to the most
_NOT_PLOTTED = {"row", "cell", "component", "stick", "axis", "data_column_2", "factor"}
_MOST_PANELS = 6  # for one variable


def variables_of(groups: Mapping[str, xr.Dataset]) -> dict[str, xr.DataArray]:
    """Every sampled variable, from the group that has most of its draws."""
    present = (groups[title] for title in DRAW_GROUPS if title in groups)
    found = {str(name): variable for group in present for name, variable in group.items()}
    found.pop(LOG_LIKELIHOOD, None)
    return found


def lay_out(
    variables: Mapping[str, xr.DataArray], groups: Mapping[str, xr.Dataset]
) -> dict[str, xr.Dataset]:
    """Put `variables`, each with the draws that it has, in place of the draws in `groups`."""
    numbers = [variable["draw"].values for variable in variables.values()]
    common, most = reduce(np.intersect1d, numbers), max(map(len, numbers))
    whole = {name: v for name, v in variables.items() if v.sizes["draw"] == most}
    plotted = {name: variable for name, variable in whole.items() if _is_plotted(variable)}
    laid = {"posterior": plotted, "components": dict(variables)}
    if len(common) < most:
        longer = {name: v for name, v in variables.items() if v.sizes["draw"] > len(common)}
        laid["components"] |= {name: v.sel(draw=common) for name, v in longer.items()}
        laid["unthinned"] = {name: v for name, v in whole.items() if name not in plotted}
    if LOG_LIKELIHOOD in groups.get("sample_stats", ()):
        plotted[LOG_LIKELIHOOD] = groups["sample_stats"][LOG_LIKELIHOOD]
    attrs = groups["posterior"].attrs
    others = {title: group for title, group in groups.items() if title not in DRAW_GROUPS}
    return {title: xr.Dataset(each, attrs=attrs) for title, each in laid.items() if each} | others


def _is_plotted(variable: xr.DataArray) -> bool:
    return not _NOT_PLOTTED & set(variable.dims) and math.prod(variable.shape[2:]) <= _MOST_PANELS
