"""What looks on during a descent: printing and callbacks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn_gdlogreg._estimator.callbacks import Attributes, Task
from sklearn_gdlogreg._types import Floats

Model = Callable[[], Floats]  # lazy, as few monitors ask for the parameters


def print_cost(every: int, n_iter: int, cost: float, model: Model) -> bool:
    """Print the cost at the start and every so many iterations."""
    if n_iter % every == 0:
        print(f"Cost after iteration {n_iter}: {cost:.6f}")
    return False


@dataclass
class CallbackReporter:
    """Report each update to scikit-learn's callbacks."""

    task: Task
    attributes: Callable[[Floats], dict[str, Any]]
    _latest: Attributes | None = None

    def __call__(self, n_iter: int, cost: float, model: Model) -> bool:
        """Report an update, and pass on a request to stop."""
        before, self._latest = self._latest, lambda: self.attributes(model())
        if before is None:
            return False
        return self.task.begin("iteration", attributes=before).end(self._latest)
