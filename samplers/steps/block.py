"""One mixture of a PyMC model, as `MixtureGibbs` samples it given the model's other variables."""

from typing import Any

import numpy as np
import pymc as pm

from parsimix.models.components.covariances import part_dims
from parsimix.models.components.independent import IndependentPrior
from parsimix.models.marks import Mark
from parsimix.models.mixture import Mixture
from parsimix.models.terms import Term, other_terms, values_in
from parsimix.samplers import engine, export
from parsimix.samplers.chain import Chain, Draw
from parsimix.samplers.coupled.chain import CoupledChain
from parsimix.samplers.coupled.target import Target
from parsimix.samplers.numbering import Numbering
from parsimix.samplers.rows import Rows
from parsimix.samplers.steps.audit import BY_HAND, DensityCheck, refuse
from parsimix.samplers.steps.coupling import Coupling
from parsimix.samplers.steps.functions import Point, PointFunction
from parsimix.samplers.steps.own_prior import ModelPrior
from parsimix.samplers.steps.reference import settle
from parsimix.samplers.steps.truncation import with_defaults
from parsimix.samplers.warmup import warm_up

_LONE_DRAW = 8e5  # nominal nanoseconds of moves, which outweigh exporting one draw and NUTS

Draws = dict[str, Any]  # by name, with the draws on a first axis


def _check_reach(mark: Mark, terms: list[Term]) -> None:
    """The moves for other terms know the 14 families' parameters, and the labels."""
    for term in terms:
        if mark.mixture.family.low_rank and term.reads:
            reason = f"'{term.variable.name}' reads a mixture of a low-rank family"
            refuse(reason, f"Use one of px.families. {BY_HAND}")
        if not term.reads.isdisjoint({"branches", "concentration", "dispersion"}):
            refuse(f"'{term.variable.name}' reads the discrete columns' rates", BY_HAND)


