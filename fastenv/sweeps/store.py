"""Finished shards on disk. A sweep's folder is named for a hash of all that decides its results."""

import dataclasses
import hashlib
import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.model import Model
from fastenv.runs.npz import Damaged, read_array
from fastenv.runs.writing import replacing, require_space, require_writable
from fastenv.sweeps.grid import Grid
from fastenv.sweeps.shards import SCORE
from fastenv.sweeps.workers import VERSION
from fastenv.tabular import exact

FORMAT_VERSION = 1
_SHARD_NAME = re.compile(r"([0-9]+)-([0-9]+)\.npz")
_BYTES_PER_LINE = 160  # of the report's files


@dataclasses.dataclass(frozen=True)
class Store:
    folder: Path
    digest: str
    description: dict[str, Any]

    @classmethod
    def of(cls, output: Path, name: str, model: Model, grid: Grid) -> "Store":
        """The model counts by its transitions, so an edit to its code or its parameters makes another sweep."""
        table = exact.single_player_table(model)
        description = {
            "format_version": FORMAT_VERSION,
            "fastenv": VERSION,
            "model": name,
            "transitions_sha256": _digest(table.legal, *table.transitions),
            "algorithms": grid.algorithms,
            "axes": grid.axes,
            "seeds": len(grid.seeds),
            "seeds_sha256": _digest(grid.seeds),
            "episodes": grid.episodes,
            "max_episode_steps": grid.max_episode_steps,
        }
        digest = hashlib.sha256(json.dumps(description | {"model": None}).encode()).hexdigest()
        label = re.sub(r"[^A-Za-z0-9]+", "-", model.name)[:40].strip("-") or "model"
        return cls(output / "sweeps" / f"{label}_{digest[:16]}", digest, description)

    def require_room(self, grid: Grid) -> None:
        require_writable(self.folder / "shards" / "0-1.npz")
        size = grid.runs * (SCORE.itemsize + _BYTES_PER_LINE) + grid.configurations * _BYTES_PER_LINE
        advice = "give fewer values or seeds, or another output folder"
        require_space(self.folder / "runs.csv", size, f"{grid.runs:,} runs", advice)

    def save(self, runs: range, scores: NDArray[np.void]) -> None:
        if not (label := self.folder / "sweep.json").exists():
            with replacing(label) as file:
                json.dump(self.description, file, indent=2)  # for people: nothing reads it back
        with replacing(self.folder / "shards" / f"{runs.start}-{runs.stop}.npz", binary=True) as file:
            np.savez(file, format_version=FORMAT_VERSION, sweep=self.digest, first=runs.start, scores=scores)

    def load(self, scores: NDArray[np.void]) -> NDArray[np.bool_]:
        """Fill in the scores of the saved runs, and return which they are."""
        finished = np.zeros(len(scores), np.bool_)
        for path in (self.folder / "shards").glob("*.npz"):
            if found := _SHARD_NAME.fullmatch(path.name):
                runs = slice(int(found[1]), int(found[2]))
                finished[runs] |= self._read(path, runs.start, scores[runs])
        return finished

    def _read(self, path: Path, first: int, scores: NDArray[np.void]) -> bool:
        try:
            version, sweep = read_array(path, "format_version", "iu", ()), read_array(path, "sweep", "U", ())
            if ours := (version, sweep) == (FORMAT_VERSION, self.digest):
                found = read_array(path, "scores", "V", scores.shape)
                if (read_array(path, "first", "iu", ()), found.dtype) != (first, SCORE):
                    raise Damaged("it holds other runs than its name says")
                scores[:] = found
        except Damaged:
            path.replace(path.with_suffix(".damaged"))
            warnings.warn(f"{path} was damaged, so it is set aside and its runs are trained again", stacklevel=2)
            return False
        if not ours:
            raise ValueError(f"{path} belongs to another sweep: move it away, or choose another output folder")
        return True


def _digest(*arrays: NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr((array.shape, array.dtype.str)).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
