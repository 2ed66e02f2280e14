"""How many factors the rows of a table hold, by the empirical variational bound on their evidence.

For rows with unit noise that bound follows from the singular values alone (Nakajima, Tomioka,
Sugiyama and Babacan 2015). It chooses a low-rank family's rank, and guides its chains' start.
"""

import numpy as np
from numpy import ndarray

STRENGTH_SHAPE, STRENGTH_SCALE = 0.5, 0.005  # an inverse gamma, under which a factor may fade
_NOISE_STEPS, _NOISE_TOLERANCE = 8, 0.02  # each cuts the error to about rank / columns of itself
_SPARE_AXES, _POWER_STEPS = 6, 2  # of the subspace iteration (Halko, Martinsson and Tropp 2011)
_LEAST_NOISE = 1e-8  # of a column's variance, which keeps whitened rows finite


def principal_axes(rows: ndarray, count: int) -> tuple[ndarray, ndarray]:
    """Up to `count` squared singular values, largest first, and their axes (count, d)."""
    if len(rows) > count + _SPARE_AXES:
        sketch = np.random.default_rng(0).standard_normal((count + _SPARE_AXES, len(rows))) @ rows
        for _ in range(_POWER_STEPS):
            sketch = np.linalg.qr(rows @ sketch.T)[0].T @ rows
        rows = sketch
    squares, mixing = np.linalg.eigh(rows @ rows.T)
    squares = np.maximum(squares[::-1][:count], 1e-300)
    return squares, mixing.T[::-1][:count] @ rows / np.sqrt(squares)[:, None]


def factor_gains(squares: ndarray, n: int, d: int) -> ndarray:
    """What a factor adds to the log evidence of `n` rows, for each squared singular value."""
    shorter, longer = sorted((max(n, 1), d))
    ratio = shorter / longer
    excess = np.maximum(squares / longer - 1 - ratio, 2 * ratio**0.5)
    signal = (excess + np.sqrt(np.maximum(excess**2 - 4 * ratio, 0))) / 2
    gains = longer * (signal - np.log1p(signal)) - shorter * np.log1p(signal / ratio)
    return np.maximum(gains / 2, 0)


def fit_loadings(white: ndarray, most: int) -> ndarray:
    """Loadings (most, d) for centred rows with unit noise. A factor that gains nothing is zero."""
    (n, d), (squares, axes) = white.shape, principal_axes(white, most)
    lengths = np.sqrt(np.maximum(squares / n - 1, 0)) * (factor_gains(squares, n, d) > 0)
    return np.pad(lengths[:, None] * axes, ((0, most - len(axes)), (0, 0)))


def fit_factors(gaps: ndarray, most: int) -> tuple[ndarray, ndarray]:
    """The noise's variances (d,) and `fit_loadings`, for centred rows in standard units."""
    noise = variances = np.maximum((gaps**2).mean(axis=0), _LEAST_NOISE)
    for _ in range(_NOISE_STEPS):
        shared = noise * (fit_loadings(gaps / np.sqrt(noise), most) ** 2).sum(axis=0)
        noise, last = np.maximum(variances - shared, np.maximum(noise / 100, _LEAST_NOISE)), noise
        if abs(np.log(noise / last)).mean() < _NOISE_TOLERANCE:
            break
    return noise, fit_loadings(gaps / np.sqrt(noise), most)
