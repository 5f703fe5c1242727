"""Checks of what a user's network or evaluator returns. They run once a simulation, so the usual case is quick."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks

MOST_SIMULATIONS = 2**24 - 2  # an edge counts its visits in a float32
LARGEST_VALUE = np.float32(1e25)  # sums of so many still fit
_FLOAT32 = np.dtype(np.float32)


def as_reals(name: str, values: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
    if type(values) is not np.ndarray or values.dtype is not _FLOAT32:
        with np.errstate(over="ignore"):
            values = checks.numbers(name, values).astype(np.float32)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
    return np.ascontiguousarray(values)


def as_mask(name: str, values: Any, shape: tuple[int, ...]) -> NDArray[np.int8]:
    mask = np.asarray(values)
    if mask.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {mask.shape}")
    if mask.dtype != np.bool_:
        checks.refuse_where((checks.numbers(name, mask) != 0) & (mask != 1), name, mask, "it must be 0 or 1")
    return np.ascontiguousarray(mask, np.bool_).view(np.int8)


def as_evaluation(evaluation: Any, shape: tuple[int, ...]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """An evaluator's priors and values."""
    if not isinstance(evaluation, tuple | list) or len(evaluation) != 2:
        raise TypeError(f"the evaluator must return (priors, values), not {type(evaluation).__name__}")
    priors = as_reals("the evaluator's priors", evaluation[0], shape)
    values = as_reals("the evaluator's values", evaluation[1], shape[:1])
    unsound = ~((priors >= 0) & (priors < np.inf))
    checks.refuse_where(unsound, "the evaluator's priors", priors, "it must be a probability, not a logit or NaN")
    _refuse_huge("the evaluator's values", values)
    return priors, values


def refuse_unsound(whose: str, logits: NDArray[np.float32], **others: NDArray[np.float32]) -> None:
    checks.refuse_where(~(logits < np.inf), f"{whose} prior_logits", logits, "it must be a number, or −inf")
    for name, values in others.items():
        _refuse_huge(f"{whose} {name}", values)


def _refuse_huge(name: str, values: NDArray[np.float32]) -> None:
    checks.refuse_where(~(abs(values) <= LARGEST_VALUE), name, values, "it must be a number within ±1e25")
