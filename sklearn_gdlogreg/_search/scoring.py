"""Score a fold's models with the user's scorer, and route metadata to it."""

import warnings
from copy import copy
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.exceptions import UndefinedMetricWarning

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.features import is_on_dask, is_on_device, take_rows
from sklearn_gdlogreg._data.rows import Rows
from sklearn_gdlogreg._estimator.base import model_attributes
from sklearn_gdlogreg._estimator.callbacks import routing_enabled
from sklearn_gdlogreg._estimator.dataset import Dataset
from sklearn_gdlogreg._estimator.targets import as_weights
from sklearn_gdlogreg._search.remote import RemoteRows
from sklearn_gdlogreg._types import Array, Floats, Indices


def make_scorer(scoring: Any) -> Any:
    """Return a scorer. With routing on, a named one asks for `sample_weight`."""
    if callable(scoring):
        return scoring
    scorer = metrics.get_scorer(scoring or "accuracy")
    return scorer.set_score_request(sample_weight=True) if routing_enabled() else scorer


def readable(classes: Array) -> Array:
    """Return the classes, or their positions if scikit-learn takes no such labels."""
    is_plain = classes.dtype.kind in "biuf" or isinstance(classes[0], str)
    return classes if is_plain else np.arange(len(classes))


def gather_routed(
    data: Dataset, sources: dict[str, str], params: dict[str, Any]
) -> dict[str, Any]:
    """Return arguments of `fit` in memory, under the names that they are routed to."""
    params = {**params, "offset": data.offset}
    return {
        name: data.sample_weight
        if source == "sample_weight"
        else data.gather(source, params[source])
        for name, source in sources.items()
    }


@dataclass
class Scoring:
    """Calls `scorer(model, X, y, **metadata)` on the validation rows of a fold."""

    search: Any  # copies of it stand in for the models of the folds
    scorer: Any
    X: Any  # as the user gave it, so that a scorer finds its column names
    data: Dataset
    sources: dict[str, str]  # which argument of `fit` each of the scorer's comes from
    params: dict[str, Any]  # those arguments

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """Return the scorer's arguments, in memory."""
        found = gather_routed(self.data, self.sources, self.params)
        if (weights := found.get("sample_weight")) is not None:
            found["sample_weight"] = as_weights(weights, self.data.shape[0])
        return found

    @cached_property
    def _offset(self) -> Any:
        return self.data.gather("offset", self.data.offset)

    def held_out(self, counts: Floats) -> Rows:
        """Return the test rows (folds, rows), weighted as the scorer weighs them."""
        data, source = self.data, self.sources.get("sample_weight")
        if source == "sample_weight":  # which need not leave the rows
            return data.folds(counts, data.class_factors(None, counts))
        return data.folds(
            counts * self.metadata["sample_weight"] if source else counts, None
        )

    @property
    def is_log_loss(self) -> bool:
        """Say whether the score is the loss that the search computes anyway."""
        return self.scorer is None or self.search.scoring == "neg_log_loss"

    def __call__(self, thetas: list[Floats], rows: Indices) -> list[float]:
        """Score each model on these rows."""
        metadata = {
            name: take_rows(value, rows) if self._is_per_row(value) else value
            for name, value in self.metadata.items()
        }
        try:
            return self._weighted_if_able(thetas, rows, metadata)
        except ValueError as refusal:
            # Many metrics refuse a fold that lacks a class. Add a weightless row of it.
            labels = self.data.host_labels
            firsts = np.unique(labels, return_index=True)[1]
            added = np.delete(firsts, labels[rows])
            if not len(added) or metadata.keys() - {"sample_weight"}:
                raise
            weights = metadata.get("sample_weight", np.ones(len(rows)))
            padded = {"sample_weight": np.pad(weights, (0, len(added)))}
            try:
                return self._scores(thetas, np.append(rows, added), padded)
            except TypeError:  # it takes no weights, so that row would count
                raise refusal from None

    def _weighted_if_able(
        self, thetas: list[Floats], rows: Indices, metadata: dict[str, Any]
    ) -> list[float]:
        try:
            return self._scores(thetas, rows, metadata)
        except TypeError as error:
            takes_no_weights = "sample_weight" in str(error)
            if not takes_no_weights or not metadata or routing_enabled():
                raise
            return self._scores(thetas, rows, {})

    @cached_property
    def metric(self) -> Any:
        """Return the scorer's metric with its arguments, if it is scikit-learn's."""
        if not isinstance(self.scorer, type(metrics.get_scorer("accuracy"))):
            return None
        # A scorer has no public way to show these. Its repr fails on 1.6 for a partial.
        metric = partial(self.scorer._score_func, **self.scorer._kwargs)
        module = getattr(metric.func, "__module__", None) or ""
        return metric if module.startswith("sklearn.") else None

    @cached_property
    def _classes(self) -> Array:
        """Return the labels that the scorer is to see, which may be 0, 1 and so on.

        scikit-learn's metrics take 1 for the positive class. A metric of the user's, or
        one that is told of labels, needs the real ones.
        """
        classes, metric = self.data.classes, self.metric
        given = {**metric.keywords, **self.sources} if metric else {}
        if not metric or any(given.get(n) is not None for n in ("pos_label", "labels")):
            return readable(classes)
        takes_sides = "pos_label" in signature(metric).parameters
        if classes.dtype.kind in "biuf" and not (takes_sides and len(classes) == 2):
            return classes  # whose distances may matter
        return np.arange(len(classes))

    def _is_per_row(self, value: Any) -> bool:
        return bool(np.shape(value)[:1] == self.data.shape[:1])

    def _scores(
        self, thetas: list[Floats], rows: Indices, metadata: dict[str, Any]
    ) -> list[float]:
        classes = self._classes
        y = classes[self.data.host_labels[rows]]
        remote = is_on_dask(self.X) or is_on_device(self.X)
        X = None if remote else take_rows(self.X, rows)
        offset = self._offset[rows] if np.ndim(self._offset) else self._offset
        scores = []
        for theta in thetas:
            model = self._unfitted()
            vars(model).update(model_attributes(theta, self.data), classes_=classes)
            model._known_offset = offset  # a scorer passes none to its predictions
            if remote:
                X = RemoteRows.for_model(model, self.data)[rows]
            scores.append(self._score(model, X, y, metadata))
        return scores

    def _unfitted(self) -> Any:
        """Copy the search without what an earlier fit has left, but for its columns."""
        model = copy(self.search)
        for name in list(vars(model)):
            if name.endswith("_") and not name.endswith("_in_"):
                delattr(model, name)
        return model

    def _score(self, model: Any, X: Any, y: Any, metadata: dict[str, Any]) -> float:
        # A slow candidate may predict one class only, which is no news to the user.
        with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
            return float(self.scorer(model, X, y, **metadata))
