import os
from pathlib import Path

import cpuinfo
import pytest

from benchmarks import scoreboard

ROWS: list[scoreboard.Row] = []


def pytest_addoption(parser):
    parser.addoption("--chart", type=Path, help="draw the comparison with tuned JAX to this file")


@pytest.fixture
def note(request):
    """Add a row to the scoreboard."""
    suite = request.path.stem.removeprefix("test_")
    return lambda *values, **named: ROWS.append(scoreboard.Row(suite, *values, **named))


@pytest.fixture
def race(benchmark, note):
    """Time `run`, which returns how much it did, between two measurements of the peer. The best of each counts."""

    def time(work, run, peer="", peer_rate=None, target=None, unit="steps/s"):
        run()
        before = peer_rate() if peer_rate else None
        rate = benchmark(run) / benchmark.stats.stats.min
        note(work, rate, peer, max(before, peer_rate()) if peer_rate else None, target, unit)

    return time


def pytest_terminal_summary(terminalreporter, config):
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    machine = f"{cores} cores of {cpuinfo.get_cpu_info().get('brand_raw', 'an unknown processor')}"
    for suite in dict.fromkeys(row.suite for row in ROWS):
        terminalreporter.section(f"{suite}, on {machine}")
        terminalreporter.write_line(scoreboard.table([row for row in ROWS if row.suite == suite]))
    charted = [row for row in ROWS if row.suite == "tcp" and row.peer == "tuned JAX" and row.target]
    if config.getoption("chart") and charted:
        scoreboard.draw(charted, f"The TCP client machine on {machine}", config.getoption("chart"))
