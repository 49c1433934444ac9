"""Fits along a path of penalties, and where such a path begins and may end."""

from collections import deque
from dataclasses import replace
from math import log

import numpy as np
from scipy.special import entr

from sklearn_gdlogreg._descent.solution import Limits, Solution
from sklearn_gdlogreg._descent.solve import solve
from sklearn_gdlogreg._descent.stages import AUTO_PASSES
from sklearn_gdlogreg._descent.transforms import UNPENALISED, Problem, Setting
from sklearn_gdlogreg._objective.penalty import Constraints
from sklearn_gdlogreg._types import Floats

NULL_TOL = 1e-6  # the pulls on a null model are no better than its fit
N_RECALLED = 3  # solutions beside the first, which is enough to turn back to the best


class Path:
    """Fits one problem at one penalty after another, each from the nearest so far."""

    def __init__(
        self, problem: Problem, l1_ratio: float, start: Floats, limits: Limits
    ) -> None:
        self.problem, self._l1_ratio = problem, l1_ratio
        self._start, self._limits = start, limits
        self._first: list[tuple[float, Solution]] = []
        self._latest: deque[tuple[float, Solution]] = deque(maxlen=N_RECALLED)

    def nearest(self, alpha: float) -> Solution | None:
        """Return the solution that is at hand for the most similar penalty."""

        def distance(known: tuple[float, Solution]) -> float:
            return abs(known[0] - alpha) / (known[0] + alpha or 1)

        known = [*reversed(self._latest), *self._first]
        return min(known, key=distance)[1] if known else None

    def at(self, alpha: float) -> Solution:
        """Fit this penalty."""
        setting = Setting("auto", alpha, self._l1_ratio)
        start = self._extrapolated(alpha) or self.nearest(alpha) or self._start
        solution = solve(self.problem, setting, start, self._limits)
        if self._latest:
            before, last = self._latest.pop()
            self._latest.append((before, _lightened(last)))
        self._first = self._first or [(alpha, _lightened(solution))]
        self._latest.append((alpha, solution))
        return solution.bare

    def _extrapolated(self, alpha: float) -> Solution | None:
        """Follow the last two solutions, as an L1 path is nearly piecewise linear."""
        if len(self._latest) < 2 or not self._l1_ratio:
            return None
        (before, earlier), (latest, last) = self._latest[-2], self._latest[-1]
        is_near = before > latest > alpha >= latest / 2
        if not (is_near and earlier.converged and last.converged):
            return None
        share = min((latest - alpha) / (before - latest), 1)
        theta = last.theta + share * (last.theta - earlier.theta)
        theta[:-1] *= theta[:-1] * last.theta[:-1] > 0  # a weight stops at zero
        return replace(last, theta=theta, resume=None)


def _lightened(solution: Solution) -> Solution:
    """Drop what is too large to keep of a solution that may not be needed again."""
    if solution.screen or (solution.resume and solution.resume.is_large):
        return solution.bare
    return solution


def _variances(problem: Problem, power: int) -> Floats:
    """List the penalised columns' variances, as if each had a factor of 1.

    The penalty goes with this power of a weight. There is a 1 if no column varies.
    """
    variance = problem.columns.about(problem.fit_intercept).variance[:, 0]
    if (factor := problem.constraints.factor) is not None:
        variance = (
            np.where(factor > 0, factor, np.inf)[:-1, 0] ** (-2 / power) * variance
        )
    return variance[variance > 0] if variance.any() else np.ones(1)


