"""Consecutive rows with their labels and weights, and the ways to read them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.compiled import CompiledMatrix, Targets, compile_rows
from sklearn_gdlogreg._data.matrices import Matrix, SparseMatrix
from sklearn_gdlogreg._data.sampling import Sampler, Standard
from sklearn_gdlogreg._types import Array, Floats, Indices


class View(NamedTuple):
    """How the stored rows are read."""

    dtype: Any  # the precision that a pass is computed in
    origin: Floats | None = None  # subtracted from the columns
    folds: slice = slice(None)  # whose weights count
    is_compiled: bool = False  # where Numba is there, and takes such rows

    @property
    def epsilon(self) -> float:
        """Return the precision of a pass."""
        return 2.0**-23 if self.dtype is np.float32 else 2.0**-52


@dataclass(eq=False)
class Block:
    """Consecutive rows with their labels and weights. It keeps only what they imply."""

    stored: Matrix
    labels: Array  # class numbers, from 0
    all_weights: Array | None  # (folds, rows), or None where every row counts once
    n_classes: int
    view: View
    offset: Array | None = None  # (outputs, rows), which is added to the scores
    _blocks: dict[int, list[Self]] = field(default_factory=dict, init=False)
    _sampler: Sampler | None = field(default=None, init=False)

    @cached_property
    def weights(self) -> Array | None:
        """Return the weights (folds, rows) of the folds in view."""
        weights = self.all_weights
        return None if weights is None else weights[self.view.folds, :]

    @property
    def is_sparse(self) -> bool:
        """Say whether the rows are in CSR format."""
        return isinstance(self.stored, SparseMatrix)

    def read(self) -> Matrix:
        """Return the features, ready to multiply."""
        dtype, origin, *_ = self.view
        X = self.stored.packed() if origin is None else self.stored.minus(origin, dtype)
        return X.astype(dtype)

    @cached_property
    def compiled(self) -> CompiledMatrix | None:
        """Return the features as kernels read them, if they are to."""
        dtype, origin, _, is_compiled = self.view
        return compile_rows(self.stored, dtype, origin) if is_compiled else None

    def pieces(self, n_outputs: int) -> Iterable[tuple[Matrix, Self]]:
        """Return the features in as few pieces as a sweep can take, with their rows."""
        if self.compiled:
            return [(self.compiled, self)]
        return ((block.read(), block) for block in self.blocks(n_outputs))

    def take(self, rows: Array | slice | None, columns: Indices) -> Matrix:
        """Return the features of some rows, or of all for None, in some columns."""
        every, origin = len(columns) == self.stored.shape[1], self.view.origin
        X = self.stored
        if isinstance(rows, slice):  # which needs no copy
            X, rows = X.rows(rows.start, rows.stop), None
        X = X.take(rows, None if every else columns)
        return X if origin is None else X.minus(origin[columns], np.float64)

    def sampler(self, standard: Standard) -> Sampler:
        """Return the sampler of these rows. Their view implies the `standard`."""
        if self._sampler is None:
            pieces = (X for X, _ in self.pieces(1))
            self._sampler = Sampler(
                self.compiled or self.stored, self.take, pieces, self.weights, standard
            )
        return self._sampler

    def weights_of(self, folds: Indices) -> Array:
        """Return the row weights of models that train on these folds."""
        weights: Array = self.weights
        if weights.shape[0] == 1:
            return weights
        xp = self.stored.xp
        return xp.take(weights, self.stored.place(folds, xp.int64), axis=0)

    # Every cut is by halves, so that all ways of cutting share their smallest blocks.
    @cached_property
    def halves(self) -> tuple[Self, Self]:
        """Cut in two."""
        n_rows = self.stored.shape[0]
        return self.rows(0, n_rows // 2), self.rows(n_rows // 2, n_rows)

    def split(self, n_pieces: float) -> list[Self]:
        """Cut into at least `n_pieces`, a power of two that threads share evenly."""
        if n_pieces <= 1 or self.stored.shape[0] < 2:
            return [self]
        return [piece for half in self.halves for piece in half.split(n_pieces / 2)]

    def blocks(self, n_outputs: int) -> list[Self]:
        """Cut into blocks that stay in cache, with `n_outputs` scores a row."""
        if n_outputs not in self._blocks:
            whole = self.stored.n_blocks(n_outputs) <= 1
            halves = () if whole else self.halves
            self._blocks[n_outputs] = [b for h in halves for b in h.blocks(n_outputs)]
        return self._blocks[n_outputs] or [self]

    def rows(self, start: int, stop: int) -> Self:
        """Return a range of rows without copying them."""
        weights, offset = self.all_weights, self.offset
        return replace(
            self,
            stored=self.stored.rows(start, stop),
            labels=self.labels[start:stop],
            all_weights=None if weights is None else weights[:, start:stop],
            offset=None if offset is None else offset[:, start:stop],
        )

    def picked(self, rows: Array) -> Self:
        """Return a copy of some rows, with the folds in view."""
        xp, weights, offset = self.stored.xp, self.weights, self.offset
        return replace(
            self,
            stored=self.stored.take(rows),
            labels=xp.take(self.labels, rows),
            all_weights=None if weights is None else xp.take(weights, rows, axis=1),
            view=self.view._replace(folds=slice(None)),
            offset=None if offset is None else xp.take(offset, rows, axis=1),
        )

    @cached_property
    def signs(self) -> Array:
        """Return -1 for rows of the positive class and 1 for the others."""
        return 1 - 2 * self.stored.place(
            self.labels, self.stored.native(self.view.dtype)
        )

    @cached_property
    def targets(self) -> Targets:
        """Return all that the rows have but their features, as kernels take it."""
        weights, offset = (
            np.require(
                np.empty((0, 0)) if v is None else v, self.view.dtype, ["C", "W"]
            )
            for v in (self.weights, self.offset)
        )
        return self.labels.astype(np.int32), weights, offset, self.n_classes

    @cached_property
    def label_entries(self) -> Array:
        """Locate each row's own class in an array of (classes, rows)."""
        return self.stored.label_entries(self.labels)
