"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fastenv.catalog import Value

MODEL_HELP = (
    "tcp, tcp-simplified, tcp-full, blocksworld, pacman, elevator, a toy-text id such as FrozenLake-v1, a .gpp file "
    "or module:name. Only muzero and export take tic-tac-toe, connect-four and cartpole."
)
DEFAULT_OUTPUT = Path("output")
_ALGORITHMS = "q_learning, sarsa and sarsa_lambda by default; also expected_sarsa, q_lambda. Repeat, or use commas."

Algorithms = Annotated[list[str] | None, typer.Option("--algorithm", "-a", help=_ALGORITHMS)]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on a Ray cluster: its head's HOST:PORT, or auto.")
]
Device = Annotated[str, typer.Option(metavar="cpu|cuda", help="Where to run. Results do not depend on it.")]
Changes = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a parameter of the model; repeatable.")
]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the runs are kept.")]
Gamma = Annotated[float | None, typer.Option(help="The discount.")]
MaxSteps = Annotated[int | None, typer.Option(help="Steps after which an episode is truncated.")]
Diagram = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Draw the policy on the state diagram: .png, .svg or .pdf.")
]


def parse_algorithms(typed: list[str] | None) -> list[str]:
    from fastenv.runs.layout import algorithm_named

    return [algorithm_named(name.strip()) for names in typed or () for name in names.split(",")]


def parse_changes(assignments: list[str] | None, flag: str = "--set") -> "dict[str, Value]":
    from fastenv.catalog import parse_value

    return {name: parse_value(value) for name, value in split_changes(assignments, flag).items()}


def split_changes(assignments: list[str] | None, flag: str = "--set") -> dict[str, str]:
    changes = {}
    for assignment in assignments or ():
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not name or not equals:
            raise ValueError(f"{flag} takes name=value, not {assignment!r}")
        changes[name] = value
    return changes
