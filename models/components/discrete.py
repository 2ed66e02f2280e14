"""The model of the discrete columns, which are independent within a component.

Each column is a tree whose nodes share out probability among their branches, by a Dirichlet
distribution that is centred on the whole table. A column's *concentration* multiplies the shapes.

- A categorical or binary column has one node, with a branch for each level.
- An ordinal one is halved again and again, with shapes that grow as the square of the depth, so
  neighbouring levels rise and fall together: a Pólya tree (Lavine 1992).
- A count is negative binomial. One node gives its odds, and its *dispersion* is shared.
- Known labels have one node, and each component takes the branch of greatest mass as its class.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy.special import gammaln, rel_entr

from parsimix.models.hyperparameters import Learned
from parsimix.numerics.stacks import Lookup
from parsimix.tables.discrete import COUNT, KNOWN, ORDINAL, DiscreteColumn

# Near 0 each component keeps to one level, and at 10 the column hardly tells them apart.
CONCENTRATION = Learned("concentration", 0.5, 0.1)
DISPERSION = Learned("dispersion", 1.0, 2.0)  # a count of mean m has variance m + dispersion × m²
IMPOSSIBLE = -1e6  # a log density that stands for -inf, which sums could not take out again


class Trees:
    """The nodes and branches of `columns`, numbered one column after another; `codes` is (n, m).

    A *rate* is the probability of one level, or the mean of a count.
    """

    def __init__(self, columns: tuple[DiscreteColumn, ...], codes: ndarray) -> None:
        self.columns = columns
        self.counts = np.flatnonzero([column.kind == COUNT for column in columns])
        self.n_answers = sum(column.kind != KNOWN for column in columns)
        self.first_rate = np.cumsum([0, *(len(column.levels) or 1 for column in columns)])
        self.overall = np.zeros(self.first_rate[-1])  # each rate, in the whole table
        self._branches: list[tuple[int, int, int, float]] = []  # node, low rate, high rate, base
        first_node = [0]
        for j, (column, cells) in enumerate(zip(columns, codes.T, strict=True)):
            self._add_column(column, cells[~np.isnan(cells)], *self.first_rate[j : j + 2])
            first_node.append(self._branches[-1][0] + 1)
        table = np.reshape(self._branches, (-1, 4))
        self.node, self.low, self.high = table[:, :3].T.astype(np.int64, order="C")
        self.base, self.first_node = table[:, 3].copy(), np.array(first_node)
        self.first_branch = np.searchsorted(self.node, np.arange(first_node[-1] + 1))
        self.column = np.searchsorted(self.first_node, self.node, "right") - 1
        self.failures = self.first_branch[self.first_node[self.counts]] + 1  # a count's second
        self.paths = self._padded(self.low, self.high)  # the branches that lead to each rate
        self._siblings = self._padded(self.node, self.node + 1)

    def _add_column(self, column: DiscreteColumn, cells: ndarray, low: int, high: int) -> None:
        if column.kind == COUNT:
            self.overall[low] = mean = (cells.sum() + 1) / (len(cells) + 1)
            self._add_node([(low, high, 1.0), (low, low, 1 / mean)])
            return
        counts = np.bincount(cells.astype(np.int64), minlength=high - low) + 1
        self.overall[low:high] = shares = counts / counts.sum()
        if column.kind == ORDINAL:
            self._halve(low, high, 1)
            return
        bases = np.ones(high - low) if column.kind == KNOWN else (high - low) * shares
        self._add_node([(low + j, low + j + 1, base) for j, base in enumerate(bases)])

    def _add_node(self, branches: list[tuple[int, int, float]]) -> None:
        node = self._branches[-1][0] + 1 if self._branches else 0
        self._branches += [(node, *branch) for branch in branches]

    def _halve(self, low: int, high: int, depth: int) -> None:
        if high - low > 1:
            below = self.overall[low : high - 1].cumsum() / self.overall[low:high].sum()
            cut = int(abs(below - 0.5).argmin())
            middle, base = low + cut + 1, 2.0 * depth**2
            self._add_node(
                [(low, middle, base * below[cut]), (middle, high, base * (1 - below[cut]))]
            )
            self._halve(low, middle, depth + 1)
            self._halve(middle, high, depth + 1)

    def _padded(self, low: ndarray, high: ndarray) -> ndarray:
        """For each number, the branches whose range holds it, padded with one past the last."""
        lists: list[list[int]] = [[] for _ in range(high.max(initial=0))]
        for branch, ends in enumerate(zip(low, high, strict=True)):
            for number in range(*ends):
                lists[number].append(branch)
        width = max(map(len, lists), default=0)
        rows = [each + [len(low)] * (width - len(each)) for each in lists]
        return np.array(rows, np.int64).reshape(len(lists), width)

    def coordinates(self) -> dict[str, list[Any]]:
        """Of the dimensions that the model's variables have."""
        names = [column.name for column in self.columns]
        levels = [
            f"{column.name}: {level}"
            for column in self.columns
            for level in column.levels or ["mean"]
        ]
        return {
            "discrete_column": names[: self.n_answers],
            "count_column": [names[j] for j in self.counts],
            "level": levels,
            "branch": list(range(len(self.base))),
        }

    # The next two serve NumPy and PyTensor, as `xp`. Leading axes of `dispersion` are of draws.

    def _sizes(self, xp: Any, dispersion: Any, positions: ndarray, count: int) -> Any:
        """The inverse dispersions at these `positions` among `count`, and elsewhere 1."""
        source = np.full(count, len(positions))
        source[positions] = np.arange(len(positions))
        return 1 / _append(xp, dispersion, 1.0)[..., source]

    def shapes(self, xp: Any, concentration: Any, dispersion: Any) -> Any:
        """Of each branch's gamma mass. A count's give it the table's mean as its prior mean."""
        shapes = self.base * _append(xp, concentration, 1.0)[..., self.column]
        sizes = self._sizes(xp, dispersion, self.failures, len(self.base))
        return shapes * sizes + np.isin(np.arange(len(self.base)), self.failures)

    def log_totals(self, xp: Any, log_masses: Any) -> tuple[Any, Any]:
        """For each branch, the log of its node's total mass and of the greatest."""
        masses = _append(xp, log_masses, -np.inf)[..., self._siblings]
        greatest = masses.max(axis=-1)
        totals = greatest + xp.log(xp.exp(masses - greatest[..., None]).sum(axis=-1))
        return totals[..., self.node], greatest[..., self.node]

    def rates(self, xp: Any, log_masses: Any, dispersion: Any) -> Any:
        """(..., component, level), given the branches' log masses (..., component, branch)."""
        totals, greatest = self.log_totals(xp, log_masses)
        chosen = xp.where(log_masses < greatest, IMPOSSIBLE, 0.0)
        return self.rates_of(xp, xp.where(self.is_known, chosen, log_masses - totals), dispersion)

    def rates_of(self, xp: Any, log_shares: Any, dispersion: Any) -> Any:
        """The same, given each branch's log share of its node."""
        log_shares, against = _append(xp, log_shares, 0.0), np.full(len(self.paths), len(self.base))
        against[self.first_rate[self.counts]] = self.failures
        rates = xp.exp(log_shares[..., self.paths].sum(axis=-1) - log_shares[..., against])
        sizes = self._sizes(xp, dispersion, self.first_rate[self.counts], len(self.paths))
        return rates * sizes[..., None, :]

    @property
    def is_known(self) -> ndarray:
        """Which branches are those of the known labels."""
        return self.column >= self.n_answers


