"""Which components and groups are better read as rows strewn over the box that holds the data."""

import math

from parsimix.models.groups.state import OUTLIERS, Groups
from parsimix.numerics import band, kernel
from parsimix.numerics.normal import LOG_2PI

_CONTRAST = 1.0  # in nats, from the densest component down to a background; else all might be one


@kernel
def _entropy(g: Groups, k: int) -> float:
    """Discrete columns count by how far they fall below the background's, which is the table's."""
    band.copy(g.covariances[k], g.matrix)
    return band.factor(g.matrix) + len(g.matrix) / 2 * (LOG_2PI + 1) - g.contrasts[k]


@kernel
def mark_background(g: Groups, log_volume: float) -> None:
    """Replace by one uniform density the sparsest components, as many as gain most likelihood."""
    densest, best, cut = -math.inf, 0.0, -math.inf
    for k in range(g.count):
        g.levels[k] = math.log(g.sizes[k]) - _entropy(g, k)  # the mean log intensity at its rows
        densest = max(densest, g.levels[k])
        g.levels[k] = math.inf if g.classes[k] >= 0 else g.levels[k]
    for last in range(g.count):
        rows = as_components = 0.0
        for k in range(g.count):
            if g.levels[k] <= g.levels[last]:
                rows, as_components = rows + g.sizes[k], as_components + g.sizes[k] * g.levels[k]
        level = math.log(rows) - log_volume
        gain = rows * level - as_components
        if gain > best and max(level, g.levels[last]) < densest - _CONTRAST:
            best, cut = gain, g.levels[last]
    for k in range(g.count):
        if g.levels[k] <= cut:
            g.rename(k, OUTLIERS)


@kernel
def mark_strays(g: Groups, log_volume: float) -> None:
    """Give up each group, bar the largest, that saves less than BIC charges for its mean."""
    n, largest = 0.0, 0
    for k in range(g.count):
        n += g.component_sizes[k]
        largest = k if g.sizes[k] > g.sizes[largest] else largest
    for k in range(g.count):
        if g.sizes[k] > 0 and k != largest and g.classes[k] < 0:
            saved = (g.sizes[k] - 1) * (log_volume - _entropy(g, k))  # one row only places it
            if saved < (len(g.gap) + len(g.first_rate)) / 2 * math.log(n):
                g.rename(k, OUTLIERS)
