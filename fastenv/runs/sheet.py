"""Reading a CSV file as we wrote it, or as a spreadsheet saved it again."""

import csv
import dataclasses
import functools
import io
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv import checks

MOST_BYTES = 256 * 10**6
_MEMORY_PER_BYTE = 25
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
_UNAMBIGUOUS = re.compile(r"-?(?:[0-9]{1,30}|(?![1-9][0-9]{0,2}[.,][0-9]{3}$)[0-9]{1,30}[.,][0-9]+)")


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, without the empty ones that pad the row

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclasses.dataclass(frozen=True, eq=False)
class Sheet:
    path: Path
    delimiter: str
    rows: list[Row]  # all but the empty ones
    anchor: int  # the row with a known word

    @classmethod
    def read(cls, path: Path, kind: str, words: Sequence[str], most_bytes: int = MOST_BYTES) -> "Sheet":
        """Some row of every kind of file has a known word, usually first. The delimiter stands beside that word."""
        text = _decoded(path, kind, most_bytes)
        word = f'"?(?:{"|".join(words)}) *+"? *+'
        start = re.search(rf'(?im)^(?:[ \t,;|]|"")*+{word}([,;\t|])', text)
        start = start or re.search(rf"(?im)([,;\t|]) *+{word}(?=\1|$)", text)
        if start is None:
            raise ValueError(f"{path} is not {kind}: no line starts with '{words[0]},'")
        reader, rows = csv.reader(io.StringIO(text), delimiter=start[1], skipinitialspace=True), []
        try:
            for padded in reader:
                cells = list(map(str.strip, padded))
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    rows.append(Row(reader.line_num, cells))
        except csv.Error as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
        line = text.count("\n", 0, start.end()) + 1
        anchor = next(index for index, row in enumerate(rows) if row.line >= line)
        margin = next(column for column, cell in enumerate(rows[anchor].cells) if cell)
        for row in rows if margin else ():
            del row.cells[:margin]
        return cls(path, start[1], rows, anchor)

    @property
    def header(self) -> Row:
        return self.rows[self.anchor]

    def body(self) -> list[Row]:
        """The rows below the header."""
        rows, width = self.rows[self.anchor + 1 :], len(self.header.cells)
        for row in rows:
            if len(row.cells) > width:
                raise self.error(row, f"there are {len(row.cells)} cells, but the header has {width}")
        return rows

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

    def numbers(self, rows: Sequence[Row], column: int, what: str) -> NDArray[np.float64]:
        """One from each row, and none too large for float32."""
        cells = [row.cell(column) for row in rows]
        readings = (
            cell.replace(",", ".") if plain else self.number(row, column, what)
            for row, cell, plain in zip(rows, cells, map(_UNAMBIGUOUS.fullmatch, cells), strict=True)
        )
        values = np.fromiter(map(float, readings), np.float64, len(rows))
        if (large := abs(values) > _LARGEST).any():
            raise self.error(rows[large.argmax()], f"{what} is {values[large][0]:g}, too large for float32")
        return values

    def whole_number(self, row: Row, column: int, what: str) -> int:
        number = self.number(row, column, what)
        if number != int(number):
            raise self.error(row, f"{what} must be a whole number, not {row.cell(column)}")
        return int(number)

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        """As the file's other numbers show it."""
        cells = {cell.replace("−", "-") for row in self.rows for cell in row.cells[1:] if not cell.isdigit()}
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
