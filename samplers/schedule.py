"""How much of each move an iteration makes, from a count of their arithmetic.

Work is in nominal nanoseconds. It is counted and never timed, so a seed fixes the result. Any mix
of moves is exact, so the numbers here decide speed alone.
"""

from typing import NamedTuple

import numpy as np

from parsimix.samplers.iteration import Moves

_SHORTEST_DRAW = 1.2e5  # a draw does enough to outweigh its own recording
_LONGEST_DRAW = 1e7  # so that a few hundred take seconds


class Costs(NamedTuple):
    """The work of one of each, and what a component allows."""

    sweep: float
    parameters: float
    collapsed_row: float
    split_merge: float
    birth: float
    cells: float
    own_parameters: int  # of one cluster
    conjugate: bool  # whether they all integrate out
    exact_tiles: bool  # and `log_predictives` is then exact too


class Schedule(NamedTuple):
    moves: Moves
    iterations: int  # in one draw
    work: float  # of one iteration

    @property
    def draw_work(self) -> float:
        return self.iterations * self.work


def plan(cost: Costs, n: int, k: int, cell_period: int, searching: bool) -> Schedule:
    """Balance the moves for about `k` clusters in `n` rows; `searching` favours large changes."""
    # Drawn parameters cling to a cluster's own rows from about one parameter for two rows. The
    # collapsed sweep frees them, but costs far more a row, so it covers all rows only at eight.
    clinging, collapsed_rows = cost.own_parameters * k / n, 0
    if cost.conjugate and clinging > 0.5:
        collapsed_rows = int(n * min(1.0, clinging / 8)) + 1
    base = cost.sweep + cost.parameters + collapsed_rows * cost.collapsed_row
    # Among many rows only clusters with about as few rows as parameters cling, and for long only
    # from 20 parameters. A light sweep costs one cluster's share of a blocked one.
    light_mass = 10 + 1.5 * cost.own_parameters
    worthwhile = cost.exact_tiles and cost.own_parameters >= 20 and light_mass < n / 50
    light_sweeps = min(k // 3 + 1, 4) if worthwhile else 0

    # Splits and merges matter most where one costs about as much as a sweep: on small data. They
    # come in rounds, which share one grouping of the rows; 4 k² attempts try each pair many times.
    share = 2.0 if searching else np.clip(2 * cost.split_merge / base, 0.1, 1.0)
    period = 1 if searching else 4
    attempts = int(np.clip(round(period * share * base / cost.split_merge), period, 4 * k * k))
    births = int(np.clip(0.1 * base / cost.birth, 3, max(3, n)))  # a tenth of the work
    pair_births = births // 4 if light_sweeps else 0
    work = base + attempts * cost.split_merge / period + (births + pair_births) * cost.birth
    work += light_sweeps * cost.sweep / (k + 1) + (cost.cells / cell_period if cell_period else 0)

    # Overrelaxation starts afresh in each draw, so it needs three iterations to tell, and is given
    # eight if they are cheap.
    fewest = 1 if collapsed_rows else int(np.clip(10 * _LONGEST_DRAW / work, 1, 3))
    iterations = max(round(_SHORTEST_DRAW / work), min(8, int(_LONGEST_DRAW / work)), fewest)
    moves = Moves(
        collapsed_rows=collapsed_rows,
        split_merges=attempts,
        split_period=period,
        cell_period=cell_period,
        births=births,
        pair_births=pair_births,
        blocked_sweep=True,
        light_sweeps=light_sweeps,
        light_mass=light_mass,
    )
    return Schedule(moves, iterations, float(work))
