"""Copying a large observation out while the simulation, on another core, is still writing it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from fastenv.ns3 import fields
from fastenv.ns3.bridge import Bridge

_LEAST_BYTES = 2**18  # for each field, since its view is made anew at each step


def is_worthwhile(bridge: Bridge) -> bool:
    return bridge.observation_size >= _LEAST_BYTES * max(1, fields.count_leaves(bridge.observation_tree))


class Overlap:
    """Stands in for an Env's exchange and for its reader of observations."""

    def __init__(self, bridge: Bridge, copy_afterwards: Callable[[], Any]) -> None:
        self._bridge, self._copy_afterwards = bridge, copy_afterwards

    def exchange(self, agent: Any) -> int:
        bridge = self._bridge
        agent.copy, bridge.copy = bridge.ffi.NULL, np.empty(bridge.observation_size, np.uint8)
        return bridge.lib.fe_step_copying(agent, bridge.ffi.from_buffer(bridge.copy))

    def observe(self) -> Any:
        bridge = self._bridge
        if not bridge.lib.fe_finish_copy(bridge.agent):
            return self._copy_afterwards()
        return fields.mapped(self._in_copy, bridge.observation_tree)

    def _in_copy(self, leaf: fields.Leaf) -> Any:
        view: Any = np.ndarray(leaf.space.shape or (), leaf.space.dtype, self._bridge.copy, leaf.offset)
        return view.item() if type(leaf.space) is spaces.Discrete else view
