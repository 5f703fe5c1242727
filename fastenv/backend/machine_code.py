"""A compiled kernel as plain values that another process can link.

Numba's own loader first imports the whole compiler, and crashes on code that refers to what it did not load.
"""

import re
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba import _dynfunc
from numba.core.environment import lookup_environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

# A function that calls into Python, to print or to raise, needs an environment, and names it in an error message.
_NEEDED_ENVIRONMENT = re.compile(r"missing Environment: (\w+)")


def portable(result: Any) -> tuple[bytes, str, list[str], list[str]] | None:
    """What `link` takes, from a result of Numba's. None if the code holds addresses or objects of this process."""
    library = result.library
    needed = list(dict.fromkeys([result.fndesc.env_name, *_NEEDED_ENVIRONMENT.findall(library.get_llvm_str())]))
    if library.has_dynamic_globals or any(each is None or each.consts for each in map(lookup_environment, needed)):
        return None
    symbols = *library._final_module.functions, *library._final_module.global_variables
    imports = [each.name for each in symbols if each.is_declaration and not each.name.startswith("llvm.")]
    return library._get_compiled_object(), result.fndesc.llvm_cpython_wrapper_name, needed, imports


def link(name: str, code: bytes, entry: str, needed: list[str], imports: list[str]) -> Callable[..., Any] | None:
    """None if this process lacks something that the code refers to, as with functions that call each other."""
    context = cpu_target.target_context
    for provide in (rtsys.initialize, type(context).refresh):
        if not all(map(binding.address_of_symbol, imports)):
            provide(context)
    if not all(map(binding.address_of_symbol, imports)):
        return None
    codegen = context.codegen()
    environments = tuple(lookup_environment(each) or _dynfunc.Environment(globals()) for each in needed)
    codegen._engine._ee.add_object_file(binding.ObjectFileRef.from_data(code))
    address = codegen._engine.get_function_address(entry)
    for symbol, environment in zip(needed, environments, strict=True):
        codegen.set_env(symbol, environment)
    return _dynfunc.make_function(sys.modules[__name__], name, name, address, environments[0], environments)
