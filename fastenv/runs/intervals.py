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
        mean = float(samples.mean(dtype=np.float64)) if len(samples) else math.nan
        return cls(mean, float(margin_of(samples)))


def margin_of(samples: NDArray[Any]) -> NDArray[np.float64]:
    """Half the width of the interval of each mean over the last axis. NaN for a single sample, or an infinite one."""
    if (count := samples.shape[-1]) < 2:
        return np.full(samples.shape[:-1], np.nan)
    with np.errstate(invalid="ignore"):
        return samples.std(axis=-1, dtype=np.float64, ddof=1) * _student_t(count - 1) / math.sqrt(count)


def _student_t(degrees: int) -> float:
    """The 97.5% quantile, within 0.1%: past the table, by the Cornish–Fisher expansion around the normal's."""
    if degrees <= len(_FEW_DEGREES):
        return _FEW_DEGREES[degrees - 1]
    return sum(term / degrees**power for power, term in enumerate((1.959964, 2.372272, 2.822499, 2.555850, 1.589534)))
