"""What the search tries, what it chooses, and what it says of that."""

import re
import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import sem
from sklearn import metrics
from sklearn.datasets import load_breast_cancer, load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score
from sklearn.preprocessing import scale

from sklearn_gdlogreg import GDLogisticRegression, GDLogisticRegressionCV
from sklearn_gdlogreg._search import folds
from tests import oracles
from tests.data import blobs, cancer, words

RAW = load_breast_cancer(return_X_y=True)


def heard(model, *data):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(*data)
    return [str(warning.message) for warning in caught]


def small_signal_beside_large_noise():
    X, y = blobs(600, 1)
    return np.hstack([X / 1e4, 1e3 * blobs(600, 60, seed=5)[0]]), y


def two_times():
    X, y = blobs(1000, 2)
    start = np.random.default_rng(9).uniform(0, 3e7, 1000)
    return np.column_stack([start, start + X[:, 0], start + X[:, 1]]), y


def a_difference_beside_noise():
    X, y = blobs(600, 1)
    noise = blobs(600, 30, seed=5)[0]
    return np.column_stack([noise, noise[:, 0] + X[:, 0] / 1e4]), y


PROBLEMS = {
    "difference": a_difference_beside_noise,
    "plain": blobs,
    "raw": lambda: RAW,
    "softmax": lambda: load_iris(return_X_y=True),
    "wide": lambda: blobs(60, 500),
    "words": lambda: words(400, 1500),
    "noise": lambda: (blobs(300, 30)[0], np.arange(300) % 2),
    "small signal": small_signal_beside_large_noise,
    "two times": two_times,
}


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_default_penalties_do_as_well_as_a_long_list(name, l1_ratio):
    X, y = PROBLEMS[name]()
    search = GDLogisticRegressionCV(l1_ratios=[l1_ratio], cv=3).fit(X, y)
    weakest = 1e-2 if name in ("wide", "words") else 1e-10
    listed = GDLogisticRegressionCV(
        alphas=np.geomspace(1e10, weakest, 41), l1_ratios=[l1_ratio], cv=3
    )
    heard(listed, X, y)
    assert -search.best_score_ <= -listed.best_score_ * 1.005


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_default_penalties_follow_units_and_weights(l1_ratio):
    X, y = blobs(300, 8)
    unit = 1 if l1_ratio == 0.5 else 1e-6
    plain, scaled = (
        GDLogisticRegressionCV(l1_ratios=[l1_ratio]).fit(*data)
        for data in ((X, y), (X * unit, y, np.full(300, 1 / 300)))
    )
    assert_allclose(scaled.alphas_ * 300 / unit ** (2 - l1_ratio), plain.alphas_, 1e-2)
    assert scaled.best_score_ == pytest.approx(plain.best_score_, rel=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings", [{}, {"class_weight": {0: 4}}, {"fit_intercept": False}]
)
def test_an_l1_search_begins_where_the_first_weight_leaves_zero(n_classes, settings):
    X, y = blobs(n_classes=n_classes)
    first = GDLogisticRegressionCV(l1_ratios=[0.5], **settings).fit(X + 3, y).alphas_[0]
    for factor, n_used in (1, 0), (0.999, 1):
        model = GDLogisticRegression(
            alpha=first * factor, l1_ratio=0.5, tol=1e-8, **settings
        )
        assert np.count_nonzero(model.fit(X + 3, y).coef_) == n_used


def test_folds_beyond_the_first_group_follow_its_penalties(monkeypatch):
    monkeypatch.setattr(folds, "MAX_NUMBERS", 1)
    X, y = blobs(40, 2)
    search = GDLogisticRegressionCV(cv=LeaveOneOut(), scoring="accuracy")
    heard(search, X, y)
    peer = oracles.ridge(search.alpha_, tol=1e-8)
    assert search.best_score_ == cross_val_score(peer, X, y, cv=LeaveOneOut()).mean()


