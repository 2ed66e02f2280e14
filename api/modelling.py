"""`mixture_model`: a mixture as a PyMC model, with a truncation sized from the data."""

from typing import Any

import pymc as pm

from parsimix.arguments import check_count
from parsimix.models.components.families import find_family
from parsimix.models.components.priors import BroadPrior, ComponentPrior
from parsimix.models.mixture import specify
from parsimix.models.observations.tensors import is_random, is_tensor, read_tensor
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.models.pymc_model import add_mixture
from parsimix.models.variables import breaks_sticks, names
from parsimix.samplers.run import check_memory
from parsimix.samplers.steps.truncation import choose_truncation, pilot_k, warn_of_large_trace
from parsimix.selection.factors import ready_for_factors
from parsimix.tables.knowledge import Knowledge
from parsimix.tables.reading import list_names

MOST_COMPONENTS = 10_000  # every draw stores them all, so a trace would take gigabytes
_UNSEEN_K = 12  # clusters to leave room for, in data that depend on the model's variables


def mixture_model(
    data: Any,
    family: str = "VVV",
    *,
    kinds: Any = None,
    weights: Any = None,
    known: Any = None,
    errors: Any = None,
    censored: Any = None,
    partition: PartitionPrior | None = None,
    prior: ComponentPrior | None = None,
    rank: int | None = None,
    standardize: bool = True,
    resolution: Any = "auto",
    truncation: int | None = None,
    name: str | None = None,
) -> pm.Model:
    """Build a Gaussian mixture as a PyMC model, which plain ``pm.sample()`` then samples.

    Inside a ``with pm.Model()`` block the mixture is added to that model. Other terms may depend
    on its ``labels`` and components, and the user's variables may have ``dims="component"``.

    Parameters
    ----------
    data : array-like, DataFrame or tensor
        As in `fit`, or a tensor of shape (n,) or (n, d): `pm.Data`, or an expression of the model's
        variables. A list or a mapping of tensors gives one column for each.
    kinds, weights, known, errors, censored
        As in `fit`, if the data are not a tensor.
    partition, prior, rank, standardize, resolution
        As in `fit`. The prior may also be an `IndependentPrior`.
    family : str, default "VVV"
        One of `families`, "LRE" or "LRV".
    truncation : int, optional
        Components to store. By default a short pilot run sets it so high that it does not bind.
    name : str, optional
        Put ``name::`` before its variables and dimensions, so that a model can hold several.

    Returns
    -------
    pymc.Model
        With ``weights`` and ``sizes`` (component), ``means`` (component, data_column),
        ``covariances`` (component, data_column, data_column_2), ``labels`` (row), ``K``,
        ``entropy`` and the observed ``x`` (row, data_column), all in the data's units. Discrete
        columns add ``rates`` (component, level). A low-rank family has ``noise`` and ``loadings``
        in place of ``covariances``.
    """
    if name is not None and not (isinstance(name, str) and name):
        raise TypeError(f"name must be text that is not empty, not {name!r}.")
    outer = pm.Model.get_context(error_if_none=False)
    model = pm.Model(name or "") if name or outer is None else outer
    tensor, data = read_tensor(model, data, resolution) if is_tensor(data) else (None, data)
    fixed, knowledge = (
        tensor is None or not is_random(tensor),
        Knowledge(kinds, weights, known, errors, censored),
    )
    if tensor is not None and (
        find_family(family).low_rank or any(k is not None for k in knowledge)
    ):
        raise ValueError(
            "A tensor as data takes one of px.families, and no kinds, weights, known, errors or "
            "censored. Pass an array or a frame, or write those into your own model."
        )
    if tensor is not None and isinstance(prior, BroadPrior):
        raise ValueError(
            "The broad prior is made from the data's values, which a tensor can change. "
            "Pass px.ComponentPrior(kappa=5, dof=..., scale=...), or an array."
        )
    mixture = specify(
        data,
        family,
        partition,
        prior,
        standardize,
        resolution,
        fixed,
        in_model=True,
        knowledge=knowledge,
        rank=rank,
    )
    mixture = ready_for_factors(mixture)
    check_memory(mixture, chains=1, draws=1)
    if truncation is None:
        truncation = choose_truncation(mixture, pilot_k(mixture) if fixed else _UNSEEN_K)
    if check_count("truncation", truncation, 1 + breaks_sticks(mixture)) > MOST_COMPONENTS:
        raise ValueError(
            f"The model would have {truncation:,} components, above the limit of "
            f"{MOST_COMPONENTS:,}. Lower truncation or alpha, or use px.fit, which stores fewer."
        )
    warn_of_large_trace(mixture, truncation)
    if taken := sorted(filter(model.named_vars.__contains__, map(model.name_for, names(mixture)))):
        raise ValueError(
            f"The model already has {list_names(taken)}, which the mixture needs as a name. "
            'Pass a name that is not in use, such as name="mixture", to px.mixture_model.'
        )
    add_mixture(model, mixture, truncation, tensor)
    return model
