"""`Fit`: the draws of a mixture, and everything that can be read from them."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from parsimix.arguments import check_count
from parsimix.models.compat import groups_of, make_idata
from parsimix.models.guard import arm_guard, guard_components
from parsimix.models.layout import lay_out, variables_of
from parsimix.result_plots import FitPlots
from parsimix.selection.stopping import sample_groups
from parsimix.summaries.clusters.parameters import summary_table
from parsimix.summaries.diagnostics import Verdict, diagnose
from parsimix.summaries.draws import check_trace
from parsimix.summaries.report import as_html, as_text

if TYPE_CHECKING:
    import pymc as pm

    from parsimix.models.mixture import Mixture

_LARGE_CACHES = ("_draws", "_matching", "_clusters", "_predictive", "relabelled", "model")


class Fit(FitPlots):
    """A sampled mixture. Summaries are computed when first asked for.

    Everything is in the data's units and column names, and is unaffected by label switching.
    `parsimix.fit` returns one; build one yourself after calling ``pm.sample``.

    Parameters
    ----------
    model : pymc.Model
        A model that holds a `mixture_model`.
    idata : DataTree or InferenceData
        What ``pm.sample`` returned for it.

    Attributes
    ----------
    idata : DataTree or InferenceData
        The draws. The group ``posterior`` holds the few quantities that do not depend on how
        components are numbered, and ``components`` holds every variable, ``labels`` among them.
    mixture : Mixture
        The checked data, the family and the priors.
    run : dict or None
        The sampler's settings, if `parsimix.fit` did the sampling.
    interrupted : bool
        Whether Ctrl-C cut the sampling short.
    comparison : DataFrame or None
        The ranking of the families, if the family was chosen automatically.
    """

    interrupted = False

    def __init__(self, model: "pm.Model", idata: Any) -> None:
        from parsimix.models.pymc_model import is_nested, mixture_of, plain_posterior

        self._adopt(mixture_of(model), plain_posterior(model, idata), None, None)
        self.model = arm_guard(model)
        if is_nested(model):
            self.idata = make_idata(guard_components(self._groups))

    @classmethod
    def from_draws(
        cls,
        mixture: "Mixture",
        groups: dict[str, xr.Dataset],
        run: dict[str, Any] | None = None,
        comparison: pd.DataFrame | None = None,
        interrupted: bool = False,
    ) -> "Fit":
        """Build a Fit from groups under the mixture's plain names, without a PyMC model."""
        fit = cls.__new__(cls)
        fit._adopt(mixture, groups, run, comparison)
        fit.interrupted = interrupted
        return fit

    def _adopt(
        self,
        mixture: "Mixture",
        groups: dict[str, xr.Dataset],
        run: dict[str, Any] | None,
        comparison: pd.DataFrame | None,
    ) -> None:
        groups = check_trace(groups, mixture.table.values.shape)
        self._groups = lay_out(variables_of(groups), groups)
        self.idata = make_idata(self._groups)
        self.mixture, self.run, self.comparison = mixture, run, comparison

    @property
    def family(self) -> str:
        """The name of the covariance family, such as "VVV"."""
        return self.mixture.family.name

    @property
    def columns(self) -> list[str]:
        """The names of the modelled columns."""
        return list(self.mixture.table.columns)

    @cached_property
    def model(self) -> "pm.Model":
        """The PyMC model that the draws follow. PyMC reads them from ``idata["components"]``."""
        from parsimix.models.pymc_model import build_model

        return arm_guard(build_model(self.mixture, self._draws.n_slots))

    @cached_property
    def diagnostics(self) -> Verdict:
        """The verdict on convergence, with its ``advice`` and its ``table`` of R-hat and ESS."""
        return diagnose(self._groups)

    @property
    def converged(self) -> bool:
        """Whether the chains pass every check of `diagnostics`."""
        return self.diagnostics.converged

    @property
    def weights(self) -> np.ndarray:
        """The posterior mean weights, of shape (n_clusters,). They sum to 1."""
        return self._clusters.weights.mean(0)

    @property
    def means(self) -> np.ndarray:
        """The posterior mean of each cluster's mean, of shape (n_clusters, n_columns)."""
        return self._clusters.means.mean(0)

    @property
    def covariances(self) -> np.ndarray:
        """The posterior mean covariances, of shape (n_clusters, n_columns, n_columns)."""
        return self._clusters.covariances.copy()

    @cached_property
    def relabelled(self) -> Any:
        """ArviZ data whose ``cluster`` dimension follows `labels` in every draw.

        Its posterior holds ``weights`` and ``volumes`` (cluster), ``means`` and ``sds`` (cluster,
        data_column) and ``shapes`` (cluster, axis), largest first. A diagonal family's shapes are
        by column; the others add ``covariances`` (cluster, data_column, data_column_2) and
        ``orientations`` (cluster, data_column, axis).
        """
        return make_idata({"posterior": self._clusters.to_dataset(self.columns)})

    def clusters(self) -> pd.DataFrame:
        """Give one row for each cluster: ``size``, ``support``, ``weight`` and the means.

        Support is the share of draws in which the cluster has a component of its own.
        """
        table = {"size": np.bincount(self._labels), "support": self._matching.distinct.mean(0)}
        if self._draws.has_parameters:
            table["weight"] = self.weights
            table |= {f"mean {name}": x for name, x in zip(self.columns, self.means.T, strict=True)}
        return pd.DataFrame(table, self._cluster_index)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate each cluster's weight, mean, sd, volume, shape and orientation.

        The volume is det(covariance)^(1/d), the shape is the covariance's eigenvalues over the
        volume, and the orientation is the unit vector along the longest axis. Whatever the family
        fixes at the identity is left out.

        Parameters
        ----------
        prob : float, default 0.9
            The probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            Indexed by ``cluster``, ``quantity`` and ``of`` (a column or an axis), with columns
            ``estimate`` (the posterior mean), ``sd``, ``lower`` and ``upper``.
        """
        return summary_table(groups_of(self.relabelled)["posterior"], self.mixture.family, prob)

    def extend(self, draws: int, progressbar: bool = False) -> "Fit":
        """Return a new Fit whose chains have gone on for `draws` more draws each.

        They go on from their last draw, in a loaded fit too. `progressbar` defaults to False.
        """
        draws = check_count("draws", draws, 1)
        if self.run is None:
            raise ValueError(
                "Only a fit made by parsimix.fit can be extended. Call pm.sample on fit.model with "
                "more draws, and pass the result to Fit."
            )
        groups, cut = sample_groups(self.mixture, self.run, draws, progressbar, None, self._groups)
        return Fit.from_draws(self.mixture, groups, self.run, self.comparison, cut)

    def save(self, path: str | os.PathLike) -> None:
        """Write one netCDF file, which `parsimix.load` restores and ArviZ can open.

        An existing file is replaced only once the new one is complete, and keeps its permissions.
        """
        from parsimix.storage import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _LARGE_CACHES}

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)