@pytest.mark.parametrize(
    ("grid", "advice", "followed"),
    [
        ({"alphas": [1e4, 1e3]}, "smaller alphas", {"alphas": [1e4, 1e3, 1]}),
        ({"Cs": [1e-4, 1e-3]}, "larger Cs", {"Cs": [1e-4, 1e-3, 1]}),
        ({"alphas": [1e-4, 1e-3, 1e-2]}, "larger alphas", {"alphas": None}),
    ],
)
def test_a_winner_that_is_still_improving_at_an_end(grid, advice, followed):
    search = GDLogisticRegressionCV(**grid)
    with pytest.warns(ConvergenceWarning, match=advice):
        before = search.fit(*cancer()).best_score_
    assert len(search.cv_results_["params"]) == len(*grid.values())
    # It may win at the end again, where nothing is left to gain and so nothing is said.
    assert search.set_params(**followed).fit(*cancer()).best_score_ > before + 0.01


@pytest.mark.parametrize("names", [(1, 2), (2, 4), (-1, 1), (0.0, 3.0), ("no", "yes")])
@pytest.mark.parametrize(
    "scoring",
    [
        "recall",
        "average_precision",
        metrics.make_scorer(metrics.fbeta_score, beta=2),
        metrics.make_scorer(partial(metrics.fbeta_score, beta=2)),
    ],
)
def test_the_second_class_is_the_positive_one(names, scoring):
    X, y = blobs()
    found = GDLogisticRegressionCV(alphas=[9], scoring=scoring).fit(
        X, np.array(names)[y]
    )
    scorer = metrics.get_scorer(scoring)  # wrapped, as 1.6 cannot print a partial one
    expected = cross_val_score(oracles.ridge(9), X, y, scoring=lambda *a: scorer(*a))
    assert found.best_score_ == pytest.approx(expected.mean(), abs=1e-3)


@pytest.mark.parametrize(
    "scoring",
    [
        metrics.make_scorer(metrics.recall_score, pos_label=1),
        metrics.make_scorer(metrics.f1_score, labels=[1], average="macro"),
        metrics.make_scorer(lambda y, predicted: np.mean(y * predicted)),
        lambda model, X, y: np.mean(model.predict(X) == 5),
        "neg_mean_absolute_error",
    ],
)
def test_a_scorer_that_reads_the_labels_gets_the_real_ones(scoring):
    X, y = blobs()
    y = 1 + 4 * y
    found = GDLogisticRegressionCV(alphas=[9], scoring=scoring).fit(X, y)
    expected = cross_val_score(oracles.ridge(9), X, y, scoring=scoring)
    assert found.best_score_ == pytest.approx(expected.mean())


