"""The passes in order, from a file's text to its model."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fastenv import checks
from fastenv.golog.errors import GologError, Source, deep_recursion
from fastenv.golog.gpp import parse
from fastenv.golog.gpp.check import check
from fastenv.golog.gpp.declarations import Declarations
from fastenv.golog.gpp.ground import ground
from fastenv.golog.model import ILLEGAL_REWARD, TIME_LIMIT, Conventions, GologModel, compile_domain

Functions = Mapping[str, Callable[..., Any]]
_DEEPEST = 1000


def load(
    path: str | os.PathLike[str],
    *,
    program: str | None = None,
    depth: int | None = None,
    functions: Functions | None = None,
    illegal_reward: float = ILLEGAL_REWARD,
    dead_end_reward: float = 0.0,
    max_episode_steps: int | None = TIME_LIMIT,
) -> GologModel:
    """The model of a .gpp file.

    With `program`, only the actions that this procedure allows are legal, and `depth` limits its recursion.
    `functions` are pure Python functions that the file may call by name. They run while it is compiled.
    `dead_end_reward` is added to the reward of a step after which no action is legal.
    """
    file = Path(path)
    conventions = Conventions(illegal_reward, max_episode_steps, dead_end_reward=dead_end_reward)
    return _compile(file.stem, parse.read(file), file, program, depth, functions, conventions)


def loads(
    text: str,
    *,
    name: str = "golog",
    program: str | None = None,
    depth: int | None = None,
    functions: Functions | None = None,
    illegal_reward: float = ILLEGAL_REWARD,
    dead_end_reward: float = 0.0,
    max_episode_steps: int | None = TIME_LIMIT,
) -> GologModel:
    """As `load`, from text. Includes are looked for in the current folder."""
    if not isinstance(text, str):
        raise TypeError(f"loads takes the text of a domain, not a {type(text).__name__}; for a file, use load")
    conventions = Conventions(illegal_reward, max_episode_steps, dead_end_reward=dead_end_reward)
    return _compile(name, parse.source_of(f"<{name}>", text), None, program, depth, functions, conventions)


def _compile(
    name: str,
    source: Source,
    file: Path | None,
    program: str | None,
    depth: int | None,
    functions: Functions | None,
    conventions: Conventions,
) -> GologModel:
    depth, functions = checked_options(depth, functions)
    with deep_recursion():
        declared = checked(source, parse.declarations(source, file), functions)
        return compile_domain(ground(name, declared, program, depth), conventions)


def checked_options(depth: int | None, functions: Functions | None) -> tuple[int | None, Functions]:
    functions = {} if functions is None else functions
    if depth is not None:
        depth = checks.whole_number("depth", depth, 1, _DEEPEST)
    if not isinstance(functions, Mapping):
        raise TypeError(f"functions must map names to functions, as a dict does, not be a {type(functions).__name__}")
    for key, function in functions.items():
        if not callable(function):
            raise TypeError(f"functions[{key!r}] must be callable, not {function!r}")
    return depth, functions


def checked(source: Source, syntax: Any, functions: Functions) -> Declarations:
    """The declarations of a parsed text, which must be well typed and include a fluent."""
    declared = Declarations(syntax, functions)
    check(declared)
    if not declared.of_kind("fluent"):
        raise GologError(f"{source.name} declares no fluent", advice="A domain needs a fluent and an action.")
    return declared
