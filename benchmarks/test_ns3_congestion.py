"""Eight congestion-control simulations through `send` and `recv`, beside the same eight with no bridge."""

import contextlib
import json
import subprocess
import time

import numpy as np
import pytest

import fastenv

SIMULATIONS, DURATION, ROUNDS = 8, 80, 3
INCREASE = {"time": 340, "event": 16}  # bytes: the scenario's built-in policy


def bridged(envs, increase):
    """Each simulation's summary, and the seconds that they take."""
    summaries, divisors, addends = {}, np.uint32([2, 1]), np.uint32([0, increase])
    started = time.perf_counter()
    envs.async_reset(seed=0)
    while len(summaries) < SIMULATIONS:
        observations, _, ended, _, info = envs.recv()
        ids = info["env_id"]
        if np.count_nonzero(ended):
            summaries.update(zip(ids[ended].tolist(), info["info"][ended], strict=True))
            observations, ids = observations[~ended], ids[~ended]
        envs.send(observations[:, 5:6].astype(np.uint32) // divisors + addends, ids)
    seconds = time.perf_counter() - started
    return [json.loads(summaries[run]) for run in range(SIMULATIONS)], seconds


def alone(program, mode, duration):
    command = [program, "--control=aimd", f"--mode={mode}", f"--duration={duration}"]
    started = time.perf_counter()
    processes = [subprocess.Popen([*command, f"--RngRun={run}"], stdout=subprocess.PIPE) for run in range(SIMULATIONS)]
    printed = [process.communicate()[0] for process in processes]
    seconds = time.perf_counter() - started
    return [json.loads(text) for text in printed], seconds


@pytest.mark.parametrize("mode", INCREASE)
def test_send_and_recv(note, mode):
    program, settings = fastenv.ns3.build("congestion"), {"mode": mode, "duration": DURATION}
    rounds = []
    with contextlib.closing(fastenv.ns3.VectorEnv(program, SIMULATIONS, settings=settings)) as envs:
        for _ in range(ROUNDS):
            summaries, ours = bridged(envs, INCREASE[mode])
            expected, theirs = alone(program, mode, DURATION)
            assert summaries == expected
            rounds.append((ours, theirs, alone(program, mode, 0.001)[1]))
    # The bridge forks from a loaded process, so the peer is not charged for loading ns-3 either.
    ours, theirs, loading = np.min(rounds, axis=0)
    steps = sum(summary["decisions"] for summary in summaries)
    work = f"8 congestion simulations, `send` and `recv`, by {mode}"
    note(work, steps / ours, "built-in policy, no bridge", steps / (theirs - loading), 0.85)
