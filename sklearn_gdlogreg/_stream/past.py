"""The earlier rows as a quadratic: their loss, gradient and curvature at one point."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sklearn_gdlogreg._caching import cached_property
from sklearn_gdlogreg._data.rows import Sums
from sklearn_gdlogreg._descent.steps import RADIUS, without_shared
from sklearn_gdlogreg._objective import quadratic
from sklearn_gdlogreg._objective.columns import Columns
from sklearn_gdlogreg._objective.evaluate import Probe
from sklearn_gdlogreg._objective.hessian import Diagonal, Estimate, Plan
from sklearn_gdlogreg._objective.objective import Objective, Point
from sklearn_gdlogreg._objective.penalty import Penalty
from sklearn_gdlogreg._objective.quadratic import Curvature
from sklearn_gdlogreg._objective.sketch import low_rank_times
from sklearn_gdlogreg._objective.weighing import Capped
from sklearn_gdlogreg._stream.seen import Seen
from sklearn_gdlogreg._types import Floats, Indices

N_SAMPLED = 20_000  # rows of a larger chunk add little to its curvature


class Past(NamedTuple):
    """The earlier rows' share of the mean loss, as a quadratic about `anchor`."""

    anchor: Floats
    loss: float
    gradient: Floats
    curvature: Curvature
    # U, as (outputs, columns, rank). Off its diagonal, a `Diagonal` then has U Uᵀ.
    factor: Floats | None = None

    @classmethod
    def recalled(
        cls,
        seen: Seen,
        anchor: Floats,
        origin: Floats,
        columns: Columns,
        share: float,
        penalty: Penalty,
    ) -> "Past":
        """Return what a model remembers, on `X - origin`."""
        if "curvature" not in seen:
            # They were fitted whole. At their minimum, they balanced the penalty.
            pull = (penalty.l2 * anchor + l1_pull(penalty, anchor)) * (share > 0)
            slope = share * min(seen["loss"], 1 / 4)
            typical = typical_curvature(columns, slope, anchor.shape[1])
            return cls(anchor, share * seen["loss"], without_shared(-pull), typical)
        return cls.of(seen, anchor, origin, share)

    @classmethod
    def of(cls, seen: Seen, anchor: Floats, origin: Floats, share: float) -> "Past":
        """Return a share of a stored quadratic, on `X - origin`."""
        moved, stored = origin - seen["offset"], seen["curvature"]
        gradient = share * seen["gradient"]
        gradient[:-1] -= moved[:, None] * gradient[-1]
        stored = Diagonal(*stored) if isinstance(stored, list) else stored
        curvature = quadratic.scaled(share, quadratic.shifted(stored, moved))
        factor = seen["factor"] * share**0.5 if "factor" in seen else None
        return cls(anchor, share * seen["loss"], gradient, curvature, factor)


def l1_pull(penalty: Penalty, theta: Floats) -> Floats:
    """Return the L1 term's subgradient that a loss can balance.

    A softmax has no slope along what its classes share, so zeros take up the rest.
    """
    signs = np.sign(theta)
    if theta.shape[1] > 1:
        rest = -signs.sum(axis=1) / np.maximum((signs == 0).sum(axis=1), 1)
        signs = np.where(signs == 0, rest.clip(-1, 1)[:, None], signs)
    pull: Floats = penalty.l1 * signs
    return pull


def typical_curvature(columns: Columns, slope: float, n_outputs: int) -> Diagonal:
    """Return the curvature that these columns would have if all rows had one slope."""
    total = np.full(n_outputs, slope / n_outputs)
    return Diagonal(total, np.tile(columns.mean, n_outputs), columns.variance * total)


@dataclass(frozen=True)
class StreamObjective(Objective):
    """The objective of all rows so far, of which the chunk holds `share`."""

    everything: Columns
    share: float
    is_full: bool  # whether the curvature is kept as a matrix
    has_factor: bool  # or else with its strongest correlations
    past: Past

    @cached_property
    def columns(self) -> Columns:
        """Return the statistics of all rows so far."""
        return self.everything

    @cached_property
    def scaled_weight(self) -> Floats:
        """Return the weight of all rows so far."""
        return self.rows.weights.totals / self.share

    @cached_property
    def _in_factor(self) -> Floats | float:
        """Return the diagonal of `U Uᵀ`."""
        U = self.past.factor
        return 0.0 if U is None else np.einsum("kjr,kjr->jk", U, U)

    @cached_property
    def convexity(self) -> Floats:
        """Return the curvature of the penalty, and of a diagonal past."""
        if not isinstance(curvature := self.past.curvature, Diagonal):
            return self.penalty.l2
        convexity: Floats = self.penalty.l2 + 0 * curvature.total
        convexity[:-1] += np.maximum(curvature.spread - self._in_factor, 0)
        return convexity

    @property
    def has_minimum(self) -> bool:
        """Say yes, as the past holds every weight."""
        return True

    @cached_property
    def fixed_plan(self) -> Plan:
        """Return the plan for the form in which the curvature is kept."""
        (n_rows, n_columns), weigh = self.rows.shape, Capped(1 / RADIUS)
        if not self.is_full:
            return Plan([], False, "diagonal", 1.0, weigh, has_factor=self.has_factor)
        every: list[Indices] = [np.arange(n_columns)] * self.rows.n_outputs
        return Plan(every, True, "frozen", N_SAMPLED / n_rows, weigh)

    def __call__(
        self, theta: Floats, plan: Plan | None = None, probe: Probe | None = None
    ) -> Point:
        """Make one pass over the chunk, and add the past."""
        point = super().__call__(theta, plan, probe)
        anchor, loss, gradient, curvature, U = self.past
        delta = without_shared(theta - anchor)
        change = quadratic.times(curvature, delta)
        if U is not None:
            change[:-1] += low_rank_times(U, delta[:-1])
            change[:-1] -= self._in_factor * delta[:-1]
        change = without_shared(change)
        loss += float(np.vdot(gradient, delta) + np.vdot(change, delta) / 2)
        change += gradient
        change += point.gradient
        change[-1] *= self.fit_intercept
        # A quadratic can fall below 0, where no loss can, and tolerances are relative.
        cost = max(point.cost + loss, point.cost / 100)
        return point._replace(cost=cost, gradient=change)

    @property
    def _beside_rows(self) -> tuple[float, Diagonal, Floats | None]:
        assert isinstance(self.past.curvature, Diagonal)
        return self.share, self.past.curvature, self.past.factor

    def _finish(self, plan: Plan, sums: Sums) -> Estimate:
        _, matrices, diagonal, *_ = super()._finish(plan, sums)
        both = quadratic.mix(1, diagonal or matrices[0], 1, self.past.curvature)
        if isinstance(both, Diagonal):
            return Estimate(plan, [], both)
        return Estimate(plan, [both], None)
