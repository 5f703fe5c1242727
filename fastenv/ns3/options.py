"""What an environment is made with."""

import concurrent.futures
import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict

from gymnasium.vector import AutoresetMode

from fastenv import checks
from fastenv.ns3 import building, native
from fastenv.ns3.building import Source
from fastenv.ns3.settings import Settings, for_each
from fastenv.ns3.streams import Stream

MOST_ENVS = 1000


class Keywords(TypedDict, total=False):
    """What `Env` and `VectorEnv` both take. docs/ns3.md explains each."""

    settings: Settings | Sequence[Settings] | None
    seed: int | None
    max_episode_steps: int | None
    truncate_at_end: bool
    timeout: float | None
    exit_timeout: float
    output: bool
    cwd: Source | None
    on_stream: Callable[[Stream], object] | None


@dataclasses.dataclass(frozen=True)
class Options:
    program: Path | None
    count: int
    attach: str | bool
    autoreset_mode: AutoresetMode
    widens_integers: bool
    settings: list[dict[str, Any]]
    seed: int | None
    max_episode_steps: int | None
    truncate_at_end: bool
    timeout: float | None
    exit_timeout: float
    output: bool
    cwd: Path
    on_stream: Callable[[Stream], object] | None


def checked_options(
    program: Source | Sequence[Source] | None,
    count: int,
    attach: str | bool,
    autoreset_mode: AutoresetMode,
    widens_integers: bool,
    /,
    *,
    settings: Settings | Sequence[Settings] | None = None,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    truncate_at_end: bool = False,
    timeout: float | None = None,
    exit_timeout: float = 10.0,
    output: bool = True,
    cwd: Source | None = None,
    on_stream: Callable[[Stream], object] | None = None,
) -> Options:
    """The program is built last, so that a wrong argument does not wait for the compiler."""
    count = checks.whole_number("num_envs", count, 1, MOST_ENVS)
    if program is None and not attach:
        raise TypeError("name the scenario: its program, its source, or a bundled one such as 'a-plus-b'")
    if not (folder := Path(cwd or ".").absolute()).is_dir():
        raise NotADirectoryError(f"cwd is {os.fspath(folder)!r}, which is not a folder")
    if on_stream is not None and not callable(on_stream):
        raise TypeError(f"on_stream must be a function, not {on_stream!r}")
    unlimited = max_episode_steps is None or max_episode_steps == -1
    return Options(
        count=count,
        attach=attach,
        autoreset_mode=autoreset_mode,
        widens_integers=widens_integers,
        settings=for_each(settings, count),
        seed=None if seed is None else checks.seed_or_entropy(seed),
        max_episode_steps=None if unlimited else checks.whole_number("max_episode_steps", max_episode_steps, 1),
        truncate_at_end=bool(truncate_at_end),
        timeout=None if timeout is None else checks.real_number("timeout", timeout, 0.001),
        exit_timeout=min(checks.real_number("exit_timeout", exit_timeout, 0), 1e6),
        output=bool(output),
        cwd=folder,
        on_stream=on_stream,
        program=None if program is None else _built(program),
    )


def _built(program: Source | Sequence[Source]) -> Path:
    """Python's end compiles meanwhile. If that fails, the bridge's own call says so."""
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(native.load)
        return building.program_of(program)
