"""Classical information criteria from the draws. Lower is better, as for a deviance."""

import numpy as np
import xarray as xr

from parsimix.models.mixture import Mixture
from parsimix.models.partitions import FiniteMixture


def information_criteria(mixture: Mixture, groups: dict[str, xr.Dataset]) -> dict[str, float]:
    """BIC, ICL and AWE (Banfield and Raftery 1993), each at the draw that is best for it.

    With p parameters, log-likelihood L and label entropy H, BIC is ``-2 L + p log n``, ICL adds
    ``2 H``, and AWE is ``-2 (L - H) + 2 p (3/2 + log n)``. A finite mixture pays for all its k
    components, and any other prior for the occupied ones.
    """
    (n, d), stats = mixture.shape, groups["sample_stats"]
    k = groups["posterior"]["K"].values
    if isinstance(mixture.partition, FiniteMixture) and "k" not in mixture.partition.variables:
        k = np.full_like(k, mixture.partition.k)
    parameters = k - 1 + k * d + mixture.family.n_parameters(k, d)
    deviance = -2 * stats["log_likelihood"].values
    classification = deviance + 2 * stats["label_entropy"].values
    return {
        "bic": float(np.min(deviance + parameters * np.log(n))),
        "icl": float(np.min(classification + parameters * np.log(n))),
        "awe": float(np.min(classification + 2 * parameters * (1.5 + np.log(n)))),
    }
