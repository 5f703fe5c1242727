"""`fastenv muzero train | eval | play`"""

import contextlib
import functools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fastenv.cli import options, terminal
from fastenv.cli.terminal import counted, number
from fastenv.cli.train import INTERRUPTED

if TYPE_CHECKING:
    from fastenv.muzero.matches import Match
    from fastenv.muzero.named_games import NamedGame

app = typer.Typer(help="Learn a game with MuZero or AlphaZero, measure the agent, and play against it.")

_GAME = "tic-tac-toe, connect-four, cartpole, another bundled name, a Gymnasium id, a .gpp file or module:Class."
_PLAYER = "The folder of a run, latest, uct or random. The game is by default the run's."
_CHECKPOINT = "checkpoint.json"
_SIDES = ("first", "second")
_learning = functools.partial(typer.Option, rich_help_panel="Learning (chosen from the game, if not given)")

Arguments = Annotated[list[str], typer.Argument(metavar="[GAME] RUN", help=_PLAYER)]
Simulations = Annotated[int | None, typer.Option(help="For each move; by default as in training, or 1,000 for uct.")]
Workers = Annotated[
    int | None, typer.Option(help="Processes for a Python game; 0 for none. Timing decides by default.")
]


@app.command("train")
def train(
    game: Annotated[str | None, typer.Argument(help=_GAME)] = None,
    algorithm: Annotated[str | None, typer.Option("--algorithm", "-a", help="muzero (default) or alphazero.")] = None,
    seconds: Annotated[float | None, typer.Option(help="Stop after so long; 60 if there is no other budget.")] = None,
    steps: Annotated[int | None, typer.Option(help="Stop after so many environment steps.")] = None,
    seed: Annotated[int | None, typer.Option(help="By default a fresh one, which is printed and saved.")] = None,
    changes: options.Changes = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="RUN", help="The run's folder; by default a new one in output."),
    ] = None,
    resume: Annotated[Path | None, typer.Option(metavar="RUN", help="Go on with this run. Budgets are totals.")] = None,
    checkpoint_seconds: Annotated[float, typer.Option(help="How often to save.")] = 60,
    device: Annotated[str | None, typer.Option(help="PyTorch's; by default a GPU if there is one.")] = None,
    threads: Annotated[int | None, typer.Option(help="PyTorch's.")] = None,
    workers: Workers = None,
    simulations: Annotated[int | None, _learning(help="For each move.")] = None,
    envs: Annotated[int | None, _learning(help="Games that are played at once.")] = None,
    gamma: Annotated[float | None, _learning(help="The discount.")] = None,
    max_steps: Annotated[int | None, _learning(help="Steps after which an episode is truncated.")] = None,
    others: Annotated[
        list[str] | None, _learning("--option", metavar="NAME=VALUE", help="Any setting of the trainer; repeatable.")
    ] = None,
) -> None:
    """Train by self-play, and save checkpoints, metrics and a plot."""
    import fastenv.muzero
    from fastenv.muzero import named_games, settings

    changed = options.parse_changes(changes)
    resume = resume and Path(_run(str(resume)))
    if resume is not None and output is not None:
        raise ValueError("--resume goes on in the run's own folder: leave out --output")
    if resume is None and game is None:
        raise ValueError("name a game, as in 'fastenv muzero train tic-tac-toe', or give --resume")
    named = named_games.load(str(game), changed) if resume is None else named_games.of_run(resume, game, changed)
    given = {"algorithm": algorithm and algorithm.lower(), "simulations": simulations, "num_envs": envs, "gamma": gamma}
    given |= {"max_episode_steps": max_steps, "workers": workers}
    chosen = settings.given_options(options.parse_changes(others, "--option"))
    chosen |= {name: value for name, value in given.items() if value is not None}
    place = resume or output
    words = [named.name] * (game is not None and named.needs_naming)
    with contextlib.nullcontext(place) if place else named.new_folder(options.DEFAULT_OUTPUT) as folder:
        try:
            agent = fastenv.muzero.train(
                named.source,
                seconds=seconds,
                steps=steps,
                seed=seed,
                folder=folder,
                resume=resume is not None,
                checkpoint_seconds=checkpoint_seconds,
                notes=named.notes,
                progress=True,
                device=device,
                threads=threads,
                **chosen,
            )
        except KeyboardInterrupt:
            again = shlex.join(["fastenv", "muzero", "train", *words, "--resume", str(folder)])
            terminal.tell(f"Interrupted. To go on: {again}" if (folder / _CHECKPOINT).exists() else "Interrupted.")
            raise typer.Exit(INTERRUPTED) from None
    counts, following = agent.record.counts, shlex.join([*words, str(folder)])
    terminal.say(
        f"{named.name}: {agent.settings.algorithm}, seed {agent.record.seed}",
        f"{counted(counts.steps, 'step')}, {counted(counts.episodes, 'episode')} and "
        f"{counted(counts.updates, 'update')} in {counts.seconds:,.1f} s",
        "",
        f"Saved in {folder}, with metrics.csv and metrics.png. Next:",
        f"  fastenv muzero eval {following}",
        f"  fastenv muzero play {following}",
    )


