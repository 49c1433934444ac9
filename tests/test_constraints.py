"""`bounds` and `penalty_factor`, with an offset beside them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from glum import GeneralizedLinearRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV, logistic_path
from tests import oracles
from tests.data import blobs, words
from tests.studies import (
    CONSTRAINED,
    FACTOR,
    LOWER,
    UPPER,
    assert_studies_agree,
    offset_for,
)

PENALTIES = [(5, 0), (5, 1), (5, 0.5), (0, 0)]


def assert_minimum(model, X, y, offset):
    (lower, upper), factor = model.bounds, model.penalty_factor
    assert ((lower <= model.coef_) & (model.coef_ <= upper)).all()
    problem = X, y, model.alpha_, model.l1_ratio, factor, (lower, upper), offset
    cost, least = oracles.constrained_minimum(*problem, model)
    assert model.converged_
    assert cost == pytest.approx(least, rel=1e-6)
    assert model.loss_curve_[-1] == pytest.approx(cost, rel=1e-9)


@pytest.mark.filterwarnings("ignore:::glum", "ignore:::tabmat")
@pytest.mark.parametrize(("alpha", "l1_ratio"), PENALTIES)
def test_probabilities_are_those_of_glum(alpha, l1_ratio):
    X, y = blobs(500)
    offset, weights = offset_for(y), np.arange(len(y)) % 3 + 0.5
    model = GDLogisticRegression(alpha=alpha, l1_ratio=l1_ratio, **CONSTRAINED)
    peer = GeneralizedLinearRegressor(
        family="binomial",
        solver="irls-cd",
        alpha=alpha / weights.sum(),
        l1_ratio=l1_ratio,
        P1=FACTOR,
        P2=FACTOR,
        lower_bounds=LOWER,
        upper_bounds=UPPER,
        gradient_tol=1e-7,
    )
    for fitted in (model, peer):
        fitted.fit(X, y, weights, offset=offset)
    ours = model.predict_proba(X, offset=offset)[:, 1]
    assert_allclose(ours, peer.predict(X, offset=offset), atol=1e-4)
    assert_allclose(model.predict_proba(X)[:, 1], peer.predict(X), atol=1e-4)
    for bound in (LOWER, UPPER):
        assert_array_equal(model.coef_[0] == bound, np.isclose(peer.coef_, bound))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("n_rows", [200, 30_000])
@pytest.mark.parametrize(("alpha", "l1_ratio"), PENALTIES)
def test_reaches_the_minimum(n_classes, n_rows, alpha, l1_ratio):
    X, y = blobs(n_rows, 5, n_classes)
    X[:, 1] += X[:, 2] + 3
    model = GDLogisticRegression(alpha=alpha, l1_ratio=l1_ratio, **CONSTRAINED)
    assert_minimum(model.fit(X, y, offset=offset_for(y)), X, y, offset_for(y))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("l1_ratio", "lower", "upper"),
    [(0, -np.inf, np.inf), (0, 0, np.inf), (0, -0.1, 0.2), (1, 0, 0.5)],
)
def test_wide_text_with_unpenalised_columns(n_classes, l1_ratio, lower, upper):
    X, y = words(600, 5000, n_classes)
    factor = np.random.default_rng(0).uniform(0.5, 2, 5000) * (np.arange(5000) > 3)
    model = GDLogisticRegression(
        alpha=3, l1_ratio=l1_ratio, penalty_factor=factor, bounds=(lower, upper)
    )
    assert_minimum(model.fit(X, y, offset=offset_for(y)), X, y, offset_for(y))


def test_wide_rows_are_not_rotated_away_from_their_constraints():
    X, y = blobs(100, 2000)
    factor = np.linspace(0.1, 10, 2000)
    model = GDLogisticRegression(
        alpha=50, penalty_factor=factor, bounds=(-0.01, np.inf)
    )
    assert_minimum(model.fit(X, y), X, y, np.zeros(100))


def test_empty_columns_keep_to_a_bound_above_zero():
    X, y = words(200, 20_000)
    model = GDLogisticRegression(penalty_factor=np.ones(20_000), bounds=(0.01, np.inf))
    assert_minimum(model.fit(X, y), X, y, np.zeros(200))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_rows_give_the_same(n_classes):
    def put(values):
        return sparse.csc_array(values) if values.shape[1:] == (5,) else values.tolist()

    assert_studies_agree(put, np.asarray, n_classes)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_numeric_rate_projects_after_the_textbook_step(n_classes):
    X, y = blobs(n_classes=n_classes)
    offset = offset_for(y)
    model = GDLogisticRegression(
        0.3, alpha=8, l1_ratio=0.5, max_iter=40, tol=None, **CONSTRAINED
    )
    model.fit(X, y, offset=offset)
    w, b, strength = np.clip(0 * model.coef_, LOWER, UPPER), 0, 4 * FACTOR / len(y)
    for _ in range(40):
        _, dw, db = oracles.loss_and_gradient(X, y, w, b + offset.reshape(len(y), -1))
        w, b = w - 0.3 * (dw + strength * w), b - 0.3 * db
        w = np.clip(np.sign(w) * np.maximum(abs(w) - 0.3 * strength, 0), LOWER, UPPER)
    assert_allclose(model.coef_, w, atol=1e-12)
    model.set_params(max_iter=5000, tol=1e-4).fit(X, y, offset=offset)
    assert_minimum(model, X, y, offset)


@pytest.mark.parametrize("rate", ["auto", 0.5])
@pytest.mark.parametrize("max_iter", [0, 1, 200])
def test_bounds_hold_exactly_in_float32_and_from_any_start(rate, max_iter):
    X, y = blobs()
    model = GDLogisticRegression(rate, max_iter=max_iter, tol=None, bounds=(-0.1, 0.1))
    model.fit(X.astype(np.float32), y, coef_init=np.full(5, 3.0))
    assert np.abs(model.coef_.astype(float)).max() in (0.1, 0)
    model.set_params(bounds=(0, None)).fit(X.astype(np.float32), y)
    assert (model.coef_.dtype, model.coef_.min()) == (np.float32, 0)


def test_equal_bounds_fix_a_weight_as_an_offset_would():
    X, y = blobs()
    fixed = GDLogisticRegression(bounds=([2, *[None] * 4], [2, *[None] * 4])).fit(X, y)
    rest = GDLogisticRegression().fit(X[:, 1:], y, offset=2 * X[:, 0])
    assert_allclose(fixed.coef_[0], [2, *rest.coef_[0]], atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize("wide", [False, True])
def test_an_unpenalised_column_that_separates(l1_ratio, is_whole, wide):
    X, y = words() if wide else blobs()
    flag = y * (is_whole | (np.arange(len(y)) < 30))
    X = sparse.hstack([X, sparse.csr_array(flag[:, None])], "csr")
    last = X.shape[1] - 1
    factor = np.arange(last + 1) < last
    model = GDLogisticRegression(alpha=3, l1_ratio=l1_ratio, penalty_factor=factor)
    for bounds in (None, (0, None)):
        with pytest.warns(
            ConvergenceWarning, match=rf"columns \[{last}\].*penalty_factor"
        ):
            model.set_params(bounds=bounds).fit(X, y, offset=offset_for(y))
        assert not model.converged_
    for upper in (0, 4):  # which is following the advice
        assert model.set_params(bounds=(None, upper)).fit(X, y).coef_[0, last] == upper


def test_an_offset_that_separates_is_no_fault_of_the_columns():
    X, y = blobs()
    assert GDLogisticRegression(alpha=0).fit(X, y, offset=20.0 * y - 10).converged_


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_columns", [5, 600])
def test_a_path_begins_at_the_model_of_the_unpenalised_columns(n_classes, n_columns):
    X, y = blobs(400, n_columns, n_classes)
    offset, factor = offset_for(y), np.arange(n_columns) % 50 / 2
    settings = {"penalty_factor": factor, "bounds": (-0.3, np.inf)}
    path = logistic_path(X, y, alphas=8, offset=offset, **settings)
    assert not path.coefs[0][:, factor > 0].any()
    alpha = 0.99 * path.alphas[0]
    model = GDLogisticRegression(alpha=alpha, l1_ratio=1, **settings)
    assert model.fit(X, y, offset=offset).coef_[:, factor > 0].any()
    for i in (0, 2, 4):
        model.set_params(alpha=path.alphas[i]).fit(X, y, offset=offset)
        model.coef_, model.intercept_ = path.coefs[i], path.intercepts[i]
        problem = X, y, model.alpha, 1, factor, settings["bounds"], offset
        cost, least = oracles.constrained_minimum(*problem, model)
        assert cost == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_default_search_follows_the_size_of_the_factors(l1_ratio):
    X, y = blobs()
    small, large = (
        GDLogisticRegressionCV(
            l1_ratios=[l1_ratio], bounds=(LOWER, UPPER), penalty_factor=FACTOR * unit
        ).fit(X, y)
        for unit in (1e-6, 1e6)
    )
    assert small.alpha_ / 1e12 == pytest.approx(large.alpha_, rel=0.01)
    assert_allclose(small.coef_, large.coef_, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("alpha", "l1_ratio"), PENALTIES)
def test_a_stream_nears_the_fit(n_classes, alpha, l1_ratio):
    X, y = blobs(2000, 5, n_classes)
    model = GDLogisticRegression(alpha=alpha, l1_ratio=l1_ratio, **CONSTRAINED)
    offset = offset_for(y)
    for rows in np.split(np.arange(2000), 10):
        model.partial_fit(X[rows], y[rows], range(n_classes), offset=offset[rows])
        assert ((model.coef_ >= LOWER) & (model.coef_ <= UPPER)).all()
    problem = X, y, alpha, l1_ratio, FACTOR, (LOWER, UPPER), offset
    cost, least = oracles.constrained_minimum(*problem, model)
    assert cost < 1.002 * least


def test_names_after_a_column_transformer():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcde"))
    columns = make_column_transformer(
        (StandardScaler(), ["e", "a"]), remainder="passthrough"
    )
    named = GDLogisticRegression(
        alpha=50,
        penalty_factor=pd.Series({"remainder__b": 3, "standardscaler__e": 0}),
        bounds=({"standardscaler__a": 2}, {"remainder__d": -1}),
    )
    pipeline = (
        make_pipeline(columns, named).set_output(transform="pandas").fit(frame, y)
    )
    bounds = [None, 2, None, None, None], [np.inf] * 4 + [-1]
    listed = GDLogisticRegression(
        alpha=50, penalty_factor=[0, 1, 3, 1, 1], bounds=bounds
    )
    assert_array_equal(named.coef_, listed.fit(columns.transform(frame), y).coef_)
    named.set_params(bounds=({"a": 0}, None))
    with pytest.raises(ValueError, match=r"\['a'\].*mean 'standardscaler__a'"):
        pipeline.fit(frame, y)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bounds": (1, [2, 0.5])}, r"bounds.*lower <= upper.*\['x1'\]"),
        ({"bounds": (np.inf, None)}, "bounds must leave a finite"),
        ({"bounds": (np.nan, None)}, "bounds must not be NaN"),
        ({"bounds": (None, [1, 2, 3])}, r"bounds\[1\] must have the shape \(2,\)"),
        ({"bounds": (None, [[1], [2, 3]])}, r"bounds\[1\] must hold numbers"),
        ({"bounds": (0, 1, 2)}, "'bounds'.*pair"),
        ({"bounds": {"x0": (0, 1)}}, "'bounds'.*pair"),
        ({"bounds": [(0, None), (0, None)]}, "not SciPy's pair for each feature"),
        ({"bounds": ("low", None)}, r"bounds\[0\] must hold numbers"),
        ({"penalty_factor": [1, -1]}, r"penalty_factor.*negative.*\['x1'\]"),
        ({"penalty_factor": [np.nan, 1]}, r"penalty_factor must be finite.*\['x0'\]"),
        ({"penalty_factor": [np.inf, 1]}, "penalty_factor must be finite"),
        ({"penalty_factor": [[1, 1]]}, "penalty_factor must have the shape"),
        ({"penalty_factor": 2}, "penalty_factor must have the shape"),
        ({"penalty_factor": {"age": 0}}, r"\['age'\], but X has no column names"),
    ],
)
def test_bad_constraints_are_named_and_change_nothing(settings, cause):
    X, y = blobs(40, 2)
    model = GDLogisticRegression().fit(X, y).set_params(**settings)
    before = pickle.dumps(model)
    for fit in (model.fit, model.partial_fit, GDLogisticRegressionCV(**settings).fit):
        with pytest.raises(ValueError, match=cause):
            fit(X, y)
    with pytest.raises(ValueError, match=cause):
        logistic_path(X, y, **settings)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("labels", "message"), [(list("aab"), "twice"), ([2, 0, 1], "nor in order")]
)
def test_a_series_whose_labels_are_unclear_is_refused(labels, message):
    X, y = blobs(50, 3)
    model = GDLogisticRegression(penalty_factor=pd.Series([0, 1, 2], labels))
    with pytest.raises(ValueError, match=message):
        model.fit(pd.DataFrame(X, columns=list("abc")), y)


def test_a_large_constant_column_that_a_bound_gives_a_weight():
    X, y = np.full((4, 1), 1e6), np.arange(4) % 2
    model = GDLogisticRegression(alpha=0, bounds=(None, -5)).fit(np.float32(X), y)
    assert model.converged_
    assert oracles.objective(model, X, y, 0, 0) == pytest.approx(np.log(2), rel=1e-5)
