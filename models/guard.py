"""Stop PyMC from predicting from a fit's posterior group, which has no labels or components.

PyMC would draw them from the prior, in silence. But it takes from a trace any deterministic that
has no random parents. So drawing labels depends on a zero, named as a variable of that group alone.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise

from parsimix.models.layout import LOG_LIKELIHOOD

_CHECK = CheckAndRaise(
    ValueError,
    "The posterior group of fit.idata holds no labels or components, so PyMC would draw them from "
    "the prior. Pass fit.idata['components'] instead, or call fit.simulate(). For a nested model, "
    "whose prefix a fit drops from every name, pass what pm.sample returned.",
)


def guarded(parameter: Any) -> Any:
    """The parameter of the labels' prior, which raises if that zero has been replaced."""
    zero = pt.zeros((), "float64") * 1
    zero.name = LOG_LIKELIHOOD
    return _CHECK(parameter, pt.eq(zero, 0))


def arm_guard(model: pm.Model) -> pm.Model:
    """Make the zero a deterministic of `model`. It waits for a fit, so that traces go without."""
    root = model.root
    if LOG_LIKELIHOOD not in root.named_vars:
        zero = next(v for v in ancestors(model.free_RVs) if v.name == LOG_LIKELIHOOD)
        root.deterministics.append(zero)
        root.add_named_variable(zero)
    return model


def guard_components(groups: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Have ``components`` refused too, for a model that would not know its variables' names."""
    components, posterior = groups["components"], groups["posterior"]
    marker = {name: values for name, values in posterior.items() if name == LOG_LIKELIHOOD}
    return groups | {"components": components.assign(marker)}
