"""`fit`: from data to clusters in one call."""

from typing import Any

from parsimix.arguments import check_count, run_settings
from parsimix.models.mixture import specify
from parsimix.result import Fit
from parsimix.sampling import sample_mixture


def fit(
    data: Any,
    family: str = "VVV",
    *,
    partition: Any = None,
    prior: Any = None,
    standardize: bool = True,
    resolution: Any = "auto",
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> Fit:
    settings = run_settings(tune, chains, cores, random_seed)
    draws = None if draws is None else check_count("draws", draws, 1)
    mixture = specify(data, family, partition, prior, standardize, resolution)
    return sample_mixture(mixture, settings, draws, progressbar)
