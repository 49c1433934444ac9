"""Scores, probabilities and labels for a block of rows of any kind."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_gdlogreg._data.matrices import Matrix, SparseMatrix
from sklearn_gdlogreg._data.rows import count_outputs
from sklearn_gdlogreg._estimator.features import check_finite
from sklearn_gdlogreg._estimator.targets import as_offset
from sklearn_gdlogreg._types import Array, Floats, Indices


@dataclass(frozen=True)
class Predictor:
    """A fitted model's parameters. It is small, so that Dask can send it."""

    coef: Array
    intercept: Floats
    classes: Array
    places: Indices | None = None  # of each feature in `coef`, if that is compact

    @classmethod
    def of(cls, coef: Any, intercept: Any, classes: Any, n_columns: int) -> "Predictor":
        """Check a model's attributes, which a user may have set by hand."""
        classes = np.asarray(classes)
        coef = coef if sparse.issparse(coef) else np.atleast_2d(np.asarray(coef))
        shape = count_outputs(len(classes)), n_columns
        if coef.shape != shape or np.size(intercept) not in (1, shape[0]):
            raise ValueError(
                f"{len(classes)} classes and {n_columns} features need a coef_ of "
                f"shape {shape} and an intercept_ of shape {shape[:1]}, but the model "
                f"has {coef.shape} and {np.shape(intercept)}."
            )
        coef = coef if coef.dtype.kind == "f" else coef.astype(float)
        return cls(coef, np.asarray(intercept).reshape(-1), classes)

    def _scores(self, X: Matrix, offset: Any) -> Array:
        """Return `X w + b + offset` as (outputs, rows)."""
        coef = self.coef
        if self.places is not None and isinstance(X, SparseMatrix):
            X = X.renumbered(self.places.take(X.X.indices[: X.n_stored]), coef.shape[1])
        elif self.places is not None:
            coef = coef.take(self.places, axis=1)
        if X.xp is not np:
            dense = coef.toarray() if sparse.issparse(coef) else coef
            exact = X.astype(np.float64) if coef.dtype == np.float64 else X
            scores = exact.forward(exact.place(dense.T))
        elif sparse.issparse(coef):
            product = coef @ X.X.T
            scores = product.toarray() if sparse.issparse(product) else product
            check_finite(X)  # the product has skipped the columns with no weight
        else:
            scores = X.forward(coef.T)
        scores += X.place(self.intercept, scores.dtype)[:, None]
        if offset is not None:
            scores += X.place(as_offset(offset, X.shape[0]), scores.dtype)
        if X.xp is not np:
            scores = X.place(scores)
        # NaN and infinity in X carry over to the scores, which are quicker to scan.
        if not X.xp.all(X.xp.isfinite(scores)):
            check_finite(X)
            raise ValueError("The scores overflow: X holds values that are too large.")
        return scores

    def decision_function(self, X: Matrix, offset: Any) -> Array:
        """Return scores (rows,) for two classes, and else (rows, classes)."""
        scores = self._scores(X, offset)
        return scores[0, :] if len(self.classes) == 2 else scores.T

    def predict(self, X: Matrix, offset: Any) -> Array:
        """Return labels. A score of exactly 0 goes to the positive class."""
        xp, scores = X.xp, self._scores(X, offset)
        best = (
            scores[0, :] >= 0 if len(self.classes) == 2 else xp.argmax(scores, axis=0)
        )
        return X.look_up(self.classes, best)

    def predict_proba(self, X: Matrix, offset: Any) -> Array:
        """Return probabilities (rows, classes)."""
        xp, scores = X.xp, self._scores(X, offset)
        if len(self.classes) == 2:
            return _both_sides(X, scores, lambda against: 1 / (1 + xp.exp(against)))
        odds = X.exp(scores - xp.max(scores, axis=0))
        odds /= xp.sum(odds, axis=0)
        return odds.T

    def predict_log_proba(self, X: Matrix, offset: Any) -> Array:
        """Return log probabilities, which stay finite where probabilities reach 0."""
        xp, scores = X.xp, self._scores(X, offset)
        if len(self.classes) == 2:
            zero = X.place(0.0, scores.dtype)
            return _both_sides(X, scores, lambda against: -xp.logaddexp(zero, against))
        scores -= xp.max(scores, axis=0)
        return (scores - xp.log(xp.sum(xp.exp(scores), axis=0))).T


def _both_sides(X: Matrix, scores: Array, link: Callable[[Array], Array]) -> Array:
    """Apply `link` to the score against each of two classes, giving (rows, 2)."""
    return link(scores * X.place([[1.0], [-1.0]], scores.dtype)).T
