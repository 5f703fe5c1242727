import pytest

COINS = """
number domain level = 0..9
level fluent count() { initially: () = 0; }
action add(integer n in {1, 4}) { precondition: count() + n <= 9 effect: count() += n; }
action toss() { effect: random { 0.2: count() += 1; } }
bool function postcond() = count() == 5
procedure main() { search { while (count() < 5) pick (integer n in {1, 4}) add(n); test(postcond()); } }
procedure short() { add(4); }
procedure fours() { while (true) add(4); }
procedure tosses() { while (count() < 5) toss(); }
"""


@pytest.fixture(autouse=True)
def _coins(tmp_path):
    (tmp_path / "coins.gpp").write_text(COINS)


def test_the_actions_and_the_verdict_are_printed(fastenv):
    out = "   1. add(1)\n   2. add(4)\nmain ended after 2 steps, and postcond() holds.\n"
    assert fastenv("golog run coins.gpp") == (0, out, "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--program short", "ended after 1 step, but postcond() does not hold"),
        ("--program fours", "blocked after 2 steps"),
        ("--program fours --max-steps 1", "stopped after 1 step. If it is not endless, raise --max-steps"),
    ],
)
def test_a_failure_exits_with_1(fastenv, options, message):
    status, out, _ = fastenv(f"golog run coins.gpp {options}")
    assert status == 1 and message in out


def test_a_random_run_says_how_to_repeat_it(fastenv):
    *lines, advice = fastenv("golog run coins.gpp --program tosses").out.splitlines()
    seed = advice.rstrip(".").split()[-1]
    assert fastenv("golog run coins.gpp --program tosses --seed", seed).out.splitlines() == lines


def test_an_unknown_program_is_bad_input(fastenv):
    status, out, error = fastenv("golog run coins.gpp --program nope")
    assert (status, out) == (2, "") and "no procedure 'nope'" in error
