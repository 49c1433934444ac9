"""P, the inverse of an estimate of the Hessian, as a sum of parts.

Each part moves its own entries of the parameters, which are (columns + 1, outputs).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from sklearn_gdlogreg._data.linalg import column_dots, eigenvectors, inverse_root
from sklearn_gdlogreg._descent import active_set
from sklearn_gdlogreg._descent.face import Face
from sklearn_gdlogreg._descent.factors import DAMPING, WEAK, Gram, Hessian, Root
from sklearn_gdlogreg._descent.woodbury import DenseFactor, Solver, SparseFactor
from sklearn_gdlogreg._objective import hessian
from sklearn_gdlogreg._objective.hessian import Estimate, Plan
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._objective.penalty import Penalty, Piece
from sklearn_gdlogreg._types import Array, Floats, Indices, Mask

HALF_DIGITS = 1e-8  # of float64
UNEVEN = 10  # outputs whose curvatures are closer gain too little from eigenvectors


class Part(Protocol):
    """Some entries of P. Each method puts its move into `out`."""

    def solve(self, gradient: Floats, out: Floats) -> None:
        """Add `P·gradient`, on the last step's face. The first part may overwrite."""

    def proximal(
        self, theta: Floats, gradient: Floats, floor: Floats, out: Floats
    ) -> Self:
        """Add the proximal step, and return its face. `floor` bounds the diagonal."""

    def walk(self, theta: Floats, move: Floats, piece: Piece, out: Floats) -> None:
        """Add what to take from `theta + move`, so that no weight leaves its piece."""


@dataclass(frozen=True)
class Centred:
    """Centres and rescales each column, without touching X."""

    centre: Floats
    inverse: Floats  # of each weight's curvature, or 0 if it does not move
    intercept_inverse: Floats
    penalty: Penalty
    basis: Floats | None = None  # in which the weights' curvature is diagonal
    l2_part: Array = 0.0  # of that diagonal
    free: Mask | None = None
    solver: Solver | None = None  # in place of `inverse`, given a factor beside it

    @classmethod
    def of(
        cls,
        objective: Objective,
        estimate: Estimate,
        moving: Mask,
        scale: float,
        ridge: float,
    ) -> "Centred":
        """Invert a diagonal, or a matrix that all outputs share."""
        assert estimate.diagonal
        total, centre, spread = estimate.diagonal
        shared, basis = estimate.plan.rest == "shared", None
        l2_part: Array = 0.0
        if not objective.fit_intercept:  # there is nothing to absorb a centre
            lost = (
                (total * centre) @ centre.T / total.sum()
                if shared
                else total * centre**2
            )
            spread, centre = spread + lost, 0 * centre
        extra = (objective.penalty.l2 + objective.flat + ridge * objective.units)[:-1]
        factor = None if objective.penalty.has_kinks else _factor(estimate, centre)
        if factor:
            spread = np.maximum(spread - factor.diagonal(), WEAK * spread)
        if shared:
            basis, inverse = _shared_inverse(objective, total, spread, extra[:, 0])
            l2_part = (objective.penalty.l2[:-1].T @ basis**2).T
        else:
            inverse = moving[:-1] / (scale * spread + extra)
        if _may_round(objective, estimate.plan):
            centre, inverse = centre.astype(np.float32), inverse.astype(np.float32)
            basis = None if basis is None else basis.astype(np.float32)
        return cls(
            centre,
            inverse,
            moving[-1] / total,
            objective.penalty,
            basis,
            l2_part,
            None,
            factor.solver(inverse) if factor else None,
        )

    def _add(self, dw: Floats, db: Floats | float, out: Floats) -> None:
        out[:-1] += dw
        out[-1] += db - column_dots(self.centre, dw)

    def solve(self, gradient: Floats, out: Floats) -> None:
        """Write `P·gradient`, as this part comes first and has an entry for all."""
        dw = np.multiply(self.centre, -gradient[-1], out=out[:-1])
        dw += gradient[:-1]
        if self.basis is not None:
            dw[...] = self.basis @ (self.inverse * (self.basis.T @ dw))
        elif self.solver:
            self.solver(dw)
        else:
            dw *= self.inverse if self.free is None else self.inverse * self.free
        out[-1] = gradient[-1] * self.intercept_inverse - column_dots(self.centre, dw)

    def proximal(
        self, theta: Floats, gradient: Floats, floor: Floats, out: Floats
    ) -> Self:
        """Add the proximal step, which is a soft threshold and a projection."""
        end, eta = theta.copy(), np.zeros(theta.shape)
        end[:-1] -= self.inverse * (gradient[:-1] - self.centre * gradient[-1])
        eta[:-1] = self.inverse
        end = self.penalty.prox(end, eta)
        self._add((theta - end)[:-1], gradient[-1] * self.intercept_inverse, out)
        return replace(self, free=~self.penalty.at_kink(end)[:-1])

    def walk(self, theta: Floats, move: Floats, piece: Piece, out: Floats) -> None:
        """Add the overshoot of the weights past their kinks."""
        end = theta + move
        self._add((end - end.clip(*piece))[:-1] * (self.inverse > 0), 0, out)

    def scaled(self, factor: float) -> Self:
        """Return P times a factor."""
        inverses = self.inverse * factor, self.intercept_inverse * factor
        return replace(self, inverse=inverses[0], intercept_inverse=inverses[1])


