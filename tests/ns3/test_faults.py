"""Either side may die, hang or flood. Deadlines here only tell a hang from a wait; `benchmarks/` has the times."""

import concurrent.futures
import contextlib
import gc
import os
import random
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium.error import ClosedEnvironmentError, ResetNeeded

import fastenv
from fastenv.ns3 import SimulationError, SimulationTimeout
from tests import processes
from tests.ns3.probing import STEP, eventually, holdings, is_gone

KILLS = [10, pytest.param(500, marks=pytest.mark.long)]


@pytest.mark.parametrize(
    ("fault", "returncode", "message"),
    [("abort", -6, "(?s)SIGABRT.*the last words"), ("segfault", -11, "SIGSEGV"), ("exit3", 3, "exited with status 3")],
)
def test_a_crash_is_raised_and_a_reset_recovers(make, fault, returncode, message):
    env = make(fault=fault, faultAt=2, output=False)
    for _ in range(2):
        env.reset()
        assert env.step(0)[0][STEP] == 1
        with pytest.raises(SimulationError, match=message) as caught:
            env.step(0)
        assert caught.value.returncode == returncode and len(caught.value.stderr) <= 4096
        with pytest.raises(ResetNeeded, match="has failed"):
            env.step(0)


def test_a_program_that_never_notifies_is_told_to(make):
    with pytest.raises(SimulationError, match=r"before its first observation: it must call Notify\(\)"):
        make(mode="alone")


def test_the_others_go_on_and_their_step_is_not_lost(make):
    envs = make(3, settings=[{"steps": 1, "napUs": 100_000}, {"fault": "segfault"}, {}])
    envs.reset()
    with pytest.raises(SimulationError, match="simulation 1 of probe") as caught:
        envs.step([0, 0, 2])
    options = {"reset_mask": np.arange(3) == caught.value.env_id, "fault": "none"}
    observations, info = envs.reset(options=options)
    assert observations[:, STEP].tolist() == [1, 0, 1]
    assert (info["reward"].tolist(), info["terminated"].tolist()) == ([1, 0, 1.5], [True, False, False])
    assert envs.step([0, 0, 0])[0][:, STEP].tolist() == [0, 1, 2]


def test_a_stuck_simulation_times_out_while_others_run(make):
    envs = make(2, settings=[{"fault": "hang"}, {}], timeout=2)
    envs.reset()
    stuck = envs.pids[0]
    envs.send([0, 0])
    with pytest.raises(SimulationTimeout, match="simulation 0 of probe gave no observation for 2 s"):
        while True:
            envs.send([0], envs.recv()[4]["env_id"])
    eventually(lambda: is_gone(stuck))
    assert envs.recv()[4]["env_id"].tolist() == [1]
    assert envs.reset()[0][:, STEP].tolist() == [0, 0]


def test_a_program_that_lingers_after_its_end_is_killed(make):
    env = make(fault="linger", steps=1, exit_timeout=0.1)
    env.reset()
    for leave in (env.reset, env.close):
        pid = env.pid
        assert env.step(0)[2]
        with pytest.warns(RuntimeWarning, match="SIGKILL.*after its episode, so its files may be incomplete"):
            leave()
        assert is_gone(pid)


def test_simulations_that_share_a_core_each_get_their_time_to_finish(make, tmp_path):
    envs = make(16, fault="toil", steps=1, file="log", cwd=tmp_path, exit_timeout=1)
    envs.reset()
    for pid in envs.pids:
        os.sched_setaffinity(pid, [min(os.sched_getaffinity(0))])
    assert envs.step([0] * 16)[2].all()
    envs.close()
    assert (tmp_path / "log").read_text() == "began finished " * 16


def test_writing_results_does_not_count_against_the_timeout(make):
    env = make(fault="linger", steps=1, exit_timeout=3, timeout=2)
    env.reset()
    env.step(0)
    with pytest.warns(RuntimeWarning):
        assert env.reset()[0][STEP] == 0


