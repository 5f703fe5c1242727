import pytest

import fastenv
from tests.golog.codegen import shapes
from tests.golog.gpp.driving import after, legal, plain


def loaded(shape, actions):
    text = shape(actions)
    return fastenv.golog.loads(text, program="main" if "main()" in text else None)


@pytest.mark.parametrize("shape", shapes.SHAPES)
def test_code_stays_the_same_size_and_tables_grow_linearly(shape):
    model = loaded(shape, 10_000)
    assert model.num_actions >= 10_000
    assert model.source.count("\n") < 200
    assert sum(getattr(part, "size", 1) for part in (*model.params, *model.params.observed)) < 25 * model.num_actions


@pytest.mark.parametrize(
    ("shape", "actions", "count", "last"),
    [
        (shapes.blocks, ["move(b99, b40)"], 98 * 98 + 99, "move(b99, floor)"),
        (shapes.cells, ["paint(9999)"], 9999, "paint(9998)"),
        (shapes.roads, ["drive(0, 1)", "drive(1, 3)"], 2, "drive(3, 9)"),
        (shapes.picks, ["paint(9999)"], 3333, "paint(9996)"),
        (shapes.pairs, ["paint(9000)"], 1, "paint(9001)"),
        (shapes.walk, ["go(1)"], 2, "go(2)"),
        (shapes.sweep, ["paint(9998)", "shift()", "paint(9998)"], 9999, "shift()"),
    ],
)
def test_the_largest_are_right(shape, actions, count, last):
    model = loaded(shape, 10_000).plain()
    names = legal(model, after(model, *actions))
    assert (len(names), names[-1]) == (count, last)


def test_blocksworld_masks_take_a_word_at_a_time():
    source = loaded(shapes.blocks, 64).source
    scan = source[source.index("def scan_0") : source.index("def scan(")]
    assert (scan.count("for "), scan.count("while "), scan.count("note_flags("), scan.count(", 9)  # move")) == (
        1,
        1,
        2,
        2,
    )
    assert scan.count("\n") < 90


def test_a_long_conjunction_is_tested_a_word_at_a_time():
    wanted = {f"colour({cell})": cell % 3 for cell in range(500)} | {
        f"on({cell})": cell % 2 == 0 for cell in range(500)
    }
    model = plain(f"""
    number domain cell = 0..499  number domain shade = 0..2
    shade fluent colour(cell c) {{ initially: (c) = 0; }}
    bool fluent on(cell c) {{ initially: (c) = false; }}
    action paint(cell c, shade s) {{ effect: colour(c) = s; on(c) = !on(c); }}
    bool function goal() = {" & ".join(f"{name} == {str(value).lower()}" for name, value in wanted.items())}""")
    assert model.source.count("\n") < 300
    near_misses = [{"colour(0)": 2}, {"colour(499)": 0}, {"on(31)": True}, {"on(498)": False}]
    assert model.at_goal([model.state(wanted | miss) for miss in [{}, *near_misses]]).tolist() == [True] + [False] * 4


def test_nested_quantifiers_are_written_once():
    model = plain("""
    number domain cell = 0..249
    cell fluent at(cell c) { initially: (c) = c; }
    action set(cell c) { effect: at(c) = 0; }
    bool function goal() =
        exists(cell a) at(a) > a & exists(cell b) at(b) == a & exists(cell c) at(c) == b
    """)
    assert model.source.count("\n") < 200
