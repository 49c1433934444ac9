"""Lay out the trials of a search as `GridSearchCV` does, and choose the best."""

from typing import Any

import numpy as np

from sklearn_gdlogreg._search.folds import Trial
from sklearn_gdlogreg._search.grid import Grid
from sklearn_gdlogreg._types import Floats

BLOWN_UP = 1e6  # times the starting cost
TIE = 1e-12  # mean scores this close differ only by the order of a sum


def tabulate(grid: Grid, trials: list[list[Trial]]) -> dict[str, Any]:
    """Return `cv_results_` for trials listed by fold and then by candidate."""

    def table(field: str) -> Any:
        return np.array([[getattr(trial, field) for trial in fold] for fold in trials])

    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        results[f"mean_{name}"] = table(name).mean(axis=0)
        results[f"std_{name}"] = table(name).std(axis=0)
    names = grid.penalty_spelling, "l1_ratio", "learning_rate"
    params = [{name: getattr(c, name) for name in names} for c in grid.candidates]
    for name in names:
        results[f"param_{name}"] = np.array([setting[name] for setting in params])
    results["params"] = params
    for name in ("n_iter", "test_score"):
        for fold, values in enumerate(table(name)):
            results[f"split{fold}_{name}"] = values
        results[f"mean_{name}"] = table(name).mean(axis=0)
    results["std_test_score"] = table("test_score").std(axis=0)
    means = _comparable(results["mean_test_score"])
    results["rank_test_score"] = (np.sort(-means).searchsorted(-means) + 1).astype(
        np.int32
    )
    results["mean_test_log_loss"] = table("log_loss").mean(axis=0)
    results["converged"] = table("converged").all(axis=0)
    results["diverged"] = table("diverged").any(axis=0)
    return results


def _comparable(scores: Floats) -> Floats:
    return np.where(np.isnan(scores), -np.inf, scores)


def best_index(results: dict[str, Any], trials: list[list[Trial]]) -> int:
    """Choose the best mean score. Ties go to the lower validation log loss."""
    scores = _comparable(results["mean_test_score"])
    # Accuracy or AUC can flatter weights that have blown up, but they are no model.
    blown_up = np.any(
        [[t.costs[-1] > BLOWN_UP * t.costs[0] for t in fold] for fold in trials], axis=0
    )
    if not blown_up.all():
        scores[blown_up] = -np.inf
    tied = np.flatnonzero(np.isclose(scores, scores.max(), rtol=TIE, atol=0))
    return int(tied[_comparable(-results["mean_test_log_loss"][tied]).argmax()])


def mean_curve(trials: list[Trial]) -> Floats:
    """Average one candidate's costs over folds. A finished fold keeps its last cost."""
    length = max(len(trial.costs) for trial in trials)
    curves = [np.pad(t.costs, (0, length - len(t.costs)), mode="edge") for t in trials]
    mean: Floats = np.sum(
        np.divide(curves, len(curves)), axis=0
    )  # may be near overflow
    return mean


def at_chosen_penalty(search: Any) -> range:
    """Return the position in `cv_results_` of each rate, at the chosen penalty."""
    n_rates = len(search.learning_rates_)
    first = search.best_index_ // n_rates * n_rates
    return range(first, first + n_rates)
