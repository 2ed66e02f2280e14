"""How much of each move an iteration makes, from a count of their arithmetic.

Work is in nominal nanoseconds. It is counted and never timed, so a seed fixes the result.
"""

import math
from typing import NamedTuple

import numpy as np

from parsimix.models.components.families import Family, Form, Turn

_SHORTEST_DRAW = 1.2e5  # a draw does enough to outweigh its own recording
_LONGEST_DRAW = 1e7


class Moves(NamedTuple):
    """What one iteration does besides drawing parameters; the kernels read it from `State.now`."""

    collapsed_rows: int = 0
    split_merges: int = 0  # attempts in a round
    split_period: int = 0  # iterations between rounds
    births: int = 0
    blocked_sweeps: int = 0  # 0 or 1
    cell_period: int = 0  # iterations between updates of the latent cells
    guest_sweeps: int = 0  # after each blocked sweep
    log_guest_mass: float = -math.inf
    pair_births: int = 0


class Schedule(NamedTuple):
    moves: Moves
    iterations: int  # in one draw
    work: float  # of one iteration

    @property
    def draw_work(self) -> float:
        return self.iterations * self.work


class _Costs(NamedTuple):
    """The work of one of each."""

    sweep: float
    parameters: float
    collapsed_row: float
    split_merge: float
    birth: float
    cells: float


def _costs(family: Family, n: int, d: int, k: int) -> _Costs:
    entries = d if family.diagonal else d * (d + 1) / 2
    cubic = family.form == Form.MATRIX or family.turn != Turn.NONE
    factorisation = entries * (2 + d / 2 if cubic else 10)
    angles = entries * (family.turn != Turn.NONE)
    update = 100 + factorisation * (2 if family.shared_volume else 1)
    evidence = 100 + factorisation * (1 if family.conjugate else 12)
    evidence += 300 * angles * (family.turn == Turn.OWN)
    split = 20 * (200 + 2 * factorisation) + min(n / k, 600) * (15 + entries)
    return _Costs(
        sweep=n * (2 + (k + 1) * (0.4 + 0.035 * entries)),
        parameters=k * (150 + 3 * update + angles * (100 + 4 * d)),
        collapsed_row=(k + 1) * (50 + 1.5 * entries + 3 * d),
        split_merge=split * (1 / k + 0.1) + 3 * evidence,
        birth=200 + evidence + k * (20 + entries),
        cells=n * (45 * d + 2 * entries),
    )


def sweeps_guests(family: Family) -> bool:
    """Whether a cluster's predictive density is a multivariate Student or a Gaussian."""
    return family.conjugate and not (family.own_form and family.form == Form.AXES)


def plan(family: Family, n: int, d: int, k: int, cell_period: int, searching: bool) -> Schedule:
    """Balance the moves for about `k` clusters in `n` rows; `searching` favours large changes."""
    cost = _costs(family, n, d, k)

    # Drawn parameters cling to a cluster's own rows when those are few for their number.
    own_parameters = d + family.n_parameters(2, d) - family.n_parameters(1, d)
    clinging = own_parameters * k / n
    collapsed_rows = (
        int(n * min(1.0, clinging / 8)) + 1 if family.conjugate and clinging > 0.5 else 0
    )
    base = cost.sweep + cost.parameters + collapsed_rows * cost.collapsed_row
    # Among many rows only the small clusters cling, and only if they have many parameters.
    guest_mass = 10 + 1.5 * own_parameters
    worthwhile = sweeps_guests(family) and 40 <= guest_mass < n / 50
    guest_sweeps = min(k // 3 + 1, 4) if worthwhile else 0

    # Splits and merges matter most where one costs about as much as a sweep: on small data.
    share = 2.0 if searching else np.clip(2 * cost.split_merge / base, 0.1, 1.0)
    period = 1 if searching else 4
    attempts = int(np.clip(round(period * share * base / cost.split_merge), period, 4 * k * k))
    births = int(np.clip(0.1 * base / cost.birth, 3, max(3, n)))
    pair_births = births // 4 if guest_sweeps else 0
    work = base + attempts * cost.split_merge / period + (births + pair_births) * cost.birth
    work += guest_sweeps * cost.sweep / (k + 1) + (cost.cells / cell_period if cell_period else 0)

    # Overrelaxation starts afresh in each draw, so it needs a few iterations to tell.
    fewest = 1 if collapsed_rows else int(np.clip(10 * _LONGEST_DRAW / work, 1, 3))
    iterations = max(round(_SHORTEST_DRAW / work), min(8, int(_LONGEST_DRAW / work)), fewest)
    moves = Moves(
        collapsed_rows=collapsed_rows,
        split_merges=attempts,
        split_period=period,
        births=births,
        blocked_sweeps=1,
        cell_period=cell_period,
        guest_sweeps=guest_sweeps,
        log_guest_mass=math.log(guest_mass),
        pair_births=pair_births,
    )
    return Schedule(moves, iterations, float(work))
