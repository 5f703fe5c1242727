"""What the tests of the bridge share."""

import contextlib
import time
from pathlib import Path

import psutil

PROGRAMS = Path(__file__).parent / "programs"
# The fields of the probe's usual observation.
STEP, DRAW, ACTION, RUN, RAND = range(5)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def holdings():
    """This process's children, descriptors and mappings of the bridge's memory."""
    me = psutil.Process()
    children = {child.pid for child in me.children(recursive=True)}
    return children, me.num_fds(), Path("/proc/self/maps").read_text().count("memfd:fastenv-ns3")
