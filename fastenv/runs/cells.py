"""Names and numbers as the cells of a text file, a whole column at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

TEXT_MARK = "'"
CSV_LINE_END = "\r\n"
_HARMLESS = re.compile(r"[^\W\d].*(?<!\s)|0|[1-9][0-9]{0,8}", re.DOTALL)
_CELLS_AT_ONCE = 2**16

Cells = NDArray[np.object_]


def as_text(name: str) -> str:
    """The cell for a user's text, marked if a spreadsheet could take it for a formula, a date or another number."""
    return name if _HARMLESS.fullmatch(name) else TEXT_MARK + name


def blocks(lines: int, width: int) -> Iterator[slice]:
    """Stretches of the lines, each with few enough cells to be formatted at once."""
    size = max(1, _CELLS_AT_ONCE // width)
    return (slice(first, min(first + size, lines)) for first in range(0, lines, size))


def formatted(numbers: NDArray[Any], form: Callable[[Any], str]) -> Cells:
    """`form` of each number, called once for each distinct one. A float32 stays one, and so keeps its few digits."""
    bits, which = np.unique(numbers.view(f"u{numbers.itemsize}"), return_inverse=True)
    distinct = bits.view(numbers.dtype)
    texts = map(form, distinct if numbers.dtype == np.float32 else distinct.tolist())
    return np.fromiter(texts, object, len(distinct))[which].reshape(numbers.shape)


def joined(columns: Sequence[Cells | str]) -> str:
    """Line after line, with nothing between the cells. A string stands in every line, and nothing is quoted."""
    lines = next(len(column) for column in columns if not isinstance(column, str))
    cells: list[Any] = [None] * (lines * len(columns))
    for place, column in enumerate(columns):
        cells[place :: len(columns)] = [column] * lines if isinstance(column, str) else column.tolist()
    return "".join(cells)


def csv_lines(columns: Sequence[Cells | str]) -> str:
    """For cells that need no quotes, several times as fast as `csv`."""
    separated = [each for column in columns for each in (column, ",")]
    return joined([*separated[:-1], CSV_LINE_END])


def shortest(number: float) -> str:
    return str(number).removesuffix(".0")
