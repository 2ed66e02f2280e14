"""A scikit-learn estimator over `parsimix.fit`. Importing this module needs scikit-learn."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from parsimix.fitting import fit
from parsimix.models.components.priors import ComponentPrior
from parsimix.models.hyperparameters import Hyperparameters
from parsimix.models.partitions.builtin import DirichletProcess
from parsimix.tables.reading import as_frame

_PRIORS = {"partition": DirichletProcess, "prior": ComponentPrior}  # what None stands for
_PREFIXES = tuple(f"{owner}__" for owner in _PRIORS)


class ParsimixMixture(ClusterMixin, BaseEstimator):
    """Bayesian Gaussian mixture clustering that infers the number of clusters.

    Parameters
    ----------
    family : str, default "auto"
    kinds, censored : optional
    partition, prior : optional
    rank : int, optional
    standardize : bool, default True
    resolution : "auto", float, sequence or mapping, default "auto"
    transform_columns : str or mapping, optional
        The ``transform`` of `parsimix.fit`; scikit-learn keeps that name for a method.
    copies : str, optional
    merge, outliers : bool, optional
    draws, tune, chains, cores : int, optional
        All as in `parsimix.fit`, whose default applies wherever the value is None.
    random_state : int or RandomState, optional
        An integer gives the same draws as that ``random_seed`` in `parsimix.fit`.

    Attributes
    ----------
    result_ : Fit
        The whole result, with its summaries and plots.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster or, for an outlier, -1, which ``fit_predict`` returns. `predict` takes
        rows one at a time, as new ones, so it can differ near a boundary.
    n_clusters_ : int
    family_ : str
    converged_ : bool
    weights_ : ndarray of shape (n_clusters,)
    means_ : ndarray of shape (n_clusters, d)
    covariances_ : ndarray of shape (n_clusters, d, d)
        Here d counts ``result_.columns``: the features that were not set aside.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the features had names.
    """

    def __init__(
        self,
        family: str = "auto",
        *,
        kinds: Any = None,
        censored: Any = None,
        partition: Any = None,
        prior: Any = None,
        rank: int | None = None,
        standardize: bool = True,
        resolution: Any = "auto",
        transform_columns: Any = None,
        copies: str | None = None,
        merge: bool | None = None,
        outliers: bool | None = None,
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.family = family
        self.kinds = kinds
        self.censored = censored
        self.partition = partition
        self.prior = prior
        self.rank = rank
        self.standardize = standardize
        self.resolution = resolution
        self.transform_columns = transform_columns
        self.copies = copies
        self.merge = merge
        self.outliers = outliers
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.cores = cores
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the parameters; if `deep`, those of the priors too, as in ``partition__alpha``."""
        found = super().get_params(deep)
        for owner in _PRIORS if deep else ():
            found |= {f"{owner}__{name}": value for name, value in vars(self._prior(owner)).items()}
        return found

    def set_params(self, **params: Any) -> ParsimixMixture:
        """Set parameters. One such as ``partition__alpha`` goes to a copy of that prior."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith(_PREFIXES)}
        super().set_params(**params)
        for owner, prefix in zip(_PRIORS, _PREFIXES, strict=True):
            changes = {k.removeprefix(prefix): v for k, v in nested.items() if k.startswith(prefix)}
            prior = self._prior(owner)
            if unknown := changes.keys() - vars(prior).keys():
                raise ValueError(
                    f"Invalid parameter {min(unknown)!r} for {prior!r}. "
                    f"Valid parameters are: {sorted(vars(prior))}."
                )
            if changes:
                setattr(self, owner, prior.given(**changes))
        return self

    def _prior(self, owner: str) -> Hyperparameters:
        prior = getattr(self, owner)
        return prior if isinstance(prior, Hyperparameters) else _PRIORS[owner]()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> ParsimixMixture:
        """Sample the posterior given X (n_samples, n_features), which may hold NaN; ignore y.

        `sample_weight` is the ``weights`` of `parsimix.fit`. Ctrl-C is passed on, so that it stops
        a search too. The draws so far are in `result_`.
        """
        data = self._validate(X, reset=True)
        options = {
            k: value for k, value in self.get_params(deep=False).items() if value is not None
        }
        options["transform"] = options.pop("transform_columns", None)
        options["weights"] = sample_weight
        seed = options.pop("random_state", None)
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        result = self.result_ = fit(data, random_seed=int(seed), progressbar=False, **options)
        if result.interrupted:
            raise KeyboardInterrupt
        self.labels_, self.n_clusters_ = result.labels, result.n_clusters
        self.family_, self.converged_ = result.family, result.converged
        self.weights_, self.means_ = result.weights, result.means
        self.covariances_ = result.covariances
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Give each row's most probable cluster, of shape (n_samples,)."""
        rows = self._read(X)
        return self.result_.predict(rows)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each row's probability of each cluster, of shape (n_samples, n_clusters)."""
        rows = self._read(X)
        return self.result_.predict_proba(rows)

    def score_samples(self, X: Any) -> np.ndarray:
        """Give each row's log posterior predictive density, of shape (n_samples,)."""
        rows = self._read(X)
        return self.result_.score_samples(rows)

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean of `score_samples`; ignore y."""
        return float(self.score_samples(X).mean())

    def _read(self, X: Any) -> Any:
        """scikit-learn has checked the names, so columns then go by position."""
        check_is_fitted(self)
        frame, table = as_frame(self._validate(X, reset=False)), self.result_.mixture.table
        return frame.set_axis(table.given_columns, axis=1)

    def _validate(self, X: Any, reset: bool) -> Any:
        """A frame keeps its names and index, and `parsimix.fit` decides what its columns are."""
        options = {"reset": reset, "dtype": np.float64, "ensure_all_finite": "allow-nan"}
        if not hasattr(X, "columns"):
            return validate_data(self, X, **options)
        frame = as_frame(X)
        return validate_data(self, frame, reset=reset, skip_check_array=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
