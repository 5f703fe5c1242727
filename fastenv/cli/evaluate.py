"""`fastenv eval`"""

import functools
from typing import Annotated

import typer

from fastenv.cli import episode, options, terminal

_RUN = "A Q file, an .npz, a run's id, or latest. The model is by default the run's, or else tcp."


def evaluate(
    arguments: Annotated[list[str], typer.Argument(metavar="[MODEL] RUN", help=_RUN)],
    agent: Annotated[int | None, typer.Option(help="Whose table to take from an .npz.")] = None,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 10_000,
    seed: Annotated[int, typer.Option(help="Of the episodes.")] = 0,
    gamma: options.Gamma = None,
    max_steps: options.MaxSteps = None,
    changes: options.Changes = None,
    diagram: options.Diagram = None,
    device: options.Device = "cpu",
    ray: options.Ray = None,
    output: options.Output = options.DEFAULT_OUTPUT,
) -> None:
    """Follow the greedy policy of a saved Q table."""
    from fastenv import catalog, cuda, plots, rollouts, runs, sweeps

    if len(arguments) > 2:
        raise ValueError(f"eval takes one run, with its model before it if needed, not {len(arguments)} arguments")
    if catalog.own_name(arguments[-1]) or catalog.is_file(arguments[-1]):
        raise ValueError(f"{arguments[-1]} is a model: give a run after it, such as latest")
    if ray is not None and device != "cpu":
        raise ValueError("--ray plays on the cluster's CPUs, so it cannot go with --device")
    cuda.uses_gpu(device)
    if diagram:
        plots.require_savable(diagram)
    here = functools.partial(rollouts.rollout, device=device)
    found = runs.evaluate(
        *reversed(arguments),
        changes=options.parse_changes(changes),
        folder=output,
        agent=agent,
        gamma=gamma,
        episodes=episodes,
        max_episode_steps=max_steps,
        seed=seed,
        player=here if ray is None else functools.partial(sweeps.rollout, ray=ray),
    )
    named, whose = found.policy.named, "" if found.agent is None else f", agent {found.agent}"
    if diagram:
        title = f"{named.name}: {found.path.name}{whose}"
        plots.save(plots.policy_diagram(found.policy, title), diagram)
    terminal.say(f"{named.name}: {found.path}{whose}", "")
    rows = [
        [f"exact value (gamma {found.gamma:g})", terminal.number(found.value, 4)],
        ["optimum", terminal.number(found.optimum, 4)],
        [f"mean return of {terminal.counted(found.episodes, 'episode')}", terminal.interval(*found.mean_return)],
        ["mean steps", terminal.number(found.mean_length)],
    ]
    terminal.table(["greedy policy"], [""], rows)
    terminal.say("", "One episode:", "")
    episode.show(found.episode, named.machine)
