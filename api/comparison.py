"""`compare` and `choose_k`: fit several models to one table and rank them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from parsimix.arguments import check_count, run_settings
from parsimix.models.components.priors import ComponentPrior
from parsimix.models.mixture import specify
from parsimix.models.partitions.builtin import FiniteMixture
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.result import Fit, checked, fit_of
from parsimix.samplers.progress import progress_bar
from parsimix.selection.automatic import eligible_families
from parsimix.selection.factors import ready_for_factors, with_nearer_outliers
from parsimix.selection.ranking import fit_models, rank
from parsimix.tables.knowledge import Knowledge

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CRITERIA = ("score", "evidence", "awe", "icl", "bic")


class Comparison(pd.DataFrame):
    """A DataFrame of models, best first, that keeps their fits.

    Its columns are ``family`` (unless that is the index) and ``partition`` (if several), then:

    - under ``criterion="evidence"``: ``evidence``, the log probability of the data; its
      ``evidence_se``; and ``bayes_factor``, the model's probability of the data over the best's;
    - ``score``: a lower bound on that log probability, which the fit's own draws give;
    - ``se``: the score's Monte Carlo error;
    - ``delta``: how far the model is behind the best by the ranking's criterion;
    - ``dse``: the standard error, over rows, of the two models' difference in log predictive
      density, doubled for BIC, ICL and AWE. It is a scale for ``delta`` and not its error, since
      it leaves out the labels, the penalties and the refitting that other rows would bring;
    - ``n_clusters``, ``mean_K``, ``converged``: from the fit; ``n_components``: in its
      partition into components;
    - ``bic``, ``icl``, ``awe``: the classical criteria at the maximum likelihood, lower being
      better. They are for ``n_components``, or the k of a `FiniteMixture`, and are NaN
      if every maximum found has a singular covariance. They are NaN too for low-rank families,
      discrete columns, known labels, errors and limits.

    Attributes
    ----------
    fits : dict of Fit
        By the table's index.
    criterion : str
        The column that ranks the models.
    """

    _metadata = ["fits", "criterion"]
    fits: dict[str, Fit]
    criterion: str

    @property
    def best(self) -> Fit:
        """The fit in the first row."""
        return self.fits[self.index[0]]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each model's distance from the best on `ax` (default: a new figure); return it."""
        from parsimix.summaries.plots.ranking import plot_ranking  # matplotlib is slow to import

        return plot_ranking(self, self.criterion, ax)


def compare(
    data: Any,
    families: Iterable[str] | None = None,
    *,
    kinds: Any = None,
    weights: Any = None,
    known: Any = None,
    errors: Any = None,
    censored: Any = None,
    partitions: Iterable[PartitionPrior] | None = None,
    criterion: str = "score",
    prior: ComponentPrior | None = None,
    standardize: bool = True,
    resolution: Any = "auto",
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    executor: Any = None,
    progressbar: bool = True,
) -> Comparison:
    """Fit every family under every partition prior, and rank the fits.

    Ctrl-C returns the ranking of the fits that are finished, with a warning.

    Parameters
    ----------
    data : array-like of shape (n,) or (n, d), Series or DataFrame
    families : sequence of str, optional
        By default those that ``family="auto"`` considers: all 14 or, for a wide table, some of
        those and the low-rank ones.
    kinds, weights, known, errors, censored
        As in `fit` with a named family.
    partitions : sequence of partition priors, optional
        By default ``[DirichletProcess()]``.
    criterion : {"score", "evidence", "awe", "icl", "bic"}, default "score"
        The column to rank by; see `Comparison`. "evidence" runs `Fit.log_evidence` for each model.
    draws : int, optional
        By default each fit samples until it converges, within a small budget.
    prior, standardize, resolution, tune, chains, cores, random_seed, executor, progressbar
        As in `fit`.

    Returns
    -------
    Comparison
    """
    if criterion not in _CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(_CRITERIA)}; got {criterion!r}.")
    settings = run_settings(tune, chains, cores, random_seed)
    draws = None if draws is None else check_count("draws", draws, 1)
    table = specify(
        data,
        "EII",
        resolution=resolution,
        knowledge=Knowledge(kinds, weights, known, errors, censored),
    ).table
    priors = [None] if partitions is None else _listed("partitions", partitions)
    bases = [specify(table, "EII", partition, prior, standardize) for partition in priors]
    if families is None:
        chosen = eligible_families(bases[0])
    else:
        named = (
            ready_for_factors(specify(table, name)).family for name in _listed("families", families)
        )
        chosen = list(dict.fromkeys(named))
    if any(family.low_rank for family in chosen):
        bases = [*map(with_nearer_outliers, bases)]
    mixtures = [replace(base, family=family) for base in bases for family in chosen]
    for mixture in mixtures:
        mixture.check()
    with progress_bar(progressbar, f"Fitting {len(mixtures)} models") as progress:
        fitted = fit_models(mixtures, len(chosen), settings, draws, criterion, executor, progress)
    frame, criterion = rank(fitted, criterion)
    ranking = Comparison(frame)
    ranking.fits = {name: fit_of(fitted[name].clustering, settings) for name in frame.index}
    ranking.criterion = criterion
    checked(ranking.best)  # the others have their verdicts in the table
    return ranking


def choose_k(
    data: Any, family: str = "VVV", ks: Iterable[int] = range(1, 10), **options: Any
) -> Comparison:
    """Rank finite mixtures of one family by the approximate weight of evidence (AWE).

    Parameters
    ----------
    data : array-like of shape (n,) or (n, d), Series or DataFrame
    family : str, default "VVV"
    ks : sequence of int, default 1 to 9
        The numbers of components to try. The table has them in its column ``k``.
    **options
        Passed to `compare`; ``criterion="bic"`` or ``"icl"`` ranks by that instead.
    """
    partitions = [FiniteMixture(k) for k in dict.fromkeys(_listed("ks", ks))]
    options.setdefault("criterion", "awe")
    ranking = compare(data, [family], partitions=partitions, **options)
    ranking.insert(0, "k", [vars(fit.mixture.partition)["k"] for fit in ranking.fits.values()])
    ranking.index = pd.Index([f"k = {k}" for k in ranking["k"]], name="model")
    ranking.fits = dict(zip(ranking.index, ranking.fits.values(), strict=True))
    return ranking


def _listed(name: str, values: Any) -> list[Any]:
    listed = (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    if not listed:
        raise ValueError(f"{name} is empty. Name at least one, or leave the argument out.")
    return listed
