"""Whole commands on inputs of unusual shapes, each in a new process with a warm cache.

A command's peer is a process that makes the bare library calls, and then writes as many bytes in one file.
"""

import shutil

import pytest

from benchmarks.timing import in_new_process
from fastenv.storage import cache_folder

BARE = "the bare calls, and as many bytes"
GRID = "benchmarks.large_grid:grid"
COMMAND = """
import sys, benchmarks.timing, fastenv.cli
assert fastenv.cli.main(sys.argv[1:]) == 0
print(benchmarks.timing.peak_bytes())
"""
PEER = """
import numpy as np, fastenv
from fastenv import tabular
from benchmarks.large_grid import grid
{calls}
with open("bytes", "wb") as file:
    file.writelines(bytes(min(2**20, left)) for left in range({size}, 0, -2**20))
"""


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def command(line, folder):
    """Its seconds, its peak of memory and the bytes that it writes."""
    before = size_of(folder)
    out, seconds = in_new_process("-c", COMMAND, *line.split(), cache=cache_folder(), cwd=folder)
    return seconds, int(out.split()[-1]), size_of(folder) - before


def bare(calls, size, folder):
    _, seconds = in_new_process("-c", PEER.format(calls=calls, size=size), cache=cache_folder(), cwd=folder)
    (folder / "bytes").unlink()
    return seconds


@pytest.fixture
def compare(note, folder):
    """Returns the command's seconds and its peak of memory."""

    def run(work, line, calls, amount, unit, peer=BARE):
        seconds, peak, size = command(line, folder)
        note(f"{work}, in {seconds:.1f} s", amount / seconds, peer, amount / bare(calls, size, folder), unit=unit)
        return seconds, peak

    return run


def test_one_agent_for_long(compare, note, folder):
    line = "train tcp -a sarsa --agents 1 --seed 0 --no-plots --episodes "
    command(line + "10", folder)
    usual_seconds, usual_peak, _ = command(line + "100000", folder)
    calls = "tabular.train(fastenv.tcp.model(), 'sarsa', episodes=10**6, seed=0, watch=0)"
    seconds, peak = compare("`train`, one agent, 10⁶ episodes", line + "1000000", calls, 10**6, "episodes/s")
    note("its time, against a tenth of the episodes", seconds / usual_seconds, target=10, unit="times")
    note(f"its {peak / 1e6:.0f} MB, against a tenth of the episodes", peak / usual_peak, target=10, unit="times")

    episodes = max((folder / "output" / "output_csv").iterdir())
    calls = f"""
from matplotlib.figure import Figure
returns = np.loadtxt({str(episodes)!r}, delimiter=",", skiprows=1)[:, 1]
(figure := Figure()).subplots().plot(returns.reshape(100, -1).mean(axis=1))
figure.savefig("peer.png")
"""
    compare("`plot`, a CSV file of 10⁶ episodes", f"plot {episodes}", calls, 10**6, "rows/s", "`loadtxt` and a line")


def test_many_agents(compare, folder):
    line = "train tcp -a sarsa --seed 0 --no-plots --agents "
    command(line + "1000", folder)
    calls = "tabular.train(fastenv.tcp.model(), 'sarsa', agents=10**5, seed=0).greedy_values"
    compare("`train`, 100,000 agents", line + "100000", calls, 10**5, "agents/s")


def test_a_large_table(compare, folder):
    for line in ("solve {} --save small.csv", "eval {} small.csv", "train {} -a sarsa --agents 7 --no-plots"):
        command(line.format(GRID + " --set side=40"), folder)
    rows = 317**2
    calls = "np.savetxt('peer.csv', tabular.solve(grid()).q, '%.4f', ',')"
    compare("`solve --save`, 100,489 states", f"solve {GRID} --save q.csv", calls, rows, "states/s", "`savetxt`")
    calls = """
model, q = grid(), np.loadtxt("peer.csv", delimiter=",")
fastenv.rollout(model, tabular.greedy_policy(model, q), episodes=10_000, seed=0)
tabular.greedy_values(model, q[None]), tabular.solve(model)
"""
    compare("`eval` of that Q file", f"eval {GRID} q.csv", calls, rows, "states/s", "`loadtxt` and the bare calls")
    line = f"train {GRID} -a sarsa --agents 7 --seed 0 --no-plots"
    calls = "tabular.train(grid(), 'sarsa', agents=7, seed=0).regret"
    compare("`train`, 7 agents on those states", line, calls, 7, "agents/s")


def test_a_sweep_of_tiny_runs(compare, folder):
    line = "sweep tcp -a sarsa --seeds 2 --episodes 5 --no-plots --alpha 0.01:1:{0} --epsilon 0:1:{0}"
    command(line.format(10), folder)
    calls = """
axes = tabular.grid(2, alpha=np.linspace(0.01, 1, 500), epsilon=np.linspace(0, 1, 500))
tabular.train(fastenv.tcp.model(), "sarsa", episodes=5, seed=np.arange(500_000) % 2, **axes).regret
"""
    compare("`sweep`, 250,000 configurations of 5 episodes", line.format(500), calls, 500_000, "runs/s")


@pytest.mark.parametrize("line", ["train tcp --episodes 300000", "export tcp", "doctor"])
def test_seconds(note, folder, line):
    command(line.replace("300000", "3 --agents 64"), folder)
    note(f"`fastenv {line}`", command(line, folder)[0], unit="s")
