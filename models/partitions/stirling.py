"""Generalised Stirling numbers: the total cohesion of all partitions of n rows into k clusters."""

import numpy as np
from numba import njit
from scipy.special import gammaln

_CALL_ENTRIES = 10**7  # compiled code hears no interrupt, so each call is short


def log_cohesion(sizes: np.ndarray, discount: float) -> np.ndarray:
    """Log of (1 - discount)(2 - discount)...(size - 1 - discount)."""
    return gammaln(sizes - discount) - gammaln(1 - discount)


@njit(cache=True, nogil=True, error_model="numpy")
def _fill_ratios(start: int, stop: int, discount: float, ratios: np.ndarray) -> None:
    """Write S(i, k) / S(i, k + 1) to ``ratios[i % rows, k]``. Ratios cannot overflow."""
    rows, width = ratios.shape
    for i in range(start, stop):
        old, new = ratios[i % rows], ratios[(i + 1) % rows]
        new[0] = 0.0
        for k in range(1, min(i, width)):
            new[k] = old[k] * (i - k * discount + old[k - 1]) / (i - (k + 1) * discount + old[k])
        if i < width:
            new[i] = (1.0 - discount) * i * (i + 1) / 2


def log_stirling(n: int, most: int, discount: float, every_n: bool = False) -> np.ndarray:
    """Log S(n, k) for k = 1 to `most`; or, if `every_n`, one such row for each of 1 to n."""
    ratios = np.full((n + 1 if every_n else 2, most), np.inf)
    step = max(1, _CALL_ENTRIES // most)
    for start in range(1, n, step):
        _fill_ratios(start, min(start + step, n), float(discount), ratios)
    rows = np.arange(1, n + 1) if every_n else np.array([n])
    ratios = ratios[rows % len(ratios)]
    ratios[:, 0] = 1.0
    table = log_cohesion(rows, discount)[:, None] - np.log(ratios).cumsum(axis=1)
    return table if every_n else table[0]
