"""Bring what earlier releases saved up to today's format. docs/format.md lists the differences."""

import math
from typing import Any

import numpy as np
import xarray as xr

from parsimix.models.components.families import find_family
from parsimix.models.layout import LOG_LIKELIHOOD
from parsimix.tables.table import first_copies

Groups = dict[str, xr.Dataset]


def from_format_1(
    header: dict[str, Any], groups: Groups, data: np.ndarray
) -> tuple[dict[str, Any], Groups]:
    """Rename what ArviZ misreads. `Fit` then sorts the variables into their groups."""
    table = header["table"] | {"reach": math.inf}  # every value was modelled where it lay
    renamed = {}
    for title, group in groups.items():
        names = {"column": "data_column", "column_2": "data_column_2"}
        if title.endswith("sample_stats"):
            names["log_likelihood"] = LOG_LIKELIHOOD
        group = group.rename({old: new for old, new in names.items() if old in group.variables})
        renamed["components" if title == "thinned" else title] = group
    if "x" in renamed.get("observed_data", ()):  # PyMC's trace had placeholders in missing cells
        kept = [table["input_columns"].index(name) for name in table["columns"]]
        renamed["observed_data"]["x"].values = data[:, kept]
    return header | {"table": table, "interrupted": False}, renamed


def from_format_3(header: dict[str, Any], own: xr.Dataset) -> tuple[dict[str, Any], xr.Dataset]:
    """Those mixtures all stood alone, and had only continuous columns and no weights."""
    if "distinct_row" in own:
        own = own.assign(source_row=("modelled_row", first_copies(own["distinct_row"].values)))
    table = header["table"] | {"discrete": [], "limits": {}}
    mixture = header["mixture"] | {"embedded": False, "rank": None}
    return header | {"table": table, "mixture": mixture}, own


def from_format_2(header: dict[str, Any], n_rows: int) -> dict[str, Any]:
    """State what those fits took for granted: clusters are components, under a lower kappa."""
    table, family = header["table"], find_family(header["mixture"]["family"])
    kept = ("step", "even", "exceptions")
    roundings = [{name: entry[name] for name in kept} for entry in table["roundings"]]
    limit = max(len(table["columns"]) / 100 if family.own_orientation else 0.01, 4 / n_rows**2)
    return header | {
        "table": table | {"roundings": roundings, "transforms": {}},
        "mixture": header["mixture"] | {"merge": False, "outliers": False, "kappa_limit": limit},
    }
