"""`fastenv train`"""

import functools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fastenv.cli import episode, options, terminal
from fastenv.cli.terminal import counted, number

if TYPE_CHECKING:
    from fastenv.runs import Outcome, Stopped

INTERRUPTED = 130

_learning = functools.partial(typer.Option, rich_help_panel="Learning (the model's defaults, if not given)")
_files = functools.partial(typer.Option, rich_help_panel="Files")


def train(
    model: Annotated[str | None, typer.Argument(help=options.MODEL_HELP)] = None,
    algorithms: options.Algorithms = None,
    agents: Annotated[int | None, typer.Option(help="Independent learners; up to 4,096 by default.")] = None,
    envs: Annotated[int | None, typer.Option(help="Environments that feed each agent's table; 1 by default.")] = None,
    seed: Annotated[int | None, typer.Option(help="By default a fresh one, which is printed and saved.")] = None,
    changes: options.Changes = None,
    threads: Annotated[int | None, typer.Option(help="Every core by default. Results do not depend on it.")] = None,
    device: options.Device = "cpu",
    output: options.Output = options.DEFAULT_OUTPUT,
    episodes: Annotated[int | None, _learning(help="For each environment.")] = None,
    max_steps: Annotated[int | None, _learning(help="Steps after which an episode is truncated.")] = None,
    epsilon: Annotated[float | None, _learning(help="The chance of exploring.")] = None,
    alpha: Annotated[float | None, _learning(help="The step size.")] = None,
    gamma: Annotated[float | None, _learning(help="The discount.")] = None,
    lam: Annotated[float | None, _learning("--lambda", "--lam", help="The decay of traces.")] = None,
    epsilon_decay: Annotated[float | None, _learning(help="Multiplies epsilon after each episode.")] = None,
    epsilon_min: Annotated[float | None, _learning(help="Where epsilon stops decaying.")] = None,
    alpha_decay: Annotated[float | None, _learning(help="Multiplies alpha after each episode.")] = None,
    alpha_min: Annotated[float | None, _learning(help="Where alpha stops decaying.")] = None,
    repeat: Annotated[
        str | None, _files("--from", metavar="RUN", help="Repeat a run: its parameters file, its id, or latest.")
    ] = None,
    resume: Annotated[
        str | None, _files(metavar="RUN", help="Go on from a Q file, an .npz, a run's id, or latest.")
    ] = None,
    first_episode: Annotated[int | None, _files(help="Episodes behind a resumed table, for the decays.")] = None,
    agent: Annotated[int | None, _files(help="The agent in the CSV files and the log; 0 by default.")] = None,
    record_every: Annotated[int | None, _files(help="Keep the mean of every so many episodes.")] = None,
    draw: Annotated[bool, _files("--plots/--no-plots", help="Draw the curves and the diagram.")] = True,
    log: Annotated[bool, _files(help="Write the step log.")] = True,
) -> None:
    """Train thousands of agents, then report, save and draw what they learned."""
    from fastenv import plots, runs

    if repeat is not None and resume is not None:
        raise ValueError("--from repeats a run and --resume continues one: give one of them")
    if repeat is not None:
        plan = functools.partial(runs.repeat, repeat, model, folder=output)
    elif resume is not None:
        plan = functools.partial(runs.resume, resume, model, folder=output)
    elif model is not None:
        plan = functools.partial(runs.plan, model)
    else:
        raise ValueError("name a model, as in 'fastenv train tcp', or give --from or --resume")
    requests = plan(
        options.parse_algorithms(algorithms),
        changes=options.parse_changes(changes),
        agents=agents,
        agent=agent,
        envs=envs,
        seed=seed,
        episodes=episodes,
        first_episode=first_episode,
        max_episode_steps=max_steps,
        record_every=record_every,
        epsilon=epsilon,
        alpha=alpha,
        gamma=gamma,
        lam=lam,
        epsilon_decay=epsilon_decay,
        epsilon_min=epsilon_min,
        alpha_decay=alpha_decay,
        alpha_min=alpha_min,
    )
    try:
        outcomes = runs.train(requests, output, log=log, device=device, threads=threads, progress=True)
    except runs.Stopped as stopped:
        _report_stop(stopped, requests[0].named.name, output)
        raise typer.Exit(INTERRUPTED) from None
    _report_results(outcomes)
    _report_best(outcomes)
    terminal.say("", f"Saved in {output}; the CSV files and logs describe agent {requests[0].agent}:")
    terminal.say(*(f"  {outcome.files.id}  {outcome.request.settings.algorithm}" for outcome in outcomes))
    if draw:
        terminal.say(*(f"  {path}" for path in plots.draw_training(outcomes)))


def _report_results(outcomes: "Sequence[Outcome]") -> None:
    request = outcomes[0].request
    settings = request.settings
    learners = counted(settings.agents, "agent") + f" of {settings.envs:,} environments" * (settings.envs > 1)
    terminal.say(f"{request.named.name}: {learners}, {counted(settings.episodes, 'episode')}, seed {settings.seed}", "")
    rows = (
        [
            outcome.request.settings.algorithm,
            terminal.interval(*outcome.curve.final_return),
            *map(number, (outcome.greedy_value, outcome.best_value, outcome.optimum)),
            _rate(outcome.steps_per_second),
        ]
        for outcome in outcomes
    )
    terminal.table(["algorithm"], ["mean return", "greedy", "best", "optimum", "steps/s"], rows)
    terminal.say(
        "",
        "mean return: in the last tenth of training, still exploring; 95% interval",
        f"greedy, best: the greedy policy's exact value (gamma {settings.gamma:g}); mean and best agent",
    )


def _report_best(outcomes: "Sequence[Outcome]") -> None:
    from fastenv import runs

    best = runs.best_of(outcomes)
    if best and best.best_policy:
        settings = best.request.settings
        terminal.say("", f"One episode of the best policy ({settings.algorithm}, agent {best.best_agent}):", "")
        played = runs.play(best.best_policy, int(settings.seed), settings.max_episode_steps)
        episode.show(played, best.request.named.machine)


def _report_stop(stopped: "Stopped", model: str, output: Path) -> None:
    if not stopped.saved:
        terminal.tell("Interrupted before anything was learned.")
        return
    terminal.tell(f"Interrupted. Saved in {output}: {', '.join(files.id for files in stopped.saved)}")
    if stopped.unfinished:
        folder = ["--output", str(output)] * (output != options.DEFAULT_OUTPUT)
        terminal.tell(
            "To go on: " + shlex.join(["fastenv", "train", model, "--resume", stopped.unfinished.id, *folder])
        )


def _rate(per_second: float) -> str:
    return f"{per_second / 1e6:,.1f} M" if per_second >= 1e6 else f"{per_second:,.0f}"
