"""The rank of the low-rank families: how many factors the rows show within their groups.

Groups that lie apart look like further factors, and a factor costs a model less than a mean does.
So a rank that counted them would let one Gaussian stand for them all.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from parsimix.models.components.families import LowRankFamily
from parsimix.models.components.low_rank import fit_factors
from parsimix.models.groups.grouping import Grouping
from parsimix.models.mixture import Mixture, specify
from parsimix.samplers import warmup
from parsimix.samplers.chain import Chain
from parsimix.samplers.rows import Rows
from parsimix.tables.notes import describe_reach
from parsimix.tables.preparation import exact_table
from parsimix.tables.table import Table

_JUDGED_ROWS = 1000  # more would only show factors too weak to matter
_MOST_FACTORS, _ROWS_PER_FACTOR = 16, 16  # that are looked for, and that each is granted
# Most real tables show ever weaker factors without end, and many of those would absorb groups.
_ENDLESS_RANKS, _ROWS_PER_ENDLESS_FACTOR, _COLUMNS_PER_ENDLESS_FACTOR = (2, 10), 50, 8
_REACH = 100.0  # deviations; a cell further out would take a factor for itself, or its digits
_WEAKEST = 1.0  # variance of a factor over the noise's; heavy tails alone give weaker ones


def count_factors(table: Table) -> int:
    """It is 0 if columns are independent within the groups that the leading axes show."""
    n, d = table.values.shape
    scores = table.take(np.random.default_rng(0).permutation(n)[:_JUDGED_ROWS]).scores()
    scores -= scores.mean(axis=0)
    most = int(np.clip(min(d, n) // 3, 1, _MOST_FACTORS))
    noise, loadings = fit_factors(scores, most)
    if not len(axes := loadings[loadings.any(axis=1)]):
        return 0
    groups = _group(scores / np.sqrt(noise) @ axes.T)
    gaps = scores - pd.DataFrame(scores).groupby(groups).transform("mean").to_numpy()
    count = np.count_nonzero((fit_factors(gaps, most)[1] ** 2).sum(axis=1) > _WEAKEST)
    if count == most:
        granted = min(n // _ROWS_PER_ENDLESS_FACTOR, d // _COLUMNS_PER_ENDLESS_FACTOR)
        count = np.clip(granted, *_ENDLESS_RANKS).clip(max=most)
    return min(int(count), -(-n // _ROWS_PER_FACTOR))


def are_related(columns: np.ndarray) -> bool:
    """Whether these whole numbers (n, m) share a factor within their groups."""
    if columns.shape[1] < 3:
        return False
    rng = np.random.default_rng(0)
    rows = columns[rng.permutation(len(columns))[:_JUDGED_ROWS]]
    spread = rows + rng.uniform(-0.5, 0.5, rows.shape)  # or each total would be a group
    return count_factors(exact_table(spread)) > 0


def _group(points: np.ndarray) -> np.ndarray:
    """The clusters of one short chain's last draw. Outliers would be one group, with a factor."""
    mixture = specify(exact_table(points), "EEE", outliers=False)
    chain = Chain(mixture, Rows(mixture), np.random.default_rng(0))
    warmup.search(chain, 0, len(points))
    groups = chain.group(Grouping(mixture))
    assert groups is not None
    return groups[chain.clusters.labels[chain.rows.position]]


def with_nearer_outliers(mixture: Mixture) -> Mixture:
    """The mixture on a table that suits the low-rank families."""
    table = replace(mixture.table, reach=min(mixture.table.reach, _REACH))
    table = replace(table, values=table.within_reach(table.values))
    note = describe_reach(mixture.table.values, table.values, _REACH)
    return replace(mixture, table=replace(table, notes=(*table.notes, *filter(None, [note]))))


def ready_for_factors(mixture: Mixture) -> Mixture:
    """Give a low-rank family its table, and a rank if it has none."""
    if not isinstance(family := mixture.family, LowRankFamily):
        return mixture
    rank = family.rank or max(count_factors(mixture.table), 1)
    return with_nearer_outliers(replace(mixture, family=replace(family, rank=rank)))
