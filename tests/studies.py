"""A scorecard and a study, which each kind of data must repeat."""

import numpy as np
from numpy.testing import assert_allclose

from sklearn_gdlogreg import (
    GDLogisticRegression,
    GDLogisticRegressionCV,
    logistic_path,
    summarize,
)
from tests.data import blobs

FACTOR = np.array([0, 1, 2, 0.5, 1])
LOWER = np.array([-np.inf, 0, 0, -0.1, 0.2])
UPPER = np.array([np.inf, np.inf, 0.3, 0.1, np.inf])
CONSTRAINED = {"penalty_factor": FACTOR, "bounds": (LOWER, UPPER)}


def offset_for(y):
    """Draw an offset that knows something of the labels."""
    k = len(np.unique(y))
    offset = np.random.default_rng(5).normal(size=(len(y), k)) + np.eye(k)[y] / 2
    return offset[:, 1] - offset[:, 0] - 1 if k == 2 else offset


def assert_studies_agree(put, fetch, n_classes):
    """Compare the results on arrays that `put` has moved with those on NumPy."""
    X, y = blobs(300, 5, n_classes)
    offset, weights = offset_for(y), np.arange(len(y)) % 3 + 0.5

    def results(put, fetch):
        data, given = (put(X), put(y)), {"offset": put(offset)}
        weighted = {"sample_weight": put(weights), **given}
        model = GDLogisticRegression(l1_ratio=0.5, **CONSTRAINED).fit(*data, **weighted)
        yield model.coef_
        yield fetch(model.predict_proba(data[0], **given))
        yield fetch(model.decision_function(data[0], offset=0.5))
        yield model.score(*data, **weighted)
        yield model.partial_fit(*data, **given).coef_
        yield logistic_path(*data, alphas=2, **CONSTRAINED, **given).coefs
        for scoring in ("neg_log_loss", "accuracy"):
            search = GDLogisticRegressionCV(
                alphas=[3], cv=2, scoring=scoring, **CONSTRAINED
            )
            yield search.fit(*data, **weighted).best_score_
        model = GDLogisticRegression(alpha=0).fit(*data, **weighted)
        for covariance in ("model", "robust"):
            yield summarize(model, *data, covariance=covariance, **weighted).covariance

    for found, expected in zip(
        results(put, fetch), results(np.asarray, np.asarray), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-4, atol=1e-7)
