"""`fastenv golog check`, `plan` and `run`"""

import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fastenv.cli import options, terminal

if TYPE_CHECKING:
    from fastenv.golog import GologModel

NO_PLAN = FAILED = 1

app = typer.Typer(help="Check Golog domains, plan in them, and run their programs.")

Domain = Annotated[
    str, typer.Argument(metavar="DOMAIN", help="A .gpp file, blocksworld, pacman, elevator or module:name.")
]
Program = Annotated[str | None, typer.Option(metavar="NAME", help="The procedure that limits the legal actions.")]
Depth = Annotated[int | None, typer.Option(help="How deep the program's calls may nest.")]
Functions = Annotated[
    str | None, typer.Option(metavar="MODULE", help="A Python module whose functions the file calls.")
]


@app.command()
def check(
    domain: Domain,
    changes: options.Changes = None,
    program: Program = None,
    depth: Depth = None,
    functions: Functions = None,
    code: Annotated[bool, typer.Option("--code", help="Print the generated Python code.")] = False,
) -> None:
    """Report a domain's errors, or its sizes."""
    model = _load(domain, changes, program, depth, functions)
    if code:
        terminal.say(*model.source.splitlines(), "")
    terminal.say(f"{domain}: no errors", *(f"  {name}: {size}" for name, size in _sizes(model).items()))


@app.command()
def plan(
    domain: Domain,
    changes: options.Changes = None,
    program: Program = None,
    depth: Depth = None,
    functions: Functions = None,
    most_states: Annotated[int | None, typer.Option(help="The most states that the search may keep.")] = None,
) -> None:
    """Print a shortest plan to the goal. Exits with 1 if there is none."""
    from fastenv import planning

    limit = planning.MOST_STATES if most_states is None else most_states
    found = planning.plan(_load(domain, changes, program, depth, functions), most_states=limit)
    if found is None:
        terminal.say("There is no plan: no reachable state satisfies goal().")
        raise typer.Exit(NO_PLAN)
    steps, states = terminal.counted(len(found.actions), "step"), terminal.counted(found.states_found, "state")
    terminal.say(*(f"{number:>4}. {name}" for number, name in enumerate(found.names, 1)))
    terminal.say(f"A shortest plan has {steps}. The search found {states}.")


@app.command()
def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .gpp file.")],
    program: Annotated[str, typer.Option(metavar="NAME", help="The procedure to execute.")] = "main",
    depth: Depth = None,
    functions: Functions = None,
    seed: Annotated[int | None, typer.Option(help="For random effects and mcts. By default a fresh one.")] = None,
    max_steps: Annotated[int | None, typer.Option(help="Stop the program after so many steps: 1,000 if unset.")] = None,
    gamma: Annotated[float | None, typer.Option(help="The discount in mcts: 0.95 if unset.")] = None,
) -> None:
    """Execute a program and print its actions. Exits with 1 unless it ends, and postcond() then holds."""
    from fastenv import catalog, execution

    if catalog.own_name(str(file)) and not file.is_file():
        raise ValueError(f"run executes a procedure of a .gpp file: for a bundled domain, use golog plan {file}")
    numbers = itertools.count(1)
    result = execution.run(
        file,
        program=program,
        depth=depth,
        functions=catalog.functions_of(functions) if functions else None,
        seed=seed,
        max_steps=execution.MAX_STEPS if max_steps is None else max_steps,
        gamma=execution.GAMMA if gamma is None else gamma,
        on_action=lambda name: terminal.say(f"{next(numbers):>4}. {name}"),
    )
    steps = terminal.counted(len(result.actions), "step")
    verdict = {None: "", True: ", and postcond() holds", False: ", but postcond() does not hold"}[result.postcond]
    endings = {
        "ended": f"{program} ended after {steps}{verdict}.",
        "blocked": f"{program} is blocked after {steps}: it has not ended, and has no legal way to go on.",
        "stopped": f"{program} was stopped after {steps}. If it is not endless, raise --max-steps.",
    }
    terminal.say(endings[result.status])
    if seed is None and result.used_seed:
        terminal.say(f"To repeat this run, pass --seed {result.seed}.")
    if not result.succeeded:
        raise typer.Exit(FAILED)


def _load(
    domain: str, changes: list[str] | None, program: str | None, depth: int | None, functions: str | None
) -> "GologModel":
    from fastenv import catalog, golog

    if catalog.is_file(domain) or Path(domain).is_file():
        if changes:
            raise ValueError("--set is for a bundled domain or module:name: a file takes --program and --depth")
        offered = catalog.functions_of(functions) if functions else None
        return golog.load(domain, program=program, depth=depth, functions=offered)
    make, _ = catalog.maker(domain, options.parse_changes(changes))
    if (program, depth, functions) != (None, None, None):
        raise ValueError(f"--program, --depth and --functions are for a .gpp file: change {domain} with --set")
    if not isinstance(model := make(), golog.GologModel):
        raise TypeError(f"{domain} is no Golog domain: give a .gpp file, blocksworld, pacman or elevator")
    return model


def _sizes(model: "GologModel") -> dict[str, str]:
    layout = model.layout
    static = len(layout.fluents) - len(layout.changing)
    sizes = {
        "ground actions": f"{model.num_actions:,}",
        "ground fluents": f"{len(layout.fluents):,}, of which {static:,} never change",
        "state": terminal.counted(4 * model.state_width, "byte"),
        "observation": terminal.counted(model.observation_size, "element"),
        "outcomes of an action": f"at most {model.outcomes.per_step if model.outcomes else 1:,}",
        "generated code": terminal.counted(len(model.source.splitlines()), "line"),
    }
    if model.program is not None:
        depth = "" if model.program_depth is None else f", with calls nested up to {model.program_depth} deep"
        sizes[f"program {model.program}"] = terminal.counted(layout.program_positions, "position") + depth
    return sizes
