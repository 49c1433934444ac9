"""Dask input gives the in-memory model, on real worker processes."""

import os
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from tests.data import blobs, words
from tests.studies import assert_studies_agree, offset_for

FIXED = {"learning_rate": 0.3, "max_iter": 6, "tol": None}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"tol": 1e-9},
        {"tol": 1e-9, "l1_ratio": 1, "class_weight": "balanced"},
        {**FIXED, "alpha": 2},
    ],
)
def test_ragged_empty_and_one_class_chunks(client, n_classes, settings):
    X, y = blobs(300, 4, n_classes)
    order = np.argsort(y)
    X, y, weights = X[order], y[order], np.arange(300) % 3
    lazy = da.from_array(X, chunks=((40, 0, 1, 159, 100), (3, 1)))
    model = GDLogisticRegression(**settings).fit(
        lazy, da.from_array(y, 70), da.from_array(weights, 110)
    )
    expected = GDLogisticRegression(**settings).fit(X, y, weights)
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    for method in (
        "predict",
        "predict_proba",
        "predict_log_proba",
        "decision_function",
    ):
        result = getattr(model, method)(lazy)
        assert isinstance(result, da.Array)
        assert_allclose(result.compute(), getattr(expected, method)(X), atol=1e-6)


def test_a_frame_of_unknown_length_with_text_labels(client):
    X, y = blobs(400, 3)
    frame = pd.DataFrame(X + 1e6, columns=list("abc")).assign(
        flag=X[:, 0] > 1,
        count=pd.array(y * (X[:, 1] > 0) + (X[:, 2] > 0), "Int64"),
        label=np.array(["no", "yes"])[y],
    )
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = lazy[lazy.a > 1e6 - 1], frame[frame.a > 1e6 - 1]
    names = list(frame.columns[:-1])
    model = GDLogisticRegression().fit(lazy[names], lazy.label)
    expected = GDLogisticRegression().fit(frame[names], frame.label)
    assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert model.feature_names_in_.tolist() == names
    assert model.score(lazy[names], lazy.label) == expected.score(
        frame[names], frame.label
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[names[::-1]])
    with pytest.raises(ValueError, match=r"real numbers.*'label'.*OneHotEncoder"):
        model.fit(lazy, lazy.label)


def exit_once(chunk, marker):
    """End the worker that computes this chunk for the sixth time."""
    with open(marker, "a") as file:
        file.write("x")
    if os.path.getsize(marker) == 6:
        os._exit(1)
    return chunk


def test_a_worker_dies_during_the_fit(client, tmp_path):
    X, y = blobs(300)
    first, rest = da.from_array(X[:100]), da.from_array(X[100:], chunks=(50, -1))
    doomed = first.map_blocks(exit_once, str(tmp_path / "calls"), meta=X[:0])
    before = set(client.run(os.getpid).values())
    model = GDLogisticRegression(**FIXED).fit(da.concatenate([doomed, rest]), y)
    client.wait_for_workers(2, timeout=60)
    assert set(client.run(os.getpid).values()) != before
    calm = GDLogisticRegression(**FIXED).fit(da.concatenate([first, rest]), y)
    assert_array_equal(model.coef_, calm.coef_)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_in_one_chunk(client, value):
    X, y = blobs()
    model = GDLogisticRegression().fit(X, y)
    X[170, 1] = value
    lazy = da.from_array(X, chunks=(50, -1))
    with pytest.raises(ValueError, match="NaN, infinity"):
        model.fit(lazy, y)
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.predict(lazy).compute()


def test_sparse_chunks_of_unknown_size_and_a_deep_tree():
    X, y = words(800, 3000)
    lazy = da.concatenate(
        [
            da.from_delayed(
                dask.delayed(X[i : i + 20]),
                (np.nan, 3000),
                meta=sparse.csr_matrix((0, 0)),
            )
            for i in range(0, 800, 20)
        ]
    )
    model = GDLogisticRegression(alpha=20, tol=1e-6).fit(lazy, y)
    expected = GDLogisticRegression(alpha=20, tol=1e-6).fit(X, y)
    assert_allclose(
        model.predict_proba(lazy).compute(), expected.predict_proba(X), atol=1e-5
    )


class Rounds(Callback):
    """Counts what a local scheduler is asked to compute, and the largest answer."""

    count = largest = 0

    def _finish(self, graph, state, failed):
        self.count += 1
        self.largest = max(
            self.largest, dask.sizeof.sizeof(list(state["cache"].values()))
        )


