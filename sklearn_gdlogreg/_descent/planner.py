"""Decide how much of the curvature is worth estimating for P, and estimate it.

Full matrices save passes but cost more than one. They are bought once the passes so
far have cost about as much, so that neither choice can lose by more than a constant.
"""

from collections.abc import Iterator
from functools import cached_property
from math import inf

import numpy as np

from sklearn_gdlogreg._data.rows import MAX_PART_SCORES, pass_time
from sklearn_gdlogreg._descent.preconditioners import (
    DiagonalPreconditioner,
    MatrixPreconditioner,
    Preconditioner,
)
from sklearn_gdlogreg._descent.steps import Point
from sklearn_gdlogreg._objective import curvature
from sklearn_gdlogreg._objective.columns import Columns, reach
from sklearn_gdlogreg._objective.curvature import Diagonal, Plan
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._types import Floats, Indices

ROWS_PER_PARAMETER = 8  # sampled: the error of a matrix is about 1/sqrt(this)
MIN_SAMPLED = 5000  # with fewer rows, the noise costs more passes than they save
NEAR_BOUNDARY = 10  # times the cost: about the share of rows that have any curvature
MIN_ENTRIES = 2**23  # the matrices may hold this many numbers, or 1/16 of those in X
MIN_NEWCOMERS = 48  # zero weights that a working set takes in, or as many as it uses

# Rough nanoseconds on one core, the unit of `pass_time`:
PRODUCT_TIME = 0.015  # one multiply-add in a matrix product
ENTRY_TIME = 2.0  # gathering or sweeping one number
CALL_TIME = 30_000  # the Python around a pass or a matrix
# Below this, no choice depends on the rows, so weights equal repeats to rounding.
ALWAYS_AFFORDABLE = 1_000_000

PASSES_IN_ADVANCE = 12  # few fits take less, so this much may be spent at once
DIAGONAL_PRICE = 2.0  # in passes
# Under pure L1 a diagonal is slow to find the zeros and a working set is small, so
# it is worth this many budgets, and all the columns only this share of one.
WORKING_SET_BUDGETS, ALL_COLUMNS_BUDGETS = 50, 0.25


