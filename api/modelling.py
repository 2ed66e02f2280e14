"""`mixture_model`: a mixture as a PyMC model, with a truncation sized from the data."""

from typing import Any

import pymc as pm

from parsimix.arguments import check_count
from parsimix.models.components.priors import ComponentPrior
from parsimix.models.mixture import specify
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.models.pymc_model import add_mixture
from parsimix.models.variables import breaks_sticks
from parsimix.samplers.run import check_memory
from parsimix.samplers.steps.truncation import choose_truncation, pilot_k, warn_of_large_trace

MOST_COMPONENTS = 10_000  # every draw stores them all, so a trace would take gigabytes


def mixture_model(
    data: Any,
    family: str = "VVV",
    *,
    partition: PartitionPrior | None = None,
    prior: ComponentPrior | None = None,
    standardize: bool = True,
    resolution: Any = "auto",
    truncation: int | None = None,
) -> pm.Model:
    """Build a Gaussian mixture as a PyMC model, which plain ``pm.sample()`` then samples.

    Inside a ``with pm.Model()`` block the mixture is added to that model. To hold several, give
    each a named model of its own: ``with pm.Model("first"): ...``.

    Parameters
    ----------
    data, partition, prior, standardize, resolution
        As in `fit`.
    family : str, default "VVV"
        One of `families`.
    truncation : int, optional
        Components to store. By default a short pilot run sets it so high that it does not bind.

    Returns
    -------
    pymc.Model
        With ``weights`` and ``sizes`` (component), ``means`` (component, data_column),
        ``covariances`` (component, data_column, data_column_2), ``labels`` (row), ``K``,
        ``entropy`` and the observed ``x`` (row, data_column), all in the data's units.
    """
    mixture = specify(data, family, partition, prior, standardize, resolution)
    check_memory(mixture, chains=1, draws=1)
    if truncation is None:
        truncation = choose_truncation(mixture, pilot_k(mixture))
    if check_count("truncation", truncation, 1 + breaks_sticks(mixture)) > MOST_COMPONENTS:
        raise ValueError(
            f"The model would have {truncation:,} components, above the limit of "
            f"{MOST_COMPONENTS:,}. Lower truncation or alpha, or use px.fit, which stores fewer."
        )
    warn_of_large_trace(mixture, truncation)
    model = pm.Model.get_context(error_if_none=False) or pm.Model()
    add_mixture(model, mixture, truncation)
    return model
