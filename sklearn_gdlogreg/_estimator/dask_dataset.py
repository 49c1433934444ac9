"""A `Dataset` on Dask, where each task reads a chunk with its labels and weights.

Rows may change their order and their chunk from one round to the next. The sum of their
hashes may not: that is how each round shows that every row still has its own label.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.block import View
from sklearn_gdlogreg._data.distributed import DaskFeatures, DaskRows
from sklearn_gdlogreg._data.features import RowFunction
from sklearn_gdlogreg._data.lineage import is_shuffled, unpaired
from sklearn_gdlogreg._data.pairing import Broadcast, paired_chunks
from sklearn_gdlogreg._data.rounds import Rounds
from sklearn_gdlogreg._data.rows import Rows, Sums, Weights
from sklearn_gdlogreg._estimator import dask_tasks as tasks
from sklearn_gdlogreg._estimator import targets
from sklearn_gdlogreg._estimator.dataset import Dataset
from sklearn_gdlogreg._types import Array, Floats, Indices, Mask


@dataclass
class DaskDataset(Dataset):
    """Only a splitter or a scorer, which need whole columns, make it gather any."""

    rounds: Rounds
    census: list[tasks.Census]
    samples: list[dict[str, Any]]
    moments: Sums  # of the rows, if they have no weights

    @classmethod
    def of(
        cls, features: DaskFeatures, inputs: Mapping[str, Any], is_for_fit: bool
    ) -> "DaskDataset":
        """Pair "y" and the other inputs with X, and check them."""
        for guess in (True, False):  # which spares a round for the lengths
            rounds = Rounds(paired_chunks({"X": features.X, **inputs}, guess))
            known = features.dtype, len(rounds.chunks), is_for_fit
            found = rounds.total(partial(tasks.first_round, *known), features.n_columns)
            if found and len(census := found[0]) == len(rounds.chunks):
                break
        else:
            raise unpaired("y", tasks.CHANGED)
        tasks.check_indexes(census)
        shape = sum(found.glance[0] for found in census), features.n_columns
        seen = [found.classes for found in census if len(found.classes)]
        classes, _ = targets.encode_labels(np.concatenate(seen or [[]]))
        return cls(features, shape, classes, inputs.get("offset"), rounds, *found)

    def among(self, classes: Array) -> "DaskDataset":
        """Return the rows with their labels as positions in a wider set of classes."""
        targets.positions(self.classes, classes)
        return replace(self, classes=classes)

    def for_strata(self, by_weight: bool) -> Dataset:
        """Return the rows in an order that the sizes of the classes describe."""
        if is_shuffled(self.rounds.chunks[0]["X"]):
            return self
        tallies = self._each(tasks.tally, by_weight, self.classes)
        if [glance for glance, *_ in tallies] != [c.glance for c in self.census]:
            return self  # a function of the user's reorders them
        known = {field.name: getattr(self, field.name) for field in fields(DaskDataset)}
        return SortedDaskDataset(**known, by_weight=by_weight, tallies=tallies)

    @cached_property
    def _census_totals(self) -> Floats:
        """Sum `sample_weight` over each class."""
        totals = np.zeros(len(self.classes))
        for found in self.census:
            totals[targets.positions(found.classes, self.classes)] += found.totals
        return totals

    @property
    def has_weight(self) -> bool:
        """Say whether any row has a `sample_weight` above zero."""
        return bool(self._census_totals.any())

    def _confirm(self, checksum: Array) -> bool:
        return bool(checksum == np.sum([found.checksum for found in self.census]))

    def _each(self, function: Any, *args: Any) -> list[Any]:
        """Return `function(*args, chunk)` of every chunk, from one round."""
        job = partial(tasks.apply, self.features.dtype, partial(function, *args))
        return self.rounds.each(job)

    def _total(self, function: Any, size: int, table: Sequence[Broadcast] = ()) -> Sums:
        """Sum `function(chunk, start, *table)` in a round that passes the checksum.

        `start` is the chunk's first row among the gathered ones, or None if reordered.
        """
        glances = self._gathered[0] if table else [c.glance for c in self.census]
        starts = accumulate((n_rows for n_rows, _ in glances), initial=0)
        known = zip(self.census, glances, starts, strict=False)
        own = [((first.glance, first.checksum, *place),) for first, *place in known]
        job = partial(
            tasks.apply, self.features.dtype, partial(tasks.checked, function)
        )
        for _ in range(2):  # a lost worker can mix two runs of a shuffle, once
            checksum, *sums = self.rounds.total(
                job, size, own, [part.lazy for part in table]
            )
            if self._confirm(checksum):
                return tuple(sums)
        raise unpaired("y", tasks.CHANGED)

    @cached_property
    def _gathered(self) -> tuple[Any, dict[str, Array]]:
        """Gather all inputs in one round, with the hashes in place of X."""
        found = self._each(tasks.columns, self.classes)
        glances, pieces = zip(*found, strict=True)
        columns = {n: np.concatenate([p[n] for p in pieces]) for n in pieces[0]}
        if not self._confirm(columns["X"].sum()):
            raise unpaired("y", tasks.CHANGED)
        return glances, columns

    @cached_property
    def _index(self) -> tuple[Array, ...]:
        """Return the sorted hashes, a row of each, and each row's place among them."""
        return np.unique(self._gathered[1]["X"], return_index=True, return_inverse=True)

    @property
    def host_labels(self) -> Indices:
        """Return each row's position in `classes`."""
        return self._gathered[1]["y"]  # type: ignore[no-any-return]

    @property
    def with_weight(self) -> Mask:
        """Mark the rows whose `sample_weight` is above zero."""
        return self._gathered[1]["sample_weight"]  # type: ignore[no-any-return]

    @cached_property
    def sample_weight(self) -> Floats | None:
        """Gather each row's weight, if any was given."""
        return self._per_row(attrgetter("weights")) if self._is_weighted else None

    @property
    def _is_weighted(self) -> bool:
        return "sample_weight" in self.rounds.chunks[0]

    def gather(self, name: str, values: Any) -> Any:
        """Return an input in memory, in the order of `host_labels`."""
        return self._gathered[1].get(name, values)

    def apply(self, function: RowFunction) -> Array:
        """Return a function of the rows in memory, in the order of `host_labels`."""
        return self._per_row(lambda chunk: function(chunk.X, chunk.offset))

    def _per_row(self, function: Callable[[tasks.Chunk], Array]) -> Array:
        pieces = self._each(tasks.keyed, function)
        hashes, results = map(np.concatenate, zip(*pieces, strict=True))
        if not self._confirm(hashes.sum()):
            raise unpaired("y", tasks.CHANGED)
        return results[np.unique(hashes, return_index=True)[1]][self._index[2]]

    def hits(self, predict: RowFunction) -> Floats:
        """Return the weight of the rows that are predicted right, and of all."""
        return self._total(partial(tasks.hits, predict), 2)[0]  # type: ignore[no-any-return]

    def weighted(self, class_weight: Any) -> Rows:
        """Return all rows, weighted by `sample_weight` and by class."""
        totals = self._census_totals[None, :]
        factors = targets.class_factors(class_weight, self.classes, totals[0])[None, :]
        weights = self._weights(totals, factors)
        is_even = class_weight is None and not self._is_weighted
        scaled = None if is_even else factors / weights.unit
        rows = self._rows(weights, scaled, [])
        if self.samples:
            sample = tasks.joined(self.samples, self.features.dtype)
            rows = replace(rows, sampled=sample.block(self.classes, scaled))
        return replace(rows, plain_moments=self.moments) if is_even else rows

    def class_totals(self, counts: Floats) -> Floats:
        """Sum `sample_weight` times counts (folds, rows), as (folds, classes)."""
        if not self._is_weighted:
            return self._by_class(counts)
        return self._summed_by_class(self._table(self._shared(counts)), len(counts))

    def folds(self, counts: Floats, factors: Floats | None) -> Rows:
        """Return the rows of some folds, each row so many times (folds, rows)."""
        scale = float(counts.max()) or 1.0
        counts = self._shared(counts / scale)
        table, totals = self._table(counts), self._by_class(counts)
        least = float(counts.min(where=counts > 0, initial=1))
        if factors is None:
            return self._rows(Weights.of(totals, least, scale), None, table)
        totals = (
            self._summed_by_class(table, len(counts)) if self._is_weighted else totals
        )
        weights = self._weights(totals, factors)
        scaled = weights._replace(
            lightest=weights.lightest * least, unit=weights.unit * scale
        )
        return self._rows(scaled, factors / weights.unit, table)

    def _shared(self, counts: Floats) -> Floats:
        """Share counts among equal rows. No hash tells them apart, nor does any sum."""
        place = self._index[2]
        n_equal = np.bincount(place)
        return np.array([(np.bincount(place, v) / n_equal)[place] for v in counts])

    def _table(self, counts: Floats) -> list[Broadcast]:
        """Leave the counts with the workers, and the way from a hash to its row."""
        hashes, first, _ = self._index
        return list(map(Broadcast, (self._packed(counts), first, hashes)))

    def _packed(self, counts: Floats) -> Array:
        marks = counts > 0
        return marks if (marks == counts).all() else counts.astype(self.features.dtype)

    def _summed_by_class(self, table: list[Broadcast], n_folds: int) -> Floats:
        unit = self._census_totals.sum() / self.shape[0]  # so that float32 holds them
        factors = np.full((n_folds, len(self.classes)), 1 / unit)
        question = tasks.class_totals, View(self.features.dtype), factors.size
        totals: Floats = self._sum_over(factors, table, [question])[0][0] * unit
        return totals

    def _weights(self, totals: Floats, factors: Floats) -> Weights:
        """Summarise `sample_weight` times class factors, in units of its mean."""
        unit = float((factors * totals).sum(axis=1).max()) / self.shape[0] or 1.0
        lightest = min(found.lightest for found in self.census)
        lightest *= float(factors.min(where=factors > 0, initial=np.inf))
        return Weights.of(factors * totals / unit, lightest / unit, unit)

    def _sum_over(self, factors: Any, table: Any, questions: list[Any]) -> Sums:
        block_of = partial(tasks.Chunk.block, classes=self.classes, factors=factors)
        job = partial(tasks.block_sums, questions, block_of, self._locate)
        return self._total(job, sum(size for *_, size in questions), table)

    @property
    def _locate(self) -> Any:
        return tasks.by_hash

    def _rows(self, weights: Weights, factors: Any, table: list[Broadcast]) -> DaskRows:
        sum_over = partial(self._sum_over, factors, table)
        n_stored = sum(found.n_stored for found in self.census)
        is_sparse, dtype = n_stored < self.shape[0] * self.shape[1], self.features.dtype
        sizes = self.shape, len(self.classes), n_stored, is_sparse
        targets.check_offset_shape(self.offset, len(self.classes))
        has_offset = self.offset is not None
        return DaskRows(*sizes, dtype, weights, View(dtype), has_offset, sum_over)


@dataclass
class SortedDaskDataset(DaskDataset):
    """Each chunk is listed by stratum, so that no label has to leave the workers."""

    by_weight: bool
    tallies: list[tuple[Any, ...]]

    @cached_property
    def _gathered(self) -> tuple[Any, dict[str, Array]]:
        glances, *columns = zip(*self.tallies, strict=True)
        labels, marks, sizes = map(np.concatenate, columns)
        return glances, {
            "y": labels.repeat(sizes),
            "sample_weight": marks.repeat(sizes),
        }

    def _shared(self, counts: Floats) -> Floats:
        return counts

    def _table(self, counts: Floats) -> list[Broadcast]:
        return [Broadcast(self._packed(counts))]

    @property
    def _locate(self) -> Any:
        return partial(tasks.by_stratum, self.by_weight)
