"""A Blocksworld task as a model."""

import dataclasses
import random
from collections.abc import Sequence

from fastenv import checks
from fastenv.golog.domains.blocks.rendering import Renderer
from fastenv.golog.domains.blocks.towers import (
    TABLE,
    Supports,
    Towers,
    block_names,
    random_supports,
    read_towers,
    supports_of,
)
from fastenv.golog.domains.instance import instance_text
from fastenv.golog.gpp.load import loads
from fastenv.golog.model import GologModel

MOST_BLOCKS = 500
_EPISODES = {2: 100, 3: 200, 4: 500, 5: 2000, 6: 10_000}  # by the number of blocks


def blocksworld(
    blocks: int = 4, *, start: Towers | None = None, goal: Towers | None = None, task: int | None = None
) -> GologModel:
    """Blocks named a, b, ..., to be rearranged.

    `start` and `goal` are towers, each from the bottom up: "a b, c d". A block that is left out starts on the table,
    or may end anywhere. Whichever is not given is drawn from the seed `task`. With no `task`, the blocks start as one
    tower, whose bottom block must go to its top.
    """
    names = block_names(checks.whole_number("blocks", blocks, 2, MOST_BLOCKS))
    first, wanted = _task(names, start, goal, task)
    model = loads(
        instance_text(__package__, "blocksworld.gpp", {"block": names}),
        name="blocksworld",
        functions={"start": first.get, "wanted": wanted.get},
    )
    renderer = Renderer(model.layout, names, wanted)
    learning = {"epsilon": 0.4, "alpha": 0.5, "episodes": _EPISODES[blocks]} if blocks in _EPISODES else {}
    return dataclasses.replace(
        model, render_text=renderer.text, render_rgb=renderer.rgb, hyperparameters={"gamma": 0.95, **learning}
    )


def _task(
    names: Sequence[str], start: Towers | None, goal: Towers | None, task: int | None
) -> tuple[Supports, Supports]:
    first, wanted = supports_of([names]), supports_of([[*names[1:], names[0]]])
    if start is not None:
        first = {**dict.fromkeys(names, TABLE), **read_towers("start", start, names)}
    if goal is not None:
        wanted = read_towers("goal", goal, names)
        if not wanted:
            raise ValueError('goal has no block: give towers, such as "a b, c d"')
    if task is not None:
        if start is not None and goal is not None:
            raise ValueError("task has nothing to draw when both start and goal are given: leave one of them out")
        chance = random.Random(checks.whole_number("task", task))
        while True:
            first = random_supports(names, chance) if start is None else first
            wanted = random_supports(names, chance) if goal is None else wanted
            if not wanted.items() <= first.items():
                break
    if wanted.items() <= first.items():
        raise ValueError("the goal holds at the start, so there is nothing to do: give another start or goal")
    return first, wanted
