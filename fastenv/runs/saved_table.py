"""Finding the Q tables that a user means, and what is known of their run."""

import dataclasses
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fastenv import checks
from fastenv.catalog import NamedModel, Value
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

    def load(self, model: str | None, changes: Mapping[str, Value] | None) -> tuple[NamedModel, NDArray[np.float32]]:
        """The model, and (agents, rows, actions) from an archive or (rows, actions) from a Q file."""
        named = self.recipe.load_model(model, changes)
        q = self.archive.q(named.model) if self.archive else read_q(self.path, named.model)
        if self.recipe.parameters and not self.recipe.is_of(named.name):
            other = f"{self.path} is from a run of {self.recipe.model}"
            warnings.warn(f"{other}, whose parameters are not given to {named.name}", stacklevel=3)
        return named, q

    def of_agent(self, q: NDArray[np.float32], agent: int | None) -> tuple[int | None, NDArray[np.float32]]:
        """One of the tables that `load` gave, and whose it is: by default that of the agent whom the run reported."""
        if self.archive:
            agent = checks.whole_number(
                "agent", self.recipe.options["agent"] if agent is None else agent, 0, len(q) - 1
            )
            return agent, q[agent]
        if agent is not None:
            raise ValueError(f"{self.path} holds one table: to choose an agent, give the run's id or its .npz")
        return None, q
