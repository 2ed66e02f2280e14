"""Find the columns that say nothing new: they would be singular, or count twice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from parsimix.tables.scaling import Spread

_SAMPLE_ROWS = 2000  # an exact relation shows in any rows, and is confirmed in all
# A linear relation is exact if its residual, in standard deviations, is within the columns'
# floating-point noise, taken to lie between these limits.
_FINEST, _COARSEST = 1e-6, 3e-3
_CHANCE = 1e-30  # clusters make columns agree too, so this is far below any usual level


def find_collinear(values: np.ndarray, spreads: dict[int, Spread]) -> dict[int, list[int]]:
    """Map each column that is a linear function of earlier ones to the columns it depends on.

    Only the columns in `spreads` take part. Gross outliers count as missing, because one far row
    makes any columns look proportional. Relations are sought in a sample of the rows, and then
    confirmed in all of them.
    """
    if len(spreads) < 2 or not _enough(len(values), len(spreads)):
        return {}
    stride = max(1, len(values) // max(_SAMPLE_ROWS, 10 * len(spreads)))
    sample = {j: _standardize(values[::stride, j], spread) for j, spread in spreads.items()}
    # Of two columns that say the same, keep the one with far fewer holes, else the first.
    holes = {j: np.isnan(column).mean() for j, column in sample.items()}
    far_more = min(holes.values()) + 0.25  # a smaller share could be the sample's chance
    order = np.array(sorted(spreads, key=lambda j: holes[j] > far_more))
    scores = np.column_stack([sample[j] for j in order])
    noise = np.array([spreads[j].noise / spreads[j].scale for j in order])

    found: dict[int, list[int]] = {}
    kept = np.ones(len(order), dtype=bool)
    for target, others in _suspects(scores, noise, kept):
        group = [*others, target]
        slopes = _exact_slopes(scores[:, group], noise[group])
        if slopes is None:
            continue
        group = [*others[np.abs(slopes) > _tolerance(slopes, noise[group])], target]
        all_rows = np.column_stack([_standardize(values[:, j], spreads[j]) for j in order[group]])
        if len(group) > 1 and _exact_slopes(all_rows, noise[group]) is not None:
            kept[target] = False
            found[int(order[target])] = sorted(order[group[:-1]].tolist())
    return found


def find_relabelled(values: np.ndarray, columns: list[int]) -> dict[int, int]:
    """Map each of these discrete `columns` that only renames an earlier one's levels to that one.

    Independent columns with the same shares would agree so well by a chance below `_CHANCE`.
    """
    first_with: dict[bytes, int] = {}
    for j in columns:
        codes = pd.factorize(values[:, j])[0]
        counts = np.bincount(codes[codes >= 0])
        if counts @ np.log(counts / counts.sum()) < np.log(_CHANCE / len(columns) ** 2):
            first_with.setdefault(codes.tobytes(), j)
    twins = {j: first_with.get(pd.factorize(values[:, j])[0].tobytes(), j) for j in columns}
    return {j: source for j, source in twins.items() if source != j}


def _enough(n_rows: int, n_columns: int) -> bool:
    """Whether a linear relation among so many columns could not be an accident of so few rows."""
    return n_rows >= 2 * n_columns + 10


def _standardize(column: np.ndarray, spread: Spread) -> np.ndarray:
    inside = (column >= spread.low) & (column <= spread.high)
    return (np.where(inside, column, np.nan) - spread.center) / spread.scale


def _complete(scores: np.ndarray) -> np.ndarray:
    return scores[~np.isnan(scores).any(axis=1)]


def _suspects(
    scores: np.ndarray, noise: np.ndarray, kept: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield columns worth testing, each with the earlier, still kept columns to test it against."""
    n_columns = scores.shape[1]
    complete = _complete(scores)
    if _enough(len(complete), n_columns):
        triangle = np.linalg.qr(complete - complete.mean(axis=0), mode="r")
        unexplained = np.abs(np.diag(triangle)) / np.sqrt(len(complete))
        limit = 10 * _tolerance(np.ones(n_columns - 1), noise)  # loose, as suspects are tested
        for target in np.flatnonzero(unexplained < limit).tolist():
            yield target, np.flatnonzero(kept[:target])
        return

    # Too few rows are complete: rank the predictors on mean-filled data, and take the strongest
    # for as long as enough rows observe them all.
    filled, observed = np.nan_to_num(scores), ~np.isnan(scores)
    whitener = np.linalg.inv(np.linalg.cholesky(filled.T @ filled + np.eye(n_columns)))
    for target in range(1, n_columns):
        earlier = np.flatnonzero(kept[:target])
        ranked = earlier[np.argsort(-np.abs(whitener[target, earlier]))]
        rows, count = observed[:, target], 0
        for j in ranked:
            rows = rows & observed[:, j]
            if not _enough(int(rows.sum()), count + 2):
                break
            count += 1
        yield target, ranked[:count]


def _tolerance(slopes: np.ndarray, noise: np.ndarray, finest: float = _FINEST) -> float:
    return float(np.clip(2 * (np.abs(slopes) @ noise[:-1] + noise[-1]), finest, _COARSEST))


def _exact_slopes(scores: np.ndarray, noise: np.ndarray) -> np.ndarray | None:
    """Regress the last column on the others; give the slopes if nothing but noise is left."""
    rows = _complete(scores)
    if not _enough(*rows.shape):
        return None
    rows -= rows.mean(axis=0)
    slopes = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
    residual = rows[:, -1] - rows[:, :-1] @ slopes
    # Groups very far apart line up whatever happens inside them, so judge the residual by the
    # length that the values would span without the voids between groups.
    gaps = np.diff(np.unique(rows[:, -1]))
    span = np.clip(np.median(gaps) * len(gaps), _FINEST, 1) if len(gaps) else 1.0
    return slopes if residual.std() <= _tolerance(slopes, noise, _FINEST * span) else None
