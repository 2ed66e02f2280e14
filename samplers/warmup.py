"""Where a chain starts. None of this is an exact move: it all ends before the first draw.

Chains start apart, on a subsample, where splitting and merging are cheap. The rows then grow
fourfold at a time, since a cluster that should not be there dies far faster while it is small.
"""

from collections.abc import Mapping

import numpy as np

from parsimix.samplers import engine
from parsimix.samplers.birth_proposals import tune_births, tune_pair_births
from parsimix.samplers.chain import Chain
from parsimix.samplers.components.discrete import export as discrete
from parsimix.samplers.components.low_rank.start import agglomerate, tiles
from parsimix.samplers.iteration import Moves
from parsimix.samplers.moves.reallocation import MISMATCH
from parsimix.samplers.numbering import Numbering

_FIRST_ROWS = 2000  # a cluster of 1% still has 20, and a split costs little
# Work for each start and each growth: by the cells, from a twentieth of a second to one.
_STAGE_WORK_PER_CELL, _LEAST_STAGE_WORK, _MOST_STAGE_WORK = 5e3, 5e7, 1e9
# A rival start replaces a chain's own only if it is e^10 times as probable, beyond noise.
_DECISIVE = 10.0
_JOININGS, _JOINING_SWEEPS = 3, 6  # rows move between joins, which later ones then find easier
_WORTH_JOINING = 0.9  # share of the clusters left by one joining, above which none follows
_JOINED_CELLS, _MOST_STARTS = 2e5, 6  # small tables can afford to take the best of several starts
_CELL_SWEEPS = 10  # one is exact for missing cells; rounded ones follow each other


def warm_up(chain: Chain, index: int) -> None:
    """Start chain number `index`: from one cluster, from very many, or from between."""
    n, total = first_rows(chain.rows.n), chain.rows.n
    search(chain, index, n)
    while n < total:
        n = min(4 * n, total)
        admit(chain, n)
        _settle(chain, 8)
    _tune(chain)


def first_rows(total: int) -> int:
    return total if total < 2 * _FIRST_ROWS else _FIRST_ROWS


