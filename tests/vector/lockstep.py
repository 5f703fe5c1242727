"""A vector environment in plain Python, and a way to step any two side by side."""

import numpy as np
from gymnasium.vector import AutoresetMode

from tests import draws
from tests.games import mask_of


class SlowEnvs:
    def __init__(self, twin, count, limit, mode):
        self.twin, self.num_envs, self.limit, self.mode = twin, count, limit, mode
        self.seeds, self.episodes, self.states, self.ages, self.ended = ([0] * count for _ in range(5))

    def key(self, env):
        return draws.key(self.seeds[env], 0, self.episodes[env])

    def begin(self, env, seed=None):
        self.seeds[env], self.episodes[env] = (self.seeds[env], self.episodes[env] + 1) if seed is None else (seed, 0)
        self.states[env], self.ages[env], self.ended[env] = self.twin.start(self.key(env)), 0, False

    def show(self):
        masks = np.array([mask_of(self.twin, state) for state in self.states])
        return list(map(self.twin.observe, self.states)), {"action_mask": masks}

    def reset(self, seed=None, options=None):
        for env in np.flatnonzero(options["reset_mask"]).tolist() if options else range(self.num_envs):
            self.begin(env, None if seed is None else seed + env)
        return self.show()

    def step(self, actions):
        rewards, terminated, truncated = zip(*map(self.step_one, range(self.num_envs), actions.tolist()), strict=True)
        final = {}
        if self.mode is AutoresetMode.SAME_STEP and any(self.ended):
            final = dict(zip(("final_obs", "final_info"), self.show(), strict=True))
            final["_final_obs"] = final["_final_info"] = np.array(self.ended)
            for env in np.flatnonzero(self.ended):
                self.begin(env)
        observations, info = self.show()
        return observations, np.array(rewards), np.array(terminated), np.array(truncated), info | final

    def step_one(self, env, action):
        if self.ended[env]:
            self.begin(env)
            return 0, False, False
        state, reward = self.states[env], 0
        self.ages[env] += 1
        if not self.twin.terminal(state):
            self.states[env], reward = self.twin.step(state, action, self.key(env), self.ages[env])
        terminated, truncated = self.twin.terminal(self.states[env]), self.ages[env] >= self.limit
        self.ended[env] = terminated or truncated
        return reward, terminated, truncated


def listed(values):
    return [each.tolist() if isinstance(each, np.ndarray | np.generic) else each for each in values]


def assert_same_step(found, expected):
    assert listed(found[0]) == listed(expected[0])
    assert listed(found[1]) == listed(np.float32(expected[1]))
    assert (listed(found[2]), listed(found[3])) == (listed(expected[2]), listed(expected[3]))
    info, other = found[4], expected[4]
    assert listed(info["action_mask"]) == listed(other["action_mask"])
    assert info["_action_mask"].all()
    assert info.keys() == {*other, "_action_mask"}
    if "final_obs" in other:
        ended = other["_final_obs"]
        for flags in (info["_final_obs"], info["_final_info"], info["final_info"]["_action_mask"]):
            assert listed(flags) == listed(ended)
        for env in np.flatnonzero(ended):
            pairs = ([each["final_obs"][env], each["final_info"]["action_mask"][env]] for each in (info, other))
            assert listed(next(pairs)) == listed(next(pairs))


def run_side_by_side(envs, reference, steps, seed):
    """Takes legal actions. Resets those that must be, and now and then some others, with a seed or without."""
    rng = np.random.default_rng(seed)

    def reset(chosen=None, seed=None):
        (found, info), (expected, other) = (
            each.reset(seed=seed, options=None if chosen is None else {"reset_mask": chosen})
            for each in (envs, reference)
        )
        assert listed(found) == listed(expected)
        assert listed(info["action_mask"][chosen].ravel()) == listed(other["action_mask"][chosen].ravel())
        return info

    info = reset(seed=seed)
    for step in range(steps):
        actions = (info["action_mask"] * rng.random(info["action_mask"].shape)).argmax(axis=1)
        found = envs.step(actions)
        assert_same_step(found, reference.step(actions))
        info, chosen = found[4], (found[2] | found[3]) & (envs.autoreset_mode is AutoresetMode.DISABLED)
        if step % 11 == 10:
            chosen |= rng.random(envs.num_envs) < 0.3
        if chosen.any():
            info = reset(chosen, step if step % 22 == 10 else None)
