"""A jump between modes: deal the rows of up to three clusters afresh, into up to three.

Splits and merges change one boundary, so they cannot make a cluster from parts of two, or swap one
division for another that crosses it. Here three anchor rows, picked without looking at the labels,
are given a random partition of their own. A *launch* grows those parts over the rows of the
anchors' clusters and lets them settle, and one more scan is the proposal. A second launch, from the
anchors as they are, gives the chance of the way back. No launch sees the present labels, so both
are auxiliary variables (Jain and Neal 2004).
"""

import math

import numpy as np
from numpy.random import Generator

from parsimix.numerics import TILE, Struct, Tiles, array, kernel, lanes
from parsimix.numerics.lanes import broadcast, if_equal, if_less, load, store
from parsimix.numerics.variates import below, log_uniform, uniform
from parsimix.samplers.clusters import Clusters

_ANCHORS = 3  # the fewest that can make one cluster from parts of two
# Every partition of the anchors, with parts numbered as they appear.
_ANCHOR_PARTITIONS = ((0, 0, 0), (0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, 2))
_GROWTH = 2  # of a launch's rows at each scan: few rows are free to move, and many are not
_SETTLING_SCANS = 4  # at its full size; most launches have stopped moving by then
_LAUNCH_ROWS = 1024  # they fix the boundaries well enough, wherever a proposal can pass
MISMATCH = 4.0  # the squared gap in a standardised column of two even levels
_BACK, _WHOLE = _ANCHORS, 2 * _ANCHORS  # spare slots: of the second launch, and of all the rows


