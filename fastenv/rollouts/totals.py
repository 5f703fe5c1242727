"""A sum of returns with no rounding, so that it does not depend on how the episodes are shared out.

`digits[i]` counts units of 2**(i - _ONE). A return is a sum of float32 rewards, which bounds its exponent.
"""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from fastenv.backend.scalars import add_to, bits_of

_FINEST, _COARSEST, _BIAS, _FRACTION_BITS = -149, 160, 1023, 52
_HALF = 26  # a significand goes in as two halves, so that a digit takes 2**36 additions
_ONE = _FRACTION_BITS - _FINEST

Digits = NDArray[np.int64]


def zero() -> Digits:
    return np.zeros(_COARSEST - _FINEST + _HALF + 1, np.int64)


def add(digits: Digits, amount: float) -> None:
    if amount != 0:
        bits = bits_of(np.float64(abs(amount)))
        place = (bits >> _FRACTION_BITS) - _BIAS - _FINEST
        significand = (bits & (1 << _FRACTION_BITS) - 1 | 1 << _FRACTION_BITS) * (1 if amount > 0 else -1)
        add_to(digits, place, significand & (1 << _HALF) - 1)
        add_to(digits, place + _HALF, significand >> _HALF)


def value(digits: Digits) -> Fraction:
    return Fraction(sum(int(digits[place]) << place for place in digits.nonzero()[0].tolist()), 2**_ONE)
