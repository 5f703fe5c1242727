"""Where a run's files lie, and how a run gets an id of its own."""

import contextlib
import dataclasses
import datetime
import re
from collections.abc import Iterator
from pathlib import Path

DEFAULT_FOLDER = Path("output")
LATEST = "latest"
_ID_FORMAT = "%Y_%m_%d_%H_%M_%S"
_ID = re.compile(r"[0-9]{4}(?:_[0-9]{2}){5}")


def file_name_of(algorithm: str) -> str:
    return "qlearning" if algorithm == "q_learning" else algorithm


def algorithm_named(name: str) -> str:
    return "q_learning" if name.lower() == "qlearning" else name.lower().replace("-", "_")


@dataclasses.dataclass(frozen=True)
class RunFiles:
    folder: Path
    id: str

    @classmethod
    def named(cls, run: str | Path, folder: Path) -> "RunFiles | None":
        """The run in the folder with this id, or the latest. None for anything else, which is a file's name."""
        if run == LATEST:
            return cls(folder, _latest_in(folder))
        if not _ID.fullmatch(str(run)):
            if Path(run).is_dir():
                raise ValueError(
                    f"{run} is a folder: give a run's file, its id or {LATEST}, and another folder with --output"
                )
            return None
        if not (files := cls(folder, str(run))).exist():
            raise ValueError(f"there is no run {run} in {folder}")
        return files

    @property
    def parameters(self) -> Path:
        return self._table("parameters", "csv")

    @property
    def q(self) -> Path:
        return self._table("Q", "csv")

    @property
    def traces(self) -> Path:
        return self._table("E", "csv")

    @property
    def first_q(self) -> Path:
        return self._table("start", "npy")

    @property
    def archive(self) -> Path:
        return self.folder / "output_npz" / f"output_{self.id}.npz"

    @property
    def log(self) -> Path:
        return self.folder / "log" / f"log_{self.id}.log"

    @property
    def dates(self) -> Path:
        return self.folder / "log_dates.log"

    def episodes(self, algorithm: str) -> Path:
        return self.folder / "output_csv" / f"output_{file_name_of(algorithm)}_{self.id}.csv"

    def plot(self, subject: str) -> Path:
        return self.folder / "plots" / f"{subject}_{self.id}.png"

    def saved_episodes(self) -> Path | None:
        pattern = self.episodes("*")
        return next(pattern.parent.glob(pattern.name), None)

    def exist(self) -> bool:
        paths = self.parameters, self.q, self.traces, self.first_q, self.archive, self.log
        return any(path.exists() for path in paths) or self.saved_episodes() is not None

    def _table(self, content: str, suffix: str) -> Path:
        return self.folder / "output_Q_parameters" / f"output_{content}_{self.id}.{suffix}"


def parameters_beside(path: Path) -> Path | None:
    """The parameters file in the same folder with the same id, if there is one."""
    found = _ID.search(path.name)
    beside = path.with_name(RunFiles(path.parent, found[0]).parameters.name) if found else path
    return beside if beside != path and beside.exists() else None


@contextlib.contextmanager
def claim(folder: Path, started: datetime.datetime) -> Iterator[RunFiles]:
    """The first free second from `started` on. A marker holds it until the run's own files do."""
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        files = RunFiles(folder, started.strftime(_ID_FORMAT))
        marker = folder / f".claim_{files.id}"
        started += datetime.timedelta(seconds=1)
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            if not files.exist():
                yield files
                return
        finally:
            marker.unlink()


def newest_of_each_algorithm(folder: str | Path = DEFAULT_FOLDER) -> list[str]:
    """Their ids, oldest first."""
    pattern = RunFiles(Path(folder), "*").episodes("*")
    names = (path.name for path in pattern.parent.glob(pattern.name))
    runs = sorted((found[0], name[: found.start()]) for name in names if (found := _ID.search(name)))
    if not runs:
        raise _no_runs(Path(folder))
    return sorted({algorithm: run for run, algorithm in runs}.values())


def _latest_in(folder: Path) -> str:
    pattern = RunFiles(folder, "*").parameters
    ids = sorted(found[0] for path in pattern.parent.glob(pattern.name) if (found := _ID.search(path.name)))
    if not ids:
        raise _no_runs(folder)
    return ids[-1]


def _no_runs(folder: Path) -> ValueError:
    return ValueError(f"there are no runs in {folder}: train one, or name another output folder")
