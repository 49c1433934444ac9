"""The weighted mean and variance of each column."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from sklearn_gdlogreg._data.rows import Block, Rows, Sums, add
from sklearn_gdlogreg._types import Floats, Mask

# A mean this many standard deviations from zero costs digits in every product.
FAR_OFFSET = {np.finfo(np.float32).eps: 10.0, np.finfo(np.float64).eps: 300.0}
ROUNDING = 1e-9  # relative error that a sum over rows stays well below in float64


@dataclass(frozen=True)
class Columns:
    """Statistics of the columns, each of shape (columns, folds)."""

    mean: Floats
    variance: Floats  # exactly 0 for a constant column

    def far(self, epsilon: float) -> Mask:
        """Mark the columns whose offset drowns their variation at this precision."""
        return self.mean**2 > FAR_OFFSET[epsilon] ** 2 * self.variance

    def fold(self, fold: int) -> "Columns":
        """Return the statistics of one fold."""
        return Columns(self.mean[:, [fold]], self.variance[:, [fold]])

    def minus(self, offset: Floats) -> "Columns":
        """Return the statistics of `X - offset`."""
        return Columns(self.mean - offset[:, None], self.variance)

    def about(self, fit_intercept: bool) -> "Columns":
        """Return them as the model sees them: only an intercept can absorb a mean."""
        if fit_intercept:
            return self
        return Columns(np.zeros_like(self.mean), self.variance + self.mean**2)

    @cached_property
    def precision(self) -> Floats:
        """Return the inverse of the variance, and 0 for a constant column."""
        inverse = np.zeros_like(self.variance)
        return np.divide(1, self.variance, out=inverse, where=self.variance > 0)


def _block_moments(block: Block) -> Sums:
    X = block.read()
    if block.weights is None:
        weights = X.ones()[None, :]
    else:
        weights = X.place(block.weights)
    return X.fetch(X.backward(weights)), X.fetch(X.squared().backward(weights))


def _part_moments(part: Block) -> Sums:
    return reduce(add, map(_block_moments, part.blocks(1)))


def _about_origin(rows: Rows) -> Columns:
    size = (rows.shape[1] + 1) * len(rows.fold_weights)
    first, second = (s / rows.fold_weights for s in rows.total(_part_moments, size=size))
    variance = second - first**2
    variance[variance / ROUNDING < second] = 0
    return Columns(first, variance)


class NotFiniteError(ValueError):
    """X holds a value that is not finite, or whose square is not."""


def survey(rows: Rows) -> Columns:
    """Measure the columns. This is also the one scan for NaN and infinity."""
    columns = _about_origin(rows)
    if not np.isfinite(columns.mean).all():
        raise NotFiniteError
    far = columns.far(rows.epsilon).any(axis=1)
    if far.any() or not np.isfinite(columns.variance).all():
        # Their variance was lost to rounding, so measure again from near the mean.
        origin = np.where(far, columns.mean[:, 0], 0)
        near = _about_origin(rows.minus(origin))
        columns = Columns(near.mean + origin[:, None], near.variance)
    if not np.isfinite(columns.variance).all():
        raise NotFiniteError
    return columns
