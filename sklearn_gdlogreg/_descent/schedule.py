"""Decide how much of the Hessian is worth estimating for P.

Matrices save passes but cost more than one. They are bought once the passes so far have
cost about as much, so that neither choice can lose by more than a constant factor. All
times are guessed from shapes, in rough nanoseconds on one core.
"""

from collections.abc import Iterator
from math import inf
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._data.rows import CALL_TIME, LocalRows, Rows, pass_time
from sklearn_gdlogreg._descent.pricing import (
    ENTRY_TIME,
    active_set_time,
    outweighs_rounding,
    priced,
)
from sklearn_gdlogreg._descent.steps import RADIUS
from sklearn_gdlogreg._objective.hessian import Plan
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._objective.unison import Unison
from sklearn_gdlogreg._objective.weighing import Capped
from sklearn_gdlogreg._types import Floats, Indices, Mask

MAX_ENTRIES = 2**23  # the matrices may hold this many numbers, or 1/16 of those in X
MIN_NEWCOMERS = 48  # zero weights that a working set takes in, or as many as it uses
PASSES_IN_ADVANCE = 12  # few fits take less, so this much may be spent at once
# Beyond this many, each class borders on so many others that it sees the columns much
# as they all do, and a matrix of its own gains ever less over a shared one.
MANY_CLASSES = 30

# A cheaper estimate is always made. So a small fit takes the same steps for a weight
# of 2 as for a repeated row.
ALWAYS_AFFORDABLE = 32 * CALL_TIME


class Choice(NamedTuple):
    """A plan and its price, in passes."""

    plan: Plan
    price: float


def has_room(rows: Rows, sizes: list[int], times: int = 1) -> bool:
    """Say whether matrices of these orders are small enough to hold."""
    return sum(n**2 for n in sizes) <= max(times * MAX_ENTRIES, rows.n_stored / 16)


def choose(
    objective: Objective, point: Point, n_passes: float, effort: float
) -> Choice:
    """Return the fullest plan that `n_passes` have earned. `effort` scales samples."""
    if fixed := objective.fixed_plan:  # a stream's, whose past does not change
        price = PASSES_IN_ADVANCE * (4 if fixed.has_factor else 1 / 2)
        return Choice(fixed, 1 if fixed.coupled else price)
    rows = objective.rows
    one_pass = pass_time(rows, rows.n_outputs) + CALL_TIME + rows.launch_time
    one_pass += 5 * ENTRY_TIME * point.theta.size
    one_update = one_pass
    if objective.penalty.has_kinks and rows.n_outputs > 1:
        one_update += active_set_time(objective, point.theta)
    budget = ALWAYS_AFFORDABLE + PASSES_IN_ADVANCE * one_pass + n_passes * one_update
    for plan, worth in _options(objective, point):
        sizes = plan.all_sizes(rows.shape[1])
        # A softmax under L1 can hardly be certified without a coupled matrix.
        is_vital = plan.is_working_set and len(sizes) < rows.n_outputs
        if not has_room(rows, sizes, 4 if is_vital else 1):
            continue
        plan, time = priced(objective, plan, sizes, point.cost, one_pass)
        if time <= worth * budget:
            price = 0 if time <= ALWAYS_AFFORDABLE else min(time, budget) / one_pass
            if n_passes == inf:
                plan = plan._replace(share=inf)
            elif plan.share < 1:
                # A larger sample is paid for at each estimate, and several will follow.
                afforded = max(1, budget / 4 / time) if plan.coupled else inf
                plan = plan._replace(share=min(effort, afforded) * plan.share)
            if (
                price
                and plan.columns
                and n_passes < inf
                and outweighs_rounding(objective, max(sizes))
            ):
                plan = plan._replace(is_single=True)
            if plan.rest == "shared" and rows.launch_time:
                price *= 2  # a GPU finds eigenvectors hardly faster than a CPU
            return Choice(
                plan,
                price / (worth if plan.has_factor else 1) + 2 * (plan.rest != "frozen"),
            )
    return Choice(_plan([], False, "diagonal"), 2)


def _plan(columns: list[Indices], coupled: bool, rest: Any, **more: Any) -> Plan:
    return Plan(columns, coupled, rest, 1.0, Capped(1 / RADIUS), **more)


