"""Data for the tests: generated, or real from the folder that GDLOGREG_DATA names."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import StandardScaler

ROOT = Path(__file__).parent.parent
FOLDER = os.environ.get("GDLOGREG_DATA") and Path(os.environ["GDLOGREG_DATA"]).resolve()

# The smallest problem that shows most faults.
X6 = np.arange(6.0)[:, None]
Y6 = np.array([0, 0, 1, 0, 1, 1])
Y6_SOFTMAX = np.array([0, 1, 0, 2, 1, 2])


def real_file(name):
    if not FOLDER:
        pytest.skip("GDLOGREG_DATA does not name a folder of real data")
    return FOLDER / name


def real(name):
    with np.load(real_file(f"{name}.npz")) as file:
        if "X" in file:
            return file["X"], file["y"]
        parts = file["data"], file["indices"], file["indptr"]
        return sparse.csr_matrix(parts, tuple(file["shape"])), file["y"]


def standardised(X):
    return StandardScaler(with_mean=not sparse.issparse(X)).fit_transform(X)


def cancer():
    X, y = load_breast_cancer(return_X_y=True)
    return standardised(X), y


def labelled(X, n_classes=2, seed=0, signal=1.5):
    """Draw labels from a true model, with every class present."""
    rng = np.random.default_rng(seed + 1)
    scores = X @ rng.normal(size=(X.shape[1], n_classes))
    scores = signal * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    y = (softmax(scores, axis=1).cumsum(axis=1) < rng.random((len(scores), 1))).sum(1)
    y[:n_classes] = range(n_classes)
    return X, y


def blobs(n_rows=200, n_columns=5, n_classes=2, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    return labelled(X, n_classes, seed)


def periodic(n_rows, n_columns):
    """Return sparse flags and their labels by a formula, for the stored models."""
    rows = np.arange(n_rows).repeat(6)
    columns = np.arange(len(rows)) ** 2 % 9973 % 61 * (n_columns // 61)
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (n_rows, n_columns))
    return X, 1 * (X @ np.sin(np.arange(n_columns)) > 2 * np.cos(np.arange(n_rows)))


def words(n_rows=600, n_columns=5000, n_classes=2, per_row=30):
    """Draw counts whose column frequencies fall off like those of words."""
    rng = np.random.default_rng(0)
    columns = (n_columns ** rng.random(n_rows * per_row)).astype(int) - 1
    entries = np.ones(len(columns)), (np.repeat(np.arange(n_rows), per_row), columns)
    return labelled(
        sparse.csr_matrix(entries, (n_rows, n_columns)), n_classes, signal=3
    )


def posts(n_rows=2000, n_columns=8000, n_classes=2, seed=0):
    """Count the words of posts of very uneven length. Some are in two classes."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    rows = np.arange(n_rows).repeat(rng.lognormal(3.5, 1.2, n_rows).astype(int) + 1)
    ranks = (rng.zipf(1.2, len(rows)) - 1) % n_columns
    is_topical = rng.random(len(rows)) < 0.2
    columns = (
        ranks + is_topical * 97 * (y[rows] + 1) + is_topical * rows % 50
    ) % n_columns
    X = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n_rows, n_columns))
    originals = np.arange(n_rows)
    originals[1::40] -= 1
    return X[originals], y
