"""Plans for the Hessian of the loss, each row's part in it, and its diagonal."""

from math import inf
from typing import Literal, NamedTuple

import numpy as np

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Rows, Sums, sum_blocks
from sklearn_gdlogreg._formulas import hessian_weight
from sklearn_gdlogreg._objective.heavy_rows import HeavyRows
from sklearn_gdlogreg._objective.loss import margins, residuals_at, scores_of
from sklearn_gdlogreg._objective.unison import Unison
from sklearn_gdlogreg._objective.weighing import Weighing
from sklearn_gdlogreg._types import Array, Floats, Indices, Mask


class Plan(NamedTuple):
    """Which parts of the Hessian to estimate."""

    columns: list[Indices]  # of each output's matrix, which ends with the intercept
    coupled: bool  # one matrix across the outputs, in place of one each
    # For the other columns: nothing, their diagonal, or one matrix for all outputs.
    rest: Literal["frozen", "diagonal", "shared"]
    share: float  # of the rows, that the matrices of `columns` sample
    weigh: Weighing
    is_working_set: bool = False  # so the columns follow from a gradient
    is_single: bool = False  # whether float32 has enough digits for those matrices
    skips_zeros: bool = False  # whether a kernel beats BLAS on them, as rows are sparse
    has_factor: bool = False  # whether the diagonal gets its strongest correlations
    has_heavy_rows: bool = False  # or the rows with the most curvature
    unison: Unison | None = None  # beside a matrix for each output, on sparse rows

    @property
    def is_complete(self) -> bool:
        """Say whether one matrix holds every entry that moves."""
        return self.coupled and self.rest == "frozen"

    @property
    def is_exact(self) -> bool:
        """Say whether it takes all rows, and keeps all their digits."""
        return self.share == inf

    @property
    def sizes(self) -> list[int]:
        """Return the order of each matrix of `columns`."""
        sizes = [len(chosen) + 1 for chosen in self.columns]
        return [sum(sizes)] if self.coupled else sizes

    def all_sizes(self, n_columns: int) -> list[int]:
        """Return those, or the order of a shared matrix."""
        return [n_columns] if self.rest == "shared" else self.sizes


def plan_for(entries: Mask, weigh: Weighing) -> Plan:
    """Ask for one matrix from all rows, over the intercept and the marked weights."""
    columns = [marks.nonzero()[0] for marks in entries[:-1].T]
    return Plan(columns, True, "frozen", inf, weigh, is_working_set=True)


class Diagonal(NamedTuple):
    """The curvature `total·(δb + centre·δw)² + Σ spread·δw²` of each output."""

    total: Floats  # (outputs,)
    centre: Floats  # (columns, outputs)
    spread: Floats  # the same, or if shared (columns, columns), for a total of 1


class Estimate(NamedTuple):
    """The parts of the mean loss's Hessian that a plan asked for."""

    plan: Plan
    matrices: list[Floats]
    diagonal: Diagonal | None
    factor: Floats | None = None  # U: off its diagonal, `diagonal` then has U Uᵀ
    heavy: HeavyRows | None = None  # which are such a U, once they are centred
    in_unison: Floats | None = None  # the curvatures of the plan's `unison`

    @classmethod
    def of(
        cls, plan: Plan, sums: Sums, total_weight: float, epsilon: float
    ) -> "Estimate":
        """Finish the sums of `moments` and of `matrices`."""
        means = [np.divide(values, total_weight, out=values) for values in sums]
        if plan.unison:
            return cls(plan, means[:-1], None, in_unison=means[-1])
        if plan.rest == "frozen":
            return cls(plan, means, None)
        total, first, second, *matrices = means
        total += np.finfo(float).tiny
        centre = first / total
        if plan.rest == "shared":
            spread = (second[:-1, :-1] - first @ centre.T) / total.sum()
        else:
            second *= 1 + 8 * epsilon  # so cancellation leaves at least its rounding
            spread = np.abs(second - first * centre, out=second)
        return cls(plan, matrices, Diagonal(total, centre, spread))


class Curvatures(NamedTuple):
    """Some rows' parts in the Hessian, as (outputs, rows)."""

    weights: Array  # of each output with itself, times the row's weight
    residuals: Array = None  # which couple the classes of a softmax

    @classmethod
    def of(cls, X: Matrix, block: Block, residuals: Array, plan: Plan) -> "Curvatures":
        """Weigh the residuals of a pass as a plan asks."""
        residuals = plan.weigh(X, block, residuals)
        weights = hessian_weight(residuals)
        if block.weights is not None:
            weights *= X.place(block.weights, weights.dtype)
        couples = (plan.coupled or plan.unison) and block.n_classes > 2
        return cls(weights, residuals if couples else None)


def probabilities(X: Matrix, block: Block, residuals: Array) -> Array:
    """Turn the residuals of a softmax into its probabilities, in place."""
    a = residuals[None, ...]
    X.put(a, block.label_entries, X.pick(a, block.label_entries) + 1)
    return a[0, ...]


def moments(X: Matrix, weights: Array, plan: Plan) -> Sums:
    """Return the sums behind the `Diagonal` of one block, but for a shared matrix."""
    sums = (X.backward(weights),) if plan.rest == "shared" else X.moments(weights)
    return tuple(map(X.widened, (X.row_sums(weights), *sums)))


def _along(X: Matrix, block: Block, theta: Floats, V: Floats, weigh: Weighing) -> Sums:
    xp = X.xp
    residuals = weigh(X, block, residuals_at(X, theta, block))
    moves = margins(X, scores_of(X, V), block)
    if block.n_classes == 2:
        weights = hessian_weight(residuals)
    else:  # the variance of the moves under the row's probabilities
        weights = probabilities(X, block, residuals)
        moves -= xp.sum(moves * weights, axis=1, keepdims=True)
    if block.weights is not None:
        weights *= X.place(block.weights)
    A = xp.reshape(moves * xp.sqrt(weights), (V.shape[1], -1))
    return (A @ A.T,)


def along(rows: Rows, theta: Floats, V: Floats, weigh: Weighing) -> Floats:
    """Return `VᵀHV` for directions (columns + 1, directions, outputs).

    It squares the moves of the scores, so it keeps the digits that H itself has lost.
    """
    (total,) = sum_blocks(rows, _along, V[0].size, theta, V, weigh)
    mean: Floats = total / rows.weights.totals[0]
    return mean
