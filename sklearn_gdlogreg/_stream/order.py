"""Notice labels that come in order, which makes the quadratic of earlier rows stale.

Rows that were summarised while a class was missing seemed certain, and left no
curvature. That shows only later, when the classes' proportions move.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.features import gather
from sklearn_gdlogreg._data.rows import Rows, Sums
from sklearn_gdlogreg._stream.seen import Seen
from sklearn_gdlogreg._types import Floats

MAX_SHIFT = 1.0  # of a log odds. One more epoch in any order shifts less, by log(2).
PROOF = 20.0  # shuffled labels reach such odds of an order once in exp(20) tries
RECENT = 8  # rows, from which an order would let the next labels be guessed


class Tally(NamedTuple):
    """What the labels so far have been. Each array has a number for each class."""

    weight: Floats
    n_rows: Floats  # the same in rows, which is what chance goes by
    recent: Floats  # the latest few rows
    then: Floats  # the log proportion when a row was summarised, as a mean over rows
    row_weight: float  # the mean of the counted rows
    evidence: float  # the log odds of an order, never below 0 (Page's CUSUM)
    is_running: bool  # whether the order that last made the rows stale still goes on

    @classmethod
    def after(cls, seen: Seen | None, rows: Rows) -> Self:
        """Count one more chunk."""
        zeros = np.zeros(rows.n_classes)
        before = cls(
            *(seen or {}).get("tally", (zeros, zeros, zeros, zeros, 0.0, 0.0, False))
        )
        weight, count = rows.total(_by_class, 1, rows.n_classes)
        weight, n_rows = weight * rows.weights.unit, before.n_rows + count
        gain = _log_chance(count, before.recent) - _log_chance(count, before.n_rows)
        recent, is_known = before.recent + count, before.n_rows > 0
        returns = is_known & (count > 0) & (before.recent < RECENT / 20)
        goes_on = gain > 0 and (is_known & (count == 0)).any() and not returns.any()
        now = cls(
            before.weight + weight,
            n_rows,
            recent * min(1, RECENT / recent.sum()),
            before.then,
            (before.row_weight * before.n_rows.sum() + weight.sum()) / n_rows.sum(),
            max(before.evidence + gain, 0.0),
            bool(before.is_running and goes_on),
        )
        share = 1 - before.weight.sum() / now.weight.sum()
        return now._replace(then=now.then + share * (now.log_shares - now.then))

    def beside(self, weight: Floats) -> Self:
        """Add earlier rows that went uncounted, and were summarised as they are now."""
        both = self._replace(weight=self.weight + weight)
        return both._replace(then=both.log_shares)

    @property
    def log_shares(self) -> Floats:
        """Return the log proportions. A class that is yet to come has half a row."""
        weight = self.weight + self.row_weight / 2
        logs: Floats = np.log(weight / weight.sum())
        return logs

    @property
    def is_stale(self) -> bool:
        """Say whether the proportions have shifted, and by no accident."""
        shift = float(np.ptp(self.log_shares - self.then))
        most = MAX_SHIFT / 20 if self.is_running else MAX_SHIFT
        return self.evidence > PROOF and shift > most

    @property
    def stored(self) -> list[Any]:
        """Return the tally to keep. Stale rows have been summarised anew by then."""
        renewed = self._replace(then=self.log_shares, is_running=True)
        return list(renewed if self.is_stale else self)


def _log_chance(count: Floats, known: Floats) -> float:
    """Return that of some labels after others, in Pólya's urn."""
    urn = known + 1 / len(known)
    urn, count = np.append(urn, urn.sum()), np.append(count, count.sum())
    ways = gammaln(urn + count) - gammaln(urn)
    return float(ways[:-1].sum() - ways[-1])


def _by_class(part: Block) -> Sums:
    labels = gather(part.labels)
    weights = np.ones(len(labels)) if part.weights is None else gather(part.weights)[0]
    return tuple(np.bincount(labels, w, part.n_classes) for w in (weights, weights > 0))
