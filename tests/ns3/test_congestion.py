import contextlib
import json
import subprocess

import numpy as np
import pytest
from gymnasium import spaces

import fastenv
from examples import ns3_congestion

SEGMENT = 340
BUSY = {"duration": 3, "flows": 2, "cross": 0.3, "loss": 0.002}


@pytest.fixture(scope="module")
def program():
    return fastenv.ns3.build("congestion")


def start(program, **settings):
    return subprocess.run([program, *(f"--{k}={v}" for k, v in settings.items())], capture_output=True, text=True)


def alone(program, folder, **settings):
    """The summary and the log of a simulation with no bridge."""
    done = start(program, log=folder / "the log.csv", **settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), np.genfromtxt(folder / "the log.csv", delimiter=",", names=True)


def bridged(program, policy, seed, **settings):
    """The summary, and a row for each observation that asked for an action."""
    with fastenv.ns3.Env(program, settings=settings) as env:
        (observation, _), rows, ended = env.reset(seed=seed), [], False
        while not ended:
            assert observation in env.observation_space
            rows.append(observation.tolist())
            observation, reward, ended, _, info = env.step(policy(rows[-1]))
    assert reward == 0
    return json.loads(info["info"]), rows


@pytest.mark.parametrize(("mode", "fields"), [("time", 16), ("event", 15)])
def test_the_spaces(program, mode, fields):
    with fastenv.ns3.Env(program, settings={"mode": mode}) as env:
        assert env.observation_space == spaces.Box(0, 10**9, (fields,), np.uint64)
        assert env.action_space == spaces.Box(0, 65535, (2,), np.uint32)


@pytest.mark.parametrize(("mode", "increase"), [("time", SEGMENT), ("event", 16)])
def test_python_repeats_the_built_in_policy(program, tmp_path, mode, increase):
    expected, log = alone(program, tmp_path, control="aimd", mode=mode, RngRun=7, **BUSY)
    summary, rows = bridged(program, lambda row: [row[5] // 2, row[5] + increase], 7, mode=mode, **BUSY)
    assert summary == expected and summary["decisions"] == len(rows)
    assert rows == [list(line)[:-1] for line in log.tolist()]
    assert set(log["flow"]) == {0, 1} and summary["reward"] == pytest.approx(log["reward"].sum())
    assert summary["checksum"] != alone(program, tmp_path, control="aimd", mode=mode, RngRun=8, **BUSY)[0]["checksum"]


def test_newreno_written_in_python_is_the_newreno_of_ns3(program, tmp_path):
    def newreno(row):
        threshold, window, segment, acked, in_flight = row[4:9]
        if window < threshold and acked:
            window, acked = window + segment, acked - 1
        if window >= threshold and acked:
            window += max(1, segment * segment // window)
        return [max(2 * segment, in_flight // 2), window]

    expected, log = alone(program, tmp_path, control="newreno", mode="event", RngRun=3, **BUSY)
    assert bridged(program, newreno, 3, mode="event", **BUSY)[0] == expected
    assert set(zip(log["call"], log["reward"], strict=True)) == {(0, -10), (1, 1)}


@pytest.mark.parametrize(("control", "kept"), [("newreno", 0.5), ("cubic", 0.7)])
def test_a_standard_control_backs_off_by_its_own_factor(program, tmp_path, control, kept):
    summary, log = alone(program, tmp_path, control=control, mode="event", duration=4)
    loss = np.flatnonzero(log["call"] == 0)[0]
    assert log["ssthresh"][loss + 1] / log["cwnd"][loss] == pytest.approx(kept, abs=0.04)
    assert summary["drops"] > 0 and 1 < summary["flows"][0]["mbps"] < 2


@pytest.mark.parametrize(("segments", "mbps", "rtt"), [(20, 0.64, 0.085), (68, 1.726, 0.107)])
def test_a_fixed_window_gives_what_littles_law_says(program, segments, mbps, rtt):
    """A packet takes 394 bytes of the 2 Mbit/s link, and an empty path takes about 85 ms."""
    summary, rows = bridged(program, lambda row: [0, min(4 * row[5], segments * SEGMENT)], 0, duration=5, interval=1)
    seen = np.mean(rows[2:], axis=0)
    assert [row[2] for row in rows] == [10**6, 2 * 10**6, 3 * 10**6, 4 * 10**6] and summary["drops"] == 0
    assert (seen[15] * 8e-6, seen[11] * 1e-6) == pytest.approx((mbps, rtt), rel=0.04)
    assert seen[13] == pytest.approx(SEGMENT * 8 / mbps, rel=0.04)
    assert summary["reward"] == pytest.approx(
        sum(row[15] * 8 / 2e6 - (row[11] / row[12] - 1) for row in rows), abs=1e-4
    )


@pytest.mark.parametrize("mode", ["time", "event"])
def test_any_action_is_survived(program, mode):
    rng = np.random.default_rng(0)
    windows = np.uint32([0, 1, 339, 4000, 65535, 2**32 - 1])
    summary, _ = bridged(program, lambda _: rng.choice(windows, 2), 0, mode=mode, **BUSY)
    assert all(flow["mbps"] > 0 for flow in summary["flows"])


def test_a_simulation_too_short_for_a_decision_still_ends(program):
    summary, _ = bridged(program, lambda _: [0, 0], 0, mode="event", duration=0.01)
    assert summary["decisions"] == 0


def test_a_batch_repeats_the_simulations_alone(program, tmp_path):
    summaries = {}
    with contextlib.closing(fastenv.ns3.VectorEnv(program, 3, settings={"mode": "event", "duration": 1})) as envs:
        envs.async_reset(seed=4)
        while len(summaries) < 3:
            observations, _, ended, _, info = envs.recv()
            summaries.update(zip(info["env_id"][ended], map(json.loads, info["info"][ended]), strict=True))
            windows = observations[~ended, 5]
            envs.send(np.stack([windows // 2, windows + 16], axis=1), info["env_id"][~ended])
    for index, summary in summaries.items():
        assert summary == alone(program, tmp_path, control="aimd", mode="event", duration=1, RngRun=4 + index)[0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("control", "bbr"), ("mode", "ack"), ("flows", 0), ("flows", -1), ("loss", 1), ("delay", 20), ("log", "/")],
)
def test_a_wrong_setting_is_named(program, name, value):
    done = start(program, **{"control": "aimd", name: value})
    assert done.returncode == 2 and done.stderr.startswith(f"{name} is ") and "but it must be" in done.stderr


def test_the_example_learns(tmp_path):
    settings = ns3_congestion.SETTINGS | {"duration": 10}
    logs = ns3_congestion.main(tmp_path / "plot.png", settings, envs=4, episodes=8, fresh_runs=3)
    returns = {name: log["reward"].sum(axis=1) for name, log in logs.items()}
    assert returns["learned"].min() > returns["untrained"].max() + 3
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
