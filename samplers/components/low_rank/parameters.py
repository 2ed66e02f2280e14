"""Gibbs updates of a mixture of factor analysers, given the partition.

With its mean integrated out, a cluster's rows say as much of its covariance as so many independent
draws would, once they are centred on the right point. Each such row draws its factors, and loadings
and noise are then a conjugate regression on those.
"""

import math
from typing import Any

from numpy import ndarray
from numpy.random import Generator

from parsimix.numerics import band, factors, inlined, kernel
from parsimix.numerics.variates import gamma, log_gamma_density, next_cut_gamma, normal
from parsimix.samplers.clusters import Clusters
from parsimix.samplers.components.gaussian.hyperparameters import SMALLEST_SPREAD
from parsimix.samplers.components.low_rank.state import LowRankState


@kernel
def draw_factors(g: LowRankState, rng: Generator, triangle: ndarray) -> None:
    """Turn a row's `scores` into a draw of its factors, whose precision has this `triangle`."""
    for h in range(len(g.scores)):
        g.scores[h] += normal(rng)
    band.solve_transposed(triangle, g.scores)


@kernel
def _regress(g: LowRankState, rng: Generator, clusters: Clusters, sets: int) -> None:
    """Sum the products of the rows' factors, and put those with the whitened rows in `loadings`."""
    prior, gap, scores = g.prior, g.gap, g.scores
    for k in range(clusters.K):
        share = math.sqrt(prior.kappa / (prior.kappa + g.sizes[k]))
        for j in range(g.d):
            g.means[k, j] = (1.0 - share) * g.sums[k, j] / g.sizes[k] + share * prior.mean[j]
    band.fill(g.loadings[:sets], 0.0)
    band.fill(g.products[:sets], 0.0)
    band.fill(g.squares, 0.0)
    for i in range(clusters.data.n):
        if clusters.halted:
            return
        k = clusters.labels[i] + 0
        s = g.set_of(k)
        g.distance(k, clusters.data, i, g.means[k])
        draw_factors(g, rng, g.triangles[s])
        factors.multiply(gap, g.roots, gap)
        for h in range(len(scores)):
            factors.add_scaled(g.loadings[s, h], scores[h], gap)
            for other in range(len(scores)):
                g.products[s, h, other] += scores[h] * scores[other]
        factors.multiply(gap, gap, gap)
        factors.add_scaled(g.squares, 1.0, gap)


@kernel
def _draw_noise(g: LowRankState, rng: Generator, n: int, sets: int) -> None:
    """With the loadings integrated out. `gap` gets the old deviations over the new."""
    prior = g.prior
    for s in range(sets):
        triangle = g.triangles[s]
        for h in range(len(triangle)):
            for offset in range(h + 1):
                triangle[h, offset] = g.products[s, h, h - offset]
            triangle[h, 0] += 1.0 / g.strengths[s, h]
        band.factor(triangle)
        factors.solve(triangle, g.loadings[s], False)
        for h in range(len(triangle)):
            factors.multiply(g.loadings[s, h], g.loadings[s, h], g.gap)
            factors.add_scaled(g.squares, -1.0, g.gap)
    half, hyperprior = 0.5 * prior.dof, prior.of_spread
    for j in range(g.d):
        rate = 0.5 * (prior.scale[j, 0] + g.noise[j] * max(g.squares[j], 0.0))
        precision = gamma(rng, half + 0.5 * n) / rate
        g.gap[j], g.noise[j] = math.sqrt(g.noise[j] * precision), 1.0 / precision
        g.log_ratio += log_gamma_density(precision, half, 0.5 * prior.scale[j, 0])
        g.log_ratio -= log_gamma_density(precision, half + 0.5 * n, rate)
        if hyperprior.learned:
            shape, rate = hyperprior.shape + half, hyperprior.rate + half * precision
            spread = gamma(rng, shape) / rate
            prior.spread[j] = spread if spread > SMALLEST_SPREAD else prior.spread[j]
            g.log_ratio += log_gamma_density(spread, hyperprior.shape, hyperprior.rate)
            g.log_ratio -= log_gamma_density(spread, shape, rate)


