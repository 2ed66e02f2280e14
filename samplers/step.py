"""The PyMC step method. Importing this module makes `pm.sample` choose it for our models."""

import warnings
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
from pymc.stats.convergence import SamplerWarning, WarningType
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.util import get_value_vars_from_user_vars

from parsimix.models.marks import Mark, marks_of
from parsimix.models.variables import FREE_LABELS, LATENT_CELLS
from parsimix.samplers import export
from parsimix.samplers.audit import audit
from parsimix.samplers.chain import Chain, Draw
from parsimix.samplers.hyperpriors import Hyperpriors
from parsimix.samplers.kernels import engine
from parsimix.samplers.rows import Rows
from parsimix.samplers.warmup import warm_up

_BATCH_WORK = 2e7
_STATISTICS = ("log_likelihood", "log_joint", "log_evidence", "label_entropy")


class MixtureGibbs(BlockedStep):
    """Gibbs sampler for the variables of `mixture_model` and the priors of its hyperparameters.

    `pm.sample` assigns it by itself. Each chain finds its own start, so initial values for the
    mixture's variables are not used.

    Parameters
    ----------
    vars : list, optional
        The variables to sample: all of the mixture's, and any of its hyperparameters. By default,
        all of both.
    model : pymc.Model, optional
        By default, the model in context.

    Raises
    ------
    ValueError
        If the model was changed in a way that this step would not sample exactly.
    """

    name = "mixture_gibbs"
    default_tune_steps = 200
    stats_dtypes_shapes: dict[str, Any] = {
        **dict.fromkeys(_STATISTICS, (np.float64, [])),
        "truncated": (bool, []),
        "warning": (SamplerWarning, None),
    }

    def __init__(
        self, vars: Sequence[Any] | None = None, model: Any = None, rng: Any = None, **_: Any
    ) -> None:
        model = pm.modelcontext(model)
        self.marks = marks_of(model)
        if not self.marks:
            raise ValueError("The model holds no mixture from px.mixture_model.")
        vars = vars or [variable for variable in model.free_RVs if self.competence(variable, False)]
        self.vars = get_value_vars_from_user_vars(vars, model)
        for value in self.vars:
            if not self.competence(model.values_to_rvs[value], False):
                raise ValueError(f"'{value.name}' is not part of a mixture; leave it to PyMC.")
        for mark in self.marks:
            audit(model, mark, self.vars)
        self.rows = [Rows(mark.mixture) for mark in self.marks]
        self.hyperpriors = None
        if any(mark.hyperparameters for mark in self.marks):
            mixtures = [(mark.mixture, mark.hyperparameters) for mark in self.marks]
            own = [v for v in model.basic_RVs if hasattr(v.tag, "parsimix_mark")]
            self.hyperpriors = Hyperpriors(model, mixtures, own, self.vars)
        engine.load()  # before workers start, so that they do not each compile
        self.rng = np.random.default_rng(rng)
        self.tune = True
        self.reset_tuning()

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        ours = hasattr(var.tag, "parsimix_mark") or hasattr(var.tag, "parsimix_hyperparameter")
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE

    def reset_tuning(self) -> None:
        """PyMC calls this before each chain."""
        self._chains: list[Chain] = []
        self._ready: deque[tuple[dict[str, Any], dict[str, Any]]] = deque()
        self._warned = False

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        if not self._chains:
            self._start(point)
        if self.hyperpriors:
            point = self.hyperpriors.update(point, self._chains, self.rng)
        if not self._ready:
            # With nothing to exchange with other steps, draws are made ahead and exported together.
            work = sum(chain.schedule.draw_work for chain in self._chains)
            self._draw_ahead(1 if self.hyperpriors else max(1, int(_BATCH_WORK / work)))
        values, stats = self._ready.popleft()
        if stats["truncated"] and not self._warned:
            self._warned = True
            message = (
                "The truncation binds: the clusters need more components than the model has, so "
                "these draws are not from the posterior. Raise truncation= in px.mixture_model."
            )
            # The warning reaches a caller in this process; the statistic, one in the parent.
            warnings.warn(message, UserWarning, stacklevel=2)
            stats["warning"] = SamplerWarning(WarningType.BAD_PARAMS, message, "warn")
        new = {name: np.array(value, point[name].dtype) for name, value in values.items()}
        return point | new, [stats]

    def _start(self, point: dict[str, Any]) -> None:
        mixtures = [mark.mixture for mark in self.marks]
        if self.hyperpriors:
            mixtures = self.hyperpriors.start(point)
        # PyMC spawns each chain's generator from one seed, so the key counts the chains.
        index = sum(getattr(self.rng.bit_generator.seed_seq, "spawn_key", ()))
        for mixture, mark, rows in zip(mixtures, self.marks, self.rows, strict=True):
            self._chains.append(Chain(mixture, rows, self.rng, mark.truncation))
            warm_up(self._chains[-1], index)

    def _draw_ahead(self, count: int) -> None:
        values: dict[str, Any] = {}
        stats: dict[str, Any] = dict.fromkeys(_STATISTICS, 0.0) | {"truncated": False}
        for mark, chain in zip(self.marks, self._chains, strict=True):
            draws, cells = [], []
            for _ in range(count):
                chain.advance()
                draws.append(chain.snapshot())
                if LATENT_CELLS in mark.free:
                    cells.append(chain.rows.latent_cells(chain.state.tiles))
            found, truncated = self._export(mark, chain.rows, draws)
            values |= {mark.prefix + n: (found | {LATENT_CELLS: cells})[n] for n in mark.free}
            for name, statistic in export.statistics(chain.rows, draws).items():
                stats[name] = stats[name] + statistic
            stats["truncated"] = stats["truncated"] | truncated
        for s in range(count):
            self._ready.append(
                ({n: v[s] for n, v in values.items()}, {n: v[s] for n, v in stats.items()})
            )

    def _export(self, mark: Mark, rows: Rows, draws: list[Draw]) -> tuple[dict[str, Any], Any]:
        mixture, slots = mark.mixture, mark.truncation
        placement, truncated = export.place(mixture, draws, self.rng, slots)
        found = export.scalar_variables(mixture, draws)
        found |= export.components(mixture, draws, placement, slots, self.rng)
        found[FREE_LABELS] = export.labels(rows, draws, placement, slots)
        return found, truncated


# Ties in competence go to the earliest, and PyMC's categorical sampler would tie for the labels.
STEP_METHODS.insert(0, MixtureGibbs)
