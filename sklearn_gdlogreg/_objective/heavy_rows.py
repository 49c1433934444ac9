"""The few sparse rows that hold much of the curvature, such as the longest documents.

A row adds curvature along itself alone, but a diagonal spreads that over every column
that it uses. So these rows are kept as they are.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_gdlogreg._data.rows import LocalRows
from sklearn_gdlogreg._types import Floats

N_HEAVY = 64  # for each output. The passes that more would save go into their products.
LEAST_SHARE = 1 / 16  # of the Hessian's trace. Rows that hold less save no pass.


class HeavyRows(NamedTuple):
    """Each output's rows, times the roots of their weights in the Hessian."""

    rows: sparse.csr_array  # (outputs·rows, columns·outputs), for flattened weights
    roots: Floats  # (outputs, rows)


def squared_lengths(rows: LocalRows, l2: Floats) -> Floats:
    """Return each row's, in units that give every column the same L2 term."""
    pieces = (X for X, _ in rows.whole.pieces(1))
    return np.concatenate([X.quadratic(0 * l2, l2.min() / l2) for X in pieces])


def heaviest(rows: LocalRows, weights: Floats, lengths: Floats) -> HeavyRows | None:
    """Choose rows by their weights (outputs, rows) in the Hessian, if any stand out."""
    (k, n_rows), n_columns, traces = weights.shape, rows.shape[1], weights * lengths
    n_light = max(n_rows - N_HEAVY, 0)
    chosen = np.sort(np.argpartition(traces, n_light)[:, n_light:])
    if not np.take_along_axis(traces, chosen, 1).sum() > LEAST_SHARE * traces.sum():
        return None
    roots = np.sqrt(np.take_along_axis(weights, chosen, 1) / rows.weights.totals[0])
    X = rows.whole.take(chosen.ravel(), np.arange(n_columns)).X
    line = np.arange(chosen.size).repeat(np.diff(X.indptr))
    entries = X.indices.astype(np.intp) * k + line // chosen.shape[1]
    parts = X.data * roots.take(line), entries, X.indptr
    return HeavyRows(sparse.csr_array(parts, (chosen.size, n_columns * k)), roots)
