"""Accumulating eligibility traces: e(S, A) += 1; Q += α δ e; e ← γ λ e.

A small table keeps a trace for every cell and sweeps them in vectors. A large one lists the cells that
the episode has visited. Both give the same numbers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastenv.backend import Constant
from fastenv.backend.simd import WIDTH, aligned_zeros, span, where

# Far too small to move a float32 value. Left to decay, a trace turns subnormal, and a hundred times slower.
NEGLIGIBLE = np.float32(1e-18)
_MOST_DENSE_CELLS = 512
_ONE = np.float32(1)


class Traces(NamedTuple):
    """One row for each lane."""

    vectors: int  # in a dense row
    strength: NDArray[np.float32]
    cell: NDArray[np.uint32]  # of each listed trace
    listed: NDArray[np.int64]
    visit: Callable[..., None]  # (traces, lane, cell)
    apply: Callable[..., None]  # (traces, lane, table, change, decay)
    clear: Callable[..., None]  # (traces, lane)
    spread: Callable[..., None]  # (traces, lane, a zeroed table to write them to)


def table_stride(cells: int) -> int:
    """Tables with dense traces are padded to whole vectors."""
    return -(-cells // WIDTH) * WIDTH if cells <= _MOST_DENSE_CELLS else cells


def bytes_per_lane(cells: int, limit: int) -> int:
    return 4 * table_stride(cells) if cells <= _MOST_DENSE_CELLS else 8 * min(cells, limit)


def make_traces(lanes: int, cells: int, limit: int) -> Traces:
    dense = cells <= _MOST_DENSE_CELLS
    room = table_stride(cells) if dense else min(cells, limit)
    strength, cell = aligned_zeros((lanes, room), np.float32), np.zeros((lanes, 0 if dense else room), np.uint32)
    functions = (
        (_visit_dense, _apply_dense, _clear_dense, _spread_dense)
        if dense
        else (_visit_listed, _apply_listed, _clear_listed, _spread_listed)
    )
    return Traces(Constant(room // WIDTH * dense), strength, cell, np.zeros(lanes, np.int64), *functions)


def _visit_dense(traces: Traces, lane: int, cell: int) -> None:
    traces.strength[lane, cell] += _ONE


def _apply_dense(traces: Traces, lane: int, table: NDArray[np.float32], change: Any, decay: Any) -> None:
    row = traces.strength[lane]
    for vector in range(traces.vectors):
        at = span(vector, WIDTH)
        strength = row[at]
        table[at] = table[at] + strength * change
        row[at] = where(strength > NEGLIGIBLE, strength * decay, 0)


def _clear_dense(traces: Traces, lane: int) -> None:
    for vector in range(traces.vectors):
        traces.strength[lane][span(vector, WIDTH)] = 0


def _spread_dense(traces: Traces, lane: int, table: NDArray[np.float32]) -> None:
    for cell in range(len(table)):
        table[cell] = traces.strength[lane, cell]


def _visit_listed(traces: Traces, lane: int, cell: int) -> None:
    count = traces.listed[lane]
    for entry in range(count):
        if traces.cell[lane, entry] == cell:
            traces.strength[lane, entry] += _ONE
            return
    traces.cell[lane, count], traces.strength[lane, count], traces.listed[lane] = cell, _ONE, count + 1


def _apply_listed(traces: Traces, lane: int, table: NDArray[np.float32], change: Any, decay: Any) -> None:
    cells, strengths, kept = traces.cell[lane], traces.strength[lane], 0
    for entry in range(traces.listed[lane]):
        cell, strength = cells[entry], strengths[entry]
        table[cell] += strength * change
        if strength > NEGLIGIBLE and decay > 0:
            cells[kept], strengths[kept] = cell, strength * decay
            kept += 1
    traces.listed[lane] = kept


def _clear_listed(traces: Traces, lane: int) -> None:
    traces.listed[lane] = 0


def _spread_listed(traces: Traces, lane: int, table: NDArray[np.float32]) -> None:
    for entry in range(traces.listed[lane]):
        table[traces.cell[lane, entry]] = traces.strength[lane, entry]
