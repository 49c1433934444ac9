"""The matrices of a plan: sums of `weight·x xᵀ` over a sample of one part's rows.

Each x is a row in some columns, and then a 1.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise
from operator import iadd
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.rows import Sums
from sklearn_gdlogreg._data.sampling import Standard
from sklearn_gdlogreg._objective.hessian import Curvatures, Plan, probabilities
from sklearn_gdlogreg._objective.unison import Unison
from sklearn_gdlogreg._types import Array, Indices


def matrices(
    part: Block, pieces: list[Curvatures], plan: Plan, standard: Standard | None
) -> Sums:
    """Return the sums behind the matrices of a plan, which samples by a `standard`."""
    X, source = part.stored, _Source(part, plan, standard)
    weights = X.join([piece.weights for piece in pieces])
    if plan.rest == "shared":
        return (source.of_output(weights, np.arange(X.shape[1])),)

    def joined_probabilities() -> Array:
        return probabilities(X, part, X.join([piece.residuals for piece in pieces]))

    if not plan.coupled or len(plan.columns) == 1:
        own = tuple(
            source.of_output(weights[k, :], columns)
            for k, columns in enumerate(plan.columns)
        )
        if plan.unison:
            own += (source.in_unison(plan.unison, joined_probabilities()),)
        return own
    a = joined_probabilities()
    if part.weights is not None:
        a *= X.xp.sqrt(X.place(part.weights, a.dtype))
    # Each class counts alike in the sample, however rare it is.
    totals = X.row_sums(weights)[:, None] + float(np.finfo(np.float32).tiny)
    rows, scales = source.sample(X.xp.sum(weights / totals, axis=0))
    gram = partial(source.coupled, a, weights)
    return (source.in_pieces(gram, rows, scales, plan.sizes[0]),)


class _Source(NamedTuple):
    """The rows that a plan draws from."""

    part: Block
    plan: Plan
    standard: Standard | None

    @property
    def precision(self) -> Any:
        """Return that of the sums. A certificate needs the digits of a coupled one."""
        if self.plan.is_single:
            return np.float32
        return np.float64 if self.plan.coupled else self.part.view.dtype

    def sample(self, importance: Array) -> tuple[Array | None, Array]:
        """Return some rows, or None for all, and how many rows each stands for."""
        if not self.standard:
            return None, self.part.stored.filled(1.0)
        sampler = self.part.sampler(self.standard)
        rows, chances = sampler.pick(importance, self.plan.share)
        return rows, 1 / chances

    def in_pieces(
        self, gram: Callable[..., Array], rows: Array | None, scales: Array, size: int
    ) -> Array:
        """Sum `gram(rows, scales)` in pieces that bound its memory."""
        n_rows, step = scales.shape[0], self.part.stored.block_bytes // 8 // size
        ends = [*range(0, n_rows or 1, max(size, step)), n_rows]
        spans = (slice(start, end) for start, end in pairwise(ends))
        grams = (gram(s if rows is None else rows[s], scales[s]) for s in spans)
        return reduce(iadd, grams)

    def of_output(self, weights: Array, columns: Indices) -> Array:
        """Return the matrix of one output with itself."""
        part, X, rows = self.part, self.part.stored, None
        if self.standard:
            rows, scales = self.sample(weights)
            weights = X.xp.take(weights, rows) * X.place(scales, weights.dtype)
        if part.compiled and (self.plan.skips_zeros or not part.is_sparse):
            rows = np.arange(len(weights)) if rows is None else rows
            return part.compiled.gram_of(rows, weights, columns, self.precision)

        def gram(rows: Array | slice | None, weights: Array) -> Array:
            return part.take(rows, columns).gram(weights, self.precision)

        if rows is None and X.n_stored <= X.block_bytes // 8:
            return gram(None, weights)
        return self.in_pieces(gram, rows, weights, len(columns) + 1)

    def in_unison(self, unison: Unison, a: Array) -> Array:
        """Return its curvatures from all rows, as few of them may use a column."""
        part, columns = self.part, unison.columns

        def curvatures(rows: slice, weights: Array) -> Array:
            return unison.curvatures(part.take(rows, columns), a[:, rows], weights)

        weights = part.stored.filled(1.0) if part.weights is None else part.weights[0]
        return self.in_pieces(curvatures, None, weights, len(columns))

    def coupled(
        self, a: Array, weights: Array, rows: Array | slice, scales: Array
    ) -> Array:
        """Return a softmax's matrix. Between two classes a row weighs `-a_j·a_k`."""
        X, xp, sets = self.part.stored, self.part.stored.xp, self.plan.columns
        used, places = sets[0], [np.arange(len(sets[0]) + 1)] * len(sets)
        if self.plan.is_working_set:  # each class has its own columns
            used = np.unique(np.concatenate(sets))
            places = [np.append(used.searchsorted(own), len(used)) for own in sets]
        ends = accumulate(map(len, places), initial=0)
        spans = [slice(start, end) for start, end in pairwise(ends)]

        def of_rows(values: Array) -> Array:
            is_run = isinstance(rows, slice)
            values = values[:, rows] if is_run else xp.take(values, rows, axis=1)
            return X.place(values, design.dtype)

        design = self.part.take(rows, used).design(scales**0.5, self.precision).T
        A = xp.take(design, X.place(np.concatenate(places), xp.int64), axis=0)
        blocks = []
        if self.plan.is_working_set:
            own = of_rows(weights)
            blocks = [(A[s, :] * own[k, :]) @ A[s, :].T for k, s in enumerate(spans)]
        a = of_rows(a)
        for k, span in enumerate(spans):
            A[span, :] *= a[k, :]
        matrix = -X.product(A, A.T)
        for span in spans:
            matrix[span, span] = 0
        if not blocks:  # on the same columns, a class's blocks sum to 0
            by_class = X.reshape(matrix, (len(sets), len(used) + 1, matrix.shape[1]))
            sums = -xp.sum(by_class, axis=0)
            blocks = [sums[:, span] for span in spans]
        for block, span in zip(blocks, spans, strict=True):
            matrix[span, span] = block
        return X.widened(matrix)
