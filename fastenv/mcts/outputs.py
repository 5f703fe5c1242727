"""Taking in what a user's network or evaluator returns.

That happens once a simulation, so a kernel checks and copies the usual arrays itself. Python converts what the
kernel refuses, and names what is wrong.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.backend.unchecked import is_like, viewed_as

Reals = NDArray[np.float32]
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_LARGEST_VALUE, _LARGEST_LOGIT = np.float32(1e25), np.finfo(np.float32).max
# The least and the most of each kind of number.
VALUE, LOGIT = (-_LARGEST_VALUE, _LARGEST_VALUE), (np.float32(-np.inf), _LARGEST_LOGIT)
PRIOR, FLAG = (np.float32(0), _LARGEST_LOGIT), (np.int8(0), np.int8(1))
_EXPECTATIONS = {
    VALUE: "it must be a number within ±1e25",
    LOGIT: "it must be a finite float32, or −inf",
    PRIOR: "it must be a probability, not a logit or NaN",
}


class Templates(NamedTuple):
    """The two forms in which a kernel reads each kind of output. Their memory is never touched."""

    numbers: tuple[Reals, NDArray[np.float64]]  # (roots,)
    rows: tuple[Reals, NDArray[np.float64]]  # (roots, actions)
    masks: tuple[NDArray[np.bool_], NDArray[np.int8]]


def make_templates(shape: tuple[int, ...]) -> Templates:
    return Templates(
        (np.empty(shape[0], _SINGLE), np.empty(shape[0])),
        (np.empty(shape, _SINGLE), np.empty(shape)),
        (np.empty(shape, np.bool_), np.empty(shape, np.int8)),
    )


def receive(given: Any, forms: Any, first: int, target: NDArray[Any], bounds: Any) -> bool:
    """Fill the target with an object's rows from `first` on, if it has one of the two forms and is within bounds."""
    if is_like(given, forms[0]):
        return _copy(viewed_as(given, forms[0]), first, target, bounds)
    return is_like(given, forms[1]) and _copy(viewed_as(given, forms[1]), first, target, bounds)


def _copy(source: NDArray[Any], first: int, target: NDArray[Any], bounds: Any) -> bool:
    numbers, copies, sound = source[first:].flat, target.flat, True
    for index in range(target.size):
        number = numbers[np.uint64(index)]
        copies[np.uint64(index)] = number
        sound &= within(number, bounds)
    return sound


def within(numbers: Any, bounds: Any) -> Any:
    return (numbers >= bounds[0]) & (numbers <= bounds[1])


def as_reals(name: str, values: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """In a form that `receive` reads."""
    array = values if type(values) is np.ndarray and values.dtype is _SINGLE else checks.numbers(name, values)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    if array.dtype is _SINGLE or array.dtype is _DOUBLE:
        return array if array.flags.carray else array.copy()
    return array.astype(_DOUBLE, "C")


def as_mask(name: str, values: Any, shape: tuple[int, ...]) -> NDArray[np.int8]:
    mask = np.asarray(values)
    if mask.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {mask.shape}")
    if mask.dtype != np.bool_:
        checks.refuse_where((checks.numbers(name, mask) != 0) & (mask != 1), name, mask, "it must be 0 or 1")
    return np.not_equal(mask, 0, order="C").view(np.int8)


def refuse_unsound(name: str, values: NDArray[Any], bounds: Any, first: int = 0) -> None:
    """The values are the rows of the roots from `first` on."""
    if len(wrong := np.argwhere(~within(values, bounds))):
        place = ", ".join(map(str, (first + wrong[0, 0], *wrong[0, 1:])))
        raise ValueError(f"{name}[{place}] is {values[tuple(wrong[0])]}, but {_EXPECTATIONS[bounds]}")
