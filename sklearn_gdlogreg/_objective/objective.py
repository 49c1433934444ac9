"""The objective, stated once.

With row weights s that sum to S::

    J = Σ s·logloss / S + (alpha / S)·Σ factor·[l1_ratio·|w| + (1 - l1_ratio)/2·w²]

The parameters `theta` are the weights w, then the intercept b as the last row. They are
(columns + 1, outputs) for one model, and (columns + 1, models, outputs) for a batch.
"""

from dataclasses import dataclass, replace
from math import log
from typing import NamedTuple, Self

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.rows import LocalRows, Rows, Sums
from sklearn_gdlogreg._data.sampling import Standard
from sklearn_gdlogreg._objective import heavy_rows, sketch
from sklearn_gdlogreg._objective.columns import Columns, reach, typical_size
from sklearn_gdlogreg._objective.evaluate import Probe, Request, evaluate
from sklearn_gdlogreg._objective.hessian import Diagonal, Estimate, Plan
from sklearn_gdlogreg._objective.penalty import Penalty
from sklearn_gdlogreg._types import Array, Floats, Indices, Mask

ONE_FOLD = np.zeros(1, int)
FLAT = 1e-100  # the least curvature that counts, in standardised units


def _mean_and_penalise(
    sums: Sums, share: Array, theta: Floats, penalty: Penalty, fit_intercept: bool
) -> tuple[Array, Floats]:
    """Return the cost, and the gradient of all of it but the L1 term.

    `share` is `1 / S`, for all outputs or for each output of each model.
    """
    loss, dw, db = sums
    gradient = np.empty((len(theta), len(db)), like=dw)
    np.multiply(dw, share, out=gradient[:-1])
    gradient[-1] = db * share if fit_intercept else 0
    shaped = gradient.reshape(theta.shape)
    return loss * share[:: theta.shape[-1]] + penalty.add_to(shaped, theta), shaped


