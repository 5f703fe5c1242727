"""Rollouts that run the model's own rules, one episode after another, with uniform legal actions."""

from typing import Any

import numpy as np

from fastenv import backend
from fastenv.backend.masks import uniform_legal
from fastenv.backend.simd import record
from fastenv.backend.threads import Task, budgets
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.model.rules import Rules
from fastenv.rollouts.results import Share


class DirectPlayer:
    def __init__(self, model: Model) -> None:
        self.model = model

    def share_size(self, episodes: int, threads: int) -> int:
        """The same for any number of threads, so that the total is rounded in the same way."""
        return min(2**24, max(32, -(-episodes // 64)))

    def play(self, share: Share) -> Task:
        model = self.model
        walk = record(
            state=(model.state_dtype, (model.state_width,)),
            mask=(np.int8, (model.num_actions,)),
            episode=np.int64,
            step=np.int64,
            earned=np.float64,
        )
        kernel = backend.bind(_play, model, share, walk, 0)
        for budget in budgets(64):
            before = int(walk.episode)
            fault = kernel(backend.rules(model), share, walk, budget)
            if fault:
                raise contract.fault_error(model, fault, f"episode {share.first + walk.episode}, step {walk.step}")
            yield walk.episode - before
            if walk.episode == share.episodes:
                return


def _play(rules: Rules, share: Share, walk: Any, budget: int) -> int:
    """Go on for `budget` steps and resets. `walk.step` is the next to take, and 0 the reset. Returns a fault."""
    state, mask, recording = walk.state, walk.mask, len(share.final_states) > 0
    episode, step, earned, fault = walk.episode, walk.step, walk.earned, 0
    for _ in range(budget):
        low = random.later_episode(share.low, episode)
        if step == 0:
            earned, fault = 0.0, contract.start(rules, state, low, share.high)
        else:
            contract.write_mask(rules, state, mask)
            action = uniform_legal(mask, random.draw(low, share.high, random.clock_at(int(step)), random.ACTION))
            if action < 0:
                fault = contract.DEAD_END
                break
            sign = 1.0 if rules.player(rules.params, state) == 0 else -1.0
            if recording:
                contract.copy_row(state, share.states[share.offsets[episode] + step - 1])
            reward, fault = contract.advance(rules, state, action, low, share.high, step)
            earned += sign * np.float64(np.float32(reward))
            if recording:
                share.actions[share.offsets[episode] + step - 1] = action
                share.rewards[share.offsets[episode] + step - 1] = reward
        if fault:
            break
        if step == share.limit or rules.terminal(rules.params, state):
            share.total_return[0] += earned
            share.total_steps[0] += step
            if len(share.returns):
                share.returns[episode], share.lengths[episode] = earned, step
            if recording:
                contract.copy_row(state, share.final_states[episode])
            episode, step = episode + 1, 0
            if episode == share.episodes:
                break
        else:
            step += 1
    walk.episode, walk.step, walk.earned = episode, step, earned
    return fault
