"""`fastenv sweep`"""

import functools
import time
from typing import TYPE_CHECKING, Annotated

import typer

from fastenv.cli import options, terminal
from fastenv.cli.terminal import counted
from fastenv.cli.train import INTERRUPTED

if TYPE_CHECKING:
    from fastenv.sweeps import Sweep

_METRICS = "What to rank by: final_return, mean_return, greedy_value or regret."
_axis = functools.partial(
    typer.Option, metavar="VALUES", rich_help_panel="Axes: 0.1,0.5 or 0.1:0.5:5 or 0.001:0.1:3:log (else the model's)"
)


def sweep(
    context: typer.Context,
    model: Annotated[str, typer.Argument(help=options.MODEL_HELP)],
    algorithms: options.Algorithms = None,
    seeds: Annotated[int, typer.Option(help="How many runs of each configuration.")] = 32,
    first_seed: Annotated[int, typer.Option(help="The others count up from it.")] = 0,
    episodes: Annotated[int | None, typer.Option(help="In each run; the model's by default.")] = None,
    max_steps: options.MaxSteps = None,
    changes: options.Changes = None,
    metric: Annotated[str, typer.Option(help=_METRICS)] = "final_return",
    top: Annotated[int, typer.Option(min=0, metavar="<int>", help="Configurations to print.")] = 10,
    output: options.Output = options.DEFAULT_OUTPUT,
    draw: Annotated[bool, typer.Option("--plots/--no-plots", help="Draw the heat map.")] = True,
    epsilon: Annotated[list[str] | None, _axis(help="The chance of exploring.")] = None,
    alpha: Annotated[list[str] | None, _axis(help="The step size.")] = None,
    gamma: Annotated[list[str] | None, _axis(help="The discount.")] = None,
    lam: Annotated[list[str] | None, _axis("--lambda", "--lam", help="The decay of traces.")] = None,
    epsilon_decay: Annotated[list[str] | None, _axis(help="Multiplies epsilon after each episode.")] = None,
    epsilon_min: Annotated[list[str] | None, _axis(help="Where epsilon stops decaying.")] = None,
    alpha_decay: Annotated[list[str] | None, _axis(help="Multiplies alpha after each episode.")] = None,
    alpha_min: Annotated[list[str] | None, _axis(help="Where alpha stops decaying.")] = None,
    ray: options.Ray = None,
    threads: Annotated[int | None, typer.Option(help="On this machine; every core by default.")] = None,
    shard_size: Annotated[int | None, typer.Option(help="The most runs that are trained and saved together.")] = None,
) -> None:
    """Train a grid of algorithms, hyperparameters and seeds, and rank it. The same command resumes."""
    from fastenv import sweeps
    from fastenv.tabular.settings import DEFAULTS

    typed = {name: context.params[name] for name in DEFAULTS}
    started = time.perf_counter()
    try:
        result = sweeps.sweep(
            model,
            options.parse_algorithms(algorithms) or None,
            seeds=range(first_seed, first_seed + seeds),
            episodes=episodes,
            max_episode_steps=max_steps,
            metric=metric,
            changes=options.parse_changes(changes),
            folder=output,
            draw=draw,
            ray=ray,
            threads=threads,
            shard_size=shard_size,
            progress=True,
            **{name: sweeps.parse_axis(name, texts) for name, texts in typed.items() if texts},
        )
    except sweeps.Stopped as stopped:
        terminal.tell(f"Interrupted, with {stopped.saved:,} of {stopped.runs:,} runs saved. The same command goes on.")
        raise typer.Exit(INTERRUPTED) from None
    _report(result, top, time.perf_counter() - started)


def _report(result: "Sweep", top: int, seconds: float) -> None:
    from fastenv.sweeps import METRICS

    grid = result.grid
    size = f"{counted(grid.configurations, 'configuration')}, {counted(len(grid.seeds), 'seed')}"
    resumed = f", and found {result.resumed:,} saved" * bool(result.resumed)
    terminal.say(f"{result.name}: {size}, {counted(grid.episodes, 'episode')}")
    terminal.say(f"Trained {counted(grid.runs - result.resumed, 'run')} in {seconds:,.1f} s{resumed}", "")
    forms = [(name, f"{{:.{max(6, grid.digits(name))}g}}".format) for name in grid.swept]
    rows = (
        [
            str(entry.rank),
            entry.algorithm,
            *(form(entry.hyperparameters[name]) if name in entry.hyperparameters else "" for name, form in forms),
            terminal.interval(entry.mean, entry.margin),
        ]
        for entry in result.ranking(top=top)
    )
    terminal.table(["rank", "algorithm"], [*grid.swept, result.metric], rows)
    terminal.say("", f"{result.metric}: {METRICS[result.metric]}; 95% interval over seeds")
    terminal.say("", "Saved:", *(f"  {path}" for path in result.files))
