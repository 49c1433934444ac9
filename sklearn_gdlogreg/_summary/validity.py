"""Refuse to summarise a model whose standard errors would not hold."""

from typing import Any

import numpy as np

from sklearn_gdlogreg._descent import certificate
from sklearn_gdlogreg._descent.certificate import DEFAULT_TOL
from sklearn_gdlogreg._descent.solution import Limits, Outcome
from sklearn_gdlogreg._descent.solve import solve
from sklearn_gdlogreg._descent.stages import AUTO_PASSES
from sklearn_gdlogreg._descent.transforms import UNPENALISED, Problem
from sklearn_gdlogreg._estimator.advice import named_columns
from sklearn_gdlogreg._objective.penalty import Constraints
from sklearn_gdlogreg._summary.information import Information
from sklearn_gdlogreg._types import Array, Floats

MAX_COEFFICIENTS = 2000  # the time goes with their square, and then with their cube
MAX_ERROR = 0.1  # of the coefficients, in standard errors

OTHER_ROWS = (
    "These are not the rows that the model was fitted on: {}. Pass the X, y, "
    "sample_weight and offset of its fit. A model from partial_fit or early_stopping "
    "has to be fitted again, with fit and on all rows. Behind a step whose "
    "fit_transform differs from its transform, pass the model and the rows that it got."
)
UNCONVERGED = (
    "The model has not converged to the maximum of the likelihood, where alone "
    "standard errors hold. Fit it with learning_rate='auto', the default tol, a high "
    "enough max_iter and no early_stopping, on float64 data."
)


def check_size(coef: Array, fit_intercept: bool) -> None:
    """Refuse a table whose matrix would take too long."""
    n_outputs, n_columns = coef.shape
    size = max(n_outputs - 1, 1) * (n_columns + fit_intercept)
    if size > MAX_COEFFICIENTS:
        raise ValueError(
            f"The model has {size:,} coefficients, and the limit of summarize is "
            f"{MAX_COEFFICIENTS:,}. Fit fewer features or classes."
        )


def check_unpenalised(alpha: float, constraints: Constraints) -> None:
    """Refuse coefficients that a penalty has shrunk."""
    if alpha and (constraints.factor is None or constraints.factor[:-1].any()):
        raise ValueError(
            f"The model is penalised, with alpha={alpha:g}, which biases its "
            "coefficients and leaves no valid standard error. Fit it with alpha=0."
        )


def check_interior(model: Any, names: Array, problem: Problem, theta: Floats) -> None:
    """Refuse weights that have no finite optimum, or that a bound keeps from it."""
    if theta[-1].any() and not problem.fit_intercept:
        raise ValueError(
            "The model has an intercept, but fit_intercept=False. Fit it again."
        )
    is_held = problem.penalty(0, 0).at_bound(theta)[:-1].any(axis=1)
    is_held &= problem.columns.about(problem.fit_intercept).variance[:, 0] > 0
    if is_held.any():
        held = named_columns(names, is_held.nonzero()[0].tolist())
        raise ValueError(
            f"The weights of {held} lie at a bound, where no standard error holds. "
            "Drop those columns, or widen the bounds."
        )
    if not problem.rows.weights.present.all():
        raise ValueError(
            "A class has no row with any weight, so it is separated from the others. "
            "Pass the rows of the fit, or drop that class and fit again."
        )
    if problem.constraints.bounds or not model.converged_:  # a far bound may hide it
        check_overlap(names, problem, theta)
    if not model.converged_:
        raise ValueError(UNCONVERGED)


def check_overlap(names: Array, problem: Problem, theta: Floats) -> None:
    """Refuse classes that are separable, which takes a fit without bounds."""
    free, limits = problem.under(Constraints()), Limits(AUTO_PASSES, DEFAULT_TOL)
    found = solve(free, UNPENALISED, theta, limits)
    if found.outcome is Outcome.SEPARABLE:
        raise ValueError(
            "The classes are separable, wholly or in part, by "
            f"{named_columns(names, found.separating)}. Those weights have no "
            "finite optimum and no standard error. Drop or merge those columns."
        )


def check_maximum(model: Any, information: Information) -> None:
    """Refuse rows on which the model is not the maximum of the likelihood."""
    objective, cost = information.objective, information.point.cost
    weight, is_single = (
        information.centred.problem.total_weight,
        objective.rows.dtype is np.float32,
    )
    if not np.isclose(weight, model._total_weight or weight, 1e-6, 0):
        cause = f"their weight is {weight:g}, and it was {model._total_weight:g}"
        raise ValueError(OTHER_ROWS.format(cause))
    promise = certificate.goal(objective, cost, DEFAULT_TOL)
    is_single |= model.coef_.dtype == np.float32
    if (
        abs(cost - (last := model.loss_curve_[-1]))
        > (1e-5 if is_single else 1e-7) * cost
    ):
        cause = f"its loss on them is {cost:.9g}, and it was {last:.9g}"
        raise ValueError(OTHER_ROWS.format(cause))
    # S times the decrement is the coefficients' squared error, in standard errors.
    allowed = np.clip(
        MAX_ERROR**2 / weight, promise / certificate.MARGIN**2, 2 * promise
    )
    if not information.decrement <= allowed:
        raise ValueError(UNCONVERGED)
