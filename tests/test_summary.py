"""`summarize`, against statsmodels."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from statsmodels.discrete.discrete_model import Logit, MNLogit

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV, summarize
from tests.data import blobs
from tests.studies import offset_for

X, Y = blobs()


def study(X, y, settings=None, covariance="model", **given):
    model = GDLogisticRegression(alpha=0, **settings or {}).fit(X, y, **given)
    return summarize(model, X, y, covariance=covariance, **given)


def assert_table(summary, X, y, covariance="model", intercept=True, rtol=1e-4, **given):
    A = np.c_[np.ones(len(y)), X] if intercept else X
    kind = "HC0" if covariance == "robust" else "nonrobust"
    fit = (Logit if y.max() == 1 else MNLogit)(y, A, **given).fit(disp=0, cov_type=kind)
    low, high = np.reshape(fit.conf_int(), (-1, 2)).T
    expected = {
        "coef": fit.params,
        "std_error": fit.bse,
        "z": fit.tvalues,
        "ci_low": low,
    }
    expected |= {
        "p_value": fit.pvalues,
        "ci_high": high,
        "odds_ratio": np.exp(fit.params),
    }
    for name, values in expected.items():
        assert_allclose(
            summary.table[name], values.T.ravel(), rtol, 1e-20, err_msg=name
        )
    scale = np.outer(*[fit.bse.T.ravel()] * 2)
    assert_allclose(summary.covariance / scale, fit.cov_params() / scale, atol=rtol)
    size = fit.params.size
    criteria = fit.llf, 2 * size - 2 * fit.llf, size * np.log(len(y)) - 2 * fit.llf
    assert_allclose((summary.log_likelihood, summary.aic, summary.bic), criteria, 1e-7)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("covariance", ["model", "robust"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_rows", [300, 40_000])
def test_the_table_of_statsmodels(n_classes, covariance, intercept, n_rows):
    X, y = blobs(n_rows, 4, n_classes)
    X = X * [1, 1e3, 1e-2, 1] + [0, 0, 0, 300]
    summary = study(X, y, {"fit_intercept": intercept}, covariance)
    assert_table(summary, X, y, covariance, intercept)
    terms = ["intercept"] * intercept + ["x0", "x1", "x2", "x3"]
    assert summary.table["term"].tolist() == terms * (n_classes - 1)
    if n_classes > 2:
        assert_array_equal(summary.table["class"], np.repeat([1, 2, 3], len(terms)))


@pytest.mark.parametrize("covariance", ["model", "robust"])
def test_weights_are_repeated_rows_with_their_offset(covariance):
    counts, offset = np.arange(len(Y)) % 4, offset_for(Y)
    summary = study(
        X, Y, {"class_weight": {1: 2}}, covariance, sample_weight=counts, offset=offset
    )
    rows = np.arange(len(Y)).repeat(counts * (1 + Y))
    assert_table(summary, X[rows], Y[rows], covariance, offset=offset[rows])


@pytest.mark.parametrize("n_rows", [200, 50_000])
def test_float32(n_rows):
    X, y = blobs(n_rows)
    found, expected = study(X.astype(np.float32), y).table, study(X, y).table
    assert_allclose(found["z"], expected["z"], atol=0.01)
    assert_allclose(found["std_error"], expected["std_error"], 1e-4)


@pytest.mark.parametrize("covariance", ["model", "robust"])
def test_two_nearly_equal_times_keep_their_digits(covariance):
    start, length = 2.0**30 + np.round(X[:, 0] * 1e7), np.round(X[:, 1] * 4)
    found = study(np.c_[start, start + length], Y, None, covariance).table
    expected = study(np.c_[X[:, 0], length], Y, None, covariance).table
    assert found["z"][2] == pytest.approx(expected["z"][2], rel=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("covariance", ["model", "robust"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("extra", "redundant"),
    [
        (lambda X: 2 * X[:, 0] - X[:, 1], ["x0", "x1", "x5"]),
        (lambda X: 1 - X[:, 4], ["intercept", "x4", "x5"]),
        (lambda X: X[:, 2], ["x2", "x5"]),
        (lambda X: np.full(len(X), 7), ["x5"]),
    ],
    ids=["sum", "dummies", "far twin", "constant"],
)
def test_redundant_columns(n_classes, covariance, dtype, extra, redundant):
    X, y = blobs(300, 5, n_classes)
    X[:, 4], X[:, 2] = X[:, 4] > 0, X[:, 2] + 1000
    with pytest.warns(UserWarning, match="redundant"):
        summary = study(np.c_[X, extra(X)].astype(dtype), y, None, covariance)
    assert summary.redundant == redundant
    assert f"no estimate: {', '.join(redundant)}" in str(summary)
    found, expected = pd.DataFrame(summary.table), study(X, y, None, covariance)
    figures = found.loc[:, "coef":].to_numpy()
    assert_array_equal(np.isnan(figures).T, [found["term"].isin(redundant)] * 7)
    z = np.where(
        np.isin(expected.table["term"], redundant), np.nan, expected.table["z"]
    )
    assert_allclose(found["z"][found["term"] != "x5"], z, atol=2e-3)
    assert summary.aic == pytest.approx(expected.aic, rel=1e-5)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_prints_its_names(output):
    frame = pd.DataFrame({"<b>age": X[:, 0], "arm": np.where(X[:, 1] > 0, "a&b", "A")})
    columns = make_column_transformer(
        (OneHotEncoder(drop="first", sparse_output=False), ["arm"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    last = make_pipeline(StandardScaler(), "passthrough", GDLogisticRegression(alpha=0))
    labels = np.array(["<no>", "yes"])[Y]
    pipeline = (
        make_pipeline(columns, last).set_output(transform=output).fit(frame, labels)
    )
    summary = summarize(pipeline, frame, labels, level=0.5)
    table, lines, html = summary.table, str(summary).splitlines(), summary._repr_html_()
    assert table["term"].tolist() == ["intercept", "arm_a&b", "<b>age"]
    assert_allclose(table["ci_high"] - table["coef"], 0.6744898 * table["std_error"])
    assert (
        lines[0]
        == "Log odds of 'yes' against '<no>', from 200 rows, with 50% intervals"
    )
    assert lines[1].split() == list(table)
    assert len(set(map(len, lines[1:5]))) == 1
    assert float(lines[4].split()[1]) == pytest.approx(table["coef"][2], rel=1e-3)
    assert "&lt;b&gt;age" in html
    assert "<b>" not in html
    assert "<no>" not in html


@pytest.mark.parametrize(
    "model",
    [
        GDLogisticRegression(2.0),
        GDLogisticRegression(alpha=0, bounds=(-9, 9)),
        GDLogisticRegression(penalty_factor=np.zeros(5)),
        GDLogisticRegressionCV(alphas=[0]),
    ],
)
def test_any_way_to_the_maximum_serves(model):
    found = summarize(model.fit(X, Y).sparsify(), X, Y).table["z"]
    assert_allclose(found, study(X, Y).table["z"], atol=0.01)


FLAGGED = np.c_[X, Y * (np.arange(len(Y)) < 30)]


@pytest.mark.parametrize(
    ("settings", "X", "cause"),
    [
        ({"alpha": None}, X, "penalised.*alpha=0"),
        ({"alpha": 1, "penalty_factor": [0, 0, 0, 0, 1]}, X, "penalised"),
        ({"max_iter": 1}, X, "not converged.*max_iter"),
        ({"tol": 0.2, "learning_rate": 0.1}, X, "not converged.*tol"),
        ({"early_stopping": True, "random_state": 0}, X, "early_stopping"),
        ({}, FLAGGED, r"separable.*\['x5'\].*Drop"),
        ({"bounds": (-500, 500)}, FLAGGED, r"\['x5'\]"),
        ({"bounds": (None, 4)}, FLAGGED, r"\['x5'\] lie at a bound"),
        ({"class_weight": {0: 0}}, X, "no row with any weight"),
        ({"max_iter": 0}, np.ones((200, 2000)), "2,001 coefficients.*2,000"),
    ],
)
def test_a_model_with_no_valid_errors_is_refused(settings, X, cause):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = GDLogisticRegression(**{"alpha": 0, **settings}).fit(X, Y)
    with pytest.raises(ValueError, match=cause):
        summarize(model, X, Y)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"X": X[1:], "y": Y[1:]}, "not the rows"),
        ({"X": np.tile(X, (2, 1)), "y": np.tile(Y, 2)}, "not the rows.*400"),
        ({"X": 1.01 * X}, "not the rows"),
        ({"y": 1 - Y}, "not the rows"),
        ({"sample_weight": np.full(200, 2)}, "not the rows"),
        ({"offset": 0.1}, "not the rows.*offset"),
        ({"y": Y + 1}, r"labels \[2\]"),
        ({"X": X[:, 1:]}, "features"),
        ({"level": 95}, "'level'.*between 0 and 1"),
        ({"covariance": "HC3"}, "'model' or 'robust'"),
    ],
)
def test_other_rows_and_bad_arguments_are_refused(given, cause):
    model = GDLogisticRegression(alpha=0).fit(X, Y)
    with pytest.raises(ValueError, match=cause):
        summarize(model, **{"X": X, "y": Y, **given})


def test_only_a_fitted_model_of_ours():
    with pytest.raises(NotFittedError):
        summarize(GDLogisticRegression(alpha=0), X, Y)
    with pytest.raises(TypeError, match="got a LogisticRegression"):
        summarize(LogisticRegression().fit(X, Y), X, Y)


def test_a_step_with_no_names():
    columns = make_column_transformer((FunctionTransformer(np.tanh), [0, 1]))
    pipeline = make_pipeline(columns, GDLogisticRegression(alpha=0)).fit(X, Y)
    assert summarize(pipeline, X, Y).table["term"].tolist() == ["intercept", "x0", "x1"]
    pipeline[-1].set_params(fit_intercept=False)
    with pytest.raises(ValueError, match="fit_intercept=False"):
        summarize(pipeline, X, Y)
