"""What the operations of the low-rank and discrete components cost; see `gaussian.costs`."""

from parsimix.models.components.discrete import Trees
from parsimix.models.components.families import Family
from parsimix.samplers.schedule import Costs


def of_low_rank(family: Family, n: int, d: int, k: int, moving: float) -> Costs:
    rank, sets = family.rank, k if family.own_loadings else 1
    entries = d * (rank + 2)
    in_tile, singly = 2 + 0.15 * entries, 20 + 8 * rank + d + 0.25 * entries
    joining, loadings = in_tile + 2 * d, 10 * entries + 1.5 * entries * rank
    pool = min(2 * n / k, n)
    scattered = min(max(d / 200, 1), 6)  # a row picked at random loads its whole tile from memory
    split = (1 / k + 0.1) * (100 * singly + n / k * (3 * in_tile + 2 * joining)) + 6 * singly
    return Costs(
        sweep=n * (8 + k * in_tile),
        parameters=n * (2 * singly + joining + 2 * rank**2) + sets * loadings + d * (300 + 15 * k),
        collapsed_row=(k + 1) * (in_tile + moving * (singly + 16 * in_tile)),
        split_merge=scattered * split,
        reallocation=scattered * (n + pool * (150 + 20 * in_tile + 10 * joining) + 200 * singly),
        birth=100 + (k + 4) * singly / 2 + family.own_loadings * loadings / 2,
        cell_scan=n * (3 * d + 2 * singly),
        cell_draws=n * 100 * d,
        admission=100 + 30 * d + 4 * singly + family.own_loadings * entries,
        record=5e5 + 25 * n + 3 * sets * loadings + 2e4 * k * k,
        own_parameters=d + family.own_loadings * d * rank,
        conjugate=not family.own_loadings,
        exact_tiles=not family.own_loadings,
        splits=not family.own_loadings,
        wide=True,
    )


def with_discrete(cost: Costs, trees: Trees, n: int, k: int) -> Costs:
    """Add the discrete columns to the `cost` of the continuous ones."""
    m, branches, counts = (
        len(trees.columns),
        len(trees.base) + 8 * len(trees.counts),
        len(trees.counts),
    )
    evidence, tabulation, pool = 60 * branches, 25 * branches, min(2 * n / k, n)
    singly = (k + 1) * (6 * m + 150 * counts)
    return cost._replace(
        sweep=cost.sweep + n * m * (1 + 0.6 * k),
        parameters=cost.parameters + k * (70 * branches + evidence),
        collapsed_row=cost.collapsed_row + singly + 3 * branches,
        split_merge=cost.split_merge
        + 3 * evidence
        + (1 / k + 0.1) * (20 * tabulation + n / k * 5 * m),
        reallocation=cost.reallocation + pool * 20 * m + 40 * tabulation + 5 * evidence,
        birth=cost.birth + evidence + k * m,
        admission=cost.admission + evidence,
        record=cost.record + 1e5 + k * evidence + k * k * 10 * branches,
        own_parameters=cost.own_parameters + len(trees.base) - int(trees.first_node[-1]),
    )
