"""The fields of the Gaussian component, in standardised units. Matrices are stored as in `band`.

A covariance is ``volume * rotation @ matrix @ rotation.T``. The family says which parts exist, and
whether each is shared or every cluster's own; a plural name holds the clusters' own.
"""

import numpy as np
from numpy import ndarray

from parsimix.models.components.families import Family
from parsimix.models.components.resolved import ResolvedPrior
from parsimix.numerics.normal import Conditional
from parsimix.numerics.structs import PerSlot, Struct
from parsimix.samplers.components.gaussian.moments import Moments
from parsimix.samplers.components.gaussian.prior import Prior


class Predictive(Struct):
    """Each cluster's density for a further row: Student, or Gaussian if `dof` is infinite."""

    borrows_variances: bool  # how the split in progress allocates rows
    mean: PerSlot
    root: PerSlot
    center: PerSlot  # the mean times the root
    axis_root: PerSlot  # the root on the axes of a shared rotation
    log_root: PerSlot  # its log determinant
    log_peak: PerSlot  # for a row whose exponent is the data's power
    log_peak_without: PerSlot  # for such a row of its own, left out
    dof: PerSlot  # of the posterior with that row
    shrinkage: PerSlot  # the share of that row's squared distance that it adds to the squares


class ShapeScratch(Struct):
    scale: ndarray  # M in `shapes`
    root: ndarray
    precision: ndarray


class RotationScratch(Struct):
    squares: PerSlot  # (d, d) each cluster's, on the axes
    roots: PerSlot  # (d, 1) of each cluster's covariance, on the axes
    values: ndarray  # (d, d) a matrix on its way to being diagonal
    vectors: ndarray  # (d, d) the axes on which it is so, as rows
    eigenvalues: ndarray
    precisions: ndarray
    order: ndarray


class GaussianState(Moments):
    # the family's traits
    spherical: bool
    full: bool
    own_matrix: bool
    own_volume: bool
    shared_volume: bool
    own_rotation: bool
    shared_rotation: bool

    prior: Prior

    # parameters
    means: PerSlot
    matrix_root: ndarray
    matrix_roots: PerSlot  # of determinant 1, if the volume is shared
    matrix_sizes: PerSlot  # the factor that this takes out; otherwise 1
    volume: float
    volumes: PerSlot
    rotation: ndarray
    rotations: PerSlot

    # what follows from them
    matrix_precision: ndarray
    log_matrix_root: float  # its log determinant
    roots: PerSlot  # of the whole covariances
    centers: PerSlot  # the means times the roots
    log_peaks: PerSlot
    mean_noise: PerSlot  # the normals behind a mean, while its covariance is updated

    predictive: Predictive
    conditional: Conditional

    # scratch
    squares: ndarray  # like one scatter; see `set_squares`
    matrix_squares: ndarray  # like the matrix
    pooled_squares: ndarray
    white: ndarray
    shape_scratch: ShapeScratch
    rotation_scratch: RotationScratch

    def __init__(self, family: Family, prior: ResolvedPrior, blocks: int) -> None:
        d, self.family = len(prior.mean), family
        super().__init__(d, family.diagonal, blocks)
        self.spherical, self.full, self.own_matrix = (
            family.spherical,
            family.full,
            family.own_matrix,
        )
        self.own_volume, self.shared_volume = family.own_volume, family.shared_volume
        self.own_rotation, self.shared_rotation = family.own_rotation, family.shared_rotation
        self.prior = Prior(prior, family.spherical, family.full)
        whole, matrix, axes = self.scatter.shape[1:], self.prior.scale.shape, d * family.rotated

        def each(*shape: int) -> ndarray:
            return np.zeros((0, *shape))

        self.means, self.centers, self.mean_noise = each(d), each(d), each(d)
        self.volume, self.volumes, self.matrix_sizes, self.log_peaks = 1.0, each(), each(), each()
        self.matrix_roots = each(*matrix) if family.own_matrix else each(0, 0)
        self.rotation, self.rotations = (
            np.eye(axes),
            each(d, d) if family.own_rotation else each(0, 0),
        )
        self.matrix_root, self.matrix_precision = np.zeros((2, *matrix))
        self.matrix_squares, self.pooled_squares = np.zeros((2, *matrix))
        self.roots, self.squares, self.white = each(*whole), np.zeros(whole), np.zeros(d)
        self.conditional = Conditional(*whole)
        self.predictive = Predictive(
            mean=each(d), root=each(*whole), center=each(d), axis_root=each(axes, 1),
            log_root=each(), log_peak=each(), log_peak_without=each(), dof=each(), shrinkage=each(),
        )  # fmt: skip
        self.shape_scratch = ShapeScratch(
            scale=np.zeros(matrix), root=np.zeros(matrix), precision=np.zeros(matrix)
        )
        self.rotation_scratch = RotationScratch(
            squares=each(axes, axes), roots=each(axes, 1), values=np.eye(axes),
            vectors=np.eye(axes), eigenvalues=np.zeros(d), precisions=np.zeros(d),
            order=np.zeros(d, np.int64),
        )  # fmt: skip

    def reserve(self, slots: int, kept: int) -> None:
        super().reserve(slots, kept)
        self.volumes[kept:] = self.matrix_sizes[kept:] = 1.0
