"""Parameters files: all that a repeat needs, as name,value rows."""

import dataclasses
import hashlib
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.catalog import Value, parse_value
from fastenv.runs.cells import TEXT_MARK, as_text
from fastenv.runs.layout import RunFiles, algorithm_named, file_name_of
from fastenv.runs.recipe import FORMAT_VERSION, Recipe, require_known_format
from fastenv.runs.request import Request
from fastenv.runs.sheet import Row, Sheet, readings_of
from fastenv.runs.writing import replacing, write_rows
from fastenv.tabular import ALGORITHMS
from fastenv.tabular.settings import DEFAULTS

MOST_BYTES = 10**6
# Each row's name, and the option that it holds. The original tool always writes the first six.
_OPTIONS = {
    "algorithm_used": "algorithm",
    "epsilon": "epsilon",
    "max_steps": "max_episode_steps",
    "total_episodes": "episodes",
    "alpha": "alpha",
    "gamma": "gamma",
    "lambda": "lam",
    **{name: name for name in ("seed", "agents", "agent", "envs", "first_episode", "record_every")},
    **{name: name for name in ("epsilon_decay", "epsilon_min", "alpha_decay", "alpha_min")},
}
_ALWAYS_WRITTEN = list(_OPTIONS)[:6]
_TEXTS = ("machine", "start_table", "start_table_hash", "interrupted")
_PARAMETER = "machine."
_CHECKSUMS = "checksums"
_SPREADSHEET_DIGITS = 15
BETWEEN_EPISODES, MIDWAY = "between_episodes", "midway"


@dataclasses.dataclass(frozen=True)
class Parameters:
    recipe: Recipe
    texts: Mapping[str, str]

    @property
    def stopped_midway(self) -> bool:
        return self.texts.get("interrupted", "").lower() == MIDWAY

    def first_q(self) -> NDArray[np.float32] | None:
        """The tables from which a resumed run started, which lie beside its parameters file."""
        if "start_table" not in self.texts:
            return None
        path = self.recipe.source.with_name(Path(self.texts["start_table"]).name)
        try:
            q = np.lib.format.open_memmap(path, "r")
        except (OSError, ValueError) as error:
            raise ValueError(f"{self.recipe.source} is of a run resumed from tables in {path}: {error}") from None
        if _hash(q) != self.texts.get("start_table_hash", "").lower():
            raise ValueError(f"{path} does not hold the tables from which {self.recipe.source} started")
        return np.asarray(q)


def write_parameters(files: RunFiles, request: Request, episodes: int, remarks: Mapping[str, str]) -> None:
    """`episodes` were finished: an interrupted run is repeated as a shorter one."""
    options = {**vars(request.settings), "episodes": episodes, "agent": request.agent}
    options["algorithm"] = file_name_of(request.settings.algorithm)
    values: dict[str, Value] = {name: options[option] for name, option in _OPTIONS.items()}
    values["machine"] = request.named.name
    values |= {_PARAMETER + name: value for name, value in request.named.parameters.items()}
    if request.q is not None:
        with replacing(files.first_q, binary=True) as file:
            np.save(file, request.q, allow_pickle=False)
        values |= {"start_table": files.first_q.name, "start_table_hash": _hash(request.q)}
    checksums = " ".join(_checksum(name, value) for name, value in values.items())
    # The checksums come early, so that a file that is cut short still has them.
    rows = list(values.items())
    rows[1:1] = [("format_version", FORMAT_VERSION), (_CHECKSUMS, checksums)]
    write_rows(files.parameters, ((name, _cell(value)) for name, value in [*rows, *remarks.items()]))


def read_parameters(path: Path) -> Parameters:
    """Ours, or the original tool's. Rows that a repeat does not need are passed over."""
    sheet = Sheet.read(path, "a parameters file", ["algorithm_used"], MOST_BYTES)
    rows = _needed_rows(sheet)
    required = _ALWAYS_WRITTEN
    if row := rows.pop("format_version", None):
        require_known_format(sheet.whole_number(row, 1, "format_version"), f"{path}, line {row.line}")
        required = [*_OPTIONS, "machine"]
    if missing := [name for name in required if name not in rows]:
        raise sheet.error(sheet.row(-1), f"the file ends without a value for {', '.join(missing)}")
    checksums = rows.pop(_CHECKSUMS, None)
    values = {name: _value(sheet, name, row) for name, row in rows.items()}
    if checksums:
        _require_unchanged(sheet, rows, values, checksums)
    elif "seed" in rows:
        _require_whole_seed(sheet, rows["seed"], values["seed"])
    texts = {name: str(values[name]) for name in _TEXTS if name in values}
    parameters = {name.removeprefix(_PARAMETER): value for name, value in values.items() if name.startswith(_PARAMETER)}
    options = {option: values[name] for name, option in _OPTIONS.items() if name in values}
    return Parameters(Recipe(path, texts.get("machine"), parameters, options), texts)


