"""`summarize`: standard errors, tests and intervals for an unpenalised model."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._descent.solve import likely_passes
from sklearn_gdlogreg._descent.stages import AUTO_PASSES
from sklearn_gdlogreg._estimator import advice, parameters
from sklearn_gdlogreg._estimator.base import BaseGDLogisticRegression
from sklearn_gdlogreg._estimator.constraints import check_constraints
from sklearn_gdlogreg._estimator.features import feature_names
from sklearn_gdlogreg._estimator.inputs import check_dataset, require_weight
from sklearn_gdlogreg._summary import validity
from sklearn_gdlogreg._summary.information import Information, reported
from sklearn_gdlogreg._summary.table import Summary
from sklearn_gdlogreg._types import Array, Floats


def summarize(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    level: float = 0.95,
    covariance: str = "model",
) -> Summary:
    """Tabulate the coefficients with standard errors, Wald tests and intervals.

    It raises a `ValueError` where those would not hold: for a model that is penalised,
    unconverged, separated or at a bound, or for other rows than those of its fit. The
    limit is 2,000 coefficients.

    Parameters
    ----------
    estimator : GDLogisticRegression, GDLogisticRegressionCV or Pipeline
        A model that was fitted with `alpha=0`, or a Pipeline that ends in one.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows of its fit. Also a Dask collection, a PyTorch tensor or a CuPy array.
    y : array-like of shape (n_samples,)
        Their labels.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights of its fit. They count as repeated rows, and so does `class_weight`.
    offset : array-like shaped like the scores, default=None
        The offset of its fit.
    level : float, default=0.95
        The confidence level of the intervals.
    covariance : {"model", "robust"}, default="model"
        The inverse of the exact Hessian, or the sandwich estimate (HC0).

    Returns
    -------
    summary : Summary
        It has `table`, `covariance`, `log_likelihood`, `aic`, `bic` and `redundant`,
        and prints as a table. A softmax is reported against its first class.

    Examples
    --------
    >>> from sklearn_gdlogreg import GDLogisticRegression, summarize
    >>> X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [40, 10, 20, 30]
    >>> model = GDLogisticRegression(alpha=0).fit(X, y, counts)
    >>> summarize(model, X, y, sample_weight=counts).table["odds_ratio"].round(2)
    array([0.25, 6.  ])
    """
    parameters.check_values("summarize", {"level": level, "covariance": covariance})
    model, steps = _unwrapped(estimator)
    check_is_fitted(model, ["coef_", "converged_"])
    validity.check_size(model.coef_, model.fit_intercept)
    validity.check_unpenalised(model.alpha_, check_constraints(model))
    for step in steps:
        X = step.transform(X)
    names = _names(model, steps)
    summary = _summarize(model, names, X, y, sample_weight, offset, level, covariance)
    if summary.redundant:
        advice.warn(advice.REDUNDANT.format(summary.redundant), UserWarning)
    return summary


def _unwrapped(estimator: Any) -> tuple[Any, list[Any]]:
    """Return the model at the end of any Pipelines, and what transforms X for it."""
    steps = []
    while isinstance(estimator, Pipeline):
        *earlier, estimator = (step for _, step in estimator.steps)
        steps += [step for step in earlier if hasattr(step, "transform")]
    if not isinstance(estimator, BaseGDLogisticRegression):
        raise TypeError(
            "summarize takes a GDLogisticRegression, a GDLogisticRegressionCV or a "
            f"Pipeline that ends in one, but got a {type(estimator).__name__}. Of a "
            "GridSearchCV, pass best_estimator_."
        )
    return estimator, steps


def _names(model: Any, steps: list[Any]) -> Array:
    """Name the columns that the model saw, as the last steps that can do name them."""
    names = None
    for step in [] if hasattr(model, "feature_names_in_") else steps:
        try:
            names = step.get_feature_names_out(names)
        except AttributeError:  # which a composite raises for a part that has no names
            names = None
    return feature_names(model) if names is None else names


@own_threads
def _summarize(
    model: Any,
    names: Array,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    level: float,
    covariance: str,
) -> Summary:
    data = check_dataset(model, X, y, sample_weight, False, offset=offset)
    require_weight(data)
    rows = data.among(model.classes_).weighted(model.class_weight)
    # As many as its fit, which has then loaded any kernels.
    problem = data.problem(rows, model, likely_passes(rows, True, AUTO_PASSES, None))
    coef = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    theta = np.vstack([coef.T, model.intercept_]).astype(float)
    validity.check_interior(model, names, problem, theta)
    information = Information.at(problem, theta)
    validity.check_maximum(model, information)
    # In a model of format 1, `converged_` proves nothing. Bounds had this check above.
    if information.is_flat and not problem.constraints.bounds:
        validity.check_overlap(names, problem, theta)

    matrix = information.covariance(is_robust=covariance == "robust")
    first, *others = (
        repr(str(c)) if isinstance(c, str) else str(c) for c in model.classes_
    )
    against_first = theta - theta[:, :1] * (len(others) > 1)
    terms = np.array(["intercept"] * bool(model.fit_intercept) + list(names), object)
    table = {"class": model.classes_[1:].repeat(len(terms))} if len(others) > 1 else {}
    table["term"] = np.tile(terms, len(others))
    table |= _wald(reported(against_first, model.fit_intercept), matrix, level)
    n_rows, k = problem.total_weight, information.rank
    deviance = 2 * n_rows * information.point.cost
    heading = (
        f"Log odds of {others[0] if len(others) == 1 else 'each class'} against "
        f"{first}, from {n_rows:,.10g} rows, with {100 * level:g}% intervals"
        + " and robust errors"
        * (covariance == "robust")
    )
    aic, bic = deviance + 2 * k, deviance + k * float(np.log(n_rows))
    return Summary(table, matrix, -deviance / 2, aic, bic, heading)


def _wald(coef: Floats, covariance: Floats, level: float) -> dict[str, Floats]:
    """Return the columns that follow from the normal approximation."""
    error = np.sqrt(covariance.diagonal())
    coef, half_width = np.where(np.isnan(error), np.nan, coef), ndtri((1 + level) / 2)
    return {
        "coef": coef,
        "std_error": error,
        "z": coef / error,
        "p_value": 2 * ndtr(-np.abs(coef / error)),
        "ci_low": coef - half_width * error,
        "ci_high": coef + half_width * error,
        "odds_ratio": np.exp(coef),
    }
