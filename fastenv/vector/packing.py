"""The tables that `packed` steps through, for the models that have them."""

import weakref
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fastenv import batch
from fastenv.backend.simd import Table, register_table
from fastenv.model import Model, ModelFault, random
from fastenv.tables import Sampler
from fastenv.tables.tabulation import with_illegal_actions

_MOST_ACTIONS = 32  # a mask is one word
_MOST_CELLS = 2**15  # larger tables fall out of the processor's cache, and the rules are as fast
_MOST_CELLS_FOR_FEW, _FEW = 2**10, 64  # past the registers, a whole vector costs more than a few steps by the rules


class World(NamedTuple):
    sampler: Sampler
    reset_source: int
    observation: Table  # by slot
    mask: Table  # by slot


class Packing(NamedTuple):
    world: World
    states: NDArray[Any]  # by slot


_packings: "weakref.WeakKeyDictionary[Model, Packing | None]" = weakref.WeakKeyDictionary()


def packing_of(model: Model, count: int) -> Packing | None:
    """None if `count` environments had better run the model's rules."""
    if model.finite is None or not model.compiled or not isinstance(model.observation_space, spaces.Discrete):
        return None
    most_cells = _MOST_CELLS_FOR_FEW if count < _FEW else _MOST_CELLS
    if model.finite.num_rows * model.num_actions > most_cells or model.num_actions > _MOST_ACTIONS:
        return None
    if model not in _packings:
        _packings[model] = _pack(model)
    return _packings[model]


def _pack(model: Model) -> Packing | None:
    try:
        table, actions = with_illegal_actions(model), model.num_actions
    except ModelFault:  # it is reported if an episode ever gets there
        return None
    first, _, successor, _ = table.transitions
    refuses_an_action = (np.diff(first)[:-1].reshape(-1, actions)[table.live] == 0).any()
    starts_terminal = (successor[first[-2] :] & 1).any()
    seen, states = np.zeros((2, len(table.known)), np.int64), table.states[table.known]
    seen[:, table.known] = (batch.observe(model, states), batch.legal(model, states) @ (1 << np.arange(actions)))
    if refuses_an_action or starts_terminal or seen.min() < 0 or seen.max() > random.WORD:
        return None
    observation, mask = (register_table(values) or Table(None, values) for values in seen.astype(np.uint32))
    return Packing(World(table.sampler, table.reset_source, observation, mask), table.states)
