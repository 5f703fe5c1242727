"""From text to syntax trees, with includes followed."""

import dataclasses
import functools
import importlib.resources
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import lark

from fastenv.golog import limits
from fastenv.golog.errors import GologError, Place, Source, counted, nearest, within

# The parts of golog++ that are for running on robots, or have no finite grounding.
NOT_COMPILED = {
    "exog_action": "exogenous actions",
    "exog": "exogenous actions",
    "senses": "sensing",
    "mapping": "mappings to a platform",
    **dict.fromkeys(("list", "[", "length", "push_back", "push_front", "pop_back", "pop_front"), "lists"),
    "compound": "compound types",
    "writeln": "output",
    "to_string": "computed strings",
    "component": "platform models",
    "constraints": "platform models",
    **dict.fromkeys(("start", "finish", "end", "fail", "cancel", "stop", "durative", "during"), "durative actions"),
}
# These are called like functions, so they parse. Near a syntax error, they are more likely a user's own names.
_CALLED = {"start", "finish", "end", "fail", "cancel", "stop", "length"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NESTING_ADVICE = "Move the inner part to a function or a procedure."
_MOST_PENDING = 10 * limits.NESTING  # entries on the parser's stack
_TOKEN_NAMES = {"NAME": "a name", "NUMBER": "a number", "STRING": "a string", "$END": "the end of the file"}
_OPERATORS = {"+", "-", "**", "->", "in"}
_OPENERS = {"!", "(", "-", "exists", "forall", "if"}  # of an expression
_RESPELLED = {"=": "==", "and": "&", "or": "|", "^": "**"}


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


def read(path: Path) -> Source:
    with path.open("rb") as file:
        content = file.read(4 * limits.TEXT + 1)
    within(len(content), 4 * limits.TEXT, f"or more bytes in {path}")
    # Code can look like noise, so no text is turned down for that.
    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=100).best()
    if decoded is None:
        raise GologError(f"{path} is not text", advice="Save the file as UTF-8.")
    return source_of(str(path), str(decoded))


def source_of(name: str, text: str) -> Source:
    return Source(name, re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))


def declarations(source: Source, path: Path | None) -> list[Syntax]:
    """Of the text at `path`, or in the current folder. A file that is included more than once counts once."""
    done: set[Path] = set()
    size = 0

    def follow(source: Source, folder: Path, including: tuple[Path, ...]) -> Iterator[Syntax]:
        nonlocal size
        size = within(size + len(source.text), limits.TEXT, f"characters up to the end of {source.name}")
        for declaration in parse(source):
            if declaration.kind != "include":
                yield declaration
                continue
            target, place = folder / string_value(declaration.parts[0]), declaration.place
            try:
                resolved = target.resolve(strict=True)
                if not resolved.is_file():
                    raise OSError("it is not a file")
                included = None if resolved in done else read(target)
            except (OSError, RuntimeError, ValueError) as error:  # the last two: a loop of links; a NUL in the name
                problem = f"cannot read {str(target)[:200]!r}: {getattr(error, 'strerror', None) or error}"
                raise GologError(problem, place, "Give its path from the folder of this file.") from None
            if resolved in including:
                cycle = [each.name for each in (*including[including.index(resolved) :], resolved)]
                problem = f"a cycle of {counted(len(cycle) - 1, 'include')}: {' -> '.join(cycle)}"
                raise GologError(problem, place, "Remove one of the includes.")
            if included:
                within(len(including) + 1, limits.INCLUDES, "levels of includes", place, "Include it from higher up.")
                done.add(resolved)
                yield from follow(included, target.parent, (*including, resolved))

    return list(follow(source, path.parent, (path.resolve(),)) if path else follow(source, Path(), ()))


def string_value(token: Syntax) -> str:
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), token.text[1:-1])


def parse(source: Source) -> tuple[Syntax, ...]:
    parser = _parser().parse_interactive(source.text)
    recent: list[lark.Token] = []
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
        within(depth, limits.NESTING, "or more levels of nesting", syntax.place, _NESTING_ADVICE)
        done[id(branch)] = syntax, depth
    return done[id(tree)][0]


def _syntax_error(source: Source, error: Any, recent: list[lark.Token], accepted: set[str]) -> GologError:
    token = getattr(error, "token", None)
    if token is not None and token.type == "$END":
        place = Place(source, recent[-1].end_line or 1, recent[-1].end_column or 1)
        return GologError("the file ends too soon", place, _expected(accepted))
    place = Place(source, error.line, error.column)
    found = source.text[error.pos_in_stream] if token is None else str(token)
    before = [word for word in recent if (word.start_pos or 0) < error.pos_in_stream]
    # An unknown keyword passes for the name of a type, so the parser only stumbles a word or two later.
    suspects = [(str(word), Place(source, error.line, word.column or 1)) for word in before if word.line == error.line]
    suspects.append((found, place))
    for word, at in suspects:
        if word in NOT_COMPILED and word not in _CALLED:
            return refusal(word, at)
    if source.text.startswith("/*", error.pos_in_stream):
        return GologError("this comment never ends", place, "Close it with */.")
    if found == '"':
        return GologError("this string does not end on its line", place, 'Close it with ".')
    advice = _expected(accepted)
    if token and "SEMICOLON" in accepted and "LBRACE" not in accepted and before and before[-1].line != error.line:
        advice += f" Is a `;` missing at the end of line {before[-1].line}?"
    if found in _RESPELLED and (found != "=" or "COMPARE" in accepted):
        advice = f"Write `{_RESPELLED[found]}`."
    keywords = [text for text in _literals().values() if text.isalpha()]
    for word, _ in reversed(suspects):
        if word not in keywords and len(word) > 3 and (guess := nearest(word, keywords, "", cutoff=0.8)):
            return GologError(f"unexpected {found[:40]!r}", place, f"{advice} `{word}` is no keyword. {guess}")
    return GologError(f"unexpected {found[:40]!r}", place, advice)


def _literals() -> dict[str, str]:
    return {each.name: each.pattern.value for each in _parser().terminals if each.pattern.type == "str"}


def _expected(accepted: set[str]) -> str:
    """What may come next, with whole classes of tokens named once."""
    texts = {text for name, text in _literals().items() if name in accepted}
    classes = {_TOKEN_NAMES[name] for name in accepted & _TOKEN_NAMES.keys()}
    if "_AND" in accepted:
        texts, classes = texts - _OPERATORS, classes | {"an operator"}
    if "exists" in texts:
        texts, classes = texts - _OPENERS, {"an expression"}
    wanted = [*sorted(f"`{text}`" for text in texts), *sorted(classes)]
    return f"Expected {', '.join(wanted[:-1])}{' or ' * (len(wanted) > 1)}{wanted[-1]}."


def refusal(word: str, place: Place) -> GologError:
    problem = f"`{word}` is not supported: fastenv does not compile {NOT_COMPILED[word]}"
    return GologError(problem, place, "Remove it, or model it with fluents and actions.")
