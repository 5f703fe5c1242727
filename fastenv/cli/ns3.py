"""`fastenv ns3 build`, `install` and `run`"""

from pathlib import Path
from typing import Annotated

import typer

from fastenv.cli import options, terminal

app = typer.Typer(help="Build ns-3 scenarios, and run agents on them.")

SCENARIO_HELP = "A C++ file, a folder of them, or a-plus-b, congestion or handshake."
Where = Annotated[
    str | None, typer.Option("--ns3", metavar="WHERE", help="wheel, system or a prefix. By default the first found.")
]


@app.command()
def build(
    sources: Annotated[list[str], typer.Argument(metavar="SOURCE...", help=SCENARIO_HELP)],
    ns3: Where = None,
    flags: Annotated[list[str] | None, typer.Option("--flag", help="For the compiler and linker; repeatable.")] = None,
    debug: Annotated[bool, typer.Option("--debug", help="Compile for gdb.")] = False,
) -> None:
    """Compile a scenario, and print the path of its program."""
    from fastenv.ns3 import building

    print(building.build(sources, ns3=ns3, flags=flags or (), debug=debug))


@app.command()
def install(tree: Annotated[Path, typer.Argument(metavar="TREE", help="The folder with the `ns3` script.")]) -> None:
    """Put the module in a source tree's contrib/ai."""
    from fastenv.ns3 import install

    terminal.say(f"Installed in {install(tree)}. Now run ./ns3 configure in {tree}.")


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help=f"{SCENARIO_HELP} Or a built program.")],
    agent: Annotated[Path, typer.Argument(metavar="AGENT.py", exists=True, dir_okay=False, help="The agent's script.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[-- ARGUMENT...]", help="For the agent.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="A setting of the scenario; repeatable.")
    ] = None,
    ns3: Where = None,
) -> None:
    """Run an agent, in which gym.make("ns3ai_gym_env/Ns3-v0") gives this scenario."""
    from fastenv.ns3 import building, ns3ai

    ns3ai.run_agent(building.program_of(scenario, ns3), options.split_changes(changes), agent, arguments or ())
