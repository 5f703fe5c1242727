"""The same `fastenv sweep` on this machine's threads, and on a two-node Ray cluster with as many CPUs.

Each is timed as a whole command, so Ray pays for its import, the connection and the start of its workers.
The cluster is already running. SWEEP_SECONDS in the environment sets another length than a minute.
"""

import os

import numpy as np

from benchmarks.timing import in_new_process
from fastenv.backend.threads import thread_count
from fastenv.storage import cache_folder
from tests.sweeps.cluster import two_nodes

SECONDS = float(os.environ.get("SWEEP_SECONDS", "60"))
GRID = "sweep tcp --epsilon 0.05,0.1,0.3,0.6 --alpha 0.01:0.5:4:log --episodes 5000 --no-plots"
TRIAL_SEEDS = 256


def timed(folder, seeds, *options):
    """The seconds that the command takes, and the file of its runs."""
    arguments = [*GRID.split(), "--seeds", str(seeds), "--output", str(folder), *options]
    _, seconds = in_new_process("-m", "fastenv", *arguments, cache=cache_folder())
    return seconds, next(folder.rglob("runs.csv"))


def test_ray_against_threads(note, tmp_path, monkeypatch):
    timed(tmp_path / "compiling", 8)
    (fixed, _), (trial, _) = timed(tmp_path / "empty", 8), timed(tmp_path / "trial", TRIAL_SEEDS)
    seeds = max(8, round(TRIAL_SEEDS * (SECONDS - fixed) / max(trial - fixed, 0.1)))
    alone, runs = timed(tmp_path / "alone", seeds)
    cores = thread_count(None)
    with two_nodes((cores // 2, cores - cores // 2)) as cluster:
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        sharded, same = timed(tmp_path / "sharded", seeds, "--ray", cluster.address)
    assert same.read_bytes() == runs.read_bytes()
    steps = np.genfromtxt(runs, delimiter=",", names=True, usecols=["steps"])["steps"].sum()
    work = f"`fastenv sweep --ray`, {sharded:.1f} s against {alone:.1f} s"
    note(work, steps / sharded, "the same cores without Ray", steps / alone, 0.91)  # under 10% more time
