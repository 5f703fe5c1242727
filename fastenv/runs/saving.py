"""Writing all the files of a run."""

import datetime
import shutil
from collections.abc import Sequence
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
from fastenv.runs.writing import require_writable
from fastenv.tabular import Run

_LONGEST_CELL = 32_000  # that a spreadsheet holds


def require_room(folder: Path, requests: Sequence[Request]) -> None:
    """Refuse, before any training, a folder that could not take these runs."""
    files = RunFiles(folder, "<date>")
    for path in (files.dates, files.parameters, files.episodes("<algorithm>"), files.log, files.plot("curves")):
        require_writable(path)
    free, size = shutil.disk_usage(require_writable(files.archive)).free, sum(map(_archive_size, requests))
    if size > free:
        raise OSError(
            f"the results would take {size / 1e9:,.1f} GB, but {folder} has {free / 1e9:,.1f} GB free: "
            "train fewer agents, or thin the history with record_every"
        )


def save(
    folder: Path, started: datetime.datetime, request: Request, run: Run, optimal: Policy | None, log: bool
) -> RunFiles:
    """The archive comes first, as it holds the most; the parameters file last, as it marks a whole run."""
    model, algorithm = run.model, run.settings.algorithm
    with claim(folder, started) as files:
        write_archive(files.archive, request, run)
        write_q(files.q, model, run.q[request.agent])
        write_episodes(files.episodes(algorithm), run, request.agent)
        if run.log and run.log.traces is not None:
            write_q(files.traces, model, run.log.traces)
        if run.log and log:
            write_log(files.log, model, run.log, run.settings.first_episode)
        write_parameters(files, request, run.episodes, _interruption(run) | (_described(optimal) if optimal else {}))
    with files.dates.open("a", encoding="utf-8") as dates:
        dates.write(f"{files.id},{file_name_of(algorithm)}\n")
    return files


def _archive_size(request: Request) -> int:
    settings, model = request.settings, request.named.model
    entry = 16 if settings.record_every > 1 or settings.envs > 1 else 8
    history = entry * -(-settings.episodes // settings.record_every)
    return settings.agents * (history + 4 * len(model.row_names) * model.num_actions)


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
