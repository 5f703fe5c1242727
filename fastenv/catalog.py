"""Models by name: the bundled ones, our Gymnasium ids, .gpp files and `module:name`."""

import contextlib
import dataclasses
import difflib
import functools
import importlib
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium

from fastenv import tables, tcp
from fastenv.model import Model

Value = bool | int | float | str

BUNDLED: dict[str, Any] = {
    "tcp": functools.partial(tcp.machine, "client", **tcp.parameters("client")),
    "tcp-simplified": functools.partial(tcp.machine, "simplified", **tcp.parameters("simplified")),
    "tcp-full": functools.partial(tcp.machine, "full", **tcp.parameters("full")),
    # By name, so that a TCP run does not wait for the compiler to be imported.
    "blocksworld": "fastenv.golog.domains:blocksworld",
    "pacman": "fastenv.golog.domains:pacman",
    "elevator": "fastenv.golog.domains:elevator",
    "tic-tac-toe": "fastenv.games:tic_tac_toe",
    "connect-four": "fastenv.games:connect_four",
    "cartpole": "fastenv.games:cartpole",
}
OUR_ENTRY_POINT = "fastenv.registry:make_env"


@dataclasses.dataclass(frozen=True, eq=False)
class NamedModel:
    """A model, and what it takes to make it again: `load(name, parameters)`."""

    name: str
    parameters: Mapping[str, Value]
    model: Model
    machine: tcp.Machine | None


def load(name: str, changes: Mapping[str, Value] | None = None) -> NamedModel:
    """The finite model of this name. `changes` are keyword arguments of the function that makes it."""
    make, parameters = maker(name, changes)
    made = make()
    if isinstance(made, tcp.Machine):
        with _errors_of(name):
            return NamedModel(name, parameters, made.model(), made)
    if isinstance(made, Model):
        if made.num_players > 1:
            raise ValueError(
                f"{name} has {made.num_players} players, and tabular methods are for one: use fastenv muzero train"
            )
        return NamedModel(name, parameters, tables.finite(made), None)
    raise TypeError(f"{name} must be a Model, a Machine or a function that returns one, not {type(made).__name__}")


def maker(name: str, changes: Mapping[str, Value] | None = None) -> tuple[Callable[[], Any], dict[str, Value]]:
    """A function that makes whatever has this name, without listing its states, and the parameters that it uses."""
    found = _find(name)
    parameters = _parameters(name, found, changes or {})
    return functools.partial(_made, name, found, parameters), parameters


def own_name(name: str) -> str | None:
    """The bundled name or id that this is in any letter case. Such a model runs no code but ours and Gymnasium's."""
    return {each.lower(): each for each in [*BUNDLED, *_ids()]}.get(name.lower())


def is_same(name: str, other: str) -> bool:
    """Whether two names differ only as `ridge:ridge` and `models/ridge.py:ridge` do, or as an id's two spellings."""
    return _plain(name) == _plain(other)


def short_name(name: str) -> str:
    """Without its folder, module, namespace or .gpp."""
    return Path(name).stem if is_file(name) else Path(name.rpartition(":")[2]).name


def functions_of(module: str) -> dict[str, Any]:
    """A module's public functions, for a .gpp file to call."""
    with _errors_of(module):
        members = vars(_imported(module))
    return {name: member for name, member in members.items() if inspect.isroutine(member) and not name.startswith("_")}


