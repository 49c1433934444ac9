"""Under L1, fit the few columns that may get a weight, and check the others after.

A weight of zero is right while the loss pulls on it by no more than l1. So a fit that
is certified on some columns holds for all, once no other column pulls harder. Along a
path, the strong rule foresees which columns those are.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._data.reduction import can_reduce
from sklearn_gdlogreg._descent import stages
from sklearn_gdlogreg._descent.solution import Limits, Log, Outcome, Solution
from sklearn_gdlogreg._descent.transforms import Problem, Setting, Transform
from sklearn_gdlogreg._types import Floats, Mask

MAX_COPIED = 2**25  # entries of a dense X, and at most half of its columns
MIN_COLUMNS = 20  # with fewer, a pass is bound by its rows and not by their width
MIN_ROUND = 16  # updates between two checks, or as many as all rounds before


class Screen(NamedTuple):
    """Some columns, and the pull on all of them where the last fit ended."""

    kept: Mask
    narrow: Transform
    l1: float
    pulls: Floats  # the largest of each column's outputs, over its penalty factor


def minimise(
    problem: Problem,
    setting: Setting,
    theta: Floats,
    earlier: Solution | None,
    log: Log,
) -> Solution:
    """Fit on ever more columns, until none that was left out pulls too hard."""
    l1 = setting.alpha * setting.l1_ratio / problem.total_weight
    room = _room(problem, is_warm=bool(earlier)) if l1 else 0
    if not _fits(theta, room):
        return stages.minimise(problem, setting, theta, earlier, log)
    screen: Screen | None = earlier.screen if earlier else None
    pulls = screen.pulls if screen else problem.entry_strengths(theta)
    while _fits(theta, room):
        used = theta[:-1].any(axis=1)
        # The strong rule: a pull changes no faster than the penalty does.
        least = min(max(2 * l1 - screen.l1, l1 / 2), l1) if screen else l1
        likely = used | (pulls > least)
        if not screen or (likely & ~screen.kept).any():
            kept = _choose(pulls / l1, used, int(likely.sum()), room)
            screen = Screen(kept, problem.restricted(kept), l1, pulls)
        n_updates, before = max(MIN_ROUND, len(log.costs)), theta
        earlier = _go_on(screen.narrow, setting, theta, earlier, log, n_updates)
        theta = earlier.theta.astype(float)
        pulls = problem.entry_strengths(theta)
        screen = screen._replace(l1=l1, pulls=pulls)
        is_whole = not (pulls[~screen.kept] > l1).any()
        if is_whole and earlier.outcome is not Outcome.OUT_OF_ITERATIONS:
            return replace(earlier, screen=screen)
        if log.stop:
            return replace(earlier, outcome=log.stop, resume=None)
        if np.array_equal(theta, before):  # so the same columns would be chosen again
            break
    return _go_on(Transform(problem), setting, theta, earlier, log, log.limits.max_iter)


def _room(problem: Problem, is_warm: bool) -> int:
    """Count the columns to copy at most. From afar, only huge parameters repay it."""
    rows, (n_rows, n_columns) = problem.rows, problem.rows.shape
    if not can_reduce(rows) or n_columns < MIN_COLUMNS:
        return 0
    n_live = 0 if is_warm else np.count_nonzero(problem.columns.variance)
    if not (is_warm or n_live * rows.n_outputs > rows.n_stored):
        return 0
    return min(n_columns // 2, n_columns if rows.is_sparse else MAX_COPIED // n_rows)


def _fits(theta: Floats, room: int) -> bool:
    """Say whether the columns in use leave some of the room to newcomers."""
    return bool(room and theta[:-1].any(axis=1).sum() < 3 / 4 * room)


def _choose(pulls: Floats, used: Mask, n_likely: int, room: int) -> Mask:
    """Keep the columns in use, and the hardest pulls down to half of l1, which is 1."""
    pulls = np.where(used, np.inf, pulls)
    n_most = max(2 * int(used.sum()), len(pulls) // 16, 2)
    n_most = min(n_most + min(2 * n_likely, n_most), room)
    least = float(np.partition(pulls, -n_most)[-n_most])
    kept: Mask = pulls >= max(least, min(1 / 2, float(pulls.max())))
    return kept


def _go_on(
    narrow: Transform,
    setting: Setting,
    theta: Floats,
    earlier: Solution | None,
    log: Log,
    n_updates: int,
) -> Solution:
    """Fit in other coordinates, as part of the descent that `log` follows."""
    n_left = log.limits.max_iter - max(len(log.costs) - 1, 0)

    def report(n_iter: int, cost: float, model: Callable[[], Floats]) -> bool:
        if n_iter or not log.costs:
            log.record(cost, lambda: narrow.backward(model()))
        return log.stop is Outcome.ASKED_TO_STOP

    own = Log(Limits(min(n_updates, n_left), log.limits.tol, [report]))
    found = stages.minimise(
        narrow.problem, setting, narrow.forward(theta), earlier, own
    )
    costs = np.array([*log.costs[:-1], found.costs[-1]])
    theta, columns = (
        narrow.backward(found.theta),
        narrow.original_columns(found.separating),
    )
    return replace(found, theta=theta, costs=costs, separating=columns)
