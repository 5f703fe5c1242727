"""Timing peers, and things that happen once in a process."""

import os
import subprocess
import sys
import time
from pathlib import Path


def best_rate(run, seconds=1.0):
    """The highest rate of `run`, which returns how much it did."""
    run()
    rates, deadline = [], time.perf_counter() + seconds
    while len(rates) < 3 or time.perf_counter() < deadline:
        started = time.perf_counter()
        rates.append(run() / (time.perf_counter() - started))
    return max(rates)


def in_new_process(*arguments, cache, cwd=None):
    """What Python prints when run with these arguments, and the seconds that it takes."""
    started = time.perf_counter()
    environment = {**os.environ, "FASTENV_CACHE_DIR": str(cache), "PYTHONPATH": str(Path(__file__).parent.parent)}
    done = subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True, check=True
    )
    return done.stdout, time.perf_counter() - started


def peak_bytes():
    """Of this process, on Linux. `ru_maxrss` would include the peak of the process that started it."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])
