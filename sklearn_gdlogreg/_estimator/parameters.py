"""Check the estimators' parameters, and work out the penalty that they ask for."""

from collections.abc import Callable
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np


def is_integer(value: Any) -> bool:
    """Say whether this is a whole number, and no bool."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_auto(value: Any) -> bool:
    """Say whether this is the string "auto"."""
    return isinstance(value, str) and value == "auto"


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_rate(value: Any) -> bool:
    return _is_number(value) and 0 < value < inf


def _is_rate_or_auto(value: Any) -> bool:
    return is_auto(value) or _is_rate(value)


def _is_amount(value: Any) -> bool:
    return _is_number(value) and 0 <= value < inf


def _is_c(value: Any) -> bool:
    return _is_number(value) and value > 0


def _is_ratio(value: Any) -> bool:
    return _is_number(value) and 0 <= value <= 1


def _is_count(value: Any, least: int) -> bool:
    return is_integer(value) and value >= least


def _is_list_of(is_valid: Callable[[Any], bool], values: Any) -> bool:
    flat = np.asarray(values, dtype=object)
    return flat.ndim == 1 and len(flat) > 0 and all(map(is_valid, flat))


def _is_class_weight(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_amount, value.values()))
    return value is None or (isinstance(value, str) and value == "balanced")


# Each parameter's test, and what the error says that it must be.
RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "learning_rate": (_is_rate_or_auto, "'auto' or a number above 0"),
    "max_iter": (lambda v: _is_count(v, 0), "an integer of 0 or more"),
    "tol": (lambda v: v is None or _is_amount(v), "None or a number of 0 or more"),
    "alpha": (lambda v: v is None or _is_amount(v), "None or a number of 0 or more"),
    "C": (lambda v: v is None or _is_c(v), "None or a number above 0"),
    "l1_ratio": (_is_ratio, "a number from 0 to 1"),
    "fit_intercept": (_is_flag, "True or False"),
    "class_weight": (
        _is_class_weight,
        "None, 'balanced' or a dict of finite weights that are not negative",
    ),
    "init": (
        lambda v: isinstance(v, str) and v in {"zeros", "random"},
        "'zeros' or 'random'",
    ),
    "random_state": (
        lambda v: v is None or _is_count(v, 0) or isinstance(v, np.random.RandomState),
        "None, an integer of 0 or more or a numpy.random.RandomState",
    ),
    "warm_start": (_is_flag, "True or False"),
    "early_stopping": (_is_flag, "True or False"),
    "validation_fraction": (lambda v: _is_rate(v) and v < 1, "between 0 and 1"),
    "n_iter_no_change": (lambda v: _is_count(v, 1), "an integer of 1 or more"),
    "verbose": (lambda v: _is_flag(v) or _is_count(v, 0), "an integer of 0 or more"),
    "bounds": (
        lambda v: v is None or (isinstance(v, tuple | list) and len(v) == 2),
        "None or a pair (lower, upper)",
    ),
    "learning_rates": (
        lambda v: _is_rate_or_auto(v) or _is_list_of(_is_rate_or_auto, v),
        "a count of 2 or more, 'auto', a number above 0, or a list of those two kinds",
    ),
    "refit": (
        lambda v: callable(v) or (isinstance(v, str) and v in {"best", "1se"}),
        "'best', '1se' or a callable",
    ),
    "alphas": (
        lambda v: v is None or _is_count(v, 1) or _is_list_of(_is_amount, v),
        "a count or a list of numbers of 0 or more",
    ),
    "Cs": (
        lambda v: v is None or _is_count(v, 1) or _is_list_of(_is_c, v),
        "a count or a list of numbers above 0",
    ),
    "l1_ratios": (lambda v: _is_list_of(_is_ratio, v), "a list of numbers from 0 to 1"),
    "level": (lambda v: _is_rate(v) and v < 1, "between 0 and 1"),
    "covariance": (
        lambda v: isinstance(v, str) and v in {"model", "robust"},
        "'model' or 'robust'",
    ),
    "scoring": (
        lambda v: v is None or isinstance(v, str) or callable(v),
        "the name of one scorer, a callable or None",
    ),
}


def check_values(owner: str, values: dict[str, Any]) -> None:
    """Raise a `ValueError` that names the first bad parameter."""
    for name, value in values.items():
        if name in RULES and not RULES[name][0](value):
            raise ValueError(
                f"The {name!r} parameter of {owner} must be "
                f"{RULES[name][1]}. Got {value!r} instead."
            )


def check_penalty(
    given: dict[str, Any], has_l1: bool, has_rate: bool, l1_name: str
) -> None:
    """Refuse two spellings of the penalty, and an L1 share of no penalty."""
    alpha, C = given
    n_given = sum(value is not None for value in given.values())
    if n_given == 2:
        raise ValueError(
            f"Give either {alpha} or {C}, not both: they are two spellings of one "
            "penalty, with C = 1/alpha."
        )
    if n_given == 0 and has_l1 and has_rate:
        raise ValueError(
            f"{l1_name} above 0 needs a penalty, and a numeric learning rate has none "
            f"by default. Set {alpha} or {C}."
        )


def listed_rates(learning_rates: Any) -> list[Any]:
    """List the rates of a search. A count has none, until the data places them."""
    if _is_count(learning_rates, 2):
        return []
    rates = np.atleast_1d(np.asarray(learning_rates, dtype=object))
    return [str(rate) if is_auto(rate) else float(rate) for rate in rates]


def resolve_alpha(alpha: float | None, C: float | None, learning_rate: Any) -> float:
    """Return the penalty: with none given, 1 for "auto" and 0 for a numeric rate."""
    if alpha is not None:
        return float(alpha)
    if C is not None:  # a fit refuses 0, but `penalty` may be read first
        return 1 / float(C) if C else inf
    return 1.0 if is_auto(learning_rate) else 0.0


def penalty_name(alpha: float, l1_ratio: float) -> str | None:
    """Name a penalty as scikit-learn's `penalty` parameter does."""
    if alpha == 0:
        return None
    return {0.0: "l2", 1.0: "l1"}.get(l1_ratio, "elasticnet")
