"""NumPy's functions for one float, in a form that compiles to vector instructions.

The formulas take this module in place of `numpy`. NaN comes through all of them.
"""

from math import factorial, log
from typing import Any

import numpy as np
from numba.extending import overload

from sklearn_gdlogreg._kernels.jit import EXACT, Function, formula
from sklearn_gdlogreg._kernels.machine import bits_of, from_bits

LN2 = log(2)
LN2_TAIL = 2.3190468138462996e-17  # what float64 leaves out of it
ROUNDER = 1.5 * 2**52  # adding it leaves a whole number in the low bits
MANTISSA, BIAS = 52, 1023
ATANH_SERIES = tuple(1 / n for n in range(1, 20, 2))  # cut off below 2⁻⁵³


@formula
def minimum(x: float, most: float) -> float:
    """Cap a value."""
    return most if x > most else x


@formula
def maximum(x: float, least: float) -> float:
    """Floor a value."""
    return least if x < least else x


@formula
def _polynomial(c: tuple[float, ...], x: float) -> float:
    """Sum an even count of terms in pairs (Estrin), as Horner's rule waits on each."""
    square, value = x * x, c[-2] + c[-1] * x
    for i in range(len(c) - 4, 0, -2):
        value = value * square + (c[i] + c[i + 1] * x)
    return c[0] + (c[1] * x + value * square)


def exp(x: Any) -> Any:
    """Return `2ⁿ·exp(x - n·ln 2)` in the precision of x, for x up to 60."""


@overload(exp, jit_options=EXACT | {"forceinline": True}, strict=False)
def _exp_for(x: Any) -> Function:
    real, whole = getattr(np, x.name), getattr(np, f"int{x.bitwidth}")
    limits, n_terms = np.finfo(real), 8 if real is np.float32 else 14  # to a last bit
    series = tuple(real(1 / factorial(n)) for n in range(n_terms))
    high = round(LN2 * 2 ** (limits.nmant // 2)) / 2 ** (limits.nmant // 2)
    ln2_high, ln2_low = real(high), real(LN2 - high + LN2_TAIL)  # n·ln2_high is exact
    underflow = real(log(limits.smallest_subnormal) - 1)
    log2_e, rounder = real(1 / LN2), real(1.5 * 2**limits.nmant)
    # 2ⁿ may be subnormal, so it is made 2^extra times too large.
    mantissa, extra = limits.nmant, limits.nmant + 3
    bias, shrink = limits.maxexp - 1 + extra, real(2.0**-extra)

    def in_own_precision(x: Any) -> Any:
        x = maximum(x, underflow)
        rounded = x * log2_e + rounder
        n = rounded - rounder
        rest = x - n * ln2_high - n * ln2_low
        power = from_bits(whole((bits_of(rounded) + bias) << mantissa))
        return _polynomial(series, rest) * power * shrink

    return in_own_precision


@formula
def log1p(x: float) -> float:
    """Return `n·ln 2 + 2·atanh((1 + x - 2ⁿ) / (1 + x + 2ⁿ))`, for x of 0 or more."""
    x = np.float64(x)
    exponent = bits_of((1 + x) * 2**0.5) & (0x7FF << MANTISSA)
    power = from_bits(exponent)
    n = from_bits(bits_of(ROUNDER) | (exponent >> MANTISSA & 0x7FF)) - (ROUNDER + BIAS)
    ratio = (x + (1 - power)) / (x + (1 + power))
    return n * LN2 + 2 * ratio * _polynomial(ATANH_SERIES, ratio * ratio)
