"""Gradient descent as the textbook has it.

::

    forward    a = sigmoid(X w + b)
    cost       J = -(1/m) Σ [y log a + (1 - y) log(1 - a)]
    backward   dw = Xᵀ(a - y) / m        db = Σ(a - y) / m
    update     w := w - η dw             b := b - η db
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from sklearn_gdlogreg._descent.referee import Referee
from sklearn_gdlogreg._objective.objective import Objective, soft_threshold
from sklearn_gdlogreg._types import Floats


def descend(
    objective: Objective, theta: Floats, rates: Floats, referees: Sequence[Referee]
) -> None:
    """Update each model at its own rate until its referee ends its run.

    `theta` is (columns + 1, models, outputs): w, and then b as the last row.
    """
    eta = rates[:, None]
    while True:
        cost, gradient = objective(theta)  # forward, cost and backward, in one pass

        going = [
            referee.goes_on(theta[:, m], cost.item(m), gradient[:, m])
            for m, referee in enumerate(referees)
        ]
        if not any(going):
            return
        if not all(going):  # finished models leave, so the others' pass gets cheaper
            referees = list(compress(referees, going))
            objective, eta = objective.only(np.array(going)), eta[going]
            theta, gradient = theta[:, going], gradient[:, going]

        theta = theta - eta * gradient  # update
        if objective.has_l1:
            theta[:-1] = soft_threshold(theta[:-1], eta * objective.l1[:, None])
