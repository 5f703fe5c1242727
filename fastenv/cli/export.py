"""`fastenv export`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from fastenv.cli import options, terminal

_TABLE = "Also write this learned table as a header: a Q file, an .npz, a run's id, or latest."


def export(
    model: Annotated[str, typer.Argument(help=options.MODEL_HELP)],
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the files.")] = Path("export"),
    name: Annotated[str | None, typer.Option(help="Begins every file and C name; by default, from MODEL.")] = None,
    changes: options.Changes = None,
    table: Annotated[str | None, typer.Option(metavar="RUN", help=_TABLE)] = None,
    agent: Annotated[int | None, typer.Option(help="Whose table to take from an .npz.")] = None,
    output: options.Output = options.DEFAULT_OUTPUT,
) -> None:
    """Write a C header and a shared library that need no Python."""
    from fastenv import catalog, export, tcp
    from fastenv.export.source import identifier
    from fastenv.runs.saved_table import SavedTable

    parameters: Any = options.parse_changes(changes)
    q = None
    if table is not None:
        saved = SavedTable.find(table, output)
        named, tables = saved.load(model, parameters)
        parameters, q = named.parameters, saved.of_agent(tables, agent)[1]
    elif agent is not None:
        raise ValueError("--agent chooses among the tables of a run, so it needs --table")
    made = catalog.maker(model, parameters)[0]()
    if name is None:
        name = identifier(catalog.short_name(model))
    written = export.library(made.model() if isinstance(made, tcp.Machine) else made, to, name=name, q=q)
    terminal.say(*(f"wrote {path}" for path in (written.header, written.library, written.table) if path))
