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
from parsimix.samplers import engine, export
from parsimix.samplers.chain import Chain
from parsimix.samplers.hyperpriors import Hyperpriors
from parsimix.samplers.numbering import Numbering, number_by_size
from parsimix.samplers.rows import Rows
from parsimix.samplers.steps.audit import DensityCheck, audit
from parsimix.samplers.warmup import warm_up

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
        If the step would not sample the model exactly: it was changed after building, or its
        ``logp`` is not the step's own density.
    """

    name = "mixture_gibbs"
    default_tune_steps = 200  # the warm-up does the rest; these are for other steps
    stats_dtypes_shapes: dict[str, Any] = {
        **dict.fromkeys(export.STATISTICS, (np.float64, [])),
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
        self._usual_slots = self._run_pilot(model)
        self.rng = np.random.default_rng(rng)
        self.tune = True
        self._chains: list[Chain] = []
        self._ready: deque[tuple[dict[str, Any], dict[str, Any]]] = deque()
        self._warned = False
        # PyMC computes R-hat for the label of each row, and a label may never change.
        warnings.filterwarnings(
            "ignore",
            "(invalid value|divide by zero) encountered in (scalar )?divide",
            RuntimeWarning,
            r"arviz(\.stats|_stats\.base)\.diagnostics",
        )

    def _run_pilot(self, model: pm.Model) -> list[np.ndarray]:
        """Check the model's density along a short chain, and give each row's usual slot in it."""
        rng = np.random.default_rng(0)  # so that one model is always accepted or always refused
        point = model.initial_point(random_seed=0) if self.hyperpriors else {}
        chains = self._warm_chains(point, rng, 0)
        checks = [DensityCheck(model, mark) for mark in self.marks]
        for draw in range(_PILOT_DRAWS):
            if self.hyperpriors and draw < _CHECKED_DRAWS:
                point = self.hyperpriors.update(point, chains, rng)
            for mark, chain, check in zip(self.marks, chains, checks, strict=True):
                found, _ = _draw(mark, chain, 1)
                if draw < _CHECKED_DRAWS:
                    check(chain, {name: values[0] for name, values in found.items()}, point)
        return [number_by_size(chain.numbering.usual) for chain in chains]

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Competence:
        ours = hasattr(var.tag, "parsimix_mark") or hasattr(var.tag, "parsimix_hyperparameter")
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        # A generator of its own is the one sign of a new chain that PyMC gives in every process.
        if not self._chains or self._chains[0].rng is not self.rng:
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

    def _warm_chains(
        self, point: dict[str, Any], rng: np.random.Generator, index: int
    ) -> list[Chain]:
        mixtures = [mark.mixture for mark in self.marks]
        if self.hyperpriors:
            mixtures = self.hyperpriors.start(point)
        chains = []
        for mixture, mark, rows in zip(mixtures, self.marks, self.rows, strict=True):
            chains.append(Chain(mixture, rows, rng, mark.truncation))
            warm_up(chains[-1], index)
        return chains

    def _start(self, point: dict[str, Any]) -> None:
        # PyMC spawns each chain's generator from one seed, so the key counts the chains.
        index = sum(getattr(self.rng.bit_generator.seed_seq, "spawn_key", ()))
        self._chains = self._warm_chains(point, self.rng, index)
        for chain, usual in zip(self._chains, self._usual_slots, strict=True):
            chain.numbering = Numbering(usual)
        self._ready.clear()
        self._warned = False

    def _draw_ahead(self, count: int) -> None:
        values: dict[str, Any] = {}
        stats: dict[str, Any] = dict.fromkeys(export.STATISTICS, 0.0) | {"truncated": False}
        for mark, chain in zip(self.marks, self._chains, strict=True):
            found, own_stats = _draw(mark, chain, count)
            values |= {mark.prefix + name: found[name] for name in mark.free}
            stats = {name: total + own_stats[name] for name, total in stats.items()}
        for s in range(count):
            self._ready.append(
                ({n: v[s] for n, v in values.items()}, {n: v[s] for n, v in stats.items()})
            )


def _draw(mark: Mark, chain: Chain, count: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The mixture's variables and the statistics of the chain's next `count` draws."""
    mixture, rows, slots = mark.mixture, chain.rows, mark.truncation
    draws, cells = [], []
    for _ in range(count):
        chain.advance()
        if rows.cell_period:
            chain.run(engine.DRAW_CELLS)  # PyMC checks even the finest, which the moves seldom draw
            cells.append(rows.latent_cells(chain.data))
        draws.append(chain.snapshot())
    found = export.everything(rows, draws, slots, chain.rng) | ({"cells": cells} if cells else {})
    truncated = export.is_truncated(mixture, draws, slots, chain.rng)
    return found, export.statistics(rows, draws) | {"truncated": truncated}


# Ties in competence go to the earliest, and PyMC's categorical sampler would tie for the labels.
STEP_METHODS.insert(0, MixtureGibbs)
