import io
import sys

import pytest

from fastenv import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "show", "patience", "shown"),
    [
        (Terminal, True, 60, True),
        (Terminal, None, 0, True),
        (Terminal, None, 60, False),
        (Terminal, False, 0, False),
        (io.StringIO, True, 0, False),
    ],
)
def test_a_bar_appears_on_a_terminal_once_the_call_proves_long(monkeypatch, stream, show, patience, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress_bar("[tcp]", 4, show) as advance:
        advance(1)
        advance(2)
    written = sys.stderr.getvalue()
    assert ("[tcp]" in written and "75%" in written) if shown else written == ""
