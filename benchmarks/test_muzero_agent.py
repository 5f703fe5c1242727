"""What a user waits for around training: an agent's moves, the replay, checkpoints and the commands' start."""

import itertools
import tracemalloc

import numpy as np
import pytest
import torch

from benchmarks.timing import best_rate, in_new_process
from fastenv import batch, games, storage
from fastenv.muzero import Agent, checkpoint, torch_state, train
from fastenv.muzero.replay import Positions, Replay
from fastenv.muzero.settings import resumed

GAME = games.tic_tac_toe()


@pytest.fixture(scope="module")
def agent():
    return train(GAME, steps=2048, num_envs=256, reuse=1, reanalyse=0, seed=0, device="cpu")


def networks_alone(agent, count):
    """The calls of the three networks that a search of so many states makes, with no search."""
    networks, features = agent.predictor, torch.rand(count, *agent.predictor.encoder.shape)
    actions = networks.one_hot(torch.zeros(count))

    def run():
        with torch.inference_mode(), torch_state.threads(agent.threads):
            networks.prediction(latent := networks.representation(features))
            for _ in range(agent.settings.simulations):
                networks.prediction(networks.dynamics(latent, actions))
        return count

    return best_rate(run, 0.5)


@pytest.mark.parametrize("count", [1, 7, 1000, 10_000])
def test_act(race, agent, count):
    states = batch.reset(GAME, count)
    work = f"`agent.act` on {count:,} of tic-tac-toe, 16 simulations"
    race(
        work, lambda: len(agent.act(states)), "its networks alone", lambda: networks_alone(agent, count), unit="moves/s"
    )


@pytest.mark.parametrize("size", [10**5, 10**6])
def test_replay(race, agent, size):
    settings, chance = resumed(agent.settings, {"replay_size": size}), np.random.default_rng(0)
    lanes, count = settings.num_envs, settings.batch_size
    frames, mask = np.zeros((lanes, 1, *agent.frames.shape), agent.frames.dtype), np.ones((lanes, 9), np.bool_)
    example = Positions(frames, mask, np.zeros((lanes, 0), np.int8))
    moves = {name: chance.integers(3, size=lanes) for name in ("age", "action", "reward", "sequel", "value")}
    moves |= {"frame": frames[:, 0], "mask": mask, "state": example.state, "explored": False, "policy": mask / 9}
    Replay(agent.settings, example)  # loads the kernels
    tracemalloc.start()
    replay = Replay(settings, example)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    while len(replay) < replay.capacity:
        replay.add(moves)
    errors = chance.random(count, np.float32)

    def run():
        replay.add(moves)
        for _ in range(8):
            replay.prioritise(replay.sample(count, chance).slots, errors)
        return 8 * count

    race(f"a replay of {size:,} positions ({held / 1e6:.0f} MB), sampled", run, unit="positions/s")


def test_checkpoint(note, agent, tmp_path):
    folders = (tmp_path / str(number) for number in itertools.count())
    replay = {"frames": np.random.default_rng(0).integers(256, size=2**26, dtype=np.uint8)}

    def seconds(work):
        return 1 / best_rate(lambda: bool([work()]), 0.3)

    note("`agent.save`", 1e3 * seconds(lambda: agent.save(next(folders))), unit="ms")
    note("`Agent.load`", 1e3 * seconds(lambda: Agent.load(tmp_path / "0", GAME, device="cpu")), unit="ms")
    with checkpoint.claimed(run := next(folders), ""):
        note("a checkpoint with 64 MB of replay", 1e3 * seconds(lambda: agent.write(run, training=replay)), unit="ms")


def test_commands(note, tmp_path):
    for line in ("train tic-tac-toe --steps 64", "eval latest --episodes 2"):
        command = "-m", "fastenv", "muzero", *line.split()
        seconds = min(in_new_process(*command, cache=storage.cache_folder(), cwd=tmp_path)[1] for _ in range(2))
        note(f"`fastenv muzero {line}`, from the cache", seconds, unit="s")
