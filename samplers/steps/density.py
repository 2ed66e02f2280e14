"""The density that a chain's moves keep, written from the priors that its kernels hold.

`audit` sets it against the model's own ``logp``, so that the two cannot drift apart unnoticed.
"""

from collections.abc import Mapping

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.special import gammaln

from parsimix.models import variables
from parsimix.models.components.covariances import assemble, matrix_name, part_dims
from parsimix.models.components.resolved import resolve
from parsimix.models.hyperparameters import Learned
from parsimix.numerics.band import from_band
from parsimix.samplers.chain import Chain

Point = Mapping[str, np.ndarray]


def log_densities(chain: Chain, point: Point) -> dict[str, float]:
    """Each variable's term at `point`, which holds `chain`'s hyperparameters and partition.

    The labels and latent cells are counted with the rows, under "x".
    """
    mixture, prior = chain.mixture, chain.component.prior
    (n_slots, d), unit = point["means"].shape, mixture.scale
    terms = _hyperparameters(chain, point) | _partition(chain, point) | _parts(chain, point)

    whole = assemble(np, chain.mixture.family, dict(point), n_slots, d)
    factors = np.sqrt(whole) if chain.mixture.family.diagonal else np.linalg.cholesky(whole)
    gaps = point["means"] - (mixture.center + unit * prior.mean)
    widened = factors / np.sqrt(prior.kappa)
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
    learned = (each for each in resolve(chain.mixture) if isinstance(each, Learned))
    terms = {each.name: each.log_density(point[each.name]) for each in learned}
    return chain.mixture.partition.log_latent(chain.latent) | terms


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
    family, dof, unit = chain.mixture.family, chain.component.prior.dof, chain.mixture.scale
    diagonal = chain.component.prior.scale[:, 0] * unit**2
    if chain.component.prior.of_spread.learned:  # the point may have turned axes in another order
        diagonal = dof * point["spread"] * unit**2
    form = matrix_name(family)
    scales = {
        form: diagonal[0] if family.spherical else diagonal,
        "volumes": dof,
        "volume": stats.gmean(diagonal),
    }
    terms = {}
    for name in part_dims(family):
        if name == form and family.full:
            lower = from_band(chain.component.prior.scale)
            scale = (lower + np.tril(lower, -1).T) * np.outer(unit, unit)
            matrices = np.moveaxis(point[name].reshape(-1, *scale.shape), 0, -1)
            terms[name] = np.sum(stats.invwishart.logpdf(matrices, dof, scale))
        elif name in scales:
            terms[name] = stats.invgamma.logpdf(point[name], dof / 2, scale=scales[name] / 2).sum()
        else:
            terms[name] = 0.0  # a rotation is uniform
    return terms