def test_two_failures_in_one_step(make):
    envs = make(3, settings=[{}, {"fault": "exit3"}, {"fault": "exit3"}])
    envs.reset()
    with pytest.raises(SimulationError):
        envs.step([0, 0, 0])
    with pytest.raises(ResetNeeded, match="has failed too"):
        envs.reset(options={"reset_mask": [True, False, False]})
    with pytest.raises(SimulationError):
        envs.reset(options={"reset_mask": envs.failed})
    assert envs.reset(options={"reset_mask": envs.failed})[1]["_reward"].tolist() == [True, False, False]


def test_settings_that_do_not_start_are_taken_back_from_every_simulation(make):
    envs = make(3, text="kept", output=False)
    envs.reset(options={"steps": 5})
    for start in (envs.reset, lambda options: envs.async_reset(options=options) or envs.recv()):
        with pytest.raises(SimulationError):
            start(options={"nothing": 1})
        assert envs.settings == [{"text": "kept", "steps": 5}] * 3
        envs.reset()


def test_ctrl_c_reaches_python_alone_and_a_reset_recovers(probe):
    script = f"""
        import os, signal, threading, fastenv
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        envs = fastenv.ns3.VectorEnv({str(probe)!r}, 2, settings=[{{"fault": "hang"}}, {{}}])
        envs.reset()
        threading.Timer(0.2, os.killpg, (0, signal.SIGINT)).start()
        try:
            envs.step([0, 0])
        except KeyboardInterrupt:
            print(envs.reset(options={{"reset_mask": [True, False]}})[0][:, 0])
    """
    assert processes.output_of(script) == "[0. 1.]"


def test_closing_from_another_thread_ends_a_wait(make):
    env = make(fault="hang")
    env.reset()
    closer = threading.Timer(0.2, env.close)
    closer.start()
    with pytest.raises(SimulationError, match="closed while it waited"):
        env.step(0)
    closer.join()


def test_closing_under_threads_that_step_gives_each_whole_steps_and_then_an_error(make):
    def play(envs, seen):
        with pytest.raises((ClosedEnvironmentError, ResetNeeded, SimulationError)):
            while True:
                seen.append(envs.step([0, 0, 0])[0][:, STEP].tolist())

    for _ in range(5):
        envs, seen = make(3), []
        envs.reset()
        with concurrent.futures.ThreadPoolExecutor() as pool:
            players = [pool.submit(play, envs, seen) for _ in range(2)]
            eventually(seen.__len__)
            envs.close()
        assert [player.result() for player in players] == [None, None]
        assert sorted(seen) == [[step + 1] * 3 for step in range(len(seen))]


def test_a_streams_callback_may_close_the_environment(make):
    env = make(mode="stream", streamed=1, on_stream=lambda _: env.close())
    with pytest.raises(ClosedEnvironmentError):
        env.reset()


@pytest.mark.parametrize("output", [True, False])
def test_much_output_never_blocks(make, capfd, output):
    env = make(fault="flood", output=output)
    env.reset()
    assert env.step(0)[0][STEP] == 1
    env.close()
    assert [len(text) for text in capfd.readouterr()] == [2_000_000 * output] * 2


def test_an_environment_outlives_the_thread_that_made_it(make):
    made = []
    thread = threading.Thread(target=lambda: made.append(make()) or made[0].reset())
    thread.start()
    thread.join()
    time.sleep(0.5)
    assert made[0].step(0)[0][STEP] == 1 and made[0].reset()[0][STEP] == 0


def test_waiting_sleeps_on_both_sides(make):
    env = make(napUs=500_000)
    env.reset()
    simulation, before = psutil.Process(env.pid), time.thread_time()
    used = sum(simulation.cpu_times()[:2])
    time.sleep(0.5)
    env.step(0)
    assert time.thread_time() - before < 0.05 and sum(simulation.cpu_times()[:2]) - used < 0.05


