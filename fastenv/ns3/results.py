"""What the simulations have sent, in the form that a VectorEnv returns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.ns3 import fields
from fastenv.ns3.bridge import Bridge

Batch = tuple[Any, NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_], dict[str, Any]]


class Results:
    """`observations` views the shared batch anew for users, so that reshaping it cannot mislead the C side."""

    def __init__(self, bridge: Bridge) -> None:
        self.bridge, self._take = bridge, bridge.values.take
        count = bridge.options.count
        self.lanes, everyone = np.arange(count), np.ones(count, np.bool_)
        outcomes = bridge.rewards, bridge.terminated, bridge.truncated
        info = {"info": np.full(count, "", object), "_info": everyone}
        self._copied = bridge.observations, *outcomes, info
        self.observations = fields.mapped(np.ndarray.view, bridge.observations)
        self._shared = fields.mapped(fields.uncopied, self.observations), *outcomes, info
        self._named = bridge.observations, *outcomes, info | {"env_id": self.lanes, "_env_id": everyone}

    def of_all(self, copy: bool, eventful: bool) -> Batch:
        batch = self._take(self._copied if copy else self._shared)
        if eventful:
            self._complete(batch[4], self.lanes.tolist())
        return batch

    def of_received(self, count: int) -> Batch:
        bridge = self.bridge
        batch = self._take(self._named, bridge.ids[:count])
        if bridge.agent.eventful or bridge.finals:
            self._complete(batch[4], bridge.ids[:count].tolist())
        return batch

    def _complete(self, info: dict[str, Any], lanes: list[int]) -> None:
        bridge, count = self.bridge, len(lanes)
        if bridge.agent.streamed:
            info |= _columns({place: bridge.info(lane) for place, lane in enumerate(lanes)}, count)
        else:
            info["info"][:] = list(map(bridge.text, lanes))
        if bridge.finals and (places := [place for place, lane in enumerate(lanes) if lane in bridge.finals]):
            finals = {place: bridge.finals.pop(lanes[place]) for place in places}
            info |= _columns({place: {"final_obs": final[0]} for place, final in finals.items()}, count)
            info["final_info"] = _columns({place: final[1] for place, final in finals.items()}, count)
            info["_final_info"] = info["_final_obs"].copy()


def _columns(infos: dict[int, dict[str, Any]], count: int) -> dict[str, Any]:
    """Gymnasium's form: an array of objects for each key, beside its mask."""
    columns: dict[str, Any] = {}
    for place, info in infos.items():
        for key, value in info.items():
            if key not in columns:
                columns[key], columns[f"_{key}"] = np.empty(count, object), np.zeros(count, np.bool_)
            columns[key][place], columns[f"_{key}"][place] = value, True
    return columns
