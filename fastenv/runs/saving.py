"""Making sure of the room for a run, and writing all its files."""

import contextlib
import datetime
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fastenv.runs.archive import write_archive
from fastenv.runs.episodes_file import write_episodes
from fastenv.runs.layout import RunFiles, claim, file_name_of
from fastenv.runs.parameters_file import BETWEEN_EPISODES, MIDWAY, write_parameters
from fastenv.runs.policy import Policy
from fastenv.runs.q_file import write_q
from fastenv.runs.request import Request
from fastenv.runs.step_log import write_log
from fastenv.runs.writing import require_space, require_writable, reserved
from fastenv.tabular import ALGORITHMS, Run

_LONGEST_CELL = 32_000  # that a spreadsheet holds
_SLACK = 2**13  # bytes of a file's header, and the rest of its last block


@contextlib.contextmanager
def room_for(folder: Path, requests: Sequence[Request]) -> Iterator[list[contextlib.ExitStack]]:
    """Refuse a folder that could not take these runs, and hold the space of each until its stack is closed."""
    files = RunFiles(folder, "<date>")
    for path in (files.dates, files.log, files.plot("curves")):
        require_writable(path)
    sizes = [_sizes(files, request) for request in requests]
    total = sum(size for each in sizes for size in each.values())
    require_space(files.archive, total, "the results", "train fewer agents, or thin the history with record_every")
    with contextlib.ExitStack() as whole:
        rooms = [whole.enter_context(contextlib.ExitStack()) for _ in requests]
        for room, each in zip(rooms, sizes, strict=True):
            for path, size in each.items():
                room.enter_context(reserved(path, size))
        yield rooms


def save(
    folder: Path, started: datetime.datetime, request: Request, run: Run, optimal: Policy | None, log: bool
) -> RunFiles:
    """If the folder fails after all, the run goes to the system's temporary one, and the error says so."""
    try:
        files = _save_results(folder, started, request, run, optimal)
    except OSError as error:
        cause = f"cannot write {error.filename}: {error.strerror}" if error.filename else str(error)
        try:
            rescued = _save_results(Path(tempfile.mkdtemp(prefix="fastenv_")), started, request, run, optimal)
        except OSError:
            raise error from None
        raise OSError(f"{cause}. The run is saved in {rescued.folder} instead, as {rescued.id}") from None
    if run.log and log:
        try:
            write_log(files.log, run.model, run.log, run.settings.first_episode)
        except OSError as error:  # its size could not be known, and a repeat writes it again
            warnings.warn(f"the run {files.id} is saved without its step log: {error.strerror}", stacklevel=2)
    return files


def _save_results(
    folder: Path, started: datetime.datetime, request: Request, run: Run, optimal: Policy | None
) -> RunFiles:
    """The archive comes first, as it holds the most; the parameters file last, as it marks a whole run."""
    model, algorithm = run.model, run.settings.algorithm
    with claim(folder, started) as files:
        write_archive(files.archive, request, run)
        write_q(files.q, model, run.q[request.agent])
        write_episodes(files.episodes(algorithm), run, request.agent)
        if run.log and run.log.traces is not None:
            write_q(files.traces, model, run.log.traces)
        write_parameters(files, request, run.episodes, _interruption(run) | (_described(optimal) if optimal else {}))
    with files.dates.open("a", encoding="utf-8") as dates:
        dates.write(f"{files.id},{file_name_of(algorithm)}\n")
    return files


def _sizes(files: RunFiles, request: Request) -> dict[Path, int]:
    """In bytes. Those of the text files are generous guesses."""
    settings, model = request.settings, request.named.model
    lengths = np.fromiter(map(len, model.row_names + tuple(model.action_names)), np.int64)
    table = int(lengths.sum()) + len(model.row_names) * (4 + 12 * model.num_actions)
    names = 4 * int(lengths.max()) * len(lengths)
    sizes = {
        files.archive: settings.agents * request.bytes_per_agent + 8 * request.entries + names,
        files.q: table,
        files.episodes("<algorithm>"): request.entries * (72 if request.thinned else 40),
        files.parameters: 2 * min(_LONGEST_CELL, table),
    }
    if ALGORITHMS[settings.algorithm].has_traces:
        sizes[files.traces] = table
    if request.q is not None:
        sizes[files.first_q] = request.q.nbytes
    return {path: size + _SLACK for path, size in sizes.items()}


def _interruption(run: Run) -> dict[str, str]:
    if run.episodes == run.settings.episodes:
        return {}
    recorded_steps = run.lengths.sum(axis=0) @ np.diff(run.recorded_episodes, prepend=0)
    level = run.settings.envs == 1 and round(recorded_steps) == run.steps
    return {"interrupted": BETWEEN_EPISODES if level else MIDWAY}


def _described(optimal: Policy) -> dict[str, str]:
    names = optimal.named.model.row_names[:_LONGEST_CELL]
    texts = {
        "optimal_policy": " ".join(f"{name}={each}" for row, name in enumerate(names) for each in optimal.actions(row)),
        "optimal_path": " ".join(optimal.likeliest_path()),
    }
    return {name: text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + " ..." for name, text in texts.items()}
