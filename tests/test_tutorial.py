import re

from fastenv import backend
from tests.tutorial import PROGRAM


def test_the_tutorial_is_short_and_needs_no_source_file(capsys):
    assert len(PROGRAM.splitlines()) < 40
    exec(PROGRAM, namespace := {})
    printed = capsys.readouterr().out
    learned, best = map(float, re.search(r"learned (\S+) of (\S+)", printed).groups())
    assert 0.95 * best < learned <= best + 1e-9
    assert "search goes up" in printed
    assert backend.compiles(namespace["ridge"])