@kernel
def _draw_loadings(g: LowRankState, rng: Generator, s: int) -> float:
    """And then their strengths. Returns the log of their prior density over their conditional."""
    loadings, log_ratio = g.loadings[s], -g.d * band.log_determinant(g.triangles[s])
    for h in range(len(loadings)):
        for j in range(g.d):
            noise = normal(rng)
            loadings[h, j] = loadings[h, j] * g.gap[j] + noise
            log_ratio += 0.5 * noise * noise
    factors.solve(g.triangles[s], loadings, True)
    for h in range(len(loadings)):
        length, old = factors.dot(loadings[h], loadings[h]), g.strengths[s, h]
        shape, rate = g.strength_shape + 0.5 * g.d, g.strength_scale + 0.5 * length
        g.strengths[s, h] = rate / gamma(rng, shape)
        log_ratio += log_gamma_density(1.0 / old, g.strength_shape, g.strength_scale)
        log_ratio -= log_gamma_density(1.0 / old, shape, rate)
        log_ratio -= 0.5 * (g.d * math.log(old) + length / old)
    return log_ratio


@kernel
def _trade(g: LowRankState, rng: Generator, s: int, n: float) -> None:
    """Shear and stretch the factors one way and the loadings the other, which no row can notice.

    Strong factors would otherwise pin their loadings. Each is a Gibbs step along a group (Liu and
    Sabatti 2000).
    """
    loadings, products, strengths = g.loadings[s], g.products[s], g.strengths[s]
    rank = len(loadings)
    for h in range(rank):
        length = factors.dot(loadings[h], loadings[h])
        for other in range(rank):
            if other != h:
                precision = products[other, other] + length / strengths[other]
                pull = factors.dot(loadings[h], loadings[other]) / strengths[other]
                shear = (pull - products[h, other] + math.sqrt(precision) * normal(rng)) / precision
                factors.add_scaled(loadings[other], -shear, loadings[h])
                for third in range(rank):
                    products[h, third] += shear * products[other, third]
                for third in range(rank):
                    products[third, h] += shear * products[third, other]
    for h in range(rank):
        rate = 0.5 * products[h, h] + g.strength_scale / strengths[h]
        growth = rate / gamma(rng, 0.5 * n + g.strength_shape)
        strengths[h] *= growth
        band.combine(math.sqrt(growth), loadings[h], 0.0, loadings[h], loadings[h])


@kernel
def draw_mean(g: LowRankState, rng: Generator, k: int) -> None:
    mean, loadings = g.means[k], g.loadings[g.set_of(k)]
    for j in range(g.d):
        mean[j] = normal(rng)
    for h in range(len(loadings)):
        factors.add_scaled(mean, normal(rng), loadings[h])
    g.set_posterior_mean(k)
    width = 1.0 / math.sqrt(g.prior.kappa + g.sizes[k])
    for j in range(g.d):
        mean[j] = g.posterior_means[k, j] + width * mean[j] / g.roots[j]


@inlined
def _draw_kappa(g: LowRankState, rng: Generator, K: int) -> None:
    prior, distance = g.prior, 0.0
    for k in range(K):
        for j in range(g.d):
            g.gap[j] = g.means[k, j] - prior.mean[j]
        distance += g.length(k, g.gap)
    shape, rate = prior.of_kappa.shape + 0.5 * K * g.d, prior.of_kappa.rate + 0.5 * distance
    prior.kappa = next_cut_gamma(rng, shape, rate, prior.of_kappa.upper, prior.kappa)


@kernel
def update(g: LowRankState, rng: Generator, partition: Any, first: bool) -> None:
    """It needs the rows, so the `partition` must be `Clusters`."""
    clusters = partition
    K, n = clusters.K, clusters.data.n
    sets, g.log_ratio = K if g.own else 1, 0.0
    _regress(g, rng, clusters, sets)
    _draw_noise(g, rng, n, sets)
    for s in range(sets):
        rows = g.sizes[s] if g.own else 1.0 * n
        log_ratio = _draw_loadings(g, rng, s)
        g.log_ratio += 0.0 if g.own and rows == 1 else log_ratio  # `propose` counts a lone row's
        _trade(g, rng, s, rows)
    g.stale = sets
    g.refresh()
    clusters.recount()
    for k in range(K):
        draw_mean(g, rng, k)
    if g.prior.of_kappa.learned:
        _draw_kappa(g, rng, K)


@kernel
def propose(g: LowRankState, rng: Generator, k: int, fresh: bool) -> float:
    """A lone row draws its own loadings from the prior, which `log_evidence` leaves out."""
    if g.own and fresh and g.sizes[k] == 1.0:
        for h in range(g.loadings.shape[1]):
            g.strengths[k, h] = g.strength_scale / gamma(rng, g.strength_shape)
            for j in range(g.d):
                g.loadings[k, h, j] = math.sqrt(g.strengths[k, h]) * normal(rng)
        g.prepare(k)
        g.energies[k] = g.length(k, g.sums[k])
    return 0.0
