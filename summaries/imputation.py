"""The posterior of missing cells: a mixture over draws of conditional Gaussians, or of rates."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from scipy.stats import mode

from parsimix.numerics.records import Records
from parsimix.summaries.draws import Draws, spread_out
from parsimix.summaries.intervals import tails
from parsimix.summaries.units import series
from parsimix.tables.discrete import CATEGORICAL
from parsimix.tables.table import Table

_MAX_CELLS = 2**20  # draws × cells held at once
_TITLES = ["estimate", "sd", "lower", "upper", "likeliest"]


def impute(draws: Draws, table: Table, prob: float) -> pd.DataFrame:
    """Summarise each missing cell in the data's units, indexed by its row label and column name.

    ``likeliest`` is a discrete cell's code, and a continuous one's estimate.
    """
    levels, position = tails(prob), [table.names.index(name) for name in table.kinds]
    parts = [_impute(draws, table, table.records, draws.labels, levels)]
    if np.isnan(table.inputs(table.names)[table.left_out]).any():
        parts.append(_impute(draws, table, table.records_left_out, draws.left_out_labels, levels))
    numbers, cells = parts[0][0], np.concatenate([cells for _, cells in parts])
    others = np.where(parts[1][0] < 0, -1, parts[1][0] + len(parts[0][1])) if parts[1:] else -1
    numbers = table.for_each_row(numbers, others)[:, position]
    row, column = np.nonzero(numbers >= 0)
    names = [table.index[row].to_flat_index(), pd.Index(list(table.kinds))[column]]
    index = pd.MultiIndex.from_arrays(names, names=["row", "column"])
    return pd.DataFrame(cells[numbers[row, column]], index, _TITLES)


def _impute(
    draws: Draws, table: Table, records: Records, labels: np.ndarray, levels: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Number the missing cells among `table.names`, and give each a row of `_TITLES`."""
    d, width, rng = len(table.columns), len(table.names), np.random.default_rng(0)
    missing = np.isnan(np.column_stack([each for each in records[:2] if each is not None]))[
        :, :width
    ]
    incomplete, blocks = np.flatnonzero(missing.any(axis=1)), [np.empty((0, len(_TITLES)))]
    # At least 100 draws give an interval's ends to about a tenth of a standard deviation.
    wanted = int(np.clip(_MAX_CELLS / max(missing.sum(), 1), 100, 1000))
    used = spread_out(len(draws), wanted)
    chunk = max(1, _MAX_CELLS // (wanted * width))
    for rows in (
        np.split(incomplete, range(chunk, len(incomplete), chunk)) if len(incomplete) else ()
    ):
        places = used[:, None] * draws.n_slots + labels[np.ix_(used, rows)]
        which, distinct = pd.factorize(places.ravel())
        stack = draws.stack(*np.divmod(distinct, draws.n_slots))
        found = np.full((len(rows), width, len(_TITLES)), np.nan)
        if (holes := missing[rows, :d]).any():
            moments = stack.gaussians.predict(records.take(np.tile(rows, len(used))), which)
            means, variances = (each.reshape(len(used), -1)[:, holes.ravel()] for each in moments)
            found[:, :d][holes] = _describe_mixtures(table, holes, means, variances, levels)
        if stack.rates and missing[rows, d:].any():
            codes = stack.rates.sample(np.resize(which, wanted * len(rows)), rng)
            for j, column in enumerate(table.answers):
                drawn = codes[:, j].reshape(wanted, -1)[:, (own := missing[rows, d + j])]
                x = column.as_numbers(drawn) * (np.nan if column.kind == CATEGORICAL else 1)
                ends = np.quantile(x, levels, axis=0, method="inverted_cdf")
                found[own, d + j] = np.transpose([x.mean(0), x.std(0), *ends, mode(drawn).mode])
        blocks.append(found[missing[rows]])
    return np.where(missing, missing.cumsum().reshape(missing.shape) - 1, -1), np.concatenate(
        blocks
    )


def _describe_mixtures(
    table: Table, holes: np.ndarray, means: np.ndarray, variances: np.ndarray, levels: tuple
) -> np.ndarray:
    bounds = np.array([_mixture_quantile(means, np.sqrt(variances), p) for p in levels])
    for name, transform in table.transforms.items():
        j = table.columns.index(name)
        own = np.nonzero(holes)[1] == j
        terms = series(table, j, means[:, own], variances[:, own])
        means[:, own], variances[:, own] = terms[..., 0], (terms[..., 1:] ** 2).sum(-1)
        bounds[:, own] = transform.inverse(bounds[:, own])
    sd = np.sqrt(means.var(0) + variances.mean(0))
    return np.column_stack([means.mean(0), sd, *bounds, means.mean(0)])


def _mixture_quantile(means: np.ndarray, sds: np.ndarray, level: float) -> np.ndarray:
    """Bisect for a quantile of an equal mixture, along axis 0, of normal distributions."""
    own_quantiles = means + ndtri(level) * sds
    low, high = own_quantiles.min(0), own_quantiles.max(0)
    precision = 0.005 * np.median(sds, axis=0)  # far below the Monte Carlo error
    for _ in range(int(np.log2(1 + np.max((high - low) / precision))) + 1):
        middle = (low + high) / 2
        below = ndtr((middle - means) / sds).mean(0) < level
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2
