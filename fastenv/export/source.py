"""The C headers. Users' names appear in them only inside string literals."""

import hashlib
import importlib.resources
import re
import string
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.export import statuses
from fastenv.model import Model, random
from fastenv.model.rules import BAD_PROBABILITIES, REWARD_NOT_FINITE
from fastenv.runs.cells import blocks, formatted

MARK = "/* Written by fastenv export, format 1."
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_NOT_FINITE = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}
_PLAIN = frozenset((string.ascii_letters + string.digits + " ()[]{}<>=+-_.,:;!'").encode())


def identifier(text: str) -> str:
    name = "_".join(re.findall("[a-z0-9]+", text.lower()))[:48]
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def prefix_of(model: Model, name: str | None) -> str:
    if name is None:
        return identifier(model.name)
    if not isinstance(name, str) or not _IDENTIFIER.fullmatch(name):
        raise ValueError(f"the name {name!r} must be a letter and then up to 63 letters, digits and underscores")
    return name


def literal(text: str) -> str:
    """Octal escapes have a fixed length, so the next character cannot join one."""
    data = str(text).encode(errors="backslashreplace")
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in data) + '"'


def layout_of(model: Model, with_rows: Model | None) -> int:
    """A checksum of the sizes on which a header and a library must agree."""
    return int(hashlib.sha256(repr(_shapes(model, with_rows)).encode()).hexdigest()[:8], 16)


def library_header(model: Model, prefix: str, with_rows: Model | None) -> str:
    return _filled(
        "library.h.in",
        prefix,
        **_shapes(model, with_rows),
        layout=f"0x{layout_of(model, with_rows):08x}u",
        name=literal(model.name),
        observation_shape=", ".join(map(str, model.observation_shape or (1,))),
        num_players=model.num_players,
        time_limit=model.time_limit(None),
        most_steps=random.MAX_STEPS,
        reward_not_finite=REWARD_NOT_FINITE,
        bad_probabilities=BAD_PROBABILITIES,
        bad_state=statuses.BAD_STATE,
        bad_pointer=statuses.BAD_POINTER,
        bad_action=statuses.BAD_ACTION,
        bad_range=statuses.BAD_RANGE,
        raised=statuses.RAISED,
    )


def table_header(model: Model, prefix: str, q: NDArray[np.float32], policy: NDArray[Any]) -> str:
    return _filled(
        "table.h.in",
        prefix,
        rows=q.shape[0],
        actions=q.shape[1],
        q=_lines(f"{{{', '.join(row)}}}," for part in blocks(*q.shape) for row in formatted(q[part], _float).tolist()),
        policy=_lines(f"{action}," for action in policy.tolist()),
        row_names=_lines(f"{literal(name)}," for name in model.row_names),
        action_names=_lines(f"{literal(name)}," for name in model.action_names),
    )


def _shapes(model: Model, with_rows: Model | None) -> dict[str, Any]:
    return {
        "state_type": _c_type(model.state_dtype),
        "state_width": model.state_width,
        "observation_type": _c_type(model.observation_space.dtype),
        "observation_size": model.observation_size,
        "num_actions": model.num_actions,
        "num_rows": with_rows.finite.num_rows if with_rows and with_rows.finite else 0,
    }


def _filled(template: str, prefix: str, **values: Any) -> str:
    text = importlib.resources.files(__package__).joinpath(template).read_text(encoding="utf-8")
    return string.Template(text).substitute(values, p=prefix, P=prefix.upper(), mark=MARK)


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _c_type(dtype: Any) -> str:
    name = np.dtype(dtype).name
    return {"float32": "float", "float64": "double", "bool": "bool"}.get(name, f"{name}_t")


def _float(value: float) -> str:
    """Nine digits tell any two float32 apart."""
    text = f"{float(value):#.9g}"
    return _NOT_FINITE.get(text) or f"{text}f"
