"""The built-in priors on how rows fall into clusters."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
from scipy import stats
from scipy.special import gammaincinv, gammaln, logsumexp

from parsimix.models.hyperparameters import Learned, as_numbers, check_scalar, is_variable
from parsimix.models.partitions.prior import PRIOR_DRAWS, PartitionPrior

# Its mean of 1/2 expects about four clusters in 1,000 rows, and its mode at 0 keeps one plausible.
ALPHA = Learned("alpha", 1.0, 2.0)
_LEAST_LOG_ALPHA = -20.0  # the prior has 4e-9 of its mass below
_MOST_TERMS = 2**20  # of the sum over the number of components, which has 40 times their mean


@dataclass(repr=False)
class PitmanYor(PartitionPrior):
    """The Pitman-Yor process, whose number of clusters grows like ``n ** discount``.

    Parameters
    ----------
    alpha : float or PyMC variable, optional
        Concentration, above ``-discount``. By default it is learned, from Gamma(1, rate 2).
    discount : float or PyMC variable, default 0.25
        At least 0 and below 1.
    """

    alpha: Any = None
    discount: Any = 0.25
    normalized = True
    _dial = ("alpha", 0.0)
    limits = {"alpha": (1e-300, 1000)}

    def check(self) -> None:
        check_scalar("discount", self.discount, -np.inf, 1)
        floor = -1.0 if is_variable(self.discount) else 0.0 - self.discount
        if floor > 0:
            raise ValueError(f"discount must be at least 0 and below 1; got {self.discount}.")
        if self.alpha is not None:
            check_scalar("alpha", self.alpha, floor)

    def log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        odds = self.alpha + self.discount * np.arange(k.max(), dtype=float)
        odds[..., 0] = 1.0  # the first row has no choice
        rising = gammaln(self.alpha + n) - gammaln(self.alpha + 1)
        return np.log(odds).cumsum(-1)[..., k - 1] - rising

    def from_prior(self) -> list[Self]:
        priors = super().from_prior()
        if self.alpha is not None:
            return priors
        levels = (np.arange(PRIOR_DRAWS) + 0.5) / PRIOR_DRAWS
        alphas = gammaincinv(ALPHA.shape, levels) / ALPHA.rate
        return [priors[i % len(priors)].given(alpha=alpha) for i, alpha in enumerate(alphas)]

    @property
    def latent_names(self) -> set[str]:
        return {"alpha"} if self.alpha is None else set()

    def add_latent(self) -> dict[str, Any]:
        return {name: ALPHA.add() for name in self.latent_names}

    def log_latent(self, latent: dict[str, Any]) -> dict[str, float]:
        return {name: ALPHA.log_density(alpha) for name, alpha in latent.items()}

    def draw_latent(
        self, previous: dict[str, Any], n: int, k: int, rng: np.random.Generator
    ) -> dict[str, Any]:
        """Alpha given K, through the auxiliary variables of Escobar and West and of Teh."""
        if self.alpha is not None:
            return {}
        alpha = previous.get("alpha", 1.0)
        for _ in range(2):  # a second update forgets the start, for `previous` may be empty
            opened = k - 1
            if self.discount:
                chance = alpha / (alpha + self.discount * np.arange(1, k))
                opened = int((rng.random(k - 1) < chance).sum())
            rate = ALPHA.rate - math.log(rng.beta(alpha + 1, n - 1))
            alpha = rng.standard_gamma(ALPHA.shape + opened) / rate
        return {"alpha": alpha}

    def without_latent(self) -> PartitionPrior:
        return self if self.alpha is not None else _SummedAlpha(self)


class _SummedAlpha(PartitionPrior):
    """`given_alpha` integrated over alpha's default prior, by the trapezoid rule on its log."""

    def __init__(self, given_alpha: PitmanYor) -> None:
        self.given_alpha, self.discount = given_alpha, given_alpha.discount

    @property
    def variables(self) -> dict[str, Any]:
        return self.given_alpha.variables

    def given(self, **values: Any) -> Self:
        return type(self)(self.given_alpha.given(**values))

    def check(self) -> None:
        self.given_alpha.check()

    def log_total(self, n: int) -> float:
        return 0.0

    def log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        # Given K, log alpha has a deviation of 1 / sqrt(K) or more, and alpha a mean below K.
        step, prior = min(0.25, k.max() ** -0.5), self.given_alpha
        alphas = np.exp(np.arange(_LEAST_LOG_ALPHA, math.log(20 + 2 * k.max()), step))[:, None]
        if type(prior).log_v is PitmanYor.log_v:  # which takes them all at once
            terms = prior.given(alpha=alphas).log_v(n, k)
        else:
            each = (prior.given(alpha=alpha) for alpha in alphas[:, 0])
            terms = np.array([one.log_v(n, k) - one.log_total(n) for one in each])
        terms += ALPHA.shape * np.log(ALPHA.rate * alphas) - ALPHA.rate * alphas
        return logsumexp(terms, axis=0) + math.log(step) - math.lgamma(ALPHA.shape)


