"""Finished shards on disk. A sweep's folder is named for a hash of all that decides its results."""

import dataclasses
import hashlib
import io
import json
import re
import shutil
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.model import Model
from fastenv.runs.writing import replacing, require_writable
from fastenv.sweeps.grid import Grid
from fastenv.sweeps.shards import SCORE
from fastenv.sweeps.workers import VERSION
from fastenv.tabular import exact

FORMAT_VERSION = 1
_SHARD_NAME = re.compile(r"([0-9]+)-([0-9]+)\.npz")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)
_BYTES_PER_RUN = SCORE.itemsize + 160  # with its line of the CSV file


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

    def require_room(self, runs: int) -> None:
        require_writable(self.folder / "shards" / "0-1.npz")
        free, size = shutil.disk_usage(require_writable(self.folder / "runs.csv")).free, runs * _BYTES_PER_RUN
        if size > free:
            raise OSError(
                f"{runs:,} runs would take {size / 1e9:,.1f} GB, but {self.folder} has {free / 1e9:,.1f} GB free: "
                "give fewer values or seeds, or another output folder"
            )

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
        content = io.BytesIO(path.read_bytes())
        try:
            with np.lib.npyio.NpzFile(content, allow_pickle=False) as saved:
                if saved.zip is None or saved.zip.testzip():
                    raise ValueError("a checksum is wrong")
                if ours := int(saved["format_version"]) == FORMAT_VERSION and str(saved["sweep"]) == self.digest:
                    found = saved["scores"]
                    if (int(saved["first"]), found.dtype, found.shape) != (first, SCORE, scores.shape):
                        raise ValueError("it holds other runs than its name says")
                    scores[:] = found
        except _DAMAGE:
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
