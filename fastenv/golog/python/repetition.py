"""Bounds for loops and recursion that follow the state, such as a walk down a tower of blocks.

Such a walk would never end in a state with a cycle, so no condition ever shows that it is over. But once it has
had more rounds than there are combinations of the values that steer it, it has repeated itself, and is endless.
"""

import ast
import itertools
import math
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any

from fastenv.golog.ir import values
from fastenv.golog.ir.trace import Trace
from fastenv.golog.python.objects import (
    MISSING,
    Closure,
    FluentHandle,
    Frame,
    Method,
    OneOf,
    Opaque,
    Series,
    Stream,
    View,
    parts,
    resolve,
)
from fastenv.golog.python.scopes import names_in, own_names

Round = dict[str, tuple[Hashable, set[Hashable]]]  # each variable when a round starts, and the values it may have


def round_of(variables: Mapping[str, Any]) -> Round:
    return {name: (_snapshot(value), _identities(value)) for name, value in variables.items()}


def must_repeat(rounds: Sequence[Round], trace: Trace, writes_before: int, steering: Container[str] | None) -> bool:
    """If `steering` is None, or a fluent has been written, every variable counts."""
    written = {fluent for write in trace.writes[writes_before:] for fluent in write.fluents}
    names = [name for name in rounds[0] if written or steering is None or name in steering]
    varying = [name for name in names if any(each[name][0] != rounds[0][name][0] for each in rounds)]
    sizes = [len(set().union(*(each[name][1] for each in rounds))) for name in varying]
    return len(rounds) > math.prod([*sizes, *(len(trace.fluents[fluent].values) for fluent in written)])


def variables_of(frame: Frame | None, node: ast.AST) -> dict[str, Any]:
    """Those that the code names."""
    owners = {name: owner for name in names_in([node]) if frame and (owner := frame.owner_of(name))}
    return {name: resolve(owner.locals.get(name, MISSING))[0] for name, owner in owners.items()}


def _snapshot(value: Any, within: tuple[Closure, ...] = ()) -> Hashable:
    """Equal only for values that are the same in every run."""
    if isinstance(value, Series):
        return value, *((present, _snapshot(item, within)) for present, item in value.items)
    if isinstance(value, FluentHandle):
        return value.fluents, value.position
    if isinstance(value, Closure) and value not in within:
        seen = variables_of(value.parent, value.definition)
        held = [seen[name] for name in sorted(seen.keys() - own_names(value.definition))]
        held += [*value.defaults, *value.keyword_defaults.values()]
        return value, *(_snapshot(each, (*within, value)) for each in held)
    if isinstance(value, OneOf):
        return tuple((holds, _snapshot(option, within)) for holds, option in value.options)
    if isinstance(value, Method | Stream | View):
        return object()
    return value if isinstance(value, Opaque) else values.identity(value)


def _identities(value: Any) -> set[Hashable]:
    """In any one run, the value is one of these."""
    if isinstance(value, OneOf):
        return set().union(*(_identities(option) for _, option in value.options))
    if isinstance(value, FluentHandle):
        return {(FluentHandle, fluent) for fluent in value.fluents}
    if isinstance(value, Series) and value.kind is tuple and value.is_definite:
        inner = [_identities(item) for item in parts(value)]
        if math.prod(map(len, inner)) <= values.SMALL_TABLE:
            return {(tuple, *each) for each in itertools.product(*inner)}
    wide = isinstance(value, values.Number) and (
        value.node.real or value.node.high - value.node.low > values.SMALL_TABLE
    )
    return (
        {_snapshot(value)} if wide or isinstance(value, Opaque) else set(map(values.identity, values.possible(value)))
    )
