"""Cut labels, weights and groups as a Dask X is cut, and know a row by its values."""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask.base import compute, persist
from dask.delayed import delayed
from dask.sizeof import sizeof
from scipy import sparse

from sklearn_gdlogreg._data.features import require_length, take_rows
from sklearn_gdlogreg._data.lineage import joint_chunks
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._types import Array

Chunks = dict[str, Any]  # by the name of the input

PIECE_BYTES = 2**23  # Dask warns of a graph that holds much more data


def paired_chunks(inputs: Mapping[str, Any], guess: bool = False) -> list[Chunks]:
    """Return each lazy chunk of "X", with the same rows of the other inputs.

    An input that is no array is the same for all chunks. With `guess`, equally many
    chunks of unknown lengths are taken to match, and the caller must check that.
    """
    arrays = {name: v for name, v in inputs.items() if getattr(v, "ndim", 0)}
    chunks = joint_chunks(arrays)
    is_alike = all(len(chunks.get(n, ())) == len(chunks["X"]) for n in arrays)
    if not (guess and is_alike and not all(map(_has_lengths, arrays.values()))):
        chunks = _recut(arrays, chunks)
    return [
        {**inputs, **{name: chunks[name][i] for name in arrays}}
        for i in range(len(chunks["X"]))
    ]


def _recut(arrays: Chunks, chunks: Chunks) -> Chunks:
    lazy_lengths = {name: _lengths(arrays[name], chunks[name]) for name in chunks}
    (lengths,) = compute(lazy_lengths, optimize_graph=False)
    spans, cut = list(pairwise(accumulate(lengths["X"], initial=0))), dict(chunks)
    for name, values in arrays.items():
        n_rows = sum(lengths[name]) if name in lengths else len(values)
        require_length(name, n_rows, spans[-1][1])
        if name not in lengths:
            cut[name] = send([take_rows(values, slice(*span)) for span in spans])
        elif lengths[name] != lengths["X"]:
            cut[name] = [_cut(chunks[name], lengths[name], *span) for span in spans]
    return cut


def _has_lengths(values: Any) -> bool:
    return isinstance(values, da.Array) and not np.isnan(values.shape[0])


def _lengths(values: Any, chunks: list[Any]) -> list[Any]:
    if _has_lengths(values):
        return list(values.chunks[0])
    return [delayed(_length)(chunk) for chunk in chunks]


def _length(chunk: Any) -> int:
    return int(chunk.shape[0])


def _cut(chunks: list[Any], lengths: list[int], start: int, stop: int) -> Any:
    spans = pairwise(accumulate(lengths, initial=0))
    pieces = [
        delayed(take_rows)(chunk, slice(max(start - first, 0), stop - first))
        for chunk, (first, last) in zip(chunks, spans, strict=True)
        if first <= stop and start <= last
    ]
    return delayed(_concatenate)(pieces)


def _concatenate(pieces: list[Any]) -> Any:
    if hasattr(pieces[0], "iloc"):
        import pandas as pd

        return pd.concat(pieces)
    return np.ma.concatenate(pieces)


def send(pieces: list[Any]) -> list[Any]:
    """Leave values with the workers. A task, unlike scattered data, outlives them."""
    lazy = [delayed(itemgetter(0))([delayed(p, traverse=False)]) for p in pieces]
    step = max(PIECE_BYTES // max(1, *map(sizeof, pieces)), 1)
    groups = (lazy[i : i + step] for i in range(0, len(lazy), step))
    return [sent for group in groups for sent in persist(*group)]


class Broadcast:
    """An array (..., rows) of any size, left with the workers while this lives."""

    def __init__(self, values: Array) -> None:
        pieces = np.array_split(values, values.nbytes // PIECE_BYTES + 1, axis=-1)
        self._pieces = send(pieces)  # dropping them would race their use
        self.lazy = self._pieces[0]
        if len(pieces) > 1:
            self.lazy = delayed(np.concatenate)(self._pieces, axis=-1).persist()


def scramble(bits: Array) -> Array:
    """Let each bit of an unsigned 64-bit integer affect all of the others."""
    bits = bits ^ (high := bits >> 32)
    for _ in range(2):  # in place, as a worker pays for each new page of memory
        bits *= 0x9E3779B97F4A7C15
        bits ^= np.right_shift(bits, 32, out=high)
    return bits


def row_hashes(X: Matrix) -> Array:
    """Hash each row's entries, in integers, which no order of summing changes."""
    counts = np.arange(1, 2 * X.shape[1] + 1, dtype=np.uint64)
    hashes = np.zeros(X.shape[0], np.uint64)
    # Round numbers have no low bits to multiply, so the bytes are read both ways.
    for order, factors in zip("<>", scramble(counts).reshape(2, -1), strict=True):
        bits = np.dtype(f"{order}u{X.itemsize}")
        if sparse.issparse(X.X):
            terms = X.X.data.view(bits) * factors[X.X.indices]
            hashes += np.diff(np.insert(terms.cumsum(), 0, 0)[X.X.indptr])
        else:
            hashes += np.einsum("ij,j->i", X.X.view(bits), factors)
    return hashes
