"""Training requests one after another, saving each, and keeping only a summary in memory."""

import contextlib
import dataclasses
import datetime
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastenv import cuda, tabular
from fastenv.backend.threads import deferred_interrupt, thread_count
from fastenv.runs.curves import Curve
from fastenv.runs.layout import DEFAULT_FOLDER, RunFiles
from fastenv.runs.policy import Policy, optimum_of, solution_if_bounded
from fastenv.runs.request import Request
from fastenv.runs.saving import room_for, save


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """Values are exact and discounted, of a reset, NaN where they are unbounded, and −inf for endless losses."""

    request: Request
    files: RunFiles
    steps_per_second: float
    curve: Curve
    greedy_value: float  # the mean over the agents whose tables did not overflow
    optimum: float
    best_agent: int
    best_value: float
    best_policy: Policy | None  # None if every table overflowed


class Stopped(KeyboardInterrupt):
    """Ctrl-C. All that was learned is in `saved`; `unfinished` is the run that was cut short, if one was."""

    def __init__(self, saved: list[RunFiles], unfinished: RunFiles | None) -> None:
        super().__init__(f"interrupted, with these runs saved: {', '.join(each.id for each in saved) or 'none'}")
        self.saved, self.unfinished = saved, unfinished


def train(
    requests: Sequence[Request],
    folder: str | Path = DEFAULT_FOLDER,
    *,
    log: bool = True,
    device: str = "cpu",
    threads: int | None = None,
    progress: bool | None = None,
) -> list[Outcome]:
    """Train and save each request. Ctrl-C saves the run in hand, and raises `Stopped`."""
    cuda.uses_gpu(device)  # refuses before anything is written
    job = _Job(Path(folder), log, device=device, threads=thread_count(threads), progress=progress)
    try:
        with room_for(job.folder, requests) as rooms:
            return [job.carry_out(request, room) for request, room in zip(requests, rooms, strict=True)]
    except KeyboardInterrupt:
        raise Stopped(job.saved, job.unfinished) from None


def best_of(outcomes: Sequence[Outcome]) -> Outcome | None:
    """The one whose best agent is best, among those that have one."""
    sound = [outcome for outcome in outcomes if outcome.best_policy]
    return max(sound, key=lambda outcome: np.nan_to_num(outcome.best_value, nan=-np.inf), default=None)


class _Job:
    def __init__(self, folder: Path, log: bool, **options: Any) -> None:
        self.folder, self.log, self.options = folder, log, options
        self.saved: list[RunFiles] = []
        self.unfinished: RunFiles | None = None
        self.solve = functools.cache(solution_if_bounded)

    def carry_out(self, request: Request, room: contextlib.ExitStack) -> Outcome:
        model, settings = request.named.model, request.settings
        solution, started = self.solve(model, float(settings.gamma)), datetime.datetime.now()
        optimal = Policy.optimal(request.named, solution) if solution else None
        watch = request.agent if self.log or tabular.ALGORITHMS[settings.algorithm].has_traces else None
        options: dict[str, Any] = self.options | {"watch": watch, "watch_steps": None if self.log else 0}
        run = None
        try:
            run = tabular.train(model, **vars(settings), q=request.q, **options)
        except tabular.Interrupted as interrupted:
            run = interrupted.run
            raise
        finally:
            with deferred_interrupt() as interrupt:
                room.close()
                if run and (run.steps or run.episodes):
                    self.saved.append(save(self.folder, started, request, run, optimal, self.log))
                    self.unfinished = self.saved[-1] if run.episodes < settings.episodes else None
        if interrupt.waited():
            raise KeyboardInterrupt
        return _summary(request, self.saved[-1], run, optimum_of(solution), self.options["threads"])


def _summary(request: Request, files: RunFiles, run: tabular.Run, optimum: float, threads: int) -> Outcome:
    values = tabular.greedy_values(run.model, run.q, run.settings.gamma, threads=threads)
    best = int(np.nan_to_num(values, nan=-np.inf).argmax())
    overflowed = tabular.exact.diverged(tabular.exact.single_player_table(run.model), run.q[best, None])[0]
    return Outcome(
        request=request,
        files=files,
        steps_per_second=run.steps_per_second,
        curve=Curve.of_run(run),
        greedy_value=np.nan if np.isnan(values).all() else float(np.nanmean(values)),
        optimum=optimum,
        best_agent=best,
        best_value=float(values[best]),
        best_policy=None if overflowed else Policy.greedy(request.named, run.q[best]),
    )
