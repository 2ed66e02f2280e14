"""What the checks of convergence found, and how that is put to users."""

import warnings
from dataclasses import dataclass

import pandas as pd

from parsimix.summaries.clusters.counts import format_set

MAX_RHAT = 1.05  # Stan's long-standing limit; a discrete K is slow to reach 1.01
MIN_ESS = 100  # which gives a probability to within 0.05
MAX_DISAGREEMENT = 0.01  # of pairs; a few rows that waver stay below it
_STUCK_ESS = 3  # for each chain: one that never leaves its own values counts for 1 or 2
_TELLING_DRAWS = 50  # with fewer, chains that mix slowly look stuck too


class ConvergenceWarning(UserWarning):
    """The chains do not agree, so a fit's labels and probabilities may change with the seed."""


@dataclass(frozen=True, repr=False, eq=False)
class Verdict:
    """Whether the chains have converged, and what to do next.

    Attributes
    ----------
    table : DataFrame
        For each quantity: ``r_hat``, ``ess`` (bulk), ``steady`` (it hardly moves, so the first two
        are not needed), ``passed``, and whether it ``decides`` `converged`. An array is represented
        by its least settled element.
    disagreement : float
        Of the pairs of rows that one chain puts in a cluster, the share on which two chains
        decisively differ. NaN with one chain, or without labels.
    truncated : bool
        Whether the sampler ran out of components in any draw.
    chains, draws : int
        How many were judged.
    agreed : list of int
        The clusters of ``labels`` that every chain finds alike; all of them if `converged`. None
        if the trace holds no partitions.
    """

    table: pd.DataFrame
    disagreement: float
    truncated: bool
    chains: int
    draws: int
    agreed: list[int] | None = None

    @property
    def converged(self) -> bool:
        """Whether the chains agree on the clusters and their number."""
        return self._failed.empty and not (self.truncated or self._hold_different_partitions)

    @property
    def components_converged(self) -> bool:
        """Whether they also agree on the Gaussian components, so that K can be trusted."""
        return self.converged and bool(self.table.passed.all())

    @property
    def apart(self) -> bool:
        """Whether the chains have so far kept to different clusterings."""
        apart = (self._failed.r_hat > MAX_RHAT) & (self._failed.ess < _STUCK_ESS * self.chains)
        return bool(apart.any() or self._hold_different_partitions)

    @property
    def stuck(self) -> bool:
        """Whether the chains stay in different clusterings, which more draws may not cure."""
        return self.draws >= _TELLING_DRAWS and self.apart

    @property
    def _hold_different_partitions(self) -> bool:
        return self.disagreement > MAX_DISAGREEMENT

    @property
    def advice(self) -> str:
        """The reason for the verdict, and the next step."""
        if self.converged:
            sentences = [self._reassure(), self._doubt_components()]
        else:
            sentences = ["Not converged.", self._explain(), self._name_agreed(), self._suggest()]
        if self.chains == 1:
            sentences.append("One chain cannot show that it is stuck: four are safer.")
        return " ".join(filter(None, sentences))

    def __bool__(self) -> bool:
        return self.converged

    def __repr__(self) -> str:
        return f"{self.advice}\n{self.table.round({'r_hat': 3, 'ess': 0})}"

    @property
    def _failed(self) -> pd.DataFrame:
        return self.table[self.table.decides & ~self.table.passed]

    def _reassure(self) -> str:
        deciding = self.table[self.table.decides]
        if deciding.steady.all():
            return "Converged: every chain stays at the same values."
        return (
            f"Converged: R-hat at most {deciding.r_hat.max():.3f}, "
            f"at least {int(deciding.ess.min())} effective draws."
        )

    def _doubt_components(self) -> str:
        if self.components_converged:
            return ""
        return (
            "That is for the clusters: K and the hyperparameters cannot be trusted yet, since "
            f"{_worst(self.table[~self.table.passed])}."
        )

    def _explain(self) -> str:
        if self.truncated:
            return "The sampler ran out of components, so K may be too small."
        if self._hold_different_partitions:
            return (
                f"The chains hold different partitions (they differ on {self.disagreement:.0%} of "
                "pairs of rows)."
            )
        reason = _worst(self._failed)
        return f"{reason[0].upper()}{reason[1:]}."

    def _name_agreed(self) -> str:
        if self.agreed is None or self.chains == 1 or self._failed.ess.isna().any():
            return ""
        if not self.agreed:
            return "No cluster is the same in all chains."
        noun = "cluster" if len(self.agreed) == 1 else "clusters"
        return f"All chains agree on {noun} {format_set(self.agreed)[1:-1]}."

    def _suggest(self) -> str:
        if self.truncated:
            return "Pass a larger truncation to mixture_model."
        fewest = self._failed.ess.min(skipna=False)
        if self.stuck:
            return (
                "Each chain keeps to its own clustering. A far longer run, such as "
                f"fit.extend({10 * self.draws}), frees them only sometimes. To steady the labels, "
                f"average over more of them with chains={4 * self.chains}."
            ) + ("n_clusters" in self.table.index) * (
                " If you know the number of clusters, partition=px.FiniteMixture(k) may converge."
            )
        # R-hat squared, less 1, falls in proportion to the draws.
        spread = (self._failed.r_hat.fillna(1).clip(upper=3).max() ** 2 - 1) / (MAX_RHAT**2 - 1)
        times = 2 * max(MIN_ESS / fewest, spread, 1) if fewest > 0 else 2
        more = max(int(float(f"{(times - 1) * self.draws:.1g}")), MIN_ESS)
        return f"Take more draws, with fit.extend({more}) or a longer pm.sample."


def _worst(failed: pd.DataFrame) -> str:
    if failed.ess.isna().any():
        return f"there are too few finite draws of {failed.ess.isna().idxmax()} to judge"
    if (failed.r_hat > MAX_RHAT).any():
        name = failed.r_hat.idxmax()
        return f"the chains differ in {name} (R-hat {failed.r_hat[name]:.3f}, above {MAX_RHAT})"
    name = failed.ess.idxmin()
    return f"there are {int(failed.ess[name])} effective draws of {name}, under {MIN_ESS}"


def warn_unless(trusted: bool, verdict: Verdict, stacklevel: int) -> None:
    """Raise the advice as a warning; `stacklevel` counts from the caller."""
    if not trusted:
        warnings.warn(verdict.advice, ConvergenceWarning, stacklevel=stacklevel + 1)
