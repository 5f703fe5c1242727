"""The entries' kernels as one LLVM module, compiled or from the cache. It holds no value of the params."""

from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba

from fastenv.backend import cache
from fastenv.backend.arguments import describe, numba_type
from fastenv.backend.snapshot import Snapshot
from fastenv.export.entries import Entry
from fastenv.inlining.constants import compile_with
from fastenv.model import Model


class Compiled(NamedTuple):
    """A kernel in Numba's calling convention, which returns an int64."""

    symbol: str
    arguments: tuple[Any, ...]  # Numba types, the model's first


def compiled_kernels(model: Model, entries: dict[str, Entry]) -> tuple[Any, dict[str, Compiled]]:
    functions: list[Snapshot] = []
    description = [(describe(entry[:2], functions), repr(entry.arguments)) for entry in entries.values()]
    name = f"export-{cache.key(description)}"
    cacheable = model.compiled and not numba.config.DISABLE_JIT and all(each.cacheable for each in functions)
    if not (cacheable and (saved := cache.load(name))):
        saved = _compile(model, entries)
        if cacheable:
            cache.save(name, saved)
    bitcode, symbols = saved
    return llvm.parse_bitcode(bitcode), {
        name: Compiled(symbol, (numba_type(entry.constants, allocates), *entry.arguments))
        for (name, entry), (symbol, allocates) in zip(entries.items(), symbols, strict=True)
    }


def _compile(model: Model, entries: dict[str, Entry]) -> tuple[bytes, list[tuple[str, bool]]]:
    """The bitcode, and each kernel's symbol with whether it needs Numba's runtime."""
    results = [compile_with(model, entry.kernel, entry.constants, *entry.arguments) for entry in entries.values()]
    assert all(result.signature.return_type == numba.int64 for result, _ in results)
    whole, *others = (llvm.parse_assembly(result.library.get_llvm_str()) for result, _ in results)
    for other in others:
        whole.link_in(other)
    # Before optimising, which would turn an address into a number like any other.
    if any(value.name.startswith("numba.dynamic.globals") for value in whole.global_variables):
        raise ValueError(
            f"{model.name} reads a global array of more than 1 MB, or a C function, through an address in this "
            "process, so it cannot be exported: pass arrays in params"
        )
    return whole.as_bitcode(), [(result.fndesc.mangled_name, allocates) for result, allocates in results]
