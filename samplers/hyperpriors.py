"""Hyperparameters that users gave a PyMC prior, sampled with the components integrated out.

Each is slice sampled against its own prior, the partition's probability and the clusters' evidence.
One evaluation costs O(K) and touches no row.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from parsimix.models.mixture import Mixture
from parsimix.models.pymc_model import add_hyperparameters
from parsimix.models.terms import log_terms
from parsimix.samplers import engine
from parsimix.samplers.chain import Chain
from parsimix.samplers.steps.functions import PointFunction

# Most variables are logarithms or logits, whose slices are narrower than this. So only some updates
# pay for stepping out, and those have a bound for flat densities, which keeps them exact.
_WIDTH, _STEPPING_SHARE, _STEPS_OUT = 6.0, 0.2, 32


def slice_sample(
    log_density: Callable[[float], float], start: float, rng: np.random.Generator
) -> None:
    """One update by stepping out and shrinking (Neal 2003), to the last value that it evaluates."""
    level = log_density(start) - rng.exponential()
    low = start - _WIDTH * rng.random()
    high = low + _WIDTH
    steps = _STEPS_OUT if rng.random() < _STEPPING_SHARE else 0
    steps_down = int(rng.random() * (steps + 1))
    for _ in range(steps_down):
        if not log_density(low) > level:
            break
        low -= _WIDTH
    for _ in range(steps - steps_down):
        if not log_density(high) > level:
            break
        high += _WIDTH
    while True:
        candidate = low + (high - low) * rng.random()
        if log_density(candidate) > level or candidate == start:
            return
        low, high = (candidate, high) if candidate < start else (low, candidate)


class Hyperpriors:
    """The PyMC variables behind the hyperparameters of one or more mixtures.

    Each of `mixtures` comes with the model's name for each of its `variables`. The value
    variables in `sampled`, by default all, are updated; others are read from the point. The kernels
    replace the densities of each mixture's own variables, but for those that `explicit` names.
    """

    def __init__(
        self,
        model: pm.Model,
        mixtures: Sequence[tuple[Mixture, dict[str, str]]],
        sampled: Sequence[Any] | None = None,
        explicit: Sequence[Sequence[str]] = ((),),
    ) -> None:
        self.mixtures, self._explicit = mixtures, explicit
        self._owners = [{key.split(".")[0] for key in names} for _, names in mixtures]
        wanted = [model.named_vars[name] for _, names in mixtures for name in names.values()]
        values = model.replace_rvs_by_values(wanted)
        upstream = set(ancestors(wanted))
        own = [v for v in model.basic_RVs if hasattr(v.tag, "parsimix_mark")]
        parents = [model.rvs_to_values[v] for v in model.free_RVs if v in upstream - set(own)]
        self.sampled = [value.name for value in parents if sampled is None or value in sampled]
        own = [v for v in own if not any(v.name in names for names in explicit)]
        terms = log_terms(model, [v for v in (*model.basic_RVs, *model.potentials) if v not in own])
        entered = [term.sum() for term in terms if set(parents) & set(ancestors([term]))]
        self._evaluate = PointFunction(model, [pt.add(0.0, 0.0, *entered), *values])

    def resolve(self, point: dict[str, Any]) -> tuple[float, list[Mixture]]:
        """The log prior at `point`, and each mixture with numbers for its variables."""
        log_prior, *values = self._evaluate(point)
        numbers = (np.array(value)[()] for value in values)
        mixtures = [m.given({key: next(numbers) for key in names}) for m, names in self.mixtures]
        return float(log_prior), mixtures

    def start(self, point: dict[str, Any]) -> list[Mixture]:
        """Resolve a starting point, and explain one that is out of range."""
        log_prior, mixtures = self.resolve(point)
        try:
            for mixture in mixtures:
                mixture.check()
        except ValueError as error:
            raise ValueError(
                f"A hyperparameter starts out of range: {error} Give it a prior that keeps to it."
            ) from None
        if not math.isfinite(log_prior):
            raise ValueError("The model's log density is not finite at the starting values.")
        return mixtures

    def _log_density(self, point: dict[str, Any], chains: Sequence[Chain]) -> float:
        """If it is finite, the chains have taken on the values at `point`."""
        total, mixtures = self.resolve(point)
        if not math.isfinite(total):
            return -math.inf
        each = zip(chains, mixtures, self._owners, self._explicit, strict=True)
        for chain, mixture, owners, explicit in each:
            try:
                mixture.check_ranges(owners)
            except ValueError:
                return -math.inf
            chain.mixture = mixture
            if "partition" in owners:
                total += mixture.partition.for_moves(chain.latent).log_probability(chain.sizes)
            if "prior" in owners:
                chain.set_priors(mixture)
                total += 0.0 if explicit else chain.run(engine.LOG_JOINT)
        return total

    def update(
        self, point: dict[str, Any], chains: Sequence[Chain], rng: np.random.Generator
    ) -> dict[str, Any]:
        """Update each element of each sampled variable, and hand the result to the chains."""
        point = point | {name: np.array(point[name]) for name in self.sampled}
        for name in self.sampled:
            for position in range(point[name].size):
                self._update_element(point, point[name].reshape(-1), position, chains, rng)
        if not self.sampled:  # another step samples them all
            for chain, mixture in zip(chains, self.resolve(point)[1], strict=True):
                chain.set_priors(mixture)
        return point

    def _update_element(
        self,
        point: dict[str, Any],
        flat: np.ndarray,
        position: int,
        chains: Sequence[Chain],
        rng: np.random.Generator,
    ) -> None:
        # An integer is the floor of a real number, which the same sampler can move.
        whole = flat.dtype.kind != "f"

        def log_density(value: float) -> float:
            flat[position] = math.floor(value) if whole else value
            return self._log_density(point, chains)

        slice_sample(log_density, flat[position] + (rng.random() if whole else 0.0), rng)


class StandaloneHyperpriors(Hyperpriors):
    """The variables of one mixture in a model of their own, for sampling without `pm.sample`."""

    def __init__(self, mixture: Mixture) -> None:
        outer = pm.Model.get_context(error_if_none=False)
        if outer and (outer.root.observed_RVs or outer.root.potentials):
            raise ValueError(
                "px.fit samples the priors of its hyperparameters alone, but the model around it "
                "has other data or potentials. Use px.mixture_model and pm.sample for that model."
            )
        model = self._model = pm.Model(model=None)
        named = add_hyperparameters(model, mixture)
        super().__init__(model, [(mixture, {key: v.name for key, v in named.items()})])
        self.initial_point = model.initial_point(random_seed=0)
        shown = [*model.free_RVs, *model.deterministics]
        self._names = [variable.name for variable in shown]
        self._show = model.compile_fn(
            model.replace_rvs_by_values(shown), inputs=model.value_vars, on_unused_input="ignore"
        )

    def point_at(self, draw: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """The inverse of `named_values`."""
        values = self._transform(*(draw[variable.name] for variable in self._model.free_RVs))
        return {v.name: np.array(x) for v, x in zip(self._model.value_vars, values, strict=True)}

    @cached_property
    def _transform(self) -> Any:
        free, transforms = self._model.free_RVs, self._model.rvs_to_transforms
        values = [
            transforms[v].forward(v, *v.owner.inputs) if transforms[v] else v.copy() for v in free
        ]
        return pytensor.function(free, values, mode="FAST_COMPILE", allow_input_downcast=True)

    def named_values(self, point: dict[str, Any]) -> dict[str, np.ndarray]:
        """The user's variables at `point`, untransformed."""
        return dict(zip(self._names, map(np.array, self._show(point)), strict=True))