class Planner:
    """Estimates P for one model."""

    def __init__(self, objective: Objective, columns: Columns) -> None:
        self.objective, self.variance = objective, columns.variance
        self.columns = columns.about(objective.fit_intercept)
        self.is_live = self.columns.variance[:, 0] > 0  # a constant column never moves
        self.live = self.is_live.nonzero()[0]
        rows = objective.rows
        self.n_outputs = 1 if rows.n_classes == 2 else rows.n_classes
        sweeps = 5 * ENTRY_TIME * rows.shape[1] * self.n_outputs
        self.pass_time = pass_time(rows, self.n_outputs) + sweeps + CALL_TIME
        self.price = 1.0  # of the last estimate, in passes
        self._latest: dict[tuple[bool, bool], list[Floats]] = {}
        self.thoroughness = 1  # multiplies the size of the sample

    def estimate(self, point: Point, n_passes: int) -> Preconditioner:
        """Return the fullest P that `n_passes` so far have earned."""
        budget = ALWAYS_AFFORDABLE + (PASSES_IN_ADVANCE + n_passes) * self.pass_time
        rows = self.objective.rows
        for columns, coupled, n_budgets in self._options(point):
            plan, time = self._priced(columns, coupled, point.cost)
            if time <= n_budgets * budget:
                is_small = time <= ALWAYS_AFFORDABLE
                self.price = 1 if is_small else min(time, budget) / self.pass_time
                return self.full(plan, self._matrices(point, plan, n_passes))
        self.price, self._latest = DIAGONAL_PRICE, {}
        diagonal = curvature.diagonal(rows, point.theta, self.columns)
        if rows.shape[0] < len(self.live):
            # Only this share of the directions has any curvature but the penalty's.
            diagonal.spread[...] *= rows.shape[0] / len(self.live)
        return self.diagonal(diagonal)

    def _matrices(self, point: Point, plan: Plan, n_passes: int) -> list[Floats]:
        """Estimate a plan's matrices, unless the fit before this one left them."""
        rows, key = self.objective.rows, (plan.coupled, plan.columns[0] is self.live)
        if n_passes == 0 and key[1] and key in self._latest:
            matrices = self._latest[key]
        else:
            matrices = curvature.matrices(rows, point.theta, self.columns, plan)
        self._latest = {key: matrices}
        return [matrix.copy() for matrix in matrices]

    def full(self, plan: Plan, matrices: list[Floats]) -> MatrixPreconditioner:
        """Add the penalty to the matrices of a plan, and invert them."""
        return MatrixPreconditioner(plan, matrices, self.objective, self._varying)

    def diagonal(self, estimate: Diagonal) -> DiagonalPreconditioner:
        """Add the penalty to a diagonal, and invert it."""
        return DiagonalPreconditioner(estimate, self.objective, self.is_live)

    @cached_property
    def _varying(self) -> Floats:
        mean, variance = self.columns.mean[:, 0], self.columns.variance[:, 0]
        return np.concatenate([variance / (variance + mean**2), [1.0]])

    @cached_property
    def reach(self) -> Floats:
        """Return the size of each column's large values, which takes a pass."""
        return reach(self.objective.rows)

    def _options(self, point: Point) -> Iterator[tuple[list[Indices], bool, float]]:
        """Yield columns, coupling and their worth in budgets, fullest first."""
        every: list[Indices] = [self.live] * self.n_outputs
        if self.n_outputs > 1:
            yield every, True, 1
        if self.objective.has_l1:
            yield every, False, ALL_COLUMNS_BUDGETS
            yield (
                self._working_sets(point),
                False,
                1 if self.objective.has_l2 else WORKING_SET_BUDGETS,
            )
        else:
            yield every, False, 1

    def _priced(
        self, columns: list[Indices], coupled: bool, cost: float
    ) -> tuple[Plan, float]:
        """Return a plan and its time, which is infinite if it needs too much memory."""
        rows = self.objective.rows
        sizes = [len(chosen) + 1 for chosen in columns]
        sizes = [sum(sizes)] if coupled else sizes
        n_sampled = max(MIN_SAMPLED, ROWS_PER_PARAMETER * max(sizes))
        n_rows = min(
            n_sampled,
            rows.shape[0],
            NEAR_BOUNDARY * cost * rows.shape[0] + 2 * max(sizes),
        )
        n_parts = max(1, rows.shape[0] * rows.n_classes / MAX_PART_SCORES)
        time = sum(
            (PRODUCT_TIME * n + ENTRY_TIME) * n * (n_rows + n) + n_parts * CALL_TIME
            for n in sizes
        )
        fits = sum(n**2 for n in sizes) <= max(MIN_ENTRIES, rows.n_stored / 16)
        return Plan(
            columns, coupled, n_sampled * self.thoroughness
        ), time if fits else inf

    def _pulls(self, point: Point) -> Floats:
        """Return by how much each gradient exceeds the L1 term, standardised."""
        gradient = point.gradient[:, 0]
        pulls: Floats = np.abs(gradient[:-1] - self.columns.mean * gradient[-1])
        pulls -= self.objective.l1.item()
        pulls *= np.sqrt(self.columns.precision)
        return pulls

    def _working_sets(self, point: Point) -> list[Indices]:
        """List each output's nonzero weights, and the zeros that pull hardest."""
        sets = []
        for w, pull in zip(point.theta[:-1, 0].T, self._pulls(point).T, strict=True):
            used = (w != 0).nonzero()[0]
            waiting = ((pull > 0) & (w == 0)).nonzero()[0]
            n_new = max(MIN_NEWCOMERS, len(used))
            if len(waiting) > n_new:
                waiting = waiting[np.argpartition(-pull[waiting], n_new)[:n_new]]
            sets.append(np.sort(np.concatenate([used, waiting])))
        return sets

    def left_out(self, plan: Plan, point: Point) -> float:
        """Return at least what `gᵀPg` would gain from the columns outside a plan."""
        if plan.columns[0] is self.live:
            return 0.0
        pulls = np.maximum(self._pulls(point), 0)
        for output, columns in enumerate(plan.columns):
            pulls[columns, output] = 0
        return 4 * float(np.vdot(pulls, pulls))  # a(1 - a) is at most 1/4
