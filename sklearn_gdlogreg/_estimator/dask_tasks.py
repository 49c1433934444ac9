"""What the workers do with one chunk of a `DaskDataset`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from scipy import sparse

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.block import Block, View
from sklearn_gdlogreg._data.distributed import as_matrix
from sklearn_gdlogreg._data.lineage import unpaired
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.pairing import row_hashes, scramble
from sklearn_gdlogreg._data.rows import Sums, count_outputs, moments, sum_by_class
from sklearn_gdlogreg._data.sampling import spread
from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._descent.pilot import THINNING, rows_needed
from sklearn_gdlogreg._estimator import targets
from sklearn_gdlogreg._types import Array

MAX_SAMPLED = 2**22  # entries of X that the client is sent, for a fit's start
AMPLE = 8  # times the least sample of any use, which saves about one more round
N_GLANCED = 512  # evenly spaced rows, which show whether a chunk has been reordered
CHANGED = "they, or their labels, changed between two computations"


def _line_up(inputs: Mapping[str, Any]) -> bool:
    return len({getattr(v, "shape", ())[:1] for v in inputs.values()} - {()}) == 1


class Chunk:
    """One chunk of the inputs, checked, on a worker."""

    def __init__(self, inputs: Mapping[str, Any], dtype: Any) -> None:
        self.inputs, self.X = inputs, as_matrix(inputs["X"], dtype)
        self.n_rows = self.X.shape[0]
        if not _line_up(inputs):
            raise unpaired("y", CHANGED)
        self.classes, self.labels = targets.encode_labels(inputs["y"])
        self.weights = targets.as_weights(inputs.get("sample_weight", 1), self.n_rows)
        offset = inputs.get("offset")
        self.offset = None if offset is None else targets.as_numbers("offset", offset)

    def labels_among(self, classes: Array) -> Array:
        """Return each row's position in the classes of all chunks."""
        return targets.relabelled(self.labels, targets.positions(self.classes, classes))

    def block(self, classes: Array, factors: Any, counts: Any = None) -> Block:
        """Return the rows, weighed by class and by fold, each as (folds, ...)."""
        labels, weights = self.labels_among(classes), counts
        if factors is not None:
            weights = factors.take(labels, axis=1) * self.weights
            weights *= 1 if counts is None else counts
        weights = None if weights is None else self.X.place(weights)
        offset = self.offset
        offset = None if offset is None else targets.as_offset(offset, self.n_rows)
        return Block(
            self.X, labels, weights, len(classes), View(self.X.precision), offset
        )

    def rows(self, rows: Array) -> dict[str, Any]:
        """Return the inputs of some rows, as arrays."""
        y, weights = self.classes[self.labels[rows]], self.weights[rows]
        inputs = {"X": self.X.take(rows).X, "y": y, "sample_weight": weights}
        if self.offset is not None:
            each = (
                self.offset[rows] if self.offset.ndim else self.offset.repeat(len(rows))
            )
            inputs["offset"] = each
        return inputs

    def _hash(self, rows: Any) -> Array:
        names = [crc32(str(label).encode()) for label in self.classes.tolist()]
        labels = np.array(names, np.uint64)[self.labels[rows]]
        weighted = scramble(labels + self.weights[rows].view(np.uint64))
        if self.offset is not None and self.offset.ndim:
            weighted += row_hashes(Matrix(np.atleast_2d(self.offset[rows].T).T))
            weighted = scramble(weighted)
        return scramble(row_hashes(self.X.take(rows)) + weighted)

    @cached_property
    def hashes(self) -> Array:
        """Hash each row's features, label, weight and offset."""
        return self._hash(slice(None))

    @cached_property
    def glance(self) -> tuple[int, int]:
        """Return a digest of the rows in their order, far cheaper than all hashes."""
        rows = np.linspace(0, self.n_rows - 1, min(self.n_rows, N_GLANCED)).astype(int)
        return self.n_rows, crc32(self._hash(rows).tobytes())


class Census(NamedTuple):
    """What the first round finds in a chunk."""

    glance: tuple[int, int]
    checksum: Array
    n_stored: int
    classes: Array
    totals: Array  # the weight of each of its classes
    lightest: float
    indexes: dict[str, tuple[int, int]]  # hashes of each index: as a set, and in order


@own_threads
def first_round(dtype: Any, n_chunks: int, is_for_fit: bool, inputs: Any) -> Sums:
    """List a chunk's census, if its inputs line up. A fit gets what it needs next too.

    That is a list with a sample, if the data is large, and the unweighted moments.
    """
    if not _line_up(inputs):
        return ()
    chunk = Chunk(inputs, dtype)
    if not is_for_fit:
        return [_census(chunk)], [], ()
    is_large = chunk.X.n_stored * n_chunks > MAX_SAMPLED
    n_sampled = _n_sampled(chunk, n_chunks) if is_large else 0
    samples = [chunk.rows(spread(n_sampled, chunk.n_rows))] if n_sampled else []
    block = Block(chunk.X, chunk.labels, None, 0, View(dtype, is_compiled=is_large))
    sums = () if "sample_weight" in inputs else moments(block)
    return [_census(chunk)], samples, sums


