"""The EM algorithm for the 14 families, with missing cells. Only the classical criteria use it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from parsimix.models.components.families import Family
from parsimix.selection.covariance_fits import Ellipsoids, fit_covariances

_TRIAL_STEPS, _MOST_STEPS = 20, 1000
_SETTLED = 1e-6  # gain in log-likelihood a row, below which EM stops
_SINGULAR = np.finfo(float).eps  # the smallest variance over the largest


class Estimate(NamedTuple):
    """A finite mixture's parameters."""

    weights: np.ndarray
    means: np.ndarray
    covariances: Ellipsoids


class Em:
    """Maximum likelihood for standardised `values` (n, d), NaN where missing.

    Memberships have shape (k, n).
    """

    def __init__(self, family: Family, values: np.ndarray) -> None:
        missing = np.isnan(values)
        self.family, self.rows = family, np.where(missing, 0.0, values)
        self.incomplete = np.flatnonzero(missing.any(axis=1))
        self.patterns, pattern_of = np.unique(missing[self.incomplete], axis=0, return_inverse=True)
        self.pattern_of = pattern_of.ravel()

    def maximise(self, starts: Iterable[np.ndarray]) -> Estimate | None:
        """Give each start a few steps, and finish the best that does not turn singular."""
        trials = filter(None, map(self.try_start, starts))
        for _, estimate in sorted(trials, key=lambda trial: -trial[0]):
            if finished := self._climb(self.expect(estimate)[1], estimate, _MOST_STEPS):
                return finished[1]
        return None

    def try_start(self, memberships: np.ndarray) -> tuple[float, Estimate] | None:
        """The log-likelihood and the estimate after a few steps; None if that is singular."""
        shape = len(memberships), self.rows.shape[1]
        standard = Estimate(np.ones(shape[0]), np.zeros(shape), Ellipsoids(np.ones(shape), None))
        return self._climb(memberships, standard, _TRIAL_STEPS)

    @np.errstate(all="ignore")
    def _climb(
        self, memberships: np.ndarray, estimate: Estimate, steps: int
    ) -> tuple[float, Estimate] | None:
        reached = -math.inf
        for _ in range(steps):
            try:
                estimate = self._improve(memberships, estimate)
                variances = estimate.covariances.variances
                if not variances.min() > _SINGULAR * variances.max():
                    return None
                before, (reached, memberships) = reached, self.expect(estimate)
            except np.linalg.LinAlgError:
                return None
            if not reached - before > _SETTLED * len(self.rows):
                break
        return (reached, estimate) if math.isfinite(reached) else None

    def expect(self, estimate: Estimate) -> tuple[float, np.ndarray]:
        """The log-likelihood and the memberships."""
        variances, axes = estimate.covariances
        peaks = np.log(estimate.weights) - 0.5 * np.log(2 * np.pi * variances).sum(axis=1)
        terms = np.empty((len(peaks), len(self.rows)))
        for k, term in enumerate(terms):
            rows, unseen = self._complete(estimate, k)
            gaps = rows - estimate.means[k]
            gaps = gaps if axes is None else gaps @ axes[k]
            term[:] = peaks[k] - np.square(gaps, out=gaps) @ (0.5 / variances[k])
            term[self.incomplete] += self._log_widths(unseen)[self.pattern_of]
        largest = terms.max(axis=0)
        odds = np.exp(terms - largest)
        totals = odds.sum(axis=0)
        return float((largest + np.log(totals)).sum()), odds / totals

    def _improve(self, memberships: np.ndarray, estimate: Estimate) -> Estimate:
        counts, means, scatters = memberships.sum(axis=1), np.empty_like(estimate.means), []
        for k, shares in enumerate(memberships):
            rows, unseen = self._complete(estimate, k)
            means[k] = shares @ rows / counts[k]
            gaps = rows - means[k]
            scatter = shares @ gaps**2 if self.family.diagonal else gaps.T * shares @ gaps
            by_pattern = np.bincount(self.pattern_of, shares[self.incomplete], len(unseen))
            lost = np.tensordot(by_pattern, unseen, 1)
            scatters.append(scatter + (lost if lost.ndim == scatter.ndim else np.diag(lost)))
        covariances = fit_covariances(self.family, np.array(scatters), counts, estimate.covariances)
        return Estimate(counts / counts.sum(), means, covariances)

    def _complete(self, estimate: Estimate, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows with missing cells at their means under component `k`, and their covariances.

        There is one covariance for each pattern, or its diagonal; it is 0 at observed cells.
        """
        (variances, axes), mean = estimate.covariances, estimate.means[k]
        if not len(self.incomplete):
            return self.rows, self.patterns
        gaps = np.where(self.patterns[self.pattern_of], 0.0, self.rows[self.incomplete] - mean)
        if axes is None:
            unseen = self.patterns * variances[k]
        else:
            precision = axes[k] / variances[k] @ axes[k].T
            both = self.patterns[:, :, None] & self.patterns[:, None, :]
            unseen = both * np.linalg.inv(np.where(both, precision, np.eye(len(mean))))
            gaps -= np.einsum("ijm,im->ij", unseen[self.pattern_of], gaps @ precision)
        rows = self.rows.copy()
        rows[self.incomplete] = mean + gaps
        return rows, unseen

    def _log_widths(self, unseen: np.ndarray) -> np.ndarray:
        """Integrating missing cells out multiplies the density at their mean by this."""
        if unseen.ndim == 2:
            return 0.5 * np.log(np.where(self.patterns, 2 * np.pi * unseen, 1.0)).sum(axis=1)
        seen = ~self.patterns[:, :, None] * np.eye(self.patterns.shape[1])
        return 0.5 * np.linalg.slogdet(2 * np.pi * unseen + seen)[1]
