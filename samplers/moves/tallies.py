"""Changes to clusters' statistics, gathered a tile of rows at a time and applied together.

Each block of rows has its own tally for each cluster. Threads can then take any blocks, and the
sums still come out the same to the last bit.
"""

from parsimix.numerics import band, lanes
from parsimix.numerics.compiler import inlined, kernel
from parsimix.numerics.lanes import TILE, if_less, load
from parsimix.samplers.clusters import clear, locate, note_cancellation, read_row
from parsimix.samplers.state import State


@kernel
def flush(s: State, block: int, k: int) -> None:
    """Add the staged rows to the tally, as gaps from cluster `k`'s average."""
    tally, table, tiles = s.tallies[block, k], s.lanes[block], s.tiles
    average, sums, products = s.average[k], s.gap_sums[block, k], s.gap_products[block, k]
    staged, d, size = s.staged[block, k], len(average), tally.staged
    if size == 0:
        return
    if s.count[k] == 0.0 and tally.rows == 0:
        read_row(s, staged[0] + 0, average)
    added = row_sum = 0
    for lane in range(size):
        mask = staged[lane] >> 31
        i, sign = staged[lane] ^ mask, mask | 1
        added, row_sum = added + sign, row_sum + sign * i
        start, source = locate(i, d)
        table[d, lane] = sign
        for j in range(d):
            table[j, lane] = tiles[start + j, source]
    tally.staged, tally.rows, tally.row_sum = 0, tally.rows + added, tally.row_sum + row_sum
    signs = if_less(lanes.counting(), size, load(table, d), 0.0)
    for j in range(d):
        gaps = if_less(lanes.counting(), size, load(table, j) - average[j], 0.0)
        lanes.store(table, j, gaps)
        gaps = gaps * signs
        sums[j] += lanes.total(gaps)
        for offset in range(min(j + 1, products.shape[1])):
            products[j, offset] += lanes.total(gaps * load(table, j - offset))


@inlined
def stage(s: State, block: int, k: int, i: int) -> None:
    """Queue row `i` to join cluster `k`, or row ``~i`` to leave it."""
    tally = s.tallies[block, k]
    s.staged[block, k, tally.staged] = i
    tally.staged += 1
    if tally.staged == TILE:
        flush(s, block, k)


@kernel
def commit(s: State, blocks: int, k: int) -> None:
    """Apply and empty cluster `k`'s tallies of the first `blocks` blocks."""
    shift, scatter, average = s.vectors[0], s.scatter[k], s.average[k]
    band.fill(shift, 0.0)
    earlier = band.trace(scatter)
    for block in range(blocks):
        flush(s, block, k)
        tally, sums, products = s.tallies[block, k], s.gap_sums[block, k], s.gap_products[block, k]
        s.count[k] += tally.rows
        s.row_sum[k] += tally.row_sum
        tally.rows = tally.row_sum = 0
        for j in range(len(shift)):
            shift[j], sums[j] = shift[j] + sums[j], 0.0
        band.combine(1.0, scatter, 1.0, products, scatter)
        band.fill(products, 0.0)
    band.add_outer(scatter, -1.0 / s.count[k], shift)
    note_cancellation(s, k, earlier)
    for j in range(len(shift)):
        average[j] += shift[j] / s.count[k]


@kernel
def recount(s: State) -> None:
    """Compute all statistics from the labels, which clears accumulated rounding."""
    for k in range(s.now.K):
        clear(s, k)
    for i in range(s.now.n):
        stage(s, 0, s.labels[i] + 0, i)
    for k in range(s.now.K):
        commit(s, 1, k)
    s.now.cancelled = False


@kernel
def mend(s: State) -> None:
    """Recount if a scatter has lost its digits."""
    if s.now.cancelled:
        recount(s)