def _append(xp: Any, values: Any, last: float) -> Any:
    end = xp.zeros_like(values[..., :1].sum(axis=-1, keepdims=True)) + last
    return xp.concatenate([values, end], axis=-1)


class Rates(NamedTuple):
    """The discrete part of several components."""

    trees: Trees
    rates: ndarray  # (count, level)
    dispersion: ndarray  # (count, count_column)

    def take(self, which: Any) -> Rates:
        return Rates(self.trees, self.rates[which], self.dispersion[which])

    def lookup(self, codes: ndarray) -> Lookup:
        """The log probability of each cell of `codes` (n, m) in each component; 0 if it is NaN."""
        first, rates = self.trees.first_rate[:-1], self.rates
        tables = [np.log(rates, out=np.full(rates.shape, IMPOSSIBLE), where=rates > 0)]
        entries, size = codes + first, rates.shape[1]
        for j, dispersion in zip(self.trees.counts, self.dispersion.T[..., None], strict=True):
            seen = ~np.isnan(codes[:, j])
            x, position = np.unique(codes[seen, j], return_inverse=True)
            r, log_odds = 1 / dispersion, tables[0][:, first[j], None] + np.log(dispersion)
            ways = gammaln(x + r) - gammaln(r) - gammaln(x + 1)
            tables.append(ways + x * log_odds - (x + r) * np.logaddexp(0, log_odds))
            entries[seen, j], size = size + position, size + len(x)
        tables.append(np.zeros((len(rates), 1)))
        return Lookup(np.hstack(tables), np.nan_to_num(entries, nan=size).astype(np.int32))

    def sample(self, which: ndarray, rng: np.random.Generator) -> ndarray:
        """Draw the codes of one row from each of the components numbered `which`."""
        trees, codes = self.trees, np.empty((len(which), len(self.trees.columns)))
        dispersions = iter(self.dispersion.T)
        for j, column in enumerate(trees.columns):
            rates = self.rates[which, trees.first_rate[j] : trees.first_rate[j + 1]]
            if column.kind == COUNT:
                dispersion = next(dispersions)[which]
                means = rng.gamma(1 / dispersion, rates[:, 0] * dispersion)
                codes[:, j] = rng.poisson(np.minimum(means, 1e15))  # NumPy's limit is near
            else:
                below = rates[:, :-1].cumsum(axis=1)
                codes[:, j] = (below <= rng.random((len(which), 1))).sum(axis=1)
        return codes

    def moments(self) -> tuple[ndarray, ndarray]:
        """The mean and mean square (count, level) of each level's indicator, or of each count."""
        squares, counts = self.rates.copy(), self.trees.first_rate[self.trees.counts]
        squares[:, counts] += (1 + self.dispersion) * self.rates[:, counts] ** 2
        return self.rates, squares

    def contrasts(self) -> ndarray:
        """The nats a row that each component saves on the table's rates, known labels aside."""
        trees, counts = self.trees, self.trees.first_rate[self.trees.counts]
        terms = rel_entr(self.rates, trees.overall)
        own, usual = (
            1 / self.dispersion + each[..., counts] for each in (self.rates, trees.overall)
        )
        terms[:, counts] -= rel_entr(own, usual)
        return terms[:, : trees.first_rate[trees.n_answers]].sum(axis=1)
