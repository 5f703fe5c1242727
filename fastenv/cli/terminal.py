"""Printing. Users' names pass through here, so nothing is read as markup or as a control code."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Column, Table


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line, sys.stdout))


def tell(line: str) -> None:
    """On standard error."""
    print(printable(" ".join(line.splitlines()), sys.stderr), file=sys.stderr)


def table(names: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns of names, then columns of numbers. A cell that is too long is folded, never cut."""
    columns = [Column(printable(heading, sys.stdout), overflow="fold") for heading in names]
    columns += [Column(printable(heading, sys.stdout), justify="right", overflow="fold") for heading in numbers]
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        grid.add_row(*(printable(cell, sys.stdout) for cell in row))
    Console(markup=False, emoji=False, highlight=False).print(grid)


def printable(text: str, stream: TextIO) -> str:
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    encoding = stream.encoding or "utf-8"
    if not "±".encode(encoding, "ignore"):
        shown = shown.replace("±", "+-")
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def number(value: float, decimals: int = 2) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:z,.{decimals}f}" if value == 0 or 0.01 <= abs(value) < 1e9 else f"{value:.3g}"


def interval(mean: float, margin: float) -> str:
    return number(mean) + ("" if math.isnan(margin) else f" ± {number(margin)}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
