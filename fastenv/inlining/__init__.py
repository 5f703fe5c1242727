"""A model inside code that fastenv does not run: a user's `@njit` function, or a C library."""

from fastenv.inlining.methods import jitted

__all__ = ["jitted"]
