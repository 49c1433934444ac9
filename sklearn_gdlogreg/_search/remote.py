"""Let a scorer predict on rows that stay on Dask or a device, from their scores."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from sklearn_gdlogreg._estimator.dataset import Dataset
from sklearn_gdlogreg._estimator.prediction import Predictor
from sklearn_gdlogreg._types import Floats

UNREAD = (
    "X stays on Dask or on its device, so a scorer can only pass it to the model's "
    "predictions. Give what it needs of X as sample_weight or as routed metadata."
)


@dataclass(frozen=True)
class RemoteRows:
    """What a scorer gets in place of X. It must not take the scores for features."""

    _scores: Floats
    _n_columns: int

    @classmethod
    def for_model(cls, model: Any, data: Dataset) -> "RemoteRows":
        """Gather a model's scores, and change it so that it predicts from them."""
        own, n_outputs = model._predictor(data.features), len(model.coef_)
        scores = np.asarray(data.apply(lambda X, _: own.decision_function(X, None)))
        vars(model).pop("feature_names_in_", None)
        identity = Predictor(np.eye(n_outputs), np.zeros(n_outputs), model.classes_)
        model._predictor, model.n_features_in_ = lambda _: identity, n_outputs
        predict, score = model._predict, model.score
        model._predict = lambda method, X, offset: predict(method, X._scores, offset)
        model.score = lambda X, *args, **more: score(X._scores, *args, **more)
        return cls(scores.reshape(-1, n_outputs), data.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """Return that of the rows."""
        return len(self), self._n_columns

    def __len__(self) -> int:
        return len(self._scores)

    def __getitem__(self, rows: Any) -> "RemoteRows":
        if isinstance(rows, tuple | str):
            raise TypeError(UNREAD)
        return RemoteRows(self._scores[rows], self._n_columns)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(UNREAD)
