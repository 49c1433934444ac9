"""How to sum the matrices of a plan, and what that costs in rough nanoseconds."""

from math import inf

import numpy as np

from sklearn_gdlogreg._data.rows import CALL_TIME, MAX_PART_SCORES
from sklearn_gdlogreg._objective.heavy_rows import N_HEAVY
from sklearn_gdlogreg._objective.hessian import Plan
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._objective.sketch import rank_for
from sklearn_gdlogreg._types import Floats

ROWS_PER_PARAMETER = 8  # sampled: the error of a matrix is about 1/sqrt(this)
MIN_SAMPLED = 5000  # with fewer rows, the noise costs more passes than they save

PRODUCT_TIME = 0.015  # one multiply-add in a matrix product
ENTRY_TIME = 2.0  # gathering or sweeping one number
SWEEPS_PER_STEP = 4  # of a matrix or its factor, by an active set


def priced(
    objective: Objective, plan: Plan, sizes: list[int], cost: float, one_pass: float
) -> tuple[Plan, float]:
    """Choose a plan's sample and how to sum it, and guess the time of an estimate."""
    n_rows, n_classes = objective.rows.shape[0], objective.rows.n_classes
    calls = CALL_TIME * max(1, n_rows * n_classes / MAX_PART_SCORES)
    calls += objective.rows.launch_time * (1 if plan.coupled else 4)
    per_row = sum((PRODUCT_TIME * n + ENTRY_TIME) * n for n in sizes)
    fixed = sum((PRODUCT_TIME * n + ENTRY_TIME) * n**2 + calls for n in sizes)
    if plan.rest == "shared":
        return plan, per_row * (n_rows + 10 * sizes[0]) + fixed
    if plan.has_factor:  # two products with many directions, and as many factorisations
        n_weights = objective.rows.shape[1] * objective.rows.n_outputs
        rank = rank_for(n_weights)
        products = 4 * PRODUCT_TIME * rank * n_weights * (n_rows + 20 * rank)
        return plan, 2 * (products + one_pass)
    if plan.has_heavy_rows:  # any two of them have many columns in common
        per_pair = ENTRY_TIME * (10 + objective.rows.n_stored / n_rows / 4)
        return plan, objective.rows.n_outputs * N_HEAVY**2 * per_pair + 64 * CALL_TIME
    if (skipping := _time_without_zeros(objective, plan)) < per_row:
        plan, per_row = plan._replace(skips_zeros=True), skipping
    n_sampled: float = max(MIN_SAMPLED, ROWS_PER_PARAMETER * max(sizes))
    # Only about ten times the cost's share of the rows has any curvature.
    n_read = min(n_sampled, n_rows, 10 * cost * n_rows + 2 * max(sizes))
    time = per_row * n_read + fixed
    whole, drawing = per_row * n_rows + fixed, 2 * ENTRY_TIME * n_rows
    if n_sampled >= n_rows or whole <= (3 * (time + drawing) + one_pass) / 2:
        return plan, whole  # a sample would save too little
    # More rows save whole passes, so they are worth half of one, up to an error of 3%.
    n_useful = min(one_pass / 2 / per_row, n_rows / 16, 1000 * max(sizes))
    n_sampled = max(n_sampled, n_useful)
    return plan._replace(share=n_sampled / n_rows), time


def _time_without_zeros(objective: Objective, plan: Plan) -> float:
    """Guess what a kernel takes to add one sparse row to the matrices, if one can."""
    rows = objective.rows
    is_able = rows.is_sparse and rows.view.is_compiled and plan.columns
    if not is_able or len(plan.sizes) < len(plan.columns):
        return inf
    per_row = rows.n_stored / rows.shape[0]
    kept = (per_row * float(objective.entry_shares[c].sum()) for c in plan.columns)
    return sum(ENTRY_TIME * (per_row + n**2 / 3) for n in kept)


def active_set_time(objective: Objective, theta: Floats) -> float:
    """Guess what a proximal step takes, on a matrix of each output's free weights."""
    n_free = (objective.moving & ~objective.penalty.at_kink(theta)).sum(axis=0)
    return SWEEPS_PER_STEP * ENTRY_TIME * float(n_free @ n_free)


def outweighs_rounding(objective: Objective, size: int) -> bool:
    """Say whether the L2 term exceeds float32's rounding in a matrix of this order."""
    k, statistics = objective.rows.n_classes, objective.statistics
    diagonal = statistics.mean_square * (k - 1) / k**2
    # Errors of a few bits each, with random signs, have about this norm.
    noise = 4 * size**0.5 * np.finfo(np.float32).eps * diagonal
    is_outweighed = bool((noise < objective.penalty.l2[:-1]).all())
    return is_outweighed and statistics.in_range(np.float32)
