"""Everything that the kernels read and write for one chain, in standardised units."""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from parsimix.models.components.families import Family, Form, Turn
from parsimix.numerics.lanes import TILE

SPHERE, AXES, MATRIX = (int(form) for form in Form)
UNTURNED, SHARED_TURN, OWN_TURN = (int(turn) for turn in Turn)

# Slots past the capacity, where moves build the clusters that they propose.
SPARE_SLOTS = 3
# Threads share a sweep by blocks of rows, whose number depends on the rows alone.
_BLOCK_ROWS, _MOST_BLOCKS = 4096, 32

_INTEGERS = (
    # the family
    "form", "turn", "own_form", "own_volume", "shared_volume",
    # sizes: rows in use, occupied clusters and the most that there is room for
    "n", "K", "capacity",
    # how much of each move an iteration makes
    "collapsed_rows", "split_merges", "split_period", "births", "blocked_sweeps", "cell_period",
    "guest_sweeps", "pair_births",
    # the blocked sweep in progress
    "first_row", "key",
    "stiff",  # the kind of split or merge in progress
    "iteration", "starting", "measuring",  # its number; whether it is a draw's first, or last
    "cancelled",  # whether a scatter has lost its digits, and needs counting afresh
    "halted",  # set from another thread: every long loop then ends, and the state is void
)  # fmt: skip
_FLOATS = (
    "discount", "kappa", "dof", "volume",
    # priors of what is learned: uniform and gamma; zeros leave it as it is
    "kappa_limit", "spread_shape", "spread_rate", "dof_shape", "dof_rate",
    "prior_normalizer", "shared_log_root", "log_guest_mass",
    # measurements
    "log_total_mass",
    "log_likelihood", "log_evidence", "log_partition", "label_entropy", "occam", "cell_occam",
)  # fmt: skip
SCALARS = np.dtype(
    (np.record, [(name, "i8") for name in _INTEGERS] + [(name, "f8") for name in _FLOATS])
)
_TALLY = np.dtype([("staged", "i8"), ("rows", "i8"), ("row_sum", "i8")])


class State(NamedTuple):
    """One chain's arrays. Clusters fill slots 0 to K - 1; matrices are stored as in `band`."""

    now: Any  # the scalars above

    # rows
    tiles: ndarray  # (tiles * d, TILE): each tile of rows, column by column
    lower: ndarray  # (n, d) bounds of the cells; no rows if all are exact
    upper: ndarray
    labels: ndarray
    sides: ndarray  # the half that a split gives each row
    members: ndarray  # rows grouped by cluster
    pool: ndarray  # rows of the clusters being split or merged
    interest: ndarray  # cumulative chance of proposing each row as a new cluster
    pairs: ndarray  # (pairs, 2) rows that are proposed together
    pair_interest: ndarray  # their cumulative chances
    host_density: ndarray  # (tiles, TILE) log of mass × density, summed over all but guests
    tile_sums: ndarray  # (tiles, 2) of the log mixture density and of the labels' entropy

    # what clusters share
    log_v: ndarray  # the partition prior's factor for each K
    prior_mean: ndarray
    scale: ndarray
    shared_root: ndarray
    shared_precision: ndarray
    shared_rotation: ndarray

    # each cluster's statistics
    count: ndarray  # type: ignore[assignment]
    row_sum: ndarray  # sum of its row numbers, which names the row of a singleton
    average: ndarray
    scatter: ndarray
    first: ndarray  # where it starts in `members`, or its first row in a blocked sweep

    # changes to those statistics, by block and cluster
    progress: ndarray  # how many blocks of a sweep are taken, and how many done
    tallies: ndarray
    staged: ndarray  # (blocks, slots, TILE) rows not yet in the tally
    gap_sums: ndarray
    gap_products: ndarray

    # each cluster's parameters
    drawn: ndarray  # False once a move has integrated them out
    own_root: ndarray
    volume: ndarray
    rotation: ndarray
    mean: ndarray
    log_mass: ndarray

    # each cluster's density as a move needs it: Gaussian, or Student with parameters integrated out
    root: ndarray
    center: ndarray  # multiplied by `root`
    log_peak: ndarray
    log_peak_without: ndarray  # for one of its own rows, left out
    axes: ndarray  # the root in the shared rotation's frame

    # scratch
    squares: ndarray  # like one `scatter`
    forms: ndarray  # a few matrices like `scale`
    turned: ndarray  # (slots, d, d) squares in a rotated frame
    frames: ndarray  # a few (d, d)
    vectors: ndarray  # a few (d,)
    positions: ndarray  # (d,) integers
    weights: ndarray  # (slots,)
    lanes: ndarray  # (blocks, rows, TILE)


def _aligned(*shape: int) -> ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    padded = np.zeros(size + 8)
    start = -padded.ctypes.data % 64 // 8
    return padded[start : start + size].reshape(shape)


