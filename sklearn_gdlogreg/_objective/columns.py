"""The weighted mean and variance of each column."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Rows, Sums, sum_blocks
from sklearn_gdlogreg._types import Floats, Mask

ROUNDING = 1e-9  # relative error that a sum over rows stays well below in float64


class Columns(NamedTuple):
    """Statistics of the columns, each of shape (columns, folds)."""

    mean: Floats
    variance: Floats  # exactly 0 for a constant column

    @property
    def mean_square(self) -> Floats:
        """Return the second moment about zero."""
        return self.variance + self.mean**2

    def far(self, epsilon: float) -> Mask:
        """Mark the columns whose mean would cost a product an eighth of its digits."""
        far: Mask = self.mean**2 * epsilon**0.25 > self.variance
        return far

    def in_range(self, dtype: type) -> bool:
        """Say whether sums of the columns' squares keep their digits in this type."""
        limits, squares = np.finfo(dtype), self.mean_square
        least = limits.tiny / limits.eps
        return bool(
            ((squares == 0) | ((least < squares) & (squares < 1 / least))).all()
        )

    def fold(self, fold: int) -> "Columns":
        """Return the statistics of one fold."""
        return Columns(self.mean[:, [fold]], self.variance[:, [fold]])

    def minus(self, origin: Floats) -> "Columns":
        """Return the statistics of `X - origin`."""
        return Columns(self.mean - origin[:, None], self.variance)

    def about(self, fit_intercept: bool) -> "Columns":
        """Return them as the model sees them: only an intercept can absorb a mean."""
        if fit_intercept:
            return self
        return Columns(np.zeros_like(self.mean), self.mean_square)

    @property
    def precision(self) -> Floats:
        """Return the inverse of the variance, and 0 for a constant column."""
        inverse = np.zeros_like(self.variance)
        return np.divide(1, self.variance, out=inverse, where=self.variance > 0)


def _about_origin(rows: Rows) -> Columns:
    first, second = (values / rows.weights.totals for values in rows.moments())
    variance = second - first**2
    variance[variance / ROUNDING < second] = 0
    tiny = np.finfo(float).tiny
    variance[(second < tiny) & (first != 0)] = tiny  # too small to square, not constant
    return Columns(first, variance)


class NotFiniteError(ValueError):
    """X holds a value that is not finite, or whose square is not."""


def _even_moments(X: Matrix, block: Block) -> Sums:
    return X.squared().moments(block.weights)


def reach(rows: Rows) -> Floats:
    """Return the size of each column's large values, such as the 1 of a rare flag."""
    second, fourth = sum_blocks(rows, _even_moments, 1)
    sizes: Floats = np.nan_to_num(np.sqrt(fourth / second), posinf=0.0)
    return sizes


def _logarithms(X: Matrix, block: Block) -> Sums:
    logs = X.mapped(lambda x: X.xp.log(X.xp.abs(x) + X.place(x == 0)))
    marks = X.mapped(lambda x: X.place(x != 0))
    weights = (
        X.filled(1.0)[None, :] if block.weights is None else X.place(block.weights)
    )
    return logs.backward(weights), marks.backward(weights)


def typical_size(rows: Rows) -> Floats:
    """Return the geometric mean of each column's nonzero sizes. No outlier sways it."""
    logs, counts = sum_blocks(rows, _logarithms, 1)
    sizes: Floats = np.exp(np.nan_to_num(logs / counts))
    return sizes


def survey(rows: Rows) -> Columns:
    """Measure the columns. This is also the one scan for NaN and infinity."""
    columns = _about_origin(rows)
    if not np.isfinite(columns.mean).all():
        raise NotFiniteError
    far = columns.far(rows.epsilon).any(axis=1)
    if far.any() or not np.isfinite(columns.variance).all():
        # Their variance was lost to rounding, so measure again from near the mean.
        origin = np.where(far, columns.mean[:, 0], 0)
        near = _about_origin(rows.viewed(np.float64, origin))
        columns = Columns(near.mean + origin[:, None], near.variance)
    if not np.isfinite(columns.variance).all():
        raise NotFiniteError
    return columns
