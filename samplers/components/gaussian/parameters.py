"""Draws of each cluster's own parameters, given its rows and what all clusters share.

A conjugate parameter is made from independent gammas and normals. To `mirror` it is to reflect
those, which keeps its conditional.
"""

import math

from numpy.random import Generator

from parsimix.numerics import band, givens, kernel, normal, variates, wishart
from parsimix.samplers.components.gaussian import evidence, rotations, shapes
from parsimix.samplers.components.gaussian.state import GaussianState


@kernel
def note_mean_noise(g: GaussianState, k: int) -> None:
    """Keep the normals behind cluster `k`'s mean, which nothing else depends on."""
    gap, noise = g.gap, g.mean_noise[k]
    evidence.posterior_mean(g, k, gap)
    for j in range(len(gap)):
        gap[j] = (g.means[k, j] - gap[j]) * math.sqrt(g.prior.kappa + g.precision[k])
    band.multiply(g.roots[k], gap, noise)


@kernel
def draw_conjugate(g: GaussianState, rng: Generator, k: int, mirror: bool) -> None:
    """Draw the part of the covariance that `log_evidence` integrates out."""
    if g.own_volume:
        dof, scale = evidence.own_volume_posterior(g, k)
        old = 0.5 * scale / g.volumes[k]
        g.volumes[k] = 0.5 * scale / variates.next_gamma(rng, 0.5 * dof, old, mirror)
    elif g.shared_volume:  # no row sees this size, but the scale does
        trace = shapes.trace_against(g, g.prior.scale, g.matrix_roots[k])
        g.matrix_sizes[k] = 0.5 * trace / variates.gamma(rng, 0.5 * g.prior.dof * len(g.gap))
    elif g.own_matrix:
        dof, root = evidence.own_matrix_posterior(g, k), g.matrix_squares
        band.to_root(root)
        if mirror:
            wishart.reflect_root(rng, g.spherical, dof, root, g.matrix_roots[k])
        else:
            wishart.draw_root(rng, g.spherical, dof, root)
            band.copy(root, g.matrix_roots[k])


@kernel
def draw_covariance(g: GaussianState, rng: Generator, k: int, mirror: bool) -> None:
    """Update all of cluster `k`'s own part of its covariance."""
    draw_conjugate(g, rng, k, mirror)
    if g.shared_volume:
        evidence.set_matrix_squares(g, k)
        shapes.update(g, rng, k)
    if g.own_rotation:
        rotations.update_rotation(g, rng, g.rotations[k], k, k + 1, False)


@kernel
def assemble(g: GaussianState, k: int) -> None:
    """Make cluster `k`'s covariance from its parts."""
    root = g.roots[k]
    if g.own_rotation or g.shared_rotation:
        on_axes = g.rotation_scratch.roots[k]
        rotations.set_unrotated_root(g, k, on_axes)
        givens.rotated_root(on_axes, g.rotations[k] if g.own_rotation else g.rotation, root)
    else:
        rotations.set_unrotated_root(g, k, root)
    g.log_peaks[k] = normal.log_peak(root)


@kernel
def draw_mean(g: GaussianState, rng: Generator, k: int, mirror: bool) -> None:
    """Assemble cluster `k`'s covariance, and draw its mean."""
    root, mean, noise = g.roots[k], g.means[k], g.gap
    assemble(g, k)
    width = 1.0 / math.sqrt(g.prior.kappa + g.precision[k])
    for j in range(len(mean)):
        noise[j] = width * (-g.mean_noise[k, j] if mirror else variates.normal(rng))
    band.solve(root, noise)
    evidence.posterior_mean(g, k, mean)
    for j in range(len(mean)):
        mean[j] += noise[j]
    band.multiply(root, mean, g.centers[k])


@kernel
def draw(g: GaussianState, rng: Generator, k: int) -> None:
    draw_conjugate(g, rng, k, False)
    draw_mean(g, rng, k, False)


@kernel
def propose(g: GaussianState, rng: Generator, k: int, fresh: bool) -> float:
    if g.shared_volume:
        evidence.set_matrix_squares(g, k)
        return shapes.propose(g, rng, k, fresh)
    return rotations.propose(g, rng, k, fresh) if g.own_rotation else 0.0
