"""Learn from one chunk: one textbook update, or under "auto" a fit beside the past."""

from dataclasses import replace
from functools import partial

import numpy as np

from sklearn_gdlogreg._descent import auto, certificate, schedule
from sklearn_gdlogreg._descent.solution import Limits, Log, Outcome, Solution
from sklearn_gdlogreg._descent.solve import solve
from sklearn_gdlogreg._descent.stages import record_point
from sklearn_gdlogreg._descent.state import State
from sklearn_gdlogreg._descent.steps import without_shared
from sklearn_gdlogreg._descent.transforms import Problem, Setting
from sklearn_gdlogreg._objective import quadratic
from sklearn_gdlogreg._objective.columns import Columns
from sklearn_gdlogreg._objective.objective import Point
from sklearn_gdlogreg._stream import discriminant, guess, moments
from sklearn_gdlogreg._stream.order import Tally
from sklearn_gdlogreg._stream.past import Past, StreamObjective, typical_curvature
from sklearn_gdlogreg._stream.seen import MAX_FULL_PARAMETERS, Seen, joined, summary_of
from sklearn_gdlogreg._types import Floats


def learn(
    problem: Problem,
    seen: Seen | None,
    settings: tuple[Setting, Setting],
    start: Floats,
    limits: Limits,
    tally: Tally | None,
    is_sparse: bool = False,
) -> tuple[Solution, Seen]:
    """Fit one chunk, and also return what is remembered of all chunks.

    The `settings` are those that led to `start`, and those of this call. "auto" has a
    `tally`, with the chunk in it. A sparse stream keeps only diagonals.
    """
    seen = seen or {**summary_of(problem, 0), "weight": 0.0}
    weight = seen["weight"] + problem.total_weight
    share = problem.total_weight / weight
    now = {"weight": weight, **joined(seen, problem.columns, share)._asdict()}
    # The problem divides alpha by the chunk's weight, and all the weight is wanted.
    earlier, setting = (s._replace(alpha=s.alpha * share) for s in settings)
    if not tally:
        solution = solve(problem, setting, start, limits._replace(max_iter=1, tol=None))
        return solution, now | {"loss": float(solution.costs[-1])}

    columns = Columns(now["mean"], now["variance"]).about(problem.fit_intercept)
    origin = np.where(columns.far(problem.rows.epsilon), columns.mean, 0)[:, 0]
    dtype = np.float64 if origin.any() else problem.rows.dtype
    chunk, forward, backward, _ = problem.viewed(dtype, origin)
    columns, penalty = columns.minus(origin), chunk.objective(setting).penalty
    start = forward(start).copy()
    balanced = penalty if earlier == setting else chunk.objective(earlier).penalty
    past = Past.recalled(seen, start, origin, columns, 1 - share, balanced)
    is_full = start.size <= MAX_FULL_PARAMETERS and not is_sparse
    own = chunk.rows, penalty, chunk.fit_intercept, chunk.columns
    objective = StreamObjective(
        *own, columns, share, is_full, not (is_full or is_sparse), past
    )
    if "class_sums" not in seen:
        sums = moments.guessed_class_sums(seen, backward(start), chunk.rows)
        seen = seen | {"class_sums": sums}
        tally = tally.beside(sums[-1, : chunk.rows.n_classes])
    now["tally"] = tally.stored
    now |= moments.updated(chunk.rows, seen, now, origin, is_sparse)
    if tally.is_stale:
        past = discriminant.restarted(objective, now, origin)
        now |= {"guess": guess.noted(past, tally, share, origin)} if is_full else {}
    elif "guess" in seen and guess.is_outgrown(seen["guess"], tally):
        past = guess.removed(past, seen["guess"], tally, share, origin)
    elif "guess" in seen:
        now["guess"] = seen["guess"]
    objective = replace(objective, past=past)

    log = Log(limits)
    record = partial(record_point, log, problem, backward)
    point, outcome = _descend(
        _held_back(objective, tally.row_weight / weight), log, record, is_sparse
    )
    theta = problem.stored(backward(point.theta), point.cost)
    now |= {"offset": origin, **_quadratic(objective, point)}
    cost = now["loss"] + penalty.value(point.theta)  # without what held the chunk back
    return Solution(theta, np.array([*log.costs[:-1], cost]), outcome), now


def _held_back(objective: StreamObjective, share: float) -> StreamObjective:
    """Add the curvature of one more row, which has this share of all the weight.

    A few rows are always separable. Without it they would fling the weights, and then
    claim to have no curvature.
    """
    one_row = typical_curvature(objective.columns, 1 / 4, objective.rows.n_outputs)
    held = quadratic.mix(1, objective.past.curvature, share, one_row)
    return replace(objective, past=objective.past._replace(curvature=held))


def _descend(
    objective: StreamObjective, log: Log, record: auto.Recorder, is_sparse: bool
) -> tuple[Point, Outcome]:
    past, rows, penalty = objective.past, objective.rows, objective.penalty
    start = penalty.project(past.anchor).copy()
    start[-1] *= objective.fit_intercept
    if rows.n_outputs > 1:
        start[penalty.smooth] = without_shared(start[penalty.smooth])
    record(point := objective(start, objective.fixed_plan))
    tol = certificate.reachable(log.limits.tol or 0, rows.epsilon)
    state = State.estimated_at(
        objective, point, schedule.choose(objective, point, 0, 1)
    )
    # A diagonal is itself rougher than a fit to within 1% of the chunk's own cost.
    is_rough = is_sparse and log.limits.tol
    enough = certificate.MARGIN * tol * objective.share if is_rough else 0
    state, verdict = auto.descend(objective, state, tol, log, record, enough)
    assert verdict.outcome
    return state.point, verdict.outcome


def _quadratic(objective: StreamObjective, point: Point) -> Seen:
    """Summarise the loss of all rows at a point."""
    plain = objective.without_penalty()
    _, loss, gradient, estimate, *_ = plain(point.theta, objective.fixed_plan)
    assert estimate
    found: Seen = {"loss": loss, "gradient": gradient}
    if not (after := estimate.diagonal):
        return found | {"curvature": estimate.matrices[0]}
    if estimate.factor is not None:
        found["factor"] = estimate.factor
    return found | {"curvature": list(after)}
