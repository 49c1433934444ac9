"""Find the directions that only ruled-out classes have a say in.

The weights can grow along them for ever (Albert and Anderson, 1984). A far outlier is
ruled out too, but the other rows still inform its direction.
"""

from dataclasses import replace

import numpy as np

from sklearn_gdlogreg._descent import metric
from sklearn_gdlogreg._objective import quadratic
from sklearn_gdlogreg._objective.evaluate import Probe
from sklearn_gdlogreg._objective.hessian import Plan, plan_for
from sklearn_gdlogreg._objective.objective import Objective
from sklearn_gdlogreg._objective.weighing import counted
from sklearn_gdlogreg._types import Floats, Mask


def is_informed(objective: Objective, P: metric.Metric, probe: Probe) -> bool:
    """Say whether P shows more curvature everywhere than ruled-out classes can give."""
    plan, k = P.estimate.plan, objective.rows.n_outputs
    if not plan.is_complete or plan.is_working_set or objective.fixed_plan:
        return False
    ((entries, gram),) = metric.grams(objective, P.estimate)
    if objective.fit_intercept:
        mean = objective.columns.mean[objective.live, 0]
        gram = gram._replace(matrix=np.asarray(quadratic.shifted(gram.matrix, mean)))
    # The trace bounds what they give, and a softmax is the same less its first class.
    squares = objective.units.take(entries // k)
    most = min(k, 2) * probe.ruled_out * len(entries) * squares
    kept = (entries % k > 0) | (k == 1)
    return gram.only(kept).exceeds(most[kept])


def open_directions(
    objective: Objective, theta: Floats, probe: Probe, among: Mask
) -> tuple[Floats, Floats]:
    """Return each parameter's share in them, and the probe's move without them.

    They move the intercept and the weights marked `among`, and no others.
    """
    rows, k = objective.rows, objective.rows.n_outputs
    rows = rows.viewed(np.float64, rows.view.origin)
    loss = replace(objective, rows=rows).without_penalty()

    def redundant(least: float) -> tuple[Floats, Floats]:
        """Return a basis of what the classes with this probability leave open."""
        plan = plan_for(among, counted(least, probe.present))
        ((entries, gram),) = metric.grams(loss, loss.estimate(theta, plan))
        directions: Floats = np.empty((len(entries), 0))
        if not gram.is_well_conditioned:
            directions = metric.root(loss, theta, plan, entries, gram).redundant
        basis, scale = np.zeros((theta.size, directions.shape[1])), np.ones(theta.size)
        basis[entries] = directions
        scale[entries] = np.sqrt(gram.diagonal)
        return basis, np.where(scale > 0, scale, units[:, 0])

    def shares(basis: Floats) -> Floats:
        orthonormal = np.linalg.qr(basis * units)[0]
        return np.reshape(np.sum(orthonormal**2, axis=1), theta.shape)

    units = np.sqrt(loss.units).repeat(k, axis=0)
    basis, scale = redundant(probe.ruled_out)
    # Some directions, as of a full set of dummies, move no score at all.
    if not basis.size or (idle := redundant(0)[0]).shape[1] >= basis.shape[1]:
        return 0 * theta, probe.move
    orthonormal, move = (
        np.linalg.qr(basis * scale[:, None])[0],
        probe.move.ravel() * scale,
    )
    rest = (move - orthonormal @ (move @ orthonormal)) / scale
    return shares(basis) - shares(idle), rest.reshape(theta.shape)


def open_weights(objective: Objective, theta: Floats, ruled_out: float) -> Floats:
    """Mark the single weights that are such directions, which needs no matrix."""
    present = objective.rows.weights.present[0]
    plan = Plan([], False, "diagonal", 1.0, counted(ruled_out, present))
    diagonal = objective.estimate(theta, plan).diagonal
    assert diagonal
    unused = (
        (diagonal.spread == 0) & (diagonal.centre == 0) & objective.endless(theta)[:-1]
    )
    marks: Floats = 1.0 * (unused & present[-unused.shape[1] :])
    return marks
