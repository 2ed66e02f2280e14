"""From the user's data to a `Table`: which columns and rows are modelled, and as what."""

import warnings
from collections.abc import Container, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from parsimix.tables import notes, reading
from parsimix.tables.identifiers import is_identifier
from parsimix.tables.reading import Matrix, column_name, list_names, read_matrix, shorten
from parsimix.tables.repeats import find_copies
from parsimix.tables.rounding import Rounding, find_rounding
from parsimix.tables.scaling import FURTHEST, Spread, in_order, measure_spread
from parsimix.tables.screening import find_collinear
from parsimix.tables.table import Resolution, Step, Table, first_copies


def read_table(data: Any, resolution: Any = "auto", copies: str = "each") -> Table:
    """Check data, set useless columns aside with a warning, and find its scaling and rounding.

    The arguments are those of `fit`, and a Table is returned as it is. A TypeError or ValueError
    names the cause and the way out.
    """
    if not isinstance(copies, str) or copies not in ("once", "each"):
        raise ValueError(f"copies must be 'once' or 'each', not {copies!r}.")
    if isinstance(data, Table):
        return data
    matrix = read_matrix(data)
    names = matrix.columns
    if len(matrix.values) == 1:
        raise ValueError(
            "data has only one row (1 sample), and clustering needs at least two. "
            "Rows are observations: transpose the data if they are in its columns."
        )
    requested, steps = _read_resolution(resolution, matrix)
    measured = requested.keys() if isinstance(requested, dict) else ()
    spreads, roundings, reasons = _examine_columns(matrix, steps, measured)
    set_aside = {names[j]: reasons[j] for j in sorted(reasons)}
    listed = shorten([f"'{name}' ({reason})" for name, reason in set_aside.items()])
    kept = [j for j in range(len(names)) if j not in reasons]
    if not kept:
        raise ValueError(f"No column is left to cluster: {listed}. Pass columns that vary.")

    values = matrix.values.take(kept, axis=1) if set_aside else matrix.values
    sentences = [f"Columns set aside: {listed}." if set_aside else ""]
    if set_aside:
        warnings.warn(sentences[0], UserWarning, stacklevel=4)
    if (distinct_row := find_copies(values)) is not None:
        sentences.append(notes.describe_copies(distinct_row, matrix.rows, copies == "once"))
        if copies == "once":
            values = values[first_copies(distinct_row)]
            for j, column in zip(kept, values.T, strict=True):
                spreads[j] = measure_spread(ordered := in_order(column))
                roundings[j] = _rounding(ordered, spreads[j], steps[j])
    kept_roundings = tuple(roundings[j] for j in kept)
    sentences += [
        *notes.describe_heaps(values, {names[j]: roundings[j] for j in kept}),
        notes.describe_missing(values),
        notes.describe_outliers({names[j]: spreads[j].n_outliers for j in kept}),
    ]
    table = Table(
        values=values,
        columns=tuple(names[j] for j in kept),
        input_columns=names,
        named=matrix.named,
        index=matrix.rows,
        center=np.array([spreads[j].center for j in kept]),
        scale=np.array([spreads[j].scale for j in kept]),
        resolution=np.array([rounding.step for rounding in kept_roundings]),
        set_aside=set_aside,
        notes=tuple(filter(None, sentences)),
        requested_resolution=requested,
        input_values=matrix.values,
        roundings=kept_roundings,
        reach=FURTHEST,
        distinct_row=distinct_row if copies == "once" else None,
    )
    if (modelled := table.within_reach(values)) is values:
        return table
    note = (
        f"Cells more than {FURTHEST:,.0f} standard deviations out are modelled as lying that far "
        f"out: {np.count_nonzero(abs(modelled - values) > 0):,} of them."
    )
    return replace(table, values=modelled, notes=(*table.notes, note))