def _cell(value: Value) -> Value:
    if not isinstance(value, str):
        return value
    return as_text(value) if isinstance(parse_value(value), str) else TEXT_MARK + value


def _needed_rows(sheet: Sheet) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for row in sheet.rows():
        name = row.cell(0).lower()
        if name.startswith(_PARAMETER):
            name = _PARAMETER + row.cell(0)[len(_PARAMETER) :]
        elif name not in (*_OPTIONS, *_TEXTS, _CHECKSUMS, "format_version"):
            continue
        if name in rows:
            raise sheet.error(row, f"{name} was already given on line {rows[name].line}")
        # A remark may follow a value, but a number may be the rest of it, split off at a decimal comma.
        if readings_of(row.cell(2)):
            raise sheet.error(row, f"{name} must have one value, not {row.cell(1)} and {row.cell(2)}")
        if name != "lambda" or row.cell(1).lower() not in ("", "none"):
            rows[name] = row
    return rows


def _value(sheet: Sheet, name: str, row: Row) -> Value:
    cell = row.cell(1)
    if name in _TEXTS or (name.startswith(_PARAMETER) and cell.startswith(TEXT_MARK)):
        return cell.removeprefix(TEXT_MARK)
    if name.startswith(_PARAMETER):
        if not readings_of(cell):
            return parse_value(cell)
        number = sheet.number(row, 1, name)
        return int(number) if number.as_tuple().exponent == 0 else float(number)
    if name == "algorithm_used":
        if algorithm_named(cell) not in ALGORITHMS:
            raise sheet.error(row, f"there is no algorithm {cell!r}: choose from {', '.join(ALGORITHMS)}")
        return file_name_of(cell.lower())
    value = float(sheet.number(row, 1, name)) if _OPTIONS[name] in DEFAULTS else sheet.whole_number(row, 1, name)
    try:
        checks.fraction(name, value) if isinstance(value, float) else checks.whole_number(name, value, 0, 2**64 - 1)
    except ValueError as error:
        raise sheet.error(row, str(error)) from None
    return value


def _require_whole_seed(sheet: Sheet, row: Row, seed: Value) -> None:
    """Without checksums, only the look of a seed tells that it has lost digits."""
    if "e" in row.cell(1).lower() or set(str(seed)[_SPREADSHEET_DIGITS:]) == {"0"}:
        raise sheet.error(row, f"the seed is {row.cell(1)}, which a spreadsheet seems to have rounded")


def _require_unchanged(sheet: Sheet, rows: Mapping[str, Row], values: Mapping[str, Value], checksums: Row) -> None:
    """A spreadsheet rounds long numbers without a word, and the result is just as valid a number."""
    saved = set(checksums.cell(1).lower().split())
    found = {name: _checksum(name, value) for name, value in values.items() if name != "interrupted"}
    advice = f"If that is meant, delete the checksums on line {checksums.line}"
    if not saved or not all(re.fullmatch("c[0-9a-f]{5}", checksum) for checksum in saved):
        raise sheet.error(checksums, "the checksums are damaged: delete this row to do without them")
    for name, checksum in found.items():
        if checksum not in saved:
            changed = f"{name} is {rows[name].cell(1)!r}, not the value that was saved"
            raise sheet.error(rows[name], f"{changed}: it was edited, or a spreadsheet rounded it. {advice}")
    if lost := saved - set(found.values()):
        raise sheet.error(checksums, f"{len(lost)} of the rows that were saved are missing. {advice}")


def _checksum(name: str, value: Value) -> str:
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    text = f"{name.lower()}={str(plain).lower() if name in _TEXTS else plain}"
    return f"c{zlib.crc32(text.encode()) & 0xFFFFF:05x}"


def _hash(q: NDArray[Any]) -> str:
    return "sha256_" + hashlib.sha256(np.ascontiguousarray(q).data).hexdigest()[:16]
