"""Errors in a domain, with the place in its text."""

import contextlib
import dataclasses
import difflib
import sys
from collections.abc import Iterable, Iterator

_MOST_QUOTED = 160  # characters of a line
_FRAMES = 6000


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    name: str
    text: str


@dataclasses.dataclass(frozen=True)
class Place:
    source: Source
    line: int  # both from 1
    column: int

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def quoted(self) -> str:
        line = self.source.text.split("\n")[self.line - 1]
        start = max(0, self.column - _MOST_QUOTED // 2) if len(line) > _MOST_QUOTED else 0
        shown = "".join(letter if letter.isprintable() else " " for letter in line[start : start + _MOST_QUOTED])
        return f"    {shown}\n    {' ' * (self.column - 1 - start)}^"


class GologError(ValueError):
    """A domain cannot be compiled. `place` says where, if it is in a file."""

    def __init__(self, problem: str, place: Place | None = None, advice: str = "") -> None:
        self.problem, self.place, self.advice = problem, place, advice
        lines = [problem] if place is None else [f"{place}: {problem}", place.quoted()]
        super().__init__("\n".join([*lines, advice] if advice else lines))


class TooLarge(GologError):
    """A domain is past one of the compiler's limits."""


def within(count: int, limit: int, what: str, place: Place | None = None, advice: str = "") -> int:
    if count > limit:
        shown = f"{count:,}" if count < 10**30 else f"about 2^{count.bit_length()}"
        raise TooLarge(f"{shown} {what}, and the limit is {limit:,}", place, advice)
    return count


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """The passes recurse over what a user nests, which within the limits is more than Python allows by default."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _FRAMES))
    try:
        yield
    except RecursionError:
        advice = "Look for a procedure that calls itself without end and takes no action."
        raise TooLarge(f"the domain nests through more than {_FRAMES:,} steps of the compiler", advice=advice) from None
    finally:
        sys.setrecursionlimit(limit)


def nearest(name: str, known: Iterable[str], otherwise: str, cutoff: float = 0.6) -> str:
    """Advice for a name that is not known."""
    candidates = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower()[:100], candidates, 1, cutoff)
    return f"Did you mean `{candidates[matches[0]]}`?" if matches else otherwise
