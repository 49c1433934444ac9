"""Learn from a sparse chunk on its own columns, however many the model has."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from sklearn_gdlogreg._data.reduction import on_own_columns
from sklearn_gdlogreg._data.rows import LocalRows, Rows
from sklearn_gdlogreg._descent.solution import Limits, Monitor, Solution
from sklearn_gdlogreg._descent.steps import without_shared
from sklearn_gdlogreg._descent.transforms import Problem, Setting
from sklearn_gdlogreg._objective.penalty import Constraints, Penalty
from sklearn_gdlogreg._stream.learn import learn
from sklearn_gdlogreg._stream.order import Tally
from sklearn_gdlogreg._stream.seen import MAX_FULL_PARAMETERS, Seen, summary_of
from sklearn_gdlogreg._stream.table import Table
from sklearn_gdlogreg._types import Floats, Indices

MAX_DENSITY = 1 / 32  # fuller rows share so many columns that correlations matter


def is_sparse(rows: Rows, seen: Seen | None, by_values: bool = False) -> bool:
    """Say whether a stream keeps a table. Its first summary settles that."""
    if seen and seen.keys() & {"lines", "factor"}:
        return "lines" in seen
    (n_rows, n_columns), n_entries = rows.shape, rows.n_stored
    if (n_columns + 1) * rows.n_outputs <= MAX_FULL_PARAMETERS:
        return False
    if (
        by_values
        and isinstance(rows, LocalRows)
        and not (rows.is_sparse or rows.is_on_device)
    ):
        n_entries = int(np.count_nonzero(rows.source.stored.X))
    return n_entries < MAX_DENSITY * n_rows * n_columns


def remember(problem: Problem, loss: float) -> Seen:
    """Summarise the rows of a whole fit, so that a later chunk can join them."""
    seen, rows = summary_of(problem, loss), problem.rows
    # A line takes twice the room of a mean and a variance.
    if is_sparse(rows, None) and 2 * np.count_nonzero(seen["variance"]) < rows.shape[1]:
        return Table.of(seen, rows.shape[1]).stored()
    return seen


@dataclass(frozen=True)
class SparseChunk:
    """A chunk on some of the columns. The other weights only feel the penalty."""

    table: Table
    columns: Indices
    rows: Rows
    everywhere: Constraints  # of all columns
    tally: Tally | None

    @classmethod
    def of(
        cls,
        rows: Rows,
        table: Table,
        constraints: Constraints,
        tally: Tally | None,
    ) -> Self:
        """Keep the columns that have an entry, and any others that have to move."""
        is_anew = tally and ("tally" not in table.state or tally.is_stale)
        more = [table.columns] if is_anew else []
        if constraints.bounds:
            weights, (lower, upper) = (
                table.weights(),
                (b[:-1] for b in constraints.bounds),
            )
            more.append(
                ((weights < lower) | (weights > upper)).any(axis=1).nonzero()[0]
            )
        rows, columns = on_own_columns(rows, more)
        return cls(table, columns, rows, constraints, tally)

    @property
    def constraints(self) -> Constraints:
        """Return those of the chunk's columns."""
        return self.everywhere.mapped(lambda v: v[np.append(self.columns, -1)])

    def learn(
        self,
        problem: Problem,
        settings: tuple[Setting, Setting],
        intercept: Floats,
        limits: Limits,
    ) -> tuple[Solution, Callable[[], None]]:
        """Fit the chunk's columns, and return a function that writes to the table."""
        table, places = self.table, self.table.places(self.columns)
        _, setting = settings
        seen, weights = table.read(places), table.used("coef")
        start = np.concatenate([weights.take(places, axis=0), [intercept]])
        weight = table.state["weight"] + problem.total_weight
        others = self._others(setting, setting.alpha / weight, places)
        rests = [cost for _, cost in others]
        # The earlier rows' loss is only sure to be positive together with this penalty.
        inside = rests[0] if seen and setting.learning_rate == "auto" else 0.0
        if seen:
            seen["loss"] += inside * weight / seen["weight"]

        def whole(n_iter: int, model: Callable[[], Floats]) -> Floats:
            theta = model()
            every = table.weights(others[-1 if n_iter else 0][0]).astype(theta.dtype)
            every[self.columns] = theta[:-1]
            return np.concatenate([every, theta[-1:]])

        def tell(monitor: Monitor, n_iter: int, cost: float, model: Any) -> bool:
            cost += rests[-1 if n_iter else 0] - inside
            return monitor(n_iter, cost, partial(whole, n_iter, model))

        limits = limits._replace(monitors=[partial(tell, m) for m in limits.monitors])
        own, now = learn(problem, seen, settings, start, limits, self.tally, True)
        now["loss"] -= inside
        costs = np.append(own.costs[0] + rests[0], own.costs[1:] + rests[-1]) - inside

        def write() -> None:
            if own.n_iter and len(others) > 1:
                weights[...] = others[-1][0]
            table.write(self.columns, places, now, _drift(seen, own.theta - start))
            table.write_weights(places, own.theta[:-1])

        # Monitors are shown the whole model, to the end.
        theta = whole(own.n_iter, lambda: own.theta) if limits.monitors else own.theta
        return replace(own, theta=theta, costs=costs), write

    def _others(
        self, setting: Setting, strength: float, places: Indices
    ) -> list[tuple[Floats, float]]:
        """List the table's weights and their penalty outside the chunk's columns.

        They are listed again after a textbook update, if the penalty moves them.
        """
        columns, weights = self.table.used("column"), [self.table.used("coef")]
        if not strength:
            return [(weights[0], 0.0)]
        factor, bounds = self.everywhere.mapped(lambda values: values[columns])
        strengths = np.full((1, 1), strength) if factor is None else strength * factor
        l1, l2 = strengths * setting.l1_ratio, strengths * (1 - setting.l1_ratio)
        penalty, rate = Penalty(l1, l2, bounds), setting.learning_rate
        if rate != "auto":
            weights.append(penalty.prox(weights[0] * (1 - rate * l2), rate))
        own = penalty if factor is None else Penalty(l1[places], l2[places])
        return [(w, penalty.value(w) - own.value(w.take(places, 0))) for w in weights]


def _drift(seen: Seen | None, move: Floats) -> Floats | float:
    """Return how far a move shifts the scores at the centre of the earlier rows."""
    if not (seen and "curvature" in seen):
        return 0.0
    move, (_, centre, _) = without_shared(move), seen["curvature"]
    drift: Floats = move[-1] + np.einsum("jk,jk->k", centre, move[:-1])
    return drift