def parse_value(text: str) -> Value:
    """A parameter as it is typed: true, false, a number, or else text."""
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def is_file(name: str) -> bool:
    return name.lower().endswith(".gpp")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A remark to follow a wrong name, with the closest known one. Empty if none is close."""
    spellings = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), spellings, 1, cutoff=0.75)
    return f" (did you mean {spellings[close[0]]}?)" if close else ""


def _plain(name: str) -> str:
    """In lower case too, since spreadsheets change it."""
    module, colon, attribute = name.lower().partition(":")
    if not colon:
        return module.removeprefix("fastenv/")
    return Path(module).name.removesuffix(".py").rpartition(".")[2] + colon + attribute


def _made(name: str, found: Any, parameters: Mapping[str, Value]) -> Any:
    with _errors_of(name):
        return found(**parameters) if callable(found) else found


def _find(name: str) -> Any:
    if name in BUNDLED:
        return pkgutil.resolve_name(BUNDLED[name]) if isinstance(BUNDLED[name], str) else BUNDLED[name]
    if is_file(name):
        return functools.partial(_golog_file, name)
    if arguments := _ids().get(name):
        make = pkgutil.resolve_name(arguments.pop("source"))
        # The id's own argument goes by position, so that it is no parameter, and a saved run cannot change it.
        return functools.partial(make, *arguments.values())
    module, _, attribute = name.partition(":")
    if name.endswith(".py"):
        raise ValueError(f"{name} is a module: add the name of what it defines, as in {name}:NAME")
    if not module or not attribute.isidentifier():
        raise ValueError(
            f"there is no model {name!r}{suggestion(name, [*BUNDLED, *_ids()])}: give {', '.join(BUNDLED)}, "
            "a toy-text id such as FrozenLake-v1, a .gpp file or module:name"
        )
    with _errors_of(name):
        found = _imported(module)
        if not hasattr(found, attribute):
            raise AttributeError(f"{module} has no {attribute!r}{suggestion(attribute, dir(found))}")
        return getattr(found, attribute)


def _ids() -> dict[str, dict[str, Any]]:
    """The arguments of each of our ids that stands for a model. Toy text also goes by Gymnasium's own ids."""
    ours = {name: spec.kwargs for name, spec in gymnasium.registry.items() if spec.entry_point == OUR_ENTRY_POINT}
    toy_text = {arguments["env"]: arguments for arguments in ours.values() if "env" in arguments}
    return {name: dict(arguments) for name, arguments in (ours | toy_text).items()}


def _golog_file(path: str, program: str | None = None, depth: int | None = None) -> Model:
    from fastenv import golog

    return golog.load(path, program=program, depth=depth)


def _imported(module: str) -> Any:
    """By its dotted name, or by the path of its .py file."""
    file = Path(module).resolve(strict=True) if module.endswith(".py") else None
    # Last on the path, so that a stray random.py in the folder cannot stand in for a library.
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    found = importlib.import_module(file.stem if file else module)
    if file and Path(getattr(found, "__file__", None) or "").resolve() != file:
        raise ImportError(f"another module is called {file.stem}: rename {module}")
    return found


def _parameters(name: str, found: Any, changes: Mapping[str, Value]) -> dict[str, Value]:
    """Defaults are spelled out, so that a saved run does not change when they do."""
    signature = inspect.signature(found).parameters.values() if callable(found) else ()
    named = [each for each in signature if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    known = {each.name: each.default for each in named} | getattr(found, "keywords", {})
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature) and name not in BUNDLED
    parameters = {key: default for key, default in known.items() if type(default) in (bool, int, float, str)}
    for given, value in changes.items():
        key = given if given in known else next((each for each in known if each.lower() == given.lower()), given)
        if key not in known and not takes_any:
            raise ValueError(f"{name} has no parameter {key!r}: it has {', '.join(known) or 'none'}")
        default = parameters.get(key)
        parameters[key] = float(value) if type(default) is float and type(value) is int else value
    return parameters


@contextlib.contextmanager
def _errors_of(name: str) -> Iterator[None]:
    """Whatever a user's code raises becomes one line that says where."""
    try:
        yield
    except Exception as error:
        if name in BUNDLED or is_file(name):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        stem = Path(name.partition(":")[0].removesuffix(".py")).name.rpartition(".")[2]
        places = [f" ({frame.filename}, line {frame.lineno})" for frame in frames if Path(frame.filename).stem == stem]
        raise ValueError(f"cannot load {name}{''.join(places[-1:])}: {type(error).__name__}: {error}") from error
