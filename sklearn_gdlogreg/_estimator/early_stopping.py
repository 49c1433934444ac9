"""Hold out some rows, and stop when their loss no longer falls."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from sklearn_gdlogreg._data.rows import Rows
from sklearn_gdlogreg._descent.solution import Outcome, Solution, swings
from sklearn_gdlogreg._estimator.dataset import Dataset
from sklearn_gdlogreg._estimator.monitors import Model
from sklearn_gdlogreg._objective.objective import ONE_FOLD
from sklearn_gdlogreg._objective.validation import validation_loss


@dataclass
class EarlyStopper:
    """Follow the loss on held-out rows, and keep the parameters that did best."""

    held_out: Rows
    patience: int
    keeps_start: bool  # only a start that the user gave is a model worth keeping
    losses: list[float] = field(default_factory=list)
    _best_iteration: int = 0
    _best_loss: float = np.inf

    def __call__(self, n_iter: int, cost: float, model: Model) -> bool:
        """Score the latest parameters, and ask to stop when patience has run out."""
        theta = model()
        loss = validation_loss(self.held_out, theta[:, None], ONE_FOLD).item()
        self.losses.append(loss)
        if loss < self._best_loss or not n_iter:
            self._best_iteration, self._best_theta = n_iter, theta
            has_learned = theta.any() and (n_iter or self.keeps_start)
            self._best_loss = loss if has_learned else np.inf
        return n_iter - self._best_iteration >= self.patience

    def best_of(self, solution: Solution, fixed_rate: bool) -> Solution:
        """Take a finished descent back to its best parameters."""
        n_wasted, outcome = solution.n_iter - self._best_iteration, solution.outcome
        gave_up = n_wasted >= self.patience
        if gave_up and fixed_rate and swings(solution.costs, self.held_out.epsilon):
            outcome = Outcome.RATE_TOO_LARGE
        elif n_wasted and solution.converged:
            outcome = Outcome.ASKED_TO_STOP
        return replace(solution, theta=self._best_theta, outcome=outcome)


def training_rows(
    model: Any, data: Dataset, has_start: bool
) -> tuple[Rows, EarlyStopper | None]:
    """Weigh the rows. Those held out for early stopping get a weight of zero."""
    if not model.early_stopping:
        return data.weighted(model.class_weight), None
    data = data.for_strata(by_weight=True)
    factors = data.class_factors(model.class_weight, np.ones((1, data.shape[0])))
    rows = np.flatnonzero(data.with_weight & (factors[0] > 0)[data.host_labels])
    try:
        train, held_out = train_test_split(
            rows,
            test_size=model.validation_fraction,
            stratify=data.host_labels[rows],
            random_state=model.random_state,
        )
    except ValueError as error:
        raise ValueError(
            "early_stopping cannot hold out a stratified validation_fraction of "
            f"these rows. {error}"
        ) from error
    training = data.counts(train)
    factors = data.class_factors(model.class_weight, training)
    validation = data.folds(data.counts(held_out), factors)
    stopper = EarlyStopper(validation, model.n_iter_no_change, has_start)
    return data.folds(training, factors), stopper