class DirichletProcess(PitmanYor):
    """The Dirichlet process (Chinese restaurant), whose number of clusters grows like log n.

    Parameters
    ----------
    alpha : float or PyMC variable, optional
        Concentration, above 0. By default it is learned, from Gamma(1, rate 2).
    """

    discount = 0.0

    def __init__(self, alpha: Any = None) -> None:
        self.alpha = alpha
        self.check()


def _log_v_finite(n: int, k: Any, components: Any, concentration: float) -> np.ndarray:
    """Log V(n, k) of a symmetric Dirichlet over `components`; -inf where k exceeds them."""
    total = components * concentration
    choices = gammaln(components + 1) - gammaln(np.maximum(components - k + 1, 0))
    return choices + k * math.log(concentration) + gammaln(total) - gammaln(total + n)


class _Finite(PartitionPrior):
    concentration: Any
    normalized = True

    @property
    def discount(self) -> Any:
        return -self.concentration


@dataclass(repr=False)
class FiniteMixture(_Finite):
    """A mixture of `k` components with symmetric Dirichlet weights. Some may stay empty.

    Parameters
    ----------
    k : int
        Number of components, at least 1.
    concentration : float or PyMC variable, default 1
        The Dirichlet parameter of each component.
    """

    k: Any
    concentration: Any = 1.0
    limits = {"k": (1, 1e9), "concentration": (1e-100, 1e6)}

    def check(self) -> None:
        check_scalar("k", self.k, 0)
        check_scalar("concentration", self.concentration, 0)
        if not is_variable(self.k) and as_numbers("k", self.k, 0) % 1:
            raise ValueError(f"k must be a whole number of components; got {self.k}.")

    def log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        return _log_v_finite(n, k, self.k, self.concentration)

    @classmethod
    def expecting(cls, n_clusters: float, n_rows: int, **others: Any) -> Self:
        """The number of components whose mean number occupied is nearest to `n_clusters`."""
        check_scalar("n_clusters", n_clusters, 0, n_rows)

        def miss(k: int) -> float:
            prior = cls(k, **others).prior_k(n_rows)
            return abs(float(prior @ prior.index) - n_clusters)

        k = max(1, math.floor(n_clusters))
        while miss(k + 1) < miss(k):
            k += 1
        return cls(k, **others)


@dataclass(repr=False)
class MixtureOfFiniteMixtures(_Finite):
    """A finite mixture with a prior on its number of components (Miller and Harrison 2018).

    The posterior of that number, `n_components`, is consistent when the components are Gaussian.

    Parameters
    ----------
    mean_components : float or PyMC variable, default 4
        Mean of the geometric prior on 1, 2, 3, ... components; above 1.
    concentration : float or PyMC variable, default 1
        The Dirichlet parameter of each component.
    """

    mean_components: Any = 4.0
    concentration: Any = 1.0
    _dial = ("mean_components", 1.0)
    limits = {"mean_components": (1, 1000), "concentration": (1e-100, 1e6)}

    def check(self) -> None:
        check_scalar("mean_components", self.mean_components, 1)
        check_scalar("concentration", self.concentration, 0)

    def _terms(self, n: int, k: np.ndarray) -> np.ndarray:
        """Log joint of each k (rows) and of k, k + 1, ... components, until the rest is nothing."""
        extra = 64
        while extra <= _MOST_TERMS:
            components = k[:, None] + np.arange(extra)
            terms = _log_v_finite(n, k[:, None], components, self.concentration)
            terms += (components - 1) * math.log1p(-1 / self.mean_components)
            if (terms[:, -1] < terms.max(axis=1) - 40).all():  # the rest would round away
                return terms - math.log(self.mean_components)
            extra *= 2
        raise ValueError(f"{self!r} has too many components to sum over. Lower mean_components.")

    def log_v(self, n: int, k: np.ndarray) -> np.ndarray:
        blocks = np.split(k, range(32, len(k), 32))  # so that memory does not grow with k
        return np.concatenate([np.logaddexp.reduce(self._terms(n, b), axis=1) for b in blocks])

    @property
    def latent_names(self) -> set[str]:
        return {"n_components"}

    def add_latent(self) -> dict[str, Any]:
        return {"n_components": pm.Geometric("n_components", 1 / self.mean_components)}

    def log_latent(self, latent: dict[str, Any]) -> dict[str, float]:
        return {name: stats.geom.logpmf(m, 1 / self.mean_components) for name, m in latent.items()}

    def draw_latent(
        self, previous: dict[str, Any], n: int, k: int, rng: np.random.Generator
    ) -> dict[str, Any]:
        terms = self._terms(n, np.array([k]))[0]
        return {"n_components": k + int(np.argmax(terms + rng.gumbel(size=len(terms))))}

    def conditional(self, latent: dict[str, Any]) -> PartitionPrior:
        return FiniteMixture(latent["n_components"], self.concentration)

    def for_moves(self, latent: dict[str, Any]) -> PartitionPrior:
        return self
