"""From the user's data to a `Table`: which columns and rows are modelled, and as what."""

import warnings
from collections.abc import Container, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from parsimix.tables import notes, reading
from parsimix.tables.discrete import COUNT
from parsimix.tables.identifiers import is_identifier
from parsimix.tables.indicators import describe_indicators, find_indicators, join_indicators
from parsimix.tables.kinds import CONTINUOUS, IGNORE, Columns, Judge, Kind, read_columns, read_kinds
from parsimix.tables.knowledge import (
    Knowledge,
    read_errors,
    read_known,
    read_limits,
    read_marks,
    read_weights,
)
from parsimix.tables.reading import by_column, list_names, read_frame, read_matrix, shorten
from parsimix.tables.repeats import find_copies
from parsimix.tables.rounding import Rounding, censor, find_rounding
from parsimix.tables.scaling import FURTHEST, Spread, in_order, measure_spread
from parsimix.tables.screening import find_collinear, find_relabelled
from parsimix.tables.table import Resolution, Step, Table, check_errors, first_copies
from parsimix.tables.weighting import repeat_rows

_UNLIMITED = (-np.inf, np.inf)


def read_table(
    data: Any,
    resolution: Any = "auto",
    copies: str = "each",
    knowledge: Knowledge | None = None,
    are_related: Judge | None = None,
) -> Table:
    """Check data, set useless columns aside with a warning, and find its scaling and rounding.

    The arguments are those of `fit`. With `are_related`, numbers may be discrete, as in
    `read_columns`. A Table is returned as it is. A TypeError or ValueError names the cause.
    """
    if not isinstance(copies, str) or copies not in ("once", "each"):
        raise ValueError(f"copies must be 'once' or 'each', not {copies!r}.")
    if isinstance(data, Table):
        return data
    frame, knowledge = read_frame(data), knowledge or Knowledge()
    names, named = reading.names_of(frame)
    if len(frame) == 1:
        raise ValueError(
            "data has only one row (1 sample), and clustering needs at least two. "
            "Rows are observations: transpose the data if they are in its columns."
        )
    requested, steps = _read_resolution(resolution, names, named)
    weights, known = read_weights(knowledge.weights, frame), read_known(knowledge.known, frame)
    errors = read_errors(knowledge.errors, frame)
    limits = read_limits(knowledge.censored, names, named)
    asked = read_kinds(knowledge.kinds, names, named) | dict.fromkeys(knowledge.borrowed(), IGNORE)
    asked = dict.fromkeys([*errors, *limits], CONTINUOUS) | asked
    kinds: dict[str, Kind] = {
        n: "auto" for n, s in zip(names, steps, strict=True) if are_related and s == "auto"
    }
    rows = slice(None) if weights is None else np.flatnonzero(weights)
    frame, step_of = frame.set_axis(names, axis=1), dict(zip(names, steps, strict=True))
    booleans = [name for name, dtype in zip(names, frame.dtypes, strict=True) if dtype.kind == "b"]
    kinds = dict.fromkeys(booleans, "auto") | kinds | asked
    indicators = find_indicators(frame, {name for name, kind in kinds.items() if kind == "auto"})
    frame = join_indicators(frame, indicators)
    names, steps = tuple(frame.columns), [step_of.get(name, "auto") for name in frame.columns]
    columns = read_columns(read_marks(frame, limits), kinds, rows, are_related)

    inputs = columns.matrix.values
    measured = {*(requested if isinstance(requested, dict) else ()), *asked} - {
        name for name, kind in asked.items() if kind == "auto"
    }
    ends = np.transpose([limits.get(name, _UNLIMITED) for name in names])
    clipped = inputs.clip(*ends) if limits else inputs
    spreads, roundings, reasons = _examine_columns(columns, clipped[rows], steps, ends, measured)
    set_aside = {names[j]: reasons[j] for j in sorted(reasons)} | knowledge.borrowed()
    kept = [j for j in spreads if j not in reasons]
    discrete = {j: column for j, column in columns.discrete.items() if j not in reasons}
    unasked = {name: why for name, why in set_aside.items() if asked.get(name) != IGNORE}
    listed = shorten([f"'{name}' ({reason})" for name, reason in (unasked or set_aside).items()])
    if not kept and not discrete:
        raise ValueError(f"No column is left to cluster: {listed}. Pass columns that vary.")
    sentences = [f"Columns set aside: {listed}." if set_aside else ""]
    if unasked:
        warnings.warn(sentences[0], UserWarning, stacklevel=4)
    continuous = tuple(names[j] for j in kept)
    check_errors(errors.keys() - set_aside.keys(), continuous, ())
    if wrong := [column.name for column in discrete.values() if column.name in limits]:
        raise ValueError(f"censored is for continuous columns, unlike {list_names(wrong)}.")

    values = cells = clipped if len(kept) == len(names) else clipped.take(kept, axis=1)
    if discrete or known:
        cells = np.column_stack([values, inputs[:, [*discrete]], *(known or ())[1:]])
    source_row, distinct_row, sentence = _choose_rows(cells, weights, copies, frame.index)
    if source_row is not None:
        values = values[source_row]
        ties_count = weights is None or len(values) == weights.sum()
        for j, column in zip(kept, values.T, strict=True):
            if len(ordered := in_order(column)) and not measure_spread(ordered).constant:
                spreads[j] = measure_spread(ordered)
                if ties_count:
                    roundings[j] = _rounding(ordered, spreads[j], steps[j], ends[:, j])
    sds = [errors.get(name, np.zeros(len(frame))) for name in continuous]
    table = Table(
        values=values,
        columns=continuous,
        input_columns=names,
        named=named,
        index=frame.index,
        center=np.array([spreads[j].center for j in kept]),
        scale=np.array([spreads[j].scale for j in kept]),
        resolution=np.array([roundings[j].step for j in kept]),
        set_aside=set_aside,
        notes=(),
        requested_resolution=requested,
        input_values=inputs,
        roundings=tuple(roundings[j] for j in kept),
        reach=FURTHEST,
        source_row=source_row,
        distinct_row=distinct_row,
        discrete=(*discrete.values(), *(known or ())[:1]),
        limits={name: pair for name, pair in limits.items() if name in continuous},
        indicators=indicators,
        input_known=known[1] if known else None,
        input_errors=np.column_stack(sds) if errors.keys() & set(continuous) else None,
    ).settled()
    sentences += [
        sentence,
        describe_indicators(indicators),
        *notes.describe_knowledge(table),
        *notes.describe_heaps(values, {names[j]: roundings[j] for j in kept}, limits),
        notes.describe_missing(table.cells[:, : len(table.names)]),
        notes.describe_outliers({names[j]: spreads[j].n_outliers for j in kept}),
        notes.describe_reach(values, table.values, FURTHEST),
    ]
    return replace(table, notes=tuple(filter(None, sentences)))


