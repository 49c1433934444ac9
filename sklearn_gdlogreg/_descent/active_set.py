"""Minimise a quadratic under L1 and bounds: the proximal step in a full metric.

A *face* holds each weight at a kink, or keeps it between two. On a face the L1 term is
linear, so its minimum is one linear solve away.
"""

from copy import copy
from typing import Self

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlogreg._data.linalg import cholesky_solve
from sklearn_gdlogreg._descent.factors import DAMPING, WEAK, Hessian, Root
from sklearn_gdlogreg._objective.penalty import Penalty, Piece
from sklearn_gdlogreg._types import Floats, Indices

TINY = np.finfo(float).tiny
MAX_FACES = 2  # the quadratic is only an estimate, so a new gradient soon helps more
SOLVES_PER_FACTOR = 4  # about as many holds cost what a new factor does
SMALL_FACE = 48  # up to here, a factorisation is quicker than the Python of one hold


class Face:
    """The inverse of the Hessian over the `free` entries, less those that it holds."""

    def __init__(self, hessian: Hessian, free: Indices, damping: Floats) -> None:
        self.free, chosen = free, None if len(free) == len(damping) else free
        self._factor, self.damping = hessian.factor(chosen, damping)
        self._hessian = hessian
        self._held: list[int] = []
        self._downdates: Floats = np.empty((0, len(free)))  # a row a held entry
        self._inverse: Floats | None = None  # its lower triangle, once many are held

    @property
    def has_held(self) -> bool:
        """Say whether a walk has left any of the free entries at a kink."""
        return bool(self._held)

    def solve(self, values: Floats) -> Floats:
        """Multiply values of the free entries by the inverse."""
        if not len(values):
            return values
        solution = cholesky_solve(self._factor, values)
        if self._held:
            solution -= (self._downdates @ values) @ self._downdates
            solution[self._held] = 0
        return solution

    def moves(self, wanted: Indices, damping: Floats) -> bool:
        """Say whether this is the face of just these entries."""
        if len(wanted) != len(self.free) - len(self._held):
            return False
        moving = np.delete(self.free, self._held) if self._held else self.free
        return bool((moving == wanted).all() and (self.damping == damping).all())

    def walk(self, x: Floats, move: Floats, piece: Piece) -> tuple[Floats, Self]:
        """Go to the minimum, `x + move`, but hold each weight that meets a kink there.

        Return where that ends, and the face that is left.
        """
        (low, high), end = piece, x + move
        if not len(closing := ((end < low) | (end > high)).nonzero()[0]):
            return end, self
        face, x, move = copy(self), x.copy(), move.copy()
        face._held, downdates = list(self._held), np.empty_like(self._factor, order="C")
        downdates[: len(self._held)] = self._downdates
        while len(closing):
            kinks = np.minimum(np.maximum(end, low), high).take(closing)
            times = (kinks - x.take(closing)) / move.take(closing)
            soonest = times.argmin()
            first, time = int(closing[soonest]), max(times[soonest], 0)
            x += time * move
            move *= 1 - time
            move -= move[first] * face._hold(first, downdates)
            x[first], move[first] = kinks[soonest], 0
            end = x + move
            closing = ((end < low) | (end > high)).nonzero()[0]
        return end, face

    def _hold(self, entry: int, downdates: Floats) -> Floats:
        """Fix one more entry, and return how the others move as it moves by 1."""
        n_held, whole = len(self._held), self._column(entry)
        column: Floats = whole - self._downdates[:, entry] @ self._downdates
        if n_held and not column[entry] > WEAK * whole[entry]:
            # Cancellation took the digits. Factor anew, with the held entries rigid.
            rigid = self.damping.copy()
            held = self.free[self._held]
            rigid[held] += (self._hessian.diagonal[held] + rigid[held]) / DAMPING**2
            self._factor, self._inverse = (
                self._hessian.factor(self.free, rigid)[0],
                None,
            )
            column, downdates[:n_held] = self._column(entry), 0
        column[self._held] = 0
        column[entry] = pivot = max(column[entry], TINY)
        downdates[n_held] = column / pivot**0.5
        self._held.append(entry)
        self._downdates = downdates[: n_held + 1]
        response: Floats = column / pivot
        return response

    def _column(self, entry: int) -> Floats:
        """Return one column of the inverse, before any downdate."""
        size = len(self._factor)
        if self._inverse is None and len(self._held) * 8 * SOLVES_PER_FACTOR >= size:
            self._inverse = lapack.dpotri(self._factor, lower=1)[0]
        if (inverse := self._inverse) is not None:
            return np.concatenate([inverse[entry, :entry], inverse[entry:, entry]])
        return cholesky_solve(self._factor, np.eye(1, size, entry)[0])


def minimise(
    hessian: Hessian,
    damping: Floats,
    kinks: Penalty,
    start: Floats,
    gradient: Floats,
    face: Face | None,
) -> tuple[Floats, Face]:
    """Lower `gᵀδ + δᵀ(H + damping)δ/2 + l1·|start + δ|`, and return `start + δ`.

    The face of an earlier call saves a factorisation, if it is still the right one.
    """
    x, slope = start.copy(), kinks.slope(start, gradient)
    is_exact = isinstance(hessian, Root)

    def reached(face: Face) -> Floats:
        return gradient + hessian.times(x - start) + face.damping * (x - start)

    at_kink = kinks.at_kink(x)
    for _ in range(MAX_FACES * (4 if is_exact else 1)):
        piece = kinks.piece(np.where(x, x, -slope))
        wanted = ~at_kink | (slope != 0)
        while True:
            if not (face and face.moves(wanted.nonzero()[0], damping)):
                face = Face(hessian, wanted.nonzero()[0], damping)
            free = face.free
            move = -face.solve(own := slope[free])
            turned_back = free[at_kink[free] & (own * move > 0)]
            if len(turned_back) <= SOLVES_PER_FACTOR * (len(free) > SMALL_FACE):
                break
            wanted[turned_back] = False
        x[free], face = face.walk(x[free], move, piece.take(free))
        while is_exact and face.has_held:
            # A flat direction may have made the move far larger than what is left of
            # it. So solve for that rounding, on the face that remains.
            free = np.flatnonzero(~kinks.at_kink(x))
            face = Face(hessian, free, damping)
            move = -face.solve(kinks.slope(x, reached(face))[free])
            x[free], face = face.walk(x[free], move, kinks.piece(x).take(free))
        if not np.count_nonzero(at_kink := kinks.at_kink(x)):
            break
        slope = kinks.slope(x, reached(face))
        if not np.count_nonzero(slope[at_kink]):
            break
    assert face
    return x, face