def _n_sampled(chunk: Chunk, n_chunks: int) -> int:
    """Count a chunk's rows in the sample. There are none if it would be too small."""
    n_columns, n_outputs = chunk.X.shape[1], count_outputs(max(len(chunk.classes), 2))
    n_least, n_most = rows_needed((n_columns + 1) * n_outputs), MAX_SAMPLED // n_columns
    n_wanted = min(AMPLE * n_least, n_most) * (n_least <= n_most)
    return min(n_wanted // n_chunks, chunk.n_rows // THINNING)


def joined(samples: list[dict[str, Any]], dtype: Any) -> Chunk:
    """Put the samples of all chunks together."""

    def join(pieces: list[Any]) -> Any:
        is_sparse = any(map(sparse.issparse, pieces))
        return sparse.vstack(pieces) if is_sparse else np.concatenate(pieces)

    return Chunk({n: join([s[n] for s in samples]) for n in samples[0]}, dtype)


def _census(chunk: Chunk) -> Census:
    indexes = {}
    for name, values in chunk.inputs.items():
        if hasattr(values, "iloc"):
            from pandas.util import hash_pandas_object

            hashes = hash_pandas_object(values.index).to_numpy()
            indexes[name] = int(hashes.sum()), crc32(hashes.tobytes())
    return Census(
        chunk.glance,
        chunk.hashes.sum(keepdims=True),
        chunk.X.n_stored,
        chunk.classes,
        np.bincount(chunk.labels, chunk.weights, len(chunk.classes)),
        float(chunk.weights.min(where=chunk.weights > 0, initial=np.inf)),
        indexes,
    )


def check_indexes(census: list[Census]) -> None:
    """Refuse a Series that has the index of X in another order."""
    indexes = [found.indexes for found in census]
    for name in indexes[0] if "X" in indexes[0] else ():
        same_set = sum(i["X"][0] - i[name][0] for i in indexes) % 2**64 == 0
        if same_set and any(i["X"] != i[name] for i in indexes):
            raise ValueError(
                f"The indexes of X and {name} hold the same rows in different orders, "
                f"as when Dask has sorted X. Select both from one Dask DataFrame, or "
                f"pass {name} as an array that is in the order of X."
            )


@own_threads
def apply(dtype: Any, function: Any, inputs: Any, *args: Any) -> Any:
    """Check the inputs of a chunk, and return `function(chunk, *args)`."""
    return function(Chunk(inputs, dtype), *args)


def checked(function: Any, chunk: Chunk, seen: Any, *args: Any) -> Sums:
    """Put the chunk's checksum before the sums of a function."""
    if not chunk.n_rows:
        return ()
    first_glance, checksum, gathered_glance, start = seen
    if chunk.glance != first_glance:
        checksum = chunk.hashes.sum(keepdims=True)
    start = start if chunk.glance == gathered_glance else None
    return checksum, *function(chunk, start, *args)


def block_sums(
    questions: list[tuple[Any, View, int]],
    block_of: Any,
    locate: Any,
    chunk: Chunk,
    start: int | None,
    *table: Array,
) -> Sums:
    """Weigh a chunk once, and return the sums of each function under its view."""
    counts = table[0][:, locate(chunk, start, *table[1:])] if table else None
    block = block_of(chunk, counts=counts)
    return tuple(function(replace(block, view=view)) for function, view, _ in questions)


def by_hash(chunk: Chunk, start: int | None, first: Array, hashes: Array) -> Any:
    """Find a chunk's rows among the gathered ones."""
    if start is None:
        return first.take(hashes.searchsorted(chunk.hashes), mode="clip")
    return slice(start, start + chunk.n_rows)


def _strata(chunk: Chunk, by_weight: bool) -> tuple[Array, Array]:
    """List the classes as they appear, and give each row twice its class's rank.

    `by_weight` adds 1 for a row without weight. Such small integers sort fast.
    """
    order = np.unique(chunk.labels, return_index=True)[1].argsort()
    ranks = (2 * order.argsort()).astype(np.min_scalar_type(2 * len(order)))
    strata = ranks.take(chunk.labels)
    return order, strata + (chunk.weights == 0) if by_weight else strata


def tally(by_weight: bool, classes: Array, chunk: Chunk) -> tuple[Any, ...]:
    """Return each stratum's class, whether it has weight, and its size."""
    order, strata = _strata(chunk, by_weight)
    strata, sizes = np.unique(strata, return_counts=True)
    labels = targets.positions(chunk.classes, classes)[order[strata // 2]]
    return chunk.glance, labels, strata % 2 == 0, sizes


def by_stratum(by_weight: bool, chunk: Chunk, start: int | None) -> Any:
    """Find a chunk's rows in a list that has them sorted by stratum."""
    if start is None:
        raise unpaired("y", CHANGED)
    places, strata = np.empty(chunk.n_rows, np.intp), _strata(chunk, by_weight)[1]
    places[strata.argsort(kind="stable")] = np.arange(start, start + chunk.n_rows)
    return places


def class_totals(block: Block) -> Sums:
    """Sum the weights of each class."""
    assert block.all_weights is not None
    return (sum_by_class(block.labels, block.all_weights, block.n_classes),)


def hits(predict: Any, chunk: Chunk, start: int | None) -> Sums:
    """Weigh the rows that are predicted right, and all rows."""
    truth = chunk.classes[chunk.labels]
    return (targets.hits(truth, predict(chunk.X, chunk.offset), chunk.weights),)


def columns(classes: Array, chunk: Chunk) -> tuple[Any, dict[str, Array]]:
    """Return what a splitter or a scorer may read, with hashes in place of X."""
    columns = {
        n: np.asarray(v) for n, v in chunk.inputs.items() if n != "X" and np.ndim(v)
    }
    columns["sample_weight"] = chunk.weights > 0  # the weights themselves stay here
    return chunk.glance, columns | {"X": chunk.hashes, "y": chunk.labels_among(classes)}


def keyed(function: Any, chunk: Chunk) -> tuple[Array, Array]:
    """Return a function of the rows, with each row's hash."""
    return chunk.hashes, function(chunk)
