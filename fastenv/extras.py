"""Optional dependencies, and how to get each."""

import importlib
from types import ModuleType


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]"'


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that comes with an extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs {error.name or module}, which is not installed: "
            f"run `{install_command(extra)}` in fastenv's source folder",
            name=error.name,
        ) from error
