"""The EM algorithm for the 14 families, with missing cells. Only the classical criteria use it."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from parsimix.models.components.families import Family
from parsimix.numerics.stacks import Gaussians, batches
from parsimix.selection.covariance_fits import Ellipsoids, fit_covariances

_TRIAL_STEPS, _MOST_STEPS = 20, 1000  # enough to tell starts apart, and a bound on slow climbs
_SETTLED = 1e-6  # gain in log-likelihood a row, below which EM stops
_SINGULAR = np.finfo(float).eps  # the smallest variance over the largest


class Estimate(NamedTuple):
    """A finite mixture's parameters."""

    weights: np.ndarray
    means: np.ndarray
    covariances: Ellipsoids

    @property
    def gaussians(self) -> Gaussians:
        variances, axes = self.covariances
        spreads = variances if axes is None else axes * variances[:, None] @ axes.mT
        return Gaussians(self.means, spreads)


class Em:
    """Maximum likelihood for standardised `values` (n, d), NaN where missing.

    Memberships have shape (k, n).
    """

    def __init__(self, family: Family, values: np.ndarray) -> None:
        missing = np.isnan(values)
        self.family, self.rows = family, np.where(missing, 0.0, values)
        self.incomplete = np.flatnonzero(missing.any(axis=1))
        self.recorded, self.batches = values[self.incomplete], list(batches(values, 1))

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
        apart = np.arange(len(estimate.weights))
        terms = estimate.gaussians.log_sums(self.batches, estimate.weights, apart)
        largest = terms.max(axis=0)
        odds = np.exp(terms - largest)
        totals = odds.sum(axis=0)
        return float((largest + np.log(totals)).sum()), odds / totals

    def _improve(self, memberships: np.ndarray, estimate: Estimate) -> Estimate:
        counts, means, scatters = memberships.sum(axis=1), np.empty_like(estimate.means), []
        gaussians, incomplete = estimate.gaussians, self.incomplete
        for k, shares in enumerate(memberships):
            rows, unseen = self.rows, np.zeros(())
            if len(incomplete):  # the E-step's expected cells, and the scatter that they hide
                rows, own = rows.copy(), gaussians.take([k])
                found = own.complete(self.recorded, np.zeros_like(incomplete), shares[incomplete])
                rows[incomplete], unseen = found
                unseen = np.diag(unseen) if own.diagonal and not self.family.diagonal else unseen
            means[k] = shares @ rows / counts[k]
            gaps = rows - means[k]
            scatter = shares @ gaps**2 if self.family.diagonal else gaps.T * shares @ gaps
            scatters.append(scatter + unseen)
        covariances = fit_covariances(self.family, np.array(scatters), counts, estimate.covariances)
        return Estimate(counts / counts.sum(), means, covariances)