def _factor(estimate: Estimate, centre: Floats) -> DenseFactor | SparseFactor | None:
    if estimate.heavy:
        return SparseFactor(estimate.heavy, centre)
    return None if estimate.factor is None else DenseFactor(estimate.factor)


def _shared_inverse(
    objective: Objective, total: Floats, spread: Floats, extra: Floats
) -> tuple[Floats, Floats]:
    """Write each output's `(t·C + L)⁻¹` as `V·diag(inverse)·Vᵀ`, with one V for all.

    With `Vᵀ(t̄·C + L)V = I` and e the diagonal of `VᵀLV`, it is `1 / (e + (1 - e)·t/t̄)`.
    That is exact for `t = t̄`, and for any t once V is turned to make `VᵀLV` diagonal.
    """
    live, totals = objective.live, np.asarray(total)
    C = spread[np.ix_(live, live)] * totals.mean()
    L = extra[live] + C.diagonal() * objective.rows.epsilon**0.5
    V = inverse_root(C + np.diag(L))
    if totals.max() > UNEVEN * totals.min():
        V = V @ eigenvectors((V.T * L) @ V)
    basis = np.zeros((len(extra), len(live)), like=C)
    basis[live], e = V, np.clip(L @ V**2, DAMPING, 1)[:, None]
    return basis, 1 / (e + (1 - e) * (totals / totals.mean()))


def _may_round(objective: Objective, plan: Plan) -> bool:
    """Say whether steps may be in float32 as the pass is, which halves their sweeps."""
    rows, penalty = objective.rows, objective.penalty
    if rows.view.dtype is not np.float32 or rows.is_on_device or penalty.has_kinks:
        return False
    # The L2 term bounds P, and so keeps it in range.
    is_bounded = penalty.l2[:-1].min() > np.finfo(np.float32).tiny ** 0.5
    return bool(is_bounded and not (plan.columns or objective.fixed_plan))


