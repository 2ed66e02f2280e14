"""What the Gaussian component's operations cost, and which moves suit each family."""

from parsimix.models.components.families import Family
from parsimix.samplers.schedule import Costs


def scores_tiles_exactly(family: Family) -> bool:
    """Whether a cluster's predictive density is a multivariate Student or a Gaussian."""
    return family.conjugate and (family.full or family.spherical or not family.own_matrix)


def count_costs(family: Family, n: int, d: int, k: int) -> Costs:
    """Each term counts a kernel's arithmetic, times rough nanoseconds for that kind of step.

    Only their ratios matter, and only to the mix of moves.
    """
    entries = d if family.diagonal else d * (d + 1) / 2
    factorisation = entries * (10 if family.diagonal else 2 + d / 2)
    angles = entries * family.rotated
    update = 100 + factorisation * (2 if family.shared_volume else 1)
    evidence = 100 + factorisation * (1 if family.conjugate else 12)
    evidence += 300 * angles * family.own_rotation
    split = 20 * (200 + 2 * factorisation) + min(n / k, 600) * (15 + entries)
    return Costs(
        sweep=n * (2 + (k + 1) * (0.4 + 0.035 * entries)),
        parameters=k * (150 + 3 * update + angles * (100 + 4 * d)),
        collapsed_row=(k + 1) * (50 + 1.5 * entries + 3 * d),
        split_merge=split * (1 / k + 0.1) + 3 * evidence,
        birth=200 + evidence + k * (20 + entries),
        cells=n * (45 * d + 2 * entries),
        own_parameters=d + family.n_parameters(2, d) - family.n_parameters(1, d),
        conjugate=family.conjugate,
        exact_tiles=scores_tiles_exactly(family),
    )
