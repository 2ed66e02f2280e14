"""The density that a chain's moves keep, written from the priors that its kernels hold.

`audit` sets it against the model's own ``logp``, so that the two cannot drift apart unnoticed.
"""

import numpy as np
from scipy import stats

from parsimix.models import variables
from parsimix.models.components.covariances import assemble, matrix_name, part_dims
from parsimix.models.components.discrete import CONCENTRATION, DISPERSION
from parsimix.models.components.resolved import resolve
from parsimix.models.components.stack import Stack
from parsimix.models.hyperparameters import Learned
from parsimix.models.partitions.distributions import log_orders, log_sizes
from parsimix.numerics import band, entry, wishart
from parsimix.numerics.records import Records
from parsimix.numerics.stacks import Gaussians, roots_of
from parsimix.samplers.chain import Chain
from parsimix.samplers.steps.functions import Point


def log_densities(chain: Chain, point: Point) -> dict[str, float]:
    """Each variable's term at `point`, which holds `chain`'s hyperparameters and partition.

    The labels and latent cells are counted with the rows, under "x".
    """
    mixture, table, prior = chain.mixture, chain.mixture.table, chain.component.prior
    n_slots, d, trees = len(point["weights"]), mixture.shape[1], mixture.trees
    learned = (each for each in resolve(mixture) if isinstance(each, Learned))
    terms = {each.name: each.log_density(point[each.name]) for each in learned}
    terms |= mixture.partition.log_latent(chain.latent) | _partition(chain, point)
    values = dict(point)
    if mixture.family.low_rank:
        terms |= _factors(chain, point)
    elif d:
        terms |= _parts(chain, point)
        whole = assemble(np, mixture.family, values, n_slots, d)
        values["variances" if mixture.family.diagonal else "covariances"] = whole
    if trees:
        for each in (CONCENTRATION, DISPERSION):
            terms |= {each.name: each.log_density(point[each.name])} if each.name in point else {}
        terms["branches"] = stats.loggamma.logpdf(point["branches"], _shapes(chain)).sum()

    stack = Stack.of_draw(values, trees)
    if d:
        means, spreads, loadings = stack.gaussians
        centers = np.broadcast_to(mixture.center + mixture.scale * prior.mean, means.shape)
        loadings = None if loadings is None else loadings / prior.kappa**0.5
        of_means = Stack(Gaussians(centers, spreads / prior.kappa, loadings))
        terms["means"] = of_means.log_given(Records(means), np.arange(n_slots)).sum()

    rows = table.filled
    if (bounds := table.closed_bounds()) is not None:
        rows[bounds[0] < bounds[1]] = point["cells"]
    terms["x"] += stack.log_given(Records(rows, table.codes), point["labels"]).sum()
    if table.errors is not None:
        measured = table.errors > 0
        terms["x"] += stats.norm.logpdf(table.values, rows, np.where(measured, table.errors, 1))[
            measured
        ].sum()
    return terms


def _shapes(chain: Chain) -> np.ndarray:
    return np.where(chain.rows.trees.is_known, 1.0, chain.discrete.shapes)


def _factors(chain: Chain, point: Point) -> dict[str, float]:
    g, noise, strengths = chain.component, point["noise"], point["strengths"]
    scales = g.prior.scale[:, 0] * chain.mixture.scale**2
    sds = np.sqrt(noise[:, None] * strengths[..., None, :])
    return {
        "noise": stats.invgamma.logpdf(noise, g.prior.dof / 2, scale=scales / 2).sum(),
        "strengths": stats.invgamma.logpdf(strengths, g.strength_shape, 0, g.strength_scale).sum(),
        "loadings": stats.norm.logpdf(point["loadings"], 0, sds).sum(),
    }


def _partition(chain: Chain, point: Point) -> dict[str, float]:
    prior = chain.mixture.partition.conditional(chain.latent)
    sizes = np.bincount(point["labels"], minlength=len(point["weights"]))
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
