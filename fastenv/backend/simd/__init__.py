"""Explicit SIMD for kernels over tables, written as NumPy code on short arrays.

`at = span(group, width)` indexes one vector's worth of an array. As plain Python, `array[at]` is a small
NumPy array. Compiled, it is one vector register, with the same operators and the same results. A scalar
operand takes the type of the lanes, and nothing widens. With a width of 1 the same source is scalar code.
"""

from fastenv.backend.simd.isa import WIDTH
from fastenv.backend.simd.lanes import Lanes, convert, each_lane, maximum, span, where
from fastenv.backend.simd.lookup import Table, lookup, register_table
from fastenv.backend.simd.memory import aligned_zeros, append_lanes, record, records, store_bits, store_within
from fastenv.backend.simd.rows import ROW_SLACK, load_rows

__all__ = [
    "ROW_SLACK",
    "WIDTH",
    "Lanes",
    "Table",
    "aligned_zeros",
    "append_lanes",
    "convert",
    "each_lane",
    "load_rows",
    "lookup",
    "maximum",
    "record",
    "records",
    "register_table",
    "span",
    "store_bits",
    "store_within",
    "where",
]
