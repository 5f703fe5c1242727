"""Checks at the boundary. Kernels check nothing, so every value from a user passes through here first."""

import math
import operator
import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import limits

SEEDS = 2**64
_LARGEST_REWARD = float(np.finfo(np.float32).max)


def whole_number(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    if type(value) is int and least <= value <= most:
        return value
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool | np.bool_) or np.ndim(value):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if number < least:
        raise ValueError(f"{name} must be at least {least:,}, not {number:,}")
    if number > most:
        raise ValueError(f"{name} must be at most {most:,}, not {number:,}")
    return number


def seed_or_entropy(seed: Any) -> int:
    """The seed, or a fresh one for None."""
    return secrets.randbits(63) if seed is None else whole_number("seed", seed, most=SEEDS - 1)


def numbers(name: str, values: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "iuf":
        shown = repr(values) if array.ndim == 0 else f"an array of {array.dtype}"
        raise TypeError(f"{name} must be numeric, not {shown}")
    return array


def fractions(name: str, values: Any) -> NDArray[np.float64]:
    """A number or an array of numbers, each from 0 to 1."""
    array = numbers(name, values).astype(np.float64, copy=False)
    refuse_where(~((array >= 0) & (array <= 1)), name, array, "it must be from 0 to 1")
    return array


def fraction(name: str, value: Any) -> float:
    if type(value) in (int, float) and 0 <= value <= 1:
        return float(value)
    array = fractions(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be one number, not an array of shape {array.shape}")
    return float(array)


def reward(name: str, value: Any) -> float:
    array = numbers(name, value)
    if array.ndim or not abs(float(array)) <= _LARGEST_REWARD:
        raise ValueError(f"{name} is {value}, but it must be one finite float32")
    return float(array)


def real_number(name: str, value: Any, least: float = -math.inf) -> float:
    if type(value) in (int, float) and least <= value and abs(value) < 2**63:
        return float(value)
    array = numbers(name, value)
    if array.ndim or not (np.isfinite(array) and array >= least):
        raise ValueError(
            f"{name} must be a finite number{f' of at least {least:g}' * (least > -math.inf)}, not {value!r}"
        )
    return float(array)


def action_array(name: str, values: Any, length: int, num_actions: int) -> NDArray[np.int64]:
    """`length` action numbers, contiguous."""
    array = numbers(name, values)
    if array.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), not {array.shape}")
    if array.dtype.kind == "f" and length:
        raise TypeError(f"{name} must be integers, not {array.dtype}")
    actions = array if array.dtype == np.int64 and array.flags.carray else array.astype(np.int64)
    unsigned = actions.view(np.uint64)
    if length and unsigned.item(unsigned.argmax()) >= num_actions:  # several times faster than `max`
        refuse_where(unsigned >= num_actions, name, array, f"an action is from 0 to {num_actions - 1}")
    return actions


def refuse_where(wrong: Any, name: str, array: NDArray[Any], expectation: str) -> None:
    """Raise a ValueError that names the first wrong element, if there is one."""
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise ValueError(f"{name}{place} is {array[index]}, but {expectation}")


def require_memory(size: int, what: str, advice: str) -> None:
    """Refuse a job that cannot fit, before the kernel's out-of-memory killer ends it halfway."""
    if size > 2**26 and size > (limit := limits.free_memory()):
        raise MemoryError(
            f"{what} would take {size / 1e9:,.1f} GB, but only {limit / 1e9:,.1f} GB of memory is free: {advice}"
        )
