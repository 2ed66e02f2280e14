"""A scikit-learn estimator over `parsimix.fit`. Importing this module needs scikit-learn."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from parsimix.fitting import fit


class ParsimixMixture(ClusterMixin, BaseEstimator):
    """Bayesian Gaussian mixture clustering that infers the number of clusters.

    Parameters
    ----------
    family : str, default "auto"
    partition, prior : optional
    standardize : bool, default True
    resolution : "auto", float, sequence or mapping, default "auto"
    draws, tune, chains, cores : int, optional
        All as in `parsimix.fit`, whose default applies wherever the value is None.
    random_state : int or RandomState, optional
        An integer gives the same draws as that ``random_seed`` in `parsimix.fit`.

    Attributes
    ----------
    result_ : Fit
        The whole result, with its summaries and plots.
    labels_ : ndarray of shape (n_samples,)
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
        partition: Any = None,
        prior: Any = None,
        standardize: bool = True,
        resolution: Any = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int | None = None,
        cores: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.family = family
        self.partition = partition
        self.prior = prior
        self.standardize = standardize
        self.resolution = resolution
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.cores = cores
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "ParsimixMixture":
        """Sample the posterior given X (n_samples, n_features), which may hold NaN; ignore y."""
        data = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        if hasattr(self, "feature_names_in_"):
            data = pd.DataFrame(data, getattr(X, "index", None), self.feature_names_in_)
        options = {
            k: value for k, value in self.get_params(deep=False).items() if value is not None
        }
        seed = options.pop("random_state", None)
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        result = self.result_ = fit(data, random_seed=int(seed), progressbar=False, **options)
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

    def _read(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