@pytest.mark.parametrize("alphas", [None, [3, 300, 0.1, 30, 10, 1]])
def test_the_strongest_penalty_within_one_standard_error(alphas):
    X, y = cancer()
    search = GDLogisticRegressionCV(alphas=alphas, refit="1se").fit(X, y)
    scores = np.array([search.cv_results_[f"split{k}_test_score"] for k in range(5)])
    best = scores.mean(axis=0).argmax()
    near = scores.mean(axis=0) >= scores[:, best].mean() - sem(scores[:, best])
    assert search.alphas_.max() > search.alpha_ == search.alphas_[near].max()
    assert search.alpha_ > search.alphas_[best]
    peer = oracles.ridge(search.alpha_, tol=1e-10).fit(X, y)
    assert_allclose(search.coef_, peer.coef_, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_penalties_that_are_all_far_too_strong(l1_ratio):
    X, y = cancer()
    with pytest.warns(ConvergenceWarning, match="smaller alphas"):
        GDLogisticRegressionCV(alphas=10, l1_ratios=[l1_ratio]).fit(X * 1e-8, y)


def test_an_end_is_judged_by_the_scorer():
    X, y = make_classification(
        200, 80, n_informative=6, flip_y=0.1, weights=[0.8], random_state=1
    )
    search = GDLogisticRegressionCV(alphas=[1e4, 1e3, 64], scoring="f1")
    with pytest.warns(ConvergenceWarning, match="smaller alphas"):
        before = search.fit(X, y).best_score_
    assert search.set_params(alphas=None).fit(X, y).best_score_ > before


def test_separable_classes_end_the_search_once_no_loss_is_left():
    X, y = blobs(80, 700)
    search = GDLogisticRegressionCV().fit(X + y[:, None], y)
    assert -search.best_score_ < 1e-3
    assert len(search.alphas_) < 15


def test_a_huge_cost_is_not_taken_for_a_settled_one():
    search = GDLogisticRegressionCV(learning_rates=[1e-6, 1e4], scoring="accuracy")
    (said,) = heard(search, *RAW)
    assert search.cv_results_["diverged"].tolist() == [False, True]
    assert search.learning_rate_ == 1e-6
    assert "learning_rates='auto'" in said


def test_a_callable_chooses():
    search = GDLogisticRegressionCV(
        alphas=[1, 1e3, 30], refit=lambda results: results["mean_test_score"].argmin()
    )
    assert (search.fit(*blobs()).alpha_, search.best_index_) == (1e3, 1)


@pytest.mark.parametrize("rate", [0.5, 1])
def test_one_rate(rate):
    search = GDLogisticRegressionCV(learning_rates=rate).fit(*blobs())
    assert search.learning_rates_.tolist() == [rate]


def test_auto_among_numbers():
    grid = {"alpha": [3.0, 30.0], "learning_rate": [1e-3, "auto", 1e-2]}
    ours = GDLogisticRegressionCV(
        alphas=grid["alpha"],
        learning_rates=grid["learning_rate"],
        tol=None,
        max_iter=30,
    ).fit(*blobs())
    theirs = GridSearchCV(
        GDLogisticRegression(tol=None, max_iter=30), grid, scoring="neg_log_loss"
    ).fit(*blobs())
    assert_allclose(*(s.cv_results_["mean_test_score"] for s in (ours, theirs)), 1e-6)
    assert ours.learning_rate_ == "auto"
    assert ours.learning_rates_.tolist() == grid["learning_rate"]


def test_a_rate_chosen_inside_the_grid_needs_no_advice():
    search = GDLogisticRegressionCV(learning_rates=10).fit(*cancer())
    assert not search.converged_
    assert (
        search.learning_rates_[0] < search.learning_rate_ < search.learning_rates_[-1]
    )


def test_unscaled_features_are_named_as_the_trouble():
    search = GDLogisticRegressionCV(learning_rates=10)
    (said,) = heard(search, *RAW)
    assert "StandardScaler" in said
    assert "too large" not in said
    assert not search.cv_results_["diverged"][search.best_index_]
    before = search.best_score_
    assert search.fit(scale(RAW[0]), RAW[1]).best_score_ > before + 0.1


def test_a_rate_that_settles_on_the_folds_alone_is_passed_over():
    X, y = blobs()
    X[-20:] *= 30  # which only the refit trains on
    cv = [(np.arange(120), np.arange(120, 180))]
    search = GDLogisticRegressionCV(
        learning_rates=[1.0, 0.01], alphas=[1], cv=cv, max_iter=99
    )
    said = heard(search, X, y)
    assert search.cv_results_["rank_test_score"][0] == 1
    assert search.learning_rate_ == 0.01
    assert not any("too large" in text for text in said)


def test_a_grid_search_hears_a_few_distinct_lines():
    grid = {"learning_rate": [0.001, 0.01, 0.1, 1, 10]}
    said = set(heard(GridSearchCV(GDLogisticRegression(), grid), *RAW))
    assert 1 <= len(said) <= 2
    for text in said:
        assert "StandardScaler" in text
        safe = float(re.search(r"=(\S+) is safe", text)[1])
        assert (
            np.diff(GDLogisticRegression(safe, tol=None).fit(*RAW).loss_curve_) < 0
        ).all()


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({}, "alpha=.*: mean score"),
        ({"alphas": 3}, "After fold 2"),
        ({"learning_rates": [0.5], "tol": None, "max_iter": 9}, "5 fits: iteration 8"),
    ],
)
def test_verbose_reports_during_the_search(capsys, settings, line):
    heard(GDLogisticRegressionCV(verbose=4, **settings), *blobs())
    assert re.search(line, capsys.readouterr().out.partition("Cost after")[0])


def test_a_search_that_makes_no_update_does_not_explore():
    search = GDLogisticRegressionCV(max_iter=0, tol=None).fit(*blobs())
    assert len(search.alphas_) < 20
    assert not search.coef_.any()
