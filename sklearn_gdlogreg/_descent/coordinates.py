"""Changes to the parameters that leave every probability as it is."""

import numpy as np

from sklearn_gdlogreg._objective.columns import Columns
from sklearn_gdlogreg._types import Floats


def shift(theta: Floats, offset: Floats) -> Floats:
    """Return the parameters that give the same scores on `X - offset`."""
    return np.concatenate([theta[:-1], theta[-1:] + offset @ theta[:-1]])


def unshift(theta: Floats, offset: Floats, epsilon: float) -> Floats:
    """Undo `shift`, with an intercept that cancels the weights as they are stored."""
    if epsilon == np.finfo(np.float32).eps:
        theta = theta.astype(np.float32).astype(np.float64)
    return shift(theta, -offset)


def without_shared(values: Floats) -> Floats:
    """Remove what all the classes of a softmax share."""
    n_outputs = values.shape[1]
    if n_outputs == 1:
        return values
    shared: Floats = values @ np.full((n_outputs, 1), 1 / n_outputs)  # beats `mean`
    return values - shared


def without_constants(theta: Floats, columns: Columns) -> Floats:
    """Move the weights of constant columns into the intercept."""
    constant = columns.variance[:, 0] == 0
    theta = shift(theta, np.where(constant, columns.mean[:, 0], 0))
    theta[:-1][constant] = 0
    return theta
