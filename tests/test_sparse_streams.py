"""`partial_fit` on many sparse columns, of which a chunk has few."""

import copy
import pickle
import tracemalloc

import dask.array as da
import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import log_loss

from sklearn_gdlogreg import GDLogisticRegression
from sklearn_gdlogreg._stream import sparse as streams
from tests import oracles
from tests.data import words
from tests.test_streaming import in_order, stream

X, Y = words(300, 3000, per_row=10)


def spread(X, n_columns):
    columns = np.random.default_rng(0).choice(n_columns, X.shape[1], replace=False)
    return sparse.csr_matrix(
        (X.data, columns[X.indices], X.indptr), (X.shape[0], n_columns)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_one_epoch_predicts_as_well_as_the_fit(n_classes, l1_ratio):
    X, y = words(16_000, 20_000, n_classes)
    model = GDLogisticRegression(alpha=3, l1_ratio=l1_ratio)
    streamed = stream(copy.copy(model), X[4000:], y[4000:], 24)
    loss, least = (
        log_loss(y[:4000], m.predict_proba(X[:4000]))
        for m in (streamed, model.fit(X[4000:], y[4000:]))
    )
    assert loss < 1.03 * least
    cost = oracles.objective(streamed, X[4000:], y[4000:], 3, l1_ratio)
    assert streamed.loss_curve_[-1] == pytest.approx(cost, rel=0.1)


def test_long_documents_take_few_updates():
    X, y = words(5000, 50_000, per_row=300)
    model, n_updates = GDLogisticRegression(l1_ratio=1), 0
    for start in range(1000, 5000, 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500], [0, 1])
        n_updates += model.n_iter_[0]
    loss = log_loss(y[:1000], model.predict_proba(X[:1000]))
    model.fit(X[1000:], y[1000:])
    assert loss < 1.03 * log_loss(y[:1000], model.predict_proba(X[:1000]))
    assert n_updates <= 62


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_text_sorted_by_class(n_classes, l1_ratio):
    X, y = words(8000, 5000, n_classes)
    least = RidgeClassifier().fit(X[2000:], y[2000:]).score(X[:2000], y[:2000])
    order = y[2000:].argsort(kind="stable")
    model = in_order(
        GDLogisticRegression(l1_ratio=l1_ratio), X[2000:], y[2000:], order, 250
    )
    assert model.score(X[:2000], y[:2000]) > least - 0.03
    assert not l1_ratio or np.count_nonzero(model.coef_) < 0.6 * model.coef_.size


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 3},
        {"alpha": 1, "l1_ratio": 0.5, "init": "random", "random_state": 0},
        {"alpha": 3, "penalty_factor": np.arange(3000) % 3, "bounds": (0.01, 0.1)},
    ],
)
def test_a_numeric_rate_is_the_update_of_all_columns(
    n_classes, settings, monkeypatch, capsys
):
    X, y = words(300, 3000, n_classes, per_row=10)
    model = stream(GDLogisticRegression(0.5, verbose=1, **settings), X, y, 6)
    printed = capsys.readouterr().out
    monkeypatch.setattr(streams, "MAX_DENSITY", 0)
    expected = stream(GDLogisticRegression(0.5, verbose=1, **settings), X, y, 6)
    assert "lines" in model._seen.keys() - expected._seen.keys()
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))
    assert_allclose(model.coef_, expected.coef_, atol=1e-14)
    assert_allclose(model.loss_curve_, expected.loss_curve_)
    assert printed == capsys.readouterr().out


def test_a_line_is_read_as_if_every_chunk_had_written_it(monkeypatch):
    lazy, eager = GDLogisticRegression(tol=1e-14), GDLogisticRegression(tol=1e-14)
    chunks = np.array_split(np.arange(300), 6)
    for rows in chunks:
        lazy.partial_fit(X[rows], Y[rows], [0, 1])
    table = streams.Table(lazy._seen)
    seen = table.read(table.places(np.arange(3000)))
    assert_allclose(seen["mean"][:, 0], X.toarray().mean(axis=0), atol=1e-14)
    assert_allclose(seen["variance"][:, 0], X.toarray().var(axis=0), atol=1e-14)
    # Read and write all columns, and hold those that the chunk lacks where they are.
    monkeypatch.setattr(streams, "on_own_columns", lambda r, _: (r, np.arange(3000)))
    for rows in chunks:
        held = getattr(eager, "coef_", np.zeros((1, 3000)))[0]
        is_free = X[rows].getnnz(axis=0) > 0
        eager.bounds = np.where(is_free, -np.inf, held), np.where(is_free, np.inf, held)
        eager.partial_fit(X[rows], Y[rows], [0, 1])
    assert_allclose(lazy.coef_, eager.coef_, atol=1e-4)