def to_tiles(rows: ndarray) -> ndarray:
    """Lay (n, d) rows out as `State.tiles`."""
    n, d = rows.shape
    whole, rest = divmod(n, TILE)
    tiles = _aligned(whole + (rest > 0), d, TILE)
    tiles[:whole] = rows[: whole * TILE].reshape(whole, TILE, d).swapaxes(1, 2)
    tiles[whole:, :, :rest] = rows[whole * TILE :].T
    return tiles.reshape(-1, TILE)


def from_tiles(tiles: ndarray, n: int, d: int) -> ndarray:
    """The first `n` rows of `State.tiles`, as (n, d)."""
    return tiles.reshape(-1, d, TILE)[: -(-n // TILE)].swapaxes(1, 2).reshape(-1, d)[:n]


def _cluster_arrays(family: Family, d: int, capacity: int) -> dict[str, ndarray]:
    slots = capacity + SPARE_SLOTS
    full = (d, 1 if family.diagonal else d)
    form = (d, d if family.form == Form.MATRIX else 1)
    shapes = {
        "scatter": full,
        "root": full,
        "own_root": form if family.own_form else (0, 0),
        "axes": (d, 1),
        "rotation": (d, d) if family.turn == Turn.OWN else (0, 0),
        "turned": (0, 0) if family.turn == Turn.NONE else (d, d),
        **dict.fromkeys(("average", "mean", "center"), (d,)),
        **dict.fromkeys(("count", "log_mass", "log_peak", "log_peak_without", "weights"), ()),
    }
    return {
        **{name: np.zeros((slots, *shape)) for name, shape in shapes.items()},
        "volume": np.ones(slots),
        "row_sum": np.zeros(slots, np.int64),
        "drawn": np.zeros(slots, bool),
        "first": np.zeros(slots, np.int64),
    }


def _block_arrays(family: Family, d: int, capacity: int, blocks: int) -> dict[str, ndarray]:
    size = (blocks, capacity + SPARE_SLOTS)
    return {
        "tallies": np.zeros(size, _TALLY),
        "staged": np.zeros((*size, TILE), np.int32),
        "gap_sums": np.zeros((*size, d)),
        "gap_products": np.zeros((*size, d, 1 if family.diagonal else d)),
        "lanes": _aligned(blocks, max(size[1], d) + 4, TILE),
    }


def new_state(family: Family, tiles: ndarray, lower: ndarray, upper: ndarray, n: int) -> State:
    """Allocate a state over the given data, with no clusters and its priors unset."""
    d = lower.shape[1]
    padded = len(tiles) // d * TILE
    blocks = int(np.clip(padded // _BLOCK_ROWS, 1, _MOST_BLOCKS))
    now = np.zeros(1, SCALARS)[0]
    for trait in _INTEGERS[:5]:
        now[trait] = getattr(family, trait)
    now.n, now.capacity, now.volume = n, 1, 1.0
    form = (d, d if family.form == Form.MATRIX else 1)
    square = (0, 0) if family.turn == Turn.NONE else (d, d)
    return State(
        now=now,
        tiles=tiles,
        lower=lower,
        upper=upper,
        labels=np.zeros(padded, np.int32),
        sides=np.zeros(n, np.int8),
        members=np.zeros(n, np.int32),
        pool=np.zeros(n, np.int32),
        interest=np.arange(1.0, n + 1),
        pairs=np.zeros((0, 2), np.int64),
        pair_interest=np.zeros(0),
        host_density=_aligned(padded // TILE, TILE),
        tile_sums=np.zeros((padded // TILE, 2)),
        log_v=np.zeros(3),
        prior_mean=np.zeros(d),
        scale=np.zeros(form),
        shared_root=np.zeros(form),
        shared_precision=np.zeros(form),
        shared_rotation=np.eye(*square),
        squares=np.zeros((d, 1 if family.diagonal else d)),
        forms=np.zeros((4, *form)),
        frames=np.zeros((2, *square)),
        vectors=np.zeros((4, d)),
        positions=np.zeros(d, np.int64),
        progress=np.zeros(2, np.int64),
        **_cluster_arrays(family, d, 1),
        **_block_arrays(family, d, 1, blocks),
    )


def with_capacity(state: State, family: Family, capacity: int) -> State:
    """The same state with room for `capacity` clusters. Its `log_v` must be filled again."""
    d = len(state.prior_mean)
    arrays = _cluster_arrays(family, d, capacity)
    for name, array in arrays.items():
        array[: state.now.K] = getattr(state, name)[: state.now.K]
    arrays |= _block_arrays(family, d, capacity, len(state.lanes))
    state.now.capacity = capacity
    return state._replace(log_v=np.zeros(capacity + 2), **arrays)


def to_band(matrix: ndarray, width: int) -> ndarray:
    """Store the lower triangle of a (d, d) matrix as `band` does."""
    j, offset = np.ogrid[: len(matrix), :width]
    return np.where(offset <= j, matrix[j, j - offset], 0.0)


def from_band(bands: ndarray) -> ndarray:
    """Lower-triangular (..., d, d) matrices from full-width band storage."""
    j, column = np.ogrid[: bands.shape[-1], : bands.shape[-1]]
    return np.where(column <= j, bands[..., j, j - column], 0.0)
