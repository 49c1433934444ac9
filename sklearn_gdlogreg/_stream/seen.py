"""What a model remembers of its rows, in arrays and builtins so that it can be stored.

==========================  ===========================================================
weight, mean, variance      of all rows so far
loss                        their mean loss
gradient, curvature         their quadratic, from "auto" chunks alone
factor                      the low-rank part of a curvature that is a diagonal
tally, class_sums           their labels and their moments, likewise
scatter, scatter_factor     their second moments, beyond the variances
guess                       what stands in for rows that came in order, for a while
offset                      what was subtracted from X for the quadratic and the scatter
==========================  ===========================================================
"""

from typing import Any

import numpy as np

from sklearn_gdlogreg._descent.transforms import Problem
from sklearn_gdlogreg._objective import quadratic
from sklearn_gdlogreg._objective.columns import Columns
from sklearn_gdlogreg._objective.hessian import Diagonal

Seen = dict[str, Any]

MAX_FULL_PARAMETERS = 1024  # up to here, a full curvature is kept: at most 8 MB


def summary_of(problem: Problem, loss: float) -> Seen:
    """Summarise the rows of a problem, so that a later chunk can join them."""
    mean, variance = problem.columns
    weight = problem.total_weight
    return {"weight": weight, "mean": mean, "variance": variance, "loss": float(loss)}


def moments_of(seen: Seen) -> Diagonal:
    """Return the columns' means and variances, as the curvature of least squares."""
    return Diagonal(np.ones(1), seen["mean"], seen["variance"])


def joined(seen: Seen, chunk: Columns, share: float) -> Columns:
    """Return the statistics of all rows, of which a chunk holds `share`."""
    _, mean, variance = quadratic.mix(
        1 - share, moments_of(seen), share, Diagonal(np.ones(1), *chunk)
    )
    variance[variance < (8 * np.finfo(float).eps * mean) ** 2] = 0
    return Columns(mean, variance)
