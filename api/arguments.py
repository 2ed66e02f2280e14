"""Checks of the sampling arguments that `fit` and `compare` share."""

from numbers import Integral
from typing import Any

import numpy as np


def check_count(name: str, value: Any, least: int) -> int:
    """Read a whole number that is at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}; got {value}.")
    return int(value)


def run_settings(tune: Any, chains: Any, cores: Any, random_seed: Any) -> dict[str, Any]:
    """The settings of a `Run`. A seed is always chosen, so that a saved fit extends alike."""
    if random_seed is None or isinstance(random_seed, np.random.Generator | np.random.RandomState):
        random_seed = np.random.default_rng(random_seed).integers(2**63)
    return {
        "chains": check_count("chains", chains, 1),
        "tune": None if tune is None else check_count("tune", tune, 0),
        "cores": None if cores is None else check_count("cores", cores, 1),
        "seed": check_count("random_seed", random_seed, 0),
    }
