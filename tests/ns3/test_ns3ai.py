"""ns3-ai's id and arguments, `fastenv ns3 run`, source trees, and attaching by hand."""

import concurrent.futures
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest

import fastenv
from fastenv.ns3 import SimulationError
from tests import processes
from tests.ns3.probing import PROGRAMS, RUN, STEP, eventually

ID = "ns3ai_gym_env/Ns3-v0"
AGENT = """
import sys
import fastenv
import gymnasium as gym

env = gym.make("ns3ai_gym_env/Ns3-v0")
print(env.observation_space.dtype, sys.argv[1:], flush=True)
seen, _ = env.reset()
done = False
while not done:
    seen, reward, done, _, info = env.step([seen[0] + seen[1]])
env.close()
"""


def command(*arguments, cwd):
    return subprocess.run([sys.executable, "-m", "fastenv", "ns3", *arguments], cwd=cwd, capture_output=True, text=True)


def test_a_program_in_the_tutorials_form_runs(tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    done = command("run", PROGRAMS / "adder.cc", "agent.py", "--", "--rate", "a b", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "int64 ['--rate', 'a b']\n8;11;17;done")


def test_run_passes_settings_as_text_and_returns_the_agents_status(probe, tmp_path):
    script = f"import fastenv, gymnasium\nenv = gymnasium.make({ID!r}, targetName='x', ns3Settings={{'text': 'no'}})\n"
    (tmp_path / "agent.py").write_text(script + "print(env.reset()[1]['info'])\nraise SystemExit(7)")
    done = command("run", probe, "agent.py", "--set", "text=007", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, "007\n")


def test_build_prints_the_program(probe, tmp_path):
    assert command("build", PROGRAMS / "probe.cc", cwd=tmp_path).stdout == f"{probe}\n"


def test_make_and_make_vec_take_ns3_ais_arguments(probe):
    arguments = {"targetName": "probe", "ns3Path": PROGRAMS, "ns3Settings": {"text": "hi"}, "shmSize": 4096}
    env, other = gym.make(ID, **arguments, max_episode_steps=1), gym.make(ID, targetName=probe)
    envs = gym.make_vec(ID, 2, **arguments, max_episode_steps=1)
    assert isinstance(envs, fastenv.ns3.VectorEnv)
    assert env.reset(seed=1)[0].tolist() == envs.reset(seed=0)[0][1].tolist() == other.reset(seed=1)[0].tolist()
    assert env.step(other.get_random_action())[3:] == (True, {"info": "hi"})
    assert envs.step([0, 0])[3].all()
    for each in (env, other, envs):
        each.close()
    with pytest.raises(TypeError, match="pass targetName"):
        gym.make(ID)


@pytest.mark.parametrize("dtype", ["uint64_t", "uint32_t", "uint8_t", "int8_t"])
def test_ns3_ais_agents_can_subtract_and_ask_again(probe, dtype):
    with gym.make(ID, targetName=probe, ns3Settings={"mode": "echo", "space": f"B,{dtype},1,2", "text": "hi"}) as env:
        env.reset()
        seen = env.step([1, 3])[0]
        assert (seen[0] - seen[1]) * 1000 == -2000 and seen in env.observation_space
        assert env.get_obs().tolist() == [1, 3]
        assert (env.get_reward(), env.is_game_over(), env.get_extra_info()) == (1, False, "hi")


@pytest.fixture
def by_hand(probe):
    """A name to attach as, and a function that starts the probe once Python waits under that name."""
    name, started = secrets.token_hex(8), []

    def start(*prefix):
        eventually(lambda: name in Path("/proc/net/unix").read_text())
        variables = os.environ | {"FASTENV_NS3_ATTACH": name}
        started.append(subprocess.Popen([*prefix, probe], env=variables, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield name, start
    for process in started:
        process.kill()
        process.communicate()


def test_a_scenario_started_by_hand_attaches(by_hand, capsys):
    name, start = by_hand
    with concurrent.futures.ThreadPoolExecutor() as pool:
        first = pool.submit(start)
        env = fastenv.ns3.Env(attach=name, settings={"text": "hi"}, seed=3)
    assert f"FASTENV_NS3_ATTACH={name} gdb" in capsys.readouterr().err
    assert env.reset()[0][RUN] == 3 and env.step(0)[4] == {"info": "hi"}
    second = start()
    assert env.reset(seed=9)[0][RUN] == 9 and first.result().wait(20) == 0
    second.kill()
    with pytest.raises(SimulationError, match="closed its connection"):
        env.step(0)
    third = start()
    assert env.reset()[0][STEP] == 0
    env.close()
    assert third.wait(20) == 0


def test_a_scenario_started_by_hand_ends_with_its_agent(by_hand):
    name, start = by_hand
    agent = processes.start(f"import fastenv, os; env = fastenv.ns3.Env(attach={name!r}); env.reset(); os._exit(0)")
    scenario = start()
    processes.finish(agent)
    assert "the agent has gone" in scenario.communicate(timeout=20)[1]


@pytest.mark.tree
def test_a_source_tree(tmp_path):
    tree = Path(os.environ["TREE"])
    fastenv.ns3.install(tree)
    shutil.copy(PROGRAMS / "probe.cc", tree / "scratch" / "fastenv-probe.cc")
    subprocess.run([sys.executable, "ns3", "configure", "--enable-modules=core;ai"], cwd=tree, check=True)
    envs = gym.make_vec(ID, 2, targetName="fastenv-probe", ns3Path=tree, ns3Settings={"steps": 1})
    assert envs.reset(seed=5)[0][:, RUN].tolist() == [5, 6] and envs.step([0, 0])[2].all()
    envs.close()
    with fastenv.ns3.Env(fastenv.ns3.build(PROGRAMS / "probe.cc", ns3=tree)) as env:
        assert env.reset(seed=4)[0][RUN] == 4
    with pytest.raises(fastenv.ns3.BuildError, match="could not build nothing"):
        gym.make(ID, targetName="nothing", ns3Path=tree)
