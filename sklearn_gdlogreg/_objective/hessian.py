"""Sums for the Hessian of the loss: its diagonal, or matrices from a sample of rows."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise
from math import inf
from operator import iadd
from typing import Literal, NamedTuple

import numpy as np

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.compiled import CompiledSparse
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Rows, Sums, sum_blocks
from sklearn_gdlogreg._data.sampling import Standard
from sklearn_gdlogreg._formulas import hessian_weight
from sklearn_gdlogreg._objective.loss import margins, residuals_at, scores_of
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

    @classmethod
    def of(
        cls, plan: Plan, sums: Sums, total_weight: float, epsilon: float
    ) -> "Estimate":
        """Finish the sums of `moments` and of `matrices`."""
        means = [np.divide(values, total_weight, out=values) for values in sums]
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
        return cls(weights, residuals if plan.coupled and block.n_classes > 2 else None)


def _probabilities(X: Matrix, block: Block, residuals: Array) -> Array:
    a = residuals[None, ...]
    X.put(a, block.label_entries, X.pick(a, block.label_entries) + 1)
    return a[0, ...]


def moments(X: Matrix, block: Block, weights: Array, plan: Plan) -> Sums:
    """Return the sums behind the `Diagonal` of one block."""
    if plan.rest == "shared":
        first = X.backward(weights)
        second = X.gram(X.xp.sum(weights, axis=0), block.view.dtype)
    else:
        first, second = X.moments(weights)
    return tuple(map(X.fetch, (X.row_sums(weights), first, second)))


def _sample(
    part: Block, importance: Array, plan: Plan, standard: Standard | None
) -> tuple[Array, Array]:
    """Return the rows that a matrix is summed over, and the chance that each had."""
    X = part.stored
    if standard and plan.share < 1:
        return part.sampler(standard).pick(importance, plan.share)
    return X.place(X.row_numbers(), X.xp.int64), X.filled(1.0)


def matrices(
    part: Block, pieces: list[Curvatures], plan: Plan, standard: Standard | None
) -> Sums:
    """Return the sums behind the matrices of a plan, from a sample of a part's rows."""
    X, xp = part.stored, part.stored.xp
    weights = X.join([piece.weights for piece in pieces])
    dtype = np.float64 if plan.coupled else part.view.dtype  # digits for a certificate
    dtype = np.float32 if plan.is_single else dtype
    compiled = part.compiled if plan.skips_zeros else None
    if isinstance(compiled, CompiledSparse):
        return tuple(
            compiled.sampled_gram(*_sample(part, own, plan, standard), own, columns)
            for own, columns in zip(weights, plan.columns, strict=True)
        )

    n_entries = X.block_bytes // 8  # of a piece
    if plan.share >= 1 and len(plan.columns) == 1 and X.n_stored <= n_entries:
        return (part.take(None, plan.columns[0]).gram(weights[0, :], dtype),)

    def estimate(gram: Callable[..., Floats], importance: Array, size: int) -> Floats:
        """Sum `gram(rows, scales)` over a sample, in pieces that bound its memory."""
        step = max(size, n_entries // size)
        rows, scales, n_rows = None, X.filled(1.0), X.shape[0]
        if plan.share < 1:
            rows, chances = _sample(part, importance, plan, standard)
            scales, n_rows = 1 / X.place(chances, weights.dtype), rows.shape[0]
        spans = (slice(i, min(i + step, n_rows)) for i in range(0, n_rows or 1, step))
        grams = (gram(s if rows is None else rows[s], scales[s]) for s in spans)
        return reduce(iadd, grams)

    def of(values: Array, rows: Array | slice) -> Array:
        if isinstance(rows, slice):
            return values[..., rows]
        return xp.take(values, rows, axis=values.ndim - 1)

    def one_output(k: int, rows: Array | slice, scales: Array) -> Floats:
        return part.take(rows, plan.columns[k]).gram(
            of(weights[k, :], rows) * scales, dtype
        )

    if not plan.coupled or len(plan.columns) == 1:
        return tuple(
            estimate(partial(one_output, k), weights[k, :], size)
            for k, size in enumerate(plan.sizes)
        )

    a = _probabilities(X, part, X.join([piece.residuals for piece in pieces]))
    if part.weights is not None:
        a *= xp.sqrt(X.place(part.weights, a.dtype))
    used = plan.columns[0]
    places = [np.arange(len(used) + 1)] * len(plan.columns)
    if plan.is_working_set:  # each class has its own columns
        used = np.unique(np.concatenate(plan.columns))
        places = [np.append(used.searchsorted(own), len(used)) for own in plan.columns]
    spans = list(pairwise(accumulate(map(len, places), initial=0)))

    def all_outputs(rows: Array | slice, scales: Array) -> Floats:
        """Between two classes a row's weight is `-a_j·a_k`."""
        sample = part.take(rows, used)
        design = sample.design(sample.filled(1.0) * scales**0.5, dtype).T
        A = xp.take(design, X.place(np.concatenate(places), xp.int64), axis=0)
        own, others = (X.place(of(values, rows), A.dtype) for values in (weights, a))
        blocks = []
        for k, (start, end) in enumerate(spans):
            blocks.append(X.fetch((A[start:end, :] * own[k, :]) @ A[start:end, :].T))
            A[start:end, :] *= others[k, :]
        matrix = -X.fetch(A @ A.T)
        for block, (start, end) in zip(blocks, spans, strict=True):
            matrix[start:end, start:end] = block
        return matrix

    # Each class counts alike in the sample, however rare it is.
    totals = X.row_sums(weights)[:, None] + float(np.finfo(np.float32).tiny)
    return (estimate(all_outputs, xp.sum(weights / totals, axis=0), plan.sizes[0]),)


def _along(X: Matrix, block: Block, theta: Floats, V: Floats, weigh: Weighing) -> Sums:
    xp = X.xp
    residuals = weigh(X, block, residuals_at(X, theta, block))
    moves = margins(X, scores_of(X, V), block)
    if block.n_classes == 2:
        weights = hessian_weight(residuals)
    else:  # the variance of the moves under the row's probabilities
        weights = _probabilities(X, block, residuals)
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
