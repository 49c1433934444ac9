"""Paths of penalties, against `LogisticRegressionCV` and adelie."""

import json
import multiprocessing
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from math import inf
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import psutil
from sklearn.base import clone
from sklearn.linear_model import LogisticRegressionCV
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.measure import RESULTS, Row, best_time, objective
from sklearn_gdlogreg import GDLogisticRegressionCV, logistic_path

SEARCH_SETS = (
    "breast_cancer, st",
    "digits, st",
    "generated_ind",
    "a9a",
    "adult, raw",
    "bank_marketing, st",
    "sms_spam, counts",
    "mnist, /255",
    "news20, tf-idf",
)
MNIST_ROWS = 8000
SEARCH_ACCURACY = 1e-4  # of the best mean validation loss, relative to the exact one
DEMANDS = "as good", "exact"
CAP = 240.0  # seconds for one search of the peer's
SETTINGS = RESULTS / "peer-settings-path.json"

LASSO_SETS = (
    "generated_ind",
    "generated_corr",
    "a9a",
    "adult, st",
    "bank_marketing, st",
    "catvnoncat",
    "flights_late, st",
    "mnist, 0 against 1",
    "movie_reviews, tf-idf",
    "skin, st",
    "sms_spam, counts",
)
ADELIE = RESULTS / "adelie" / "bin" / "python"  # it needs NumPy 1


def _load(name: str, folder: Path | None) -> datasets.Data:
    X, y = datasets.load(name, folder)
    return (X[:MNIST_ROWS], y[:MNIST_ROWS]) if name == "mnist, /255" else (X, y)


def _time_peer(setting: Row, name: str, folder: Path | None, answers: Any) -> None:
    solver, tol, (n_jobs, n_threads) = setting.values()
    peer = LogisticRegressionCV(
        solver=solver, tol=tol, max_iter=10_000, scoring="neg_log_loss", n_jobs=n_jobs
    )
    X, y = _load(name, folder)
    # Starting joblib's workers can take longer than the search, and is done only once.
    with warnings.catch_warnings(action="ignore"):
        clone(peer).set_params(Cs=1).fit(*datasets.generate(100, 2))
    answers.send("ready")
    with warnings.catch_warnings(action="ignore"), threadpool_limits(n_threads):
        seconds = best_time(partial(peer.fit, X, y), 2)
    scores = peer.scores_  # by class before scikit-learn 1.10
    best = (scores[1] if isinstance(scores, dict) else scores).mean(0).max()
    answers.send((seconds, best))


def _peer(
    setting: Row, name: str, folder: Path | None, cap: float
) -> tuple[float, float]:
    """Return the peer's time and its best score, from a process that can be ended."""
    ours, theirs = multiprocessing.Pipe()
    arguments = setting, name, folder, theirs
    process = multiprocessing.get_context("spawn").Process(
        None, _time_peer, args=arguments
    )
    process.start()
    ours.recv()
    answer: tuple[float, float] = ours.recv() if ours.poll(cap + 4) else (inf, -inf)
    for each in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):  # joblib's workers would live on
            each.kill()
    return answer


def _qualify(name: str, folder: Path | None, exact: float) -> dict[str, Row | None]:
    """Find the fastest solver, `tol` and threads for each of two demands.

    A loose `tol` can act as a penalty, and so score "as good" without being "exact".
    """
    X, y = _load(name, folder)
    solvers = ["newton-cholesky"] * (X.shape[1] * len(set(y)) < 1000)
    found: dict[str, tuple[float, Row | None]] = dict.fromkeys(DEMANDS, (CAP, None))
    for solver in [*solvers, "newton-cg", "lbfgs"]:
        for tol in 10.0 ** -np.arange(2, 9):
            setting = {"solver": solver, "tol": tol, "threads": (1, 1)}
            seconds, score = _peer(setting, name, folder, found["exact"][0])
            for demand, error in zip(
                DEMANDS, (score / exact - 1, abs(score / exact - 1)), strict=True
            ):
                if error <= SEARCH_ACCURACY and seconds < found[demand][0]:
                    found[demand] = seconds, setting
            if seconds >= found["exact"][0]:
                break
    for demand, threads in product(DEMANDS, [(2, 1), (1, 2)]):  # n_jobs and BLAS
        fastest, best = found[demand]
        setting = {**(best or {}), "threads": threads}
        if best and (seconds := _peer(setting, name, folder, fastest)[0]) < fastest:
            found[demand] = seconds, setting
    return {demand: setting for demand, (_, setting) in found.items()}


def path(folder: Path | None) -> Iterator[Row]:
    """Time the default search, and ten given penalties, against the peer's ten."""
    settings = json.loads(SETTINGS.read_text()) if SETTINGS.exists() else {}
    for name in datasets.catalogue(folder):
        if not name.startswith(SEARCH_SETS):
            continue
        X, y = _load(name, folder)
        default, ten = GDLogisticRegressionCV(), GDLogisticRegressionCV(alphas=10)
        with warnings.catch_warnings(action="ignore"):  # of a winner at an end
            if X.shape[1] < 10_000:  # beside a wider search, compiling hardly counts
                default.fit(X, y)
            times = [best_time(partial(m.fit, X, y), 3) for m in (default, ten)]
        if name not in settings:
            settings[name] = _qualify(name, folder, ten.best_score_)
            SETTINGS.write_text(json.dumps(settings, indent=1))
        for demand, model, ours in zip(DEMANDS, (default, ten), times, strict=True):
            rival = settings[name][demand]
            theirs = min(_peer(rival, name, folder, CAP)[0], CAP) if rival else CAP
            yield {
                "set": name,
                "search": "default" if model is default else "ten",
                "loss": f"{-model.best_score_:.5f}",
                "ours": ours,
                "rival": f"{rival['solver']}, {rival['tol']:.0e}"
                if rival
                else "capped",
                "theirs": theirs,
                "ratio": theirs / ours,
            }


def _costs(found: Any, X: Any, y: Any) -> Any:
    models = (
        SimpleNamespace(coef_=coef, intercept_=intercept)
        for coef, intercept in zip(found.coefs, found.intercepts, strict=True)
    )
    pairs = zip(models, found.alphas, strict=True)
    return np.array([objective(model, X, y, alpha, 1) for model, alpha in pairs])


def lasso(folder: Path | None) -> Iterator[Row]:
    """Time 50 L1 penalties, down to a hundredth of the first, against adelie."""
    for name in datasets.catalogue(folder):
        if not name.startswith(LASSO_SETS):
            continue
        X, y = datasets.load(name, folder)
        alphas = logistic_path(X, y, alphas=1).alphas * np.geomspace(1, 0.01, 50)
        minima = _costs(logistic_path(X, y, alphas=alphas, tol=1e-7), X, y)
        ours = partial(logistic_path, X, y, alphas=alphas)
        task = json.dumps([name, folder and str(folder), list(alphas), list(minima)])
        command = ADELIE, "-m", "benchmarks.adelie_peer"
        theirs = float(subprocess.check_output(command, input=task, text=True))
        row = {"set": name, "gap": (_costs(ours(), X, y) / minima - 1).max()}
        row |= {"ours": best_time(ours, 2), "adelie": theirs}
        yield row | {"ratio": theirs / row["ours"]}
