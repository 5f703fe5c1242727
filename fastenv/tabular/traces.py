"""Accumulating eligibility traces: e(S, A) += 1; Q += α δ e; e ← γ λ e.

A small table keeps a trace for every cell, and sweeps them a vector at a time. A large or shared one
lists the cells that the episode has visited. Both give the same numbers.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend import Constant
from fastenv.backend.simd import WIDTH, Lanes, aligned_zeros, where

# Far too small to move a float32 value. Left to decay, a trace turns subnormal, and a hundred times slower.
NEGLIGIBLE = np.float32(1e-18)
MOST_DENSE_CELLS = 256
_ONE = np.float32(1)


class Traces(NamedTuple):
    """`room` traces for each lane, end to end."""

    vectors: int  # for each lane, if they are dense; else 0
    room: int
    strength: NDArray[np.float32]
    cell: NDArray[np.uint32]  # of each trace: the same for all lanes if they are dense
    listed: NDArray[np.int64]  # (lanes,)


def make_traces(lanes: int, room: int, dense: bool) -> Traces:
    strength = aligned_zeros(lanes * room, np.float32)
    cell = np.arange(room, dtype=np.uint32) if dense else np.zeros(lanes * room, np.uint32)
    return Traces(Constant(room // WIDTH if dense else 0), room, strength, cell, np.zeros(lanes, np.int64))


def sweep(values: Lanes, strength: Lanes, visited: Lanes, change: Any, decay: Any) -> tuple[Lanes, Lanes]:
    """The new values and traces of one vector of cells."""
    strength = where(visited, strength + _ONE, strength)
    return values + strength * change, where(strength > NEGLIGIBLE, strength * decay, 0)


def follow_list(traces: Traces, lane: int, table: NDArray[np.float32], visited: int, change: Any, decay: Any) -> None:
    cells, strengths, count = (
        traces.cell[lane * traces.room :],
        traces.strength[lane * traces.room :],
        traces.listed[lane],
    )
    found = False
    for entry in range(count):
        found |= cells[entry] == visited
    if not found:
        cells[count], strengths[count], count = visited, 0, count + 1
    kept = 0
    for entry in range(count):
        cell = cells[entry]
        strength = strengths[entry] + np.float32(cell == visited)
        table[cell] += strength * change
        cells[kept], strengths[kept] = cell, strength * decay
        kept += int((strength > NEGLIGIBLE) & (decay > 0))
    traces.listed[lane] = kept


def move_out(traces: Traces, lane: int, table: NDArray[np.float32]) -> None:
    """Write a lane's traces to a table of their own, and clear them."""
    first = lane * traces.room
    for cell in range(len(table)):
        table[cell] = traces.strength[first + cell] if traces.vectors else np.float32(0)
    for entry in range(first, first + traces.listed[lane]):
        table[traces.cell[entry]] = traces.strength[entry]
    for entry in range(first, first + traces.vectors * WIDTH):
        traces.strength[entry] = 0
    traces.listed[lane] = 0
