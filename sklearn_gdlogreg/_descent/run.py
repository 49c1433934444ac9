"""The record of one model's descent, and the named ways in which it ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from math import ceil

import numpy as np

from sklearn_gdlogreg._types import Floats

DEFAULT_TOL = 1e-4
COST_ROUNDING = 64  # a cost is good to about this many times the precision


class Outcome(Enum):
    """Why a descent ended."""

    CONVERGED = auto()
    OUT_OF_ITERATIONS = auto()
    RATE_TOO_LARGE = auto()
    SEPARABLE = auto()
    STALLED = auto()
    ASKED_TO_STOP = auto()


# Called at the start and after each update. True asks the descent to stop.
Watcher = Callable[["Run"], bool]


@dataclass
class Run:
    """One model's progress. Its parameters are (columns + 1, outputs)."""

    max_iter: int
    tol: float | None  # None: never stop for having converged
    watchers: Sequence[Watcher] = ()
    costs: list[float] = field(default_factory=list)
    outcome: Outcome | None = None
    converged: bool = False
    # A loop may work in shifted or rotated coordinates. `restore` undoes that.
    iterate: Floats = field(default_factory=lambda: np.empty(0))
    restore: Callable[[Floats], Floats] = np.asarray

    @property
    def theta(self) -> Floats:
        """Return the latest parameters, in the units of the data."""
        return self.restore(self.iterate)

    @property
    def n_iter(self) -> int:
        """Count the updates so far."""
        return len(self.costs) - 1

    def tolerance(self, epsilon: float) -> float:
        """Return the `tol` to test with, which rounding must let a gradient reach."""
        return max(DEFAULT_TOL if self.tol is None else self.tol, 8 * epsilon)

    def swings(self, epsilon: float) -> bool:
        """Say whether the cost ended above its start, or rose in the last tenth."""
        costs = np.array(self.costs[-ceil(self.n_iter / 10) - 1 :])
        rounding = COST_ROUNDING * epsilon * np.maximum(costs, self.costs[0] / 100)
        rises = np.append(np.diff(costs), costs[-1] - self.costs[0])
        return bool((rises > rounding).any())

    def record(self, iterate: Floats, cost: float) -> None:
        """Note the start or an update, and whether it is the last one allowed."""
        self.iterate = iterate
        self.costs.append(cost)
        if len(self.costs) > self.max_iter:
            self.outcome = Outcome.OUT_OF_ITERATIONS
        for watch in self.watchers:
            if watch(self):
                self.outcome = Outcome.ASKED_TO_STOP
