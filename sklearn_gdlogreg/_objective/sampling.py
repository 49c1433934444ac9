"""Choose the rows from which a full curvature matrix is estimated."""

from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._data.rows import Block
from sklearn_gdlogreg._objective.columns import Columns
from sklearn_gdlogreg._types import Array

# Multiples of this fill [0, 1) evenly, so sampling needs no random state.
GOLDEN = (5**0.5 - 1) / 2
# A row that holds 1/this of a column's variance is always sampled, however flat it is.
RARE_ROW_BOOST = 2.0
N_PROBED = 256  # rows that show whether any column is rare or has outliers
PROBE_RATIO = 32  # a part must hold this many probes for one to be worth its time


class Sampler(NamedTuple):
    """Picks rows by their share of the curvature's trace, in standardised units.

    That finds rare columns and rare classes, and skips rows far from the boundary.
    """

    columns: Columns
    share: float  # about this share of the rows is picked
    total_weight: float

    def pick(self, part: Block, slopes: Array) -> tuple[Array, Array]:
        """Return the positions of the picked rows, and the chance that each had."""
        X, xp = part.stored, part.stored.xp
        if "sampling" not in part.memo:
            part.memo["sampling"] = self._prepare(part)
        norms, floor, draws = part.memo["sampling"]
        chances = slopes * norms
        chances /= max(float(xp.sum(chances)), 1e-30)
        chances *= self.share * X.shape[0]
        chances += floor
        picked = xp.nonzero(draws < chances)[0]
        return picked, xp.minimum(xp.take(chances, picked), X.place(1.0))

    def _prepare(self, part: Block) -> tuple[Array, Array, Array]:
        X = part.stored
        if self._is_plain(part):
            norms = X.filled(X.shape[1] + 1.0)  # their mean, which saves a pass
        else:
            norms = X.join([self._squared_norms(block) for block in part.blocks(1)])
        floor = norms * (RARE_ROW_BOOST / self.total_weight)
        if part.weights is not None:
            floor *= part.weights[0, :]
        draws = X.row_numbers() * GOLDEN
        draws -= X.xp.floor(draws)
        return norms, floor, X.place(draws)

    def _is_plain(self, part: Block) -> bool:
        """Say whether a few rows show every column's variance, to a factor of 2."""
        stored, (n_rows, n_columns) = part.stored, part.stored.shape
        if stored.n_stored < PROBE_RATIO * N_PROBED * n_columns:
            return False
        rows = np.linspace(0, n_rows - 1, N_PROBED).astype(np.int64)
        X = part.take(stored.place(rows, stored.xp.int64), np.arange(n_columns))
        means = X.filled(1 / N_PROBED)[None, :]
        first, second = X.fetch(X.backward(means)), X.fetch(X.squared().backward(means))
        seen = second + self.columns.mean * (self.columns.mean - 2 * first)
        variance = self.columns.variance
        return bool(((variance == 0) | (np.abs(np.log2(seen / variance)) < 1)).all())

    def _squared_norms(self, block: Block) -> Array:
        """Return `1 + Σ (x - mean)² / variance`, expanded so that sparse X stays so."""
        X, mean, precision = block.read(), self.columns.mean, self.columns.precision
        norms = X.squared().forward(X.place(precision))
        norms -= X.forward(X.place(2 * mean * precision))
        norms += float((mean**2 * precision).sum())
        return X.xp.abs(norms[0, :]) + 1
