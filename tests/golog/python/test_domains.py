"""Whole domains compile, and agree with their callbacks and with their .gpp twins."""

import runpy

import pytest

from examples import blocksworld_callbacks, pacman_callbacks
from fastenv.golog import from_python, loads
from tests.golog.python import domains
from tests.golog.python.stepper import assert_agrees
from tests.processes import ROOT

BLOCKS = """
symbol domain block = {a, b, c, d}
symbol domain location = block | {table}
location fluent loc(block x) { initially: (a) = b; (b) = c; (c) = d; (d) = table; }
bool function free(location p) = p == table | !exists(block z) loc(z) == p
action stack(block x, location y) { precondition: x != y & loc(x) != y & free(x) & free(y) effect: loc(x) = y; }
bool function goal() = loc(a) == table & loc(b) == a & loc(c) == b & loc(d) == c
"""


@pytest.mark.parametrize(("make", "least"), [("chase", 20), ("sokoban", 300), ("counter", 50), ("towers", 73)])
def test_a_users_domain(make, least):
    domain = getattr(domains, make)()
    states, _ = assert_agrees(from_python(**domain).plain(), domain, 300, seed=0)
    assert states >= least


@pytest.mark.long
@pytest.mark.parametrize("make", ["chase", "sokoban", "counter", "towers"])
def test_a_users_domain_as_machine_code(make):
    domain = getattr(domains, make)()
    assert_agrees(from_python(**domain), domain)


def test_the_example_pacman():
    model = from_python(**pacman_callbacks.domain)
    assert (len(model.fluent_names), model.num_actions) == (280, 104)
    assert assert_agrees(model.plain(), pacman_callbacks.domain, 25, seed=0) == (25, 0)


def test_both_forms_of_blocksworld_agree_everywhere():
    domain = blocksworld_callbacks.blocksworld("abcd")
    models = from_python(**domain).plain(), loads(BLOCKS).plain()
    assert models[0].action_names == models[1].action_names
    assert [assert_agrees(model, domain) for model in models] == [(73, 0), (73, 0)]


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("blocksworld", "1 legal action(s) in each of 4096 environments"),
        pytest.param("pacman", "random play: mean return", marks=pytest.mark.long),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Golog-v. is out of date")
def test_an_example_runs(name, printed, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}_callbacks.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
