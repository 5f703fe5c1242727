"""Checkpoints: arrays in safetensors files, named with their digests by one JSON file that is replaced last.

So whenever a process dies, the JSON file names whole files of one moment. Nothing is unpickled.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from fastenv import checks
from fastenv.muzero.metrics import FILE as METRICS_FILE
from fastenv.muzero.metrics import Counts, Metrics
from fastenv.muzero.settings import Settings, positive
from fastenv.muzero.task import Task
from fastenv.runs.writing import DRAFT, replacing, require_writable

FILE, FORMAT, VERSION = "checkpoint.json", "fastenv-muzero", 2
_LOCK = ".lock"
_PART = re.compile(r"(network|training)-[0-9a-f]{16}\.safetensors")
Arrays = dict[str, NDArray[Any]]


class CheckpointError(ValueError):
    """A checkpoint is missing, damaged, or not for this game or these networks."""


@dataclasses.dataclass(frozen=True)
class Budget:
    seconds: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        if self.seconds is not None:
            object.__setattr__(self, "seconds", positive("seconds", self.seconds))
        if self.steps is not None:
            object.__setattr__(self, "steps", checks.whole_number("steps", self.steps, 1))

    def spent(self, counts: Counts) -> float:
        return max(counts.seconds / (self.seconds or float("inf")), counts.steps / (self.steps or float("inf")))


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    task: Task
    settings: Settings
    custom_network: bool
    seed: int
    budget: Budget
    counts: Counts
    notes: dict[str, Any]
    metrics: list[Metrics]
    digests: dict[str, str] = dataclasses.field(default_factory=dict)  # of the parts: "network", and "training"
    version: int = VERSION  # that it was read in; it is written in the present one

    def require_task(self, folder: Path, task: Task) -> None:
        if differences := self.task.differences(task):
            raise CheckpointError(
                f"the checkpoint in {folder} is from another game, {self.task.name}: it has {'; '.join(differences)}"
            )


def require_unused(folder: Path, advice: str) -> None:
    if (folder / FILE).exists() or (folder / METRICS_FILE).exists():
        raise FileExistsError(f"{folder} holds a run already: {advice}")
    require_writable(folder / FILE)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The right to write in a run's folder, which ends with the process, however that ends."""
    try:
        held = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise BlockingIOError(f"another run is training in {folder}: wait for it, or choose another folder") from None
    with held:
        _remove(folder.glob(f"{DRAFT}*"))  # that a kill has left
        yield


@contextlib.contextmanager
def claimed(folder: Path, advice: str) -> Iterator[None]:
    """`locked`, for a new run."""
    require_unused(folder, advice)
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        require_unused(folder, advice)  # another may have been and gone
        yield


def write(folder: Path, checkpoint: Checkpoint, parts: Mapping[str, Arrays]) -> None:
    digests = {}
    for part, arrays in parts.items():
        data = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
        digests[part] = hashlib.sha256(data).hexdigest()
        _write_whole(folder / _file_name(part, digests[part]), data)
    fields = {"format": FORMAT, **dataclasses.asdict(checkpoint), "version": VERSION, "digests": digests}
    _write_whole(folder / FILE, json.dumps(fields, indent=1).encode())
    kept = {_file_name(part, digest) for part, digest in digests.items()}
    _remove(path for path in folder.iterdir() if _PART.fullmatch(path.name) and path.name not in kept)


def read(folder: str | Path) -> Checkpoint:
    path = Path(folder) / FILE
    if not path.is_file():
        raise CheckpointError(f"there is no checkpoint in {folder}: give a folder that holds {FILE}")
    with damage_in(path):
        fields = json.loads(path.read_bytes())
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise CheckpointError(f"{path} is not a checkpoint of fastenv.muzero")
        if (version := checks.whole_number("version", fields.pop("version"), 1)) > VERSION:
            raise CheckpointError(
                f"{path} has format version {version}, and this fastenv reads up to {VERSION}: upgrade fastenv"
            )
        counts: dict[str, Any] = {
            name: (checks.real_number if name.endswith("seconds") else checks.whole_number)(name, value, 0)
            for name, value in fields["counts"].items()
        }
        if not isinstance(fields["custom_network"], bool):
            raise TypeError("custom_network must be true or false")
        return Checkpoint(
            Task(**fields["task"]),
            Settings(**fields["settings"]),
            fields["custom_network"],
            checks.whole_number("seed", fields["seed"], 0, checks.SEEDS - 1),
            Budget(**fields["budget"]),
            Counts(**counts),
            dict(fields["notes"]),
            [Metrics(**report) for report in fields["metrics"]],
            {part: bytes.fromhex(digest).hex() for part, digest in fields["digests"].items()},
            version,
        )


def read_part(folder: Path, checkpoint: Checkpoint, part: str) -> Arrays:
    with damage_in(folder / FILE):
        path = folder / _file_name(part, checkpoint.digests[part])
    with damage_in(path):
        data = path.read_bytes()
        if hashlib.sha256(data).hexdigest() != checkpoint.digests[part]:
            raise ValueError(f"its contents are not those that {FILE} names")
        return safetensors.numpy.load(data)


def read_with_weights(folder: Path) -> tuple[Checkpoint, Arrays]:
    """Of one moment, even if a run that goes on replaces them meanwhile."""
    while True:
        checkpoint = read(folder)
        try:
            return checkpoint, read_part(folder, checkpoint, "network")
        except CheckpointError:
            if read(folder).digests == checkpoint.digests:
                raise


@contextlib.contextmanager
def damage_in(path: Path) -> Iterator[None]:
    try:
        yield
    except CheckpointError:
        raise
    except FileNotFoundError:
        raise CheckpointError(f"the checkpoint is damaged: {path} is missing. Copy the whole folder") from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, safetensors.SafetensorError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CheckpointError(f"{path} is damaged: {problem}. Restore it from a copy, or train anew") from error


def _file_name(part: str, digest: str) -> str:
    return f"{part}-{digest[:16]}.safetensors"


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)


def _write_whole(path: Path, data: bytes) -> None:
    with replacing(path, binary=True) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