def many_clusters(chain: Chain, n: int) -> int:
    """More than any likely K, but with about three rows or more in each."""
    many = int(np.clip(3 * np.sqrt(n), 1, max(n // 3, 2)))
    if chain.mixture.family.low_rank:  # each needs rows for its factors, and costs far more
        return int(np.clip(n // (2 * chain.mixture.family.rank + 4), 1, max(many // 4, 8)))
    if chain.mixture.family.own_rotation:  # rotations of clusters with few rows are slow to merge
        return min(many, max(n // (2 * chain.rows.d), 8))
    return many


def search(chain: Chain, index: int, n: int) -> None:
    """Settle on the first `n` rows."""
    many = many_clusters(chain, n)
    if chain.mixture.family.own_loadings:
        _join_tiles(chain, n, many)
        return
    k = round(many ** (0, 1, 1 / 3, 2 / 3)[index % 4])
    scatter(chain, n, k, 1.0)
    score, noise = _settle(chain, 16)  # rounds; the last four give the score
    # Many clusters in a row can defeat every two-way split, while merges seldom stall. And
    # standardising flattens the very column that holds them, so the data's own units get a try.
    units = chain.mixture.scale / chain.mixture.scale.max(initial=0)
    rivals: list[tuple[int, float | np.ndarray]] = [(many, 1.0)] if k < many else []
    if units.min(initial=1) < 0.2:  # closer units would give much the same start
        rivals.append((many, units))
    family = chain.mixture.family
    if k > 1 and (family.own_rotation or family.low_rank):  # merges do stall in many columns
        rivals.append((1, 1.0))
    elif k == many and chain.n_clusters > max(many / 2, 8):  # it failed to shed them
        rivals.append((4, 1.0))
    for rival_k, metric in rivals:
        own = chain.clusters.labels[:n].copy()
        scatter(chain, n, rival_k, metric)
        rival, rival_noise = _settle(chain, 16)
        if rival > score + _DECISIVE + noise + rival_noise:
            score, noise = rival, rival_noise
        else:
            restart(chain, own)
            _settle(chain, 4)


def _join_tiles(chain: Chain, n: int, many: int) -> None:
    """Start from `many` clusters, and let a bound on the evidence join them."""
    found, fewest = [], _possible(chain, n, 1)[0]
    for _ in range(int(np.clip(_JOINED_CELLS / (n * chain.data.d), 1, _MOST_STARTS))):
        scatter(chain, n, many, 1.0)
        for _ in range(_JOININGS):
            before, joined = chain.n_clusters, agglomerate(chain.component, chain.clusters, fewest)
            if joined.max() + 1 < before:
                restart(chain, joined)
            chain.follow(Moves(blocked_sweep=True))  # latent cells would hold their rows back
            chain.advance(_JOINING_SWEEPS)
            if chain.n_clusters > _WORTH_JOINING * before:
                break
        found.append((_settle(chain, 1)[0], chain.clusters.labels[:n].copy()))
    if len(found) > 1:
        restart(chain, max(found, key=lambda each: each[0])[1])
        _settle(chain, 1)


def restore(chain: Chain, draw: Mapping[str, np.ndarray]) -> None:
    """Put `chain` at `draw`. Latent cells, which are not stored, are drawn given it.

    A draw is all that a chain needs to go on, so nothing about the sampler is ever saved.
    """
    labels = draw["labels"][chain.rows.order]
    slots, clusters = np.unique(labels, return_inverse=True)
    chain.numbering = Numbering(labels)
    chain.set_labels(clusters)
    chain.latent = {name: draw[name].item() for name in chain.latent}
    discrete.restore(chain.discrete, chain.rows.trees, draw)
    if chain.rows.d:
        chain.kind.restore(chain.component, chain.mixture, draw, slots)
    chain.run(engine.RECOUNT)  # a low-rank component's statistics depend on its parameters
    if chain.rows.cell_period:
        for _ in range(_CELL_SWEEPS):
            chain.run(engine.DRAW_CELLS)


def resume(chain: Chain, draw: Mapping[str, np.ndarray]) -> None:
    """Start from a stored draw, which needs no warming."""
    restore(chain, draw)
    chain.replan()
    chain.advance(1)  # a sweep finds the rows of low density
    _tune(chain)


def _tune(chain: Chain) -> None:
    tune_births(chain)
    if chain.schedule.moves.pair_births:
        tune_pair_births(chain)


def _possible(chain: Chain, n: int, k: int) -> np.ndarray:
    """The numbers of clusters, up to well past `k`, that the prior and the known labels allow."""
    prior = chain.mixture.partition.for_moves(chain.latent)
    possible = np.flatnonzero(np.isfinite(prior.log_v_table(n, min(chain.most_clusters, k + 256))))
    if not len(possible):
        raise ValueError(f"{prior!r} allows no number of clusters up to {chain.most_clusters}.")
    classes = np.unique(_known_classes(chain, n))
    return possible[possible >= min(np.count_nonzero(classes >= 0), possible[-1])]


def _known_classes(chain: Chain, n: int) -> np.ndarray:
    """Of the first `n` rows, with -1 for unknown."""
    if chain.mixture.table.input_known is None:
        return np.full(n, -1)
    return np.nan_to_num(chain.rows.codes[:n, -1], nan=-1).astype(int)


def scatter(chain: Chain, n: int, k: int, metric: float | np.ndarray) -> None:
    """Group the first `n` rows in `k` parts, or as near as allowed: as a rule by k-means++."""
    possible, known = _possible(chain, n, k), _known_classes(chain, n)
    k, chain.data.n = possible[np.abs(possible - k).argmin()], n
    rows, bins = chain.data.to_rows() * metric, chain.rows.bins[:n]
    if chain.mixture.family.own_loadings and known.max() < 0:
        restart(chain, tiles(rows, k, chain.rng))
        return
    classes, examples = np.unique(known, return_index=True)
    classes, examples = classes[classes >= 0][:k], examples[classes >= 0][:k]
    labels, distances = np.zeros(n, np.int32), np.full(n, np.inf)
    seed = chain.rng.integers(n)
    for label in range(k):
        seed = examples[label] if label < len(examples) else seed
        gaps = ((rows - rows[seed]) ** 2).sum(axis=1) + 1e-100
        gaps += MISMATCH * (bins != bins[seed]).sum(axis=1)
        gaps[seed] = 0.0
        labels[gaps < distances] = label
        distances = np.minimum(distances, gaps)
        cumulative = distances.cumsum()
        seed = cumulative.searchsorted(chain.rng.random() * cumulative[-1], "right")
    for label, each in enumerate(classes):  # a class starts together, but for other seeds
        labels[(known == each) & (distances > 0)] = label
    restart(chain, labels)


def restart(chain: Chain, labels: np.ndarray) -> None:
    """Go to these labels of the first rows."""
    chain.set_labels(labels)
    chain.guess_parameters()
    # The guess is crude, so parameters settle before any label may move.
    chain.follow(Moves())
    chain.advance(5)  # iterations; conjugate parts need only one


def _settle(chain: Chain, rounds: int) -> tuple[float, float]:
    """Run while refitting the mix of moves; give the mean and spread of the later log evidence."""
    scores, cells = [], chain.data.n * (chain.data.d + chain.data.m)
    work = np.clip(_STAGE_WORK_PER_CELL * cells, _LEAST_STAGE_WORK, _MOST_STAGE_WORK)
    for _ in range(rounds):
        chain.replan(searching=True)
        chain.run(engine.RECOUNT)
        chain.advance(int(np.clip(work / rounds / chain.schedule.work, 1, 6)))
        found = chain.sampler.scores
        scores.append(found.log_marginal + found.log_partition + found.label_entropy)
    chain.replan()
    return float(np.mean(scores[-4:])), float(np.std(scores[-4:]))


def admit(chain: Chain, n: int) -> None:
    """Take in more rows, labelled by the present clusters."""
    labels, before = chain.clusters.labels, chain.data.n
    kept, chain.data.n = labels[:before].copy(), n
    chain.run(engine.ASSIGN)
    chain.set_labels(np.concatenate([kept, labels[before:n]]))
