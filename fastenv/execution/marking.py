"""A program rewritten so that the compiler keeps what an executor must know.

The compiler treats `search s` as `s`, and does not tell a program that has ended from one that is blocked. So
each such place becomes a call of a marker: an action that is always legal and does nothing.
"""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastenv.golog.gpp import parse
from fastenv.golog.gpp.declarations import Declarations, Declared
from fastenv.golog.gpp.parse import Syntax

CLOSE, ENDED, HOLDS, FAILS = "close", "ended", "holds", "fails"
GENERATED = "<program>"  # the name of any text that is written here
Binders = Mapping[str, Syntax]


class Marker(NamedTuple):
    """`kind` is search or solve, which open a block; mcts, for one move; CLOSE; or one of the three endings.

    The arguments of solve and mcts are the horizon or the iterations, and then the `variables` of the reward.
    """

    kind: str
    statement: Syntax | None = None
    variables: tuple[str, ...] = ()


class Marked:
    """`syntax` declares all that the file does, the `markers` by name, and the procedure `entry`."""

    def __init__(self, syntax: Sequence[Syntax], declared: Declarations, program: Declared) -> None:
        self.markers: dict[str, Marker] = {}
        self._actions: list[Syntax] = []
        taken = (*declared.callables, *declared.python_functions)
        prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in taken))
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self._goal = "goal()" if declared.special("goal") else "false"
        self._close = self._marker(Marker(CLOSE))
        marked = [self._marked(each, {}) if each.kind in ("procedure", "block") else each for each in syntax]
        ending = f"{self._marker(Marker(ENDED))}();"
        if declared.special("postcond"):
            ending = f"if (postcond()) {self._marker(Marker(HOLDS))}(); else {self._marker(Marker(FAILS))}();"
        self.entry = next(self._names)
        entry = _parsed(f"procedure {self.entry}() {{ BODY(); {ending} }}")
        entry = _filled(entry, {"BODY();": self._marked(program.body[0], {})})
        self.syntax = [*marked, entry, *self._actions]

    def _marker(self, marker: Marker, parameters: Sequence[str] = ()) -> str:
        name = next(self._names)
        self.markers[name] = marker
        self._actions.append(_parsed(f"action {name}({', '.join(parameters)}) {{}}"))
        return name

    def _marked(self, node: Syntax, binders: Binders) -> Syntax:
        if node.kind in ("procedure", "pick"):
            binders = {**binders, **{binder.parts[1].text: binder for binder in node.parts[-2].parts}}
        node = dataclasses.replace(node, parts=tuple(self._marked(part, binders) for part in node.parts))
        if node.kind == "search":
            text = f"{{ {self._marker(Marker('search'))}(); BODY(); {self._close}(); }}"
            return _filled(_parsed(text), {"BODY();": node.parts[0]})
        if node.kind not in ("solve", "mcts"):
            return node
        mentioned = {part.text for part in node.parts[1].walk() if part.kind == "name"}
        variables = tuple(name for name in binders if name in mentioned)
        count = max(variables, key=len, default="") + "COUNT"  # longer than any of their names
        parameters = [f"number {count}", *(binders[name].text for name in variables)]
        name = self._marker(Marker(node.kind, node, variables), parameters)
        call = f"{name}({', '.join([count, *variables])});"
        if node.kind == "mcts":
            return _filled(_parsed(f"{{ while (!{self._goal}) {call} }}"), {count: node.parts[0]})
        block = _parsed(f"{{ {call} BODY(); {self._close}(); }}")
        return _filled(block, {count: node.parts[0], "BODY();": node.parts[2]})


def arguments_of(action_name: str) -> tuple[Syntax, ...]:
    """A ground action's name is a call with literal arguments."""
    return next(node for node in _parsed(f"{{ {action_name}; }}").walk() if node.kind == "arguments").parts


def _parsed(text: str) -> Syntax:
    return parse.parse(parse.source_of(GENERATED, text))[0]


def _filled(template: Syntax, holes: Mapping[str, Syntax]) -> Syntax:
    if template.kind in ("name", "invoke") and template.text in holes:
        return holes[template.text]
    return dataclasses.replace(template, parts=tuple(_filled(part, holes) for part in template.parts))
