"""`fastenv solve`"""

from pathlib import Path
from typing import Annotated

import typer

from fastenv.cli import options, terminal


def solve(
    model: Annotated[str, typer.Argument(help=options.MODEL_HELP)],
    gamma: options.Gamma = None,
    horizon: Annotated[int | None, typer.Option(help="Steps that remain; by default there is no limit.")] = None,
    changes: options.Changes = None,
    rows: Annotated[int, typer.Option(min=0, help="The most states to print.")] = 100,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the optimal values as a Q file.")] = None,
    diagram: options.Diagram = None,
) -> None:
    """Print the exact optimal values and policy."""
    from fastenv import catalog, plots, runs, tabular
    from fastenv.runs.writing import require_writable

    if save:
        require_writable(save)
    if diagram:
        plots.require_savable(diagram)
    named = catalog.load(model, options.parse_changes(changes))
    solution = tabular.solve(named.model, gamma, horizon=horizon)
    policy = runs.Policy.optimal(named, solution)
    problem = f"{named.name}, gamma {solution.gamma:g}" + ("" if horizon is None else f", horizon {horizon:,}")
    if diagram:
        plots.save(plots.policy_diagram(policy, f"{problem}: an optimal policy"), diagram)
    if save:
        runs.write_q(save, named.model, solution.q)
    names = named.model.row_names
    terminal.say(f"{problem}: the optimal value of a reset is {terminal.number(solution.start_value, 4)}", "")
    cells = (
        [name, "".join(policy.actions(row)) or "-", terminal.number(solution.values[row], 4)]
        for row, name in enumerate(names[:rows])
    )
    terminal.table(["state", "best action"], ["value"], cells)
    if len(names) > rows:
        terminal.say(f"... and {terminal.counted(len(names) - rows, 'more state')}: raise --rows, or --save them all")
