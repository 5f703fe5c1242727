"""The .npz file that holds the results of all of a run's agents."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.model import Model
from fastenv.runs.npz import read_array, reporting_damage
from fastenv.runs.recipe import FORMAT_VERSION, Recipe, require_known_format
from fastenv.runs.request import Request
from fastenv.runs.writing import replacing
from fastenv.tabular import Run

SUFFIX = ".npz"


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
        require_known_format(int(read_array(path, "format_version", "iu", ())), path)
        text = str(read_array(path, "description", "U", ()))
        with reporting_damage(path):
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
            if tuple(read_array(self.path, f"{kind}_names", "U", (None,)).tolist()) != tuple(names):
                raise ValueError(f"{self.path} is a run of {self.recipe.model}, whose {kind}s are not {model.name}'s")
        return read_array(self.path, "q", "f", (self.recipe.options["agents"], len(model.row_names), model.num_actions))

    def episodes(self) -> NDArray[np.int64]:
        """(entries,) how many episodes had been played by the end of each entry."""
        return read_array(self.path, "episodes", "iu", (None,))

    def returns(self) -> NDArray[Any]:
        """(agents, entries)"""
        return self._history("returns")

    def lengths(self) -> NDArray[Any]:
        """(agents, entries)"""
        return self._history("lengths")

    def _history(self, name: str) -> NDArray[Any]:
        return read_array(self.path, name, "iuf", (self.recipe.options["agents"], len(self.episodes())))
