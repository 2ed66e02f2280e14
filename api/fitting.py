"""`fit`: from data to clusters in one call."""

from dataclasses import replace
from typing import Any

from parsimix.arguments import check_count, run_settings
from parsimix.models.components.priors import ComponentPrior
from parsimix.models.mixture import specify
from parsimix.models.partitions.prior import PartitionPrior
from parsimix.result import Fit, checked, fit_of
from parsimix.samplers.run import check_memory
from parsimix.selection.automatic import choose_family
from parsimix.selection.factors import are_related, ready_for_factors
from parsimix.selection.scales import choose_transforms
from parsimix.selection.stopping import sample_groups
from parsimix.summaries.clusters.clustering import Clustering
from parsimix.tables.knowledge import Knowledge


def fit(
    data: Any,
    family: str = "auto",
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
    transform: Any = None,
    copies: str | None = None,
    merge: bool | None = None,
    outliers: bool | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    executor: Any = None,
    progressbar: bool = True,
) -> Fit:
    """Cluster the rows of `data` without being told how many clusters there are.

    If the chains do not agree on the clusters, it raises a `ConvergenceWarning`. Ctrl-C returns the
    draws so far, or raises KeyboardInterrupt if there are none yet.

    Parameters
    ----------
    data : array-like of shape (n,) or (n, d), Series or DataFrame
        One row for each observation, NaN where missing. Text, categories and booleans are
        modelled too. Names, identifiers, free text and dates are set aside.
    family : str, default "auto"
        Of the continuous columns: one of `families`, "LRE" or "LRV" for low-rank covariances that
        are equal or vary, or "auto" for the best by the score of `compare`.
    kinds : str or mapping from columns, optional
        "continuous", "binary", "categorical", "ordinal", "count" or "ignore", or a list of an
        ordinal column's levels from the lowest. By default a column's type decides. So do the
        values of whole numbers under ``family="auto"``, or with the kind "auto".
    weights : array-like of shape (n,) or column name, optional
        Whole numbers count each row so many times, unless `copies` says otherwise. Other weights
        are relative. A row of weight 0 is labelled, and has no other effect.
    known : array-like of shape (n,) or column name, optional
        The labels of some rows, and NaN, None or -1 for the rest. Rows with one label share a
        cluster, which no other label is in. Other clusters can still appear.
    errors : float, array-like of shape (d,) or (n, d), DataFrame or mapping from columns, optional
        The standard deviation of each continuous cell's Gaussian error. A mapping may name the
        columns that hold them. Means and covariances are then those of the true values.
    censored : mapping from columns to (lower, upper), optional
        Detection limits, with None for no limit. A cell at or past one stands for any value beyond.
    partition : PartitionPrior, default DirichletProcess()
    prior : ComponentPrior, default ComponentPrior()
    rank : int, optional
        The most factors of "LRE" or "LRV"; by default as many as its groups show.
    standardize : bool, default True
        Whether the values in `prior` refer to standardised columns or to the data's units.
    resolution : "auto", float, sequence or mapping, default "auto"
        Each column's measurement step. "auto" detects it from ties, and reads a pile at a column's
        end as censored; 0 treats values as exact.
    transform : {"auto", "none", "log", "probit"} or mapping from columns to those, optional
        The scale that columns are modelled on; results are in the data's units. The default is
        "auto" under ``family="auto"``, unless `prior` gives a mean or a scale, and else "none".
    copies : {"once", "each"}, optional
        How to count rows that repeat more often than rounding explains. The default is "once" under
        ``family="auto"``, and else "each".
    merge : bool, optional
        Whether components that are not distinct make one cluster. By default they do, except under
        a `FiniteMixture`.
    outliers : bool, optional
        Whether rows in tiny or sparse groups get the label -1, with the same default.
    draws : int, optional
        Draws to keep from each chain. By default, sampling goes on until the chains converge or a
        budget is spent, which grows with the data from four CPU seconds to about a minute.
    tune : int, optional
        Draws to discard after each chain's warm-up. By default 10 to 100, by their cost.
    chains : int, default 4
    cores : int, optional
        Threads; by default one for each processor that this process may use, or
        ``NUMBA_NUM_THREADS``. The draws do not depend on it.
    random_seed : int or numpy.random.Generator, optional
    executor : concurrent.futures.Executor, optional
        Where to run the candidates of ``family="auto"``, such as a Dask client's
        ``get_executor()``. By default they run here.
    progressbar : bool, default True

    Returns
    -------
    Fit
    """
    settings = run_settings(tune, chains, cores, random_seed)
    draws = None if draws is None else check_count("draws", draws, 1)
    automatic = isinstance(family, str) and family.lower() == "auto"
    # A prior or a transform of the user's is meant for Gaussian columns.
    stated = prior is not None or transform not in (None, "auto", "none")
    # Every prior that suits some family suits EII, so it stands in until one is chosen.
    mixture = specify(
        data,
        "EII" if automatic else family,
        partition,
        prior,
        standardize,
        resolution,
        copies=("once" if automatic else "each") if copies is None else copies,
        merge=merge,
        outliers=outliers,
        knowledge=Knowledge(kinds, weights, known, errors, censored),
        are_related=are_related if automatic and not stated else None,
        rank=rank,
    )
    if transform is None and automatic and mixture.prior.mean is mixture.prior.scale is None:
        transform = "auto"
    if transform is not None:
        table = mixture.table.transformed(choose_transforms(mixture.table, transform))
        mixture = replace(mixture, table=table)
    mixture = ready_for_factors(mixture)
    check_memory(mixture, chains, draws or 1)
    ranking = None
    if automatic and mixture.table.columns:
        chosen, ranking = choose_family(mixture, executor, progressbar)
        mixture = ready_for_factors(replace(mixture, family=chosen))
    groups, interrupted = sample_groups(mixture, settings, draws, progressbar)
    return checked(fit_of(Clustering(mixture, groups), settings, ranking, interrupted))
