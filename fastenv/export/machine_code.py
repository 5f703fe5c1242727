"""From Numba's compiled kernels to object files that need no Python, one for each instruction set."""

import platform
import re
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fastenv.export.entries import Entry
from fastenv.inlining.constants import compile_with, lowered
from fastenv.model import Model

RAISED = -104
MOST_PARAMS_BYTES = 2**28

# Best first, each with the features that it needs, which GCC and LLVM name alike. The last needs none.
_AVX2 = ("avx2", "bmi", "bmi2", "popcnt")
_X86 = {"avx512": (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl"), "avx2": _AVX2}
INSTRUCTION_SETS: dict[str, tuple[str, ...]] = (_X86 if platform.machine() == "x86_64" else {}) | {"baseline": ()}

# What runtime.c.in supplies of Numba's runtime. Any other name like these exists only in a Python process.
_SUPPLIED = {"NRT_Allocate", "NRT_Free", "NRT_MemInfo_alloc", "NRT_MemInfo_alloc_aligned", "NRT_MemInfo_call_dtor"}
_SUPPLIED |= {"NRT_MemInfo_new_varsize_dtor", "NRT_MemInfo_varsize_realloc", "numba_attempt_nocopy_reshape"}
_OF_PYTHON = re.compile(r"numba_|NRT_|_?Py|npy_")


def object_files(model: Model, entries: dict[str, Entry]) -> dict[str, bytes]:
    """Each defines `entry_<name>_<instruction set>` for every entry."""
    with global_compiler_lock:
        whole = _linked(model, entries)
        return {name: _object_file(model, whole.clone(), list(entries), name) for name in INSTRUCTION_SETS}


def _linked(model: Model, entries: dict[str, Entry]) -> Any:
    context = cpu_target.target_context
    results = [compile_with(model, entry.kernel, entry.constants, *entry.arguments)[0] for entry in entries.values()]
    module = context.create_module("entries")
    arrays: dict[int, Any] = {}
    kept = []

    def address_of(array: Any) -> Any:
        if id(array) not in arrays:
            kept.append(array)
            if sum(each.nbytes for each in kept) > MOST_PARAMS_BYTES:
                raise ValueError(f"the params of {model.name} take more than {MOST_PARAMS_BYTES:,} bytes: use fewer")
            data = cgutils.make_bytearray(array.tobytes())
            arrays[id(array)] = cgutils.global_constant(module, f"params_{len(arrays)}", data, linkage="")
            arrays[id(array)].align = 64
        return arrays[id(array)]

    for (name, entry), result in zip(entries.items(), results, strict=True):
        _define(context, module, f"entry_{name}", entry, result, address_of)
    whole = llvm.parse_assembly(str(module))
    for library in dict.fromkeys(result.library for result in results):
        whole.link_in(llvm.parse_assembly(library.get_llvm_str()))
    _require_no_addresses(model, whole)
    return whole


def _define(context: Any, module: Any, name: str, entry: Entry, result: Any, address_of: Any) -> None:
    """A function with C's calling convention, which passes the model to the kernel."""
    status_type, signature = ir.IntType(64), result.signature
    function = ir.Function(module, ir.FunctionType(status_type, map(context.get_value_type, entry.arguments)), name)
    builder = ir.IRBuilder(function.append_basic_block())
    arguments = lowered(context, builder, signature.args[0], entry.constants, address_of), *function.args
    kernel = context.declare_function(module, result.fndesc)
    status, fault = context.call_conv.call_function(builder, kernel, signature.return_type, signature.args, arguments)
    fault = context.cast(builder, fault, signature.return_type, types.int64)
    builder.ret(builder.select(status.is_error, status_type(RAISED), fault))


def _object_file(model: Model, module: Any, names: list[str], instruction_set: str) -> bytes:
    features = INSTRUCTION_SETS[instruction_set]
    entries = {f"entry_{name}" for name in names}
    for value in (*module.functions, *module.global_variables):
        if value.name in entries:
            value.name = f"{value.name}_{instruction_set}"
        elif value.name.startswith("params_"):
            # One copy serves all the object files, whose optimisers may still read it.
            value.linkage = "available_externally" if features else "external"
            value.visibility = "hidden"
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"
    machine = llvm.Target.from_triple(module.triple).create_target_machine(
        features=",".join(f"+{feature}" for feature in features), opt=3, reloc="pic", codemodel="default"
    )
    tuning = llvm.create_pipeline_tuning_options(3)
    tuning.slp_vectorization = True
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    _require_no_python(model, module)
    return bytes(machine.emit_object(module))


def _require_no_addresses(model: Model, module: Any) -> None:
    """Before optimising, which would turn an address into a number like any other."""
    if any(value.name.startswith("numba.dynamic.globals") for value in module.global_variables):
        raise ValueError(
            f"{model.name} reads a global array of more than 1 MB, or a C function, through an address in this "
            "process, so it cannot be exported: pass arrays in params"
        )


def _require_no_python(model: Model, module: Any) -> None:
    values = [*module.functions, *module.global_variables]
    needed = {value.name for value in values if value.is_declaration and _OF_PYTHON.match(value.name)} - _SUPPLIED
    if needed:
        raise ValueError(
            f"{model.name} cannot be exported, since it uses parts of Numba that need Python "
            f"({', '.join(sorted(needed)[:5])}): keep to numbers, arrays and lists, "
            "with no print, np.random, dicts or text"
        )
