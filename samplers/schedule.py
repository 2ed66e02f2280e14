"""How much of each move an iteration makes, from a count of their arithmetic.

Work is in nominal nanoseconds. It is counted and never timed, so a seed fixes the result.
"""

from typing import NamedTuple

import numpy as np

from parsimix.models.families import Family, Form, Turn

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


class Schedule(NamedTuple):
    moves: Moves
    iterations: int  # in one draw
    work: float  # of one iteration

    @property
    def draw_work(self) -> float:
        return self.iterations * self.work


def plan(family: Family, n: int, d: int, k: int, cell_period: int, searching: bool) -> Schedule:
    """Balance the moves for about `k` clusters in `n` rows; `searching` favours large changes."""
    entries = d if family.diagonal else d * (d + 1) / 2
    cubic = family.form == Form.MATRIX or family.turn != Turn.NONE
    factorisation = entries * (2 + d / 2 if cubic else 10)
    proposal = 12 + d * d / 20 if family.turn == Turn.OWN else 12
    evidence = 100 + factorisation * (1 if family.conjugate else proposal)
    sweep = n * (2 + (k + 1) * (0.4 + 0.035 * entries))
    parameters = k * (150 + 3 * evidence)

    # Drawn parameters cling to a cluster's own rows when those are few for their number.
    own_parameters = d + family.n_parameters(2, d) - family.n_parameters(1, d)
    clinging = own_parameters * k / n
    collapsed_rows = (
        int(n * min(1.0, clinging / 8)) + 1 if family.conjugate and clinging > 0.5 else 0
    )
    base = sweep + parameters + collapsed_rows * (k + 1) * (50 + 1.5 * entries + 3 * d)

    # Splits and merges matter most where one costs about as much as a sweep: on small data.
    split = 20 * (200 + 2 * factorisation) + min(n / k, 600) * (15 + entries)
    attempt = split * (1 / k + 0.1) + 3 * evidence
    share = 2.0 if searching else np.clip(2 * attempt / base, 0.1, 1.0)
    period = 1 if searching else 4
    attempts = int(np.clip(round(period * share * base / attempt), period, 4 * k * k))
    birth = 200 + evidence + k * (20 + entries)
    births = int(np.clip(0.1 * base / birth, 3, max(3, n)))
    cells = n * (45 * d + 2 * entries) / cell_period if cell_period else 0
    work = base + attempts * attempt / period + births * birth + cells

    iterations = max(round(_SHORTEST_DRAW / work), min(8, int(_LONGEST_DRAW / work)), 1)
    moves = Moves(collapsed_rows, attempts, period, births, 1, cell_period)
    return Schedule(moves, iterations, float(work))
