"""What the workers do with one chunk of a `DaskDataset`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from sklearn_gdlogreg._data.block import Block, View
from sklearn_gdlogreg._data.distributed import (
    as_matrix,
)
from sklearn_gdlogreg._data.lineage import unpaired
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.pairing import (
    row_hashes,
    scramble,
)
from sklearn_gdlogreg._data.rows import Sums, sum_by_class
from sklearn_gdlogreg._data.threads import own_threads
from sklearn_gdlogreg._estimator import targets
from sklearn_gdlogreg._types import Array

N_GLANCED = 512  # evenly spaced rows, which show whether a chunk has been reordered
CHANGED = "they, or their labels, changed between two computations"


class Chunk:
    """One chunk of the inputs, checked, on a worker."""

    def __init__(self, inputs: Mapping[str, Any], dtype: Any) -> None:
        self.inputs, self.X = inputs, as_matrix(inputs["X"], dtype)
        self.n_rows = self.X.shape[0]
        lengths = {getattr(v, "shape", ())[:1] for v in inputs.values()}
        if lengths - {(), (self.n_rows,)}:
            raise unpaired("y", CHANGED)
        self.classes, self.labels = targets.encode_labels(inputs["y"])
        self.weights = targets.as_weights(inputs.get("sample_weight", 1), self.n_rows)
        offset = inputs.get("offset")
        self.offset = None if offset is None else targets.as_numbers("offset", offset)

    def labels_among(self, classes: Array) -> Array:
        """Return each row's position in the classes of all chunks."""
        return targets.positions(self.classes, classes)[self.labels]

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


def take_census(chunk: Chunk) -> Census:
    """Count, weigh and hash a chunk."""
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
def apply(inputs: Any, dtype: Any, function: Any, *args: Any) -> Any:
    """Check the inputs of a chunk, and return `function(chunk, *args)`."""
    return function(Chunk(inputs, dtype), *args)


def each(chunks: list[Any], dtype: Any, function: Any, *args: Any) -> list[Any]:
    """Return `function(chunk, *args)` of every chunk, from one round."""
    lazy = [delayed(apply)(chunk, dtype, function, *args) for chunk in chunks]
    return list(compute(*lazy, optimize_graph=False))


def checked(chunk: Chunk, function: Any, seen: Any, *args: Any) -> Sums:
    """Put the chunk's checksum before the sums of a function."""
    if not chunk.n_rows:
        return ()
    first_glance, checksum, gathered_glance, start = seen
    if chunk.glance != first_glance:
        checksum = chunk.hashes.sum(keepdims=True)
    start = start if chunk.glance == gathered_glance else None
    return checksum, *function(chunk, start, *args)


def block_sums(
    function: Any, view: View, classes: Array, factors: Any, chunk: Chunk, *place: Any
) -> Sums:
    """Weigh a chunk by class and by fold, and return the sums of a function."""
    labels, (start, locate, table) = chunk.labels_among(classes), place
    weights = None if factors is None else chunk.weights * factors[:, labels]
    if table:
        counts = table[0][:, locate(chunk, start, *table[1:])]
        weights = counts if weights is None else weights * counts
    weights = None if weights is None else chunk.X.place(weights)
    offset = chunk.offset
    offset = None if offset is None else targets.as_offset(offset, chunk.n_rows)
    sums: Sums = function(Block(chunk.X, labels, weights, len(classes), view, offset))
    return sums


def by_hash(chunk: Chunk, start: int | None, first: Array, hashes: Array) -> Any:
    """Find a chunk's rows among the gathered ones."""
    if start is None:
        return first.take(hashes.searchsorted(chunk.hashes), mode="clip")
    return slice(start, start + chunk.n_rows)


def _strata(chunk: Chunk, by_weight: bool) -> Array:
    """Rank the classes as they appear. `by_weight` sets weightless rows apart."""
    firsts = np.unique(chunk.labels, return_index=True)[1]
    return 2 * firsts[chunk.labels] + (by_weight & (chunk.weights == 0))


def tally(chunk: Chunk, by_weight: bool, classes: Array) -> tuple[Any, ...]:
    """Return each stratum's class, whether it has weight, and its size."""
    strata, sizes = np.unique(_strata(chunk, by_weight), return_counts=True)
    return (
        chunk.glance,
        chunk.labels_among(classes)[strata // 2],
        strata % 2 == 0,
        sizes,
    )


def by_stratum(by_weight: bool, chunk: Chunk, start: int | None) -> Any:
    """Find a chunk's rows in a list that has them sorted by stratum."""
    if start is None:
        raise unpaired("y", CHANGED)
    places = np.empty(chunk.n_rows, np.intp)
    places[_strata(chunk, by_weight).argsort(kind="stable")] = np.arange(chunk.n_rows)
    return start + places


def class_totals(block: Block) -> Sums:
    """Sum the weights of each class."""
    assert block.all_weights is not None
    return (sum_by_class(block.labels, block.all_weights, block.n_classes),)


def hits(chunk: Chunk, start: int | None, predict: Any) -> Sums:
    """Weigh the rows that are predicted right, and all rows."""
    truth = chunk.classes[chunk.labels]
    return (targets.hits(truth, predict(chunk.X, chunk.offset), chunk.weights),)


def columns(chunk: Chunk, classes: Array) -> tuple[Any, dict[str, Array]]:
    """Return what a splitter or a scorer may read, with hashes in place of X."""
    columns = {
        n: np.asarray(v) for n, v in chunk.inputs.items() if n != "X" and np.ndim(v)
    }
    columns["sample_weight"] = chunk.weights > 0  # the weights themselves stay here
    return chunk.glance, columns | {"X": chunk.hashes, "y": chunk.labels_among(classes)}


def keyed(chunk: Chunk, function: Any) -> tuple[Array, Array]:
    """Return a function of the rows, with each row's hash."""
    return chunk.hashes, function(chunk)
