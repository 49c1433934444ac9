"""Correct P by what the last steps showed of the true curvature."""

from collections import deque

import numpy as np
from scipy.linalg.blas import daxpy

from sklearn_gdlogreg._descent.preconditioners import Preconditioner
from sklearn_gdlogreg._types import Floats, Mask

MEMORY = 6  # more pairs save few passes, and each costs four sweeps of the weights


class Secants:
    """Pairs of a step s and the change y that it made in the gradient.

    The true inverse curvature has `P y = s`. Each pair makes a rank-two change to P so
    that this holds, as in limited-memory BFGS.
    """

    def __init__(self) -> None:
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=MEMORY)

    def add(self, s: Floats, y: Floats) -> None:
        """Remember a pair, unless rounding has swamped its curvature."""
        if (curvature := float(np.vdot(s, y))) > 0:
            self.pairs.append((s.ravel(), y.ravel(), curvature))

    def restricted(self, free: Mask) -> "Secants":
        """Return the pairs as the free weights alone saw them."""
        secants = Secants()
        for s, y, _ in self.pairs:
            secants.add(s * free.ravel(), y * free.ravel())
        return secants

    def step_size(self, P: Preconditioner, shape: tuple[int, ...]) -> float:
        """Return the factor of Barzilai and Borwein, which fits P to the last pair."""
        if not self.pairs:
            return 1.0
        _, y, curvature = self.pairs[-1]
        predicted = float(np.vdot(y, P(y.reshape(shape))))
        return curvature / predicted if predicted > 0 else 1.0

    def apply(self, P: Preconditioner, gradient: Floats) -> Floats:
        """Multiply the gradient by the corrected P."""
        if not self.pairs:
            return P(gradient)
        rest, amounts = gradient.flatten(), []
        for s, y, curvature in reversed(self.pairs):
            amounts.append(np.dot(s, rest) / curvature)
            rest = daxpy(y, rest, a=-amounts[-1])
        step = P(rest.reshape(gradient.shape)).ravel()
        step *= self.step_size(P, gradient.shape)
        for s, y, curvature in self.pairs:
            step = daxpy(s, step, a=amounts.pop() - np.dot(y, step) / curvature)
        return step.reshape(gradient.shape)
