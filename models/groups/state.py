"""The groups into which one draw's components are being gathered. Matrices are as in `band`."""

from numpy import ndarray

from parsimix.numerics import Struct, array, band, kernel

OUTLIERS = -1  # the group of a component that is in no cluster
GRID_POINTS = 33  # along the line between two groups; a valley is wider than one step


class Groups(Struct):
    """A group is held in the slot of one of its components. The other slots have size 0."""

    count: int  # of the components
    n: float  # their rows
    group_of = array("K", dtype=int)
    component_sizes = array("K")
    component_means = array("K", "d")
    component_covariances = array("K", "d", "width")
    sizes = array("K")
    means = array("K", "d")
    covariances = array("K", "d", "width")

    classes = array("K", dtype=int)  # the known label that a group holds, or -1
    # Of the discrete columns: the mean and mean square of each level's indicator, or of a count
    first_rate: ndarray  # of each column
    component_rates = array("K", 2, "rates")
    rates = array("K", 2, "rates")
    contrasts = array("K")  # what they save on the whole table's, in nats a row
    # scratch
    scores = array("rates")  # the discrete part of `direction`
    distances = array("K", "K")
    nearest = array("K", dtype=int)
    levels = array("K")
    gap = array("d")
    blur = array("d")
    direction = array("d")
    matrix = array("d", "width")
    heights = array(GRID_POINTS)

    @kernel
    def start(self, sizes: ndarray, means: ndarray, roots: ndarray) -> None:
        """Make a group of each component, given the roots of their covariances."""
        self.count, self.n, factor = len(sizes), 0.0, self.matrix
        for k in range(self.count):
            self.group_of[k], self.n = k, self.n + sizes[k]
            self.component_sizes[k] = self.sizes[k] = sizes[k]
            band.copy(self.component_rates[k], self.rates[k])
            band.copy(means[k], self.means[k])
            band.copy(means[k], self.component_means[k])
            band.copy(roots[k], factor)
            band.invert(factor)
            band.square(factor, self.covariances[k])
            band.copy(self.covariances[k], self.component_covariances[k])

    @kernel
    def set_gap(self, a: int, b: int) -> float:
        """Set `gap` to run from group `a`'s mean to `b`'s; return `a`'s share of their rows."""
        band.combine(1.0, self.means[b], -1.0, self.means[a], self.gap)
        return self.sizes[a] / (self.sizes[a] + self.sizes[b])

    @kernel
    def join(self, a: int, b: int) -> None:
        """Give group `a` the components of `b`, and the moments of their mixture."""
        p, covariance = self.set_gap(a, b), self.covariances[a]
        band.combine(p, covariance, 1 - p, self.covariances[b], covariance)
        band.add_outer(covariance, p * (1 - p), self.gap)
        band.combine(p, self.means[a], 1 - p, self.means[b], self.means[a])
        band.combine(p, self.rates[a], 1 - p, self.rates[b], self.rates[a])
        self.contrasts[a] = p * self.contrasts[a] + (1 - p) * self.contrasts[b]
        self.classes[a] = max(self.classes[a], self.classes[b])
        self.sizes[a] += self.sizes[b]
        self.rename(b, a)

    @kernel
    def rename(self, old: int, new: int) -> None:
        self.sizes[old] = 0.0
        for k in range(self.count):
            if self.group_of[k] == old:
                self.group_of[k] = new
