"""Games by name, and the name that a run was trained under."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium

from fastenv import catalog, extras, tcp
from fastenv.catalog import Value
from fastenv.model import Model
from fastenv.muzero.game import MuZeroGame
from fastenv.muzero.seats import BASELINES
from fastenv.runs.writing import require_writable


@dataclasses.dataclass(frozen=True)
class NamedGame:
    name: str
    parameters: dict[str, Value]
    source: Any  # for `train`, `arena` and `play`

    @property
    def notes(self) -> dict[str, Any]:
        """What a checkpoint keeps, for `of_run`."""
        return {"game": self.name, "parameters": self.parameters}

    @property
    def needs_naming(self) -> bool:
        return not _is_harmless(self.name, self.parameters)

    @contextlib.contextmanager
    def new_folder(self, parent: Path) -> Iterator[Path]:
        """It is made at once, so that runs which start together get one each, and removed if it stays empty."""
        stem, had_parent = re.sub(r"[^\w-]", "_", catalog.short_name(self.name))[:80], parent.exists()
        require_writable(parent / f"muzero-{stem}")
        for number in itertools.count(1):
            with contextlib.suppress(FileExistsError):
                (folder := parent / f"muzero-{stem}-{number}").mkdir(parents=True)
                break
        try:
            yield folder
        finally:
            with contextlib.suppress(OSError):
                folder.rmdir()
                if not had_parent:
                    parent.rmdir()


def load(name: str, changes: Mapping[str, Value] | None = None) -> NamedGame:
    """A bundled model, a .gpp file, `module:name` or a Gymnasium id. `changes` go to whatever makes it."""
    changes = dict(changes or {})
    if name in catalog.BUNDLED or catalog.is_file(name) or name.partition(":")[2].isidentifier():
        make, parameters = catalog.maker(name, changes)
        return NamedGame(name, parameters, _source(name, make))
    spec = _spec(name)
    if spec.entry_point != catalog.OUR_ENTRY_POINT:
        return NamedGame(name, changes, dataclasses.replace(spec, kwargs=spec.kwargs | changes))
    # Our own ids stand for their models, which are faster and can be searched.
    arguments = dict(spec.kwargs)
    return NamedGame(name, changes, catalog.maker(arguments.pop("source"), arguments | changes)[0]())


def of_run(folder: Path, name: str | None = None, changes: Mapping[str, Value] | None = None) -> NamedGame:
    """The game that the user names, or else the run's own if that is safe: a file never chooses code to run."""
    notes = extras.require("fastenv.muzero.checkpoint", "muzero", "reading a checkpoint").read(folder).notes
    saved, parameters = notes.get("game"), notes.get("parameters", {})
    if not isinstance(saved, str) or not isinstance(parameters, dict):
        saved, parameters = None, {}
    if name is None:
        if saved is None:
            raise ValueError(f"the run in {folder} does not say how to make its game: name the game as well")
        if not _is_harmless(saved, parameters):
            given = f" with {parameters}" * bool(parameters)
            raise ValueError(f"the run in {folder} is of {saved!r}{given}: if you trust that, name it as the game")
        name = saved
    # A .gpp file may have moved, or be named from another folder.
    is_same = saved is not None and (catalog.is_same(saved, name) or (catalog.is_file(name) and catalog.is_file(saved)))
    return load(name, {**(parameters if is_same else {}), **(changes or {})})


def with_player(arguments: Sequence[str], changes: Mapping[str, Value]) -> tuple[str, NamedGame]:
    """From `[GAME] RUN`, where the run may be a baseline."""
    *names, player = arguments
    if len(names) > 1:
        raise ValueError(f"give one run, with its game before it if needed, not {len(arguments)} arguments")
    if player not in BASELINES:
        return player, of_run(Path(player), names[0] if names else None, changes)
    if not names:
        raise ValueError(f"name the game before {player}, as in 'tic-tac-toe {player}'")
    return player, load(names[0], changes)


def _is_harmless(name: str, parameters: Mapping[str, Value]) -> bool:
    """Whether making this game imports nothing, and gives no arguments to code that is not ours."""
    return name in catalog.BUNDLED or catalog.is_file(name) or not (":" in name or parameters)


def _source(name: str, make: Any) -> Any:
    made = make()
    if isinstance(made, tcp.Machine):
        return made.model()
    if isinstance(made, gymnasium.Env):
        return made if make() is made else make
    if isinstance(made, Model | MuZeroGame):
        return made
    raise TypeError(
        f"{name} must be a MuZeroGame, a model, a Gymnasium Env or something that makes one, not {type(made).__name__}"
    )


def _spec(name: str) -> Any:
    module, _, wanted = name.rpartition(":")
    if module:
        catalog.functions_of(module)  # Gymnasium's `module:id` imports the module that registers the id
    if wanted.startswith("ALE/"):
        extras.require("ale_py", "atari", wanted)
    if wanted not in gymnasium.registry:
        raise ValueError(
            f"there is no game {name!r}{catalog.suggestion(wanted, [*gymnasium.registry, *catalog.BUNDLED])}: "
            f"give {', '.join(catalog.BUNDLED)}, a Gymnasium id, a .gpp file or module:Class"
        )
    return gymnasium.spec(wanted)