@pytest.mark.filterwarnings("ignore:The best learning_rate")
@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc"])
def test_a_search_shares_its_rounds_and_gathers_no_x(scoring):
    X, y = blobs(2000, 60)
    lazy = da.from_array(X.astype(np.float32), chunks=(500, -1))
    counts = []
    for max_iter in (5, 15):
        search = GDLogisticRegressionCV(
            learning_rates=4, cv=3, max_iter=max_iter, tol=None, scoring=scoring
        )
        with Rounds() as rounds:
            found = search.fit(lazy, y).cv_results_["mean_test_score"]
        counts.append(rounds.count)
        assert rounds.largest < lazy.nbytes / 10
    assert (
        counts[1] - counts[0] == 2 * 10
    )  # a round an iteration, to search and to refit
    assert search.coef_.dtype == np.float32
    assert_allclose(
        found[:3], search.fit(X, y).cv_results_["mean_test_score"][:3], atol=1e-4
    )


def test_early_stopping_and_partial_fit():
    X, y = blobs(400)
    lazy = da.from_array(X, chunks=(150, -1))
    for fit in (
        lambda X: GDLogisticRegression(early_stopping=True, random_state=0).fit(X, y),
        lambda X: GDLogisticRegression().partial_fit(X, y, [0, 1]).partial_fit(X, y),
    ):
        assert_allclose(fit(lazy).coef_, fit(X).coef_, atol=1e-8)


def test_wrong_shapes_and_masked_values():
    X, y = blobs()
    with pytest.raises(ValueError, match="NaN"):
        GDLogisticRegression().fit(da.ma.masked_greater(da.from_array(X), 2), y)
    with pytest.raises(ValueError, match="2D"):
        GDLogisticRegression().fit(da.from_array(X[:, 0]), y)
    with pytest.raises(ValueError, match="inconsistent"):
        GDLogisticRegression().fit(da.from_array(X), da.from_array(y[1:]))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_scorecard_and_a_table(n_classes):
    def put(values):  # in chunks that do not line up
        return da.from_array(
            values, (110 if values.shape[1:] == (5,) else 200, *values.shape[1:])
        )

    with dask.config.set(scheduler="sync"):
        assert_studies_agree(put, np.asarray, n_classes)


def test_an_offset_stays_with_its_row_through_a_shuffle():
    X, y = blobs(300)
    offset, columns = offset_for(y), list("abcde")
    table = pd.DataFrame(X, columns=columns).assign(y=y, offset=offset, row=range(300))
    lazy = dd.from_pandas(table, npartitions=3).shuffle("a", shuffle_method="disk")
    expected = GDLogisticRegression().fit(X, y, offset=offset)
    model = GDLogisticRegression().fit(lazy[columns], lazy["y"], offset=lazy["offset"])
    assert_allclose(model.coef_, expected.coef_, rtol=1e-5)
    scores = model.decision_function(lazy[columns], offset=lazy["offset"]).compute()
    assert_allclose(
        np.sort(scores),
        np.sort(expected.decision_function(X, offset=offset)),
        atol=1e-4,
    )
    with pytest.raises(ValueError, match="cannot be paired with offset"):
        model.fit(lazy[columns], lazy["y"], offset=offset)


def test_a_scorer_sees_the_real_weights():
    X, y = blobs(300, 3)

    def scorer(model, X, y):
        return model.score(X, y) - np.abs(model.coef_).sum()

    search = GDLogisticRegressionCV(alphas=[0.1, 10], cv=2, scoring=scorer)
    with warnings.catch_warnings(action="ignore"):  # the best is at the edge
        found, expected = (
            search.fit(rows, y).cv_results_["mean_test_score"]
            for rows in (da.from_array(X, chunks=(100, 3)), X)
        )
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("read", [lambda X: X[:, 0], lambda X: X["a"], np.abs])
def test_a_scorer_cannot_take_the_scores_for_features(read):
    X, y = blobs(300, 3)

    def scorer(model, X, y):
        assert X.shape == (150, 3)
        assert_array_equal(model.predict(X[y == 1]), model.predict(X)[y == 1])
        return np.sum(read(X))

    search = GDLogisticRegressionCV(alphas=[1], cv=2, scoring=scorer)
    with pytest.raises(TypeError, match="X stays on Dask"):
        search.fit(da.from_array(X, chunks=(100, 3)), y)


def test_a_lazy_number_as_weight_and_offset():
    X, y = blobs(300, 2)
    table = dd.from_pandas(pd.DataFrame(X).assign(y=y), npartitions=3)
    rows, lazy, mean = table[[0, 1]], table["y"].mean(), y.mean()
    model = GDLogisticRegression().fit(rows, table["y"], lazy, offset=lazy)
    expected = GDLogisticRegression().fit(X, y, mean, offset=mean)
    assert_allclose(
        model.predict_proba(rows, offset=lazy).compute(),
        expected.predict_proba(X, offset=mean),
        atol=1e-4,
    )
