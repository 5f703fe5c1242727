"""Specialising a kernel to its arguments, and launching it on CPU threads.

A kernel is a plain Python function. `specialise` compiles it, with all that it calls, for the types of
the given arguments. Functions and `Constant`s among the arguments are part of those types, which is how
one kernel serves every model with the model's rules inlined.
"""

from fastenv.backend.arguments import Constant
from fastenv.backend.kernel import call, specialise, statistics
from fastenv.backend.models import bind, compiles, rules

__all__ = ["Constant", "bind", "call", "compiles", "rules", "specialise", "statistics"]
