"""Finding the Q tables that a user means, and what is known of their run."""

import dataclasses
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastenv.model import Model
from fastenv.runs.archive import SUFFIX, Archive
from fastenv.runs.layout import RunFiles, parameters_beside
from fastenv.runs.parameters_file import read_parameters
from fastenv.runs.q_file import read_q
from fastenv.runs.recipe import Recipe


@dataclasses.dataclass(frozen=True)
class SavedTable:
    path: Path
    recipe: Recipe
    archive: Archive | None

    @classmethod
    def find(cls, run: str | Path, folder: Path) -> "SavedTable":
        """From a run's id, its .npz or a Q file. The parameters file beside a Q file tells of its run."""
        path = Path(run)
        if files := RunFiles.named(run, folder):
            path = files.archive if files.archive.exists() else files.q
        if path.suffix.lower() == SUFFIX:
            archive = Archive.open(path)
            return cls(path, archive.recipe, archive)
        beside = parameters_beside(path)
        return cls(path, read_parameters(beside).recipe if beside else Recipe(path), None)

    def q(self, model: Model) -> NDArray[np.float32]:
        """(agents, rows, actions) from an archive, and (rows, actions) from a Q file."""
        return self.archive.q(model) if self.archive else read_q(self.path, model)
