"""From text to syntax trees, with includes followed."""

import dataclasses
import functools
import importlib.resources
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lark

from fastenv.golog import limits
from fastenv.golog.errors import GologError, Place, Source, nearest, within

# The parts of golog++ that are for running on robots, or have no finite grounding.
NOT_COMPILED = {
    "exog_action": "exogenous actions",
    "exog": "exogenous actions",
    "senses": "sensing",
    "mapping": "mappings to a platform",
    "list": "lists",
    "compound": "compound types",
    "component": "platform models",
    "constraints": "platform models",
    **dict.fromkeys(("start", "finish", "end", "fail", "cancel", "stop", "durative"), "durative actions"),
}
_MOST_PENDING = 10 * limits.NESTING  # entries on the parser's stack
_TOKEN_NAMES = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "$END": "the end of the file"}
_OPERATORS = {"_OR", "_AND", "COMPARE", "PLUS", "MINUS", "TIMES", "IN"}


@dataclasses.dataclass(frozen=True, eq=False)
class Syntax:
    """`kind` is a rule of the grammar, or a token's type in lower case. A token has `text` and no parts."""

    kind: str
    parts: tuple["Syntax", ...]
    place: Place
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.place.source.text[self.start : self.end]

    def walk(self) -> Iterator["Syntax"]:
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += reversed(node.parts)


def read(path: Path, asked_at: Place | None = None) -> Source:
    try:
        with path.open("rb") as file:
            content = file.read(4 * limits.TEXT + 1)
    except (OSError, ValueError) as error:
        if asked_at is None:
            raise
        raise GologError(
            f"cannot read {path}: {getattr(error, 'strerror', error)}", asked_at, "Check the path."
        ) from None
    within(len(content), 4 * limits.TEXT, f"bytes or more in {path}")
    try:
        return source_of(str(path), content.decode("utf-8"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise GologError(f"{path}:{line}: this is not UTF-8 text", advice="Save the file as UTF-8.") from None


def source_of(name: str, text: str) -> Source:
    return Source(name, re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))


def declarations(source: Source, folder: Path, path: Path | None = None) -> list[Syntax]:
    """A file that is included more than once counts once."""
    done: set[Path] = set()
    size = 0

    def follow(source: Source, folder: Path, including: tuple[Path, ...]) -> Iterator[Syntax]:
        nonlocal size
        size = within(size + len(source.text), limits.TEXT, f"characters up to the end of {source.name}")
        for declaration in parse(source):
            if declaration.kind != "include":
                yield declaration
                continue
            target = folder / string_value(declaration.parts[0])
            included, resolved = read(target, declaration.place), target.resolve()
            if resolved in including:
                cycle = [each.name for each in (*including[including.index(resolved) :], resolved)]
                problem = f"{len(cycle) - 1} file(s) include each other: {' -> '.join(cycle)}"
                raise GologError(problem, declaration.place, "Remove one of the includes.")
            within(len(including) + 1, limits.INCLUDES, "levels of includes", declaration.place)
            if resolved not in done:
                done.add(resolved)
                yield from follow(included, target.parent, (*including, resolved))

    return list(follow(source, folder, (path.resolve(),) if path else ()))


def string_value(token: Syntax) -> str:
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), token.text[1:-1])


def parse(source: Source) -> tuple[Syntax, ...]:
    parser, recent = _parser().parse_interactive(source.text), []
    try:
        for token in parser.iter_parse():
            recent = [*recent[-2:], token]
            if len(parser.parser_state.state_stack) > _MOST_PENDING:
                place = Place(source, token.line or 1, token.column or 1)
                within(limits.NESTING + 1, limits.NESTING, "or more levels of nesting", place, _NESTING_ADVICE)
        tree = parser.feed_eof(recent[-1] if recent else None)
    except lark.UnexpectedInput as error:
        raise _syntax_error(source, error, recent, parser.accepts()) from None
    return _converted(tree, source).parts


_NESTING_ADVICE = "Move the inner part to a function or a procedure."


@functools.cache
def _parser() -> lark.Lark:
    grammar = importlib.resources.files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", propagate_positions=True)


def _converted(tree: lark.Tree[lark.Token], source: Source) -> Syntax:
    done: dict[int, tuple[Syntax, int]] = {}

    def node(kind: str, parts: tuple[Syntax, ...], at: Any) -> Syntax:
        place = Place(source, getattr(at, "line", 1), getattr(at, "column", 1))
        return Syntax(kind, parts, place, getattr(at, "start_pos", 0), getattr(at, "end_pos", 0))

    for branch in tree.iter_subtrees():
        parts = [
            (node(child.type.lower(), (), child), 0) if isinstance(child, lark.Token) else done[id(child)]
            for child in branch.children
        ]
        syntax = node(str(branch.data), tuple(part for part, _ in parts), branch.meta)
        depth = 1 + max((depth for _, depth in parts), default=0)
        done[id(branch)] = (
            syntax,
            within(depth, limits.NESTING, "or more levels of nesting", syntax.place, _NESTING_ADVICE),
        )
    return done[id(tree)][0]


def _syntax_error(source: Source, error: Any, recent: list[lark.Token], accepted: set[str]) -> GologError:
    token = getattr(error, "token", None)
    at_end = token is not None and token.type == "$END"
    found = source.text[error.pos_in_stream] if token is None else str(token)
    if at_end:
        place = Place(source, *((recent[-1].end_line or 1, recent[-1].end_column or 1) if recent else (1, 1)))
    else:
        place = Place(source, error.line, error.column)
    # An unknown keyword passes for the name of a type, so the parser only stumbles a word or two later.
    on_line = [str(word) for word in recent if word.line == place.line]
    for word in (*on_line, found):
        if word in NOT_COMPILED and (NOT_COMPILED[word] != "durative actions" or word == "durative"):
            return refusal(word, place)
    if source.text.startswith("/*", error.pos_in_stream or 0) and not at_end:
        return GologError("this comment never ends", place, "Close it with */.")
    if found == '"':
        return GologError("this string does not end on its line", place, 'Close it with ".')
    terminals = {terminal.name: terminal.pattern for terminal in _parser().terminals}
    literal = {name: terminals[name].value for name in accepted if name in terminals and terminals[name].type == "str"}
    wanted = sorted(_TOKEN_NAMES[name] for name in accepted & _TOKEN_NAMES.keys())
    if "COMPARE" in accepted or "_AND" in accepted:
        literal = {name: text for name, text in literal.items() if name not in _OPERATORS and text not in ("**", "->")}
        wanted.append("an operator")
    advice = f"Expected {', '.join([*sorted(f'`{text}`' for text in literal.values()), *wanted])}."
    if found == "=" and "COMPARE" in accepted:
        advice = "To compare, write `==`."
    keywords = [
        terminal.value for terminal in terminals.values() if terminal.type == "str" and terminal.value.isalpha()
    ]
    for word in (found, *on_line):
        if word not in keywords and len(word) > 3 and (guess := nearest(word, keywords, "", cutoff=0.8)):
            advice = f"{advice} `{word}` is no keyword. {guess}"
            break
    return GologError("the file ends too soon" if at_end else f"unexpected {found[:40]!r}", place, advice)


def refusal(word: str, place: Place) -> GologError:
    return GologError(f"`{word}` is not supported: fastenv does not compile {NOT_COMPILED[word]}", place, "Remove it.")
