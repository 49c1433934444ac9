"""`offset`, in predictions, folds and routing."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from sklearn_gdlogreg._data.matrices import Matrix
from tests.data import blobs
from tests.studies import offset_for

X, Y = blobs()
OFFSET = offset_for(Y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_prediction_adds_it(n_classes, monkeypatch):
    X, y = blobs(n_classes=n_classes)
    offset = offset_for(y)
    model = GDLogisticRegression().fit(X, y, offset=offset)
    monkeypatch.setattr(Matrix, "block_bytes", 2**12)
    scores = (X @ model.coef_.T + model.intercept_).squeeze() + offset
    assert_allclose(model.decision_function(X, offset=offset), scores)
    assert_allclose(model.decision_function(X), scores - offset)
    a = softmax(np.c_[0 * scores, scores] if n_classes == 2 else scores, axis=1)
    assert_allclose(model.predict_proba(X, offset=offset), a)
    assert_allclose(model.predict_log_proba(X, offset=offset), np.log(a))
    assert_array_equal(model.predict(X, offset=offset.tolist()), a.argmax(axis=1))
    assert model.score(X, y, offset=offset) == np.mean(a.argmax(axis=1) == y)


@pytest.mark.parametrize("n_rows", [200, 150_000])
@pytest.mark.parametrize("size", [-3, 200])
def test_a_constant_only_moves_the_intercept(n_rows, size):
    X, y = blobs(n_rows)
    plain, moved = (GDLogisticRegression().fit(X, y, offset=o) for o in (None, size))
    assert_allclose(moved.coef_, plain.coef_, atol=1e-3)
    assert_allclose(moved.intercept_ + size, plain.intercept_, atol=1e-3)
    start = np.logaddexp(0, size * (1 - 2.0 * y)).mean()
    assert moved.loss_curve_[0] == pytest.approx(start)


@pytest.mark.parametrize("rate", ["auto", 0.5])
@pytest.mark.parametrize(
    ("scoring", "metric"),
    [("neg_log_loss", log_loss), ("neg_brier_score", brier_score_loss)],
)
def test_a_search_cuts_it_by_fold_and_scores_with_it(rate, scoring, metric):
    search = GDLogisticRegressionCV(
        learning_rates=rate, alphas=[2], cv=KFold(3), scoring=scoring
    )
    search.fit(X, Y, offset=OFFSET)
    for fold, (train, test) in enumerate(KFold(3).split(X)):
        model = GDLogisticRegression(rate, alpha=2).fit(
            X[train], Y[train], offset=OFFSET[train]
        )
        loss = metric(Y[test], model.predict_proba(X[test], offset=OFFSET[test])[:, 1])
        assert search.cv_results_[f"split{fold}_test_score"] == pytest.approx(
            -loss, abs=1e-5
        )
    assert_allclose(search.coef_, model.fit(X, Y, offset=OFFSET).coef_)
    assert_allclose(search.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("size", [20, 100])
def test_columns_are_not_blamed_for_what_it_separates(size):
    signs = 2 * Y - 1
    model = GDLogisticRegression(alpha=0).fit(X, Y, offset=size * signs)
    assert model.converged_
    # So far out, the loss is a multiple of the exponential one.
    found = minimize(
        lambda t: logsumexp(-signs * (X @ t[1:] + t[0])), np.zeros(X.shape[1] + 1)
    )
    assert_allclose(model.coef_[0], found.x[1:], atol=1e-3)


def test_early_stopping_judges_with_it():
    model = GDLogisticRegression(early_stopping=True, random_state=0)
    model.fit(X, Y, offset=6.0 * Y - 3)
    assert model.validation_loss_curve_[0] == pytest.approx(np.logaddexp(0, -3))


@pytest.mark.parametrize(
    "model", [GDLogisticRegression(), GDLogisticRegressionCV(alphas=[1])]
)
def test_it_is_routed_through_a_pipeline_and_a_grid(model):
    scaled, model = StandardScaler().fit_transform(X), sklearn.clone(model)
    expected = GDLogisticRegression().fit(scaled, Y, offset=OFFSET)
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    assert_allclose(pipeline.fit(X, Y, model__offset=OFFSET)[-1].coef_, expected.coef_)
    probabilities = expected.predict_proba(scaled, offset=OFFSET)
    assert_allclose(pipeline.predict_proba(X, offset=OFFSET), probabilities)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(offset=True).set_score_request(
            offset=True, sample_weight=True
        )
        model.set_predict_proba_request(offset=True)
        assert_allclose(pipeline.predict_proba(X, offset=OFFSET), probabilities)
        train, test = np.arange(100), np.arange(100, 200)
        # scikit-learn 1.6 routes nothing from a search to the score of a Pipeline.
        for inner in [model] + [pipeline] * (not sklearn.__version__.startswith("1.6")):
            grid = GridSearchCV(inner, {}, cv=[(train, test)]).fit(X, Y, offset=OFFSET)
            inner.fit(X[train], Y[train], offset=OFFSET[train])
            score = inner.score(X[test], Y[test], offset=OFFSET[test])
            assert grid.best_score_ == score
            assert grid.best_score_ != inner.score(X[test], Y[test])
        grid = GridSearchCV(pipeline, {}, cv=[(train, test)]).fit(X, Y, offset=OFFSET)
    assert_allclose(grid.best_estimator_[-1].coef_, expected.coef_)


@pytest.mark.parametrize(
    ("n_classes", "offset", "cause"),
    [
        (2, np.zeros(199), "offset has 199"),
        (2, np.zeros((200, 2)), r"offset must have the shape.*\(n_samples\)"),
        (3, np.zeros(200), r"offset must have the shape.*\(n_samples, 3\)"),
        (2, np.full(200, np.nan), "offset contains NaN"),
        (2, np.inf, "offset contains NaN or infinity"),
        (2, np.ma.masked_all(200), "offset contains missing"),
        (2, ["a"] * 200, "offset must hold numbers"),
    ],
)
def test_a_bad_offset_is_named(n_classes, offset, cause):
    X, y = blobs(n_classes=n_classes)
    model = GDLogisticRegression().fit(X, y)
    for call in (
        model.fit,
        model.partial_fit,
        model.score,
        GDLogisticRegressionCV().fit,
    ):
        with pytest.raises(ValueError, match=cause):
            call(X, y, offset=offset)
    with pytest.raises(ValueError, match=cause):
        model.predict(X, offset=offset)


def test_a_scorer_that_calls_score_has_the_offset():
    own, named = (
        GDLogisticRegressionCV(alphas=[1], scoring=scoring).fit(X, Y, offset=OFFSET)
        for scoring in (lambda model, X, y: model.score(X, y), "accuracy")
    )
    assert own.best_score_ == named.best_score_


@pytest.mark.parametrize("rate", ["auto", 0.1])
def test_an_offset_that_leaves_no_loss(rate):
    model = GDLogisticRegression(rate, alpha=0)
    model.fit([[-10], [10], [20]], [0, 1, 1], offset=[-1e4, 1e4, 1e4])
    assert model.converged_
    assert model.loss_curve_[-1] == model.coef_ == 0


def test_a_step_that_lands_on_no_loss():
    model = GDLogisticRegression().fit([[0], [0]], [0, 1], offset=[-3000, -1000])
    assert model.converged_
    assert 1000 < model.intercept_ < 3000


def test_a_search_whose_loss_is_far_below_its_penalty():
    X = [[-2, 2, -6], [14, 2, 0], [-9, -3, 0], [-14, -19, -2], [-1, -5, -2], [17, 9, 2]]
    y, weights = np.arange(6) % 3, [1, 1, 1, 1e12, 1, 1e12]
    search = GDLogisticRegressionCV(cv=2, bounds=(None, -5))
    search.fit(np.divide(X, 10), y, weights, offset=800 * np.eye(3)[y])
    assert min(curve.min() for curve in search.cv_loss_curves_) >= 0
    assert_allclose(search.coef_, -5)
