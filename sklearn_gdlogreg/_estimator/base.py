"""What the two estimators share: the fitted model, its predictions and its storage."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, Self, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlogreg._data.features import Features
from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._descent.solution import Limits, Monitor, Outcome, Solution
from sklearn_gdlogreg._descent.transforms import Setting
from sklearn_gdlogreg._estimator import export
from sklearn_gdlogreg._estimator.callbacks import CallbackSupportMixin, Task
from sklearn_gdlogreg._estimator.dataset import Dataset
from sklearn_gdlogreg._estimator.features import check_features
from sklearn_gdlogreg._estimator.inputs import (
    check_dataset,
    check_offset,
    require_weight,
)
from sklearn_gdlogreg._estimator.monitors import CallbackReporter, print_cost
from sklearn_gdlogreg._estimator.parameters import check_values
from sklearn_gdlogreg._estimator.prediction import Predictor
from sklearn_gdlogreg._estimator.targets import check_offset_shape
from sklearn_gdlogreg._types import Array, Floats

FORMAT_VERSION = 3  # raise it when stored attributes change, and migrate on loading

Method = TypeVar("Method", bound=Callable[..., Any])


def model_attributes(theta: Floats, data: Dataset) -> dict[str, Any]:
    """Return the attributes that a model needs in order to predict."""
    return {
        "classes_": data.classes,
        "coef_": theta[:-1].copy().T,
        "intercept_": theta[-1].copy(),
    }


def fitting(method: Method) -> Method:
    """Make a method check the parameters, and undo every change unless it finishes."""
    limited = own_threads(method)

    @wraps(method)
    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        check_values(type(self).__name__, vars(self))
        before = dict(vars(self))
        try:
            return limited(self, *args, **kwargs)
        except BaseException:
            # scikit-learn's own attributes stay, as it needs them to end callbacks.
            theirs = {k: v for k, v in vars(self).items() if "callback" in k}
            self.__dict__ = before | theirs
            raise

    return cast(Method, fit)


class BaseGDLogisticRegression(CallbackSupportMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A logistic model. Subclasses decide how it is fitted."""

    max_iter: int
    tol: float | None
    verbose: int
    classes_: Array
    coef_: Array
    intercept_: Floats
    _l1_ratio: float
    # scikit-learn's HTML repr describes the parameters only if it has a link.
    _doc_link_module, _doc_link_template = "sklearn_gdlogreg", "#{estimator_name}"
    _known_offset: Any = None  # of the rows that a search has a scorer predict

    def _limits(
        self, data: Dataset, task: Task | None, *more: Monitor | None
    ) -> Limits:
        monitors = [monitor for monitor in more if monitor]
        if self.verbose:
            monitors.append(partial(print_cost, self.verbose))
        if task:
            monitors.append(
                CallbackReporter(task, partial(model_attributes, data=data))
            )
        return Limits(self.max_iter, self.tol, monitors)

    def _keep(
        self, solution: Solution, data: Dataset, setting: Setting, weight: float
    ) -> None:
        """Make a solution, which rows of so much weight led to, the fitted model."""
        self.__dict__.update(model_attributes(solution.theta, data))
        self.n_iter_ = np.array([solution.n_iter], dtype=np.int32)
        self.loss_curve_ = solution.costs
        self.converged_ = solution.converged
        self.alpha_ = setting.alpha
        self._l1_ratio, self._total_weight = setting.l1_ratio, weight
        self._diverged = solution.outcome is Outcome.RATE_TOO_LARGE

    def _predictor(self, features: Features) -> Predictor:
        n_columns = features.n_columns
        return Predictor.of(self.coef_, self.intercept_, self.classes_, n_columns)

    @own_threads
    def _predict(self, method: Callable[..., Array], X: Any, offset: Any) -> Array:
        if not hasattr(self, "intercept_"):  # the check takes as long as one row
            check_is_fitted(self, "intercept_")
        features = check_features(self, X, reset=False)
        predictor = self._predictor(features)
        n_classes = len(predictor.classes)
        if (offset := self._known_offset if offset is None else offset) is not None:
            check_offset_shape(offset := check_offset(X, offset), n_classes)
        return features.map(partial(method, predictor), n_classes, offset)

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """Return the scores `X w + b + offset`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.
        offset : array-like shaped like the scores, default=None
            Is added to the scores. None is 0, also after a fit that had an offset.

        Returns
        -------
        scores : array of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log odds of `classes_[1]`. Like every prediction, it
            is lazy for a Dask input and on the device of a tensor.
        """
        return self._predict(Predictor.decision_function, X, offset)

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.
        offset : array-like shaped like the scores, default=None
            Is added to the scores. None is 0, also after a fit that had an offset.

        Returns
        -------
        labels : array of shape (n_samples,)
            For two classes, a probability of exactly 0.5 gives `classes_[1]`.
        """
        return self._predict(Predictor.predict, X, offset)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Return the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.
        offset : array-like shaped like the scores, default=None
            Is added to the scores. None is 0, also after a fit that had an offset.

        Returns
        -------
        probabilities : array of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._predict(Predictor.predict_proba, X, offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Return the logarithm of the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.
        offset : array-like shaped like the scores, default=None
            Is added to the scores. None is 0, also after a fit that had an offset.

        Returns
        -------
        log_probabilities : array of shape (n_samples, n_classes)
            Finite even where a probability rounds to 0.
        """
        return self._predict(Predictor.predict_log_proba, X, offset)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """Return the accuracy.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.
        y : array-like of shape (n_samples,)
            Their true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts.
        offset : array-like shaped like the scores, default=None
            Is added to the scores. None is 0, also after a fit that had an offset.

        Returns
        -------
        accuracy : float
            The share of rows that are classified right.
        """
        check_is_fitted(self, "intercept_")
        offset = self._known_offset if offset is None else offset
        data = check_dataset(self, X, y, sample_weight, False, offset=offset)
        require_weight(data)
        check_offset_shape(data.offset, len(self.classes_))
        right, total = own_threads(data.hits)(self._predictor(data.features).predict)
        return float(right / total)

    def sparsify(self) -> Self:
        """Store `coef_` as a CSR matrix, which is smaller when L1 left it mostly zero.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_is_fitted(self, "coef_")
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as a NumPy array, as a fit leaves it.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_is_fitted(self, "coef_")
        if sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray(order="F")
        return self

    def to_sklearn(self) -> LogisticRegression:
        """Return the model as a fitted scikit-learn `LogisticRegression`.

        Tools that know that class, such as skl2onnx and SHAP, then work, and a server
        needs scikit-learn alone.

        Returns
        -------
        model : LogisticRegression
            It has the same probabilities and feature names. At a score of exactly 0 it
            predicts `classes_[0]`, where this estimator predicts `classes_[1]`.
        """
        check_is_fitted(self, "coef_")
        return export.to_sklearn(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This model was stored in format version {version}, but this release "
                f"of sklearn_gdlogreg reads up to version {FORMAT_VERSION}. Upgrade "
                "sklearn_gdlogreg to load it."
            )
        super().__setstate__(self._migrated(state, version))

    def _migrated(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Return a state that was stored in some format version, in the current one."""
        if version < 3:
            state |= {"penalty_factor": None, "bounds": None}
            if "coef_" in state:  # a search did not note the weight of its rows
                state["_total_weight"] = state.get("_seen", {}).get("weight")
        return state
