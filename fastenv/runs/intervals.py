"""Means with their 95% confidence intervals."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_FEW_DEGREES = (12.706, 4.303, 3.182, 2.776)


class Estimate(NamedTuple):
    mean: float
    margin: float  # half the interval's width; NaN for a single sample

    @classmethod
    def of(cls, samples: NDArray[Any]) -> "Estimate":
        count = len(samples)
        mean = float(samples.mean(dtype=np.float64)) if count else math.nan
        if count < 2:
            return cls(mean, math.nan)
        return cls(mean, student_t(count - 1) * float(samples.std(dtype=np.float64, ddof=1)) / math.sqrt(count))


def student_t(degrees: int) -> float:
    """The 97.5% quantile, within 0.1%: past the table, by the Cornish–Fisher expansion around the normal's."""
    if degrees <= len(_FEW_DEGREES):
        return _FEW_DEGREES[degrees - 1]
    return sum(term / degrees**power for power, term in enumerate((1.959964, 2.372272, 2.822499, 2.555850, 1.589534)))
