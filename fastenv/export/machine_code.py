"""From Numba's compiled kernels to object files that need no Python, one for each instruction set."""

import re
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from fastenv.export.compiling import Compiled, compiled_kernels
from fastenv.export.entries import Entry
from fastenv.export.interface import define_interface, entry_symbol
from fastenv.export.processors import INSTRUCTION_SETS
from fastenv.export.runtime import define_runtime
from fastenv.export.statuses import RAISED
from fastenv.inlining.constants import lowered
from fastenv.model import Model

MOST_PARAMS_BYTES = 2**28

_INT, _SIZE = ir.IntType(32), ir.IntType(64)
_OF_PYTHON = re.compile(r"numba_|NRT_|_?Py|npy_")  # such a name exists only in a Python process, unless we define it


def object_files(model: Model, entries: dict[str, Entry], prefix: str, layout: int) -> dict[str, bytes]:
    """One with the entries for each instruction set, and one with the functions that choose among them."""
    with global_compiler_lock:
        whole = _linked(model, entries)
        found = {name: _object_file(model, whole.clone(), list(entries), name) for name in INSTRUCTION_SETS}
        return found | {"interface": _interface_file(model, entries, prefix, layout)}


def _linked(model: Model, entries: dict[str, Entry]) -> Any:
    context = cpu_target.target_context
    compiled, kernels = compiled_kernels(model, entries)
    context.refresh()  # with kernels from the cache, Numba has not yet loaded how to lower constants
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

    for name, entry in entries.items():
        _define(context, module, entry_symbol(name, "any"), entry, kernels[name], address_of)
    define_runtime(module)
    whole = llvm.parse_assembly(str(module))
    whole.link_in(compiled)
    return whole


def _c_type(entry: Entry) -> Any:
    return ir.FunctionType(_INT, map(cpu_target.target_context.get_value_type, entry.arguments))


def _define(context: Any, module: Any, name: str, entry: Entry, kernel: Compiled, address_of: Any) -> None:
    """A function with C's calling convention, which passes the model to the kernel. Its last argument may be NULL."""
    function = ir.Function(module, _c_type(entry), name)
    builder = ir.IRBuilder(function.append_basic_block())
    (*given, failed_row), stopped = function.args, builder.alloca(_SIZE)
    arguments = lowered(context, builder, kernel.arguments[0], entry.constants, address_of), *given, stopped
    callee = ir.Function(module, context.call_conv.get_function_type(types.int64, kernel.arguments), kernel.symbol)
    status, fault = context.call_conv.call_function(builder, callee, types.int64, kernel.arguments, arguments)
    with builder.if_then(cgutils.is_not_null(builder, failed_row)):
        builder.store(builder.load(stopped), failed_row)
    narrowed = builder.trunc(fault, _INT)
    too_wide = builder.icmp_signed("!=", builder.sext(narrowed, _SIZE), fault)
    builder.ret(builder.select(builder.or_(status.is_error, too_wide), _INT(RAISED), narrowed))


def _object_file(model: Model, module: Any, names: list[str], instruction_set: str) -> bytes:
    features = INSTRUCTION_SETS[instruction_set]
    entries = {entry_symbol(name, "any"): entry_symbol(name, instruction_set) for name in names}
    for value in (*module.functions, *module.global_variables):
        if value.name in entries:
            value.name, value.visibility = entries[value.name], "hidden"
        elif value.name.startswith("params_"):
            # One copy serves all the object files, whose optimisers may still read it.
            value.linkage = "available_externally" if features else "external"
            value.visibility = "hidden"
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"
    machine = _machine(module, features)
    tuning = llvm.create_pipeline_tuning_options(3)
    tuning.slp_vectorization = True
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    _require_no_python(model, module)
    return bytes(machine.emit_object(module))


def _interface_file(model: Model, entries: dict[str, Entry], prefix: str, layout: int) -> bytes:
    built = cpu_target.target_context.create_module("interface")
    define_interface(built, model, prefix, layout, {name: _c_type(entry) for name, entry in entries.items()})
    module = llvm.parse_assembly(str(built))
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration:
            value.visibility = "hidden"
    return bytes(_machine(module, ()).emit_object(module))


def _machine(module: Any, features: tuple[str, ...]) -> Any:
    return llvm.Target.from_triple(module.triple).create_target_machine(
        features=",".join(f"+{feature}" for feature in features), opt=3, reloc="pic", codemodel="default"
    )


def _require_no_python(model: Model, module: Any) -> None:
    values = [*module.functions, *module.global_variables]
    needed = {value.name for value in values if value.is_declaration and _OF_PYTHON.match(value.name)}
    if needed:
        raise ValueError(
            f"{model.name} cannot be exported, since it uses parts of Numba that need Python "
            f"({', '.join(sorted(needed)[:5])}): keep to numbers, arrays and lists, "
            "with no print, np.random, dicts or text"
        )
