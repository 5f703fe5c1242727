"""The C text. Users' names appear in it only inside string literals."""

import hashlib
import importlib.resources
import re
import string
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import batch
from fastenv.export import machine_code
from fastenv.model import Model, random
from fastenv.model.rules import BAD_PROBABILITIES, REWARD_NOT_FINITE, fault_messages

MARK = "/* Written by fastenv export, format 1."
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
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


def library_header(model: Model, prefix: str, with_rows: Model | None) -> str:
    shapes = {
        "state_type": _c_type(model.state_dtype),
        "state_width": model.state_width,
        "observation_type": _c_type(model.observation_space.dtype),
        "observation_size": model.observation_size,
        "num_actions": model.num_actions,
        "num_rows": with_rows.finite.num_rows if with_rows and with_rows.finite else 0,
    }
    return _filled(
        "library.h.in",
        prefix,
        **shapes,
        layout=f"0x{hashlib.sha256(repr(shapes).encode()).hexdigest()[:8]}u",
        name=literal(model.name),
        observation_shape=", ".join(map(str, model.observation_shape or (1,))),
        num_players=model.num_players,
        time_limit=model.time_limit(None),
        most_steps=random.MAX_STEPS,
        reward_not_finite=REWARD_NOT_FINITE,
        bad_probabilities=BAD_PROBABILITIES,
        invalid=batch.INVALID,
        raised=machine_code.RAISED,
    )


def library_source(model: Model, prefix: str) -> str:
    sets = machine_code.INSTRUCTION_SETS
    tests = {name: "".join(f'__builtin_cpu_supports("{each}") && ' for each in needs) for name, needs in sets.items()}
    return _filled(
        "library.c.in",
        prefix,
        action_names=_lines(f"{literal(name)}," for name in model.action_names),
        messages=_lines(f"case {code}: return {literal(text)};" for code, text in fault_messages(model).items()),
        declarations="\n".join(f"KERNELS({name})" for name in sets),
        choice=_lines(f"if ({test}true) return &kernels_{name};" for name, test in tests.items()),
    ) + _filled("runtime.c.in", prefix)


def table_header(model: Model, prefix: str, q: NDArray[np.float32], policy: NDArray[Any]) -> str:
    return _filled(
        "table.h.in",
        prefix,
        rows=q.shape[0],
        actions=q.shape[1],
        q=_lines(f"{{{', '.join(map(_float, row))}}}," for row in q.tolist()),
        policy=_lines(f"{action}," for action in policy.tolist()),
        row_names=_lines(f"{literal(name)}," for name in model.row_names),
        action_names=_lines(f"{literal(name)}," for name in model.action_names),
    )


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
    return {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}.get(str(value), f"{value:#.9g}f")
