"""What an episode starts from: its settings and its run number."""

import hashlib
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastenv import checks

Settings = Mapping[str, Any]
RUNS = 2**51  # the substreams of one stream of ns-3's generator
MOST_BYTES = 2**16


class Start(NamedTuple):
    """`run_offset` is added to a run number that the scenario sets itself. If it is −1, `run` stands."""

    run: int = 0
    run_offset: int = -1
    arguments: bytes = b""


def run_number(seed: int, episode: int) -> int:
    """The seed itself at first, so that `--RngRun=seed` repeats that episode without Python."""
    if episode == 0 and seed < RUNS:
        return seed
    return int.from_bytes(hashlib.sha256(f"{seed} {episode}".encode()).digest()) % RUNS


def for_each(settings: Settings | Sequence[Settings] | None, count: int) -> list[dict[str, Any]]:
    each: Any = settings if isinstance(settings, list | tuple) else [{} if settings is None else settings] * count
    if len(each) != count:
        raise ValueError(f"there are {len(each):,} sets of settings for {count:,} environments")
    if not all(isinstance(one, Mapping) for one in each):
        raise TypeError(f"settings must be a dict, such as {{'duration': 10}}, not {settings!r}")
    return [checked(dict(one)) for one in each]


def changes(options: Mapping[str, Any] | None, count: int) -> list[dict[str, Any]]:
    """The settings that a reset's options hold, directly or under "settings"."""
    direct = {key: value for key, value in (options or {}).items() if key != "reset_mask"}
    nested = direct.pop("settings", None) or direct.pop("ns3Settings", None)
    return [one | direct for one in for_each(nested, count)]


def checked(settings: dict[str, Any]) -> dict[str, Any]:
    arguments(settings)
    return settings


def without_seeds(each: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], list[int | None]]:
    """The settings but RngRun, which would make every episode alike, and that as each lane's seed."""
    others = [dict(one) for one in each]
    runs = [one.pop("RngRun", None) for one in others]
    step = len(set(runs)) == 1
    given = (int(run) if isinstance(run, str) and run.isdecimal() else run for run in runs)
    seeds = [None if run is None else checks.whole_number("RngRun", run) + step * n for n, run in enumerate(given)]
    return others, seeds


def arguments(settings: Settings) -> bytes:
    """`--key=value` for each, ended by a zero byte. None gives a bare `--key`."""
    words = []
    for key, value in settings.items():
        if not isinstance(key, str) or not key or "=" in key or "\0" in key:
            raise ValueError(f"{key!r} cannot name a setting: use the name that the scenario gives to AddValue")
        words.append(f"--{key}" if value is None else f"--{key}={_text(key, value)}")
    encoded = b"".join(os.fsencode(word) + b"\0" for word in words)
    if len(encoded) > MOST_BYTES:
        raise ValueError(
            f"the settings take {len(encoded):,} bytes, but at most {MOST_BYTES:,} fit: pass a file's name"
        )
    return encoded


def _text(key: str, value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if not isinstance(value, str | numbers.Real | os.PathLike):
        raise TypeError(f"the setting {key} is {value!r}, but it must be a number, a bool, a path or text")
    # ns-3 reads a number only as far as it can, so it would take 1/3, and 1e+18 for an integer, as 1.
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        number = float(value) if isinstance(value, numbers.Rational) else value
        return f"{number:.1f}" if "e+" in str(number) and abs(float(number)) < 2**64 else str(number)
    text = os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)
    if "\0" in text:
        raise ValueError(f"the setting {key} holds a zero byte, which no argument can")
    return text
