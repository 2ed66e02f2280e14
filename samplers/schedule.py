"""How much of each move an iteration makes, from a count of their arithmetic.

Work is in nominal nanoseconds. It is counted and never timed, so a seed fixes the result. Any mix
of moves is exact, so the numbers here decide speed alone.
"""

from typing import NamedTuple

import numpy as np

from parsimix.samplers.iteration import Moves
from parsimix.samplers.rows import Rows

_SHORTEST_DRAW = 1.1e5  # a draw does enough to outweigh its own recording
_LONGEST_DRAW = 1e7  # so that a few hundred take seconds
_WIDE_SHARE = 0.5  # of the work, for splits and merges, which seldom pass among many columns
_LONGEST_CELL_PERIOD = 6  # which a short chain still sees a few times
_MOST_COLLAPSED_SWEEPS = 8  # in an iteration; by then the hyperparameters hold them back


class Costs(NamedTuple):
    """The work of one of each, and what a component allows."""

    sweep: float
    parameters: float
    collapsed_row: float
    split_merge: float
    reallocation: float
    birth: float
    cell_scan: float
    cell_draws: float  # of all cells
    admission: float  # one row's odds of one cluster
    record: float  # all that is done once a draw: scores, groups, the trace and its summaries
    own_parameters: int  # of one cluster
    conjugate: bool  # whether they all integrate out
    exact_tiles: bool  # and `log_predictives` is then exact too
    splits: bool = True  # whether it can weigh a proposed cluster of many rows
    wide: bool = False  # whether it is for many columns, and so does without overrelaxation


class Schedule(NamedTuple):
    moves: Moves
    iterations: int  # in one draw
    work: float  # of one iteration
    draw_work: float
    costs: Costs


def plan(cost: Costs, n: int, k: int, rows: Rows, searching: bool, full: bool) -> Schedule:
    """Balance the moves for about `k` clusters in `n` of `rows`; `searching` favours large ones.

    The clusters are `full` if the prior allows no more.
    """
    cell_period = rows.cell_period
    base, cells = cost.sweep + cost.parameters, cost.cell_scan + rows.cell_share * cost.cell_draws
    if cell_period and cost.wide:  # cells are then many, and each matters little
        cell_period = max(cell_period, min(int(4 * cells / base), _LONGEST_CELL_PERIOD))
    cells = cells / cell_period if cell_period else 0
    # Drawn parameters cling to a cluster's own rows from about one parameter for two rows. The
    # collapsed sweep frees them, and then gets half the work if it can score rows by the tile.
    # Otherwise it costs far more a row, so it covers all rows only at eight parameters for one.
    clinging, collapsed_rows = cost.own_parameters * k / n, 0
    if cost.conjugate and clinging > 0.5:
        collapsed_rows = int(n * min(1.0, clinging / 8)) + 1
        if cost.exact_tiles and not cost.wide:
            affordable = 2 * (base + cells) / cost.collapsed_row
            collapsed_rows = int(np.clip(affordable, n, n * _MOST_COLLAPSED_SWEEPS))
    base += collapsed_rows * cost.collapsed_row
    # Among many rows only clusters with about as few rows as parameters cling, and for long only
    # from 20 parameters. A light sweep costs one cluster's share of a blocked one.
    light_mass = 10 + 1.5 * cost.own_parameters
    worthwhile = cost.exact_tiles and cost.own_parameters >= 20 and light_mass < n / 50
    light_sweeps = min(k // 3 + 1, 4) if worthwhile else 0

    # Splits and merges matter most where one costs about as much as a sweep: on small data. They
    # come in rounds, which share one grouping of the rows; 4 k² attempts try each pair many times.
    least = 0.5 if collapsed_rows else 0.15
    most = np.clip(cost.own_parameters / 10, 0.5, 1.5)  # with few, births do much of their work
    share = 3.0 if searching else np.clip(2 * cost.split_merge / base, least, most)
    share = min(share, _WIDE_SHARE) if cost.wide and not searching else share
    period = 1 if searching else 4
    attempts = int(np.clip(round(period * share * base / cost.split_merge), period, 4 * k * k))
    # The barriers between modes grow with a cluster's parameters, and with few rows a jump passes.
    share = np.clip(cost.own_parameters / 125, 0.03, 0.25 if collapsed_rows else 0.1)
    if full:  # no split can lead from one mode to another
        share = np.clip(cost.reallocation / base, 0.3, 2.0)
    share = min(share, _WIDE_SHARE / 5) if cost.wide and not full else share
    reallocations = share * (base + cells) / cost.reallocation
    if not cost.splits:
        attempts, reallocations = 0, 0.0
    # Births get a tenth of the work, unless the collapsed sweep makes them for every row.
    births = int(np.clip(0.1 * base / cost.birth, 3, max(3, n))) if collapsed_rows < n else 0
    pair_births = births // 4 if light_sweeps else 0
    work = base + attempts * cost.split_merge / period + reallocations * cost.reallocation + cells
    work += (births + pair_births) * cost.birth + light_sweeps * cost.sweep / (k + 1)

    # Overrelaxation starts afresh in each draw, so it needs three iterations to tell, and is given
    # eight if they are cheap. Where the collapsed sweep does the work, it has no part.
    record = cost.record + cost.cell_draws * (cell_period > 0) / max(cell_period * cost.wide, 1)
    fewest = 1 if collapsed_rows or cost.wide else int(np.clip(10 * _LONGEST_DRAW / work, 1, 3))
    wanted = record if cost.wide else 2 * record if collapsed_rows >= n else _LONGEST_DRAW
    iterations = max(round(_SHORTEST_DRAW / work), min(8, int(wanted / work)), fewest)
    moves = Moves(
        collapsed_rows=collapsed_rows,
        split_merges=attempts,
        split_period=period,
        reallocations=reallocations,
        cell_period=cell_period,
        births=births,
        pair_births=pair_births,
        blocked_sweep=True,
        light_sweeps=light_sweeps,
        light_mass=light_mass,
    )
    return Schedule(moves, iterations, float(work), float(iterations * work + record), cost)
