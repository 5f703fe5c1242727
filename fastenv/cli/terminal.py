"""Printing. Users' names pass through here, so nothing is read as markup or as a control code."""

import itertools
import math
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len, chop_cells

_GAP = "   "
_NARROWEST = 4


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line, sys.stdout))


def tell(line: str) -> None:
    """On standard error."""
    print(printable(" ".join(line.splitlines()), sys.stderr), file=sys.stderr)


def table(names: Sequence[str], numbers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Columns of names, then columns of numbers. A cell that is too long is folded, never cut."""
    cells = [[printable(cell, sys.stdout) for cell in row] for row in ([*names, *numbers], *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = shutil.get_terminal_size().columns - len(_GAP) * (len(widths) - 1)
    while sum(widths) > room and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1

    def lines(row: list[str]) -> Iterator[str]:
        for parts in itertools.zip_longest(*map(_folded, row, widths), fillvalue=""):
            padding = (" " * (width - cell_len(part)) for part, width in zip(parts, widths, strict=True))
            pairs = enumerate(zip(parts, padding, strict=True))
            yield _GAP.join(part + pad if place < len(names) else pad + part for place, (part, pad) in pairs).rstrip()

    rule = "─" if printable("─", sys.stdout) == "─" else "-"
    print(*lines(cells[0]), rule * (sum(widths) + len(_GAP) * (len(widths) - 1)), sep="\n")
    sys.stdout.writelines(f"{line}\n" for row in cells[1:] for line in lines(row))


def _folded(cell: str, width: int) -> list[str]:
    """Between words where that is possible. Some letters take two columns, which `textwrap` does not know."""
    if cell_len(cell) <= width:
        return [cell]
    return [part for line in textwrap.wrap(cell, width, break_on_hyphens=False) for part in chop_cells(line, width)]


def printable(text: str, stream: TextIO) -> str:
    if text.isascii() and text.isprintable():
        return text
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
