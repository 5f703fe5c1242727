"""The .npz file that holds the results of all of a run's agents."""

import contextlib
import dataclasses
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.model import Model
from fastenv.runs.recipe import FORMAT_VERSION, Recipe, require_known_format
from fastenv.runs.request import Request
from fastenv.runs.writing import replacing
from fastenv.tabular import Run

SUFFIX = ".npz"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, NotImplementedError, OSError)


def write_archive(path: Path, request: Request, run: Run) -> None:
    description = {
        "model": request.named.name,
        "parameters": dict(request.named.parameters),
        "settings": vars(run.settings),
        "agent": request.agent,
        "finished_episodes": run.episodes,
        "steps": run.steps,
        "seconds": run.seconds,
    }
    with replacing(path, binary=True) as file:
        np.savez(
            file,
            format_version=FORMAT_VERSION,
            description=json.dumps(description),
            row_names=np.array(run.model.row_names, str),
            action_names=np.array(run.model.action_names, str),
            q=run.q,
            episodes=run.recorded_episodes + run.settings.first_episode,
            returns=run.returns,
            lengths=run.lengths,
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Archive:
    """A saved run. Its arrays are read when they are asked for, and no model is loaded."""

    path: Path
    recipe: Recipe
    finished_episodes: int

    @classmethod
    def open(cls, path: str | Path) -> "Archive":
        path = Path(path)
        require_known_format(int(_read(path, "format_version", "iu", ())), path)
        text = str(_read(path, "description", "U", ()))
        with _reporting_damage(path):
            saved = json.loads(text)
            options = {**saved["settings"], "agent": saved["agent"]}
            for name in ("agents", "agent", "episodes", "first_episode"):
                checks.whole_number(name, options[name])
            options["algorithm"] = str(options["algorithm"])
            recipe = Recipe(path, str(saved["model"]), dict(saved["parameters"]), options)
            return cls(path, recipe, checks.whole_number("finished_episodes", saved["finished_episodes"]))

    def q(self, model: Model) -> NDArray[np.float32]:
        """(agents, rows, actions), if the run's states and actions are this model's."""
        for kind, names in (("row", model.row_names), ("action", model.action_names)):
            if tuple(_read(self.path, f"{kind}_names", "U", (None,)).tolist()) != tuple(names):
                raise ValueError(f"{self.path} is a run of {self.recipe.model}, whose {kind}s are not {model.name}'s")
        return _read(self.path, "q", "f", (self.recipe.options["agents"], len(model.row_names), model.num_actions))

    def episodes(self) -> NDArray[np.int64]:
        """(entries,) how many episodes had been played by the end of each entry."""
        return _read(self.path, "episodes", "iu", (None,))

    def returns(self) -> NDArray[Any]:
        """(agents, entries)"""
        return self._history("returns")

    def lengths(self) -> NDArray[Any]:
        """(agents, entries)"""
        return self._history("lengths")

    def _history(self, name: str) -> NDArray[Any]:
        return _read(self.path, name, "iuf", (self.recipe.options["agents"], len(self.episodes())))


def _read(path: Path, name: str, kinds: str, shape: tuple[int | None, ...]) -> NDArray[Any]:
    with path.open("rb") as file, _reporting_damage(path), zipfile.ZipFile(file) as members:
        member = members.getinfo(f"{name}.npy")
        checks.require_memory(member.file_size, f"the {name} of {path}", "read it on a larger machine")
        with members.open(member) as content:
            array = np.lib.format.read_array(content, allow_pickle=False)
        fits = array.ndim == len(shape) and all(want in (None, n) for want, n in zip(shape, array.shape, strict=True))
        if not fits or array.dtype.kind not in kinds:
            raise ValueError(f"{name} is {array.dtype} of shape {array.shape}")
        return array


@contextlib.contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged, or is not a fastenv run: {error}") from None