class Block:
    """What all chains share, and the present one. `point` is the model's initial point.

    Attributes
    ----------
    start : dict
        Values for the variables behind its data, which chains begin from.
    explicit : list of str
        The model's names of its means and covariances, if other terms or the user's prior keep
        those from being integrated out.
    """

    def __init__(self, model: pm.Model, mark: Mark, point: Point) -> None:
        self.mark, self.coupling, self.prior, self._read_data = mark, None, None, None
        terms, self._moving = other_terms(model, mark), False
        _check_reach(mark, terms)
        if any(term.reads for term in terms):
            self.coupling = Coupling(model, mark, terms)
            self.coupling.probe(point)
        self.mixture, self.start = settle(model, mark, point)
        self.rows, self.usual_slots = Rows(self.mixture), np.zeros(self.mixture.shape[0])
        if mark.tensor:
            rows = model.replace_rvs_by_values([mark.data_in(model)])
            self._moving, self._center = bool(values_in(model, rows)), self.mixture.center.copy()
            self._read_data = PointFunction(model, rows, once=not self._moving)
        if isinstance(self.mixture.prior, IndependentPrior):
            self.prior = ModelPrior(model, mark, self.mixture, {**point, **self.start})
            self.mixture = self.prior.proposal(self._conjugate_pilot())
        reads = self.coupling.reads - {"labels"} if self.coupling else ()
        parameters = ["means", *part_dims(self.mixture.family)] if reads or self.prior else []
        self.explicit = [mark.prefix + name for name in parameters]

    def _conjugate_pilot(self) -> Chain:
        chain = Chain(
            with_defaults(self.mixture), self.rows, np.random.default_rng(0), self.mark.truncation
        )
        warm_up(chain, 0)
        return chain

    @property
    def stands_alone(self) -> bool:
        """Whether nothing but its hyperparameters can change its posterior between draws."""
        return not (self.coupling or self.prior or self.mark.tensor)

    def begin(self, mixture: Mixture, rng: np.random.Generator, index: int) -> None:
        """Warm up chain number `index`, on `mixture` with numbers for its hyperparameters."""
        if self.mark.recentered:
            self.mixture.center[:] = self._center
        self.rng: np.random.Generator | None = rng
        # The kappa of an own prior's proposals is too low to find clusters under.
        first = mixture.given({"prior.kappa": None}) if self.prior else mixture
        self.chain = Chain(first, self.rows, rng, self.mark.truncation)
        warm_up(self.chain, index)
        self.chain.set_priors(mixture)
        self.chain.numbering = Numbering(self.usual_slots)
        self._values, self._drawn, self._coupled = mixture.table.values, False, None
        if self.coupling or self.prior:
            self._coupled = CoupledChain(self.chain, self.mark.truncation, bool(self.prior))
        if self.prior:
            self.prior.seed(rng)

    def end(self) -> None:
        """Drop the chain, so that the step can be sent to other processes."""
        del self.chain, self.found
        self.rng = self._coupled = None

    def check(self, density: DensityCheck, point: Point) -> None:
        """Refuse the model unless it is what the moves take it for at `point`, the last draw."""
        found = {name: values[0] for name, values in self.found.items() if len(values)}
        density(self.chain, found, point, self.prior.reads if self.prior else ())
        if self.coupling:
            self.coupling.probe(point)

    def read_data(self, point: Point) -> None:
        """Give the chain the rows at `point`."""
        if not self._read_data or np.array_equal(rows := self._read_data(point)[0], self._values):
            return
        if rows.shape != self._values.shape or self.rows.cell_period:
            raise ValueError(
                "The mixture's data have changed since its step was made. Make a new step, as "
                "pm.sample does if it is given none."
            )
        if self.mark.recentered:  # the rows, the chain and the prior all read this one array
            self.mixture.center[:] = self._center + (rows - self.mixture.table.values).mean(axis=0)
        self._values = rows.copy()
        self.chain.set_rows(rows)

    def draw(self, point: Point, count: int, tune: bool) -> tuple[Draws, Draws]:
        """The next `count` draws: of all that it changes, by the model's names, and of statistics.

        A block that does not stand alone makes only one.
        """
        self.read_data(point)
        draws, cells, theirs, chain = [], [], {}, self.chain
        iterations = chain.schedule.iterations
        if self.mark.tensor:
            iterations = max(iterations, round(_LONE_DRAW / chain.schedule.work))
        for _ in range(count):
            if self._coupled:
                draw, sources = self._advance_coupled(self._coupled, point, tune)
            else:
                chain.advance(iterations)
                if self.rows.cell_period:
                    chain.run(engine.DRAW_CELLS)  # PyMC checks even those that moves seldom draw
                draw = chain.snapshot()
            draws.append(draw)
            if "cells" in self.mark.free:
                exact = not self.rows.cell_period  # and then the first cell stands in
                cells.append(self._values[0, :1] if exact else self.rows.latent_cells(chain.data))
        slots, rng = self.mark.truncation, chain.rng
        self.found = export.everything(self.rows, draws, slots, rng) | {"cells": cells}
        known = filter(self.found.__contains__, self.mark.free)  # `check` refuses any other
        values = {self.mark.prefix + name: self.found[name] for name in known}
        if self.coupling:
            theirs = self.coupling.follow(point, sources)
            after = {**point, **theirs, **{name: each[0] for name, each in values.items()}}
            self.coupling.verify(point, after, sources, rng)
        truncated = export.is_truncated(self.mixture, draws, slots, rng)
        stats = export.statistics(self.rows, draws) | {"truncated": truncated}
        return values | {name: [value] for name, value in theirs.items()}, stats

    def _advance_coupled(
        self, coupled: CoupledChain, point: Point, tune: bool
    ) -> tuple[Draw, np.ndarray]:
        """One draw, and the slot of `point` that each of its slots was."""
        target = self.coupling.target(point) if self.coupling else Target()
        if self.prior:
            self.prior.point = point
        if self._drawn and self._moving:  # NUTS may have carried them along with the data
            coupled.set_means(point[self.mark.prefix + "means"])
        coupled.advance(target._replace(prior=self.prior), tune)
        if not (coupled.possible or tune):
            raise ValueError(
                "No state that the sampler found while tuning has any density under the terms in "
                "the mixture's components. Tune for longer, or soften a constraint into a penalty."
            )
        self._drawn = True
        return coupled.snapshot()
