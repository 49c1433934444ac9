"""P, the inverse of an estimate of the curvature: a diagonal, or full matrices.

Arrays here are (columns + 1, outputs). With L1, `proximal_point` also decides which
weights are free to move, and from then on P acts on those alone. `walk` then moves them
without changing a sign.
"""

import numpy as np

from sklearn_gdlogreg._descent import proximal
from sklearn_gdlogreg._objective.curvature import Diagonal, Plan
from sklearn_gdlogreg._objective.objective import Objective, soft_threshold
from sklearn_gdlogreg._types import Floats, Mask

# Of the diagonal, so that collinear columns can be factored. Under L1 a step runs along
# such columns until a weight reaches zero, and cutting it short costs as many digits.
DAMPING, L1_DAMPING = 1e-12, 1e-10
GRAM_ROUNDING = 4e-15  # and no less than this of its offset, which rounding needs
NO_CURVATURE = 1e-100  # stands in for 0, which cannot be inverted


class DiagonalPreconditioner:
    """Centres and rescales each live column, without touching X."""

    def __init__(
        self, curvature: Diagonal, objective: Objective, is_live: Mask
    ) -> None:
        self.total, self.centre, spread = curvature
        self.l1 = objective.l1.item()
        if not objective.fit_intercept:  # there is nothing to absorb a centre
            spread = spread + self.total * self.centre**2
            self.total, self.centre = np.full_like(self.total, np.inf), 0 * self.centre
        spread = spread + (objective.l2.item() or NO_CURVATURE)
        self.inverse = self._free_inverse = np.divide(
            is_live[:, None], spread, out=spread
        )

    def rescale(self, factor: float) -> None:
        """Multiply P by a factor."""
        self.inverse, self.total = self.inverse * factor, self.total / factor

    def centred(self, gradient: Floats) -> Floats:
        """Return the gradient of the weights as if the columns were centred."""
        centred: Floats = self.centre * -gradient[-1]
        centred += gradient[:-1]
        return centred

    def _intercept_step(self, weight_step: Floats, gradient: Floats) -> Floats:
        moved = np.einsum("jk,jk->k", self.centre, weight_step)
        step: Floats = gradient[-1] / self.total - moved
        return step

    def __call__(self, gradient: Floats) -> Floats:
        """Return `P·gradient`."""
        step = np.empty_like(gradient)
        np.multiply(self.centred(gradient), self._free_inverse, out=step[:-1])
        step[-1] = self._intercept_step(step[:-1], gradient)
        return step

    def proximal_point(self, theta: Floats, gradient: Floats) -> Floats:
        """Return the parameters that minimise the quadratic model plus the L1 term."""
        w: Floats = theta[:-1] - self.inverse * self.centred(gradient)
        w = soft_threshold(w, self.inverse * self.l1)
        self._free_inverse = self.inverse * (w != 0)
        return np.concatenate(
            [w, theta[-1:] - self._intercept_step(theta[:-1] - w, gradient)]
        )

    def walk(self, theta: Floats, move: Floats, signs: Floats) -> Floats:
        """Return `theta + move`, with any weight that would lose its sign left at 0."""
        end = theta + move
        overshoot = np.where(signs * end < 0, end, 0)
        overshoot[-1] = -np.einsum("jk,jk->k", self.centre, overshoot[:-1])
        return end - overshoot


class MatrixPreconditioner:
    """Also decorrelates the columns of a plan. Other columns do not move."""

    def __init__(
        self,
        plan: Plan,
        matrices: list[Floats],
        objective: Objective,
        varying: Floats,  # the share of each mean square that is not an offset
    ) -> None:
        n_columns, n_outputs = objective.rows.shape[1], len(plan.columns)
        self.plan = plan
        self.reach: Floats | None = None  # of each column, if L1 steps need a floor
        # Where the rows of each matrix are in the flattened parameters.
        self.entries = [
            np.concatenate([columns, [n_columns]]) * n_outputs + output
            for output, columns in enumerate(plan.columns)
        ]
        if plan.coupled:
            self.entries = [np.concatenate(self.entries)]
        is_weights = [entries < n_columns * n_outputs for entries in self.entries]
        least = max(objective.rows.epsilon, GRAM_ROUNDING)
        shares = np.maximum(
            (L1_DAMPING if objective.has_l1 else DAMPING) * varying, least
        )
        self.damping = np.zeros((n_columns + 1, n_outputs))  # added to the diagonal
        for matrix, entries, is_weight in zip(
            matrices, self.entries, is_weights, strict=True
        ):
            diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
            damping = shares[entries // n_outputs] * diagonal
            self.damping.put(entries, damping)
            diagonal += damping
            diagonal += np.where(
                is_weight, objective.l2.item() + NO_CURVATURE, NO_CURVATURE
            )
            if not objective.fit_intercept:  # cut off, with no gradient, it never moves
                matrix[~is_weight] = matrix[:, ~is_weight] = 0
                diagonal[~is_weight] = 1
        self._free = self.entries
        if not objective.has_l1:
            self._faces = [proximal.Face(matrix) for matrix in matrices]
            return
        self._lassos = [
            proximal.Lasso(matrix, objective.l1.item() * is_weight)
            for matrix, is_weight in zip(matrices, is_weights, strict=True)
        ]

    def __call__(self, gradient: Floats) -> Floats:
        """Return `P·gradient`."""
        step = np.zeros(gradient.shape)
        for free, face in zip(self._free, self._faces, strict=True):
            step.put(free, face.solve(gradient.take(free)))
        return step

    def proximal_point(self, theta: Floats, gradient: Floats) -> Floats:
        """Return the parameters that minimise the quadratic model plus the L1 term."""
        target = theta.copy()
        self._faces, self._free = [], []
        for entries, lasso in zip(self.entries, self._lassos, strict=True):
            columns = entries // theta.shape[1]
            reach = None if self.reach is None else np.append(self.reach, 0)[columns]
            target.put(
                entries,
                lasso.minimise(gradient.take(entries), theta.take(entries), reach),
            )
            self._faces.append(lasso.face)
            self._free.append(entries[lasso.free])
        return target

    def walk(self, theta: Floats, move: Floats, signs: Floats) -> Floats:
        """Return `theta + move`, with any weight that would lose its sign left at 0."""
        end = theta.copy()
        for free, face in zip(self._free, self._faces, strict=True):
            parts = theta.take(free), move.take(free), signs.take(free)
            end.put(free, proximal.walk(face, *parts))
        return end


Preconditioner = DiagonalPreconditioner | MatrixPreconditioner
