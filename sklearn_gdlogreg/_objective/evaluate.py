"""One pass over the rows: the loss, its gradient, and whatever else was asked for."""

from functools import partial
from math import log
from typing import Any, NamedTuple

import numpy as np

from sklearn_gdlogreg._data.block import Block
from sklearn_gdlogreg._data.matrices import Matrix
from sklearn_gdlogreg._data.rows import Rows, Sums, add
from sklearn_gdlogreg._data.sampling import Standard
from sklearn_gdlogreg._formulas import probed
from sklearn_gdlogreg._objective import gram, hessian
from sklearn_gdlogreg._objective.hessian import Curvatures, Plan
from sklearn_gdlogreg._objective.loss import loss_and_residuals, margins, scores_of
from sklearn_gdlogreg._objective.weighing import Capped
from sklearn_gdlogreg._types import Array, Floats, Indices, Mask

Swept = tuple[Sums, Curvatures | None]


class Probe(NamedTuple):
    """Asks whether any wrong class moved far to get here, and if any is ruled out."""

    move: Floats  # that was subtracted from the parameters
    far: float  # for a score, against that of the row's own class
    ruled_out: float  # for a probability
    present: Mask  # the classes that have weight

    def limits(self, X: Matrix) -> tuple[float, float, float]:
        """Return the margins that `probed` compares with."""
        underflow = log(np.finfo(X.precision).smallest_subnormal)
        return underflow, self.far, log(self.ruled_out)


class Request(NamedTuple):
    """What a pass is to return. A probe or a plan is for one model."""

    folds: Indices | None  # whose weights each model has, or None for no gradient
    probe: Probe | None = None
    plan: Plan | None = None
    standard: Standard | None = None  # for a plan that samples


def evaluate(rows: Rows, theta: Floats, request: Request) -> Sums:
    """Sum over the rows, in this order: loss, dw and db; the probe; the plan."""
    sizes = request.plan.all_sizes(len(theta)) if request.plan else ()
    size = theta.size + sum(n**2 for n in sizes)
    return rows.total(
        partial(_part_sums, theta, request), theta.size // len(theta), size
    )


def _part_sums(theta: Floats, request: Request, part: Block) -> Sums:
    """Go forward and backward through each block while it is in cache."""
    _, _, plan, standard = request
    total: Sums = ()
    kept, pieces = [], part.pieces(theta.size // len(theta))
    if not part.compiled:
        theta, request = _beside(part, theta, request)
    for X, block in pieces:
        sweep = _fused if part.compiled else _on_arrays
        sums, curvatures = sweep(X, block, theta, request)
        if plan and curvatures:
            if plan.rest != "frozen":
                sums += hessian.moments(X, curvatures.weights, plan)
            if plan.rest == "shared":
                kept.append(Curvatures(X.xp.sum(curvatures.weights, axis=0)))
            elif plan.columns or plan.has_heavy_rows:
                kept.append(curvatures)
        total = add(total, sums) if total else sums
    if plan and kept and not plan.has_heavy_rows:
        total += gram.matrices(part, kept, plan, standard)
    # A kernel may sum in float32, which is widened as it is scaled.
    total = total if part.compiled else tuple(map(part.stored.fetch, total))
    return (*total, kept) if plan and plan.has_heavy_rows else total  # lists add up too


def _beside(part: Block, theta: Floats, request: Request) -> tuple[Array, Request]:
    """Send the parameters to the rows once, as a device waits at each transfer."""
    X, probe = part.stored, request.probe
    dtype = X.native(part.view.dtype)
    if probe:
        move, present = probe.move[:, None], probe.present[-theta.shape[-1] :]
        probe = probe._replace(
            move=X.place(move, dtype), present=X.place(present, dtype)
        )
        request = request._replace(probe=probe)
    return X.place(theta, dtype), request


def _fused(X: Any, block: Block, theta: Floats, request: Request) -> Swept:
    """Return the sums of a pass, and what a plan needs of each row, from one call."""
    folds, probe, plan, _ = request
    theta = theta.reshape(len(theta), -1)
    question = probe and (probe.move, probe.present[-theta.shape[1] :], probe.limits(X))
    if not plan:
        return X.fused_pass(block.targets, theta, folds, question), None
    # The kernel can finish the curvatures of two classes, which saves their sweeps.
    weigh, kept = plan.weigh, np.empty((theta.shape[1], X.shape[0]), X.dtype)
    cap = weigh.cap(block) if isinstance(weigh, Capped) and len(kept) == 1 else 0.0
    sums = X.fused_pass(block.targets, theta, folds, question, cap, kept)
    return sums, Curvatures(kept) if cap else Curvatures.of(X, block, kept, plan)


def _on_arrays(X: Matrix, block: Block, theta: Floats, request: Request) -> Swept:
    """Return the same from operations on whole arrays."""
    (folds, probe, plan, _), scores = request, scores_of(X, theta, block.offset)
    sums = _probe(X, block, scores, probe) if probe else ()
    loss, residuals = loss_and_residuals(X, scores, block)
    curvatures = plan and Curvatures.of(X, block, residuals[0, ...], plan)
    if folds is not None:
        sums = _loss_and_gradient(X, block, loss, residuals, folds) + sums
    return sums, curvatures


def _loss_and_gradient(
    X: Matrix, block: Block, loss: Array, residuals: Array, folds: Indices
) -> Sums:
    if block.weights is not None:
        weights = X.place(block.weights_of(folds))
        loss *= weights
        residuals *= weights[:, None, :]
    residuals = X.reshape(residuals, (-1, X.shape[0]))
    sums = X.row_sums(loss), X.backward(residuals), X.row_sums(residuals)
    return tuple(map(X.widened, sums))


def _probe(X: Matrix, block: Block, scores: Array, probe: Probe) -> Sums:
    after = margins(X, scores, block)[0, ...]
    moves = margins(X, scores_of(X, probe.move), block)[0, ...]
    found = list(probed(after, moves, probe.limits(X)))
    if block.weights is not None:
        found = [marks & (block.weights > 0) for marks in found]
    counts = [X.row_sums(X.place(marks)) * probe.present for marks in found]
    return (X.widened(X.row_sums(X.xp.stack(counts))),)
