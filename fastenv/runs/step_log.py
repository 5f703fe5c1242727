"""The step log: a line for each step of one agent."""

import json
from pathlib import Path

import numpy as np

from fastenv.model import Model
from fastenv.runs.writing import replacing
from fastenv.tabular import StepLog

_STEPS_AT_ONCE = 2**16


def write_log(path: Path, model: Model, log: StepLog, first_episode: int) -> None:
    states, actions = ([_word(name) for name in names] for names in (model.row_names, model.action_names))
    with replacing(path) as file:
        for first in range(0, len(log.row), _STEPS_AT_ONCE):
            part = slice(first, first + _STEPS_AT_ONCE)
            rewards, which = np.unique(log.reward[part], return_inverse=True)
            paid = [str(reward).removesuffix(".0") for reward in rewards]
            columns = log.episode[part] + first_episode, log.row[part], log.action[part], log.next_row[part], which
            file.writelines(
                f"episode={episode} state={states[row]} action={actions[action]} "
                f"next_state={states[next_row]} reward={paid[reward]}\n"
                for episode, row, action, next_row, reward in zip(*(each.tolist() for each in columns), strict=True)
            )


def _word(name: str) -> str:
    plain = name and name.isprintable() and not {" ", '"'} & set(name)
    return name if plain else json.dumps(name, ensure_ascii=not name.isprintable())
