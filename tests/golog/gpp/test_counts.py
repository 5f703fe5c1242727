"""Numbers of reachable states that have closed forms."""

import math

import pytest

import fastenv
from tests.golog.codegen.shapes import blocks, cells
from tests.golog.gpp.driving import plain, reachable


@pytest.mark.parametrize(("count", "states"), [(3, 13), (4, 73), (5, 501), (6, 4051)])
def test_blocksworld_has_a_state_for_each_set_of_towers(count, states):
    model = fastenv.golog.loads(blocks(count**2))
    assert reachable(model if count > 4 else model.plain()) == states


@pytest.mark.parametrize("discs", [1, 2, 5])
def test_hanoi_reaches_every_placement(discs):
    text = f"""
    number domain disc = 1..{discs}
    symbol domain peg = {{left, middle, right}}
    peg fluent on(disc d) {{ initially: (d) = left; }}
    action move(disc d, peg to) {{
        precondition: on(d) != to & forall(disc e) e < d -> on(e) != on(d) & on(e) != to
        effect: on(d) = to;
    }}
    """
    assert reachable(plain(text)) == 3**discs


def test_a_sliding_puzzle_reaches_half_of_its_arrangements():
    text = """
    number domain cell = 0..5
    cell fluent tile(cell c) { initially: (c) = c; }
    action slide(cell from, cell to) {
        precondition: tile(to) == 0 & (from - to in {-3, 3} | (from - to) ** 2 == 1 & from + to != 5)
        effect: tile(to) = tile(from); tile(from) = tile(to);
    }
    """
    assert reachable(plain(text)) == math.factorial(6) // 2


def test_painting_reaches_every_subset():
    assert reachable(plain(cells(7))) == 2**7


def test_a_program_reaches_only_what_it_allows():
    two = "procedure main() { pick (cell a, cell b) { test(a < b); paint(a); paint(b); } }"
    assert reachable(plain(cells(9) + two, program="main")) == 1 + 8 + math.comb(9, 2)
