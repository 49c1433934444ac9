"""Weighted rows, and other coordinates in which they pose the same problem."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from threading import Lock
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.reduction import Map, keep_columns, reduce_columns
from sklearn_gdlogreg._data.rows import PART_TIME, Rows, pass_time
from sklearn_gdlogreg._objective.columns import Columns, survey
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._objective.penalty import Constraints, Penalty
from sklearn_gdlogreg._objective.stability import stability_bound
from sklearn_gdlogreg._types import Array, Floats, Mask


class Setting(NamedTuple):
    """What distinguishes one model from another on the same rows."""

    learning_rate: Any  # "auto" or a number
    alpha: float
    l1_ratio: float
    fold: int = 0


UNPENALISED = Setting("auto", 0, 0)


class Transform(NamedTuple):
    """Rows in other coordinates, and the maps of the parameters there and back."""

    problem: "Problem"
    forward: Map = np.asarray
    backward: Map = np.asarray
    is_exact: bool = True  # or else its minimum is only near the original one

    def then(self, other: "Transform") -> "Transform":
        """Follow this by a transform of its problem."""
        return Transform(
            other.problem,
            lambda theta: other.forward(self.forward(theta)),
            lambda theta: self.backward(other.backward(theta)),
            self.is_exact and other.is_exact,
        )

    def original_columns(self, columns: Sequence[int]) -> list[int]:
        """Undo the dropping of columns, in a list of columns."""
        if not columns:
            return []
        ranks = np.zeros((self.problem.rows.shape[1] + 1, 1))
        ranks[list(columns), 0] = np.arange(len(columns), 0, -1)
        order = np.argsort(-self.backward(ranks)[:-1, 0])
        return [int(column) for column in order[: len(columns)]]


def shift(origin: Floats, theta: Floats) -> Floats:
    """Return the parameters that give the same scores on `X - origin`."""
    moved, shifted = origin.nonzero()[0], theta.astype(float)
    # The terms may be far larger than their sum.
    shifted[-1] = shifted[-1] + origin[moved].astype(np.longdouble) @ shifted[moved]
    return shifted


@dataclass(frozen=True, eq=False)
class Problem:
    """Weighted rows, surveyed once for any number of fits."""

    rows: Rows
    fit_intercept: bool
    constraints: Constraints
    _survey: Columns | None = None
    _fold_of: tuple["Problem", int] | None = None
    _reduced: dict[float, Transform | None] = field(default_factory=dict, init=False)
    _lock: Any = field(default_factory=Lock, init=False)  # folds may be on threads

    @classmethod
    def of(cls, rows: Rows, fit_intercept: bool, constraints: Constraints) -> Self:
        """Survey the rows, which also refuses values that are not finite."""
        return cls(rows, fit_intercept, constraints, survey(rows))

    @cached_property
    def columns(self) -> Columns:
        """Return the statistics of the columns."""
        return self._survey or survey(self.rows)

    def only(self, fold: int) -> Self:
        """Return the problem of one fold."""
        rows, columns = self.rows.only(fold), self.columns.fold(fold)
        return type(self)(
            rows, self.fit_intercept, self.constraints, columns, (self, fold)
        )

    def _on(self, rows: Rows, columns: Columns) -> "Problem":
        return Problem(rows, self.fit_intercept, self.constraints, columns)

    def under(self, constraints: Constraints) -> "Problem":
        """Return the same rows under other constraints."""
        return Problem(self.rows, self.fit_intercept, constraints, self.columns)

    @property
    def total_weight(self) -> float:
        """Return S, of the first fold."""
        return float(self.rows.weights.totals[0] * self.rows.weights.unit)

    def penalty(self, alpha: Array, l1_ratio: Array, fold: Array = 0) -> Penalty:
        """Return the penalty of one model, or of arrays of them."""
        total_weight = self.rows.weights.totals[fold] * self.rows.weights.unit
        strength = alpha / total_weight
        return Penalty.of(self.rows.shape[1], strength, l1_ratio, self.constraints)

    def project(self, theta: Floats) -> Floats:
        """Return the nearest parameters within the bounds."""
        return self.penalty(0, 0).project(theta) if self.constraints else theta

    def objective(self, setting: Setting) -> Objective:
        """Return the objective of one model."""
        penalty = self.penalty(setting.alpha, setting.l1_ratio)
        return Objective(self.rows, penalty, self.fit_intercept, self.columns)

    def pulls(self, theta: Floats) -> Floats:
        """Return the loss's slope in each weight, less what intercept or bound take."""
        loss = self._loss
        gradient = loss.on_centred_columns(loss(self.centred.forward(theta)).gradient)
        gradient *= loss.moving
        return loss.penalty.slope(theta, gradient)[:-1]

    def entry_strengths(self, theta: Floats) -> Floats:
        """Return for each column the L1 strength that would just hold it in place."""
        largest: Floats = np.abs(self.pulls(theta)).max(axis=1)
        if (factor := self.constraints.factor) is not None:
            np.divide(largest, factor[:-1, 0], out=largest, where=largest > 0)
        return largest

    @cached_property
    def _loss(self) -> Objective:
        return self.centred.problem.objective(UNPENALISED)

    def restricted(self, kept: Mask) -> Transform:
        """Return the problem with the weights of all other columns held at zero."""
        chosen = kept.nonzero()[0]
        rows, forward, backward, _ = keep_columns(self.rows, chosen)
        columns = Columns(*(values[chosen] for values in self.columns))
        narrow = Problem(
            rows, self.fit_intercept, self.constraints.mapped(forward), columns
        )
        return Transform(narrow, forward, backward, is_exact=False)

    def stability_bound(self, l2_alpha: float) -> float:
        """Estimate the rate below which every update lowers the cost."""
        l2 = float(self.penalty(l2_alpha, 0).l2.max())
        return stability_bound(self.rows, self.fit_intercept, l2)

    def viewed(self, dtype: type, origin: Floats | None = None) -> Transform:
        """Return the problem on `X - origin`, computed on in this precision."""
        if origin is None or not origin.any():
            rows = self.rows.viewed(dtype, self.rows.view.origin)
            return Transform(self._on(rows, self.columns))
        rows, columns = self.rows.viewed(dtype, origin), self.columns.minus(origin)
        there, back = partial(shift, origin), partial(shift, -origin)
        return Transform(self._on(rows, columns), there, back)

    @cached_property
    def centred(self) -> Transform:
        """Centre the far-off columns, and leave float32 if their sizes need that."""
        columns, dtype = self.columns, self.rows.dtype
        has_weight = columns.variance > 0
        if bounds := self.constraints.bounds:  # which may give a constant column one
            has_weight |= ((bounds[0] > 0) | (bounds[1] < 0))[:-1]
        far = columns.far(self.rows.epsilon) & has_weight
        if not far.any() and (dtype is np.float64 or columns.in_range(np.float32)):
            return Transform(self)
        # An origin that X's own type holds is subtracted without rounding.
        origin = (far * self.fit_intercept * columns.mean)[:, 0].astype(dtype)
        is_held = dtype is np.float32 and columns.minus(origin).in_range(np.float32)
        is_held = is_held and self.fit_intercept
        return self.viewed(dtype if is_held else np.float64, origin.astype(float))

    def rough(self, setting: Setting) -> Transform | None:
        """Return the problem in float32, where that is faster and nearly enough."""
        rows = self.rows
        if (
            rows.view.dtype is np.float32
            or rows.n_classes == 2
            or pass_time(rows, rows.n_outputs) < PART_TIME
        ):
            return None
        # By the penalty's bound, a gradient that is off by e hides at most e² / 2λ.
        squares = np.sum(self.columns.mean_square)
        l2 = self.penalty(setting.alpha, setting.l1_ratio).l2[:-1].min()
        return (
            self._single
            if squares * np.finfo(np.float32).eps ** 2 < 1e-6 * l2
            else None
        )

    @cached_property
    def _single(self) -> Transform:
        return self.viewed(np.float32)._replace(is_exact=False)

    @cached_property
    def resident(self) -> Transform:
        """Return the problem with its parameters on the device that holds its rows."""
        if not (found := self.rows.resident()):
            return Transform(self)
        return Transform(self._on(found[0], self.columns), found[1])

    @property
    def on_arrays(self) -> Transform:
        """Return the same problem without the kernels."""
        return Transform(self._on(self.rows.for_passes(0), self.columns))

    def reduced(
        self, start: Floats, n_models: int, n_passes: int, max_condition: float
    ) -> Transform | None:
        """Return a transform to fewer columns, if there is one that holds `start`."""
        if self.constraints:  # they hold for the columns as they are, so none may mix
            max_condition = 0
            if self.project(0 * start).any():
                return None
        if self._fold_of and max_condition not in self._reduced:
            whole, fold = self._fold_of  # no weight matters to it, so folds share it
            with whole._lock:
                shared = whole.reduced(0 * start, n_models, n_passes, max_condition)
                self._reduced[max_condition] = shared and shared._replace(
                    problem=shared.problem.only(fold)
                )
        if max_condition not in self._reduced:
            work = n_models * n_passes, n_models * start.shape[1]
            found = reduce_columns(self.rows, *work, max_condition)
            self._reduced[max_condition] = found and Transform(
                Problem(
                    found.rows,
                    self.fit_intercept,
                    self.constraints.mapped(found.project),
                ),
                *found[1:],
            )
        transform = self._reduced[max_condition]
        if transform and start[:-1].any():
            lost = start - transform.backward(transform.forward(start))
            if np.abs(lost).max() > 1e-11 * np.abs(start[:-1]).max():  # beyond rounding
                return None
        return transform

    def stored(self, theta: Floats, cost: float) -> Floats:
        """Return the parameters in the precision of X, unless that would lose them."""
        if self.rows.dtype is np.float64:
            return theta
        squares = self.columns.mean_square
        terms = np.sum(squares.max(axis=1) @ theta[:-1] ** 2 + theta[-1] ** 2)
        # Scores that are off by δ cost at most δ²/8, which may be a tenth of 1e-4.
        holds = terms * float(np.finfo(np.float32).eps) ** 2 / 8 <= 1e-5 * cost
        rounded = theta.astype(np.float32)
        if self.constraints.bounds:
            penalty = self.penalty(0, 0)
            is_near = penalty.at_bound(theta) | (penalty.project(rounded) != rounded)
            holds &= (rounded == theta)[is_near].all()
        return rounded if holds and np.isfinite(rounded).all() else theta
