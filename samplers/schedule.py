"""How much of each move an iteration makes, from a count of their arithmetic.

Work is in nominal nanoseconds. It is counted and never timed, so a seed fixes the result.
"""

from typing import NamedTuple

import numpy as np

from parsimix.models.families import Family, Form, Turn

_SHORTEST_DRAW = 3e5  # a draw does enough to outweigh its own recording
_LONGEST_DRAW = 1e7


class Schedule(NamedTuple):
    """The first five fields are the kernels' own, in `State.now`."""

    collapsed_rows: int
    split_merges: int
    births: int
    blocked_sweeps: int
    cell_rows: int
    iterations: int  # in one draw
    work: float  # of one iteration


def plan(family: Family, n: int, d: int, k: int, refresh_share: float) -> Schedule:
    """Balance the moves for about `k` clusters in `n` rows."""
    entries = d if family.diagonal else d * (d + 1) / 2
    factorisation = entries * (d if family.form == Form.MATRIX or family.turn != Turn.NONE else 1)
    evidence = 100 + factorisation * (1 if family.conjugate else 6)
    sweep = n * (2 + (k + 1) * (0.8 + 0.045 * entries))
    parameters = k * (300 + 3 * evidence)

    # Drawn parameters cling to a cluster's own rows when those are few for their number.
    own_parameters = d + family.n_parameters(2, d) - family.n_parameters(1, d)
    clinging = own_parameters * k / n
    collapsed_rows = int(n * min(1.0, clinging)) if family.conjugate and clinging > 0.1 else 0
    collapsed = collapsed_rows * (k + 1) * (40 + entries)

    base = sweep + parameters + collapsed
    split = 20 * (200 + factorisation) + min(n / k, 600) * (20 + 2 * entries)
    split_merge = split / k + 3 * evidence
    split_merges = int(np.clip(round(0.5 * base / split_merge), 1, 4 * k * k))
    birth = 100 + evidence + k * (15 + entries)
    births = int(np.clip(0.2 * base / birth, 4, max(4, n)))
    cell_rows = int(np.ceil(refresh_share * n))
    work = base + split_merges * split_merge + births * birth + cell_rows * (30 * d + 4 * entries)

    iterations = max(round(_SHORTEST_DRAW / work), min(10, int(_LONGEST_DRAW / work)), 1)
    return Schedule(collapsed_rows, split_merges, births, 1, cell_rows, iterations, work)