@dataclass(frozen=True)
class Batch:
    """The cost of each of several models, from one pass over the same rows."""

    rows: Rows
    penalty: Penalty
    fit_intercept: bool
    folds: Indices  # which row weights each model trains on

    def __call__(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return each model's cost and gradient."""
        sums = evaluate(self.rows, theta, Request(self.folds))
        return _mean_and_penalise(
            sums, self._shares, theta, self.penalty, self.fit_intercept
        )

    @cached_property
    def _shares(self) -> Floats:
        return (1 / self.rows.weights.totals[self.folds]).repeat(self.rows.n_outputs)

    def only(self, models: Mask) -> Self:
        """Return the batch of some of the models."""
        l1, l2 = self.penalty.l1[:, models], self.penalty.l2[:, models]
        penalty = replace(self.penalty, l1=l1, l2=l2)
        return replace(self, penalty=penalty, folds=self.folds[models])


class Point(NamedTuple):
    """One model's parameters, and what a pass found there."""

    theta: Floats
    cost: float
    gradient: Floats  # of all but the L1 term
    estimate: Estimate | None = None
    probe: Probe | None = None
    moved_far: bool = False  # its answers
    rules_out: bool = False

    @property
    def bare(self) -> "Point":
        """Return the point without what only its own pass was asked for."""
        return Point(self.theta, self.cost, self.gradient)


@dataclass(frozen=True)
class Objective:
    """The cost of one model."""

    rows: Rows
    penalty: Penalty
    fit_intercept: bool
    statistics: Columns  # of the rows

    @cached_property
    def columns(self) -> Columns:
        """Return the statistics as the model sees them."""
        return self.statistics.about(self.fit_intercept)

    @cached_property
    def moving(self) -> Mask:
        """Mark the rows of the parameters that move. A constant column's does not."""
        moves = np.concatenate([self.columns.variance > 0, [[self.fit_intercept]]])
        return moves & np.less(*self.penalty.bounds) if self.penalty.bounds else moves

    @cached_property
    def live(self) -> Indices:
        """List the columns whose weights move."""
        return self.moving[:-1, 0].nonzero()[0]

    @cached_property
    def reach(self) -> Floats:
        """Return the size of each column's large values, which takes a pass."""
        return np.concatenate([reach(self.rows), [[0.0]]])

    @cached_property
    def typical_size(self) -> Floats:
        """Return the size of each column's usual values, which takes a slow pass."""
        return np.concatenate([typical_size(self.rows), [[1.0]]])

    @cached_property
    def units(self) -> Floats:
        """Return the variance of each column, and 1 for the intercept."""
        return np.concatenate([self.columns.variance, [[1.0]]])

    @cached_property
    def inverse_scale(self) -> Floats:
        """Return what standardises each column, and 0 for a constant one."""
        return np.sqrt(self.columns.precision)

    @cached_property
    def entry_shares(self) -> Floats:
        """Guess each column's share of the stored entries, as if all were flags."""
        squares = self.statistics.mean_square[:, 0] + np.finfo(float).tiny
        densities: Floats = self.statistics.mean[:, 0] ** 2 / squares
        return densities / float(densities.sum() or 1)

    @cached_property
    def flat(self) -> Floats:
        """Return what stands in for a curvature of 0, which has no inverse."""
        return FLAT * self.units + np.finfo(float).tiny

    @property
    def scaled_weight(self) -> Floats:
        """Return S, in the unit of the rows' weights."""
        return self.rows.weights.totals

    @property
    def convexity(self) -> Floats:
        """Return a curvature that each parameter has everywhere."""
        return self.penalty.l2

    @cached_property
    def unpenalised(self) -> Mask:
        """Mark the rows of the parameters that move, and have no strength."""
        marks: Mask = self.moving & (self.penalty.l1 + self.penalty.l2 == 0)
        return marks

    @cached_property
    def has_minimum(self) -> bool:
        """Say whether a penalty keeps all weights finite, whatever the rows are."""
        return self.penalty.has_strength and not self.unpenalised[:-1].any()

    @property
    def is_plain_likelihood(self) -> bool:
        """Say whether the minimum is the maximum likelihood estimate."""
        return not (self.has_minimum or self.penalty.has_strength)

    def without_penalty(self) -> Self:
        """Return the mean loss alone, with no bounds either."""
        none = 0 * self.penalty.l2
        return replace(self, penalty=Penalty(none, none))

    def on_centred_columns(self, gradient: Floats) -> Floats:
        """Return a gradient less what the intercept could take from each weight."""
        centred = gradient.copy()
        centred[:-1] -= self.columns.mean * gradient[-1]
        return centred

    def endless(self, theta: Floats) -> Mask:
        """Mark the parameters that nothing holds back on their way from zero."""
        lower, upper = self.penalty.bounds or (-np.inf, np.inf)
        is_open = np.isinf(np.where(theta > 0, upper, lower))
        marks: Mask = self.unpenalised & is_open & ~self.penalty.at_bound(theta)
        return marks

    @property
    def fixed_plan(self) -> Plan | None:
        """Return the only plan that `estimate` can follow, if it is so bound."""
        return None

    def __call__(
        self, theta: Floats, plan: Plan | None = None, probe: Probe | None = None
    ) -> Point:
        """Make one pass."""
        request = Request(ONE_FOLD, probe, plan, self._standard(plan))
        sums = evaluate(self.rows, theta[:, None], request)
        cost, gradient = _mean_and_penalise(
            sums[:3], 1 / self.scaled_weight, theta, self.penalty, self.fit_intercept
        )
        counts, parts = (sums[3] > 0, sums[4:]) if probe else ((), sums[3:])
        estimate = plan and self._sketched(theta, self._finish(plan, parts))
        return Point(theta, cost.item(), gradient, estimate, probe, *counts)

    def estimate(self, theta: Floats, plan: Plan) -> Estimate:
        """Make a pass for the Hessian alone."""
        if self.knows(theta, plan):
            k, (mean, variance) = self.rows.n_classes, self.statistics
            total = np.full(self.rows.n_outputs, (k - 1) / k**2)
            centre = np.broadcast_to(mean, theta[:-1].shape)
            return Estimate(plan, [], Diagonal(total, centre, variance * total))
        request = Request(None, None, plan, self._standard(plan))
        sums = evaluate(self.rows, theta[:, None], request)
        return self._sketched(theta, self._finish(plan, sums))

    def knows(self, theta: Floats, plan: Plan) -> bool:
        """Say whether the survey has the estimate, as all rows have scores of 0."""
        is_diagonal = plan.rest == "diagonal" and not (plan.columns or plan.has_factor)
        return is_diagonal and not (self.fixed_plan or self._has_scores(theta))

    def _has_scores(self, theta: Floats) -> bool:
        return self.rows.has_offset or bool(theta.any())

    @property
    def cost_of_chance(self) -> float:
        """Return the loss where all scores are 0."""
        return log(self.rows.n_classes)

    @cached_property
    def zero(self) -> Point:
        """Return the parameters nearest to 0 and their cost, with no gradient."""
        shape = self.rows.shape[1] + 1, self.rows.n_outputs
        theta = self.penalty.project(np.zeros(shape))
        cost = self(theta).cost if self._has_scores(theta) else self.cost_of_chance
        return Point(theta, cost, gradient=theta)

    def _finish(self, plan: Plan, sums: Sums) -> Estimate:
        heavy = None
        if plan.has_heavy_rows:
            assert isinstance(self.rows, LocalRows)
            weights = np.hstack([piece.weights for piece in sums[-1]])
            sums, heavy = (
                sums[:-1],
                heavy_rows.heaviest(self.rows, weights, self._lengths),
            )
        estimate = Estimate.of(plan, sums, self.scaled_weight.item(), self.rows.epsilon)
        return estimate._replace(heavy=heavy) if heavy else estimate

    @cached_property
    def _lengths(self) -> Floats:
        assert isinstance(self.rows, LocalRows)
        return heavy_rows.squared_lengths(self.rows, self.penalty.l2[:-1])

    def _sketched(self, theta: Floats, estimate: Estimate) -> Estimate:
        """Add the factor that a plan may ask for, which takes passes of its own."""
        plan, diagonal = estimate.plan, estimate.diagonal
        if not (plan.has_factor and diagonal):
            return estimate
        share, before, last = self._beside_rows or (1.0, diagonal, None)
        factor = sketch.updated(self.rows, (theta, plan), share, before, last, diagonal)
        return estimate._replace(factor=factor)

    @property
    def _beside_rows(self) -> tuple[float, Diagonal, Floats | None] | None:
        """Return the rows' share, and the curvature of the rest if there is any."""
        return None

    def _standard(self, plan: Plan | None) -> Standard | None:
        return self._sampling_standard if plan and plan.share < 1 else None

    @cached_property
    def _sampling_standard(self) -> Standard:
        columns = self.statistics.about(self.fit_intercept)
        return Standard(
            columns.mean, columns.precision, self.rows.weights.totals.item()
        )
