"""The fields of the Gaussian component, in standardised units. Matrices are stored as in `band`.

A covariance is ``volume * rotation @ matrix @ rotation.T``. The family says which parts exist, and
whether each is shared or every cluster's own; a plural name holds the clusters' own.
"""

from parsimix.models.components.families import Family
from parsimix.models.components.resolved import ResolvedPrior
from parsimix.numerics import Struct, array
from parsimix.numerics.normal import Conditional
from parsimix.samplers.components.gaussian.moments import Moments
from parsimix.samplers.components.gaussian.prior import Prior


class Predictive(Struct):
    """Each cluster's density for a further row: Student, or Gaussian if `dof` is infinite."""

    borrows_variances: bool  # how the split in progress allocates rows
    mean = array("slots", "d")
    root = array("slots", "d", "width")
    center = array("slots", "d")  # the mean times the root
    axis_root = array("slots", "axes", 1)  # the root on the axes of a shared rotation
    log_root = array("slots")  # its log determinant
    # Each has two values: for another cluster's row, and for one of its own that is left out.
    log_peak = array("slots", 2)  # for a row whose exponent is the data's power
    dof = array("slots", 2)  # twice the power that the Student's kernel is divided by
    shrinkage = array("slots", 2)  # the share of that row's squared distance that the squares gain


class ShapeScratch(Struct):
    scale = array("d", "matrix_width")  # M in `shapes`
    root = array("d", "matrix_width")
    precision = array("d", "matrix_width")


class RotationScratch(Struct):
    squares = array("slots", "axes", "axes")  # each cluster's, on the axes
    roots = array("slots", "axes", 1)  # of each cluster's covariance, on the axes
    values = array("axes", "axes")  # a matrix on its way to being diagonal
    vectors = array("axes", "axes")  # the axes on which it is so, as rows
    eigenvalues = array("axes")
    precisions = array("axes")
    order = array("axes", dtype=int)


class GaussianState(Moments):
    # the family's traits
    spherical: bool
    full: bool
    own_matrix: bool
    own_volume: bool
    shared_volume: bool
    own_rotation: bool
    shared_rotation: bool

    # parameters
    prior: Prior
    means = array("slots", "d")
    matrix_root = array("d", "matrix_width")
    matrix_roots = array("slots", "own_d", "matrix_width")  # of determinant 1, if volume is shared
    matrix_sizes = array("slots", fill=1)  # the factor that this takes out
    volume: float
    volumes = array("slots", fill=1)
    rotation = array("axes", "axes")
    rotations = array("slots", "own_axes", "own_axes")

    # what follows from them
    matrix_precision = array("d", "matrix_width")
    log_matrix_root: float  # its log determinant
    roots = array("slots", "d", "width")  # of the whole covariances
    centers = array("slots", "d")  # the means times the roots
    log_peaks = array("slots")
    predictive: Predictive
    conditional: Conditional
    posterior_means = array("slots", "d")  # the centres of their conditionals, which `slots` sets
    cell_sds = array("slots", "d")  # of each cell, given the rest of its row

    # scratch
    mean_noise = array("slots", "d")  # the normals behind a mean, while its covariance is updated
    squares = array("d", "width")  # see `evidence.set_squares`
    matrix_squares = array("d", "matrix_width")
    pooled_squares = array("d", "matrix_width")
    white = array("d")
    shape_scratch: ShapeScratch
    rotation_scratch: RotationScratch

    def __init__(self, family: Family, prior: ResolvedPrior, sizes: dict[str, int]) -> None:
        d, self.family = sizes["d"], family
        sizes = sizes | {"width": 1 if family.diagonal else d}
        sizes |= {"matrix_width": d if family.full else 1}
        sizes |= {"own_d": d * family.own_matrix}  # an array that the family lacks is empty
        sizes |= {"axes": d * family.rotated, "own_axes": d * family.own_rotation}
        traits = {name: value for name, value in vars(family).items() if isinstance(value, bool)}
        super().__init__(sizes, volume=1.0, **traits)
        self.prior.spherical = family.spherical
        self.prior.take(prior)
