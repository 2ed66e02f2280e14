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

from parsimix.models.marks import marks_of
from parsimix.samplers import export
from parsimix.samplers.hyperpriors import Hyperpriors
from parsimix.samplers.numbering import number_by_size
from parsimix.samplers.steps.audit import DensityCheck, audit
from parsimix.samplers.steps.block import Block
from parsimix.samplers.steps.nuts import ConditionalNUTS

_BATCH_WORK = 2e7  # outweighs one export, and keeps the progress bar moving
_PILOT_DRAWS, _CHECKED_DRAWS = 9, 2  # a majority for each row's slot; checks are slow


class MixtureGibbs(BlockedStep):
    """Gibbs sampler for the variables of `mixture_model` and the priors of its hyperparameters.

    `pm.sample` assigns it by itself. Each chain finds its own start, so initial values for the
    mixture's variables are not used. Components are numbered to match a short pilot chain, so that
    a number follows one cluster through the draws of all chains.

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
        If the step would not sample the model exactly: it was changed after building, its
        ``logp`` is not the step's own density, or another term reads what no move can keep.
    """

    name = "mixture_gibbs"
    default_tune_steps = 200  # the warm-up does the rest; these are for other steps
    stats_dtypes_shapes: dict[str, Any] = {
        **dict.fromkeys(export.STATISTICS, (np.float64, [])),
        "truncated": (bool, []),
        "warning": (SamplerWarning, None),
    }

    def __init__(
        self,
        vars: Sequence[Any] | None = None,
        model: Any = None,
        rng: Any = None,
        initial_point: dict[str, Any] | None = None,
        **_: Any,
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
        point = initial_point or model.initial_point(random_seed=0)
        self.blocks = [Block(model, mark, point) for mark in self.marks]
        self.hyperpriors = None
        if any(mark.hyperparameters for mark in self.marks):
            mixtures = [(block.mixture, block.mark.hyperparameters) for block in self.blocks]
            explicit = [block.explicit for block in self.blocks]
            self.hyperpriors = Hyperpriors(model, mixtures, self.vars, explicit)
        self.tune = True
        self._run_pilot(model, dict(point))
        self.rng = np.random.default_rng(rng)
        self._ready: deque[tuple[dict[str, Any], dict[str, Any]]] = deque()
        self._warned = False
        # PyMC computes R-hat for the label of each row, and a label may never change.
        warnings.filterwarnings(
            "ignore",
            "(invalid value|divide by zero) encountered in (scalar )?divide",
            RuntimeWarning,
            r"arviz(\.stats|_stats\.base)\.diagnostics",
        )

    def _run_pilot(self, model: pm.Model, point: dict[str, Any]) -> None:
        """Check the model along a short chain, and find each row's usual slot in it."""
        self.rng = np.random.default_rng(0)  # so that a model is always accepted or always refused
        point = self._begin(point, 0)
        checks = [DensityCheck(model, mark) for mark in self.marks]
        for draw in range(_PILOT_DRAWS):
            if self.hyperpriors and 0 < draw <= _CHECKED_DRAWS:
                point = self._update_hyperparameters(point)
            for block, check in zip(self.blocks, checks, strict=True):
                point = point | {k: v[0] for k, v in block.draw(point, 1, True)[0].items()}
                if 0 < draw <= _CHECKED_DRAWS:
                    block.check(check, point)
        for block in self.blocks:
            block.usual_slots = number_by_size(block.chain.numbering.usual)
            block.end()

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        tags = vars(var.tag)
        # The slice sampler does not see the rows, so it leaves a variable behind them to NUTS.
        hyperparameter = "parsimix_hyperparameter" in tags and "parsimix_in_data" not in tags
        ours = "parsimix_mark" in tags or hyperparameter
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE

    def reset_tuning(self) -> None:
        """PyMC calls this before each chain that it runs in turn."""
        self.tune = True

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        # A generator of its own is the one sign of a new chain that PyMC gives in every process.
        if self.blocks[0].rng is not self.rng:
            # PyMC spawns each chain's generator from one seed, so the key counts the chains.
            index = sum(getattr(self.rng.bit_generator.seed_seq, "spawn_key", ()))
            point, self._warned = self._begin(point, index), False
            self._ready.clear()
        elif self.hyperpriors:
            point = self._update_hyperparameters(point)
        if not self._ready:
            self._draw_ahead(point)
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

    def _begin(self, point: dict[str, Any], index: int) -> dict[str, Any]:
        """Warm up chain number `index` of each mixture, and give the point that they start from."""
        mixtures = [block.mixture for block in self.blocks]
        for block in self.blocks:
            point = point | block.start
        if self.hyperpriors:
            mixtures = self.hyperpriors.start(point)
        for block, mixture in zip(self.blocks, mixtures, strict=True):
            block.begin(mixture, self.rng, index)
        return point

    def _update_hyperparameters(self, point: dict[str, Any]) -> dict[str, Any]:
        assert self.hyperpriors is not None
        for block in self.blocks:
            block.read_data(point)
        return self.hyperpriors.update(point, [block.chain for block in self.blocks], self.rng)

    def _draw_ahead(self, point: dict[str, Any]) -> None:
        """With nothing to exchange with other steps, many draws are made and exported together."""
        count = 1
        if not self.hyperpriors and all(block.stands_alone for block in self.blocks):
            work = sum(block.chain.schedule.draw_work for block in self.blocks)
            count = max(1, int(_BATCH_WORK / work))
        values: dict[str, Any] = {}
        stats: dict[str, Any] = dict.fromkeys(export.STATISTICS, 0.0) | {"truncated": False}
        for block in self.blocks:
            found, own_stats = block.draw(point, count, self.tune)
            point = point | {name: each[0] for name, each in found.items()}
            values |= found
            stats = {name: total + own_stats[name] for name, total in stats.items()}
        for s in range(count):
            self._ready.append(
                ({n: v[s] for n, v in values.items()}, {n: v[s] for n, v in stats.items()})
            )


# Ties in competence go to the earliest, and PyMC's categorical sampler would tie for the labels.
STEP_METHODS[:0] = [MixtureGibbs, ConditionalNUTS]
