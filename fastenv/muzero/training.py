"""A training run: its arguments, its reports and its checkpoints."""

import contextlib
import dataclasses
import json
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from fastenv import checks
from fastenv.model import Model, ModelFault
from fastenv.muzero import checkpoint, settings, torch_state
from fastenv.muzero.agent import Agent
from fastenv.muzero.checkpoint import Budget, Checkpoint
from fastenv.muzero.game import GameError
from fastenv.muzero.metrics import Counts, Metrics
from fastenv.muzero.predictor import Builder
from fastenv.muzero.self_play import open_games, task_of
from fastenv.muzero.trainer import Trainer

Callback = Callable[[Agent, Metrics], Any]
_DEFAULT_SECONDS = 60
_IF_USED = "resume it, or choose another folder"
_REPORTS, _MOST_SECONDS_PER_REPORT = 50, 10


def train(
    source: Any,
    algorithm: str | None = None,
    *,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int | None = None,
    folder: str | Path | None = None,
    resume: bool = False,
    checkpoint_seconds: float = 60,
    callbacks: Callback | Iterable[Callback] = (),
    progress: bool | None = None,
    notes: Mapping[str, Any] | None = None,
    network: Builder | None = None,
    device: Any = None,
    threads: int | None = None,
    **options: Any,
) -> Agent:
    """Learn a model, a MuZeroGame or a Gymnasium environment by self-play, with "muzero" (the default) or "alphazero".

    Training ends when either budget is spent, after 60 seconds if there is none, or when `callback(agent, metrics)`
    returns something true. With a `folder` it saves checkpoints there, and `resume=True` goes on from the last.
    docs/muzero.md lists the `options`.
    """
    given, budget = settings.given_options({"algorithm": algorithm, **options}), Budget(seconds, steps)
    every, hooks = settings.positive("checkpoint_seconds", checkpoint_seconds), _as_callbacks(callbacks)
    place, model = None if folder is None else Path(folder), source if isinstance(source, Model) else None
    with contextlib.ExitStack() as held:
        if not resume:
            record = _new_run(source, place, given, budget, seed, notes, network)
            agent = Agent(record, model, network, device, threads)
        elif place is None:
            raise ValueError("resume needs the folder of the run")
        else:
            checkpoint.read(place)  # so that no lock is left in a folder that is no run's
            held.enter_context(checkpoint.locked(place))
            record = _saved_run(source, place, given, budget, seed, notes)
            agent = Agent(record, model, network, device, threads)
            agent.restore(place, checkpoint.read_part(place, record, "network"))
        envs = held.enter_context(contextlib.closing(open_games(source, agent.settings)))
        held.enter_context(torch_state.threads(agent.threads))
        held.enter_context(torch_state.seeded(record.seed, agent.predictor.device))
        trainer = Trainer(agent, envs)
        if place is not None and resume:
            trainer.restore(place)
        elif place is not None:
            held.enter_context(checkpoint.claimed(place, _IF_USED))
        if progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
            hooks.insert(0, _show)
        _run(trainer, hooks, place, every)
    return agent


def _new_run(
    source: Any, folder: Path | None, given: dict[str, Any], budget: Budget, seed: Any, notes: Any, network: Any
) -> Checkpoint:
    seed, notes = checks.seed_or_entropy(seed), _as_json(notes)
    if folder is not None:
        checkpoint.require_unused(folder, _IF_USED)
    task = task_of(source)
    gamma = source.hyperparameters.get("gamma") if isinstance(source, Model) else None
    chosen = settings.choose(task, budget.steps, gamma, given)
    if budget.steps is not None and budget.steps < chosen.num_envs:
        raise ValueError(f"steps must be at least num_envs, {chosen.num_envs:,}, not {budget.steps:,}")
    budget = Budget(_DEFAULT_SECONDS) if budget == Budget() else budget
    return Checkpoint(task, chosen, network is not None, seed, budget, Counts(), notes, [])


def _saved_run(source: Any, folder: Path, given: dict[str, Any], budget: Budget, seed: Any, notes: Any) -> Checkpoint:
    record = checkpoint.read(folder)
    if seed not in (None, record.seed):
        raise ValueError(f"the run has seed={record.seed}, and cannot resume with {seed!r}: leave it out")
    chosen = settings.resumed(record.settings, given)
    task = task_of(source)
    record.require_task(folder, task)
    if task.is_model != record.task.is_model:
        raise TypeError(f"the run in {folder} must resume on {'a model' if record.task.is_model else 'a game'}")
    budget = record.budget if budget == Budget() else budget
    if budget.spent(dataclasses.replace(counts := record.counts, steps=counts.steps + chosen.num_envs - 1)) >= 1:
        warnings.warn(
            f"the run in {folder} has spent its budget, with {counts.steps:,} steps in {counts.seconds:,.1f} s: "
            "to train on, give a larger total",
            stacklevel=3,
        )
    return dataclasses.replace(record, settings=chosen, budget=budget, notes=record.notes | _as_json(notes))


def _run(trainer: Trainer, callbacks: list[Callback], folder: Path | None, checkpoint_seconds: float) -> None:
    counts, budget, reports = trainer.counts, trainer.budget, trainer.agent.record.metrics
    reported = saved = dataclasses.replace(counts)

    def report() -> bool:
        metrics = trainer.report()
        try:
            return any([callback(trainer.agent, metrics) for callback in callbacks])  # noqa: C419
        except (Exception, SystemExit):
            _finish(trainer, folder)
            raise

    if folder is not None:
        trainer.save(folder)
    try:
        for _ in trainer.work():
            is_due = budget.spent(reported) + 1 / _REPORTS <= budget.spent(counts) < 1
            if is_due or counts.seconds - reported.seconds >= _MOST_SECONDS_PER_REPORT:
                reported = dataclasses.replace(counts)
                if report():
                    break
            if folder is not None and counts.seconds - saved.seconds >= checkpoint_seconds:
                trainer.save(folder)
                saved = dataclasses.replace(counts)
        if (counts.steps, counts.updates) != (reported.steps, reported.updates) or not reports:
            report()
    except (KeyboardInterrupt, GameError, ModelFault):  # after others, the weights may be spoiled
        _finish(trainer, folder)
        raise
    _finish(trainer, folder)


def _finish(trainer: Trainer, folder: Path | None) -> None:
    if folder is not None:
        from fastenv.muzero.metrics_plot import plot_metrics

        trainer.save(folder)
        plot_metrics(folder)


def _show(agent: Agent, metrics: Metrics) -> None:
    print(f"{min(agent.record.budget.spent(agent.record.counts), 1):4.0%} {metrics}", file=sys.stderr, flush=True)


def _as_callbacks(callbacks: Any) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if wrong := [callback for callback in listed if not callable(callback)]:
        raise TypeError(f"a callback must be a function of the agent and its metrics, not {wrong[0]!r}")
    return listed


def _as_json(notes: Any) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(notes or {}))))
    except (TypeError, ValueError) as error:
        raise TypeError(f"notes must be a dict that JSON can hold: {error}") from None
