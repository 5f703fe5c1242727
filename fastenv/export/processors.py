"""The instruction sets that a library holds, and its choice among them."""

import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir

# Each feature's bit in `__cpu_model`, which the runtimes of GCC and Clang fill in for `__builtin_cpu_supports`.
FEATURE_BITS = {
    "popcnt": 2,
    "avx2": 10,
    "avx512f": 15,
    "bmi": 16,
    "bmi2": 17,
    "avx512vl": 20,
    "avx512bw": 21,
    "avx512dq": 22,
}
_X86 = {"avx512": tuple(FEATURE_BITS), "avx2": ("avx2", "bmi", "bmi2", "popcnt")}
# Best first, each with the features that it needs. The last needs none.
INSTRUCTION_SETS: dict[str, tuple[str, ...]] = (_X86 if platform.machine() == "x86_64" else {}) | {"baseline": ()}
_CPU_MODEL = "__cpu_model"
_WORD = ir.IntType(32)
_FEATURES_WORD = 3  # after the vendor, the type and the subtype


def chosen(builder: Any, value_for: Callable[[str], Any]) -> Any:
    """In LLVM IR, the value for the best instruction set of the processor that runs it."""
    *better, baseline = INSTRUCTION_SETS
    value = value_for(baseline)
    for name in reversed(better):
        needed = _WORD(sum(1 << FEATURE_BITS[feature] for feature in INSTRUCTION_SETS[name]))
        has_all = builder.icmp_unsigned("==", builder.and_(_features(builder), needed), needed)
        value = builder.select(has_all, value_for(name), value)
    return value


def _features(builder: Any) -> Any:
    module = builder.module
    words = module.globals.get(_CPU_MODEL) or ir.GlobalVariable(module, ir.ArrayType(_WORD, 4), _CPU_MODEL)
    return builder.load(builder.gep(words, [_WORD(0), _WORD(_FEATURES_WORD)]))