def null_model(problem: Problem) -> Floats:
    """Return where an endless penalty leaves the weights, and what fits beside them.

    With nothing else to fit, the intercept stays 0, which `pulls` makes up for.
    """
    zero = problem.project(
        np.zeros((problem.rows.shape[1] + 1, problem.rows.n_outputs))
    )
    (factor, bounds), held = problem.constraints, zero[:, :1]
    is_free = np.zeros(held.shape, bool) if factor is None else factor == 0
    if not (problem.rows.has_offset or zero.any() or is_free[:-1].any()):
        return zero
    is_free[-1] = True
    lower, upper = (np.where(is_free, end, held) for end in bounds or (-np.inf, np.inf))
    pinned = problem.under(Constraints(None, (lower, upper)))
    limits = Limits(AUTO_PASSES, NULL_TOL)
    return solve(pinned, UNPENALISED, zero, limits).theta.astype(float)


def strongest_alpha(problem: Problem, l1_ratio: float, null: Floats) -> float:
    """Return the alpha where the first weight leaves zero, or under L2 nearly zero."""
    total = problem.total_weight
    if not l1_ratio:  # 100 times the loss's curvature, which the trace bounds
        return 100 * total * float(_variances(problem, 2).sum()) / 4
    strengths = problem.entry_strengths(null)
    pull = float(strengths.max(where=strengths < np.inf, initial=0)) or 1.0
    error = problem.rows.epsilon**0.5 + NULL_TOL * null.any()
    return float(pull * total / l1_ratio * (1 + error))


def typical_alpha(problem: Problem) -> float:
    """Return an L2 penalty that lets the scores form, and still steadies them.

    It is a thousandth of the curvature that the loss would have if all columns were
    like the median one.
    """
    variances = _variances(problem, 2)
    return problem.total_weight * float(np.median(variances)) * len(variances) / 4000


def spaced_alphas(
    problem: Problem, l1_ratio: float, count: int, null: Floats
) -> Floats:
    """Place penalties from the null model to one that they hardly hold back."""
    strongest, variances = (
        strongest_alpha(problem, l1_ratio, null),
        _variances(problem, 1),
    )
    n_rows, n_columns = problem.rows.shape
    if not l1_ratio:
        weakest = typical_alpha(problem) / 1000
    elif n_rows < n_columns:  # weaker ones only learn the rows by heart
        weakest = strongest / 100
    else:  # a small column enters later than a large one
        weakest = strongest * float(np.median(variances) / variances.max()) ** 0.5 / 1e4
    return np.geomspace(strongest, weakest, count)


def holds_back_a_column(problem: Problem, theta: Floats, loss: float) -> bool:
    """Say whether some column still pulls harder than chance would (Rao's score test).

    The mean squared residual is about the `loss`, and at most 1/4.
    """
    precision = problem.columns.about(problem.fit_intercept).precision
    squares = problem.pulls(theta) ** 2 * precision / min(loss, 1 / 4)
    # Noise puts the largest of n such statistics near 2·log(n).
    return bool(squares.max() * problem.rows.shape[0] > 2 * log(squares.size) + 12)


def shuts_out_most(problem: Problem, l1_alpha: float, loss: float) -> bool:
    """Say whether an L1 term exceeds what chance pulls on a usual column."""
    variance = (
        np.median(_variances(problem, 1)) * min(loss, 1 / 4) / problem.rows.shape[0]
    )
    return bool(l1_alpha / problem.total_weight > variance**0.5)


def can_gain(problem: Problem, solution: Solution, gain: float, n_updates: int) -> bool:
    """Say whether a few updates with no penalty would lower the cost by this much."""
    target = solution.costs[-1] - gain
    if target <= 0:
        return False
    limits = Limits(n_updates, 1e-3, [lambda _, cost, __: cost < target])
    start = solution.bare
    return bool(solve(problem, UNPENALISED, start, limits).costs[-1] < target)


def null_loss(problem: Problem, null: Floats) -> float:
    """Return the loss of the null model, which at zero is the classes' entropy."""
    k, point = problem.rows.n_classes, problem.objective(UNPENALISED)(null)
    if null.any() or problem.rows.has_offset:
        return point.cost
    shares = np.clip(1 / k - point.gradient[-1], 0, 1)
    return float(entr(shares).sum() + entr(max(1 - shares.sum(), 0)))
