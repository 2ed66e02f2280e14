"""Bayesian clustering with parsimonious Dirichlet-process Gaussian mixtures."""

from importlib.metadata import version
from typing import Any

from parsimix import caches, datasets  # noqa: F401  (caches must precede PyMC and numba)
from parsimix.checking import check_sampler
from parsimix.comparison import Comparison, choose_k, compare
from parsimix.fitting import fit
from parsimix.modelling import mixture_model
from parsimix.models.components.families import families
from parsimix.models.components.independent import IndependentPrior
from parsimix.models.components.priors import ComponentPrior
from parsimix.models.partitions.builtin import (
    DirichletProcess,
    FiniteMixture,
    MixtureOfFiniteMixtures,
    PitmanYor,
)
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.result import Fit, load
from parsimix.samplers.steps.label_gibbs import LabelGibbs
from parsimix.samplers.steps.mixture_gibbs import MixtureGibbs
from parsimix.sensitivity import sensitivity
from parsimix.summaries.verdict import ConvergenceWarning

__version__ = version("parsimix")
__all__ = [
    "Comparison",
    "ComponentPrior",
    "ConvergenceWarning",
    "DirichletProcess",
    "FiniteMixture",
    "Fit",
    "IndependentPrior",
    "LabelGibbs",
    "MixtureGibbs",
    "MixtureOfFiniteMixtures",
    "PartitionPrior",
    "PitmanYor",
    "check_sampler",
    "choose_k",
    "compare",
    "datasets",
    "families",
    "fit",
    "load",
    "mixture_model",
    "sensitivity",
]


def __getattr__(name: str) -> Any:
    """scikit-learn is optional, so its estimator is imported when first asked for."""
    if name != "ParsimixMixture":
        raise AttributeError(f"module 'parsimix' has no attribute {name!r}")
    from parsimix.estimator import ParsimixMixture

    return ParsimixMixture
