"""Observations that needed no answer."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastenv.ns3 import fields

_MARK = np.dtype([("text_end", np.uint64), ("reward", np.float64)])


@dataclasses.dataclass(frozen=True)
class Stream:
    """n observations of one simulation, in order and batched, with (n,) rewards and the n texts of GetExtraInfo()."""

    env_id: int
    observations: Any
    rewards: NDArray[np.float32]
    texts: list[str]

    def __len__(self) -> int:
        return len(self.rewards)


def parse(env_id: int, tree: Any, observation_size: int, memory: Any, text: bytes) -> Stream:
    records = np.frombuffer(memory, np.uint8).reshape(-1, observation_size + _MARK.itemsize)
    marks = records[:, observation_size:].view(_MARK)[:, 0]
    spans = itertools.pairwise([0, *marks["text_end"].tolist()])
    texts = [text[start:end].decode(errors="replace") for start, end in spans] if text else [""] * len(marks)
    observations = fields.mapped(lambda leaf: leaf.in_records(records).copy(), tree)
    return Stream(env_id, observations, marks["reward"].astype(np.float32), texts)