def exact_table(data: Any) -> Table:
    """Take every column and value as it is. A column that does not vary gets a scale of 1."""
    matrix = read_matrix(data)
    spreads = [measure_spread(in_order(np.nan_to_num(column))) for column in matrix.values.T]
    return Table(
        values=matrix.values,
        columns=matrix.columns,
        input_columns=matrix.columns,
        named=matrix.named,
        index=matrix.rows,
        center=np.array([spread.center for spread in spreads]),
        scale=np.array([1.0 if spread.constant else spread.scale for spread in spreads]),
        resolution=np.zeros(len(spreads)),
        set_aside={},
        notes=(),
        requested_resolution=0.0,
        input_values=matrix.values,
        roundings=(Rounding(),) * len(spreads),
        reach=FURTHEST,
    )


def _examine_columns(
    matrix: Matrix, steps: list[Step], measured: Container[str]
) -> tuple[dict[int, Spread], dict[int, Rounding], dict[int, str]]:
    """Give spreads, intervals and reasons for setting aside, each by column position."""
    spreads, roundings, reasons = {}, {}, {}
    for j, step in enumerate(steps):
        ordered = in_order(matrix.values[:, j])
        if len(ordered) == 0:
            reasons[j] = "empty"
        elif (spread := measure_spread(ordered)).constant:
            reasons[j] = "constant"
        elif spread.scale < 1 / reading.LARGEST_VALUE:
            raise ValueError(
                f"Column '{matrix.columns[j]}' varies by only {spread.scale:.0e}, "
                "too little to square. Rescale it."
            )
        else:
            spreads[j] = spread
            roundings[j] = _rounding(ordered, spread, step)

    doubtful = {j: matrix.columns[j] for j in spreads if matrix.columns[j] not in measured}
    identifiers = [j for j, name in doubtful.items() if is_identifier(name, matrix.values[:, j])]
    if len(identifiers) < len(spreads):
        reasons.update(dict.fromkeys(identifiers, "a likely row number or identifier"))
    useful = {j: spread for j, spread in spreads.items() if j not in reasons}
    for j, sources in find_collinear(matrix.values, useful).items():
        reasons[j] = f"collinear with {list_names(matrix.columns[i] for i in sources)}"
    return spreads, roundings, reasons


def _rounding(ordered: np.ndarray, spread: Spread, step: Step) -> Rounding:
    return find_rounding(ordered, spread, None if step == "auto" else float(step))


def _read_resolution(resolution: Any, matrix: Matrix) -> tuple[Resolution, list[Step]]:
    """Give the argument in plain types, and the step that it asks for in each column."""
    names = matrix.columns
    if isinstance(resolution, pd.Series) and not isinstance(resolution.index, pd.RangeIndex):
        resolution = resolution.to_dict()
    if isinstance(resolution, Mapping):
        by_name = {column_name(k, matrix.named): _read_step(v) for k, v in resolution.items()}
        if unknown := [name for name in by_name if name not in names]:
            raise ValueError(
                f"resolution names unknown columns: {list_names(unknown)}. "
                f"The columns are {list_names(names)}."
            )
        return by_name, [by_name.get(name, "auto") for name in names]
    if isinstance(resolution, np.ndarray | pd.Series):
        resolution = resolution.tolist()
    if isinstance(resolution, list | tuple):
        if len(resolution) != len(names):
            raise ValueError(
                f"resolution has {len(resolution)} entries, but data has {len(names)} columns. "
                "Give one step for each column, or one number for all."
            )
        steps = [_read_step(step) for step in resolution]
        return steps, steps
    step = _read_step(resolution)
    return step, [step] * len(names)


def _read_step(step: Any) -> Step:
    if isinstance(step, str) and step == "auto":
        return "auto"
    message = f"resolution must be 'auto' or a finite step of 0 (exact) or more, not {step!r}."
    if isinstance(step, bool) or not isinstance(step, Real | str):
        raise TypeError(message)
    if isinstance(step, str) or not 0 <= float(step) < np.inf:
        raise ValueError(message)
    return float(step)
