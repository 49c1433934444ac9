"""Gradient descent as the textbook has it.

::

    forward    a = sigmoid(X w + b)
    cost       J = -(1/m) Σ [y log a + (1 - y) log(1 - a)]
    backward   dw = Xᵀ(a - y) / m        db = Σ(a - y) / m
    update     w := w - η dw             b := b - η db
"""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from sklearn_gdlogreg._objective.objective import Batch
from sklearn_gdlogreg._types import Floats

# Is told a model's parameters, cost and gradient, and says whether it goes on.
StoppingRule = Callable[[Floats, float, Floats], bool]


def descend(
    objective: Batch, theta: Floats, rates: Floats, rules: Sequence[StoppingRule]
) -> None:
    """Update each model at its own rate, until its rule stops it.

    `theta` is (columns + 1, models, outputs): w, and then b as the last row.
    """
    eta = rates[:, None]
    while True:
        cost, gradient = objective(theta)  # forward, cost and backward, in one pass

        going = [
            goes_on(theta[:, m], cost.item(m), gradient[:, m])
            for m, goes_on in enumerate(rules)
        ]
        if not all(going):  # finished models leave, so the others' pass gets cheaper
            if not any(going):
                return
            rules = list(compress(rules, going))
            objective, eta = objective.only(np.array(going)), eta[going]
            theta, gradient = theta[:, going], gradient[:, going]

        theta = theta - eta * gradient  # update
        theta = objective.penalty.prox(theta, eta)  # L1 and bounds, if there are any