@pytest.mark.parametrize(
    "settings", [{}, {"l1_ratio": 1}, {"learning_rate": 0.5, "alpha": 1}]
)
def test_neither_a_call_nor_the_stored_model_grows_with_the_columns(settings):
    wide = spread(X, 2**22)
    model = stream(GDLogisticRegression(**settings), wide, Y, 3)
    tracemalloc.start()
    model.partial_fit(wide[:20], Y[:20]).predict(wide[:20])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    narrow = stream(GDLogisticRegression(**settings), X, Y, 3).partial_fit(
        X[:20], Y[:20]
    )
    assert_allclose(
        model.decision_function(wide), narrow.decision_function(X), atol=1e-6
    )
    assert model.coef_.shape == (1, 2**22)
    assert len(pickle.dumps(model)) < 1e5
    assert len(pickle.dumps(GDLogisticRegression().fit(wide, Y).sparsify())) < 1e5


@pytest.mark.parametrize(
    "convert", [sparse.csc_array, sparse.coo_matrix, lambda X: X.toarray()]
)
def test_any_format_gives_the_same_stream(convert):
    expected, model = GDLogisticRegression(), GDLogisticRegression()
    for rows in np.array_split(np.arange(300), 3):
        expected.partial_fit(X[rows], Y[rows], [0, 1])
        model.partial_fit(convert(X[rows]), Y[rows], [0, 1])
    assert_allclose(model.predict_proba(convert(X)), expected.predict_proba(X))


def test_float32_empty_rows_and_dask_chunks():
    model = stream(GDLogisticRegression(), X.astype(np.float32), Y, 3)
    assert (
        model.predict_proba(X.astype(np.float32)).dtype
        == model.coef_.dtype
        == np.float32
    )
    before = model.coef_
    model.partial_fit(0 * X[:2].toarray(), [1, 1])
    assert_allclose(model.coef_[:, 1:], before[:, 1:])
    lazy = da.from_array(X.toarray(), 150)
    waiting, now = model.partial_fit(X, Y).predict_proba(lazy), model.predict_proba(X)
    assert model.partial_fit(lazy, Y).score(X, Y) > 0.9
    assert_allclose(waiting.compute(), now)


def through_joblib(model):
    joblib.dump(model, "model.joblib")
    return joblib.load("model.joblib", mmap_mode="r")


@pytest.mark.parametrize("duplicate", [copy.copy, through_joblib])
def test_what_was_handed_out_never_changes(duplicate):
    model = stream(GDLogisticRegression(), X, Y, 3)
    coef, other = model.coef_, duplicate(model)
    before = coef.copy()
    model.partial_fit(X[:50], 1 - Y[:50])
    assert_array_equal(coef, before)
    assert_array_equal(other.coef_, before)
    assert not np.array_equal(model.coef_, before)
    assert_array_equal(other.partial_fit(X[:50], 1 - Y[:50]).coef_, model.coef_)


def test_weights_set_by_hand_count():
    model = stream(GDLogisticRegression(0.5), X, Y, 3)
    unseen = np.flatnonzero(X.getnnz(axis=0) == 0)[0]
    model.coef_[0, unseen] = 7
    model = pickle.loads(pickle.dumps(model)).partial_fit(X, Y)
    assert model.coef_[0, unseen] == 7
    assert model.sparsify().partial_fit(X, Y).coef_[0, unseen] == 7


@pytest.mark.parametrize("n_columns", [3000, 2**16])
def test_a_fit_and_both_kinds_of_rate_take_turns(n_columns):
    wide = spread(X, n_columns)
    model = GDLogisticRegression(alpha=1).fit(wide, Y)
    fitted = model.decision_function(wide)
    for rate in ("auto", 0.1, "auto", "auto"):
        model.set_params(learning_rate=rate).partial_fit(wide[:3], Y[:3])
        assert 0 < np.abs(model.decision_function(wide) - fitted).mean() < 0.2
    assert_array_equal(model.fit(wide, Y).decision_function(wide), fitted)


@pytest.mark.parametrize("is_read", [False, True])
def test_a_bad_chunk_changes_nothing(is_read):
    model = stream(GDLogisticRegression(), X[:100], Y[:100], 3)
    if is_read:
        model.coef_[0, -1] = 1
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(X * np.nan, Y)
    assert pickle.dumps(model) == before
