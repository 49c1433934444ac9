"""The door to the core: transform, minimise, and transform back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_gdlogreg._data.rows import Rows
from sklearn_gdlogreg._descent import certificate, screening, stages, textbook
from sklearn_gdlogreg._descent.fixed_rate import FixedRateRule
from sklearn_gdlogreg._descent.solution import Limits, Log, Outcome, Solution
from sklearn_gdlogreg._descent.transforms import Problem, Setting, Transform
from sklearn_gdlogreg._objective.objective import Batch
from sklearn_gdlogreg._types import Floats

EXACT_CONDITION = 1e4  # a rotation squares it, and fixed rates need 8 digits left


def likely_passes(rows: Rows, is_auto: bool, max_iter: int, tol: float | None) -> int:
    """Guess how long a fit takes at the least, in passes."""
    if is_auto:  # an update also pays for P, and only a small P is complete at once
        return 3 * min(max_iter + 1, 5 if rows.shape[1] * rows.n_outputs < 256 else 17)
    return max_iter + 1 if tol is None else min(max_iter + 1, 100)


def solve(
    problem: Problem, setting: Setting, start: Floats | Solution, limits: Limits
) -> Solution:
    """Fit one model from parameters (columns + 1, outputs), or from an earlier fit."""
    earlier = start if isinstance(start, Solution) else None
    start = start.theta.astype(float) if isinstance(start, Solution) else start
    start = problem.project(start)
    if setting.learning_rate != "auto":
        return solve_together(problem, [setting], start, limits)[0]
    log = Log(limits)
    if problem.rows.weights.has_one_class and problem.fit_intercept:
        solution = _one_class(problem, setting, start, log)
    else:
        solution = screening.minimise(problem, setting, start, earlier, log)
    while limits.tol is None and not log.stop:  # the updates that remain have η = 0
        log.record(solution.costs[-1], partial(np.asarray, solution.theta))
    return replace(
        solution, costs=np.append(solution.costs, log.costs[len(solution.costs) :])
    )


def solve_together(
    problem: Problem, settings: Sequence[Setting], start: Floats, limits: Limits
) -> list[Solution]:
    """Fit models at fixed rates, all through the same passes."""
    rates, alphas, ratios, folds = map(np.array, zip(*settings, strict=True))
    tol, minima = certificate.reachable(limits.tol, problem.rows.epsilon), {}
    by_fold = {fold: problem.only(fold) for fold in set(folds.tolist())}

    def minimum(setting: Setting, near: Floats) -> Solution:
        setting = setting._replace(learning_rate="auto")
        if setting not in minima:
            patient = Limits(5 * stages.AUTO_PASSES, tol / 2)
            minima[setting] = solve(by_fold[setting.fold], setting, near, patient)
        return minima[setting]

    start = problem.project(start)
    limit = 0 if (alphas * ratios).any() else EXACT_CONDITION
    reduced = problem.reduced(start, len(settings), limits.max_iter, limit)
    narrow, forward, backward, _ = reduced or Transform(problem)
    rules = [
        FixedRateRule(
            by_fold[s.fold], s, Log(limits), tol, backward, partial(minimum, s)
        )
        for s in settings
    ]
    penalty = narrow.penalty(alphas, ratios, folds)
    batch = Batch(narrow.rows, penalty, problem.fit_intercept, folds)
    theta = np.repeat(forward(start)[:, None], len(settings), axis=1)
    textbook.descend(batch, theta, rates.astype(float), rules)
    return [rule.solution() for rule in rules]


def _one_class(problem: Problem, setting: Setting, start: Floats, log: Log) -> Solution:
    """Raise the only class's intercept until the others' probabilities round away."""
    certain, objective = problem.project(0 * start), problem.objective(setting)
    present = problem.rows.weights.present[0, -start.shape[1] :]
    certain[-1] = np.log(problem.rows.epsilon) * (1 - 2.0 * present)
    for candidate in (start, certain):
        if not log.stop:
            cost = objective(candidate).cost
            theta = problem.stored(candidate, max(cost, problem.rows.epsilon))
            log.record(cost, partial(np.asarray, theta))
    return Solution(theta, np.array(log.costs), log.stop or Outcome.SEPARABLE)
