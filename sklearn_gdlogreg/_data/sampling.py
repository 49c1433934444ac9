"""Choose the rows from which a Hessian is estimated."""

from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._formulas import chance, draw
from sklearn_gdlogreg._types import Array, Floats, Indices

N_PREVIEWED = 256  # rows that show the variance of a normal column to about a tenth
# All rows of a rare column may be nearly flat, and yet hold all of its curvature. So
# rows of over twice the mean norm get this share of the mean curvature as well.
DEFENSIVE = 0.4


def spread(n_picked: int, n_rows: int) -> Indices:
    """Pick one row from each of so many stretches, in step with no period of theirs."""
    stretches = np.arange(n_picked)
    places = (draw(np, stretches) * n_rows).astype(int)
    rows: Indices = (stretches * n_rows + places) // n_picked
    return rows


class Standard(NamedTuple):
    """What standardises the columns. The arrays are (columns, 1)."""

    mean: Floats
    precision: Floats  # the inverse of the variance, and 0 for a constant column
    total_weight: float


class Sampler:
    """Picks rows by their share of the Hessian's trace, in standardised units.

    That finds rare columns and rare classes, and skips rows far from the boundary.
    """

    def __init__(
        self,
        X: Matrix,
        take: Callable[[Array, Indices], Matrix],
        pieces: Iterable[Matrix],
        weights: Array | None,
        standard: Standard,
    ) -> None:
        self._X, (n_rows, n_columns) = X, X.shape
        previewed = X.place(np.arange(N_PREVIEWED) * n_rows // N_PREVIEWED, X.xp.int64)
        is_tall = X.n_stored > 32 * N_PREVIEWED * n_columns
        self._weights = X.place([1.0] if weights is None else weights[0, :])
        self._unusual = None
        if is_tall and _is_typical(take(previewed, np.arange(n_columns)), standard):
            self._norms = X.place([n_columns + 1.0])  # their mean, which saves a pass
        else:
            self._norms = X.place(X.join([_squared_norms(p, standard) for p in pieces]))
            flat = float(X.xp.sum(self._weights * self._norms)) or inf
            marks = X.place(self._norms > 2 * (n_columns + 1))
            self._unusual = self._weights * marks * (DEFENSIVE / flat)
        # A row that holds half of a column's variance is picked however flat it is.
        self._least = 2 / standard.total_weight

    def pick(self, importance: Array, share: float) -> tuple[Array, Array]:
        """Return about a `share` of the rows, and the chance that each one had."""
        X, xp, norms = self._X, self._X.xp, self._norms
        importance = X.place(importance)
        trace = (
            importance @ norms if norms.shape[0] > 1 else xp.sum(importance) * norms[0]
        )
        if self._unusual is not None:
            importance = importance + self._unusual * trace
        unit = float(trace) / (share * X.shape[0])
        # Where float32 cannot hold the scale, no row has any curvature to speak of.
        scales = 1 / max(unit, float(np.finfo(X.precision).tiny)), self._least
        given = importance, self._weights, norms
        picked = X.sample(*given, scales)
        own, weight, norm = (xp.take(v, picked) if v.shape[0] > 1 else v for v in given)
        chances = chance(own, weight, norm, scales)[: picked.shape[0]]
        return picked, xp.minimum(chances, X.place(1.0))


def _is_typical(X: Matrix, standard: Standard) -> bool:
    """Say whether these few rows show every column's variance, to a factor of 2."""
    mean, precision, _ = standard
    first, second = (X.fetch(sums) / X.shape[0] for sums in X.moments(None))
    seen = (second + mean * (mean - 2 * first)) * precision
    return bool(((precision == 0) | (np.abs(np.log2(seen)) < 1)).all())


def _squared_norms(X: Matrix, standard: Standard) -> Array:
    """Return `1 + Σ (x - mean)² / variance`, expanded so that sparse X stays so."""
    mean, precision, _ = standard
    norms = X.quadratic(-2 * mean * precision, precision)
    # The terms cancel, and their rounding must not leave less than 0.
    norms += 1 + float((mean**2 * precision).sum()) * (1 + 2**-18)
    return norms
