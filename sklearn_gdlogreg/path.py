"""`logistic_path`: the models of many penalties, each fitted from the one before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._descent.path import Path, null_model, spaced_alphas
from sklearn_gdlogreg._descent.solution import Limits
from sklearn_gdlogreg._descent.solve import likely_passes
from sklearn_gdlogreg._descent.transforms import Setting
from sklearn_gdlogreg._estimator import advice, parameters
from sklearn_gdlogreg._estimator.features import feature_names
from sklearn_gdlogreg._estimator.inputs import check_training_set
from sklearn_gdlogreg._types import Array, Floats
from sklearn_gdlogreg.classifier import GDLogisticRegression


@dataclass(frozen=True, eq=False)
class LogisticPath:
    """What `logistic_path` returns.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        The penalties.
    coefs : ndarray of shape (n_alphas, n_outputs, n_features)
        The `coef_` of each. Two classes have one output, and more have one a class.
    intercepts : ndarray of shape (n_alphas, n_outputs)
        The `intercept_` of each.
    classes : ndarray of shape (n_classes,)
        The labels, sorted.
    feature_names : ndarray of shape (n_features,)
        The names of the columns of X, or else "x0", "x1" and so on.
    """

    alphas: Floats
    coefs: Floats
    intercepts: Floats
    classes: Array
    feature_names: Array


@own_threads
def logistic_path(
    X: Any,
    y: Any,
    *,
    alphas: int | Sequence[float] | Floats = 100,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    offset: Any = None,
    fit_intercept: bool = True,
    class_weight: dict[Any, float] | str | None = None,
    penalty_factor: Any = None,
    bounds: Any = None,
    max_iter: int = 1000,
    tol: float | None = 1e-4,
) -> LogisticPath:
    """Fit `GDLogisticRegression` at many penalties, far faster than one by one.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows. Also a Dask array or DataFrame, a PyTorch tensor or a CuPy array.
    y : array-like of shape (n_samples,)
        Their labels.
    alphas : int or list of float, default=100
        A count is placed by the data, on a log scale, from where the first weight
        leaves zero downwards. A list is answered in its own order.
    l1_ratio : float, default=1.0
        The L1 share of the penalty: 1 is the lasso, and 0 is ridge.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 counts as two copies of the row.
    offset : array-like shaped like the scores, default=None
        Is added to the scores, as a column whose weight is fixed at 1.
    fit_intercept : bool, default=True
        Whether to fit an intercept. It is never penalised.
    class_weight : dict or "balanced", default=None
        Multiplies `sample_weight`.
    penalty_factor : array-like of shape (n_features,) or dict, default=None
        Multiplies each feature's penalty, as in `GDLogisticRegression`.
    bounds : tuple of (lower, upper), default=None
        Limits on each feature's weights, as there.
    max_iter : int, default=1000
        The most updates for each penalty.
    tol : float or None, default=1e-4
        As in `GDLogisticRegression`. Each model is certified by itself, and one that
        fails gives a warning, unless this is None.

    Returns
    -------
    path : LogisticPath
        It has `alphas`, `coefs`, `intercepts`, `classes` and `feature_names`.

    See Also
    --------
    PathDisplay : Plot the coefficients against the penalty.
    GDLogisticRegressionCV : Choose a penalty by cross-validation.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.preprocessing import scale
    >>> from sklearn_gdlogreg import logistic_path
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> path = logistic_path(scale(X), y, alphas=5)
    >>> (path.coefs != 0).sum(axis=(1, 2))
    array([ 0,  5, 13, 22, 27])
    """
    settings: dict[str, Any] = {
        "l1_ratio": l1_ratio,
        "fit_intercept": fit_intercept,
        "class_weight": class_weight,
        "penalty_factor": penalty_factor,
        "bounds": bounds,
        "max_iter": max_iter,
        "tol": tol,
    }
    if alphas is None:
        raise ValueError("The 'alphas' of logistic_path must be a count or a list.")
    parameters.check_values("logistic_path", {"alphas": alphas, **settings})
    model = GDLogisticRegression(**settings)  # which notes the columns' names
    data = check_training_set(model, X, y, sample_weight, True, offset=offset)
    rows, count = data.weighted(class_weight), parameters.is_integer(alphas)
    n_alphas: Any = alphas if count else np.size(alphas)
    n_passes = likely_passes(rows, True, max_iter, tol) * n_alphas
    problem = data.problem(rows, model, n_passes)
    null = null_model(problem)
    values = spaced_alphas(problem, l1_ratio, n_alphas, null) if count else alphas
    penalties = np.array(values, float)

    n_parameters, n_outputs = data.parameter_shape
    path = Path(problem, float(l1_ratio), null, Limits(max_iter, tol))
    coefs = np.empty((n_alphas, n_outputs, n_parameters - 1))
    intercepts, warning = np.empty((n_alphas, n_outputs)), None
    for index in np.argsort(-penalties, kind="stable"):
        setting = Setting("auto", float(penalties[index]), l1_ratio)
        solution = path.at(setting.alpha)
        coefs[index], intercepts[index] = solution.theta[:-1].T, solution.theta[-1]
        if not warning and (text := advice.advice(model, solution, problem, setting)):
            warning = f"At alpha={setting.alpha:.3g}: {text}"
    advice.warn(warning)
    names = feature_names(model)
    return LogisticPath(penalties, coefs, intercepts, data.classes, names)