class Reallocation(Struct):
    reach: int  # later anchors are the nearest to the first among up to so many random rows
    size: int  # of the pool
    pool = array("n", dtype=np.int32)  # the rows in play, anchors first
    parts = array(2, "padded_n", dtype=np.int32)  # by position in the pool, in each launch
    homes = array(_ANCHORS, dtype=int)  # the anchors' clusters, in order of appearance
    batch: Tiles  # one tile of the pool
    scores = array(_ANCHORS + 1, TILE)  # of the batch in each part, and then its new parts

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__(sizes, batch=Tiles.scratch(sizes), reach=1)

    @kernel
    def run(self, clusters: Clusters, rng: Generator, attempts: int) -> None:
        for _ in range(attempts):
            if clusters.halted:
                return
            if self._pick_anchors(clusters.data, rng):
                self._attempt(clusters, rng)
        clusters.mend()

    @kernel
    def _pick_anchors(self, data: Tiles, rng: Generator) -> bool:
        pool = self.pool
        if data.n < _ANCHORS:
            return False
        pool[0] = below(rng, data.n)
        origin, origin_lane = data.locate(pool[0] + 0)
        for anchor in range(1, _ANCHORS):
            least, pool[anchor] = math.inf, pool[0]
            for _ in range(int((self.reach + 1.0) ** uniform(rng))):
                i, distance = below(rng, data.n), 0.0
                start, lane = data.locate(i)
                for j in range(data.d):
                    gap = data.values[start + j, lane] - data.values[origin + j, origin_lane]
                    distance += gap * gap
                for j in range(data.m):
                    distance += MISMATCH * (data.code(i, j) != data.code(pool[0] + 0, j))
                if distance < least and i != pool[0]:
                    least, pool[anchor] = distance, i
        return pool[0] != pool[1] and pool[0] != pool[2] and pool[1] != pool[2]

    @kernel
    def _attempt(self, clusters: Clusters, rng: Generator) -> None:
        wanted, old, new = _ANCHOR_PARTITIONS[below(rng, len(_ANCHOR_PARTITIONS))], 0, 0
        for anchor in range(_ANCHORS):
            self.homes[old] = clusters.labels[self.pool[anchor]]
            self.parts[0, anchor], self.parts[1, anchor] = (
                wanted[anchor],
                self._home(clusters, anchor),
            )
            old, new = max(old, self.parts[1, anchor] + 1), max(new, wanted[anchor] + 1)
        log_ratio = clusters.log_v[clusters.K - old + new] - clusters.log_v[clusters.K]
        if old == new == 1 or not log_ratio > -math.inf:
            return
        self._fill_pool(clusters, rng, old)
        self._launch(clusters, rng, 0, new)
        log_ratio -= self._scan(clusters, rng, 0, new, self.size, False)[0]
        for part in range(new):
            log_ratio += clusters.log_factor(rng, clusters.capacity + part, True)
        for part in range(old):
            log_ratio -= clusters.log_factor(rng, self.homes[part], False)
        needed = log_uniform(rng) - log_ratio
        if needed < 0.0:  # no way back can be more than certain
            self._launch(clusters, rng, 1, old)
            if needed < self._scan(clusters, rng, 1, old, self.size, True)[0]:
                self._accept(clusters, old, new)

    @kernel
    def _home(self, clusters: Clusters, position: int) -> int:
        """Which of the anchors' clusters holds this row of the pool."""
        label = clusters.labels[self.pool[position]]
        return 0 if label == self.homes[0] else 1 if label == self.homes[1] else 2

    @kernel
    def _fill_pool(self, clusters: Clusters, rng: Generator, old: int) -> None:
        pool, labels, homes, size = self.pool, clusters.labels, self.homes, _ANCHORS
        a, b, c = homes[0], homes[min(1, old - 1)], homes[old - 1]
        for i in range(clusters.data.n):
            inside = (labels[i] == a) | (labels[i] == b) | (labels[i] == c)
            if inside and i != pool[0] and i != pool[1] and i != pool[2]:
                pool[size], size = i, size + 1
        for position in range(_ANCHORS, min(size, _LAUNCH_ROWS)):
            other = position + below(rng, size - position)
            pool[position], pool[other] = pool[other], pool[position]
        self.size, whole = size, clusters.capacity + _WHOLE
        clusters.copy(a, whole)
        for part in range(1, old):
            clusters.merge(whole, homes[part])

    @kernel
    def _launch(self, clusters: Clusters, rng: Generator, launch: int, count: int) -> None:
        """Grow `count` parts from the anchors, in the spare slots of launch 0 or 1."""
        parts, first = self.parts[launch], clusters.capacity + launch * _BACK
        clusters.component.choose_allocation(rng)
        for part in range(count):
            clusters.clear(first + part)
        for anchor in range(_ANCHORS):
            clusters.add(first + parts[anchor], self.pool[anchor] + 0, 1)
        for position in range(_ANCHORS, self.size):
            parts[position] = -1
        used, limit = _ANCHORS, min(self.size, _LAUNCH_ROWS) if count > 1 else 0
        while used < limit:
            used = min(_GROWTH * used, limit)
            self._scan(clusters, rng, launch, count, used, False)
        for _ in range(_SETTLING_SCANS):
            if not self._scan(clusters, rng, launch, count, limit, False)[1]:
                return

    @kernel
    def _scan(
        self, clusters: Clusters, rng: Generator, launch: int, count: int, used: int, back: bool
    ) -> tuple[float, int]:
        """Draw a part for each of the first `used` rows at once, given the other rows as they are.

        Returns the log probability of the choices, and how many rows moved. The way `back` makes
        no draw and no change: it takes the present clusters as its choices.
        """
        parts, scores = self.parts[launch], self.scores
        first, key = clusters.capacity + launch * _BACK, below(rng, 1 << 53)
        log_chance, moved = 0.0, 0
        for part in range(count):
            clusters.component.prepare_reallocation(first + part, clusters.capacity + _WHOLE)
        for tile in range(0 if clusters.halted else (used + TILE - 1) // TILE):
            rows = self.pool[tile * TILE : min((tile + 1) * TILE, used)]
            self._choose(clusters, launch, count, tile, len(rows), key)
            for lane in range(0 if tile else _ANCHORS, len(rows)):
                position, i = tile * TILE + lane, rows[lane] + 0
                part = self._home(clusters, position) if back else int(scores[_ANCHORS, lane])
                log_chance += scores[part, lane]
                if part != parts[position] and not back:
                    if parts[position] >= 0:
                        clusters.stage(0, first + parts[position], ~i)
                    clusters.stage(0, first + part, i)
                    parts[position], moved = part, moved + 1
        for part in range(count if moved else 0):
            clusters.commit(first + part, 1)
        return log_chance, moved

    @kernel
    def _choose(
        self, clusters: Clusters, launch: int, count: int, tile: int, n_rows: int, key: int
    ) -> None:
        """Set `scores` to a tile's log probabilities of each part, and a draw from them."""
        data, scores, first = clusters.data, self.scores, clusters.capacity + launch * _BACK
        for lane in range(n_rows):
            data.gather(self.pool[tile * TILE + lane] + 0, self.batch.values, lane)
            data.gather_codes(self.pool[tile * TILE + lane] + 0, self.batch.codes, lane)
        present, largest = lanes.load_whole(self.parts[launch], tile), broadcast(-math.inf)
        for part in range(count):
            own = if_equal(present, part, 1.0, 0.0)
            score = data.power * clusters.component.log_predictives(
                first + part, self.batch, 0, own
            )
            score = score + math.log(clusters.n_rows[first + part])
            store(scores, part, score)
            largest = lanes.maximum(score, largest)
        total = broadcast(0.0)
        for part in range(count):
            total = total + lanes.exp(load(scores, part) - largest)
        log_total, rest = largest + lanes.log(total), lanes.uniforms(key, tile * TILE)
        choice = broadcast(0.0)
        for part in range(count):
            store(scores, part, load(scores, part) - log_total)
            if part < count - 1:
                rest = rest - lanes.exp(load(scores, part))
                choice = choice + if_less(0.0, rest, 1.0, 0.0)
        store(scores, _ANCHORS, choice)

    @kernel
    def _accept(self, clusters: Clusters, old: int, new: int) -> None:
        homes = self.homes
        for part in range(new):
            if part >= old:
                homes[part] = clusters.K
                clusters.K += 1
            clusters.copy(clusters.capacity + part, homes[part])
            clusters.drawn[homes[part]] = False
        for position in range(self.size):
            clusters.labels[self.pool[position]] = homes[self.parts[0, position]]
        if old - new == 2 and homes[1] < homes[2]:  # dropping one must not renumber the other
            homes[1], homes[2] = homes[2], homes[1]
        for part in range(new, old):
            clusters.drop(homes[part])
