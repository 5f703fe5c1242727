"""The functions that library.h.in declares, as LLVM IR. Those of the model go on to the processor's own version."""

from collections.abc import Mapping
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from fastenv.export import processors, statuses
from fastenv.export.source import MARK
from fastenv.model import Model

_INT, _TEXT = ir.IntType(32), cgutils.voidptr_t


def entry_symbol(name: str, instruction_set: str) -> str:
    """The dots keep it apart from any C name."""
    return f"entry.{name}.{instruction_set}"


def define_interface(module: Any, model: Model, prefix: str, layout: int, entries: Mapping[str, Any]) -> None:
    """`entries` are the functions' types, by their names after the prefix."""

    def begin(name: str, kind: Any) -> Any:
        return ir.IRBuilder(ir.Function(module, kind, f"{prefix}_{name}").append_basic_block())

    for name, kind in entries.items():
        versions = {each: ir.Function(module, kind, entry_symbol(name, each)) for each in processors.INSTRUCTION_SETS}
        builder = begin(name, kind)
        builder.ret(builder.call(processors.chosen(builder, versions.get), builder.function.args, tail=True))
    look_up = ir.FunctionType(_TEXT, [_INT])
    _action_name(begin("action_name", look_up), model)
    _message(begin("message", look_up), statuses.messages(model, prefix))
    builder = begin("instruction_set", ir.FunctionType(_TEXT, []))
    builder.ret(processors.chosen(builder, lambda name: _text(module, name)))
    begin("layout", ir.FunctionType(_INT, [])).ret(_INT(layout))
    _text(module, MARK)  # by which a later export knows that it may replace the library


def _action_name(builder: Any, model: Model) -> None:
    (action,), count = builder.function.args, _INT(model.num_actions)
    texts = [*(_text(builder.module, name) for name in model.action_names), _TEXT(None)]
    names = cgutils.global_constant(builder.module, "action.names", ir.ArrayType(_TEXT, len(texts))(texts))
    place = builder.select(builder.icmp_unsigned("<", action, count), action, count)
    builder.ret(builder.load(builder.gep(names, [_INT(0), place])))


def _message(builder: Any, messages: Mapping[int, str]) -> None:
    (status,), text = builder.function.args, _text(builder.module, statuses.UNKNOWN)
    for code, message in messages.items():
        text = builder.select(builder.icmp_signed("==", status, _INT(code)), _text(builder.module, message), text)
    builder.ret(text)


def _text(module: Any, text: str) -> Any:
    data = cgutils.make_bytearray(str(text).encode(errors="backslashreplace") + b"\0")
    return cgutils.global_constant(module, f"text.{len(module.globals)}", data).bitcast(_TEXT)
