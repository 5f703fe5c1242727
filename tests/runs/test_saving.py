import datetime
import re
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from fastenv import runs, tabular, tcp
from fastenv.runs import layout, writing
from tests.runs.spreadsheets import rows_of


def test_the_files_hold_what_the_learner_returned(train, tmp_path):
    files = train(algorithm="sarsa_lambda", agent=2).files
    run = tabular.train(tcp.model(), "sarsa_lambda", agents=8, episodes=30, seed=5, watch=2)
    date = files.id
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()} == {
        *(f"output_Q_parameters/output_{name}_{date}.csv" for name in ("parameters", "Q", "E")),
        f"output_csv/output_sarsa_lambda_{date}.csv",
        f"output_npz/output_{date}.npz",
        f"log/log_{date}.log",
        "log_dates.log",
    }
    assert files.dates.read_text() == f"{date},sarsa_lambda\n"
    assert rows_of(files.q)[0] == ["Q", "x", "SYN", "ACK", "SYN/ACK", "FIN"]
    assert rows_of(files.q)[2] == ["start", *(f"{value:.4f}" for value in run.q[2, 1])]
    assert runs.read_q(files.traces, run.model) == pytest.approx(run.log.traces, abs=1e-4)
    header, *rows = rows_of(files.episodes("sarsa_lambda"))
    assert header == ["Episodes", "Reward", "CumReward", "Timesteps"]
    assert np.array_equal(np.array(rows, float).T, [range(30), run.returns[2], run.returns[2].cumsum(), run.lengths[2]])
    lines = [dict(word.split("=") for word in line.split()) for line in files.log.read_text().splitlines()]
    assert len(lines) == run.lengths[2].sum()
    assert sum(float(line["reward"]) for line in lines) == run.returns[2].sum()
    assert [line["next_state"] for line in lines] == [run.model.row_names[row] for row in run.log.next_row]
    with np.load(files.archive, allow_pickle=False) as arrays:
        assert all(np.array_equal(arrays[name], getattr(run, name)) for name in ("q", "returns", "lengths"))
    saved = dict(rows_of(files.parameters))
    assert saved["optimal_policy"].startswith("start=SYN closed_listen_rcvd_SYN=SYN/ACK ")
    assert re.fullmatch("start .* established .* closed_listen", saved["optimal_path"])


def test_a_thinned_history_keeps_the_cumulative_reward(train):
    whole, thinned = (rows_of(train(record_every=every).files.episodes("sarsa"))[1:] for every in (1, 7))
    assert [row[0] for row in thinned] == ["6", "13", "20", "27", "29"]
    assert [float(row[2]) for row in thinned] == pytest.approx([float(whole[int(row[0])][2]) for row in thinned])


def test_a_name_cannot_break_a_line_of_the_log(train):
    files = train("tests.runs.own_models:MACHINE").files
    assert len(files.log.read_text().splitlines()) == runs.Archive.open(files.archive).lengths()[0].sum()


def test_the_summary_is_of_all_agents(train):
    outcome = train()
    run = tabular.train(tcp.model(), "sarsa", agents=8, episodes=30, seed=5)
    assert outcome.greedy_value == pytest.approx(run.greedy_values.mean())
    assert outcome.best_value == run.greedy_values.max() == run.greedy_values[outcome.best_agent]
    assert outcome.optimum == pytest.approx(97.39846)
    assert outcome.curve.final_return.mean == pytest.approx(run.returns[:, -3:].mean())


def test_an_agent_that_never_finishes_counts_in_the_mean(train):
    outcome = train(gamma=1, agents=200, episodes=300)
    assert outcome.greedy_value == -np.inf < outcome.best_value


def test_memory_is_that_of_one_run(tmp_path):
    requests = runs.plan("tcp", ["sarsa", "q_learning"], agents=2000, episodes=2000)
    runs.train(runs.plan("tcp", ["sarsa", "q_learning"], agents=8, episodes=2), tmp_path)
    tracemalloc.start()
    runs.train(requests, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.8 * 2000 * 2000 * 8


def test_without_a_log_no_steps_are_kept_for_the_traces(tmp_path):
    runs.train(runs.plan("tcp", ["sarsa_lambda"], agents=1, episodes=4, record_every=2), tmp_path)
    requests = runs.plan("tcp", ["sarsa_lambda"], agents=1, episodes=200_000, record_every=1000)
    tracemalloc.start()
    (outcome,) = runs.train(requests, tmp_path, log=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 10**6  # its steps would take over 50 MB
    assert runs.read_q(outcome.files.traces, tcp.model()).any()


def test_a_second_is_taken_by_a_claim_or_by_any_file(tmp_path):
    start = datetime.datetime(2030, 12, 31, 23, 59, 58)
    writing.write_rows(runs.RunFiles(tmp_path, "2030_12_31_23_59_59").episodes("sarsa"), [])
    with layout.claim(tmp_path, start) as first, layout.claim(tmp_path, start) as second:
        assert (first.id, second.id) == ("2030_12_31_23_59_58", "2031_01_01_00_00_00")


def test_concurrent_processes_never_share_an_id(tmp_path):
    program = """
import datetime, pathlib, sys
from fastenv.runs import layout, writing
print(flush=True)
input()
for _ in range(25):
    with layout.claim(pathlib.Path(sys.argv[1]), datetime.datetime(2030, 1, 1)) as files:
        writing.write_rows(files.parameters, [])
"""
    command = [sys.executable, "-c", program, tmp_path]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in processes:
        process.communicate()
    assert len(list(tmp_path.glob("*/*.csv"))) == 75


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file.csv").write_text("old")
    with pytest.raises(ZeroDivisionError):
        writing.write_rows(path, ([1 / number] for number in (1, 0)))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_disk_too_small_is_refused_first(train, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(OSError, match=r"would take [\d.]+ kB, but .* has 1.0 kB free"):
        train()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "agents"),
    [({"episodes": 300_000}, 64), ({"episodes": 10**8}, 1), ({"episodes": 300_000, "agent": 128}, 256)],
)
def test_a_long_run_has_fewer_agents_by_default(options, agents):
    with pytest.warns(UserWarning, match=f"agents is {agents} unless you set it, since 4,096 would take .*B a run"):
        assert {request.settings.agents for request in runs.plan("tcp", **options)} == {agents}
    for kept in ({"agents": 4096}, {"record_every": 10**5}):
        assert runs.plan("tcp", **options, **kept)[0].settings.agents == 4096


def test_hyperparameters_for_each_agent_are_refused():
    with pytest.raises(ValueError, match="one alpha for all agents"):
        runs.plan("tcp", agents=2, alpha=[0.1, 0.2])
