"""The density that a chain's moves keep, written from the priors that its kernels hold.

`audit` sets it against the model's own ``logp``, so that the two cannot drift apart unnoticed.
"""

from itertools import repeat

import numpy as np
from scipy import stats

from parsimix.models import variables
from parsimix.models.components.covariances import assemble, matrix_name, part_dims
from parsimix.models.components.resolved import resolve
from parsimix.models.hyperparameters import Learned
from parsimix.models.partitions.distributions import log_orders, log_sizes
from parsimix.numerics import band, entry, wishart
from parsimix.numerics.stacks import Gaussians, roots_of
from parsimix.samplers.chain import Chain
from parsimix.samplers.steps.functions import Point


def log_densities(chain: Chain, point: Point) -> dict[str, float]:
    """Each variable's term at `point`, which holds `chain`'s hyperparameters and partition.

    The labels and latent cells are counted with the rows, under "x".
    """
    mixture, prior = chain.mixture, chain.component.prior
    (n_slots, d), unit = point["means"].shape, mixture.scale
    learned = (each for each in resolve(mixture) if isinstance(each, Learned))
    terms = {each.name: each.log_density(point[each.name]) for each in learned}
    terms |= mixture.partition.log_latent(chain.latent) | _partition(chain, point)
    terms |= _parts(chain, point)

    means, whole = point["means"], assemble(np, mixture.family, dict(point), n_slots, d)
    center = mixture.center + unit * prior.mean
    terms["means"] = sum(map(_gaussian, means[:, None], repeat(center), whole / prior.kappa))

    rows = mixture.table.filled
    if (bounds := mixture.table.closed_bounds()) is not None:
        rows[bounds[0] < bounds[1]] = point["cells"]
    for slot in np.unique(point["labels"]):
        terms["x"] += _gaussian(rows[point["labels"] == slot], means[slot], whole[slot])
    return terms


def _gaussian(rows: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> float:
    return Gaussians(mean[None], spread[None]).log_sums(rows, np.ones(1), np.zeros(1, int)).sum()


def _partition(chain: Chain, point: Point) -> dict[str, float]:
    prior = chain.mixture.partition.conditional(chain.latent)
    sizes = np.bincount(point["labels"], minlength=len(point["means"]))
    if variables.breaks_sticks(chain.mixture):
        log_weights = np.log(variables.stick_weights(np, point["sticks"])[sizes > 0])
        sticks = stats.expon.logpdf(point["sticks"], scale=1 / vars(prior)["alpha"]).sum()
        return {"sticks": sticks, "x": sizes[sizes > 0] @ log_weights}
    return {
        "real_sizes": log_sizes(prior, sizes),
        "log_masses": stats.loggamma.logpdf(point["log_masses"], prior.weight_shapes(sizes)).sum(),
        "x": -log_orders(sizes),
    }


def _parts(chain: Chain, point: Point) -> dict[str, float]:
    family, prior, unit = chain.mixture.family, chain.component.prior, chain.mixture.scale
    scale = prior.scale * (band.to_band(np.outer(unit, unit)) if family.full else np.c_[unit**2])
    if prior.of_spread.learned:  # the point may have rotated axes in another order
        scale[:, 0] = prior.dof * point["spread"] * unit**2
    scales = {
        matrix_name(family): scale[:1] if family.spherical else scale,
        "volumes": np.full((1, 1), prior.dof),
        "volume": np.full((1, 1), prior.volume_scale * stats.gmean(unit**2)),
    }
    terms = dict.fromkeys(part_dims(family), 0.0)  # a rotation is uniform
    for name in scales.keys() & terms:
        d, width = scales[name].shape
        roots = roots_of(np.reshape(point[name], (-1, d, d) if width > 1 else (-1, d)))
        terms[name] = _log_wishart(prior.dof, scales[name], roots, np.empty((d, width)))
    return terms


@entry
def _log_wishart(dof: float, scale: np.ndarray, roots: np.ndarray, work: np.ndarray) -> float:
    total = 0.0
    for index in range(len(roots)):
        total += wishart.log_density(False, dof, scale, roots[index], work)
    return total
