"""Numba's reports of a function that it cannot compile, cut down to the user's line and the reason."""

import dataclasses
import linecache
import re
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
_LIBRARY = re.compile(r"(^|/)(numba|numpy)/")
_ADVICE = {
    r"Untyped global name|Cannot capture|Cannot determine Numba type|compiled code takes": (
        "Compiled code reads only numbers, NumPy arrays, tuples of them, and functions."
    ),
    r"getitem\(\w*Tuple": "A variable can index only an array, or a tuple of one type.",
    r"[gs]etitem\(.*array.*\), (\w*Tuple\(.*)?float": "An index must be an integer: use int() or //.",
    r"unify return type": "Every return statement must give the same kinds of value.",
    r"Cannot unify": "A variable must keep one type.",
    r"IMPORT_NAME": "Move the import out of the function.",
    r"STORE_GLOBAL|STORE_DEREF": "A model cannot assign to a variable outside the function: keep it in the state.",
    r"is not a plain function": "Use a def or a lambda, and pass values through params.",
}


@dataclasses.dataclass(frozen=True)
class Cause:
    reason: str
    file: str | None
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.reason}" if self.file else self.reason

    def explained(self) -> str:
        """With advice, and the line's text if its source is known."""
        advice = [text for pattern, text in _ADVICE.items() if re.search(pattern, self.reason)]
        return " ".join([f"{str(self).rstrip('.')}.", *advice[:1]]) + quoted_line(self.file or "", self.line)


def cause_of(error: Exception) -> Cause:
    """The report nests one error in another for each call: the innermost comes first."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in")]
    reason = lines[0].partition(" Raised from")[0] if lines else type(error).__name__
    if reason.startswith("No implementation of") and lines[1:]:
        reason = f"Numba has no {lines[1].removeprefix('>>> ')}"
    places = re.findall(r'File "(.+)", line (\d+)', text) + re.findall(r"Raised from (.+) \((\d+)\)", text)
    file, line = next(((file, line) for file, line in places if is_users(file)), (None, 0))
    reason = re.sub(r"Literal\[(\w+)\]\(.*?\)|\.\d+(?=', defined at)|, defined at .*", r"\1", reason)
    return Cause(reason, file and _absolute(file), int(line))


def is_users(file: str) -> bool:
    return not (Path(_absolute(file)).is_relative_to(_PACKAGE) or _LIBRARY.search(file))


def quoted_line(file: str, line: int) -> str:
    """On a line of its own, or nothing if there is no source, as under `exec`."""
    source = linecache.getline(file, line).strip()
    return f"\n    {source}" if source else ""


def _absolute(file: str) -> str:
    return file if file.startswith("<") else str(Path(file).resolve())
