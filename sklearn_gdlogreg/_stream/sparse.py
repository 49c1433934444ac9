"""Learn from a sparse chunk on its own columns, however many the model has."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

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
        setting: Setting,
        tally: Tally | None,
    ) -> Self:
        """Keep the columns that have an entry, and any others that have to move."""
        is_anew = "total" not in table.state or (tally and tally.is_stale)
        more = [table.columns] if is_anew and setting.learning_rate == "auto" else []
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
        self, problem: Problem, setting: Setting, intercept: Floats, limits: Limits
    ) -> tuple[Solution, Callable[[], None]]:
        """Fit the chunk's columns, and return a function that writes to the table."""
        table, places = self.table, self.table.places(self.columns)
        seen, before = table.read(places), table.used("coef")
        start = np.concatenate([before.take(places, axis=0), [intercept]])
        strength = setting.alpha / (table.state["weight"] + problem.total_weight)
        after, rate = before, setting.learning_rate
        everyone, own = (
            self._penalty(strength, setting, c)
            for c in (table.used("column"), self.columns)
        )
        rests = [everyone.value(before) - own.value(start[:-1])]
        if strength and rate != "auto":
            after = everyone.prox(before * (1 - rate * everyone.l2), rate)
            rests.append(everyone.value(after) - own.value(after.take(places, axis=0)))

        def whole(n_iter: int, model: Callable[[], Floats]) -> Floats:
            theta = model()
            weights = table.weights(after if n_iter else before).astype(theta.dtype)
            weights[self.columns] = theta[:-1]
            return np.concatenate([weights, theta[-1:]])

        def tell(
            monitor: Monitor, n_iter: int, cost: float, model: Callable[[], Floats]
        ) -> bool:
            return monitor(
                n_iter, cost + rests[-(n_iter > 0)], partial(whole, n_iter, model)
            )

        limits = limits._replace(monitors=[partial(tell, m) for m in limits.monitors])
        solution, now = learn(problem, seen, setting, start, limits, self.tally, True)
        costs = solution.costs + rests[-1]
        costs[0] += rests[0] - rests[-1]

        def write() -> None:
            if solution.n_iter and after is not before:
                before[...] = after
            drift: Floats | float = 0.0
            if seen and "curvature" in seen:
                move = without_shared(solution.theta - start)
                drift = move[-1] + np.einsum(
                    "jk,jk->k", seen["curvature"][1], move[:-1]
                )
            table.write(self.columns, now, drift, solution.theta[:-1])

        theta = solution.theta
        if limits.monitors:  # they are shown the whole model, to the end
            theta = whole(solution.n_iter, lambda: solution.theta)
        return replace(solution, theta=theta, costs=costs), write

    def _penalty(self, strength: float, setting: Setting, columns: Indices) -> Penalty:
        """Return the penalty of some columns' weights, with no row for an intercept."""
        factor, bounds = self.everywhere.mapped(lambda v: v[columns])
        strengths = strength * (np.ones((1, 1)) if factor is None else factor)
        return Penalty(
            strengths * setting.l1_ratio, strengths * (1 - setting.l1_ratio), bounds
        )
