"""`check_sampler`: does the sampler draw from the posterior of the PyMC model?"""

from typing import Any

import numpy as np

from parsimix.arguments import check_count
from parsimix.models.components.families import find_family
from parsimix.models.components.priors import ComponentPrior
from parsimix.models.mixture import specify
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.samplers.checks.statistics import SamplerCheck, compare_with_prior


def check_sampler(
    family: str = "VVV",
    *,
    partition: PartitionPrior | None = None,
    prior: ComponentPrior | None = None,
    n_rows: int = 5,
    n_columns: int = 2,
    draws: int = 40_000,
    random_seed: Any = None,
) -> SamplerCheck:
    """Run Geweke's joint-distribution test on a family and priors.

    Many short runs start from the PyMC model's own prior draws. In each, the sampler alternates
    with fresh data drawn given its state. If it is exact, the runs end at prior draws too.

    Parameters
    ----------
    family, partition, prior
        As in `mixture_model`. A low-rank family has two factors.
    n_rows, n_columns : int, default 5 and 2
        Size of the simulated data. Few rows keep the simulation moving.
    draws : int, default 40000
        Length of the simulation, which is cut into runs of five.
    random_seed : int, optional

    Returns
    -------
    SamplerCheck
    """
    rng = np.random.default_rng(random_seed)
    shape = check_count("n_rows", n_rows, 2), check_count("n_columns", n_columns, 1)
    rows = rng.standard_normal(shape)
    rank = min(shape[1], 2) if find_family(family).low_rank else None
    mixture = specify(rows, family, partition, prior, resolution=0, real_rows=False, rank=rank)
    return compare_with_prior(mixture, check_count("draws", draws, 100), rng)
