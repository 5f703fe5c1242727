"""The step log: a line for each step of one agent."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fastenv.model import Model
from fastenv.runs.cells import Cells, blocks, formatted, joined, shortest
from fastenv.runs.writing import replacing
from fastenv.tabular import StepLog


def write_log(path: Path, model: Model, log: StepLog, first_episode: int) -> None:
    states, actions = _words(model.row_names), " action=" + _words(model.action_names) + " next_state="
    with replacing(path) as file:
        for part in blocks(len(log.row), 5):
            episodes = log.episode[part] + first_episode  # in order, and none is left out
            starts = np.array([f"episode={each} state=" for each in range(episodes[0], episodes[-1] + 1)], object)
            rewards = formatted(log.reward[part], lambda reward: f" reward={shortest(reward)}\n")
            moves = states[log.row[part]], actions[log.action[part]], states[log.next_row[part]]
            file.write(joined([starts[episodes - episodes[0]], *moves, rewards]))


def _words(names: Sequence[str]) -> Cells:
    return np.array(list(map(_word, names)), object)


def _word(name: str) -> str:
    plain = name and name.isprintable() and " " not in name and '"' not in name
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())
