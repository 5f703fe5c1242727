"""Q files: a row for each state, and a column for each action."""

import collections
import functools
import itertools
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.model import Model
from fastenv.runs.cells import as_text, blocks, formatted
from fastenv.runs.sheet import Sheet
from fastenv.runs.writing import write_rows
from fastenv.tables import tabulate

# The exact value of paying for ever. Learners need a finite one, with room for their arithmetic.
_ENDLESS_COST = {"-inf": -1e30}
_AS_WRITTEN = re.compile(r"(?:-?[0-9]+\.[0-9]{4}|-inf)?")


def write_q(path: str | Path, model: Model, q: NDArray[Any]) -> None:
    """Write a (rows, actions) table to four decimals. An illegal action's cell is empty."""
    table = tabulate(model)
    if q.shape != table.legal.shape:
        raise ValueError(f"q must have shape {table.legal.shape}, not {q.shape}")
    shown = table.legal | ~table.live[:, None]
    labels = np.array(_labels(model.row_names), object)

    def rows(part: slice) -> list[list[str]]:
        values = formatted(q[part].astype(np.float64), "{:.4f}".format)
        return np.column_stack([labels[part], np.where(shown[part], values, "")]).tolist()

    body = itertools.chain.from_iterable(map(rows, blocks(*q.shape)))
    write_rows(Path(path), itertools.chain([["Q", *_labels(model.action_names)]], body))


def read_q(path: str | Path, model: Model) -> NDArray[np.float32]:
    """(rows, actions), with −inf for illegal actions. Rows and columns are matched by name."""
    table = tabulate(model)
    sheet = Sheet.read(Path(path), "a Q file", ["Q"])
    names, columns = _columns(sheet, model)
    states = _Names(sheet, "state", model.name, model.row_names)
    q = np.where(table.live[:, None] & ~table.legal, -np.inf, 0).astype(np.float32)
    rows = sheet.body()
    order = np.array(list(map(states.take, rows.tolist(), sheet.column(rows, names))), np.int64)
    for column, action in columns.items():
        legal, what = table.legal[order, action], f"the value of {model.action_names[action]!r}"
        q[order[legal], action] = sheet.numbers(rows[legal], column, what, _ENDLESS_COST)
    states.require_all(-1)
    _require_a_whole_last_number(sheet, list(columns))
    return q


def _columns(sheet: Sheet, model: Model) -> tuple[int, dict[int, int]]:
    """The column of the states' names, and the action of each column that has one."""
    header, actions = sheet.header, _Names(sheet, "action", model.name, model.action_names)
    names = next((column for column, cell in enumerate(header.cells) if cell.upper() == "Q"), 0)
    headed = [column for column, cell in enumerate(header.cells) if column != names and cell]
    known = (column for column in headed if actions.matches(header.cells[column]))
    columns = {column: actions.take(sheet.anchor, header.cells[column]) for column in known}
    others = [column for column in headed if column not in columns]
    if others and len(columns) < model.num_actions:
        raise actions.unknown(sheet.anchor, header.cells[others[0]])
    actions.require_all(sheet.anchor)
    if others:
        listed = ", ".join(repr(header.cells[column][:60]) for column in others[:5]) + ", ..." * (len(others) > 5)
        warnings.warn(f"{sheet.path}: left out the columns that are no actions of {model.name}: {listed}", stacklevel=3)
    return names, columns


def _require_a_whole_last_number(sheet: Sheet, columns: Sequence[int]) -> None:
    """A missing line end proves nothing by itself, as editors leave it out too."""
    last = sheet.row(-1)
    if not sheet.ends_in_a_cell or len(last.cells) - 1 not in columns or _AS_WRITTEN.fullmatch(last.cells[-1]):
        return
    cells = [cell for column in columns for cell in sheet.column(sheet.body(), column) if cell]
    if 0 < sum(map(bool, map(_AS_WRITTEN.fullmatch, cells))) == len(cells) - 1:
        cause = f"the file seems to be cut short, as only its last number, {last.cells[-1]}, lacks four decimals"
        raise sheet.error(last, f"{cause}: if it is whole, add a line end")


def _labels(names: Sequence[str]) -> list[str]:
    """Where names repeat, all of them carry their number."""
    unique = len({name.rstrip() for name in names}) == len(names)
    return [as_text(name if unique else f"{name}_{number}") for number, name in enumerate(names)]


class _Names:
    """The states or the actions of a model, each of which a file must name once."""

    def __init__(self, sheet: Sheet, kind: str, owner: str, names: Sequence[str]) -> None:
        self.sheet, self.kind, self.owner, self.names = sheet, kind, owner, names
        self.rows: dict[int, int] = {}  # of the sheet, in which each was given
        self.exact = {label.strip(): number for number, label in enumerate(_labels(names))}

    @functools.cached_property
    def loose(self) -> list[dict[str, set[int]]]:
        """The plain name goes before one with a suffix: FIN_wait_1 is itself, if there is such a state."""
        tiers: list[dict[str, set[int]]] = [collections.defaultdict(set), collections.defaultdict(set)]
        for number, name in enumerate(self.names):
            for tier, spelling in ((0, name), (1, f"{name}_{number}"), (1, f"{name}_index")):
                for cell in (spelling, as_text(spelling)):
                    tiers[tier][cell.strip().casefold()].add(number)
        return tiers

    def matches(self, cell: str) -> set[int]:
        if cell in self.exact:
            return {self.exact[cell]}
        return self.loose[0].get(cell.casefold()) or self.loose[1].get(cell.casefold(), set())

    def unknown(self, row: int, cell: str) -> ValueError:
        known = self._listed(range(len(self.names)))
        return self._error(row, f"{self.owner} has no {self.kind} {cell[:60]!r}: expected {known}")

    def take(self, row: int, cell: str) -> int:
        if not (matches := self.matches(cell)):
            raise self.unknown(row, cell)
        if len(matches) > 1:
            raise self._error(row, f"{cell!r} could be the {self.kind} {self._listed(sorted(matches))}")
        (number,) = matches
        if number in self.rows:
            earlier = self.sheet.lines[self.rows[number]]
            raise self._error(row, f"the {self.kind} {cell!r} was already given on line {earlier}")
        self.rows[number] = row
        return number

    def require_all(self, last: int) -> None:
        if missing := [number for number in range(len(self.names)) if number not in self.rows]:
            which = f"{self.names[missing[0]]!r}" + (f" and {len(missing) - 1:,} more" if missing[1:] else "")
            raise self._error(last, f"the {self.kind}s end here, without {self.owner}'s {which}")

    def _error(self, row: int, cause: str) -> ValueError:
        return self.sheet.error(self.sheet.row(row), cause)

    def _listed(self, numbers: Sequence[int]) -> str:
        return " or ".join(repr(self.names[number]) for number in numbers[:5]) + " or ..." * (len(numbers) > 5)
