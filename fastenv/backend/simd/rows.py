"""Loading a row of a table for each lane. Plain loads and a transposition beat one gather for each column."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from fastenv.backend.simd import isa
from fastenv.backend.simd.lanes import Lanes, shuffle
from fastenv.backend.simd.memory import element_pointer, load_vector, store_vector
from fastenv.backend.snapshot import primitive

ROW_SLACK = 32  # bytes that may be read past the end of the last row
_SIZE = ir.IntType(64)


def _join(builder: Any, vectors: list[Any]) -> Any:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(builder, first, second, range(2 * first.type.count)) for first, second in pairs]
    return vectors[0]


def _transposed(builder: Any, rows: list[Any], columns: int) -> list[Any]:
    """The first `columns` (at most 8) elements at each lane's pointer, as one vector for each column."""
    width = len(rows)
    if width == 1:
        return [load_vector(builder, builder.gep(rows[0], [_SIZE(column)]), 1) for column in range(columns)]
    loaded = min(width, 1 << (columns - 1).bit_length())
    each = width // loaded
    # A block is a vector with the (lane, column) of each element. Merging two doubles its lanes.
    groups = [
        [
            (
                _join(builder, [load_vector(builder, row, loaded) for row in rows[first : first + each]]),
                [(lane, column) for lane in range(first, first + each) for column in range(loaded)],
            )
        ]
        for first in range(0, width, each)
    ]
    while len(groups) > 1:
        groups = [_merge(builder, *pair, columns) for pair in zip(groups[::2], groups[1::2], strict=True)]
    return [vector for vector, _ in groups[0]]


def _merge(builder: Any, lower: list[Any], upper: list[Any], columns: int) -> list[Any]:
    merged = []
    for (first, first_cells), (second, second_cells) in zip(lower, upper, strict=True):
        cells = first_cells + second_cells
        ordered = sorted(cells, key=lambda cell: cell[::-1])
        for half in (ordered[: len(first_cells)], ordered[len(first_cells) :]):
            if half[0][1] < columns:
                merged.append((shuffle(builder, first, second, [cells.index(cell) for cell in half]), half))
    return merged


def _load_rows(_typing: Any, table: Any, starts: Any, at: Any, out: Any) -> Any:
    columns, lanes = out.shape
    width = min(at.width, isa.WIDTH)
    piece = min(8, max(width, 4))

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> None:
        def copy(first_lane: Any, first_column: Any, count: int) -> None:
            rows = []
            for lane in range(width):
                start = element_pointer(context, builder, starts, values[1], builder.add(first_lane, _SIZE(lane)))
                cell = builder.add(builder.zext(builder.load(start), _SIZE), first_column)
                rows.append(element_pointer(context, builder, table, values[0], cell, count))
            for offset, vector in enumerate(_transposed(builder, rows, count)):
                column = builder.mul(builder.add(first_column, _SIZE(offset)), _SIZE(lanes))
                target = element_pointer(context, builder, out, values[3], builder.add(column, first_lane), width)
                store_vector(builder, target, vector)

        for part in range(0, at.width, width):
            first_lane = builder.add(values[2], _SIZE(part))
            with cgutils.for_range(builder, _SIZE(columns // piece)) as loop:
                copy(first_lane, builder.mul(loop.index, _SIZE(piece)), piece)
            if columns % piece:
                copy(first_lane, _SIZE(columns - columns % piece), columns % piece)

    return types.none(table, starts, at, out), emit


@primitive(_load_rows)
def load_rows(table: NDArray[np.float32], starts: NDArray[np.uint32], at: Lanes, out: NDArray[np.float32]) -> None:
    """`out[column, lane] = table[starts[lane] + column]` for the lanes of a span. `out` is a field of a record."""
    out[:, at] = table[starts[at] + np.arange(len(out))[:, None]]
