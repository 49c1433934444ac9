"""The checked arguments of a fit, and the weighted problems that they pose."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.block import Block, View
from sklearn_gdlogreg._data.features import Features, LocalFeatures, RowFunction, gather
from sklearn_gdlogreg._data.rows import (
    LocalRows,
    Rows,
    Weights,
    count_outputs,
    sum_by_class,
)
from sklearn_gdlogreg._descent.transforms import Problem
from sklearn_gdlogreg._estimator import targets
from sklearn_gdlogreg._estimator.constraints import check_constraints
from sklearn_gdlogreg._estimator.features import explain_not_finite
from sklearn_gdlogreg._objective.columns import NotFiniteError
from sklearn_gdlogreg._objective.penalty import Constraints
from sklearn_gdlogreg._types import Array, Floats, Indices, Mask


@dataclass
class Dataset(ABC):
    """X, y, weights and offset. Whatever it gives for each row is in one order."""

    features: Features
    shape: tuple[int, int]
    classes: Array
    offset: Any  # None, one number, or shaped like the scores

    @property
    @abstractmethod
    def host_labels(self) -> Indices:
        """Return each row's position in `classes`."""

    @property
    @abstractmethod
    def sample_weight(self) -> Floats | None:
        """Return each row's weight, if any was given."""

    @abstractmethod
    def among(self, classes: Array) -> "Dataset":
        """Return the rows with their labels as positions in a wider set of classes."""

    @abstractmethod
    def gather(self, name: str, values: Any) -> Any:
        """Return another argument of the fit in memory."""

    @abstractmethod
    def apply(self, function: RowFunction) -> Array:
        """Return a function of the rows in memory."""

    @abstractmethod
    def class_totals(self, counts: Floats) -> Floats:
        """Sum `sample_weight` times counts (folds, rows), as (folds, classes)."""

    @abstractmethod
    def folds(self, counts: Floats, factors: Floats | None) -> Rows:
        """Return the rows of some folds, each row so many times (folds, rows).

        Given factors (folds, classes), those and `sample_weight` multiply the counts.
        """

    @abstractmethod
    def weighted(self, class_weight: Any) -> Rows:
        """Return all rows, weighted by `sample_weight` and by class."""

    def for_strata(self, by_weight: bool) -> "Dataset":
        """Return the rows for a stratified split, which needs each class's order alone.

        They serve for folds and nothing else. `by_weight` is for `with_weight`.
        """
        del by_weight
        return self

    def hits(self, predict: RowFunction) -> Floats:
        """Return the weight of the rows that are predicted right, and of all."""
        truth = self.classes[self.host_labels]
        return targets.hits(truth, self.apply(predict), self.sample_weight)

    @property
    def has_weight(self) -> bool:
        """Say whether any row has a `sample_weight` above zero."""
        return self.sample_weight is None or bool(self.sample_weight.any())

    @property
    def parameter_shape(self) -> tuple[int, int]:
        """Return (columns + 1, outputs)."""
        return self.shape[1] + 1, count_outputs(len(self.classes))

    @property
    def with_weight(self) -> Mask:
        """Mark the rows whose `sample_weight` is above zero."""
        weights = self.sample_weight
        return np.ones(self.shape[0], bool) if weights is None else weights > 0

    def counts(self, *folds: Indices) -> Floats:
        """Count how often each fold lists each row."""
        n_rows = self.shape[0]
        return np.array([np.bincount(rows, minlength=n_rows) for rows in folds], float)

    def class_factors(self, class_weight: Any, counts: Floats) -> Floats:
        """Return the class weights (folds, classes), each by its fold's own rows."""
        totals: Floats = np.ones((len(counts), len(self.classes)))
        if class_weight == "balanced":
            totals = self.class_totals(counts)
        return np.array(
            [targets.class_factors(class_weight, self.classes, t) for t in totals]
        )

    def _by_class(self, values: Floats) -> Floats:
        return sum_by_class(self.host_labels, values, len(self.classes))

    def problem(
        self,
        rows: Rows,
        model: Any,
        n_passes: float,
        constraints: Constraints | None = None,
    ) -> Problem:
        """Pose a model's problem on these rows, which reads X for the first time."""
        constraints = check_constraints(model) if constraints is None else constraints
        if not rows.weights.present.any():
            raise ValueError("class_weight leaves no row with a weight above zero.")
        try:
            return Problem.of(
                rows.for_passes(n_passes), bool(model.fit_intercept), constraints
            )
        except NotFiniteError:
            explain_not_finite(self.features)


@dataclass
class LocalDataset(Dataset):
    """The arguments are in this process, in memory or on a device."""

    features: LocalFeatures
    labels: Array  # positions in `classes`, beside X if y came from its device
    weights: Floats | None
    present: Any = True  # which of the classes y holds

    @cached_property
    def host_labels(self) -> Indices:
        """Return each row's position in `classes`."""
        labels: Indices = gather(self.labels)
        return labels

    @property
    def sample_weight(self) -> Floats | None:
        """Return each row's weight, if any was given."""
        return self.weights

    def among(self, classes: Array) -> "LocalDataset":
        """Return the rows with their labels as positions in a wider set of classes."""
        places = targets.positions(self.classes, classes)
        present = np.bincount(places, minlength=len(classes)) > 0
        labels = targets.relabelled(self.host_labels, places)
        return replace(self, classes=classes, labels=labels, present=present)

    def gather(self, name: str, values: Any) -> Any:
        """Return another argument of the fit in memory."""
        return gather(values)

    def apply(self, function: RowFunction) -> Array:
        """Return a function of the rows in memory."""
        return gather(self.features.map(function, len(self.classes), self.offset))

    def class_totals(self, counts: Floats) -> Floats:
        """Sum `sample_weight` times counts (folds, rows), as (folds, classes)."""
        return self._by_class(counts if self.weights is None else counts * self.weights)

    def folds(self, counts: Floats, factors: Floats | None) -> Rows:
        """Return the rows of some folds, each row so many times (folds, rows)."""
        if factors is not None:
            counts = counts * factors.take(self.host_labels, axis=1)
            counts *= 1 if self.weights is None else self.weights
        unit = float(counts.max()) or 1.0
        scaled = counts / unit
        lightest = float(scaled.min(where=scaled > 0, initial=1))
        weights = Weights.of(self._by_class(scaled), lightest, unit)
        return LocalRows.of(self._block(self.features.matrix.place(scaled)), weights)

    def weighted(self, class_weight: Any) -> Rows:
        """Return all rows, weighted by `sample_weight` and by class."""
        if class_weight is None and self.weights is None:
            present = np.full((1, len(self.classes)), self.present)
            totals = np.array([float(self.shape[0])])
            return LocalRows.of(self._block(None), Weights(totals, 1.0, 1.0, present))
        once = np.ones((1, self.shape[0]))
        return self.folds(once, self.class_factors(class_weight, once))

    def _block(self, weights: Array | None) -> Block:
        X = self.features.matrix
        labels = self.labels if X.xp is np else X.place(self.labels, X.xp.int32)
        n_classes, offset = len(self.classes), self.offset
        if offset is not None:
            targets.check_offset_shape(offset, n_classes)
            offset = X.place(targets.as_offset(offset, X.shape[0]), X.xp.float64)
        return Block(X, labels, weights, n_classes, View(X.precision), offset)
