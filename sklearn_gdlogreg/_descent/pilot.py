"""Start a large fit from a rough fit on a sample, where the early steps cost little."""

from dataclasses import replace

from sklearn_gdlogreg._data.rows import PART_TIME, pass_time
from sklearn_gdlogreg._descent import auto
from sklearn_gdlogreg._descent.certificate import DEFAULT_TOL
from sklearn_gdlogreg._descent.solution import Limits, Log, Outcome
from sklearn_gdlogreg._descent.state import State
from sklearn_gdlogreg._objective.columns import reach
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._types import Floats

THINNING = 16  # so that all steps on the sample cost less than one pass


def rows_needed(n_parameters: int) -> int:
    """Count the rows that bring a sample's fit within `1 / THINNING²` of the cost."""
    return max(n_parameters * THINNING**2 // 2, 1)


def pilot(objective: Objective, start: Floats) -> tuple[Floats, float] | None:
    """Fit a sample, and return its parameters and how far off their cost may be.

    There is none if it would not save the passes that it costs.
    """
    rows = objective.rows
    n_most, k = rows.shape[0] // THINNING, rows.n_outputs
    if pass_time(rows, k) < PART_TIME / 2:
        return None
    n_parameters = int(objective.moving.sum()) * k
    n_least = rows_needed(n_parameters)
    sample = rows.sample(n_most) if n_most >= n_least else None
    if not sample or (n_sampled := sample.shape[0]) < n_least:
        return None
    # The sample's minimum lies about this far above the true one.
    noise = n_parameters / 2 / n_sampled
    # A rare column has too few rows here to earn a score of much more than 2.
    l2 = objective.penalty.l2.copy()
    l2[:-1] += (reach(sample) / 2) ** 2 / n_sampled
    penalty = replace(objective.penalty, l2=l2)
    objective = replace(objective, rows=sample, penalty=penalty)

    def is_near(n_iter: int, cost: float, _: object) -> bool:
        return n_iter > 0 and log.costs[-2] - cost < THINNING * noise

    log = Log(Limits(THINNING, None, [is_near]))
    state = State.start(objective, start, effort=1 / 4)
    log.note(state.point)
    state, verdict = auto.descend(objective, state, DEFAULT_TOL, log, log.note)
    # A sample that is nearly separable has flung its weights.
    is_sound = verdict.outcome in (Outcome.ASKED_TO_STOP, Outcome.CONVERGED)
    is_sound = is_sound and state.point.cost > THINNING * noise
    return (state.point.theta, noise) if is_sound else None
