"""Learn from one chunk at a time.

Under "auto", the rows seen so far stand in the objective as a quadratic: their loss,
gradient and curvature where the last chunk left the parameters.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._data.rows import Sums
from sklearn_gdlogreg._descent import auto, certificate
from sklearn_gdlogreg._descent.schedule import Choice
from sklearn_gdlogreg._descent.solution import Limits, Log, Solution
from sklearn_gdlogreg._descent.solve import solve
from sklearn_gdlogreg._descent.stages import record_point
from sklearn_gdlogreg._descent.state import State
from sklearn_gdlogreg._descent.steps import RADIUS, without_shared
from sklearn_gdlogreg._descent.transforms import Problem, Setting
from sklearn_gdlogreg._objective import quadratic
from sklearn_gdlogreg._objective.columns import Columns
from sklearn_gdlogreg._objective.evaluate import Probe
from sklearn_gdlogreg._objective.hessian import Diagonal, Estimate, Plan
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._objective.penalty import Penalty
from sklearn_gdlogreg._objective.quadratic import Curvature
from sklearn_gdlogreg._objective.weighing import Capped
from sklearn_gdlogreg._types import Floats

# What a model remembers, in arrays and builtins so that it can be stored:
#   weight, mean, variance      of all rows so far
#   loss                        their mean loss
#   offset, gradient, curvature their quadratic, on X - offset; only from "auto" chunks
Seen = dict[str, Any]

MAX_FULL_PARAMETERS = 1024  # up to here, a full curvature is kept: at most 8 MB
N_SAMPLED = 20_000  # rows of a larger chunk add little to its curvature


def remember(problem: Problem, loss: float) -> Seen:
    """Summarise the rows of a problem, so that a later chunk can join them."""
    weights, (mean, variance) = problem.rows.weights, problem.columns
    weight = weights.totals.item() * weights.unit
    return {"weight": weight, "mean": mean, "variance": variance, "loss": float(loss)}


def learn(
    problem: Problem, seen: Seen | None, setting: Setting, start: Floats, limits: Limits
) -> tuple[Solution, Seen]:
    """Fit one chunk, and also return what is remembered of all chunks."""
    chunk = remember(problem, 0.0)
    seen = seen or {**chunk, "weight": 0.0}
    weight = seen["weight"] + chunk["weight"]
    share = chunk["weight"] / weight
    moments = (Diagonal(np.ones(1), s["mean"], s["variance"]) for s in (seen, chunk))
    _, mean, variance = quadratic.mix(1 - share, next(moments), share, next(moments))
    variance[variance < (8 * np.finfo(float).eps * mean) ** 2] = 0
    # The problem divides alpha by the chunk's weight, and all the weight is wanted.
    setting = setting._replace(alpha=setting.alpha * share)
    if setting.learning_rate == "auto":
        columns = Columns(mean, variance)
        solution, summary = _learn_auto(
            problem, seen, columns, share, setting, start, limits
        )
    else:
        solution = solve(problem, setting, start, limits)
        summary = {"loss": float(solution.costs[-1])}
    return solution, {"weight": weight, "mean": mean, "variance": variance, **summary}


class Past(NamedTuple):
    """The earlier rows' share of the mean loss, as a quadratic about `anchor`."""

    anchor: Floats
    loss: float
    gradient: Floats
    curvature: Curvature


@dataclass(frozen=True)
class StreamObjective(Objective):
    """The objective of all rows so far, of which the chunk holds `share`."""

    everything: Columns
    share: float
    past: Past

    @cached_property
    def columns(self) -> Columns:
        """Return the statistics of all rows so far."""
        return self.everything

    @property
    def total_weight(self) -> Floats:
        """Return the weight of all rows so far."""
        return self.rows.weights.totals / self.share

    @property
    def convexity(self) -> Floats:
        """Return the curvature of the penalty, and of a diagonal past."""
        if not isinstance(curvature := self.past.curvature, Diagonal):
            return self.penalty.l2
        spread: Floats = np.pad(curvature.spread, [(0, 1), (0, 0)])
        return self.penalty.l2 + spread

    @property
    def has_minimum(self) -> bool:
        """Say yes, as the past holds every weight."""
        return True

    @cached_property
    def fixed_plan(self) -> Plan:
        """Return the plan for the form in which the curvature is kept."""
        (n_rows, n_columns), k = self.rows.shape, self.rows.n_outputs
        weigh = Capped(1 / RADIUS)
        if (n_columns + 1) * k > MAX_FULL_PARAMETERS:
            return Plan([], False, "diagonal", 1.0, weigh)
        return Plan(
            [np.arange(n_columns)] * k, True, "frozen", N_SAMPLED / n_rows, weigh
        )

    def __call__(
        self, theta: Floats, plan: Plan | None = None, probe: Probe | None = None
    ) -> Point:
        """Make one pass over the chunk, and add the past."""
        point, (anchor, loss, gradient, curvature) = (
            super().__call__(theta, plan, probe),
            self.past,
        )
        change = without_shared(
            quadratic.times(curvature, without_shared(theta - anchor))
        )
        cost = point.cost + loss + float(np.vdot(gradient + change / 2, theta - anchor))
        gradient = point.gradient + gradient + change
        gradient[-1] *= self.fit_intercept
        return point._replace(cost=cost, gradient=gradient)

    def _finish(self, plan: Plan, sums: Sums) -> Estimate:
        _, matrices, diagonal = super()._finish(plan, sums)
        both = quadratic.mix(1, diagonal or matrices[0], 1, self.past.curvature)
        if isinstance(both, Diagonal):
            return Estimate(plan, [], both)
        return Estimate(plan, [both], None)


