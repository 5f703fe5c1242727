import socket

import pytest

from fastenv.sweeps import shards

LINE = "sweep tcp -a sarsa,sarsa_lambda --alpha 0.1:0.3:3 --lambda 0.5 --lambda 0.9 --seeds 4 --episodes 20"


def test_a_sweep_prints_its_ranking_and_files_and_resumes(fastenv, tmp_path):
    status, out, err = fastenv(LINE, "--top", 3)
    assert (status, err) == (0, "")
    lines = out.splitlines()
    assert lines[0] == "tcp: 9 configurations, 4 seeds, 20 episodes"
    assert lines[3].split() == ["rank", "algorithm", "alpha", "lam", "final_return"]
    assert [line[:1] for line in lines[5:9]] == ["1", "2", "3", ""] and " ± " in lines[5]
    assert [(tmp_path / line.strip()).stat().st_size > 0 for line in lines[-3:]] == [True] * 3
    again = fastenv(LINE, "--metric", "regret", "--no-plots").out
    assert "Trained 0 runs" in again and "found 36 saved" in again and again.endswith("ranking_regret.csv\n")


def test_a_line_of_the_csv_is_a_run_of_train(fastenv, tmp_path):
    options = "tcp -a sarsa --alpha 0.3 --episodes 20 --set server_closes=0.1 --no-plots"
    fastenv(f"sweep {options} --first-seed 7 --seeds 3")
    fastenv(f"train {options} --seed 8 --agents 3")
    (runs,), (episodes,) = tmp_path.rglob("runs.csv"), tmp_path.rglob("output_sarsa_*.csv")
    names, _, line, _ = (line.split(",") for line in runs.read_text().splitlines())
    total = float(episodes.read_text().splitlines()[-1].split(",")[2])
    assert float(line[names.index("mean_return")]) == pytest.approx(total / 20)


def test_ctrl_c_exits_with_130(fastenv, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(shards, "train_shard", interrupted)
    assert fastenv(LINE) == (130, "", "Interrupted, with 0 of 36 runs saved. The same command goes on.\n")


@pytest.mark.filterwarnings("ignore:::ray")
def test_bad_input_is_one_line(fastenv):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for option, message in {
            "--alpha 0.1;0.2": "alpha has '0.1;0.2'",
            "--epsilon 0,5": "epsilon[1] is 5.0",
            "--first-seed -1": "a seed must be at least 0",
            f"--ray 127.0.0.1:{closed.getsockname()[1]}": "cannot reach a Ray cluster",
        }.items():
            status, out, err = fastenv(f"sweep tcp {option}")
            assert (status, out, err.count("\n")) == (2, "", 1) and message in err
