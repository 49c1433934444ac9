"""Minimise a quadratic plus an L1 term, which is the proximal step in a full metric.

A *face* fixes the sign of each weight, or holds it at zero. On a face the L1 term is
linear, so its minimum is one linear solve away.
"""

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlogreg._objective.objective import steepest_slope
from sklearn_gdlogreg._types import Floats, Indices

MAX_FACES = 3  # the quadratic is only an estimate, so a new gradient soon helps more


class Face:
    """The inverse of a positive definite matrix, restricted to its free entries."""

    def __init__(self, matrix: Floats, free: Indices | None = None) -> None:
        self.free = free
        if free is not None:
            matrix = matrix.take(free, axis=0).take(free, axis=1)
        self._factor = cholesky(matrix)
        self._held: list[int] = []
        self._downdates = np.empty((0, len(matrix)))

    def solve(self, values: Floats) -> Floats:
        """Multiply values of the free entries by the inverse."""
        solution: Floats = lapack.dpotrs(self._factor, values, lower=1)[0]
        if self._held:
            solution -= (self._downdates @ values) @ self._downdates
            solution[self._held] = 0
        return solution

    def hold(self, entry: int) -> Floats:
        """Fix one more entry, and return how the others move as it moves by 1."""
        unit = np.zeros(len(self._factor))
        unit[entry] = 1
        column = self.solve(unit)
        pivot = max(column[entry], np.finfo(float).tiny)
        self._held.append(entry)
        self._downdates = np.concatenate([self._downdates, [column / pivot**0.5]])
        response: Floats = column / pivot
        return response


def cholesky(matrix: Floats) -> Floats:
    """Factor a matrix, raising its diagonal if rounding has left it indefinite."""
    factor, failed = lapack.dpotrf(matrix.T, lower=1, clean=0)
    for damping in (1e-9, 1e-6, 1e-3, 1.0, len(matrix)):
        if not failed:
            break
        damped = matrix + np.diag(damping * matrix.diagonal())
        factor, failed = lapack.dpotrf(damped, lower=1, clean=0)
    result: Floats = factor
    return result


def walk(face: Face, x: Floats, move: Floats, signs: Floats) -> Floats:
    """Go to the minimum on a face. A weight that reaches zero on the way stays there."""
    while len(closing := np.flatnonzero(signs * (x + move) < 0)):
        times = -x[closing] / move[closing]
        first, time = closing[times.argmin()], times.min()
        x += time * move
        move *= 1 - time
        move -= move[first] * face.hold(first)
        x[first] = move[first] = signs[first] = 0
    return x + move


def minimise(
    matrix: Floats, gradient: Floats, start: Floats, l1: Floats
) -> tuple[Floats, Face]:
    """Lower `gᵀδ + δᵀHδ/2 + l1·|start + δ|`. Return `start + δ` and its face."""
    x, slope = start.copy(), steepest_slope(start, gradient, l1)
    for _ in range(MAX_FACES):
        signs = np.where(x == 0, -np.sign(slope), np.sign(x)) * (l1 > 0)
        free = np.flatnonzero((signs != 0) | (l1 == 0))
        while True:
            face = Face(matrix, free)
            move = -face.solve(slope[free])
            turned_back = (x[free] == 0) & (signs[free] * move < 0)
            if turned_back.sum() <= 4:  # for more, factoring anew beats holding each
                break
            free = free[~turned_back]
        x[free] = walk(face, x[free], move, signs[free])
        slope = steepest_slope(x, gradient + matrix @ (x - start), l1)
        if not slope[x == 0].any():
            break
    return x, face
