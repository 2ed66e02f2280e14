"""What the Gaussian component's operations cost, and which moves suit each family."""

from parsimix.models.components.families import Family
from parsimix.samplers.schedule import Costs


def scores_tiles_exactly(family: Family) -> bool:
    """Whether a cluster's predictive density is a multivariate Student or a Gaussian."""
    return family.conjugate and (family.full or family.spherical or not family.own_matrix)


def count_costs(family: Family, n: int, d: int, k: int, moving: float) -> Costs:
    """Each term counts a kernel's arithmetic, times rough nanoseconds for that kind of step.

    A collapsed sweep must score singly the share of rows that are `moving`.
    """
    entries = d if family.diagonal else d * (d + 1) / 2
    factorisation = 20 + entries * (10 if family.diagonal else 2.4 + d / 12)
    angles = entries * family.rotated
    own = factorisation if family.own_matrix else entries  # a shared matrix is factorised once
    evidence = 80 + own * (12 if family.shared_volume else 1.3)
    proposal = evidence + (90 + 6 * d) * angles * family.own_rotation
    split = 20 * (150 + 2 * factorisation) + min(n / k, 600) * (15 + entries)
    in_tiles, singly = (k + 1) * (2 + 0.04 * entries), (k + 1) * (40 + entries + 2 * d) + 3 * own
    pool = min(2 * n / k, n)
    return Costs(
        sweep=n * (8 + (k + 1) * (1.2 + 0.04 * entries)),
        parameters=k * (400 + own * (18 if family.shared_volume else 6) + angles * (80 + 4 * d)),
        collapsed_row=in_tiles + moving * (singly + 16 * in_tiles)
        if scores_tiles_exactly(family)
        else singly,
        split_merge=split * (1 / k + 0.1) + 2 * proposal,
        reallocation=n + pool * (150 + 1.5 * entries) + 60 * factorisation + 3 * proposal,
        birth=100 + proposal / 2 + k * (12 + entries / 3),
        cell_scan=n * (3 * d + 1.5 * entries),
        cell_draws=n * (30 * d + entries),
        admission=100 + 30 * d + 2 * factorisation + evidence,
        record=1.5e5 + 25 * n + k * 10 * evidence + k * k * (300 + 3 * factorisation),
        own_parameters=d + family.n_parameters(2, d) - family.n_parameters(1, d),
        conjugate=family.conjugate,
        exact_tiles=scores_tiles_exactly(family),
    )
