"""The seam between the maths and the data: a function in, its sum over rows out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import call
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data import threads
from sklearn_gdlogreg._data.block import Block, View
from sklearn_gdlogreg._data.compiled import are_kernels_on
from sklearn_gdlogreg._data.sampling import spread
from sklearn_gdlogreg._types import Floats, Indices, Mask

Sums = tuple[Any, ...]

MAX_PARTS = 32  # tasks for threads in one sum
MAX_PART_SCORES = 2**20  # bounds what a task holds for its rows and classes
MIN_RESIDENT = 256  # with fewer weights, NumPy is done before a kernel has started
# In the rough nanoseconds of `pass_time`:
MIN_SHARED_TIME = 250_000  # less work is not worth waking a second thread for
PART_TIME = 1_500_000  # enough work to hide the Python around a part
CALL_TIME = 30_000  # the Python around a pass or a matrix
GPU_CALL_TIME = 1e8  # 0.5 ms of launches, on a machine that is 200 times as fast
MIN_COMPILED_TIME = 8e6  # a shorter fit would only wait for Numba to load
RESULT_TIME = 40  # enough work to hide the adding of one number of a result


def add(total: Sums, more: Sums) -> Sums:
    """Add `more` into `total`, entry by entry. An entry may be sums itself."""
    for accumulated, addend in zip(total, more, strict=True):
        if isinstance(accumulated, tuple):
            add(accumulated, addend)
        else:
            accumulated += addend
    return total


def count_outputs(n_classes: int) -> int:
    """Count the scores of a row: one for two classes, and else one a class."""
    return 1 if n_classes == 2 else n_classes


def sum_by_class(labels: Indices, values: Floats, n_classes: int) -> Floats:
    """Sum values (folds, rows) over each class, as (folds, classes)."""
    return np.array([np.bincount(labels, fold, n_classes) for fold in values])


class Weights(NamedTuple):
    """The row weights of each fold, in units that float32 can hold."""

    totals: Floats  # (folds,)
    lightest: float  # no weight above zero is smaller
    unit: float
    present: Mask  # (folds, classes): whether a class has any weight

    @classmethod
    def of(cls, class_totals: Floats, lightest: float, unit: float) -> Self:
        """Summarise weights from their totals (folds, classes)."""
        return cls(class_totals.sum(axis=1), lightest, unit, class_totals > 0)

    @property
    def has_one_class(self) -> bool:
        """Say whether all the weight is on one class."""
        return int(np.count_nonzero(self.present)) == 1


@dataclass(frozen=True, eq=False)
class Rows(ABC):
    """Labelled rows, wherever they are."""

    shape: tuple[int, int]
    n_classes: int
    n_stored: int  # entries that a pass reads
    is_sparse: bool
    dtype: Any  # of X as it is stored
    weights: Weights
    view: View
    has_offset: bool

    @abstractmethod
    def total(
        self, function: Callable[[Block], Sums], n_outputs: int, size: int
    ) -> Sums:
        """Sum a function over parts of the rows, in a fixed order.

        It computes `n_outputs` scores a row, and returns arrays of `size` numbers.
        """

    @cached_property
    def epsilon(self) -> float:
        """Return the precision of a pass."""
        return self.view.epsilon

    @property
    def is_on_device(self) -> bool:
        """Say whether another library than NumPy and SciPy holds the rows."""
        return False

    @property
    def launch_time(self) -> float:
        """Return what a GPU waits for the calls of a pass or a matrix."""
        return 0

    @property
    def has_rounds(self) -> bool:
        """Say whether each sum waits for a scheduler, so that fits should share it."""
        return False

    @property
    def leaves_cores_idle(self) -> bool:
        """Say whether fits would gain from threads of their own."""
        return False

    def side_by_side(self, fits: Sequence[Callable[[], Any]]) -> list[Any]:
        """Run independent fits on these rows, in the way that is quickest for them."""
        return [fit() for fit in fits]

    def moments(self) -> Sums:
        """Sum the rows and their squares, each as (columns, folds)."""
        n_folds = len(self.weights.totals)
        return self.total(moments, n_folds, (self.shape[1] + 1) * n_folds)

    @cached_property
    def n_outputs(self) -> int:
        """Count the scores of a row under one model."""
        return count_outputs(self.n_classes)

    def viewed(self, dtype: Any, origin: Floats | None) -> Self:
        """Return the rows less `origin`, and computed on in this precision."""
        return replace(self, view=self.view._replace(dtype=dtype, origin=origin))

    def resident(self) -> "tuple[Rows, Callable[[Floats], Floats]] | None":
        """Return rows whose sums stay on their device, and what puts arrays there."""
        return None

    @abstractmethod
    def sample(self, n_rows: int) -> "Rows | None":
        """Return up to so many evenly spread rows, if they hold every class."""

    def for_passes(self, n_passes: float) -> Self:
        """Return the rows, read by kernels if so many passes take long enough."""
        time = n_passes * (pass_time(self, self.n_outputs) + CALL_TIME)
        is_worth = time > MIN_COMPILED_TIME and not self.is_on_device
        is_compiled = is_worth and are_kernels_on()
        if is_compiled == self.view.is_compiled:
            return self
        return replace(self, view=self.view._replace(is_compiled=is_compiled))

    def only(self, fold: int) -> Self:
        """Return the rows with the weights of one fold."""
        one, (totals, lightest, unit, present) = slice(fold, fold + 1), self.weights
        weights = Weights(totals[one], lightest, unit, present[one])
        return replace(self, weights=weights, view=self.view._replace(folds=one))


def moments(part: Block) -> Sums:
    """Sum some rows and their squares."""
    sums = (
        tuple(map(X.fetch, X.moments(block.weights))) for X, block in part.pieces(1)
    )
    return reduce(add, sums)


def sum_blocks(
    rows: Rows, function: Callable[..., Sums], n_outputs: int, *args: Any
) -> Sums:
    """Sum `function(X, block, *args)` over cache-sized blocks, as float64 NumPy."""
    size = (rows.shape[1] + 1) * n_outputs
    return rows.total(partial(_sum_part, function, n_outputs, args), n_outputs, size)


def _sum_part(
    function: Callable[..., Sums], n_outputs: int, args: Sums, part: Block
) -> Sums:
    total: Sums = ()
    for block in part.blocks(n_outputs):
        X = block.read()
        sums = tuple(map(X.fetch, function(X, block, *args)))
        total = add(total, sums) if total else sums
    return total


def pass_time(rows: Rows, n_outputs: int) -> float:
    """Guess the nanoseconds of a pass on one core. Only its ratios to others matter."""
    per_entry = 1.2 + 0.4 * n_outputs if rows.is_sparse else 0.35 + 0.07 * n_outputs
    return rows.n_stored * per_entry + 4 * rows.shape[0] * n_outputs


@dataclass(frozen=True, eq=False)
class LocalRows(Rows):
    """Rows that this process holds, in memory or on a device."""

    source: Block
    _parts: dict[tuple[int, int], list[Block]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, whole: Block, weights: Weights) -> Self:
        """Describe the rows of one block."""
        X = whole.stored
        sizes = X.shape, whole.n_classes, X.n_stored, whole.is_sparse
        return cls(
            *sizes, X.precision, weights, whole.view, whole.offset is not None, whole
        )

    @property
    def is_on_device(self) -> bool:
        """Say whether another library than NumPy and SciPy holds the rows."""
        return self.source.stored.xp is not np

    @property
    def launch_time(self) -> float:
        """Return what a GPU waits for the calls of a pass or a matrix."""
        return GPU_CALL_TIME * self.source.stored.is_on_gpu

    @property
    def leaves_cores_idle(self) -> bool:
        """Say whether a pass has few parts, and yet is long enough to free the GIL."""
        time = pass_time(self, self.n_outputs)
        is_medium = MIN_SHARED_TIME < time < MAX_PARTS / 2 * PART_TIME
        return is_medium and not self.is_on_device

    @cached_property
    def whole(self) -> Block:
        """Return all rows, as they are viewed."""
        return replace(self.source, view=self.view)

    def total(
        self, function: Callable[[Block], Sums], n_outputs: int, size: int
    ) -> Sums:
        """Sum a function over parts of the rows, on threads."""
        parts = self._parts.get((n_outputs, size))
        if parts is None:
            parts = self.whole.split(self._n_parts(n_outputs, size))
            self._parts[n_outputs, size] = parts
        if len(parts) == 1:
            return function(parts[0])
        return threads.fold(function, parts, add)

    def side_by_side(self, fits: Sequence[Callable[[], Any]]) -> list[Any]:
        """Give each fit a thread, where that gains."""
        if not self.leaves_cores_idle:
            return super().side_by_side(fits)
        return threads.each(call, fits)

    def resident(self) -> tuple[Rows, Callable[[Floats], Floats]] | None:
        """Return rows whose sums stay on their device, and what puts arrays there."""
        if not self.is_on_device or self.shape[1] * self.n_outputs < MIN_RESIDENT:
            return None
        from sklearn_gdlogreg._data.resident import ResidentMatrix

        X = ResidentMatrix(self.source.stored.X)
        if X.is_standard_only:
            return None
        return replace(self, source=replace(self.source, stored=X)), X.fetch

    def sample(self, n_rows: int) -> Rows | None:
        """Return so many evenly spread rows, if they hold every class."""
        if self.is_on_device:
            return None
        block = self.whole.picked(spread(n_rows, self.shape[0]))
        weights = None if block.weights is None else block.weights[0]
        totals = np.bincount(block.labels, weights, self.n_classes)
        summary = Weights.of(totals[None, :].astype(float), *self.weights[1:3])
        has_all = (summary.present == self.weights.present).all()
        return LocalRows.of(block, summary) if has_all else None

    def _n_parts(self, n_outputs: int, size: int) -> float:
        """Choose from the shapes alone, so that the sum is the same on any machine."""
        if self.is_on_device:
            return 1  # a device is parallel by itself
        time = pass_time(self, n_outputs)
        beyond_gradient = max(0, size - (self.shape[1] + 1) * n_outputs)
        if time + RESULT_TIME * beyond_gradient < MIN_SHARED_TIME:
            return 1
        # Beyond two, parts only help more threads, and each has a result to add.
        more = min(time / max(PART_TIME, RESULT_TIME * size), MAX_PARTS)
        return max(2, more, self.shape[0] * self.n_classes / MAX_PART_SCORES)
