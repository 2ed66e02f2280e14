"""The one partition that minimises the posterior expected loss.

The search is a greedy descent from several starts, as in Dahl, Johnson and Müller's SALSO, with
merges and with moves that copy a component from a draw. Both losses are concave in the number of
an atom's rows that a cluster takes, so the best partition never cuts an atom.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import xlogy

from parsimix.samplers.numbering import number_by_size
from parsimix.summaries.clusters.losses import UNPLACED, Tables, add_merge_overlaps, move, sweep
from parsimix.summaries.clusters.partitions import Partitions, tally

LOSSES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "vi": lambda n: xlogy(n, n) / np.log(2),
    "binder": np.square,
}

# Starts are explored on some of the draws, fewer where atoms are many, and finished on all.
_FEWEST_SCOUTED, _MOST_SCOUTED, _SCOUTED_CODES = 32, 200, 250_000
_STARTS = 12  # of the order of SALSO's 16 runs
_FINALISTS = 3  # scouting ranks optima only roughly, so the best few are finished
_KICKS = 12  # for each start; each costs about two sweeps
_WORK = 3e7  # atoms × draws × attempts: large problems get fewer attempts


def point_partition(
    partitions: Partitions, loss: str = "vi", most: int | None = None
) -> np.ndarray:
    """Search for the partition of least expected loss.

    It has at most `most` clusters, never more than the largest draw, and 0 labels the largest. The
    search is random with a fixed seed, so the same draws always give the same answer.
    """
    rng = np.random.default_rng(0)
    n_atoms, n_draws = partitions.codes.shape
    scouted = int(np.clip(_SCOUTED_CODES // n_atoms, _FEWEST_SCOUTED, _MOST_SCOUTED))
    scouting_draws = rng.permutation(n_draws)[:scouted]
    scout = _Search(partitions, loss, most, np.sort(scouting_draws))
    optima, share = {}, scouted / _MOST_SCOUTED  # the saving is not spent on more attempts
    for attempt in range(max(2, scout.affordable(_STARTS, share))):
        scout.start_from(scout.random_draw(rng) if attempt else np.full(n_atoms, UNPLACED))
        scout.descend(rng)
        scout.kick(rng, scout.affordable(_STARTS * _KICKS, share) // _STARTS)
        found = pd.factorize(scout.tables.labels)[0]
        optima[found.tobytes()] = found

    search = scout if n_draws <= scouted else _Search(partitions, loss, most)
    ranked = sorted([*optima.values(), np.zeros(n_atoms, np.int64)], key=search.start_from)
    finished = []
    for start in ranked[: max(1, search.affordable(_FINALISTS))]:
        search.start_from(start)
        search.descend(rng)
        finished.append((search.loss, search.tables.labels.copy()))
    search.start_from(min(finished, key=lambda pair: pair[0])[1])
    search.kick(rng, search.affordable(_KICKS))
    return number_by_size(search.tables.labels[partitions.atom_of_row])


def expected_loss(partitions: Partitions, labels: np.ndarray, loss: str = "vi") -> float:
    """Average the loss of `labels` over the draws.

    Variation of information is in bits. Binder's loss is the share of the n² ordered pairs of
    rows on which two partitions disagree.
    """
    f = _loss_function(loss)
    shares = partitions.overlaps(pd.factorize(labels)[0]) / len(labels)
    total = f(shares.sum(1)).sum() + f(shares.sum(2)).sum() - 2 * f(shares).sum()
    return max(float(total / len(shares)), 0.0)


def _loss_function(loss: str) -> Callable[[np.ndarray], np.ndarray]:
    if str(loss).lower() not in LOSSES:
        raise ValueError(f"loss must be 'vi' or 'binder', not {loss!r}.")
    return LOSSES[loss.lower()]


class _Search:
    """One estimate being improved against some of the draws."""

    def __init__(
        self, partitions: Partitions, loss: str, most: int | None, draws: np.ndarray | None = None
    ) -> None:
        codes = partitions.codes
        if draws is not None and len(draws) < codes.shape[1]:
            codes = codes[:, draws]
        n_atoms, n_draws = codes.shape
        width = partitions.slots.shape[1]
        room = min(width, most or width)
        self.atoms = np.arange(n_atoms)
        self.tables = Tables(
            codes=np.ascontiguousarray(codes),
            atom_sizes=partitions.atom_sizes,
            component_sizes=np.zeros((n_draws, width), np.int32),
            f=_loss_function(loss)(np.arange(2.0 * len(partitions.atom_of_row) + 1)),
            labels=np.zeros(n_atoms, np.int64),
            sizes=np.zeros(room, np.int64),
            counts=np.zeros((n_draws, width, room), np.int32),
        )
        self.tolerance = 1e-12 * self.tables.f[-1]
        self.start_from(self.tables.labels)
        self.tables.component_sizes[:] = self.tables.counts[:, :, 0]

    def affordable(self, attempts: int, share: float = 1.0) -> int:
        """Cut a number of attempts down to what the size of the problem allows."""
        return min(attempts, int(share * _WORK / self.tables.codes.size))

    def random_draw(self, rng: np.random.Generator) -> np.ndarray:
        """Give a draw's labels, leaving unplaced the smallest components if there is no room."""
        draw = rng.integers(self.tables.codes.shape[1])
        ranks = np.argsort(np.argsort(-self.tables.component_sizes[draw], kind="stable"))
        ranks[ranks >= len(self.tables.sizes)] = UNPLACED
        return ranks[self.tables.codes[:, draw]]

    def start_from(self, start: np.ndarray) -> float:
        """Take `start` as the estimate, and return its loss up to a constant."""
        codes, atom_sizes, _, f, labels, sizes, counts = self.tables
        labels[:] = start
        placed = np.flatnonzero(labels != UNPLACED)
        counts[:] = 0
        tally(codes, placed, atom_sizes[placed], labels[placed], counts)
        sizes[:] = counts[0].sum(0)
        self.loss = float(f[sizes].sum() - 2 * f[counts[counts > 0]].sum() / len(counts))
        return self.loss

    def descend(self, rng: np.random.Generator) -> None:
        """Move atoms and merge clusters until neither lowers the loss."""
        if (self.tables.labels == UNPLACED).any():
            self.loss += sweep(self.tables, rng.permutation(self.atoms))
        while True:
            before = self.loss
            self.loss += sweep(self.tables, self.atoms)
            while self._merge_best_pair():
                pass
            if self.loss >= before - self.tolerance:
                return

    def kick(self, rng: np.random.Generator, attempts: int) -> None:
        """Try changes too large for the descent to reach, and keep those that help."""
        labels = self.tables.labels
        for attempt in range(attempts):
            kept, kept_loss = labels.copy(), self.loss
            atoms = self._graft(rng) if attempt % 2 else self._dissolve(rng)
            for _ in range(2):
                self.loss += sweep(self.tables, rng.permutation(atoms))
            if self.loss < kept_loss - self.tolerance:
                self.descend(rng)
            else:
                changed = np.flatnonzero(labels != kept)
                move(self.tables, changed, kept[changed])
                self.loss = kept_loss

    def _dissolve(self, rng: np.random.Generator) -> np.ndarray:
        """Unplace the atoms of a random cluster."""
        cluster = rng.choice(np.flatnonzero(self.tables.sizes))
        atoms = np.flatnonzero(self.tables.labels == cluster)
        self._move(atoms, UNPLACED)
        return atoms

    def _graft(self, rng: np.random.Generator) -> np.ndarray:
        """Make a cluster of a sampled component, and return the atoms of the clusters it cut."""
        codes, _, component_sizes, _, labels, sizes, counts = self.tables
        # Favour components that take many rows from a cluster and leave many behind.
        draws = rng.integers(len(counts), size=8)
        cut = np.minimum(counts[draws], sizes - counts[draws]).sum(2)
        odds = cut + 1e-3 * (component_sizes[draws] > 0)
        pick, component = divmod(rng.choice(odds.size, p=odds.ravel() / odds.sum()), odds.shape[1])
        draw, smallest = draws[pick], int(sizes.argmin())
        touched = counts[draw, component] > 0
        touched[smallest] = True
        atoms = np.flatnonzero(touched[labels])
        self._move(np.flatnonzero(labels == smallest), UNPLACED)
        self._move(np.flatnonzero(codes[:, draw] == component), smallest)
        return atoms

    def _merge_best_pair(self) -> bool:
        _, _, _, f, labels, sizes, counts = self.tables
        gains = np.zeros((len(sizes), len(sizes)))
        add_merge_overlaps(counts, f, gains)
        alone = f[sizes]
        changes = f[sizes[:, None] + sizes] - alone[:, None] - alone - 2 * gains / len(counts)
        kept, absorbed = divmod(int(changes.argmin()), len(sizes))
        if changes[kept, absorbed] >= -self.tolerance:
            return False
        self._move(np.flatnonzero(labels == absorbed), kept)
        return True

    def _move(self, atoms: np.ndarray, cluster: int) -> None:
        self.loss += move(self.tables, atoms, np.full(len(atoms), cluster))
