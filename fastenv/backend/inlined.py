"""Compiling a function that is only ever inlined.

Numba would optimise it, and make machine code of it, before its caller is compiled. That is time lost, and it makes
the caller slower: a loop that was unrolled for an unknown length stays a loop once the length is known.
"""

from typing import Any

from llvmlite import binding, ir
from numba.core.codegen import JITCodeLibrary, RuntimeLinker
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        if self._is_recursive():
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_recursive():
            return super()._finalize_final_module()
        self._finalize_dynamic_globals()
        self._finalized = True
        # Numba finds the function's constants, such as what it prints, through a global that the engine must hold.
        stub = ir.Module()
        for variable in self._final_module.global_variables:
            if variable.name.startswith("_ZN08NumbaEnv") and not self._codegen._engine.is_symbol_defined(variable.name):
                pointer = ir.GlobalVariable(stub, ir.PointerType(), variable.name)
                pointer.linkage, pointer.initializer = "common", ir.PointerType()(None)
        self._codegen._add_module(binding.parse_assembly(str(stub)))
        return None

    def _is_recursive(self) -> bool:
        """Functions that call each other find each other's machine code as they run."""
        return any(variable.name.startswith(RuntimeLinker.PREFIX) for variable in self._final_module.global_variables)


class InlinedOnly(Compiler):
    """A `pipeline_class`."""

    def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _LinkOnlyLibrary(target.codegen(), "inlined"), *rest)
