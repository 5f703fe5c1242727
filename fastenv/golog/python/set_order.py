"""The order of a set's members, which settles the ties of `min(moves, key=...)`, depends on how the set was made.

A set that was filled one member at a time is made again in that way. The result of an operator is made again by
that operator. After any other change, the order is unknown.
"""

import copy
from collections.abc import Callable
from typing import Any

from fastenv.golog.ir import values
from fastenv.golog.python.objects import Opaque, Series, Unsupported, options_of, plain


def unknown() -> Any:
    raise Unsupported("the order of this set's members cannot be worked out; use sorted() or a list")


def result_of(function: Callable[..., Any], *operands: Any) -> Callable[[], Any]:
    """For `Series.remake`."""
    if any(isinstance(each, Opaque) and not isinstance(each, Series) for each in operands):
        return unknown
    snapshots = [copy.copy(each) if isinstance(each, Series) else each for each in operands]
    return lambda: values.apply(function, list(map(in_order, snapshots)))[0]


def in_order(value: Any) -> Any:
    """`plain`, for a use that sees the order."""
    if isinstance(value, Series) and value.remake is not None:
        return value.remake()
    if any(option.remake for _, option in options_of(value) if isinstance(option, Series)):
        return unknown()
    return plain(value)
