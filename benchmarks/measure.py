"""How every model is timed and judged."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp

Row = dict[str, Any]  # one line of a table; a bare float is a time in seconds

RESULTS = Path(__file__).parent / "results"
ACCURACY = 1e-6  # relative distance from the minimum that counts as reaching it
SETTLE_SECONDS = 0.15  # idle BLAS threads spin for a while and would slow the next call


def best_time(call: Callable[[], object], seconds: float = 0.6) -> float:
    """Return the shortest of as many calls as fit into `seconds`, at least one."""
    time.sleep(SETTLE_SECONDS)
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def objective(
    model: Any,
    X: Any,
    y: Any,
    alpha: float = 1.0,
    l1_ratio: float = 0.0,
    factor: Any = 1,
    offset: Any = None,
) -> float:
    """Compute scikit-learn's objective from a model's coefficients alone."""
    coef = np.atleast_2d(model.coef_).astype(float)
    scores = X @ coef.T + np.ravel(model.intercept_)
    if offset is not None:
        scores += offset.reshape(scores.shape)
    if len(coef) == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    loss = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    penalty = (factor * (l1_ratio * np.abs(coef) + (1 - l1_ratio) / 2 * coef**2)).sum()
    return float((loss.sum() + alpha * penalty) / len(y))
