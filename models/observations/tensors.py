"""Rows that are a tensor: `pm.Data`, or an expression of a model's variables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold, rvs_in_graph
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.traversal import ancestors

from parsimix.models.hyperparameters import is_variable
from parsimix.models.observations.rows import find_cells
from parsimix.tables.preparation import exact_table, read_table
from parsimix.tables.reading import shorten
from parsimix.tables.table import Table


def is_tensor(data: Any) -> bool:
    """Whether `data` is a tensor, or a list or mapping of columns with one among them."""
    columns = list(data.values()) if isinstance(data, Mapping) else data
    return is_variable(data) or (
        isinstance(columns, list | tuple) and any(map(is_variable, columns))
    )


def is_random(rows: Any) -> bool:
    return bool(rvs_in_graph(rows))


def read_tensor(model: pm.Model, data: Any, resolution: Any) -> tuple[Any, Table]:
    """`data` as a tensor (n, d), and the table that it makes at the model's initial point."""
    names, index = None, None
    if isinstance(data, Mapping):
        names, data = [str(name) for name in data], list(data.values())
    if not is_variable(data):
        if any(pt.as_tensor(column).ndim != 1 for column in data):
            raise ValueError("Each column in a list or mapping of tensors must have one axis.")
        data = pt.stack(data, axis=1)
    elif dims := model.root.named_vars_to_dims.get(data.name):
        index, names = (*(model.coords.get(dim) for dim in dims), None)[:2]
    if data.ndim not in (1, 2):
        raise ValueError(f"data must have rows, and may have columns, but has {data.ndim} axes.")
    rows = pt.as_tensor(data[:, None] if data.ndim == 1 else data).astype("float64")
    if is_random(rows) and not (resolution == "auto" or np.all(np.equal(resolution, 0))):
        raise ValueError("Data that depend on the model's variables are exact: drop resolution.")
    (valued,) = model.root.replace_rvs_by_values([rows])
    if is_random(valued):
        raise ValueError(
            "data depends on a random variable that is not in the model. Give that variable a "
            "name, inside the `with pm.Model()` block that calls px.mixture_model."
        )
    used = set(ancestors([valued]))
    inputs = [value for value in model.root.value_vars if value in used]
    start = model.root.initial_point(random_seed=0) if inputs else {}
    values = valued.eval({value: start[value.name] for value in inputs}, mode="FAST_COMPILE")
    if names or index:
        values = pd.DataFrame(values, pd.Index(index) if index else None, names)
    return rows, _as_table(values, resolution, is_random(rows))


def _as_table(values: Any, resolution: Any, random: bool) -> Table:
    if len(values) < 2 or not np.isfinite(np.asarray(values)).all():
        raise ValueError(
            "A tensor as data needs two rows or more, and finite values at the model's initial "
            "point. Only an array or a frame may have missing cells."
        )
    table = exact_table(values) if random else read_table(values, resolution)
    faults = [f"'{name}' is {reason}" for name, reason in table.set_aside.items()]
    if faults or table.values is not table.input_values:
        raise ValueError(
            f"A tensor is modelled whole, but {shorten(faults) or 'some cells are codes, far out'}."
            " Leave that out, or pass an array or a frame."
        )
    return table


def table_like(table: Table, values: np.ndarray, random: bool) -> Table:
    """The table of other `values` of the tensor that made `table`."""
    if values.shape[1] != len(table.columns):
        raise ValueError(
            f"The data now have {values.shape[1]} columns, but the mixture was built for "
            f"{len(table.columns)}. Build a new model."
        )
    frame = pd.DataFrame(values, columns=list(table.columns))
    index = table.index if len(values) == len(table.index) else frame.index
    found = _as_table(frame, table.requested_resolution, random)
    return replace(found, index=index, named=table.named)


def count_rows(rows: Any, table: Table) -> Any:
    """Their number, which follows `pm.set_data` and depends on no random variable."""
    (n,) = constant_fold([rows.shape[0]], raise_not_constant=False)
    return (
        n if is_variable(n) and not is_random(n) else pt.constant(len(table.values), dtype="int64")
    )


class LatentCells(Op):
    """`rows.find_cells` of whichever values `pm.Data` holds."""

    def __init__(self, table: Table) -> None:
        self.table = table

    def __str__(self) -> str:
        return "LatentCells"

    def make_node(self, *rows: Any) -> Apply:
        return Apply(self, rows, [pt.lvector(), pt.dvector(), pt.dvector(), pt.dvector()])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        found = find_cells(table_like(self.table, inputs[0], False))
        for output, values in zip(outputs, found, strict=True):
            output[0] = values