def _options(objective: Objective, point: Point) -> Iterator[tuple[Plan, float]]:
    """Yield each plan, the fullest first, and how many budgets it is worth."""
    k, penalty = objective.rows.n_outputs, objective.penalty
    every = [objective.live] * k
    yield _plan(every, True, "frozen"), 1 / 4 if penalty.has_l1 and k == 1 else 1
    if penalty.has_kinks:
        free = (objective.moving & ~penalty.at_kink(point.theta))[:-1]
        sets = _working_sets(objective, point, free)
        if k > 1:
            yield _plan(sets, True, "frozen", is_working_set=True), 1
            yield _plan(every, False, "frozen"), 1 / 4
        unison = Unison.of(free) if k > 1 and objective.rows.is_sparse else None
        # Under pure L1 a diagonal is too slow to find the zeros.
        worth = 1 if penalty.has_l2 else inf
        yield _plan(sets, k == 1, "frozen", is_working_set=True, unison=unison), worth
    elif k > 1 and len(objective.live):
        yield _plan(every, False, "frozen"), min(1, MANY_CLASSES / k)
        yield _plan([], False, "shared"), 1
    if not (penalty.has_kinks or objective.rows.is_sparse):
        # It gains nothing unless a few directions dominate, so it is a last resort.
        yield _plan([], False, "diagonal", has_factor=True), 1 / 8
    if len(stiff := _stiff_columns(objective)):
        yield _plan([stiff] * k, True, "diagonal"), 1
    if _may_have_heavy_rows(objective):
        yield _plan([], False, "diagonal", has_heavy_rows=True), 1 / 4


def _may_have_heavy_rows(objective: Objective) -> bool:
    """Say whether a usual sparse row can have more curvature than the L2 term."""
    rows, penalty = objective.rows, objective.penalty
    is_able = isinstance(rows, LocalRows) and rows.is_sparse and not penalty.has_kinks
    if not (is_able and (l2 := penalty.l2[:-1]).all()):
        return False
    return bool(np.sum(objective.columns.variance / l2) > 4 * rows.shape[0])


def _pulls(objective: Objective, point: Point, share: float) -> Floats:
    """Return by how much each gradient exceeds a share of the L1 term, standardised."""
    penalty, gradient = objective.penalty, objective.on_centred_columns(point.gradient)
    excess: Floats = np.abs(gradient) - share * penalty.l1
    if penalty.bounds:
        slopes = np.abs(penalty.slope(point.theta, gradient))
        excess = np.where(penalty.at_bound(point.theta), slopes, excess)
    return excess[:-1] * objective.inverse_scale


def is_outgrown(
    objective: Objective, point: Point, plan: Plan, decrement: float
) -> bool:
    """Say whether the columns outside a working set have more to gain than it has."""
    if not plan.is_working_set:
        return False
    excess = np.maximum(_pulls(objective, point, 1.0), 0)
    for output, columns in enumerate(plan.columns):
        excess[columns, output] = 0
    return 4 * float(np.vdot(excess, excess)) > decrement  # a(1 - a) is at most 1/4


def _working_sets(objective: Objective, point: Point, is_used: Mask) -> list[Indices]:
    """List each output's free weights, and those at kinks that pull hardest."""
    # A twin of a used column pulls by just l1, and may tip over that at any time.
    excess = _pulls(objective, point, 0.99)
    is_waiting, sets = (excess > 0) & ~is_used, []
    for k, pull in enumerate(excess.T):
        used, waiting = is_used[:, k].nonzero()[0], is_waiting[:, k].nonzero()[0]
        n_new = max(MIN_NEWCOMERS, len(used))
        if len(waiting) > n_new:
            waiting = waiting[np.argpartition(-pull[waiting], n_new)[:n_new]]
        sets.append(np.sort(np.concatenate([used, waiting])))
    return sets


def _stiff_columns(objective: Objective) -> Indices:
    """List the few dense or large columns that stand among many rare ones."""
    live, rows = objective.live, objective.rows
    if not (rows.is_sparse and len(live)):
        return live[:0]
    variance = objective.columns.variance[live, 0]
    # Their matrix should cost about a pass.
    n_kept = min(int(16 * (rows.n_stored / rows.shape[0]) ** 0.5), len(live) - 1)
    cut = np.partition(variance, -n_kept - 1)[-n_kept - 1]
    # With fewer rows than columns, the diagonal is too rough to gain from a small lead.
    stiff: Indices = live[variance > cut * (100 if rows.shape[0] > len(live) else 1e6)]
    return stiff
