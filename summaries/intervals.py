"""Equal-tailed credible intervals."""

from numbers import Real

import numpy as np
import pandas as pd


def tails(prob: float) -> tuple[float, float]:
    """Give the quantiles that bound an equal-tailed interval of probability `prob`."""
    if not (isinstance(prob, Real) and 0 < prob < 1):
        raise ValueError(f"prob must be a number between 0 and 1, such as 0.9, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2


def describe(draws: np.ndarray, prob: float) -> pd.DataFrame:
    """Summarise draws of shape (n_draws, n_quantities), with one row for each quantity."""
    lower, upper = np.quantile(draws, tails(prob), axis=0)
    return pd.DataFrame(
        {"estimate": draws.mean(0), "sd": draws.std(0), "lower": lower, "upper": upper}
    )
