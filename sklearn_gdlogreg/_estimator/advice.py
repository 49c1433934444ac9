"""What to tell a user whose fit did not converge."""

import warnings
from collections.abc import Sequence
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_gdlogreg._descent.solution import Outcome, Solution
from sklearn_gdlogreg._descent.transforms import Problem, Setting
from sklearn_gdlogreg._objective.columns import reach

LIBRARIES = {"sklearn_gdlogreg", "sklearn", "joblib", "contextlib"}  # not the user
MAX_NAMED = 10  # columns in one warning
UNSCALED_RATIO = 400  # of two curvatures. A fixed rate needs as many times the steps.

# These texts hold no figure, so that a search repeats a few of them and no more.
SCALE = (
    "The features are on very different scales, which makes every safe rate slow. "
    "Scale them, as with StandardScaler, or use learning_rate='auto'."
)
UNSCALED = f"Gradient descent ran out of iterations before it converged. {SCALE}"
TOO_FEW_ITERATIONS = (
    "Gradient descent ran out of iterations before it converged. Raise max_iter, raise "
    "learning_rate, or use learning_rate='auto'. Classes that barely overlap also need "
    "alpha above 0. To run exactly max_iter updates without this warning, as in a "
    "search over rates, set tol=None."
)
TOO_FEW_AUTO_ITERATIONS = (
    "Gradient descent ran out of iterations before it converged. Raise max_iter, or "
    "raise alpha. To run exactly max_iter updates without this warning, set tol=None."
)
SEPARABLE = (
    "The classes are separable, wholly or in part, by {}. Without a penalty those "
    "weights have no finite optimum, so their size is arbitrary. {}, or drop or merge "
    "those columns."
)
STALLED = (
    "Gradient descent stalled before it could prove that it had converged, as rounding "
    "hides any further progress. Raise alpha, or drop nearly identical columns."
)
ONE_CLASS = (
    "Only one class has any weight, so the model has nothing to tell it apart from. "
    "Check sample_weight and class_weight."
)
REDUNDANT = (
    "The terms {} are redundant: each is constant, or a combination of the others. "
    "Their rows hold NaN. Drop one column of each such set, as "
    "OneHotEncoder(drop='first') does."
)
UNSCORED = (
    "The scorer gave NaN for every candidate, so the validation log loss chose. A fold "
    "may lack a class: use a stratified cv, or fewer folds."
)


def advice(
    model: Any, solution: Solution, problem: Problem, setting: Setting
) -> str | None:
    """Return the warning that a solution deserves, if any."""
    if solution.outcome is Outcome.RATE_TOO_LARGE:
        return too_large("learning_rate", problem, setting)
    if problem.rows.weights.has_one_class:
        return ONE_CLASS
    if model.tol is None:
        return None
    if solution.outcome is Outcome.SEPARABLE:
        names = getattr(model, "feature_names_in_", range(problem.rows.shape[1]))
        remedy = "Set alpha above 0, such as alpha=1"
        if setting.alpha:
            remedy = "Give them a penalty_factor above 0, or bound them"
        return SEPARABLE.format(named_columns(names, solution.separating), remedy)
    if solution.outcome is not Outcome.OUT_OF_ITERATIONS:
        return STALLED if solution.outcome is Outcome.STALLED else None
    if setting.learning_rate == "auto":
        return TOO_FEW_AUTO_ITERATIONS
    return UNSCALED if is_unscaled(problem) else TOO_FEW_ITERATIONS


def named_columns(names: Any, columns: Sequence[int]) -> str:
    """Name the first few of some columns."""
    named = [names[column] for column in columns[:MAX_NAMED]]
    n_more = len(columns) - len(named)
    return f"the columns {named}" + f" and {n_more} more" * (n_more > 0)


def is_unscaled(problem: Problem) -> bool:
    """Say whether one column's curvature leaves a fixed rate too slow for the rest."""
    ones = [1.0] * problem.fit_intercept
    sizes = reach(problem.rows)  # a rare flag has little variance, but is not small
    usual = float(np.median(sizes[sizes > 0])) ** 2 if sizes.any() else 1.0
    largest = max([float(problem.columns.mean_square.max()), *ones])
    return bool(largest > UNSCALED_RATIO * min([usual, *ones]))


def too_large(subject: str, problem: Problem, setting: Setting) -> str:
    """Return the warning for a cost that did not settle, with a rate that does."""
    bound = problem.stability_bound(setting.alpha * (1 - setting.l1_ratio))
    safe = 10 ** (np.floor(2 * np.log10(0.9 * bound)) / 2)  # the same for most folds
    remedy = SCALE if is_unscaled(problem) else "Or use learning_rate='auto'."
    return (
        f"{subject} is too large: the cost did not settle. "
        f"learning_rate={safe:.1g} is safe for this data. {remedy}"
    )


def at_edge(rate: float | str, rates: list[float]) -> str | None:
    """Return a warning if the best rate is at an end of those that were tried."""
    if len(set(rates)) < 2 or rate not in (min(rates), max(rates)):
        return None
    end, beyond = (
        ("largest", "larger") if rate == max(rates) else ("smallest", "smaller")
    )
    return (
        f"The best learning_rate, {rate:.3g}, is the {end} tried, at the edge of the "
        f"grid, and it did not converge. Add {beyond} learning_rates, or change "
        "max_iter."
    )


def penalty_at_edge(is_weakest: bool, spelling: str) -> str:
    """Return the warning for a best penalty that is still improving at an end."""
    beyond = "smaller" if is_weakest == (spelling == "alpha") else "larger"
    return (
        f"The best penalty is the {'weakest' if is_weakest else 'strongest'} tried, at "
        f"the edge of the grid, and the score is still improving. Add {beyond} "
        f"{spelling}s, or leave {spelling}s out with learning_rates='auto', so that "
        "the data places them."
    )


def warn(message: str | None, category: type[Warning] = ConvergenceWarning) -> None:
    """Give a warning, if there is one, at the user's line that led here."""
    if message:
        packages = (
            f.f_globals.get("__name__", "") for f, _ in walk_stack(currentframe())
        )
        inside = takewhile(lambda name: name.partition(".")[0] in LIBRARIES, packages)
        warnings.warn(message, category, stacklevel=len(list(inside)) + 1)
