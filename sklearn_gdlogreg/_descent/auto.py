"""Preconditioned gradient descent, `θ := θ - η·P·gradient`, which finds P and η.

The literature calls it subsampled proximal Newton with L-BFGS corrections.
"""

from collections.abc import Callable

import numpy as np

from sklearn_gdlogreg._descent import certificate, line_search, schedule
from sklearn_gdlogreg._descent.certificate import DEFAULT_TOL, Verdict
from sklearn_gdlogreg._descent.solution import Log, Outcome
from sklearn_gdlogreg._descent.state import State
from sklearn_gdlogreg._descent.steps import Step, propose
from sklearn_gdlogreg._objective.objective import Objective, Point

Recorder = Callable[[Point], None]


def descend(
    objective: Objective,
    state: State,
    tol: float,
    log: Log,
    record: Recorder,
    enough: float = 0,
) -> tuple[State, Verdict]:
    """Update from a recorded point, until the certificate or the limits end it.

    It also ends, with no proof, once the decrement is below `enough` of the cost.
    """
    start = state
    step, verdict = _propose(objective, state, tol)
    while not (verdict.outcome or log.stop):
        # The steps just after a cut are short, however much is left.
        if step.decrement < enough * state.point.cost and state.caution < 1 / 2:
            return state, Verdict(Outcome.ASKED_TO_STOP)
        if not (updated := _update(objective, state, step, tol)):  # θ - η·step
            return state, _last_word(objective, state, max(tol, DEFAULT_TOL))
        step, verdict = _propose(objective, updated, tol)  # P·gradient
        if (
            verdict.outcome
            and state is start
            and _is_idle(objective, start.point, updated, tol)
        ):
            return start, verdict
        state = updated
        record(state.point)
    if verdict.outcome is Outcome.CONVERGED and objective.is_plain_likelihood:
        state = _polished(objective, state, step, tol, log, record)
    return state, verdict if verdict.outcome else Verdict(log.stop)


def _polished(
    objective: Objective,
    state: State,
    step: Step,
    tol: float,
    log: Log,
    record: Recorder,
) -> State:
    """Double the digits of a converged model, as people compare those of a likelihood.

    One Newton step does that. A sampled P takes a few, for as long as they gain fast.
    """
    share = (
        certificate.MARGIN * certificate.reachable(tol**2, objective.rows.epsilon) ** 2
    )
    most = next_most = np.inf
    while not log.stop and share * state.point.cost < step.decrement < most:
        if not (updated := _update(objective, state, step, tol)):
            break
        record((state := updated).point)
        step = propose(objective, state.point, state.P, state.pairs)
        most, next_most = next_most, state.decrement / 4  # one step may gain little
    return state


def _propose(objective: Objective, state: State, tol: float) -> tuple[Step, Verdict]:
    step = propose(objective, state.point, state.P, state.pairs, state.caution)
    return step, certificate.judge(objective, state.point, step, tol, state.lows[1])


def _update(objective: Objective, state: State, step: Step, tol: float) -> State | None:
    """Return the state after a step, or None if the descent can gain no more."""
    if state.is_stuck(step):
        return None
    point, expected = state.point, state.expected(step)
    eta = _first_eta(objective, state, step)

    # The pass that tries the step also brings the probe or the estimate that is due.
    theta = objective.penalty.moved(point.theta, eta * step.move)
    probe, choice = None, None
    is_ending = certificate.may_pass(objective, point, step, expected, tol)
    if is_ending and (anchor := state.near_anchor):
        probe = certificate.probe(objective, point, anchor.theta - theta, tol)
    elif is_ending or state.is_due(step):
        choice = state.next_choice(objective, expected)
    plan = choice.plan if choice and not choice.plan.is_working_set else None
    trial = objective(theta, plan, probe) if eta else point.bare
    eta, after = line_search.backtrack(objective, point, step, eta, trial)
    if not (eta or state.age or state.pairs):
        return None

    state = state.advanced(step, eta, after, is_ending)
    if not after.cost:  # so no curvature is left either
        return state
    if choice and after.estimate:
        return state.refreshed(objective, choice)
    was_misled = eta < 1 and state.P.matrices and state.age >= state.interval * eta
    is_due = choice or was_misled or not eta
    if is_due or schedule.is_outgrown(
        objective, after, state.P.estimate.plan, expected
    ):
        return state.refreshed(objective, state.next_choice(objective, expected))
    return state


def _first_eta(objective: Objective, state: State, step: Step) -> float:
    """Return the η to try first. It is 0 if P or its pairs have outlived their use."""
    eta = 1.0
    if not state.pairs:
        eta = line_search.stretch(objective, state.point, step, state.is_first)
    room = objective.penalty.room(state.point.theta, step.move)
    eta = min(max(eta, state.stride), room)
    is_stale = state.age and state.P.matrices
    if objective.has_minimum and not is_stale:
        return eta
    limit = line_search.largest_safe_eta(objective, state.point, step)
    if is_stale or state.pairs:
        return eta if limit >= 1 else 0
    # Only a complete P knows when large moves cancel, as on nearly equal columns.
    return min(eta, limit * (1000 if state.P.estimate.plan.is_complete else 1))


def _last_word(objective: Objective, state: State, tol: float) -> Verdict:
    """Judge a point that no step improves. A `tol` below the precision ends here."""
    if (verdict := _propose(objective, state, tol)[1]).outcome:
        return verdict
    state = state._replace(point=state.point.bare, caution=0)
    if state.age or not state.anchor:
        state = state.refreshed(objective, state.next_choice(objective, 0))
    step = propose(objective, state.point, state.P)
    return certificate.judge_last(objective, state.point, step, tol)


def _is_idle(objective: Objective, start: Point, updated: State, tol: float) -> bool:
    """Say whether an update only showed that its start had converged already."""
    before, after = (
        (theta == 0) | objective.penalty.at_bound(theta)
        for theta in (start.theta, updated.point.theta)
    )
    return np.array_equal(before, after) and updated.decrement <= tol**2 * start.cost
