"""Q-learning sets a TCP sender's window while bursts of UDP come and go, and is compared with NewReno and CUBIC.

python examples/ns3_congestion.py [congestion.png]
"""

import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

import fastenv

SETTINGS = {"duration": 20, "interval": 0.2, "cross": 0.5}
CWND, SEGMENT, RTT, MIN_RTT = 5, 6, 11, 12
DELAYS = [1.1, 1.25]  # as multiples of the shortest round trip
WINDOWS = [7000, 10_000, 14_000, 18_000]  # bytes
FACTORS = np.array([0.7, 0.95, 1.05, 1.4])
FRESH_SEED = 20_000


class Tabular(gym.vector.VectorWrapper):
    """The state is how long the queue is and how large the window, and the action is a factor for the window."""

    def __init__(self, env):
        super().__init__(env)
        self.single_observation_space = gym.spaces.Discrete((len(DELAYS) + 1) * (len(WINDOWS) + 1))
        self.single_action_space = gym.spaces.Discrete(len(FACTORS))
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, self.num_envs)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, self.num_envs)

    def reset(self, **arguments):
        self.fields, info = self.env.reset(**arguments)
        return self.states(), info

    def step(self, actions):
        windows = np.clip(self.fields[:, CWND] * FACTORS[actions], 4 * self.fields[:, SEGMENT], 65535)
        self.fields, *rest = self.env.step(np.stack([windows / 2, windows], axis=1).astype(np.uint32))
        return self.states(), *rest

    def states(self):
        delay = np.digitize(self.fields[:, RTT] / np.maximum(self.fields[:, MIN_RTT], 1), DELAYS)
        return delay * (len(WINDOWS) + 1) + np.digitize(self.fields[:, CWND], WINDOWS)


def simulations(settings, count):
    envs = fastenv.ns3.VectorEnv("congestion", count, settings=settings, truncate_at_end=True)
    return contextlib.closing(Tabular(envs))


def learn(settings, envs, episodes):
    with simulations(settings, envs) as batch:
        decay = 0.1 ** (1 / episodes)
        rates = {"epsilon": 1.0, "epsilon_decay": decay, "alpha": 0.2, "alpha_decay": decay}
        return fastenv.tabular.train(batch, "q_learning", agents=1, episodes=episodes, gamma=0.7, seed=0, **rates)


def measure(control, settings, count):
    """The logs of runs on fresh seeds, under one of the scenario's own controls or a table's greedy policy."""
    with tempfile.TemporaryDirectory() as folder:
        each = [settings | {"log": Path(folder, f"{run}.csv")} for run in range(count)]
        if isinstance(control, str):
            for run, own in enumerate(each):
                flags = [f"--{key}={value}" for key, value in (own | {"RngRun": FRESH_SEED + run}).items()]
                program = fastenv.ns3.build("congestion")
                subprocess.run([program, f"--control={control}", *flags], check=True, stdout=subprocess.DEVNULL)
        else:
            with simulations(each, count) as batch:
                play(control, batch)
        return np.stack([np.genfromtxt(own["log"], delimiter=",", names=True) for own in each])


def play(q, batch):
    ties = np.random.default_rng(0)
    states, _ = batch.reset(seed=FRESH_SEED)
    truncated = np.zeros(1, bool)
    while not truncated.any():
        best = q[states] == q[states].max(axis=1, keepdims=True)
        states, _, _, truncated, _ = batch.step((best * ties.random(best.shape)).argmax(axis=1))


def draw(run, logs):
    figure = Figure(figsize=(10, 6.2), dpi=100, layout="constrained")
    (learning, trade), (windows, delays) = figure.subplots(2, 2)
    colours = {"untrained": "#999999", "NewReno": "#d55e00", "CUBIC": "#009e73", "learned": "#0072b2"}
    learning.plot(run.recorded_episodes, run.returns[0], color=colours["learned"])
    for name, colour in colours.items():
        log = logs[name]
        trade.scatter(mean_rtt(log), mean_mbps(log), color=colour, label=name, s=22)
        if name in ("NewReno", "CUBIC"):
            learning.axhline(log["reward"].sum(axis=1).mean(), color=colour, linestyle="dashed")
        if name != "untrained":
            seconds = log[0]["time"] / 1e6
            windows.plot(seconds, log[0]["cwnd"] / 1e3, color=colour)
            delays.plot(seconds, np.where(log[0]["rtt"], log[0]["rtt"] / 1e3, np.nan), color=colour)
    learning.set(title="Training, with exploration", xlabel="episode of each simulation", ylabel="return")
    learning.locator_params(axis="x", integer=True)
    trade.set(title="Runs on fresh seeds", xlabel="mean round trip (ms)", ylabel="throughput (Mbit/s)")
    windows.set(title="The window in one of those runs", xlabel="seconds", ylabel="kB")
    delays.set(title="Its round trip", xlabel="seconds", ylabel="ms")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(colours), frameon=False)
    return figure


def mean_mbps(log):
    return log["throughput"].mean(axis=1) * 8e-6


def mean_rtt(log):
    return log["rtt"].mean(axis=1, where=log["rtt"] > 0) / 1e3


def main(path="congestion.png", settings=SETTINGS, envs=8, episodes=15, fresh_runs=8):
    run = learn(settings, envs, episodes)
    controls = {"untrained": np.zeros_like(run.q[0]), "learned": run.q[0], "NewReno": "newreno", "CUBIC": "cubic"}
    logs = {name: measure(control, settings, fresh_runs) for name, control in controls.items()}
    print(f"{'':10}{'return':>8}{'Mbit/s':>8}{'RTT ms':>8}")
    for name, log in logs.items():
        print(
            f"{name:10}{log['reward'].sum(axis=1).mean():8.1f}{mean_mbps(log).mean():8.2f}{mean_rtt(log).mean():8.0f}"
        )
    print("The plot is in", fastenv.plots.save(draw(run, logs), path))
    return logs


if __name__ == "__main__":
    main(*sys.argv[1:2])
