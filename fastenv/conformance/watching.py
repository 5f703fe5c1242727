"""Running a model's functions as plain Python, on arguments that notice what compiled code would let pass."""

import types
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

from fastenv.backend.snapshot import nested_code
from fastenv.model import random

_MARGIN, _PATTERN = 1024, 0xA5  # bytes around a row, which compiled helpers may write to unchecked


class Mistake(Exception):
    """Raised inside the user's function, so that its traceback has their line."""


class WatchedRow(np.ndarray):
    label: str  # views and copies have none

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from a row is an ordinary array or number."""
        if array is self:
            return self
        return array.view(np.ndarray)[()] if array.ndim == 0 else array.view(np.ndarray)

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __iter__(self) -> Any:
        return iter(self.view(np.ndarray))  # the inherited one reads until it is past the end

    def __getitem__(self, index: Any) -> Any:
        self._require_inside(index, "reads")
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._require_inside(index, "writes")
        if not self.flags.writeable:
            raise Mistake("changes the state, which only reset and step may do")
        if "label" in vars(self) and self.dtype.kind in "iu" and isinstance(value, int | float | np.number):
            limits = np.iinfo(self.dtype)
            # Wider elements are often words of bits, which are meant to wrap.
            if float(value) % 1 or (limits.bits <= 16 and not limits.min <= int(value) <= limits.max):
                raise Mistake(f"stores {value} in the {self.label}, whose {self.dtype} cannot hold it")
            value = np.uint64(int(value) % 2**64).astype(self.dtype)
        super().__setitem__(index, value)

    def _require_inside(self, index: Any, verb: str) -> None:
        if "label" in vars(self) and isinstance(index, int | np.integer) and not -len(self) <= index < len(self):
            advice = ": raise state_width, or mend the index" * (self.label == "state")
            raise Mistake(f"{verb} past the {self.label}, at index {index} of {len(self)}{advice}")


class Fenced:
    """A copy of a row, in the middle of a larger block of memory."""

    def __init__(self, row: NDArray[Any], label: str, writeable: bool) -> None:
        self._block = np.full(2 * _MARGIN + row.nbytes, _PATTERN, np.uint8)
        self.plain = self._block[_MARGIN:-_MARGIN].view(row.dtype)
        self.plain[:] = row
        self.watched = self.plain.view(WatchedRow)
        self.watched.label, self.watched.flags.writeable = label, writeable

    @property
    def breached(self) -> bool:
        return self._block[:_MARGIN].tobytes() + self._block[-_MARGIN:].tobytes() != bytes([_PATTERN]) * 2 * _MARGIN


class _WatchedWord(int):
    """A draw adds its index's clock to the low word of the key, which is how this sees the index."""

    used: set[int]

    def __add__(self, clock: Any) -> int:
        if clock in self.used:
            index = (random.step_at(clock) + 2**31) % 2**32 - 2**31
            raise Mistake(f"draws twice with index {index}, which gives the same bits: give each draw its own index")
        self.used.add(clock)
        return int(self) + clock


def watched_chance(chance: Any) -> Any:
    if not isinstance(chance, random.Key):
        return chance
    low = _WatchedWord(chance.low)
    low.used = set()
    return random.Key(low, chance.high)


def without_jit(function: Callable[..., Any], seen: dict[Any, Any]) -> Callable[..., Any]:
    """The function, calling the Python bodies of its `@njit` helpers, so that their indices are checked too."""
    if is_jitted(function) and function._can_compile and not function.locals:  # type: ignore[attr-defined]
        function = function.py_func  # type: ignore[attr-defined]
    if not isinstance(function, types.FunctionType) or hasattr(function, "intrinsic"):
        return function
    if function not in seen:
        seen[function] = function
        names = {name for code in nested_code(function.__code__) for name in code.co_names}
        read = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        plain_read = {name: without_jit(value, seen) for name, value in read.items()}
        plain_cells = [without_jit(value, seen) for value in cells]
        if list(map(id, [*read.values(), *cells])) != list(map(id, [*plain_read.values(), *plain_cells])):
            namespace, closure = function.__globals__ | plain_read, tuple(map(types.CellType, plain_cells))
            seen[function] = types.FunctionType(function.__code__, namespace, None, function.__defaults__, closure)
    return seen[function]
