"""The three ways to ask for runs: afresh, as a repeat, and from saved tables.

Their `options` are those of `Request.of`. One that is None is left to the saved run, or to the default.
"""

import secrets
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal as in_bytes

from fastenv import catalog, checks
from fastenv.catalog import NamedModel, Value
from fastenv.runs.layout import DEFAULT_FOLDER, RunFiles, algorithm_named
from fastenv.runs.parameters_file import read_parameters
from fastenv.runs.request import Request
from fastenv.runs.saved_table import SavedTable

ORIGINAL_ALGORITHMS = ("q_learning", "sarsa", "sarsa_lambda")
DEFAULT_ENVIRONMENTS = 4096  # agents × envs
MOST_DEFAULT_BYTES = 2**28  # of a run's tables and history, unless the number of agents is given
_SEEDS = 10**9  # few enough digits for a spreadsheet to keep them all


def plan(
    model: str, algorithms: Sequence[str] | None = None, *, changes: Mapping[str, Value] | None = None, **options: Any
) -> list[Request]:
    """A run for each algorithm, all with the same seed."""
    return _requests(catalog.load(model, changes), algorithms, {}, options)


def repeat(
    run: str | Path,
    model: str | None = None,
    algorithms: Sequence[str] | None = None,
    *,
    changes: Mapping[str, Value] | None = None,
    folder: str | Path = DEFAULT_FOLDER,
    **options: Any,
) -> list[Request]:
    """The run of this id or parameters file again, bit for bit unless something is changed."""
    files = RunFiles.named(run, Path(folder))
    saved = read_parameters(files.parameters if files else Path(run))
    recipe = saved.recipe
    if model is not None and recipe.model is not None and not recipe.is_of(model):
        raise ValueError(f"{recipe.source} is a run of {recipe.model!r}, not of {model!r}")
    named = recipe.load_model(model, changes)
    requests = _requests(named, algorithms, {**recipe.options, "q": saved.first_q()}, options)
    if "seed" not in recipe.options:
        lacks = "no seed or machine, like the original tool's files" if recipe.model is None else "no seed"
        instead = f"a new run of {named.name} with its settings, and seed {requests[0].settings.seed}"
        warnings.warn(f"{recipe.source} has {lacks}: this is {instead}", stacklevel=2)
    if saved.stopped_midway:
        cause = "was interrupted with some environments ahead of others"
        warnings.warn(f"the run of {recipe.source} {cause}, so this one will differ from it", stacklevel=2)
    return requests


def resume(
    run: str | Path,
    model: str | None = None,
    algorithms: Sequence[str] | None = None,
    *,
    changes: Mapping[str, Value] | None = None,
    folder: str | Path = DEFAULT_FOLDER,
    **options: Any,
) -> list[Request]:
    """Go on from the tables of an id or .npz, each agent from its own; or start every agent from one Q file."""
    saved = SavedTable.find(run, Path(folder))
    named, q = saved.load(model, changes)
    earlier = dict(saved.recipe.options)
    if earlier:
        finished = saved.archive.finished_episodes if saved.archive else earlier["episodes"]
        earlier["first_episode"] = earlier.get("first_episode", 0) + finished
        earlier["episodes"] = earlier["episodes"] - finished or finished
    if saved.archive and options.get("agents") not in (None, earlier["agents"]):
        raise ValueError(f"{saved.path} has {earlier['agents']:,} agents: for another number, resume from a Q file")
    return _requests(named, algorithms, {**earlier, "q": q}, options)


def _requests(
    named: NamedModel, algorithms: Sequence[str] | None, saved: Mapping[str, Any], given: Mapping[str, Any]
) -> list[Request]:
    options = {**saved, **{name: value for name, value in given.items() if value is not None}}
    earlier = options.pop("algorithm", None)
    options.setdefault("seed", secrets.randbelow(_SEEDS))
    if "agents" not in options:
        options["agents"] = _default_agents(named, options)
    chosen = map(algorithm_named, algorithms or ([earlier] if earlier else ORIGINAL_ALGORITHMS))
    return [Request.of(named, algorithm, **options) for algorithm in dict.fromkeys(chosen)]


def _default_agents(named: NamedModel, options: Mapping[str, Any]) -> int:
    """An agent learns the same whatever their number, so fewer of them only widen the intervals."""
    alone: dict[str, Any] = {**options, "agents": 1, "agent": 0, "q": None}
    one = Request.of(named, ORIGINAL_ALGORITHMS[0], **alone)
    usual = agents = max(1, DEFAULT_ENVIRONMENTS // one.settings.envs)
    reported = checks.whole_number("agent", options.get("agent", 0))
    while agents * one.bytes_per_agent > MOST_DEFAULT_BYTES and agents // 2 > reported:
        agents //= 2
    if agents < usual:
        size = in_bytes(usual * one.bytes_per_agent)
        warnings.warn(f"agents is {agents:,} unless you set it, since {usual:,} would take {size} a run", stacklevel=4)
    return agents
