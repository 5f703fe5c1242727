"""A function with everything that it refers to, as it stood at one moment.

Numba's own cache misses edits to helpers and globals, and never hits for closures. A snapshot's
fingerprint covers them all, and what gets compiled is the snapshot, so the two cannot disagree.
"""

import dis
import enum
import functools
import hashlib
import sys
import types
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.compiler import Compiler
from numba.extending import intrinsic, is_jitted

from fastenv.backend.inlined import InlinedOnly

F = TypeVar("F", bound=Callable[..., Any])

_STANDARD_LIBRARY = str(Path(enum.__file__).parent)
_SCALARS = (bool, int, float, complex, str, bytes, np.dtype, type(None), type(...), slice)


def primitive(native: Callable[..., Any]) -> Callable[[F], F]:
    """Give a function a compiled form of its own, as a Numba intrinsic. Its body is what plain Python runs."""

    def mark(body: F) -> F:
        body.intrinsic = intrinsic(native)  # type: ignore[attr-defined]
        return body

    return mark


class Snapshot:
    """Calling a snapshot calls the original function, as plain Python."""

    def __init__(self, function: Any, seen: dict[Any, "Snapshot"] | None = None) -> None:
        self.function = function.py_func if is_jitted(function) else function
        self.cacheable = True
        self.fingerprint = getattr(self.function, "__qualname__", "")  # what a recursive call sees
        self._seen = {} if seen is None else seen
        self._seen[function] = self
        self._dispatchers: dict[bool, Any] = {}
        self._globals: dict[str, Any] = {}
        self._cells: list[Any] = []
        # The types that an @njit helper declares decide where its numbers wrap.
        self.signatures = function.nopython_signatures if is_jitted(function) and not function._can_compile else []
        self.locals = dict(function.locals) if is_jitted(function) else {}
        self._parts = [repr((self.signatures, self.locals))]
        if isinstance(self.function, types.FunctionType):
            self._capture_function()
        else:
            self._capture(self.function, [])
        self.fingerprint = hashlib.sha256("\0".join(self._parts).encode()).hexdigest()[:24]

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def _capture_function(self) -> None:
        function = self.function
        codes = list(nested_code(function.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        for code in codes:
            constants = [_stable(value) for value in code.co_consts if not isinstance(value, types.CodeType)]
            shape = code.co_name, code.co_argcount, code.co_varnames, code.co_names, code.co_exceptiontable
            self._parts.append(repr((code.co_code, constants, shape)))
        # `names` holds attributes too, and a global that happens to share a name with one is not read.
        read = {each.argval for code in codes for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
        for name in names:
            if name in read and name in function.__globals__:
                self._parts.append(name)
                self._globals[name] = self._capture(function.__globals__[name], names)
        self._cells = [self._capture(cell.cell_contents, names) for cell in function.__closure__ or ()]
        self._capture(function.__defaults__, names)

    def _capture(self, value: Any, names: list[str]) -> Any:
        """Add a value to the fingerprint, and return what stands for it in the compiled copy."""
        if isinstance(value, enum.Enum):
            self._parts.append(repr(value))
        elif isinstance(value, np.generic):  # how it prints depends on NumPy's options
            self._parts.append(f"{value.dtype} {value.tobytes().hex()}")
        elif isinstance(value, _SCALARS):
            self._parts.append(f"{type(value).__name__} {value!r}")
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._parts.append(f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}")
            return value.copy()
        elif isinstance(value, tuple):
            self._parts.append(f"{len(value)} {getattr(value, '_fields', '')}")
            return getattr(type(value), "_make", tuple)([self._capture(item, names) for item in value])
        elif isinstance(value, type) and issubclass(value, tuple | enum.Enum):
            members = getattr(value, "__members__", None), getattr(value, "_fields", None)
            self._parts.append(f"{value.__name__} {members} {getattr(value, '_field_defaults', '')}")
        elif isinstance(value, types.FunctionType) and hasattr(value, "intrinsic"):
            self._parts.append(f"{value.__name__} {_source_digest(value.__code__.co_filename)}")
            return value.intrinsic
        elif _is_known(value):
            self._parts.append(f"{getattr(value, '__module__', '')}.{value.__name__}")
        elif isinstance(value, types.ModuleType):
            return self._capture_module(value, names)
        elif isinstance(value, types.FunctionType) or is_jitted(value):
            helper = self._seen.get(value) or Snapshot(value, self._seen)
            self._parts.append(helper.fingerprint)
            self.cacheable &= helper.cacheable
            return helper
        else:
            self._parts.append(uuid.uuid4().hex)
            self.cacheable = False
        return value

    def _capture_module(self, module: types.ModuleType, names: list[str]) -> types.ModuleType:
        """A stand-in with the attributes that the function may read. A name serves once along a path."""
        stand_in = types.ModuleType(module.__name__)
        for name in names:
            if name in vars(module):
                self._parts.append(name)
                setattr(stand_in, name, self._capture(vars(module)[name], [n for n in names if n != name]))
        return stand_in

    def dispatcher(self, allocates: bool) -> Any:
        """The function as Numba inlines it into a kernel."""
        if allocates not in self._dispatchers:
            pipeline = Compiler if hasattr(self.function, "optimised_alone") else InlinedOnly
            try:
                self.compiled_copy(
                    self.fingerprint, allocates, forceinline=True, no_cpython_wrapper=True, pipeline_class=pipeline
                )
            except BaseException:
                self._dispatchers.pop(allocates, None)
                raise
        return self._dispatchers[allocates]

    def compiled_copy(self, tag: str, allocates: bool, **options: Any) -> Any:
        def jit(copy: Any) -> Any:
            dispatcher = numba.njit(
                copy, locals=self.locals, _nrt=allocates, error_model="numpy", no_cfunc_wrapper=True, **options
            )
            if options.get("forceinline"):
                self._dispatchers[allocates] = dispatcher  # a recursive call finds it here
            return dispatcher

        dispatcher = self.rebuilt(tag, jit, lambda it: it.dispatcher(allocates) if isinstance(it, Snapshot) else it)
        for signature in self.signatures:
            dispatcher.compile(signature)
        dispatcher.disable_compile(bool(self.signatures))
        return dispatcher

    def rebuilt(self, tag: str, jit: Callable[[Any], Any], translate: Callable[[Any], Any]) -> Any:
        """`jit` of a copy of the function, which refers to the translation of each value that was captured."""
        function = self.function
        if not isinstance(function, types.FunctionType):
            raise numba.TypingError(f"{function!r} is not a plain function")
        cells = tuple(types.CellType() for _ in self._cells)
        namespace = {"__name__": __name__}
        copy = types.FunctionType(function.__code__, namespace, function.__name__, function.__defaults__, cells)
        # The tag keeps symbols apart when machine code from several processes is loaded into one.
        copy.__qualname__ = f"{function.__name__}_{tag}"
        dispatcher = jit(copy)
        namespace.update({name: _compilable(value, translate) for name, value in self._globals.items()})
        for cell, value in zip(cells, self._cells, strict=True):
            cell.cell_contents = _compilable(value, translate)
        return dispatcher


@functools.cache
def library_snapshot(function: Callable[..., Any]) -> Snapshot:
    """The library's own functions never change, so they share snapshots, and compile once in a process."""
    if function not in _library:
        # Made aside, so that neither another thread nor the call after a Ctrl-C finds one half made.
        seen = _library.copy()
        Snapshot(function, seen)
        _library.update(seen)
    return _library[function]


_library: dict[Any, Snapshot] = {}


def _compilable(value: Any, translate: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)([_compilable(item, translate) for item in value])
    if isinstance(value, types.ModuleType) and not _is_known(value):
        module = types.ModuleType(value.__name__)
        vars(module).update({name: _compilable(item, translate) for name, item in vars(value).items()})
        return module
    return translate(value)


def _is_known(value: Any) -> bool:
    """Whether it is Python's, NumPy's or Numba's. Numba implements those, and their versions are in the key."""
    if isinstance(value, np.ufunc):
        return True
    home = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    named = hasattr(value, "__name__") and not hasattr(value, "py_func")
    return named and isinstance(home, str) and _is_known_package(home.partition(".")[0])


def _is_known_package(name: str) -> bool:
    """A user's own sched.py or turtle.py has a standard name too."""
    if name not in sys.stdlib_module_names:
        return name in ("numba", "numpy")
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return not file.endswith(".py") or file.startswith(_STANDARD_LIBRARY)


@functools.cache
def _source_digest(file: str) -> str:
    """A primitive's compiled form is whatever the code beside it emits."""
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def _stable(constant: Any) -> Any:
    """A set's order changes from one process to the next."""
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
