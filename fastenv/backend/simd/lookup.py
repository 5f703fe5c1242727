"""Tables that are small enough to look up with permutes, which are several times faster than gathers."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from fastenv.backend.arguments import Sized, SizedType
from fastenv.backend.simd import isa
from fastenv.backend.simd.lanes import I32, Lanes, LanesType, call_llvm, constant, shuffle
from fastenv.backend.simd.memory import aligned_zeros, element_pointer, load_vector
from fastenv.backend.snapshot import primitive

_VECTOR_BYTES = 4 * isa.WIDTH
# Past this, choosing among the pieces costs more than loading each lane's entry.
_MOST_BYTES = 1024 if isa.AVX512 else 256


class Table(NamedTuple):
    """Entry i is `palette[codes[i]]`. With no palette it is the code; with no codes, `palette[i]`."""

    codes: Sized | None  # uint8
    palette: NDArray[Any] | None  # uint32 or float32; unless it is `Sized`, each lane loads its own entry


def register_table(entries: NDArray[Any]) -> Table | None:
    """The smallest form of uint32 or float32 entries, or None if they do not fit in registers."""
    if len(entries) > _MOST_BYTES:
        return None
    distinct, codes = np.unique(entries.view(np.uint32), return_inverse=True)
    one_permute = 2 * _VECTOR_BYTES if isa.AVX512 else _VECTOR_BYTES
    if entries.nbytes <= one_permute:
        return Table(None, _sized(entries))
    if entries.dtype == np.uint32 and distinct[-1] < 256:
        return Table(_sized(entries.astype(np.uint8)), None)
    if len(distinct) <= min(256, len(entries) // 2, _MOST_BYTES // 4):
        return Table(_sized(codes.astype(np.uint8)), _sized(distinct.view(entries.dtype)))
    return Table(None, _sized(entries)) if entries.nbytes <= _MOST_BYTES else None


def _sized(entries: NDArray[Any]) -> Sized:
    """Padded to whole vectors, so that tables of about the same size share a compiled kernel."""
    padded = aligned_zeros(-(-entries.nbytes // _VECTOR_BYTES) * _VECTOR_BYTES // entries.itemsize, entries.dtype)
    padded[: len(entries)] = entries
    return padded.view(Sized)


def _choose_piece(builder: Any, pieces: list[Any], index: Any, entries_each: int) -> Any:
    """A tree of blends on the high bits of the index."""
    while len(pieces) > 1:
        high = builder.and_(index, constant(I32, [entries_each] * index.type.count))
        upper = builder.icmp_unsigned("!=", high, ir.Constant(index.type, None))
        pairs = [pieces[first : first + 2] for first in range(0, len(pieces), 2)]
        pieces = [builder.select(upper, pair[-1], pair[0]) for pair in pairs]
        entries_each *= 2
    return pieces[0]


def _permute(builder: Any, start: Any, vectors: int, index: Any, bits: int) -> Any:
    """Look up entries of 8 or 32 bits. A byte arrives in the low bits of its lane, under garbage."""
    element, count = ir.IntType(bits), 8 * _VECTOR_BYTES // bits
    start = builder.bitcast(start, element.as_pointer())
    table = [load_vector(builder, builder.gep(start, [I32(n * count)]), count) for n in range(vectors)]
    for piece in table:  # lets LLVM keep the table in registers across the kernel's stores
        piece.set_metadata("invariant.load", builder.module.add_metadata([]))
    order = builder.bitcast(index, table[0].type)
    if not isa.AVX512:
        pieces = [call_llvm(builder, "llvm.x86.avx2.permd", order.type, piece, order) for piece in table]
        return _choose_piece(builder, pieces, index, count)
    single, double = ("permvar.qi", "vpermi2var.qi") if bits == 8 else ("permvar.si", "vpermi2var.d")
    pieces = []
    for first in range(0, vectors, 2):
        name = f"llvm.x86.avx512.{double if first + 1 < vectors else single}.512"
        piece = call_llvm(builder, name, order.type, table[first], order, *table[first + 1 : first + 2])
        pieces.append(builder.bitcast(piece, index.type))
    return _choose_piece(builder, pieces, index, 2 * count)


def _load_each(builder: Any, start: Any, index: Any) -> Any:
    entries = ir.Constant(index.type, ir.Undefined)
    for lane in map(I32, range(index.type.count)):
        position = builder.zext(builder.extract_element(index, lane), ir.IntType(64))
        entry = builder.load(builder.gep(start, [position]))
        word = builder.zext(entry, I32) if entry.type == ir.IntType(8) else builder.bitcast(entry, I32)
        entries = builder.insert_element(entries, word, lane)
    return entries


def _entries(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """`array[index]`, as 32-bit words."""
    width, bits = index.type.count, array_type.dtype.bitwidth
    start = element_pointer(context, builder, array_type, array, I32(0), 0)
    if width > isa.WIDTH:
        halves = [shuffle(builder, index, index, range(first, first + width // 2)) for first in (0, width // 2)]
        lower, upper = (_entries(context, builder, array_type, array, half) for half in halves)
        return shuffle(builder, lower, upper, range(width))
    for lane in map(I32, range(width if context.enable_boundscheck else 0)):  # a permute would wrap round
        position = builder.zext(builder.extract_element(index, lane), ir.IntType(64))
        element_pointer(context, builder, array_type, array, position)
    if not isa.AVX2 or width < isa.WIDTH or not isinstance(array_type, SizedType):
        return _load_each(builder, start, index)
    vectors = array_type.length * bits // 8 // _VECTOR_BYTES
    if bits == 32:
        return _permute(builder, start, vectors, index, 32)
    if isa.BYTE_PERMUTES:
        found = _permute(builder, start, vectors, index, 8)
    else:
        words = _permute(builder, start, vectors, builder.lshr(index, constant(I32, [2] * width)), 32)
        shift = builder.and_(builder.shl(index, constant(I32, [3] * width)), constant(I32, [31] * width))
        found = builder.lshr(words, shift)
    return builder.and_(found, constant(I32, [255] * width))


def _lookup(_typing: Any, table: Any, index: Any) -> Any:
    if index.dtype != types.uint32:
        return None
    result = LanesType(types.uint32 if table[1] == types.none else table[1].dtype, index.width)

    def emit(context: Any, builder: Any, _call: Any, values: Any) -> Any:
        found = values[1]
        for position, part in enumerate(table):
            if part != types.none:
                found = _entries(context, builder, part, builder.extract_value(values[0], position), found)
        return builder.bitcast(found, context.get_value_type(result))

    return result(table, index), emit


@primitive(_lookup)
def lookup(table: Table, index: Lanes) -> Lanes:
    """The entries at uint32 indices."""
    for part in table:
        if part is not None:
            index = np.asarray(part)[index]
    return index.astype(np.uint32) if table.palette is None else index
