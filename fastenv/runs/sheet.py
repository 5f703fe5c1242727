"""Reading a CSV file as we wrote it, or as a spreadsheet saved it again."""

import csv
import dataclasses
import functools
import io
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.runs.cells import Cells

MOST_BYTES = 256 * 10**6
_MEMORY_PER_BYTE = 30
_LARGEST = float(np.finfo(np.float32).max)
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
_EXPONENT = r"(?:[eE][-+]?[0-9]{1,3})?"
# By decimal mark. The other mark, or a space, may group the thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[0-9]{{1,400}}|[1-9][0-9]{{0,2}}(?:[{other}\s][0-9]{{3}}){{1,9}})(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+){_EXPONENT}"
    )
    for mark, other in (".,", ",.")
}
# Most numbers can be read in one way only, whatever the decimal mark is. 1,250 cannot.
_UNAMBIGUOUS = re.compile(r"-?(?![1-9][0-9]{0,2}[.,][0-9]{3}$)[0-9]{1,30}+(?:[.,][0-9]+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, without the empty ones that pad the row

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclasses.dataclass(frozen=True, eq=False)
class Sheet:
    """Its rows are numbered from 0, without the empty ones. An object for each would take most of the time."""

    path: Path
    delimiter: str
    cells: Cells  # of all rows end to end, stripped
    starts: NDArray[np.int64]  # (rows,) in `cells`, past the margin
    widths: NDArray[np.int64]  # (rows,) without the empty cells that pad them
    lines: NDArray[np.int64]  # (rows,)
    anchor: int  # the row with a known word
    ends_in_a_cell: bool  # with no line end, delimiter or space after it

    @classmethod
    def read(cls, path: Path, kind: str, words: Sequence[str], most_bytes: int = MOST_BYTES) -> "Sheet":
        """Some row of every kind of file has a known word, usually first. The delimiter stands beside that word."""
        text = _decoded(path, kind, most_bytes)
        word = f'"?(?:{"|".join(words)}) *+"? *+'
        start = re.search(rf'(?im)^(?:[ \t,;|]|"")*+{word}([,;\t|])', text)
        start = start or re.search(rf"(?im)([,;\t|]) *+{word}(?=\1|$)", text)
        if start is None:
            raise ValueError(f"{path} is not {kind}: no line starts with '{words[0]},'")
        cells, starts, stops, lines = _split(path, text, start[1])
        anchor = int(np.searchsorted(lines, text.count("\n", 0, start.end()) + 1))
        starts += next(column for column, cell in enumerate(cells[starts[anchor] :]) if cell)
        ends_in_a_cell = text.endswith(cells[stops[-1] - 1])
        return cls(path, start[1], cells, starts, np.maximum(stops - starts, 0), lines, anchor, ends_in_a_cell)

    def row(self, number: int) -> Row:
        start = self.starts[number]
        return Row(int(self.lines[number]), self.cells[start : start + self.widths[number]].tolist())

    def rows(self) -> list[Row]:
        return list(map(self.row, range(len(self.lines))))

    @property
    def header(self) -> Row:
        return self.row(self.anchor)

    def body(self) -> NDArray[np.int64]:
        """The numbers of the rows below the header."""
        rows, width = np.arange(self.anchor + 1, len(self.lines)), self.widths[self.anchor]
        if (wide := rows[self.widths[rows] > width]).size:
            row = self.row(wide[0])
            raise self.error(row, f"there are {len(row.cells)} cells, but the header has {width}")
        return rows

    def column(self, rows: NDArray[np.int64], column: int) -> list[str]:
        found = self.cells.take(self.starts[rows] + column, mode="clip")
        return np.where(column < self.widths[rows], found, "").tolist()

    def error(self, row: Row, cause: str) -> ValueError:
        return ValueError(f"{self.path}, line {row.line}: {cause}")

    def number(self, row: Row, column: int, what: str) -> Decimal:
        cell = row.cell(column)
        readings = readings_of(cell)
        if not readings:
            raise self.error(row, f"{what} must be a finite number, not {repr(cell[:40]) if cell else 'empty'}")
        if len(set(readings.values())) == 1:
            return readings.popitem()[1]
        if self._decimal_mark is None:
            either = " or ".join(f"{reading.normalize():f}" for reading in readings.values())
            raise self.error(row, f"{what} is {cell}, which could be {either}: save it without thousands separators")
        return readings[self._decimal_mark]

    def numbers(
        self, rows: NDArray[np.int64], column: int, what: str, words: Mapping[str, float] | None = None
    ) -> NDArray[np.float64]:
        """One from each of these rows, and none too large for float32. `words`, in lower case, stand for numbers."""
        cells = self.column(rows, column)
        for place in [place for place, plain in enumerate(map(_UNAMBIGUOUS.fullmatch, cells)) if not plain]:
            named = words.get(cells[place].lower()) if words else None
            cells[place] = str(self.number(self.row(rows[place]), column, what) if named is None else named)
        values = np.array(" ".join(cells).replace(",", ".").split(), np.float64)
        if (large := np.flatnonzero(abs(values) > _LARGEST)).size:
            raise self.error(self.row(rows[large[0]]), f"{what} is {values[large[0]]:g}, too large for float32")
        return values

    def whole_number(self, row: Row, column: int, what: str) -> int:
        number = self.number(row, column, what)
        if number != int(number):
            raise self.error(row, f"{what} must be a whole number, not {row.cell(column)}")
        return int(number)

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        """As the file's other numbers show it."""
        values = np.delete(self.cells, self.starts[self.widths > 0])  # a row's first cell may be a name
        cells = {cell.replace("−", "-") for cell in set(values) if not cell.isdigit()}
        point, comma = (set(filter(_NUMBERS[mark].fullmatch, cells)) for mark in ".,")
        marks = {mark for mark, only in ((".", point - comma), (",", comma - point)) if only}
        if not marks and self.delimiter == ",":
            return "."
        return marks.pop() if len(marks) == 1 else None


def readings_of(cell: str) -> dict[str, Decimal]:
    """The cell's number under each decimal mark that it fits."""
    cell = cell.replace("−", "-")
    return {
        mark: Decimal(re.sub(rf"[^-+0-9eE{mark}]", "", cell).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(cell)
    }


def _split(path: Path, text: str, delimiter: str) -> tuple[Cells, NDArray[Any], NDArray[Any], NDArray[Any]]:
    """All cells; and of each row that is not empty, its start, the end of its last filled cell, and its line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    padded: list[str] = []
    bounds, lines = [0], []
    try:
        for row in reader:
            padded += row
            bounds.append(len(padded))
            lines.append(reader.line_num)
    except csv.Error as error:
        raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
    cells = np.fromiter(map(str.strip, padded), object, len(padded))
    edges = np.array(bounds)
    filled_until = np.maximum.accumulate(np.arange(len(cells) + 1) * np.append(False, cells.astype(np.bool_)))
    starts, stops = edges[:-1], filled_until[edges[1:]]
    kept = stops > starts
    return cells, starts[kept], stops[kept], np.array(lines)[kept]


def _decoded(path: Path, kind: str, most_bytes: int) -> str:
    import charset_normalizer

    with path.open("rb") as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise ValueError(f"{path} is over {most_bytes // 10**6} MB, the limit for {kind}")
    checks.require_memory(_MEMORY_PER_BYTE * len(content), f"reading {path}", "use the run's .npz")
    # Names can look like noise, so no text is turned down for that.
    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=100).best()
    if decoded is None:
        raise ValueError(f"{path} is not {kind}: it is not text")
    return io.StringIO(str(decoded), newline=None).read()
