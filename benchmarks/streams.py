"""`partial_fit` on shuffled, hashed, sorted and correlated streams."""

import pickle
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier, SGDClassifier
from sklearn.metrics import log_loss

from benchmarks import datasets
from benchmarks.measure import Row, objective
from sklearn_gdlogreg import GDLogisticRegression

N_HASHED = 2**20


def streaming(folder: Path | None) -> Iterator[Row]:
    """Stream three epochs of 30 shuffled chunks, and compare with the full fit."""
    for name in datasets.catalogue(folder):
        if not name.startswith(
            ("adult", "generated_ind", "letter, raw", "sms_spam, counts")
        ):
            continue
        X, y = datasets.load(name, folder)
        minimum = objective(GDLogisticRegression().fit(X, y), X, y)
        rng = np.random.default_rng(0)
        orders = [np.array_split(rng.permutation(len(y)), 30) for _ in range(3)]
        chunks = [
            (X[rows], y[rows], np.unique(y)) for order in orders for rows in order
        ]
        row: Row = {"set": name}
        for label, model in (
            ("ours", GDLogisticRegression()),
            (
                "SGDClassifier",
                SGDClassifier(loss="log_loss", alpha=1 / len(y), random_state=0),
            ),
        ):
            start = time.perf_counter()
            for chunk in chunks:
                model.partial_fit(*chunk)
            row[label] = time.perf_counter() - start
            row[f"{label}, gap"] = objective(model, X, y) / minimum - 1
        yield row


def _chunks(X: Any, y: Any, order: Any, size: int) -> list[tuple[Any, ...]]:
    pieces, classes = np.split(order, range(size, len(order), size)), np.unique(y)
    return [(X[rows], y[rows], classes) for rows in pieces]


def _feed(model: Any, chunks: list[tuple[Any, ...]]) -> float:
    """Return the mean seconds of a call."""
    start = time.perf_counter()
    for chunk in chunks:
        model.partial_fit(*chunk)
    return (time.perf_counter() - start) / len(chunks)


def _hashed_sets(folder: Path | None) -> Iterator[tuple[str, Any, Any]]:
    yield "generated, 30 words a row", *datasets.generate_sparse(125_000, N_HASHED, 30)
    for name in datasets.catalogue(folder):
        if name.startswith(("sms_spam", "movie_reviews", "news20")):
            X, y = datasets.load(name, folder)
            places = np.random.default_rng(0).integers(N_HASHED, size=X.shape[1])
            parts = X.data.copy(), places[X.indices].astype(np.int32), X.indptr.copy()
            X = sparse.csr_matrix(parts, (len(y), N_HASHED))
            X.sum_duplicates()
            yield name, X, y % 2


def hashed(folder: Path | None) -> Iterator[Row]:
    """Time a call on 2²⁰ columns, and compare one epoch's held-out loss with a fit."""
    for name, X, y in _hashed_sets(folder):
        order = np.random.default_rng(0).permutation(len(y))
        train, test = np.split(order, [len(y) * 4 // 5])
        chunks, singles = _chunks(X, y, train, 1000), _chunks(X, y, test[:100], 1)
        for penalty in ("l2", "l1"):
            ours = GDLogisticRegression(l1_ratio=int(penalty == "l1"))
            theirs = SGDClassifier(loss="log_loss", penalty=penalty, random_state=0)
            rounds = [
                [
                    (_feed(m, chunks), _feed(m, singles))
                    for m in map(clone, (ours, theirs))
                ]
                for _ in range(3)
            ]
            (many, one), (their_many, their_one) = np.min(rounds, axis=0).tolist()
            _feed(ours, chunks)
            loss, least = (
                log_loss(y[test], model.predict_proba(X[test]))
                for model in (ours, clone(ours).fit(X[train], y[train]))
            )
            yield {
                "set": name,
                "penalty": penalty,
                "1,000 rows": many,
                "times SGD's": f"{many / their_many:.1f}",
                "1 row": one,
                "times SGD's ": f"{one / their_one:.1f}",
                "held-out loss": f"{loss / least - 1:+.1%}",
                "stored, MB": f"{len(pickle.dumps(ours)) / 1e6:.1f}",
            }


def ordered(folder: Path | None) -> Iterator[Row]:
    """Compare the accuracy after one epoch of 20 chunks, in each order."""
    for name in datasets.catalogue(folder):
        if not name.endswith(("raw", "a9a", "tf-idf")):
            continue
        X, y = datasets.load(name, folder)
        full, size = GDLogisticRegression().fit(X, y), len(y) // 20
        with warnings.catch_warnings(action="ignore"):  # of ill-conditioned columns
            ridge = RidgeClassifier().fit(X, y)
        row = {"set": name, "fit": f"{full.score(X, y):.3f}"}
        row["ridge"] = f"{ridge.score(X, y):.3f}"
        by_class, rng = np.argsort(y, kind="stable"), np.random.default_rng(0)
        blocks = np.array_split(by_class, 12)
        first = X[:, np.abs(X.T @ (y - y.mean())).argmax()]
        orders = {
            "shuffled": rng.permutation(len(y)),
            "by a feature": np.argsort(
                first.toarray()[:, 0] if sparse.issparse(X) else first
            ),
            "in blocks": np.concatenate([blocks[i] for i in rng.permutation(12)]),
            "by class": by_class,
        }
        for label, order in orders.items():
            _feed(model := GDLogisticRegression(), chunks := _chunks(X, y, order, size))
            row[label] = f"{model.score(X, y):.3f}"
        _feed(model, chunks * 2)
        yield row | {"3 epochs by class": f"{model.score(X, y):.3f}"}


def correlated(folder: Path | None) -> Iterator[Row]:
    """Stream 12 chunks of 500 rows, whose columns are noisy mixes of five."""
    for n_columns in (500, 1020, 1030, 2000):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(12_000, 5)) @ rng.normal(size=(5, n_columns))
        X += 0.3 * rng.normal(size=X.shape)
        y = X[:, 0] - X[:, 1] + rng.logistic(size=len(X)) > 0
        model, halves = GDLogisticRegression(), np.split(np.arange(len(y)), 2)
        row: Row = {
            "columns": n_columns,
            "a call": _feed(model, _chunks(X, y, halves[0], 500)),
        }
        full = clone(model).fit(X[halves[0]], y[halves[0]])
        for name, rows in zip(("training", "held-out"), halves, strict=True):
            for label, fitted in (("stream", model), ("fit", full)):
                loss = log_loss(y[rows], fitted.predict_proba(X[rows]))
                row[f"{name}, {label}"] = f"{loss:.3f}"
        yield row
