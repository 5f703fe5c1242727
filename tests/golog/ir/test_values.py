"""Operations on values that depend on the state give what Python gives, in value and in type."""

import itertools

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from fastenv.golog.ir import expressions as ir
from fastenv.golog.ir import values
from fastenv.golog.ir.trace import Trace

SIZE = 20  # two such axes are past the size of a small table
ROW, COLUMN = ir.variable(0, SIZE), ir.variable(1, SIZE)
KINDS = st.sampled_from([int, float, bool, np.int64, lambda n: n / 4, lambda n: n * 10**6])
tables = st.builds(lambda kind, numbers: list(map(kind, numbers)), KINDS, st.permutations(range(-7, SIZE - 7)))


def evaluate(node, row, column):
    given = {ROW: ir.constant(row), COLUMN: ir.constant(column)}
    return ir.rewriter(lambda each: given.get(each, each))(node).data


def entry(value, row, column):
    table = values.as_choice(value)
    return table.entries[evaluate(table.index, row, column)]


@hypothesis.settings(max_examples=60)
@hypothesis.given(tables, tables, st.sampled_from([*ir.ARITHMETIC, *ir.COMPARISONS, "merge"]))
def test_an_operation_agrees_with_python(rows, columns, op):
    trace, left, right = Trace([], lambda: "here"), values.choice(ROW, rows), values.choice(COLUMN, columns)
    with np.errstate(all="ignore"):
        if op == "merge":
            result = values.merge(ir.compare("<", ROW, COLUMN), left, right)
        else:
            result = (trace.arithmetic if op in ir.ARITHMETIC else trace.compare)(op, left, right)
        fails = ir.any_of(trace.faults.values())
        for row, column in itertools.product(range(0, SIZE, 3), range(SIZE)):
            function = (ir.ARITHMETIC | ir.COMPARISONS).get(op, lambda a, b: a if row < column else b)  # noqa: B023
            try:
                expected = function(rows[row], columns[column])
            except ZeroDivisionError:
                assert evaluate(fails, row, column)
                continue
            assert not evaluate(fails, row, column)
            assert repr(entry(result, row, column)) == repr(expected)
            if isinstance(result, values.Number):
                assert evaluate(result.node, row, column) == expected


def test_a_table_whose_axis_skips_its_first_entries():
    axis = ir.add(ir.variable(0, 2), ir.constant(2))
    table = values.Choice((axis,), ["a", "b", "a", "a"]).on_one_axis()
    assert values.apply(str.upper, [table])[0] == "A"


@pytest.mark.parametrize("domain", [range(3, 9), [5, 0.5, 2.0, 5], [4, "x"]])
def test_the_position_of_a_computed_number(domain):
    halves = [n / 2 for n in range(SIZE)]
    total = Trace([], str).arithmetic("+", values.choice(ROW, halves), values.choice(COLUMN, range(SIZE)))
    position, inside = values.position_in(total, domain)
    for row, column in itertools.product(range(8), range(8)):
        assert evaluate(inside, row, column) == (row / 2 + column in domain)
        if row / 2 + column in domain:
            assert evaluate(position, row, column) == list(domain).index(row / 2 + column)
