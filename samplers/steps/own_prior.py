"""An `IndependentPrior` for a coupled chain: the model's own draws and densities of it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from scipy import stats

from parsimix.models.components.covariances import matrix_name
from parsimix.models.components.resolved import default_dof
from parsimix.models.marks import Mark
from parsimix.models.mixture import Mixture
from parsimix.models.terms import log_terms
from parsimix.numerics.stacks import roots_of
from parsimix.samplers.chain import Chain
from parsimix.samplers.coupled.target import Values
from parsimix.samplers.steps.functions import Point, PointFunction

_PILOT_DRAWS = 40  # one draw of a learned scale can be off by a factor of five
_SURVEYED = 400  # prior draws, which place the means to a tenth of their spread


class ModelPrior:
    """The `OwnPrior` of one mixture, given the model's other variables in `point`."""

    def __init__(self, model: pm.Model, mark: Mark, mixture: Mixture, point: Point) -> None:
        self.mixture, self.prefix, self.point, family = mixture, mark.prefix, point, mixture.family
        self.reads: Collection[str] = [
            "means",
            *[matrix_name(family)] * mixture.prior.has_covariances,
        ]
        variables = [model.named_vars[self.prefix + name] for name in self.reads]
        self._densities = PointFunction(model, log_terms(model, variables))
        # A copy of a variable's node is not replaced by its value, though its parents are.
        drawn = [v.owner.clone().outputs[v.index] for v in variables[: 1 + family.own_matrix]]
        drawn = model.replace_rvs_by_values(drawn)
        self._draw, self._rngs = PointFunction(model, drawn), find_rng_nodes(drawn)
        unit = mixture.scale
        self._units = unit**2 if not family.full else np.outer(unit, unit)
        d, log_unit = len(unit), np.log(unit).sum()
        self._log_units = log_unit, log_unit * (d + 1 if family.full else 2 / d**family.spherical)

    def seed(self, rng: np.random.Generator) -> None:
        reseed_rngs(self._rngs, int(rng.integers(2**62)))

    def draw(self) -> tuple[np.ndarray, np.ndarray | None]:
        means, *covariances = self._draw(self.point)
        means = (means - self.mixture.center) / self.mixture.scale
        if not covariances:
            return means, None
        spreads = (
            covariances[0] if self.mixture.family.full else covariances[0].reshape(len(means), -1)
        )
        return means, roots_of(spreads / self._units)

    def log_densities(self, values: Values) -> tuple[np.ndarray, Any]:
        point = {**self.point, **{self.prefix + name: values[name] for name in self.reads}}
        means, *covariances = self._densities(point)
        if not covariances:
            return means + self._log_units[0], None
        by_slot = covariances[0].reshape(len(means) if self.mixture.family.own_matrix else 1, -1)
        return means + self._log_units[0], by_slot.sum(axis=1).squeeze() + self._log_units[1]

    def proposal(self, pilot: Chain) -> Mixture:
        """The mixture with a conjugate prior near this one, for clusters as wide as the `pilot`'s.

        Any such prior is exact, so these choices decide speed alone.
        """
        mixture, conjugate, prior, found = (
            self.mixture,
            pilot.component.prior,
            self.mixture.prior,
            [],
        )
        self.seed(pilot.rng)
        draws = [self.draw() for _ in range(-(-_SURVEYED // len(self.draw()[0])))]
        means = np.concatenate([means for means, _ in draws])
        for _ in range(_PILOT_DRAWS):
            pilot.advance(1)
            found.append(conjugate.scale[:, 0] / conjugate.dof)
        variances = np.mean(found, axis=0)
        kappa = stats.gmean(variances / stats.iqr(means, axis=0, scale="normal") ** 2)
        kappa *= kappa / (
            1 + kappa
        )  # any pull on a mean would widen a tight cluster that is far out
        offset, unit = (0.0, 1.0) if mixture.standardize else (mixture.center, mixture.scale)
        values = {"mean": offset + unit * np.median(means, axis=0), "kappa": float(kappa)}
        if prior.has_covariances:
            dof: Any = default_dof(replace(mixture.family, own_matrix=False), len(variances))
            if mixture.family.own_matrix and mixture.family.diagonal:
                # A prior that is narrower than that is matched: log gamma has variance 2 / dof.
                logs = -2 * np.log(np.concatenate([roots for _, roots in draws])[..., 0])
                if (matched := 2 / logs.var(axis=0).mean()) > dof:
                    dof, variances = matched, np.exp(logs.mean(axis=0))
            values |= {"dof": dof, "scale": dof * variances * unit**2}
        return replace(mixture, prior=prior.given(**values))
