"""One chain's passage between the prior and the posterior, by admitting rows or taking them out.

Each stage is the posterior of the first so many rows, so every move serves there as it is. Raising
the likelihood to a power would not do: clusters then vanish all at once, at a barrier that grows
with the rows.
"""

from dataclasses import replace

import numpy as np

from parsimix.models.mixture import Mixture
from parsimix.samplers import engine
from parsimix.samplers.admission import FEWER, MORE, PRESENT
from parsimix.samplers.chain import Chain
from parsimix.samplers.hyperpriors import StandaloneHyperpriors
from parsimix.samplers.iteration import Moves
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up

ITERATIONS = 2  # for a draw: one fresh, and one that mirrors it
_PRIOR_ITERATIONS = 20  # a vague prior mixes slowly, but with no rows they cost next to nothing
_PRIOR_DRAWS = 20  # which forget the start
_DISCARDED = 0.1  # of each stage's draws, while it takes in the change of rows


def summed(mixture: Mixture) -> Mixture:
    """The same model with the partition prior's own variables summed out."""
    return replace(mixture, partition=mixture.partition.without_latent())


class Bridge:
    """A chain on `rows`, whose mixture must be `summed`. `priors` samples the user's variables."""

    def __init__(
        self, rows: Rows, priors: StandaloneHyperpriors | None, rng: np.random.Generator
    ) -> None:
        self.priors, self.point = priors, priors.initial_point if priors else {}
        self.chain = Chain(priors.start(self.point)[0] if priors else rows.mixture, rows, rng)
        self.admission = self.chain.sampler.admission
        self.admission.has_cells = rows.cell_period > 0

    def start_at_posterior(self, index: int) -> None:
        warm_up(self.chain, index)
        self.admission.fewer = self.admission.more = self.chain.rows.n
        self._sample(self.chain.schedule.iterations * 10)

    def start_at_prior(self) -> None:
        chain = self.chain
        chain.set_labels(np.zeros(chain.rows.n, int))
        chain.guess_parameters()
        chain.data.n = chain.clusters.K = self.admission.fewer = self.admission.more = 0
        chain.follow(Moves())
        self._sample(_PRIOR_DRAWS)

    def cross(self, stages: np.ndarray, draws: int) -> np.ndarray:
        """Visit each number of rows in `stages`, from the end where the chain is.

        Returns log weights (2, len(stages) - 1, draws) for the ratio of each stage's evidence to
        the last one's: at draws from the larger stage, and from the smaller.
        """
        chain, rising = self.chain, self.chain.data.n == 0
        ends, ratios = np.pad(stages, 1, "edge"), np.empty((2, len(stages), draws))
        for stage in range(len(stages))[:: 1 if rising else -1]:
            self.admission.fewer, n, self.admission.more = ends[stage : stage + 3]
            if n:
                chain.replan()
            else:
                chain.follow(Moves())
            ratios[:, stage] = self._sample(draws + int(_DISCARDED * draws) + 1)[:, -draws:]
            chain.run(engine.GROW if rising else engine.SHRINK)
        return np.array([ratios[0, 1:], ratios[1, :-1]])

    def _sample(self, draws: int) -> np.ndarray:
        chain, found = self.chain, []
        self.admission.iterations = ITERATIONS if chain.data.n else _PRIOR_ITERATIONS
        for count in [1] * draws if self.priors else [draws]:
            if self.priors:
                self.point = self.priors.update(self.point, [chain], chain.rng)
            chain.make_room(chain.n_clusters)
            self._tabulate()
            self.admission.log_ratios = np.empty((2, count))
            chain.run(engine.BRIDGE, count)
            found.append(self.admission.log_ratios)
        return np.concatenate(found, axis=1)

    def _tabulate(self) -> None:
        clusters, prior = self.chain.clusters, self.chain.mixture.partition
        tables = self.admission.log_v
        counts = {FEWER: self.admission.fewer, PRESENT: clusters.data.n, MORE: self.admission.more}
        tables[:] = -np.inf
        for position, n in counts.items():
            if n:
                table = prior.log_v_table(n, clusters.capacity)
                tables[position, : len(table)] = table - prior.log_total(n)
        clusters.set_prior(tables[PRESENT], prior.discount)
        tables[:, 0] = 0.0  # no rows have one partition, which is empty