class MatrixPart(NamedTuple):
    """Also decorrelates its entries, which index the flattened parameters."""

    entries: Indices
    hessian: Hessian
    kinks: Penalty | None  # of the entries, if the penalty has any
    face: Face | None

    @classmethod
    def of(
        cls, objective: Objective, entries: Indices, hessian: Hessian
    ) -> "MatrixPart":
        """Factor a Hessian. Among kinks that waits until the face is known."""
        if objective.penalty.has_kinks:
            kinks = objective.penalty.take(entries // objective.rows.n_outputs)
            return cls(entries, hessian, kinks, None)
        return cls(
            entries,
            hessian,
            None,
            Face(hessian, None, hessian.damping),
        )

    def solve(self, gradient: Floats, out: Floats) -> None:
        """Add `P·gradient`."""
        if self.face:
            values = gradient.take(self.entries)
            values = values if self.kinks else self.hessian.informative(values)
            out.ravel()[self.entries] += self.face.solve(values)

    def proximal(
        self, theta: Floats, gradient: Floats, floor: Floats, out: Floats
    ) -> Self:
        """Add the proximal step, which an active set finds."""
        entries, hessian, kinks, face = self
        assert kinks
        damping = hessian.damping
        if floor.size:
            damping = np.maximum(damping, floor.take(entries) - hessian.diagonal)
        x, slope = theta.take(entries), hessian.informative(gradient.take(entries))
        end, face = active_set.minimise(hessian, damping, kinks, x, slope, face)
        out.ravel()[entries] += x - end
        return self._replace(face=face)

    def walk(self, theta: Floats, move: Floats, piece: Piece, out: Floats) -> None:
        """Add the difference that holding weights at kinks makes, to others too."""
        assert self.face
        entries = self.entries
        x, step = theta.take(entries), move.take(entries) * self.face.moving
        out.ravel()[entries] += (
            x + step - self.face.walk(x, step, piece.take(entries))[0]
        )


@dataclass(frozen=True)
class Metric:
    """P."""

    estimate: Estimate
    matrices: list[MatrixPart]
    centred: list[Centred]  # one, or none if the other columns are frozen

    @classmethod
    def of(
        cls,
        objective: Objective,
        estimate: Estimate,
        ridge: float = 0,
        exact_at: Point | None = None,
    ) -> Self:
        """Invert an estimate, with `ridge` times each column's variance as damping.

        Given the point that it was made at, a coupled one gets all its digits.
        """
        plan, matrices, centred = estimate.plan, [], []
        for entries, gram in grams(objective, estimate):
            held: Hessian = gram
            if exact_at is not None and plan.coupled:
                held = root(
                    objective, exact_at.theta, plan, entries, gram, exact_at.cost
                )
            if ridge:
                units = objective.units.take(entries // objective.rows.n_outputs)
                held = held._replace(damping=held.damping + ridge * units)
            matrices.append(MatrixPart.of(objective, entries, held))
        if estimate.diagonal:
            moving = objective.moving.copy()
            if plan.columns:
                moving[plan.columns[0]] = moving[-1] = False
            # Only this share of the directions has any curvature but the penalty's.
            rank = min(1.0, objective.rows.shape[0] / max(len(objective.live), 1))
            scale = 1.0 if objective.fixed_plan else rank
            centred.append(Centred.of(objective, estimate, moving, scale, ridge))
        return cls(estimate, matrices, centred)

    def under(self, objective: Objective, before: Penalty) -> Self:
        """Return P for another penalty. A shared basis serves any multiple of it."""
        if (
            self.estimate.plan.rest != "shared"
            or not before.has_l2
            or not objective.penalty.has_l2
        ):
            return self.of(objective, self.estimate)
        (part,), factor = self.centred, objective.penalty.l2.max() / before.l2.max()
        l2_part = part.l2_part * factor
        inverse = 1 / (1 / part.inverse + l2_part - part.l2_part)
        if part.inverse.dtype == np.float32:
            inverse = inverse.astype(np.float32)
        return replace(self, centred=[replace(part, inverse=inverse, l2_part=l2_part)])

    @property
    def parts(self) -> list[Part]:
        """List the terms of the sum."""
        return [*self.centred, *self.matrices]

    def rounded(self, gradient: Floats) -> Floats:
        """Return a gradient with no more digits than P has."""
        is_single = self.centred and self.centred[0].inverse.dtype == np.float32
        return gradient.astype(np.float32) if is_single else gradient

    def __call__(self, gradient: Floats) -> Floats:
        """Return `P·gradient`."""
        new = np.empty if self.centred else np.zeros
        move = new(gradient.shape, dtype=gradient.dtype, like=gradient)
        for part in self.parts:
            part.solve(gradient, move)
        return move

    def proximal(
        self, theta: Floats, gradient: Floats, floor: Floats
    ) -> tuple[Floats, Self]:
        """Return the step to the minimum of model plus penalty, and P on its face."""
        move = np.zeros(gradient.shape)
        matrices = [
            part.proximal(theta, gradient, floor, move) for part in self.matrices
        ]
        centred = [part.proximal(theta, gradient, floor, move) for part in self.centred]
        return move, type(self)(self.estimate, matrices, centred)

    def excess(self, theta: Floats, move: Floats, piece: Piece) -> Floats:
        """Return what to take from `theta + move`, to hold weights at their kinks."""
        excess = np.zeros(theta.shape)
        for part in self.parts:
            part.walk(theta, move, piece, excess)
        return excess

    def curvature_along(self, move: Floats) -> float:
        """Return `moveᵀ·H·move` under the matrices."""
        owns = ((part.hessian, move.take(part.entries)) for part in self.matrices)
        return sum(float(own @ H.times(own)) for H, own in owns if own.any())


def grams(objective: Objective, estimate: Estimate) -> list[tuple[Indices, Gram]]:
    """Return each matrix of an estimate over the entries that move, and those."""
    plan, k = estimate.plan, objective.rows.n_outputs
    intercept = np.array(objective.rows.shape[1:])
    rows = [np.concatenate((columns, intercept)) for columns in plan.columns]
    groups = (
        rows if k == 1 else [chosen * k + output for output, chosen in enumerate(rows)]
    )
    if plan.coupled and k > 1:
        rows, groups = [np.concatenate(rows)], [np.concatenate(groups)]
    shares, found = _damping_shares(objective), []
    for chosen, entries, matrix in zip(rows, groups, estimate.matrices, strict=False):
        if not objective.fit_intercept or objective.fixed_plan:
            moves = objective.moving.take(chosen)
            chosen, entries, matrix = (
                chosen[moves],
                entries[moves],
                matrix[np.ix_(moves, moves)],
            )
        share = shares.take(chosen) if np.ndim(shares) else shares
        damping = share * matrix.diagonal() + objective.flat.take(chosen)
        found.append(
            (entries, Gram(matrix, objective.penalty.l2.take(chosen), damping))
        )
    return found


def _damping_shares(objective: Objective) -> Array:
    """Return the damping, as a share of the diagonal, for all columns or for each.

    It matches the gradient's rounding, so that this moves no weight far.
    """
    # A step may run along flat directions to a kink, and lose as many digits.
    least = 100 * DAMPING if objective.penalty.has_kinks else DAMPING
    share, origin = max(least, objective.rows.epsilon), objective.rows.view.origin
    if origin is None:
        return share
    # A column far from zero was rounded by more. Past half the digits the decrement
    # shows that, and the exact Hessian takes over.
    rounding = np.finfo(float).eps * np.abs(origin) * objective.inverse_scale[:, 0]
    return np.maximum(np.minimum(np.append(rounding, 0), HALF_DIGITS), share)


def root(
    objective: Objective,
    theta: Floats,
    plan: Plan,
    entries: Indices,
    gram: Gram,
    cost: float = 1.0,
) -> Root:
    """Refine a complete matrix of all rows, which takes one more pass."""
    rows, (n_rows, k) = objective.rows, theta.shape
    origin = (
        np.zeros(n_rows) if rows.view.origin is None else np.append(rows.view.origin, 0)
    )
    intercepts = np.zeros(theta.shape)
    intercepts.put(entries, gram.diagonal)
    totals = intercepts[-1] if objective.fit_intercept else np.full(k, 1 / 4)
    # Rounding has moved each stored value by up to half of its last bit. That of a few
    # far values must not drown what the other rows say.
    usual = (4 * objective.typical_size) ** 2 * totals
    squares = np.minimum(gram.diagonal, usual.take(entries))
    squares += (origin[:, None] ** 2 * totals).take(entries)
    noise = squares * (np.finfo(rows.dtype).eps / 2) ** 2

    def along(directions: Floats) -> Floats:
        V = np.zeros((n_rows * k, directions.shape[1]))
        V[entries] = directions
        return hessian.along(
            rows, theta, V.reshape(n_rows, k, -1).swapaxes(1, 2), plan.weigh
        )

    units = np.sqrt(objective.units).take(entries // k)
    span = (theta * objective.penalty.kinked_at_zero).take(entries) / np.sqrt(cost)
    return Root.of(gram, units, noise, along, span)