@pytest.mark.parametrize("ending", ["close", "drop", "failure"])
def test_nothing_is_left(probe, ending):
    fastenv.ns3.Env(probe).close()
    gc.collect()
    before = holdings()
    if ending == "failure":
        with pytest.raises(SimulationError):
            fastenv.ns3.VectorEnv(probe, 3, settings={"nothing": 1})
    else:
        envs = fastenv.ns3.VectorEnv(probe, 3, settings={"fault": "grandchild", "faultAt": 0})
        envs.reset()
        family = holdings()[0] - before[0]
        assert len(family) == 7
        if ending == "close":
            envs.close()
        del envs
        eventually(lambda: all(map(is_gone, family)))
    gc.collect()
    assert holdings() == before


@pytest.mark.filterwarnings("ignore:.*after its episode")
@pytest.mark.parametrize("kills", KILLS)
def test_simulations_killed_at_random_moments(make, kills):
    luck, envs = random.Random(0), make(3, steps=50, autoreset_mode="same_step")
    envs.reset(seed=0)
    descriptors = holdings()[1]

    def kill(spare):
        while not (pid := envs.pids[luck.randrange(3)]):
            time.sleep(0.001)
        with contextlib.suppress(ProcessLookupError):
            os.kill(os.getpgid(pid) if spare else pid, signal.SIGKILL)

    raised = 0
    while raised < kills:
        killer = threading.Timer(luck.random() / 50, kill, [spare := raised % 10 == 9])
        steps = envs.observations[:, STEP].copy()
        killer.start()
        try:
            # One that is killed after its last observation is missed by nobody.
            since = 0
            while (since := 0 if killer.is_alive() else since + 1) < 4:
                steps = (steps + 1) % 50
                assert envs.step([0, 1, 2])[0][:, STEP].tolist() == steps.tolist()
        except SimulationError as error:
            raised += 1
            killer.join()
            assert "SIGKILL" in str(error) and error.returncode == (None if spare else -9)
            failed = np.arange(3) == error.env_id
            after = envs.reset(options={"reset_mask": failed | spare})[0][:, STEP]
            assert after.tolist() == np.where(failed | spare, 0, steps).tolist()
    assert holdings()[1] == descriptors


@pytest.mark.parametrize("kills", KILLS)
def test_python_killed_at_random_moments(probe, kills):
    script = f"""
        import os, random, signal, time, fastenv
        fastenv.ns3.Env({str(probe)!r}).close()
        luck = random.Random(0)
        for _ in range({kills}):
            if not (pid := os.fork()):
                envs = fastenv.ns3.VectorEnv({str(probe)!r}, 2, settings={{"steps": 20, "text": "x"}})
                envs.reset()
                while True:
                    envs.step([0, 0])
            time.sleep(luck.random() / 4)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        print("killed", flush=True)
    """
    mark = f"{os.getpid()}-{kills}"

    def survivors():
        found = psutil.process_iter(["name", "environ"])
        return [
            each for each in found if each.info["name"] == "probe" and (each.info["environ"] or {}).get("MARK") == mark
        ]

    process = processes.start(script, MARK=mark)
    eventually(survivors)
    assert processes.finish(process) == "killed"
    eventually(lambda: not survivors())


def test_the_memory_has_no_name_and_is_its_owners_alone(make):
    env = make()
    env.reset()
    files = [path for path in Path(f"/proc/{env.pid}/fd").iterdir() if "fastenv" in path.readlink().name]
    assert [str(path.readlink()) for path in files] == ["/memfd:fastenv-ns3 (deleted)"]
    assert files[0].stat().st_mode & 0o777 == 0o600
    # Only root can try as another user.
    reader = subprocess.run(["head", "-c1", files[0]], user=65534 if os.geteuid() == 0 else None, capture_output=True)
    assert (reader.returncode != 0) == (os.geteuid() == 0)