@app.command("eval")
def evaluate(
    arguments: Arguments,
    opponent: Annotated[str | None, typer.Option(help="random (default), uct or the folder of a run.")] = None,
    episodes: Annotated[int, typer.Option(help="How many to play.")] = 100,
    side: Annotated[
        Literal["first", "second"] | None, typer.Option(help="The agent's; each in turn by default.")
    ] = None,
    simulations: Simulations = None,
    opponent_simulations: Simulations = None,
    opening_moves: Annotated[int | None, typer.Option(help="Made at random; 2 between two runs, else 0.")] = None,
    seed: Annotated[int, typer.Option(help="Of the episodes.")] = 0,
    max_steps: options.MaxSteps = None,
    changes: options.Changes = None,
    workers: Workers = None,
) -> None:
    """Play many episodes, against an opponent or beside random play."""
    from fastenv.muzero import arena

    player, named = _player_and_game(arguments, changes)
    opponent = opponent and _run(opponent)
    play = functools.partial(arena, source=named.source, episodes=episodes, workers=workers, seed=seed)
    match = play(
        player,
        opponent=opponent,
        side=None if side is None else _SIDES.index(side),
        simulations=simulations,
        opponent_simulations=opponent_simulations,
        opening_moves=opening_moves,
        max_episode_steps=max_steps,
    )
    opening = f", after {counted(match.opening_moves, 'random move')}" * bool(match.opening_moves)
    if match.num_players == 1:
        terminal.say(f"{named.name}: {counted(episodes, 'episode')}{opening}", "")
        matches = {player: match} if player == "random" else {player: match, "random": play("random", **match.rules)}
        rows = ([name, *_returns(each)] for name, each in matches.items())
        terminal.table(["player"], ["mean return", "95% interval", "mean steps", "truncated"], rows)
        return
    terminal.say(f"{named.name}: {player} against {opponent or 'random'}{opening}", "")
    sides = {name: match.as_side(place) for place, name in enumerate(_SIDES) if place in match.sides}
    rows = ([name, *_results(each)] for name, each in (sides | {"both": match} if len(sides) > 1 else sides).items())
    terminal.table(["side"], ["won", "drawn", "lost", "score", "95% interval"], rows)


@app.command("play")
def play(
    arguments: Arguments,
    side: Annotated[Literal["first", "second"], typer.Option(help="Yours.")] = "first",
    simulations: Simulations = None,
    seed: Annotated[int | None, typer.Option(help="By default a fresh one.")] = None,
    changes: options.Changes = None,
) -> None:
    """Play a board game against an agent, or watch it play a game for one."""
    from fastenv.muzero import terminal_play

    player, named = _player_and_game(arguments, changes)
    terminal_play.play(
        player, named.source, side=_SIDES.index(side), simulations=simulations, seed=seed, show=terminal.say
    )


def _player_and_game(arguments: list[str], changes: list[str] | None) -> "tuple[str, NamedGame]":
    from fastenv import catalog
    from fastenv.muzero import named_games

    *game, player = arguments
    if (catalog.own_name(player) or catalog.is_file(player) or ":" in player) and not Path(player).is_dir():
        raise ValueError(f"{player} is a game: follow it with the folder of a run, latest, uct or random")
    return named_games.with_player([*game, _run(player)], options.parse_changes(changes))


def _run(name: str) -> str:
    """A run's folder, also from its checkpoint file, or from `latest` for the last one saved in the output folder."""
    from fastenv.runs.layout import LATEST

    if name == LATEST and not Path(name).is_dir():
        saved = list(options.DEFAULT_OUTPUT.glob(f"*/{_CHECKPOINT}"))
        if not saved:
            raise ValueError(f"there are no MuZero runs in {options.DEFAULT_OUTPUT}: give the folder of one")
        return str(max(saved, key=lambda path: path.stat().st_mtime_ns).parent)
    return str(Path(name).parent) if Path(name).name == _CHECKPOINT else name


def _returns(match: "Match") -> list[str]:
    mean, low, high = map(number, match.mean_return)
    interval = f"{low} to {high}" if len(match.returns) > 1 else low
    return [mean, interval, number(match.lengths.mean(), 1), f"{match.truncated.sum():,}"]


def _results(match: "Match") -> list[str]:
    mean, low, high = match.score
    return [f"{match.wins:,}", f"{match.draws:,}", f"{match.losses:,}", f"{mean:.1%}", f"{low:.1%} to {high:.1%}"]