def _choose_rows(
    cells: np.ndarray, weights: np.ndarray | None, copies: str, index: pd.Index
) -> tuple[np.ndarray | None, np.ndarray | None, str]:
    """A table's `source_row` and `distinct_row`, and a sentence on them."""
    if weights is not None:
        source_row, sentence = repeat_rows(weights, cells, copies)
        distinct_row = np.full(len(cells), -1)
        distinct_row[source_row] = np.arange(len(source_row))
        return source_row, distinct_row, sentence
    if (found := find_copies(cells)) is None:
        return None, None, ""
    sentence = notes.describe_copies(found, index, copies == "once")
    return (first_copies(found), found, sentence) if copies == "once" else (None, None, sentence)


def exact_table(data: Any) -> Table:
    """Take every column and value as it is. A column that does not vary gets a scale of 1."""
    matrix = read_matrix(data)
    spreads = [
        measure_spread(in_order(column if np.isfinite(column).any() else np.zeros(1)))
        for column in matrix.values.T
    ]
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
    columns: Columns,
    values: np.ndarray,
    steps: list[Step],
    limits: np.ndarray,
    measured: Container[str],
) -> tuple[dict[int, Spread], dict[int, Rounding], dict[int, str]]:
    """Give spreads, intervals and reasons for setting aside, each by column position."""
    spreads, roundings, reasons, names = {}, {}, dict(columns.reasons), columns.matrix.columns
    for j in (j for j in range(len(names)) if j not in columns.reasons):
        ordered = in_order(values[:, j])
        if len(ordered) == 0:
            reasons[j] = "empty"
        elif (spread := measure_spread(ordered)).constant:
            reasons[j] = "constant"
        elif spread.scale < 1 / reading.LARGEST_VALUE:
            raise ValueError(
                f"Column '{names[j]}' varies by only {spread.scale:.0e}, "
                "too little to square. Rescale it."
            )
        elif j not in columns.discrete:
            spreads[j] = spread
            roundings[j] = _rounding(ordered, spread, steps[j], limits[:, j])

    discrete = {j: column for j, column in columns.discrete.items() if j not in reasons}
    doubtful = {j: names[j] for j in spreads if names[j] not in measured}
    identifiers = [j for j, name in doubtful.items() if is_identifier(name, values[:, j])]
    if len(identifiers) < len(spreads) + len(discrete):
        reasons.update(dict.fromkeys(identifiers, "a likely row number or identifier"))
    useful = {j: spread for j, spread in spreads.items() if j not in reasons}
    for j, sources in find_collinear(values, useful).items():
        reasons[j] = f"collinear with {list_names(names[i] for i in sources)}"
    levelled = [j for j, column in discrete.items() if column.kind != COUNT]
    for j, source in find_relabelled(values, levelled).items():
        if names[j] not in measured:
            reasons[j] = f"the same as '{names[source]}'"
    return spreads, roundings, reasons


def _rounding(ordered: np.ndarray, spread: Spread, step: Step, limits: Any) -> Rounding:
    wanted = None if step == "auto" else float(step)
    if np.isinf(limits).all():
        return find_rounding(ordered, spread, wanted)
    inside = ordered[(ordered > limits[0]) & (ordered < limits[1])]
    if len(np.unique(inside)) < 2:
        return censor(Rounding(wanted or 0.0), inside if len(inside) else ordered, limits)
    return censor(find_rounding(inside, measure_spread(inside), wanted), inside, limits)


def _read_resolution(
    resolution: Any, names: tuple[str, ...], named: bool
) -> tuple[Resolution, list[Step]]:
    """Give the argument in plain types, and the step that it asks for in each column."""
    if isinstance(resolution, pd.Series) and not isinstance(resolution.index, pd.RangeIndex):
        resolution = resolution.to_dict()
    if isinstance(resolution, Mapping):
        given = by_column("resolution", resolution, names, named)
        by_name = {name: _read_step(step) for name, step in given.items()}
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
