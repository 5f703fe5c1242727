import os
import subprocess
import sys
from pathlib import Path

from tests.processes import ROOT


def test_small_runs_under_the_simulator_equal_those_on_the_cpu():
    """The simulator is chosen as numba-cuda is imported, so these run in a pytest of their own."""
    files = [Path(__file__).with_name(name) for name in ("equalities.py", "simulated.py")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
