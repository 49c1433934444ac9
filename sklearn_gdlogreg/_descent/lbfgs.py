"""Correct P by the last steps: limited-memory BFGS (Liu and Nocedal, 1989).

A step s changes the gradient by y, and the true inverse Hessian has `P y = s`. Each
remembered pair makes a change of rank two to P, so that this holds.
"""

from collections.abc import Callable
from math import inf

import numpy as np

from sklearn_gdlogreg._data.linalg import add_multiple, reciprocal
from sklearn_gdlogreg._types import Array, Floats, Indices

MEMORY = 6  # more pairs save few passes, and each costs four sweeps of the weights

# s, y and ρ = 1 / sᵀy, the oldest first:
Pairs = tuple[tuple[Floats, Floats, Array], ...]
Operator = Callable[[Floats], Floats]


def remember(pairs: Pairs, s: Floats, y: Floats) -> Pairs:
    """Add a pair, unless rounding has swamped its curvature."""
    rho = reciprocal(np.vdot(s, y), 0.0)
    # To ask a device would make it wait, and with ρ = 0 a pair changes nothing.
    is_void = isinstance(rho, float) and not 0 < rho < inf
    return pairs if is_void else (*pairs, (s.ravel(), y.ravel(), rho))[-MEMORY:]


def apply_within(pairs: Pairs, P: Operator, gradient: Floats, free: Indices) -> Floats:
    """Multiply by P as the pairs correct it, if only the `free` entries could move."""

    def spread(values: Floats) -> Floats:
        whole = np.zeros(gradient.shape)
        whole.put(free, values)
        return whole

    seen: Pairs = ()
    for s, y, _ in pairs:
        seen = remember(seen, s[free], y[free])
    return spread(apply(seen, lambda v: P(spread(v)).take(free), gradient.take(free)))


def scale(pairs: Pairs, P: Operator, shape: tuple[int, ...]) -> Array:
    """Return `sᵀy / yᵀPy`, which fits P to the last pair (Barzilai and Borwein)."""
    if not pairs:
        return 1.0
    _, y, rho = pairs[-1]
    return reciprocal(rho * np.vdot(y, P(y.reshape(shape))), 1.0)


def apply(pairs: Pairs, P: Operator, gradient: Floats) -> Floats:
    """Multiply the gradient by the corrected P, with the two-loop recursion."""
    if not pairs:
        return P(gradient)
    rest, amounts = gradient.flatten(), []
    for s, y, rho in reversed(pairs):
        amounts.append(rho * np.dot(s, rest))
        rest = add_multiple(rest, -amounts[-1], y)
    step = P(rest.reshape(gradient.shape)).ravel()
    step *= scale(pairs, P, gradient.shape)
    for s, y, rho in pairs:
        step = add_multiple(step, amounts.pop() - rho * np.dot(y, step), s)
    return step.reshape(gradient.shape)
