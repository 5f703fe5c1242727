"""The `fastenv` command. Each command imports the library only when it runs, so that help needs no Numba."""

from fastenv.cli.app import main

__all__ = ["main"]
