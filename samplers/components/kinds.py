"""What a chain needs of the continuous columns' component, beyond its kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

from parsimix.models.components.families import Family
from parsimix.samplers.components import costs, mixed  # noqa: F401  (`entry` digests its kernels)
from parsimix.samplers.components.gaussian import export, start
from parsimix.samplers.components.gaussian.component import Gaussian
from parsimix.samplers.components.gaussian.costs import count_costs
from parsimix.samplers.components.low_rank import export as low_rank
from parsimix.samplers.components.low_rank.component import LowRank
from parsimix.samplers.components.low_rank.start import guess


class Kind(NamedTuple):
    build: Callable[..., Any]
    guess: Callable[..., None]
    restore: Callable[..., None]
    copy_parameters: Callable[..., dict[str, Any]]
    to_variables: Callable[..., dict[str, Any]]
    count_costs: Callable[..., Any]


_GAUSSIAN = Kind(
    Gaussian, start.guess, start.restore, export.copy_parameters, export.to_variables, count_costs
)
_LOW_RANK = Kind(
    LowRank,
    guess,
    low_rank.restore,
    low_rank.copy_parameters,
    low_rank.to_variables,
    costs.of_low_rank,
)


def kind_of(family: Family) -> Kind:
    return _LOW_RANK if family.low_rank else _GAUSSIAN