def _learn_auto(
    problem: Problem,
    seen: Seen,
    columns: Columns,
    share: float,
    setting: Setting,
    start: Floats,
    limits: Limits,
) -> tuple[Solution, Seen]:
    columns = columns.about(problem.fit_intercept)
    origin = np.where(columns.far(problem.rows.epsilon), columns.mean, 0)[:, 0]
    dtype = np.float64 if origin.any() else problem.rows.dtype
    chunk, forward, backward, _ = problem.viewed(dtype, origin)
    columns, alone = columns.minus(origin), chunk.objective(setting)
    start, smooth = forward(problem.project(start)).copy(), alone.penalty.smooth
    start[smooth] = without_shared(start[smooth])
    past = _recall(seen, start, origin, columns, 1 - share, alone.penalty)

    # Each chunk is held back as by one more row. A few rows are always separable, and
    # without this they would fling the weights, and then claim to have no curvature.
    one_row = _typical_curvature(columns, 1 / 4, start.shape[1])
    held = quadratic.mix(1, past.curvature, share / chunk.rows.shape[0], one_row)
    parts = (
        chunk.rows,
        alone.penalty,
        chunk.fit_intercept,
        chunk.columns,
        columns,
        share,
    )
    objective, log = StreamObjective(*parts, past._replace(curvature=held)), Log(limits)

    record = partial(record_point, log, problem, backward)
    record(point := objective(start, objective.fixed_plan))
    tol = certificate.reachable(limits.tol or 0, chunk.rows.epsilon)
    state = State.estimated_at(objective, point, Choice(objective.fixed_plan, 1))
    (point, *_), (outcome, _) = auto.descend(objective, state, tol, log, record)
    assert outcome

    plain = replace(objective, penalty=chunk.penalty(0, 0), past=past)
    _, loss, gradient, estimate, *_ = plain(point.theta, objective.fixed_plan)
    assert estimate
    curvature = list(estimate.diagonal) if estimate.diagonal else estimate.matrices[0]
    summary = {
        "loss": loss,
        "offset": origin,
        "gradient": gradient,
        "curvature": curvature,
    }
    theta = problem.stored(backward(point.theta), point.cost)
    return Solution(theta, np.array(log.costs), outcome), summary


def _typical_curvature(columns: Columns, slope: float, n_outputs: int) -> Diagonal:
    """Return the curvature that these columns would have if all rows had one slope."""
    total = np.full(n_outputs, slope / n_outputs)
    return Diagonal(total, np.tile(columns.mean, n_outputs), columns.variance * total)


def _recall(
    seen: Seen,
    anchor: Floats,
    origin: Floats,
    columns: Columns,
    share: float,
    penalty: Penalty,
) -> Past:
    """Return the earlier rows' share of the loss, on `X - origin`."""
    if "curvature" not in seen:
        # They were fitted whole. At their minimum, they balanced the penalty's pull.
        gradient = -(penalty.l2 * anchor + penalty.l1 * np.sign(anchor)) * (share > 0)
        typical = _typical_curvature(
            columns, share * min(seen["loss"], 0.25), anchor.shape[1]
        )
        return Past(anchor, share * seen["loss"], without_shared(gradient), typical)
    moved, stored = origin - seen["offset"], seen["curvature"]
    gradient = share * seen["gradient"]
    gradient[:-1] -= moved[:, None] * gradient[-1]
    stored = quadratic.shifted(
        Diagonal(*stored) if isinstance(stored, list) else stored, moved
    )
    return Past(anchor, share * seen["loss"], gradient, quadratic.scaled(share, stored))
