"""The door to the core: weighted rows in, finished runs out.

It chooses the coordinates that a loop works in, and the loop.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import log
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._data.reduction import Reduction, reduce_columns
from sklearn_gdlogreg._data.rows import Rows
from sklearn_gdlogreg._descent import auto, textbook
from sklearn_gdlogreg._descent.planner import Planner
from sklearn_gdlogreg._descent.referee import Referee
from sklearn_gdlogreg._descent.run import Outcome, Run
from sklearn_gdlogreg._objective.columns import Columns, survey
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._objective.stability import stability_bound
from sklearn_gdlogreg._types import Floats

AUTO_PASSES = 200  # about what "auto" needs on wide data that it has not rotated


class Setting(NamedTuple):
    """What distinguishes one model from another on the same rows."""

    learning_rate: Any  # "auto" or a number
    alpha: float
    l1_ratio: float
    fold: int = 0


class Problem:
    """Weighted rows, surveyed once for any number of fits."""

    def __init__(self, rows: Rows, weight_unit: float, fit_intercept: bool, columns: Columns | None = None) -> None:
        self.rows = rows
        self.weight_unit = weight_unit
        self.fit_intercept = fit_intercept
        self.columns = columns or survey(rows)
        self._reductions: dict[bool, Reduction | None] = {}

    def objective(self, settings: Sequence[Setting]) -> Objective:
        """Return the objective of these models."""
        folds = np.array([setting.fold for setting in settings])
        strengths = np.array([(a * r, a * (1 - r)) for _, a, r, _ in settings]).T
        l1, l2 = strengths / (self.rows.fold_weights[folds] * self.weight_unit)
        return Objective(self.rows, l1, l2, folds, self.fit_intercept)

    def stability_bound(self, l2_alpha: float) -> float:
        """Estimate the rate below which every update lowers the cost."""
        l2 = l2_alpha / (self.rows.fold_weights[0] * self.weight_unit)
        return stability_bound(self.rows, self.fit_intercept, l2)

    def solve(self, setting: Setting, start: Floats, run: Run) -> None:
        """Run one model from `start`, which is (columns + 1, outputs)."""
        if setting.learning_rate != "auto":
            self.descend_together([setting], start, [run])
            return
        self._descend_auto(setting, start, run)
        if run.tol is None:  # at the minimum, the remaining updates change nothing
            while run.n_iter < run.max_iter and run.outcome is not Outcome.ASKED_TO_STOP:
                run.record(run.iterate, run.costs[-1])

    def descend_together(
        self, settings: Sequence[Setting], start: Floats, runs: Sequence[Run]
    ) -> None:
        """Run models at fixed rates, all through the same passes."""
        objective = self.objective(settings)
        seen = {
            fold: self.columns.fold(fold).about(self.fit_intercept)
            for fold in {setting.fold for setting in settings}
        }
        referees = [
            Referee(run, seen[setting.fold], l1, l2, self.rows.epsilon)
            for run, setting, l1, l2 in zip(runs, settings, objective.l1, objective.l2, strict=True)
        ]
        n_passes = runs[0].max_iter * len(runs)
        if reduction := self._reduction(start, n_passes, may_rotate=not objective.has_l1):
            objective, start = replace(objective, rows=reduction.rows), reduction.project(start)
            for run in runs:
                run.restore = reduction.expand
        theta = np.repeat(start[:, None], len(runs), axis=1)
        rates = np.array([setting.learning_rate for setting in settings], dtype=float)
        textbook.descend(objective, theta, rates, referees)

    def _reduction(self, start: Floats, n_passes: int, may_rotate: bool) -> Reduction | None:
        """Return a reduction to fewer columns, if there is one that holds `start`."""
        if may_rotate not in self._reductions:
            self._reductions[may_rotate] = reduce_columns(self.rows, n_passes * may_rotate)
        reduction = self._reductions[may_rotate]
        if reduction and start[:-1].any():
            lost = start - reduction.expand(reduction.project(start))
            if np.abs(lost).max() > 1e-11 * np.abs(start[:-1]).max():
                return None
        return reduction

    def _descend_auto(self, setting: Setting, start: Floats, run: Run) -> None:
        problem, offset = self.centred
        # Without a penalty to fix the units, a rotation would let them affect the model.
        may_rotate = setting.alpha > 0 and setting.l1_ratio == 0
        reduction = problem._reduction(start, min(run.max_iter, AUTO_PASSES), may_rotate)
        if reduction:
            narrow = Problem(reduction.rows, self.weight_unit, self.fit_intercept)
            narrow._precondition(setting, reduction.project(start), run, reduction.expand)
            if not (reduction.is_rotation and run.outcome in (Outcome.CONVERGED, Outcome.STALLED)):
                return
            # A rotation rounds, so the original columns have the last word.
            start, run.outcome = run.theta, None if run.n_iter < run.max_iter else Outcome.OUT_OF_ITERATIONS
        if offset is None:
            problem._precondition(setting, start, run, np.asarray)
        else:
            problem._precondition(setting, shift(start, offset), run, lambda theta: shift(theta, -offset, self.rows.epsilon))

    @cached_property
    def centred(self) -> tuple["Problem", Floats | None]:
        """Return the problem with its far-off columns centred, and their offsets."""
        far = self.columns.far(self.rows.epsilon) & (self.columns.variance > 0)
        if not far.any():
            return self, None
        offset = np.where(far & self.fit_intercept, self.columns.mean, 0)
        columns = Columns(self.columns.mean - offset, self.columns.variance)
        return Problem(self.rows.minus(offset[:, 0]), self.weight_unit, self.fit_intercept, columns), offset[:, 0]

    def _precondition(self, setting: Setting, start: Floats, run: Run, restore: Any) -> None:
        objective = self.objective([setting])
        point = auto.evaluate(objective, start[:, None])
        run.restore, run.iterate = restore, start
        if not run.costs:
            run.record(start, point.cost)
        if run.outcome is None and start.any():
            better = self._tidy(start, objective)[:, None] if point.cost <= log(self.rows.n_classes) else np.zeros_like(point.theta)
            if not np.allclose(better, point.theta, rtol=1e-6, atol=1e-12 * np.abs(start).max()):
                point = auto.evaluate(objective, better)
                run.record(better[:, 0], point.cost)
        auto.descend(Planner(objective, self.columns.about(self.fit_intercept)), point, run)

    def _tidy(self, theta: Floats, objective: Objective) -> Floats:
        """Remove what changes no probability, and so only adds to the penalty."""
        columns = self.columns.about(self.fit_intercept)
        constant = columns.variance[:, 0] == 0
        theta = theta.copy()
        theta[-1] += columns.mean[constant, 0] @ theta[:-1][constant]
        theta[:-1][constant] = 0
        if theta.shape[1] > 1 and not objective.has_l1:
            theta -= theta.mean(axis=1, keepdims=True)
        return theta


def shift(theta: Floats, offset: Floats, epsilon: float = 0.0) -> Floats:
    """Return the parameters that give the same scores on `X - offset`."""
    # The intercept must cancel the weights as they will be stored, rounding and all.
    w = theta[:-1].astype(np.float32) if epsilon > 1e-10 else theta[:-1]
    return np.concatenate([w, theta[-1:] + offset @ w])
