"""The commands, and how their failures and warnings reach the user."""

import atexit
import gc
import importlib.metadata
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from fastenv.cli import doctor, evaluate, export, golog, muzero, ns3, plot, solve, sweep, terminal, train

BAD_INPUT = 2

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
app.command("train")(train.train)
app.command("eval")(evaluate.evaluate)
app.command("plot")(plot.plot)
app.command("solve")(solve.solve)
app.command("sweep")(sweep.sweep)
app.command("export")(export.export)
app.command("doctor")(doctor.doctor)


def _help_without_a_command(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())
        raise typer.Exit


for _name, _group in {"golog": golog.app, "ns3": ns3.app, "muzero": muzero.app}.items():
    app.add_typer(_group, name=_name, callback=_help_without_a_command, invoke_without_command=True)


@app.callback(invoke_without_command=True)
def _without_a_command(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False
) -> None:
    """Vectorised simulators for reinforcement learning. Try: fastenv train tcp"""
    if version:
        typer.echo(importlib.metadata.version("fastenv-rl"))
        raise typer.Exit
    _help_without_a_command(context)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if arguments is None:
        _spare_the_collector()
    notes: set[str] = set()

    def note(message: Warning | str, *_: object, **__: object) -> None:
        # Matplotlib warns of each letter apart.
        text = "the plots' font lacks some letters of these names" if "Glyph" in str(message) else str(message)
        if text not in notes:
            notes.add(text)
            terminal.tell(f"note: {text}")

    with warnings.catch_warnings():
        warnings.showwarning = note
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        try:
            command = typer.main.get_command(app)
            return command.main(sys.argv[1:] if arguments is None else arguments, "fastenv", standalone_mode=False) or 0
        except (typer.TyperException, OSError, ValueError, TypeError, MemoryError, ModuleNotFoundError) as error:
            # An error that quotes a domain's line or a compiler's words takes several.
            message = f"error: {_explained(error)}"
            for line in message.split("\n") if hasattr(error, "advice") or hasattr(error, "multiline") else [message]:
                terminal.tell(line)
            return BAD_INPUT


def _spare_the_collector() -> None:
    """When the process is ours. Searching Numba's and Matplotlib's objects for cycles is much of a short command."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return getattr(error, "format_message", error.__str__)() or type(error).__name__
