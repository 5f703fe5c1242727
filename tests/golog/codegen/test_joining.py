"""Grids whose loops are joined into one, and those just too large for it, beside the same rules in NumPy."""

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

import fastenv
from fastenv import batch
from fastenv.model import ModelFault
from tests.golog.gpp.driving import after, plain


def grid(rows, columns, before):
    """`before` bits lie ahead of the grid, so that its words begin anywhere."""
    return f"""
    number domain row = 0..{rows - 1}  number domain column = 0..{columns - 1}  number domain spare = 0..{before - 1}
    bool fluent ahead(spare s) {{ initially: (s) = false; }}
    bool fluent lit(row x, column y) {{ initially: (x, y) = false; }}
    action mark(spare s) {{ precondition: !ahead(s)  effect: ahead(s) = true; }}
    action clear(row x, column y) {{ precondition: lit(x, y) & x != y  effect: lit(x, y) = false; }}
    action flip(row x) {{ effect: forall (row u, column v) if (u + v >= x) lit(u, v) = !lit(u, v); }}
    action dark() {{ precondition: !exists(row x, column y) lit(x, y) }}
    action bright() {{ precondition: forall(row x, column y) lit(x, y) }}
    action above() {{ precondition: exists(row x, column y) lit(x, y) & x < y }}
    """


def agree(model, rows, columns, before, random):
    def row_of(ahead, lit):
        return model.state(dict(zip(model.fluent_names, [*ahead.tolist(), *lit.ravel().tolist()], strict=True)))

    u, v = np.indices((rows, columns))
    last, one = (u == rows - 1) & (v == columns - 1), u * columns + v == random.integers(rows * columns)
    for lit in (u < 0, u >= 0, last, ~last, one, ~one, random.random(u.shape) < 0.5):
        ahead = random.random(before) < 0.5
        row, questions = row_of(ahead, lit), [not lit.any(), lit.all(), lit[u < v].any()]
        mask = np.concatenate([~ahead, (lit & (u != v)).ravel(), np.ones(rows, bool), questions])
        assert batch.legal(model, [row])[0].tolist() == mask.tolist()
        flipped = batch.step(model, [row] * rows, before + lit.size + np.arange(rows), seed=0)[0]
        assert flipped.tolist() == [row_of(ahead, lit ^ (u + v >= x)).tolist() for x in range(rows)]


@hypothesis.settings(max_examples=25)
@hypothesis.given(st.integers(2, 18), st.integers(2, 18), st.integers(1, 33), st.integers(0, 2**32))
@hypothesis.example(10, 10, 1, 0)
@hypothesis.example(16, 16, 32, 0)
@hypothesis.example(16, 17, 5, 0)
def test_grids_of_any_shape(rows, columns, before, seed):
    agree(plain(grid(rows, columns, before)), rows, columns, before, np.random.default_rng(seed))


def test_a_compiled_grid_has_no_loop_over_its_rows():
    model = fastenv.golog.loads(grid(13, 14, 7))
    assert "for " not in model.source.partition("def act_0")[2]
    agree(model, 13, 14, 7, np.random.default_rng(0))


@pytest.mark.parametrize(("cell", "clashes"), [("0, 0", False), ("3, 2", True), ("9, 9", False), ("9, 8", True)])
def test_joined_writes_clash_only_where_they_differ(cell, clashes):
    model = plain("""
    number domain line = 0..9
    bool fluent on(line x, line y) { initially: (x, y) = false; }
    action set(line a, line b) { effect: on(a, b) = false; forall (line x, line y) on(x, y) = x > y; }""")
    if clashes:
        with pytest.raises(ModelFault, match="two different values"):
            after(model, f"set({cell})")
    else:
        assert list(model.fluents(after(model, f"set({cell})")).values()) == np.tri(10, k=-1).ravel().tolist()
