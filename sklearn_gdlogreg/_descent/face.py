"""A *face* holds each weight at a kink, or keeps it between two.

On a face the L1 term is linear, so its minimum is one linear solve away.
"""

from copy import copy

import numpy as np
from scipy.linalg import lapack

from sklearn_gdlogreg._data.linalg import cholesky_solve
from sklearn_gdlogreg._descent.factors import WEAK, Gram, Hessian
from sklearn_gdlogreg._objective.penalty import Piece
from sklearn_gdlogreg._types import Floats, Indices, Mask

TINY = np.finfo(float).tiny
N_FORESEEN = 16  # holds whose solves share a sweep of the factor
LARGE_FACE = 96  # from here on, to keep part of a factor repays the Python around it


class Face:
    """The inverse of the Hessian over the `free` entries, less those that it holds.

    `free` is in the order of the factor, and None stands for all entries.
    """

    def __init__(
        self,
        hessian: Hessian,
        free: Indices | None,
        damping: Floats,
        factor: Floats | None = None,
    ) -> None:
        if factor is None:
            factor, damping = hessian.factor(free, damping)
        self._hessian, self._factor, self.damping = hessian, factor, damping
        self._is_whole = free is None
        self._free = np.arange(len(factor)) if free is None else free
        self._held: list[int] = []
        self._room: Floats = np.empty((0, len(damping)))  # a row for each held entry
        self._columns: dict[int, Floats] = {}  # of the inverse, before any downdate

    @property
    def _downdates(self) -> Floats:
        return self._room[: len(self._held)]

    @property
    def has_held(self) -> bool:
        """Say whether a walk has left any of the free entries at a kink."""
        return bool(self._held)

    @property
    def moving(self) -> Mask:
        """Mark the free entries that are not held."""
        marks = np.zeros(len(self.damping), bool)
        marks[self._free] = True
        if self._held:
            marks[self._held] = False
        return marks

    def solve(self, values: Floats) -> Floats:
        """Multiply by the inverse. The entries that do not move get 0."""
        if not len(free := self._free):
            return np.zeros(len(values))
        if self._is_whole and not self._held:  # which may stay on a device
            return cholesky_solve(self._factor, values)
        solution = np.zeros(len(values))
        solution[free] = cholesky_solve(self._factor, values[free])
        if self._held:
            downdates = self._downdates
            solution -= (downdates @ values) @ downdates
            solution[self._held] = 0
        return solution

    def towards(self, wanted: Mask, order: Indices) -> "Face":
        """Return the face of the `wanted` entries, which `order` lists.

        Those that lead this factor keep their places, if they are most of them.
        """
        hessian, old, factor = self._hessian, self._free, None
        if isinstance(hessian, Gram) and len(order) > LARGE_FACE:
            n_kept = int(np.append(wanted[old], False).argmin())
            rest = wanted.copy()
            rest[old[:n_kept]] = False
            tail = order[rest[order]]
            if n_kept > len(tail):
                factor = hessian.refactor(self._factor, old, n_kept, tail, self.damping)
                order = np.concatenate([old[:n_kept], tail])
        return Face(hessian, order, self.damping, factor)

    def walk(self, x: Floats, move: Floats, piece: Piece) -> tuple[Floats, "Face"]:
        """Go to the minimum, `x + move`, but hold each weight that meets a kink there.

        Return where that ends, and the face that is left.
        """
        (low, high), end = piece, x + move
        if not len(closing := ((end < low) | (end > high)).nonzero()[0]):
            return end, self
        face, x, move = self._with_room(), x.copy(), move.copy()
        while len(closing):
            kinks = np.minimum(np.maximum(end, low), high).take(closing)
            times = (kinks - x.take(closing)) / move.take(closing)
            soonest = times.argmin()
            first, time = int(closing[soonest]), max(times[soonest], 0)
            if first not in face._columns:
                upcoming = closing[times.argsort()[:N_FORESEEN]].tolist()
                face._solve_for([first, *upcoming])
            if (response := face._hold(first)) is None:
                moving, order = face.moving, face._free
                face = face.towards(moving, order[moving[order]])._with_room()
                continue  # the first hold on a new factor never fails
            x += time * move
            move *= 1 - time
            move -= move[first] * response
            x[first], move[first] = kinks[soonest], 0
            end = x + move
            closing = ((end < low) | (end > high)).nonzero()[0]
        return end, face

    def _with_room(self) -> "Face":
        """Return a copy that can hold all its entries."""
        face = copy(self)
        face._held = list(self._held)
        face._room = np.empty((len(self._factor), len(self.damping)))
        face._room[: len(self._held)] = self._downdates
        return face

    def _hold(self, entry: int) -> Floats | None:
        """Fix one more entry, and return how the others move as it moves by 1.

        Where cancellation takes the digits of that, it needs a new factor instead.
        """
        whole, downdates = self._columns[entry], self._downdates
        n_held = len(downdates)
        column: Floats = whole - downdates[:, entry] @ downdates
        if n_held and not column[entry] > WEAK * whole[entry]:
            return None
        column[self._held] = 0
        column[entry] = pivot = max(column[entry], TINY)
        self._room[n_held] = column / pivot**0.5
        self._held.append(entry)
        response: Floats = column / pivot
        return response

    def _solve_for(self, entries: list[int]) -> None:
        """Find columns of the inverse. Many at once take little longer than one."""
        new = sorted(set(entries) - self._columns.keys())
        units = (self._free == np.array(new)[:, None]).astype(float)
        columns = np.zeros((len(new), len(self.damping)))
        columns[:, self._free] = lapack.dpotrs(self._factor, units.T, lower=1)[0].T
        self._columns.update(zip(new, columns, strict=True))
