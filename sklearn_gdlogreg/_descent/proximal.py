"""Minimise a quadratic plus an L1 term, which is the proximal step in a full metric.

A *face* fixes the sign of each weight, or holds it at zero. On a face the L1 term is
linear, so its minimum is one linear solve away.
"""

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlogreg._objective.objective import steepest_slope
from sklearn_gdlogreg._types import Floats, Indices, Mask

MAX_FACES = 2  # the quadratic is only an estimate, so a new gradient soon helps more
ENTRIES_PER_SOLVE = 32  # inverting costs as much as one solve for this many entries
MAX_HELD = 4  # newcomers that turn back. For more, factoring anew beats holding each.
# L1 pulls on a weight however flat the loss is there. Its curvature is raised until
# that pull alone would move a score by at most this much.
MAX_SCORE_MOVE = 5.0


class Face:
    """The inverse of a positive definite matrix, with some entries held fixed."""

    def __init__(self, matrix: Floats) -> None:
        self._factor = cholesky(matrix)
        self._held: list[int] = []
        self._inverse: Floats | None = None  # its lower triangle, once many are held
        self._downdates = np.empty_like(matrix)  # a row for each entry that is held

    def solve(self, values: Floats) -> Floats:
        """Multiply values by the inverse."""
        solution: Floats = lapack.dpotrs(self._factor, values, lower=1)[0]
        if self._held:
            downdates = self._downdates[: len(self._held)]
            solution -= (downdates @ values) @ downdates
            solution[self._held] = 0
        return solution

    def hold(self, entry: int) -> Floats:
        """Fix one more entry, and return how the others move as it moves by 1."""
        downdates = self._downdates[: len(self._held)]
        column = self._column(entry) - downdates[:, entry] @ downdates
        column[self._held] = 0
        pivot = max(column[entry], 1e-300)
        self._downdates[len(self._held)] = column / pivot**0.5
        self._held.append(entry)
        response: Floats = column / pivot
        return response

    def _column(self, entry: int) -> Floats:
        size = len(self._factor)
        if self._inverse is None and len(self._held) * ENTRIES_PER_SOLVE >= size:
            self._inverse = lapack.dpotri(self._factor, lower=1)[0]
        if self._inverse is not None:
            return np.concatenate(
                [self._inverse[entry, :entry], self._inverse[entry:, entry]]
            )
        column: Floats = lapack.dpotrs(
            self._factor, np.eye(1, size, entry)[0], lower=1
        )[0]
        return column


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
    """Go to the minimum on a face. A weight that reaches zero stays there."""
    while len(closing := (signs * (end := x + move) < 0).nonzero()[0]):
        times = -x[closing] / move[closing]
        first, time = int(closing[times.argmin()]), times.min()
        x += time * move
        move *= 1 - time
        move -= move[first] * face.hold(first)
        x[first] = move[first] = signs[first] = 0
    return end


class Lasso:
    """Lowers `gᵀδ + δᵀHδ/2 + l1·|start + δ|`, for one H and one g after another."""

    face: Face
    free: Indices  # the entries of `face`

    def __init__(self, matrix: Floats, l1: Floats) -> None:
        self.matrix, self.l1 = matrix, l1
        self._diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
        self._estimated = self._diagonal.copy()
        self._is_intercept = l1 == 0
        self._factored: Mask | None = None  # what the last step left free

    def minimise(self, gradient: Floats, start: Floats, reach: Floats | None) -> Floats:
        """Return `start + δ`."""
        x, slope = start.copy(), steepest_slope(start, gradient, self.l1)
        if reach is not None:
            floor = np.maximum(self._estimated, np.abs(slope) * reach / MAX_SCORE_MOVE)
            if (floor != self._diagonal).any():
                self._diagonal[:], self._factored = floor, None
        for _ in range(MAX_FACES):
            is_zero = x == 0
            signs = np.sign(x - is_zero * slope)
            signs[self._is_intercept] = 0
            move = self._move(slope, signs, is_zero)
            x[self.free] = walk(self.face, x[self.free], move, signs[self.free])
            self._factored = (x != 0) | self._is_intercept
            reached = gradient + self.matrix @ (x - start)
            if not (np.abs(reached) > self.l1)[~self._factored].any():
                break
            slope = steepest_slope(x, reached, self.l1)
        return x

    def _move(self, slope: Floats, signs: Floats, is_zero: Mask) -> Floats:
        """Return the move to the minimum on the face of these signs."""
        wanted = (signs != 0) | self._is_intercept
        if self._factored is not None and (wanted == self._factored).all():
            return -self.face.solve(slope[self.free])
        while True:
            self.free = wanted.nonzero()[0]
            self.face = Face(
                self.matrix.take(self.free, axis=0).take(self.free, axis=1)
            )
            move = -self.face.solve(slope[self.free])
            turned_back = self.free[is_zero[self.free] & (signs[self.free] * move < 0)]
            if len(turned_back) <= MAX_HELD:
                return move
            wanted[turned_back] = False
