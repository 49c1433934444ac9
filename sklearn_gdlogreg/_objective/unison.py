"""The curvature as all the free weights of one column move in unison.

Where the rows that use a column are torn between just those classes, that changes no
probability. A matrix for each class cannot see how flat such a direction is.
"""

from typing import NamedTuple, Self

import numpy as np

from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._formulas import hessian_weight
from sklearn_gdlogreg._types import Floats, Indices, Mask


class Unison(NamedTuple):
    """The columns that have free weights in several classes, and which those are."""

    columns: Indices
    members: Mask  # (columns, classes)

    @classmethod
    def of(cls, free: Mask) -> Self | None:
        """Find them among weights (columns, classes)."""
        columns = np.flatnonzero(free.sum(axis=1) > 1)
        return cls(columns, free[columns]) if len(columns) else None

    def curvatures(self, X: Matrix, a: Floats, weights: Floats) -> Floats:
        """Sum the true curvature and the one that the classes see apart, (2, columns).

        X is sparse rows in these columns, and `a` their probabilities (classes, rows).
        """
        squares, n_columns = X.squared(), len(self.columns)
        apart = (squares.backward(hessian_weight(a) * weights) * self.members).sum(1)
        entries = squares.X.tocoo()
        # To this move, the members are one class and the others a second.
        joint = (a.T @ self.members.T.astype(a.dtype))[entries.row, entries.col]
        terms = hessian_weight(joint) * weights[entries.row] * entries.data
        return np.array([np.bincount(entries.col, terms, n_columns), apart])
