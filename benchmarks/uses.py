"""The other things that people call: predictions and kinds of input."""

import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from benchmarks import datasets
from benchmarks.measure import Row, best_time
from sklearn_gdlogreg import GDLogisticRegression


def predict(folder: Path | None) -> Iterator[Row]:
    """Time predictions against scikit-learn's, with the same coefficients."""
    import pandas as pd

    X, y = datasets.generate(1_000_000, 50)
    frame = pd.DataFrame(X).add_prefix("x")
    for name, data, labels in (
        ("2 classes", X, y),
        ("5 classes", X, np.arange(len(y)) % 5),
        ("2 classes, DataFrame", frame, y),
    ):
        ours = GDLogisticRegression().fit(data[:5000], labels[:5000])
        for rows in (data, data[:1]):
            for method in ("predict", "predict_proba"):
                mine, theirs = (
                    best_time(partial(getattr(model, method), rows), 0.3)
                    for model in (ours, ours.to_sklearn())
                )
                yield {
                    "model": name,
                    "rows": len(rows),
                    "method": method,
                    "ours": mine,
                    "theirs": theirs,
                    "ratio": theirs / mine,
                }


FIRST_FIT = """
import time; start = time.perf_counter()
import numpy as np; from {} import {} as Model
imported = time.perf_counter()
X = np.random.default_rng(0).normal(size=(20_000, 20)); y = X[:, 0] + X[::-1, 1] > 0
ready = time.perf_counter(); Model().fit(X, y)
print(imported - start, time.perf_counter() - ready)
"""


def inputs(folder: Path | None) -> Iterator[Row]:
    """Time each kind of input against `LogisticRegression` at its defaults."""
    import pandas as pd

    X, y = datasets.generate(200_000, 50)
    text, labels = datasets.generate_sparse(50_000, 100_000, 30)
    cases: dict[str, tuple[Any, ...]] = {
        "array": (X, y),
        "float32": (X.astype(np.float32), y),
        "DataFrame": (pd.DataFrame(X).add_prefix("x"), pd.Series(y)),
        "text labels": (X, pd.Series(np.array(["no", "yes"])[y])),
        "weighted": (X, y, np.random.default_rng(0).random(len(y))),
        "CSR": (text, labels),
        "CSC": (sparse.csc_matrix(text), labels),
    }

    def row(name: str, ours: float, theirs: float) -> Row:
        return {
            "input": name,
            "ours": ours,
            "scikit-learn": theirs,
            "ratio": theirs / ours,
        }

    for name, arguments in cases.items():
        with warnings.catch_warnings(action="ignore"):  # lbfgs runs out of iterations
            # Our first fit loads the kernels.
            models = GDLogisticRegression().fit(*arguments), LogisticRegression()
            yield row(name, *(best_time(partial(m.fit, *arguments)) for m in models))
    fresh = [
        np.min(
            [
                np.fromstring(
                    subprocess.check_output(
                        [sys.executable, "-c", FIRST_FIT.format(*names)]
                    ),
                    sep=" ",
                )
                for _ in range(5)
            ],
            axis=0,
        )
        for names in (
            ("sklearn_gdlogreg", "GDLogisticRegression"),
            ("sklearn.linear_model", "LogisticRegression"),
        )
    ]
    yield row("import, in a new process", fresh[0][0], fresh[1][0])
    yield row("first fit, in a new process", fresh[0][1], fresh[1][1])
    grid = {"learning_rate": np.geomspace(0.01, 1, 6)}
    searches = (
        GridSearchCV(GDLogisticRegression(max_iter=60, tol=None), grid, n_jobs=n)
        for n in (2, 1)
    )
    yield row(
        "GridSearchCV, n_jobs=2 against our n_jobs=1",
        *(best_time(partial(s.fit, X, y), 12) for s in searches),
    )
