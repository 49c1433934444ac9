"""P, the inverse of an estimate of the curvature: a diagonal, or full matrices.

Arrays here are (columns + 1, outputs). With L1, `proximal_step` also decides which
weights are free to move, and from then on P acts on those alone.
"""

from typing import Protocol

import numpy as np

from sklearn_gdlogreg._descent import proximal
from sklearn_gdlogreg._objective.curvature import Diagonal, Plan
from sklearn_gdlogreg._objective.objective import soft_threshold
from sklearn_gdlogreg._types import Floats, Mask


class Preconditioner(Protocol):
    """Turns a gradient into a step, which is subtracted from the parameters."""

    def __call__(self, gradient: Floats) -> Floats:
        """Return `P·gradient`."""

    def proximal_step(self, theta: Floats, gradient: Floats, l1: float) -> Floats:
        """Return the step that minimises the quadratic model plus the L1 term."""


class DiagonalPreconditioner:
    """Centres and rescales each column, without touching X."""

    def __init__(self, curvature: Diagonal, l2: float, live: Mask, intercept: bool) -> None:
        self.total, self.centre, spread = curvature
        if not intercept:
            spread = spread + self.total * self.centre**2
            self.total, self.centre = np.full_like(self.total, np.inf), 0 * self.centre
        spread = spread + (l2 or 1e-100)
        self.inverse = self._free_inverse = np.divide(live[:, None], spread, out=spread)

    def centred(self, gradient: Floats) -> Floats:
        """Return the gradient of the weights as if the columns were centred."""
        centred = self.centre * -gradient[-1]
        centred += gradient[:-1]
        return centred

    def _with_intercept(self, step: Floats, gradient: Floats) -> Floats:
        shift = np.einsum("jk,jk->k", self.centre, step[:-1])
        step[-1] = gradient[-1] / self.total - shift
        return step

    def __call__(self, gradient: Floats) -> Floats:
        """Return `P·gradient`."""
        step = np.empty_like(gradient)
        np.multiply(self.centred(gradient), self._free_inverse, out=step[:-1])
        return self._with_intercept(step, gradient)

    def proximal_step(self, theta: Floats, gradient: Floats, l1: float) -> Floats:
        """Return the step that minimises the quadratic model plus the L1 term."""
        w = theta[:-1] - self.inverse * self.centred(gradient)
        w = soft_threshold(w, self.inverse * l1)
        self._free_inverse = self.inverse * (w != 0)
        step = np.empty_like(gradient)
        step[:-1] = theta[:-1] - w
        return self._with_intercept(step, gradient)


class MatrixPreconditioner:
    """Also decorrelates the columns of a plan. The other columns stay as they are."""

    def __init__(
        self,
        plan: Plan,
        matrices: list[Floats],
        l2: float,
        damping: float,
        n_columns: int,
        intercept: bool,
    ) -> None:
        n_outputs = len(plan.columns)
        # Where each matrix's rows are in the flattened parameters.
        self.entries = [
            np.concatenate([columns, [n_columns]]) * n_outputs + output
            for output, columns in enumerate(plan.columns)
        ]
        if plan.coupled:
            self.entries = [np.concatenate(self.entries)]
        self.is_weight = [entries < n_columns * n_outputs for entries in self.entries]
        self.matrices = matrices
        for matrix, is_weight in zip(matrices, self.is_weight, strict=True):
            diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
            diagonal += damping * diagonal + (l2 * is_weight + 1e-100)
            if not intercept:  # its gradient is zero, so uncoupled it never moves
                matrix[~is_weight] = matrix[:, ~is_weight] = 0
                diagonal[~is_weight] = 1
        self._faces: list[proximal.Face] = []

    def __call__(self, gradient: Floats) -> Floats:
        """Return `P·gradient`."""
        self._faces = self._faces or [proximal.Face(matrix) for matrix in self.matrices]
        step = np.zeros(gradient.shape)
        for entries, face in zip(self.entries, self._faces, strict=True):
            free = entries if face.free is None else entries[face.free]
            step.put(free, face.solve(gradient.take(free)))
        return step

    def proximal_step(self, theta: Floats, gradient: Floats, l1: float) -> Floats:
        """Return the step that minimises the quadratic model plus the L1 term."""
        step, self._faces = np.zeros(gradient.shape), []
        for entries, matrix, is_weight in zip(
            self.entries, self.matrices, self.is_weight, strict=True
        ):
            start = theta.take(entries)
            end, face = proximal.minimise(
                matrix, gradient.take(entries), start, l1 * is_weight
            )
            step.put(entries, start - end)
            self._faces.append(face)
        return step
