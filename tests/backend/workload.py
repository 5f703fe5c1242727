"""A little of every kernel, summed up so that processes can compare their results."""

import hashlib

import numpy as np

import fastenv
from tests.mdps import random_mdp


def started():
    envs = fastenv.VectorEnv(fastenv.tcp.model(), 37, autoreset_mode="SameStep", max_episode_steps=9)
    envs.reset(seed=0)
    envs.step(np.ones(37, int))
    return envs


def digest(*results):
    return hashlib.sha256(b"".join(np.asarray(each).tobytes() for each in results)).hexdigest()[:12]


def future(envs):
    steps = [envs.step(actions) for actions in np.random.default_rng(0).integers(5, size=(20, 37))]
    return digest(*(part for *main, info in steps for part in (*main, info["action_mask"], info.get("final_obs", 0))))


def digests():
    client, large = fastenv.tcp.model(), random_mdp(0, 40, 9, outcomes=20).model()
    found = {"step": future(started()), "solve": digest(fastenv.tabular.solve(client).values)}
    for name, model, algorithm, sizes in (
        ("one step", client, "q_learning", {"agents": 133}),
        ("dense traces", client, "sarsa_lambda", {"agents": 35}),
        ("shared", large, "q_lambda", {"envs": 131}),
    ):
        run = fastenv.tabular.train(model, algorithm, episodes=3, max_episode_steps=20, seed=0, **sizes)
        found[name] = digest(run.q, run.returns, run.lengths)
    each, totals = (fastenv.rollout(client, episodes=999, seed=0, per_episode=kept) for kept in (True, False))
    return found | {"rollout": digest(each.returns, each.lengths, totals.mean_return, totals.steps)}
