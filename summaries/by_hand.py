"""A clustering from the sampled labels of a mixture that parsimix did not build."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.models.components.families import FAMILIES
from parsimix.models.mixture import BY_HAND, Described, Mixture
from parsimix.models.variables import label_dtype
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.tables.preparation import read_table


def clustering_of_labels(labels: Any, data: Any) -> Clustering:
    """The arguments are those of `Fit.from_labels`."""
    values, table = _read_labels(labels), read_table(data, resolution=0)
    if values.shape[2] != len(table.index):
        raise ValueError(
            f"labels are for {values.shape[2]:,} rows, but data has {len(table.index):,}. Pass "
            "one row of data for each label in a draw."
        )
    codes, levels = pd.factorize(values.ravel(), sort=True)
    codes = codes.astype(label_dtype(len(levels))).reshape(values.shape)
    coords = dict(zip(("chain", "draw", "row"), map(np.arange, codes.shape), strict=True))
    posterior = xr.Dataset({"labels": (tuple(coords), codes)}, coords)
    unknown = Described(BY_HAND)
    # The family is the one that constrains nothing.
    mixture = Mixture(table, FAMILIES["VVV"], unknown, unknown, False, False, False, embedded=True)
    return Clustering(mixture, {"posterior": posterior})


def _read_labels(labels: Any) -> np.ndarray:
    """As whole numbers (chain, draw, row)."""
    if isinstance(labels, xr.DataArray):
        labels = labels.unstack() if "sample" in labels.dims else labels
        labels = labels.transpose("chain", "draw", ..., missing_dims="ignore")
    if hasattr(labels, "groups") or hasattr(labels, "data_vars"):
        raise TypeError("labels must be one variable of the trace, as in idata['posterior']['z'].")
    values = np.asarray(labels)
    if values.ndim not in (2, 3) or not values.size:
        raise ValueError(
            f"labels must have shape (chain, draw, row), or (draw, row); got {values.shape}."
        )
    if values.dtype.kind not in "biu" and not (
        values.dtype.kind == "f" and (values % 1 == 0).all()
    ):
        raise ValueError("labels must be whole numbers, with none missing.")
    return values.reshape(-1, *values.shape[-2:])
