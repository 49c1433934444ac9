"""Decide how much of the curvature P is worth estimating.

Full matrices save passes but cost more than one. They are bought once the passes so
far have cost about as much, so that neither choice can lose by more than a constant.
"""

from dataclasses import dataclass, field

import numpy as np

from sklearn_gdlogreg._data.rows import pass_time
from sklearn_gdlogreg._descent.preconditioners import (
    DiagonalPreconditioner,
    MatrixPreconditioner,
    Preconditioner,
)
from sklearn_gdlogreg._objective import curvature
from sklearn_gdlogreg._objective.columns import Columns
from sklearn_gdlogreg._objective.curvature import Plan
from sklearn_gdlogreg._objective.objective import Objective, steepest_slope
from sklearn_gdlogreg._types import Floats, Indices

ROWS_PER_PARAMETER = 8  # sampled: the error of a matrix is about 1/sqrt(this)
MIN_SAMPLED = 2000  # fewer rows would save less than picking them costs
# Rough nanoseconds on one core, in the unit of `pass_time`:
PRODUCT_TIME = 0.015  # one multiply-add in a matrix product
ENTRY_TIME = 2.0  # gathering or sweeping one number
CALL_TIME = 30_000  # the Python around a pass or a matrix
ALWAYS_AFFORDABLE = 700_000
PASSES_IN_ADVANCE = 6  # no fit takes fewer, so this much may be spent at once
MIN_ENTRIES = 2**23  # the matrices may always hold this many numbers
MIN_NEWCOMERS = 48  # zero weights that an L1 plan may let in; more as it grows
DAMPING = 1e-11  # of the diagonal, so that collinear columns can be factored
MIX = 1.0


@dataclass
class Planner:
    """Estimates P for one model."""

    objective: Objective
    columns: Columns
    

    def __post_init__(self) -> None:
        rows = self.objective.rows
        self.price = 1.0
        self.sets = None
        self.is_live = self.columns.variance[:, 0] > 0
        self.live = np.flatnonzero(self.is_live)
        self.n_outputs = 1 if rows.n_classes == 2 else rows.n_classes
        sweeps = 5 * ENTRY_TIME * rows.shape[1] * self.n_outputs
        self.pass_time = pass_time(rows, self.n_outputs) + sweeps + CALL_TIME

    def estimate(self, theta: Floats, gradient: Floats, n_passes: int) -> Preconditioner:
        """Return the fullest P that `n_passes` so far have earned."""
        budget = ALWAYS_AFFORDABLE + (PASSES_IN_ADVANCE + n_passes) * self.pass_time
        rows = self.objective.rows
        for plan, time in self._plans(theta[:, 0], gradient[:, 0], budget):
            if time <= budget:
                self.sets = None if plan.columns[0] is self.live else plan.columns
                self.price = time / self.pass_time
                return self.full(plan, curvature.matrices(rows, theta, self.columns, plan))
        self.price = 2.0
        return self.diagonal(curvature.diagonal(rows, theta, self.columns))

    def full(self, plan: Plan, matrices: list[Floats]) -> MatrixPreconditioner:
        """Add the penalty to the matrices of a plan, and invert them."""
        objective = self.objective
        damping = max(DAMPING, objective.rows.epsilon)
        sizes = len(self.is_live), objective.fit_intercept
        return MatrixPreconditioner(plan, matrices, objective.l2.item(), damping, *sizes)

    def diagonal(self, estimate: curvature.Diagonal) -> DiagonalPreconditioner:
        """Add the penalty to a diagonal, and invert it."""
        objective = self.objective
        if MIX != 1: estimate = estimate._replace(spread=estimate.spread*MIX)
        return DiagonalPreconditioner(
            estimate, objective.l2.item(), self.is_live, objective.fit_intercept
        )

    def _plans(self, theta: Floats, gradient: Floats, budget: float):
        every = [self.live] * self.n_outputs
        if self.n_outputs > 1:
            yield self._priced(every, coupled=True)
        plan, time = self._priced(every, coupled=False)
        yield plan, time
        if self.objective.has_l1:
            plan, time = self._priced(self._working_sets(theta, gradient), coupled=False)
            yield plan, min(time, budget) if time < 50*budget else time

    def _priced(self, columns: list[Indices], coupled: bool) -> tuple[Plan, float]:
        rows = self.objective.rows
        sizes = [len(chosen) + 1 for chosen in columns]
        sizes = [sum(sizes)] if coupled else sizes
        n_sampled = max(MIN_SAMPLED, ROWS_PER_PARAMETER * max(sizes))
        n_rows = min(n_sampled, rows.shape[0])
        time = sum(
            PRODUCT_TIME * n**2 * (n_rows + n) + ENTRY_TIME * n * (n_rows + n) + CALL_TIME
            for n in sizes
        )
        fits = sum(n**2 for n in sizes) <= max(MIN_ENTRIES, rows.n_stored / 16)
        return Plan(columns, coupled, n_sampled), time if fits else np.inf

    def gains(self, theta: Floats, gradient: Floats) -> Floats:
        """Return each weight's squared slope, in standardised units."""
        dw = gradient[:-1] - self.columns.mean * gradient[-1]
        slope = steepest_slope(theta[:-1], dw, self.objective.l1.item())
        return slope**2 * self.columns.precision

    def _working_sets(self, theta: Floats, gradient: Floats) -> list[Indices]:
        """List each output's nonzero weights, and the zeros that pull hardest."""
        sets = []
        dw = np.abs(gradient[:-1] - self.columns.mean * gradient[-1])
        pulls = (dw - self.objective.l1.item()) * np.sqrt(self.columns.precision)
        for w, pull in zip(theta[:-1].T, pulls.T, strict=True):
            used = np.flatnonzero(w)
            waiting = np.flatnonzero((pull > 0) & (w == 0))
            n_new = max(MIN_NEWCOMERS, len(used))
            if len(waiting) > n_new:
                waiting = waiting[np.argpartition(-pull[waiting], n_new)[:n_new]]
            sets.append(np.sort(np.concatenate([used, waiting])))
        return sets

    def left_out(self, theta, gradient):
        if self.sets is None: return 0.0
        g=self.gains(theta[:,0],gradient[:,0])
        for k,s in enumerate(self.sets): g[s,k]=0
        return float(g.sum())*4
