"""The door to the core: weighted rows in, finished runs out.

It chooses a loop, and the coordinates that the loop works in.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from math import log
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._data.reduction import Map, Reduction, reduce_columns
from sklearn_gdlogreg._data.rows import Rows
from sklearn_gdlogreg._descent import auto, coordinates, textbook
from sklearn_gdlogreg._descent.planner import Planner
from sklearn_gdlogreg._descent.referee import Referee
from sklearn_gdlogreg._descent.run import Outcome, Run
from sklearn_gdlogreg._descent.steps import Point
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

    def __init__(
        self,
        rows: Rows,
        weight_unit: float,
        fit_intercept: bool,
        columns: Columns | None = None,
    ) -> None:
        self.rows = rows
        self.weight_unit = weight_unit
        self.fit_intercept = fit_intercept
        self.columns = columns or survey(rows)
        self._reductions: dict[bool, Reduction | None] = {}

    def objective(self, settings: Sequence[Setting]) -> Objective:
        """Return the objective of these models."""
        folds = np.array([setting.fold for setting in settings])
        strengths = np.array(
            [(a * ratio, a * (1 - ratio)) for _, a, ratio, _ in settings]
        )
        l1, l2 = strengths.T / (self.rows.fold_weights[folds] * self.weight_unit)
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
        if self._centred:
            problem, offset = self._centred
            restore = partial(
                coordinates.unshift, offset=offset, epsilon=self.rows.epsilon
            )
            problem._descend_auto(
                setting, coordinates.shift(start, offset), run, restore
            )
        else:
            self._descend_auto(setting, start, run, np.asarray)
            if (
                run.outcome is Outcome.STALLED
                and self.rows.epsilon > np.finfo(float).eps
            ):
                precise = self._minus(np.zeros(self.rows.shape[1]))  # in float64
                precise._precondition(setting, run.theta, run, np.asarray)
        # With no `tol`, the updates that remain at the minimum have η = 0.
        while (
            run.tol is None
            and run.n_iter < run.max_iter
            and run.outcome is not Outcome.ASKED_TO_STOP
        ):
            run.record(run.iterate, run.costs[-1])

    def descend_together(
        self, settings: Sequence[Setting], start: Floats, runs: Sequence[Run]
    ) -> None:
        """Run models at fixed rates, all through the same passes."""
        objective = self.objective(settings)
        columns = {
            fold: self.columns.fold(fold).about(self.fit_intercept)
            for fold in {setting.fold for setting in settings}
        }
        referees = [
            Referee(run, columns[fold], l1, l2, self.rows.epsilon)
            for run, fold, l1, l2 in zip(
                runs, objective.folds, objective.l1, objective.l2, strict=True
            )
        ]
        theta = np.repeat(start[:, None], len(runs), axis=1)
        if reduction := self._reduction(
            theta, runs[0].max_iter * len(runs), not objective.has_l1
        ):
            objective = replace(objective, rows=reduction.rows)
            theta = np.repeat(reduction.project(start)[:, None], len(runs), axis=1)
            for run in runs:
                run.restore = reduction.expand
        rates = np.array([setting.learning_rate for setting in settings], dtype=float)
        textbook.descend(objective, theta, rates, referees)

    def _reduction(
        self, theta: Floats, n_passes: int, may_rotate: bool
    ) -> Reduction | None:
        """Return a reduction to fewer columns, if there is one that holds the start."""
        if may_rotate not in self._reductions:
            self._reductions[may_rotate] = reduce_columns(
                self.rows, n_passes, theta[0].size, may_rotate
            )
        reduction, start = self._reductions[may_rotate], theta[:, 0]
        if reduction and start[:-1].any():
            lost = start - reduction.expand(reduction.project(start))
            if np.abs(lost).max() > 1e-11 * np.abs(start[:-1]).max():
                return None
        return reduction

    def _descend_auto(
        self, setting: Setting, start: Floats, run: Run, restore: Map
    ) -> None:
        # Only a penalty fixes the units, and a rotation must not make them matter.
        may_rotate = setting.alpha > 0 and setting.l1_ratio == 0
        if reduction := self._reduction(start[:, None], AUTO_PASSES, may_rotate):
            narrow = Problem(reduction.rows, self.weight_unit, self.fit_intercept)
            project, expand = reduction.project, reduction.expand
            narrow._precondition(
                setting, project(start), run, lambda v: restore(expand(v))
            )
            finished = run.outcome in (Outcome.CONVERGED, Outcome.STALLED)
            if reduction.is_exact or not finished:
                return
            start = expand(run.iterate)  # the original columns have the last word
        self._precondition(setting, start, run, restore)

    @cached_property
    def _centred(self) -> tuple["Problem", Floats] | None:
        """Return the problem with its far-off columns centred, if it has any."""
        far = self.columns.far(self.rows.epsilon) & (self.columns.variance > 0)
        if not far.any():
            return None
        offset = np.where(far & self.fit_intercept, self.columns.mean, 0)[:, 0]
        return self._minus(offset), offset

    def _minus(self, offset: Floats) -> "Problem":
        rows, columns = self.rows.minus(offset), self.columns.minus(offset)
        return Problem(rows, self.weight_unit, self.fit_intercept, columns)

    def _precondition(
        self, setting: Setting, start: Floats, run: Run, restore: Map
    ) -> None:
        objective = self.objective([setting])
        point = auto.evaluate(objective, start[:, None])
        run.iterate, run.restore = start, restore
        if run.costs:  # it goes on from other coordinates
            run.outcome = (
                None if run.n_iter < run.max_iter else Outcome.OUT_OF_ITERATIONS
            )
        else:
            run.record(start, point.cost)
        if run.outcome is None and start.any():
            better = _better_start(point, objective, self.columns)
            if np.abs(better - start).max() > 1e-6 * np.abs(start).max():
                point = auto.evaluate(objective, better[:, None])
                run.record(better, point.cost)
        auto.descend(Planner(objective, self.columns), point, run)


def _better_start(point: Point, objective: Objective, columns: Columns) -> Floats:
    """Make the moves that the steps never would, or leave a start worse than zero."""
    theta = point.theta[:, 0]
    if not point.cost <= log(objective.rows.n_classes):
        return np.zeros_like(theta)
    theta = coordinates.without_constants(theta, columns.about(objective.fit_intercept))
    return theta if objective.has_l1 else coordinates.without_shared(theta)
