import sys
from typing import NamedTuple

import pytest

from fastenv.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def fastenv(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, on a terminal of 80 columns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Result(status, *capsys.readouterr())

    return run
