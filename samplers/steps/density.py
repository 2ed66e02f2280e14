"""The density that a chain's moves keep, written from the priors that its kernels hold.

`audit` sets it against the model's own ``logp``, so that the two cannot drift apart unnoticed.
"""

from collections.abc import Mapping

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from parsimix.models import variables
from parsimix.models.components.covariances import assemble, form_name, part_dims
from parsimix.models.components.families import Form
from parsimix.models.hyperparameters import GammaPrior
from parsimix.samplers.chain import Chain
from parsimix.samplers.state import from_band

Point = Mapping[str, np.ndarray]


def log_densities(chain: Chain, point: Point) -> dict[str, float]:
    """Each variable's term at `point`, which holds `chain`'s hyperparameters and partition.

    The labels and latent cells are counted with the rows, under "x".
    """
    mixture, state = chain.mixture, chain.state
    (n_slots, d), unit = point["means"].shape, mixture.scale
    terms = _hyperparameters(chain, point) | _partition(chain, point) | _parts(chain, point)

    whole = assemble(np, chain.family, dict(point), n_slots, d)
    factors = np.sqrt(whole) if chain.family.diagonal else np.linalg.cholesky(whole)
    gaps = point["means"] - (mixture.center + unit * state.prior_mean)
    widened = factors / np.sqrt(state.now.kappa)
    terms["means"] = sum(_gaussian(*each) for each in zip(gaps[:, None], widened, strict=True))

    rows = variables.filled_values(mixture)
    if (bounds := mixture.bounds()) is not None:
        rows[bounds[0] < bounds[1]] = point["cells"]
    for slot in np.unique(point["labels"]):
        terms["x"] += _gaussian(rows[point["labels"] == slot] - point["means"][slot], factors[slot])
    return terms


def _gaussian(gaps: np.ndarray, factor: np.ndarray) -> float:
    """Of centred rows, given a Cholesky factor or standard deviations."""
    if factor.ndim == 1:
        return stats.norm.logpdf(gaps, scale=factor).sum()
    white = solve_triangular(factor, gaps.T, lower=True)
    return stats.norm.logpdf(white).sum() - len(gaps) * np.log(factor.diagonal()).sum()


def _hyperparameters(chain: Chain, point: Point) -> dict[str, float]:
    now = chain.state.now
    terms = chain.mixture.partition.log_latent(chain.latent)
    if now.kappa_limit:
        terms["kappa"] = -np.log(now.kappa_limit)
    if now.dof_shape:
        terms["excess_dof"] = GammaPrior(now.dof_shape, now.dof_rate).log_density(
            point["excess_dof"]
        )
    if now.spread_shape:
        terms["spread"] = GammaPrior(now.spread_shape, now.spread_rate).log_density(point["spread"])
    return terms


def _partition(chain: Chain, point: Point) -> dict[str, float]:
    prior = chain.mixture.partition.conditional(chain.latent)
    sizes = np.bincount(point["labels"], minlength=len(point["means"]))
    occupied = sizes[sizes > 0]
    if variables.breaks_sticks(chain.mixture):
        log_weights = np.log(variables.stick_weights(np, point["sticks"])[sizes > 0])
        sticks = stats.expon.logpdf(point["sticks"], scale=1 / vars(prior)["alpha"]).sum()
        return {"sticks": sticks, "x": occupied @ log_weights}
    orders = gammaln(sizes.sum() + 1) - gammaln(sizes + 1).sum()
    placings = gammaln(len(sizes) + 1) - gammaln(len(sizes) - len(occupied) + 1)
    return {
        "real_sizes": prior.log_probability(occupied) + orders - placings,
        "log_masses": stats.loggamma.logpdf(point["log_masses"], prior.weight_shapes(sizes)).sum(),
        "x": -orders,
    }


def _parts(chain: Chain, point: Point) -> dict[str, float]:
    family, dof, unit = chain.family, chain.state.now.dof, chain.mixture.scale
    diagonal = chain.state.scale[:, 0] * unit**2
    if chain.state.now.spread_shape:  # the point may have turned axes in another order
        diagonal = dof * point["spread"] * unit**2
    form = form_name(family)
    scales = {
        form: diagonal[0] if family.form == Form.SPHERE else diagonal,
        "volumes": dof,
        "volume": stats.gmean(diagonal),
    }
    terms = {}
    for name in part_dims(family):
        if name == form and family.form == Form.MATRIX:
            lower = from_band(chain.state.scale)
            scale = (lower + np.tril(lower, -1).T) * np.outer(unit, unit)
            matrices = np.moveaxis(point[name].reshape(-1, *scale.shape), 0, -1)
            terms[name] = np.sum(stats.invwishart.logpdf(matrices, dof, scale))
        elif name in scales:
            terms[name] = stats.invgamma.logpdf(point[name], dof / 2, scale=scales[name] / 2).sum()
        else:
            terms[name] = 0.0  # a rotation is uniform
    return terms
