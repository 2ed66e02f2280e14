"""What every prior on partitions can do, given its probability of a partition."""

import math
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import gammaln, logsumexp, softmax

from parsimix.models.hyperparameters import Hyperparameters, check_scalar
from parsimix.models.partitions.stirling import log_cohesion, log_stirling

PRIOR_DRAWS = 256  # which give a probability to within 0.03, each at the cost of a table
# The weight of a component that does not exist is Gamma with this shape: zero, to any precision.
_NO_WEIGHT = 1e-12


class PartitionPrior(Hyperparameters):
    """Base class of partition priors. A subclass defines `log_v` and may set `discount`.

    A partition of n rows into k clusters has probability proportional to

        V(n, k) × ∏ (1 - discount)(2 - discount)...(size - 1 - discount)

    with the product over clusters: the Gibbs-type priors of Gnedin and Pitman (2006). Attributes
    may be PyMC variables; `log_v` always sees them as numbers.

    Attributes
    ----------
    discount : float, default 0
        Below 1. Negative values favour clusters of similar size, positive ones many small ones.
    normalized : bool, default False
        Set it if `log_v` gives probabilities that sum to one, to save normalising them.
    """

    discount: Any = 0.0
    normalized: ClassVar[bool] = False
    # The attribute that `expecting` solves for, and its lower limit.
    _dial: ClassVar[tuple[str, float] | None] = None

    def log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        """Log V(n, k) for an integer array `k` of values from 1 to n; -inf rules a value out."""
        raise NotImplementedError(f"{type(self).__name__} must define log_v(self, n, k).")

    def prior_k(self, n_rows: int) -> pd.Series:
        """Prior probability of each number of occupied clusters among `n_rows`, indexed by K.

        Exact for fixed hyperparameters, and otherwise averaged over 256 values from their prior.
        """
        if not isinstance(n_rows, Integral) or n_rows < 1:
            raise ValueError(f"n_rows must be a positive whole number; got {n_rows!r}.")
        tables: dict[tuple[float, int], np.ndarray] = {}
        each = [softmax(p._log_k_weights(int(n_rows), tables)) for p in self.from_prior()]
        total = np.zeros(max(map(len, each)))
        for probabilities in each:
            total[: len(probabilities)] += probabilities / len(each)
        total = total[: np.flatnonzero(total > 1e-12)[-1] + 1]
        return pd.Series(total, pd.RangeIndex(1, len(total) + 1, name="K"), name="probability")

    @classmethod
    def expecting(cls, n_clusters: float, n_rows: int, **others: Any) -> Self:
        """The prior of this kind under which `n_rows` rows hold `n_clusters` clusters on average.

        `others` are passed on to the constructor, as in ``PitmanYor.expecting(5, 200,
        discount=0.1)``.
        """
        if cls._dial is None:
            raise TypeError(f"{cls.__name__} has no parameter to set from a number of clusters.")
        name, floor = cls._dial
        check_scalar("n_clusters", n_clusters, 1, n_rows)

        def build(log_excess: float) -> Any:
            return cls(**{name: floor + math.exp(log_excess)}, **others)

        def miss(log_excess: float) -> float:
            prior = build(log_excess).prior_k(n_rows)
            return float(prior @ prior.index) - n_clusters

        if miss(-12) > 0:
            raise ValueError(
                f"With these settings {cls.__name__} expects at least "
                f"{n_clusters + miss(-12):.1f} clusters in {n_rows} rows. Lower the discount."
            )
        high = 0.0
        while miss(high) < 0:
            high += 1
        return build(brentq(miss, -12, high, xtol=1e-6))

    def from_prior(self) -> list[Self]:
        """Copies with numbers for all hyperparameters, equally likely under their prior."""
        if not self.variables:
            return [self]
        drawn = self.draw_variables(PRIOR_DRAWS).items()
        return [self.given(**{name: each[i] for name, each in drawn}) for i in range(PRIOR_DRAWS)]

    def log_v_table(self, n: int, most: int) -> np.ndarray:
        """`log_v` for k = 0 to `most`, -inf where k is impossible."""
        table = np.full(most + 1, -np.inf)
        k = np.arange(1, int(min(n, most)) + 1)
        table[k] = self.log_v(n, k)
        return table

    def _log_k_weights(self, n: int, tables: dict[tuple[float, int], np.ndarray]) -> np.ndarray:
        """Log V(n, k) S(n, k) for k = 1 up to where it has faded; `tables` caches S."""
        most = 64
        while True:
            key = (float(self.discount), min(most, n))
            if key not in tables:
                tables[key] = log_stirling(n, key[1], key[0])
            with np.errstate(divide="ignore"):
                weights = self.log_v_table(n, key[1])[1:] + tables[key]
            if np.isnan(weights).any() or (most >= n and not np.isfinite(weights.max())):
                raise ValueError(f"log_v of {self!r} gives NaN or no finite value for n={n}.")
            if most >= n or weights[-1] < weights.max() - 30:  # the rest is below 1e-13
                return weights
            most *= 2

    def log_total(self, n: int) -> float:
        """Log of the sum over all partitions, which normalises `log_v`."""
        return 0.0 if self.normalized else float(logsumexp(self._log_k_weights(n, {})))

    def log_probability(self, sizes: np.ndarray) -> float:
        """Log probability of one partition whose clusters have these positive sizes."""
        k = len(sizes)
        return float(self.log_probabilities(sizes, np.array([k]))[0]) if k else 0.0

    def log_probabilities(self, sizes: np.ndarray, k: np.ndarray) -> np.ndarray:
        """The same for several partitions of the rows, whose `k` sizes each follow one another."""
        n = int(sizes[: k[0]].sum())
        cohesions = np.add.reduceat(log_cohesion(sizes, self.discount), k.cumsum() - k)
        return self.log_v(n, k) + cohesions - self.log_total(n)

    def draw_sizes(self, n: int, slots: int, rng: np.random.Generator) -> np.ndarray:
        """Draw cluster sizes in order of first appearance, padded with zeros to `slots`."""
        stirling = log_stirling(n, slots, self.discount, every_n=True)
        k = 1 + rng.choice(slots, p=softmax(self.log_v_table(n, slots)[1:] + stirling[-1]))
        sizes = np.zeros(slots, np.int64)
        for slot in range(k - 1):
            size = np.arange(1, n)
            ways = log_cohesion(size, self.discount) - gammaln(size) - gammaln(n - size + 1)
            sizes[slot] = rng.choice(size, p=softmax(ways + stirling[n - size - 1, k - slot - 2]))
            n -= sizes[slot]
        sizes[k - 1] = n
        return sizes

    def weight_shapes(self, sizes: np.ndarray) -> np.ndarray:
        """Dirichlet parameters of the weights given `sizes`, which are 0 for empty slots.

        They are the odds of the next row. A negative discount spreads the odds of a new cluster
        over the components that a finite mixture has left; otherwise one slot takes them.
        """
        k = int(np.count_nonzero(sizes))
        stay, grow = self.log_v(int(sizes.sum()) + 1, np.array([k, k + 1])) * np.ones(2)
        new = math.exp(grow - stay)
        each = -self.discount if self.discount < 0 else new
        empty = np.clip(new - each * np.arange(len(sizes) - k), 0.0, each)
        empty[-1:] = new - empty[:-1].sum()
        shapes = sizes - float(self.discount)
        shapes[sizes == 0] = empty
        return np.maximum(shapes, _NO_WEIGHT)

    # Latent variables of the prior's own, which the built-in priors have.

    @property
    def latent_names(self) -> set[str]:
        """The keys of `add_latent`."""
        return set()

    def add_latent(self) -> dict[str, Any]:
        """Add them to the PyMC model in context, and return them by name."""
        return {}

    def log_latent(self, latent: dict[str, Any]) -> dict[str, float]:
        """The log prior density of each, as `draw_latent` takes it to be."""
        return {}

    def draw_latent(
        self, previous: dict[str, Any], n: int, k: int, rng: np.random.Generator
    ) -> dict[str, Any]:
        """Update them given the number of clusters; `previous` is empty at the start."""
        return {}

    def conditional(self, latent: dict[str, Any]) -> PartitionPrior:
        """The prior given their values."""
        return self.given(**latent) if latent else self

    def without_latent(self) -> PartitionPrior:
        """The same prior on partitions, with them summed out."""
        return self

    def for_moves(self, latent: dict[str, Any]) -> PartitionPrior:
        """The prior that moves on the partition use: given them, or with them summed out."""
        return self.conditional(latent)
