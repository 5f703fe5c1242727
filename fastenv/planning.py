"""Shortest plans for Golog domains."""

import dataclasses
from typing import Any

from fastenv import batch
from fastenv.golog.model import GologModel
from fastenv.progress import progress_bar
from fastenv.tables.reachable import Search

MOST_STATES = 2**25


@dataclasses.dataclass(frozen=True)
class Plan:
    actions: tuple[int, ...]
    names: tuple[str, ...]
    states_found: int  # by the search, on its way


def plan(
    model: GologModel, start: Any = None, *, most_states: int = MOST_STATES, progress: bool | None = None
) -> Plan | None:
    """A shortest plan to the goal, by breadth-first search; None if there is none.

    `start` is a (width,) state, by default the first. Of equally short plans, the first in action order wins.
    """
    if not isinstance(model, GologModel):
        raise TypeError(f"plan takes a model from fastenv.golog, not {model!r}")
    if not model.has_goal:
        raise ValueError(f"{model.name} has no goal() to plan for")
    if model.outcomes is None:
        raise ValueError(f"{model.name} runs as plain Python, so its callbacks may not give the same result twice")
    if model.outcomes.per_step > 1:
        raise ValueError(f"{model.name} has random effects, so no fixed plan is sure to work: use tabular.solve")
    if start is not None:
        batch.terminal(model, [start])  # refuses what is no state
    search = Search(model, most_states, start)
    with progress_bar(f"{model.name}: searching", most_states, progress) as report:
        for found in search.batches("none of them is at the goal, and the search may keep no more"):
            reached = model.at_goal(search.states[found])
            if reached.any():
                last = found.start + int(reached.argmax())
                actions = search.path_to(last)
                return Plan(tuple(actions), tuple(model.action_names[action] for action in actions), last + 1)
            report(len(reached))
    return None
