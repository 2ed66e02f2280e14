"""`Fit`: the draws of a mixture, and everything that can be read from them."""

import os
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm

from parsimix import storage
from parsimix.arguments import check_count, run_settings
from parsimix.models.compat import groups_of, make_idata
from parsimix.models.guard import arm_guard, guard_components
from parsimix.models.pymc_model import build_model
from parsimix.models.traces import is_nested, read_trace
from parsimix.samplers.numbering import number_by_size
from parsimix.selection.evidence import Estimate, log_evidence
from parsimix.selection.stopping import sample_groups
from parsimix.storage import Result
from parsimix.summaries import report
from parsimix.summaries.by_hand import clustering_of_labels
from parsimix.summaries.clusters import counts
from parsimix.summaries.clusters import point_partition as point
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.summaries.clusters.parameters import summary_table
from parsimix.summaries.clusters.regrouping import regroup
from parsimix.summaries.clusters.similarity import similarity
from parsimix.summaries.imputation import impute
from parsimix.summaries.predictive import marginal_band, pointwise_groups
from parsimix.summaries.profiles import profiles
from parsimix.summaries.verdict import Verdict, warn_unless
from parsimix.tables.new_rows import read_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REBUILT = ("relabelled", "model")  # too large to pickle


class Fit:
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
        They describe what was modelled: transformed columns, and copies of a row once.
    mixture : Mixture
        The checked data, the family and the priors.
    run : dict or None
        The sampler's settings, if `parsimix.fit` did the sampling.
    interrupted : bool
        Whether Ctrl-C cut the sampling short.
    comparison : DataFrame or None
        The ranking of the families, if the family was chosen automatically.
    """

    def __init__(self, model: pm.Model, idata: Any) -> None:
        clustering = Clustering(*read_trace(model, idata))
        self._adopt(Result(clustering.with_counts()))
        self.model = arm_guard(model)
        if is_nested(model):
            self.idata = make_idata(guard_components(self._clustering.groups))
        checked(self)

    @classmethod
    def from_labels(cls, labels: Any, data: Any) -> Fit:
        """Summarise the sampled labels of any mixture, such as one written by hand.

        The result has the partitions, K, the verdict and the plots of those. It has no parameters,
        predictions or prior.

        Parameters
        ----------
        labels : DataArray or array of shape (chain, draw, n_rows)
            Whole numbers, as in ``idata["posterior"]["z"]``. Two axes are read as one chain.
        data : array-like or DataFrame of shape (n_rows, n_columns)
            The rows that they label, for their index and for plots.
        """
        return checked(fit_of(clustering_of_labels(labels, data)))

    def _adopt(self, result: Result) -> None:
        self._clustering, self.run, self.comparison, self.interrupted = result
        self.mixture = result.clustering.mixture
        self.idata = make_idata(result.clustering.groups)

    @property
    def family(self) -> str:
        """The name of the covariance family, such as "VVV"; empty if it has no Gaussians."""
        return (
            ""
            if self.mixture.by_hand or not self.mixture.table.columns
            else self.mixture.family.name
        )

    @property
    def columns(self) -> list[str]:
        """The names of the modelled columns."""
        return list(self.kinds)

    @property
    def kinds(self) -> dict[str, str]:
        """What each of them is modelled as, such as "continuous" or "categorical"."""
        return dict(self.mixture.table.kinds)

    @property
    def transforms(self) -> dict[str, str]:
        """The scale of each column that is not modelled as recorded, such as "log(x + 1)"."""
        return {name: str(each) for name, each in self.mixture.table.transforms.items()}

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model that the draws follow. PyMC reads them from ``idata["components"]``."""
        self.mixture.check_alone("that model", "Build it again with your own code.")
        return arm_guard(build_model(self.mixture, self._clustering.draws.n_slots))

    @property
    def diagnostics(self) -> Verdict:
        """The verdict on convergence, with its ``advice`` and its ``table`` of R-hat and ESS."""
        return self._clustering.verdict

    @property
    def converged(self) -> bool:
        """Whether the chains agree on the clusters and their number; see `diagnostics`."""
        return self._clustering.checks.converged

    def log_evidence(self, draws: int | None = None, random_seed: Any = None) -> Estimate:
        """Estimate log p(data | model), in the data's units, as ``(estimate, se)``.

        Two fits of one table differ in this by the log of their Bayes factor. Every parameter and
        learned hyperparameter is integrated out. It runs eight chains of its own, which take about
        ten CPU seconds on small data, and longer in proportion to large data.

        Parameters
        ----------
        draws : int, optional
            For each chain and stage; the error falls as their square root. By default, from 4 to
            2,000 by their cost, and up to five more sets of chains follow while the error is a
            little over 0.4.
        random_seed : int or numpy.random.Generator, optional
            By default the fit's own.
        """
        self.mixture.check_alone("the evidence", "Compare such models by their predictions.")
        settings = self.run or {"cores": None, "seed": 0}
        if random_seed is not None:
            settings = run_settings(None, 1, settings["cores"], random_seed)
        draws = None if draws is None else check_count("draws", draws, 2)
        return log_evidence(self.mixture, settings["seed"], draws, settings["cores"])

    # The partition and the number of clusters

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's most probable cluster, or -1 for an outlier, of shape (n_rows,).

        Clusters are numbered from the largest, 0, and every other summary uses these numbers. A
        cluster may be made of several Gaussian components.
        """
        # A copy, since editing it must not change other summaries.
        return self._clustering.input_labels.copy()

    @property
    def n_clusters(self) -> int:
        """The number of clusters in `labels`. Outliers are not one."""
        return self._clustering.n_clusters

    def n_clusters_posterior(self) -> pd.Series:
        """Give the probability of each number of clusters, indexed by that number."""
        return self._clustering.count_posterior

    def n_clusters_credible_set(self, prob: float = 0.9) -> list[int]:
        """List the fewest numbers of clusters that hold probability `prob` (default 0.9).

        It raises a `ConvergenceWarning` if the chains have not converged.
        """
        found = counts.credible_set(self.n_clusters_posterior(), prob)
        warn_unless(self.converged, self.diagnostics, stacklevel=2)
        return found

    def regroup(self, n_clusters: int) -> Fit:
        """Return a Fit of the same draws with `n_clusters` clusters, without sampling.

        Fewer clusters are unions of these, and more are parts of them. Outliers stay outliers.
        """
        old = self._clustering
        labels = regroup(old, check_count("n_clusters", n_clusters, 1))
        new = Clustering(self.mixture, old.groups, labels)
        if "prior_k" in vars(old):  # a loaded fit may be unable to work it out
            new.prior_k = old.prior_k
        return fit_of(new, self.run, self.comparison, self.interrupted)

    def k_posterior(self, min_size: float = 1) -> pd.Series:
        """Give P(K = k), indexed by k, where K counts the occupied components of a draw.

        Parameters
        ----------
        min_size : int or float, default 1
            Count only components with at least this many rows or, if below 1, this share of them.
        """
        return counts.k_posterior(self._clustering.draws, min_size)

    def k_prior(self, min_size: float = 1) -> pd.Series:
        """Give the prior P(K = k) for this many rows, indexed by k.

        `min_size` (default 1) is as in `k_posterior`; any other value takes 1,024 simulations.
        """
        if self.mixture.by_hand:
            self.mixture.check()
        if min_size == 1:
            return self._clustering.prior_k.rename("prior").rename_axis("k")
        return counts.simulate_k_prior(self.mixture.partition, self.mixture.shape[0], min_size)

    def k_mode(self, min_size: float = 1) -> int:
        """Give the most probable K; `min_size` (default 1) is as in `k_posterior`."""
        return int(self.k_posterior(min_size).idxmax())

    def k_credible_set(self, prob: float = 0.9, min_size: float = 1) -> list[int]:
        """List the fewest values of K that hold probability `prob` (default 0.9).

        `min_size` (default 1) is as in `k_posterior`. It raises a `ConvergenceWarning` unless the
        chains agree on the components.
        """
        found = counts.credible_set(self.k_posterior(min_size), prob)
        warn_unless(self.diagnostics.components_converged, self.diagnostics, stacklevel=2)
        return found

    def k_table(self, min_size: float | None = None) -> pd.DataFrame:
        """Set the prior and posterior of K side by side, indexed by k.

        Parameters
        ----------
        min_size : int or float, optional
            The third column counts only components of this size, as in `k_posterior`. The default
            is 2% of the rows or a tenth of the mean cluster, whichever is less, and at least 2.
        """
        if min_size is None:
            min_size = counts.substantial_size(self._clustering.labels)
        return counts.k_table(self._clustering.draws, self._clustering.prior_k, min_size)

    def partition(self, loss: str = "vi", max_clusters: int | None = None) -> np.ndarray:
        """Estimate the partition into components, as labels (n_rows,) with 0 for the largest.

        Parameters
        ----------
        loss : {"vi", "binder", "map"}, default "vi"
            "vi" minimises the expected variation of information, which may make a part of rows
            torn between others. "binder" minimises Binder's loss, which does so more. "map" is the
            stored draw of highest posterior density, counting occupied components only.
        max_clusters : int, optional
            Search only among partitions with at most this many clusters. Not for "map".
        """
        name = str(loss).lower()
        if name not in ("vi", "binder", "map"):
            raise ValueError(f"loss must be 'vi', 'binder' or 'map', not {loss!r}.")
        if max_clusters is not None:
            if name == "map":
                raise ValueError("max_clusters applies only to the losses 'vi' and 'binder'.")
            max_clusters = check_count("max_clusters", max_clusters, 1)
        draws, for_input = self._clustering.draws, self._clustering.for_input
        if name == "map":
            self.mixture.check_alone("the most probable draw", "Use the loss 'vi' or 'binder'.")
            return for_input(number_by_size(draws.most_probable_labels()))
        return for_input(point.point_partition(draws.partitions, name, max_clusters))

    def expected_loss(self, labels: Any = None, loss: str = "vi") -> float:
        """Average a partition's distance to the sampled partitions into components.

        Parameters
        ----------
        labels : array-like of shape (n_rows,), optional
            Any labels, such as known classes. The default is `labels`.
        loss : {"vi", "binder"}, default "vi"
            Variation of information in bits, or the share of pairs of rows in dispute.
        """
        labels = self.labels if labels is None else np.asarray(labels)
        n_rows = len(self.mixture.table.index)
        if labels.shape != (n_rows,) or pd.isna(labels).any():
            raise ValueError(f"labels must hold one label for each of the {n_rows} rows.")
        return point.expected_loss(self._clustering.input_components, labels, loss)

    def membership(self) -> pd.DataFrame:
        """Give each row's probability of each cluster, of shape (n_rows, n_clusters).

        If there are outliers, a last column, -1, has the probability of being one.
        """
        return self._clustering.membership()

    def uncertainty(self) -> pd.Series:
        """Give each row's probability of not being in the cluster that `labels` names."""
        return pd.Series(
            self._clustering.uncertainty(), self.mixture.table.index, name="uncertainty"
        )

    def similarity(self, rows: Any = None) -> np.ndarray:
        """Give the probability that two rows share a cluster, of shape (n_rows, n_rows).

        Two outliers count as sharing one.

        Parameters
        ----------
        rows : array-like of int or bool, or slice, optional
            Positions of the rows to compare; all by default. More than 16,000 are refused.
        """
        positions = np.arange(len(self.mixture.table.index))
        try:
            positions = positions if rows is None else positions[rows].ravel()
        except IndexError as error:
            raise ValueError(f"rows must be positions or a mask of the rows: {error}") from error
        return similarity(self._clustering.input_partitions, positions)

    # Each cluster's parameters

    @property
    def weights(self) -> np.ndarray:
        """The posterior mean weights, of shape (n_clusters,). They sum to 1."""
        return self._clustering.parameters.weights.mean(0)

    @property
    def means(self) -> np.ndarray:
        """The posterior mean of each cluster's mean, of shape (n_clusters, n_columns).

        Two levels count as 0 and 1 and ordered ones from 1, unless they are numbers. A categorical
        column has NaN.
        """
        return self._clustering.parameters.all_means

    @property
    def covariances(self) -> np.ndarray:
        """The posterior mean covariances, of shape (n_clusters, n_columns, n_columns)."""
        return self._clustering.parameters.all_covariances

    @cached_property
    def relabelled(self) -> Any:
        """ArviZ data whose ``cluster`` dimension follows `labels` in every draw.

        Its posterior holds ``weights`` and ``volumes`` (cluster), ``means`` and ``sds`` (cluster,
        data_column) and ``shapes`` (cluster, axis), largest first. A diagonal family's shapes are
        by column; the others add ``covariances`` (cluster, data_column, data_column_2) and
        ``orientations`` (cluster, data_column, axis). A low-rank family has no volumes or shapes.
        Discrete columns have ``rates`` (cluster, level), and your own variables with
        ``dims="component"`` are there too.
        """
        return make_idata(
            {"posterior": self._clustering.parameters.to_dataset(self.mixture.table.columns)}
        )

    def clusters(self) -> pd.DataFrame:
        """Give one row for each cluster: ``size``, ``support``, ``weight`` and the means.

        Support is the share of draws in which the cluster is distinct from all larger ones. Your
        own variables that have one number for each component come last.
        """
        return self._clustering.table()

    def profiles(self, prob: float = 0.9) -> pd.DataFrame:
        """Describe each cluster in recorded terms, with the columns that separate them best first.

        Numbers have a "mean" and a "median", and levels a rate, such as "rate of yes".

        Parameters
        ----------
        prob : float, default 0.9
            The probability of the equal-tailed interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame
            Indexed by ``cluster``, ``column`` and ``quantity``, with ``estimate``, ``lower`` and
            ``upper``; ``overall``, the whole table's value; and ``separation``, from 0 if the
            column says nothing of a row's cluster to 1 if it decides it.
        """
        return profiles(self._clustering, prob)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Tabulate each cluster's weight, mean, sd, volume, shape and orientation.

        The volume is det(covariance)^(1/d), the shape is the covariance's eigenvalues over the
        volume, and the orientation is the unit vector along the longest axis. Whatever the family
        fixes at the identity is left out. Discrete columns have rates.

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
        family = self._clustering.parameters.family
        return summary_table(groups_of(self.relabelled)["posterior"], family, prob)

    # New rows and missing cells

    def predict(self, new: Any, errors: Any = None) -> np.ndarray:
        """Give each new row's most probable cluster, of shape (m,), numbered as in `labels`.

        A row that is more like the fit's outliers gets -1.

        Parameters
        ----------
        new : array-like or DataFrame of shape (m, n_columns)
            Columns are matched by name if both sides have names. Cells may be NaN, and a level that
            the fit has not seen counts as missing, with a warning. Detection limits are the fit's.
        errors : optional
            The new cells' measurement errors, as in `parsimix.fit`. By default they have none.
        """
        return self._clustering.predictive.likeliest(read_new(self.mixture.table, new, errors))

    def predict_proba(self, new: Any, errors: Any = None) -> np.ndarray:
        """Give each new row's probability of each cluster, of shape (m, n_clusters).

        Rows sum to 1: they assume that the row joins a known cluster, which `novelty` tests.
        `new` and `errors` are as in `predict`.
        """
        return self._clustering.predictive.probabilities(read_new(self.mixture.table, new, errors))

    def novelty(self, new: Any, errors: Any = None) -> np.ndarray:
        """Give each new row's probability of belonging to no cluster seen so far, of shape (m,).

        `new` and `errors` are as in `predict`.
        """
        return self._clustering.predictive.novelty(read_new(self.mixture.table, new, errors))

    def score_samples(self, new: Any, errors: Any = None) -> np.ndarray:
        """Give each new row's log posterior predictive density, of shape (m,), in the data's units.

        `new` and `errors` are as in `predict`. Missing cells are integrated out.
        """
        rows = read_new(self.mixture.table, new, errors)
        return self._clustering.predictive.log_density(rows) + self.mixture.table.log_jacobian(
            rows.values
        )

    def density(self, column: Any = 0, grid: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """Give one column's density with a pointwise credible band, indexed by the grid.

        Parameters
        ----------
        column : str or int, default 0
            A name, or a position among `columns`.
        grid : array-like of shape (m,), optional
            Where to evaluate it; by default 400 points that span the data.
        prob : float, default 0.9
            The probability between ``lower`` and ``upper``.
        """
        return marginal_band(self._clustering.draws, self.mixture.table, column, grid, prob)

    def simulate(self, n_rows: int | None = None, random_seed: Any = None) -> pd.DataFrame:
        """Draw independent rows from the posterior predictive distribution.

        Parameters
        ----------
        n_rows : int, optional
            As many as were fitted by default.
        random_seed : int or Generator, optional

        Returns
        -------
        DataFrame of shape (n_rows, n_columns)
            Its index is each row's cluster, or -1 for an outlier or a cluster not seen so far.
        """
        table = self.mixture.table
        n_rows = len(table.index) if n_rows is None else check_count("n_rows", n_rows, 1)
        rng = np.random.default_rng(random_seed)
        values, clusters = self._clustering.predictive.sample(n_rows, rng)
        index = pd.Index(clusters, name="cluster")
        return table.as_frame(table.inverse(values), index)

    def imputed(self, prob: float = 0.9) -> pd.DataFrame:
        """Give the posterior of each missing cell, indexed by its row label and column name.

        The columns are ``estimate`` (the mean), ``sd``, and ``lower`` and ``upper``, which bound an
        equal-tailed interval of probability `prob` (default 0.9). Levels count as in `means`.
        """
        return impute(self._clustering.draws, self.mixture.table, prob).drop(columns="likeliest")

    def completed(self) -> pd.DataFrame:
        """Give the modelled columns, with each missing cell at its mean or likeliest level."""
        table = self.mixture.table
        values = table.inputs(table.kinds)
        values[np.isnan(values)] = impute(self._clustering.draws, table, 0.5)["likeliest"]
        return table.as_frame(
            values[:, pd.Index(list(table.kinds)).get_indexer(table.names)], table.index
        )

    def with_log_likelihood(self, max_values: float = 25e6) -> Any:
        """Give ArviZ data for ``az.loo`` and ``az.compare``.

        It holds each row's log-likelihood, of shape (chain, draw, row), with the row's label summed
        out, and the posterior's scalar variables at the same draws.

        Parameters
        ----------
        max_values : int, default 25,000,000 (200 MB)
            Draws are thinned so that the log-likelihood holds no more numbers than this.
        """
        self.mixture.check_alone("the log-likelihood", "Call pm.compute_log_likelihood on it.")
        return make_idata(pointwise_groups(self._clustering.draws, self.mixture.table, max_values))

    # Pictures. Each draws on `ax`, or on a new figure, and returns the axes.

    def plot_clusters(self, columns: Any = None, ax: Any = None) -> Any:
        """Draw the rows by cluster, with outlines that hold 90% of each cluster's mass.

        One column gives a histogram under each cluster's density, and three or more a triangle of
        scatter plots. Discrete values are jittered. A table of over 20 columns, or with no
        continuous one, is shown by default on the plane that separates the clusters best.

        Parameters
        ----------
        columns : str, int or sequence of them, optional
            Names or positions. By default, up to four that best separate the clusters; two if `ax`
            is a single Axes, or there are over eight clusters.
        ax : Axes, or array of shape (c - 1, c - 1) for c > 2 columns, optional

        Returns
        -------
        Axes, or an array of them for more than two columns.
        """
        from parsimix.summaries.plots.rows import plot_clusters  # matplotlib is slow to import

        return plot_clusters(self._clustering, columns, ax)

    plot = plot_clusters

    def plot_profiles(self, columns: Any = None, prob: float = 0.9, ax: Any = None) -> np.ndarray:
        """Draw `profiles`, with a panel for each column and a line for each cluster.

        Parameters
        ----------
        columns : str, int or sequence of them, optional
            By default, up to 12 that best separate the clusters.
        prob : float, default 0.9
        ax : Axes or array of them, optional

        Returns
        -------
        ndarray of Axes
        """
        from parsimix.summaries.plots.profiles import plot_profiles

        return plot_profiles(self._clustering, columns, prob, ax)

    def plot_uncertainty(self, columns: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draw each row's `uncertainty` against one column, or as shade and size over two.

        `columns` is as in `plot_clusters`; the default is the two that best separate the clusters.
        """
        from parsimix.summaries.plots.rows import plot_uncertainty

        return plot_uncertainty(self._clustering, columns, ax)

    def plot_density(
        self, columns: Any = None, prob: float = 0.9, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the predictive density: a curve for one column, or contours for two.

        `columns` is as in `plot_uncertainty`. The curve has a pointwise band of probability `prob`
        (default 0.9).
        """
        from parsimix.summaries.plots.rows import plot_density

        return plot_density(self._clustering, columns, prob, ax)

    def plot_k(self, min_size: float | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the posterior of the number of clusters, beside that of K, the components.

        With `min_size`, as in `k_posterior`, K counts only components of that size.
        """
        from parsimix.summaries.plots.partitions import plot_k

        return plot_k(self._clustering, 1 if min_size is None else min_size, ax)

    def plot_similarity(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the similarity matrix ordered by cluster, for up to 800 rows spread through it."""
        from parsimix.summaries.plots.partitions import plot_similarity

        return plot_similarity(self._clustering.partitions, self._clustering.labels, ax)

    # Going on

    def extend(self, draws: int, progressbar: bool = False) -> Fit:
        """Return a new Fit whose chains have gone on for `draws` more draws each.

        They go on from their last draw, in a loaded fit too. `progressbar` defaults to False.
        """
        draws = check_count("draws", draws, 1)
        if self.run is None:
            raise ValueError(
                "Only a fit made by parsimix.fit can be extended. Call pm.sample on fit.model with "
                "more draws, and pass the result to Fit."
            )
        earlier = self._clustering.groups
        groups, cut = sample_groups(self.mixture, self.run, draws, progressbar, None, earlier)
        return checked(fit_of(Clustering(self.mixture, groups), self.run, self.comparison, cut))

    def save(self, path: str | os.PathLike) -> None:
        """Write one netCDF file, which `parsimix.load` restores and ArviZ can open.

        An existing file is replaced only once the new one is complete, and keeps its permissions.
        """
        storage.write(path, Result(self._clustering, self.run, self.comparison, self.interrupted))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _REBUILT}

    def __repr__(self) -> str:
        return report.as_text(self._clustering, self.comparison is not None, self.interrupted)

    def _repr_html_(self) -> str:
        return report.as_html(self._clustering, self.comparison is not None, self.interrupted)


def fit_of(clustering: Clustering, *origin: Any, **named: Any) -> Fit:
    """The Fit that shows `clustering`, given its ``run``, ``comparison`` and ``interrupted``."""
    fit = Fit.__new__(Fit)
    fit._adopt(Result(clustering, *origin, **named))
    return fit


def checked(fit: Fit) -> Fit:
    """Warn the caller's caller if `fit` has not converged. Ctrl-C must not lose it meanwhile."""
    with suppress(KeyboardInterrupt):
        if not fit.interrupted and not fit._clustering.checks.converged:
            warn_unless(False, fit.diagnostics, stacklevel=3)
    return fit


def load(path: str | os.PathLike) -> Fit:
    """Restore a fit written by `Fit.save`. No code in the file is run.

    Parameters
    ----------
    path : str or path-like

    Raises
    ------
    FileNotFoundError
        If there is no such file.
    ValueError
        If the file is damaged, is not a saved fit, or is in a newer format.
    """
    return fit_of(*storage.read(path))
