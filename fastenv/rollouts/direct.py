"""Rollouts that run the model's own rules, one episode after another."""

from typing import Any

import numpy as np

from fastenv import backend
from fastenv.backend.kernel import Kernel, as_plain_python
from fastenv.backend.models import warn_of_plain_python
from fastenv.backend.simd import record
from fastenv.backend.threads import Task, budgets
from fastenv.model import Model, random
from fastenv.model import rules as contract
from fastenv.model.rules import Rules
from fastenv.rollouts import choosing, totals
from fastenv.rollouts.choosing import Chooser
from fastenv.rollouts.results import Share

_NOT_REPEATED = -101  # in place of a fault


class DirectPlayer:
    def __init__(self, model: Model, policy: Any = None, arguments: tuple[Any, ...] = ()) -> None:
        self.model, self.arguments = model, arguments
        self.policy: Any = None if policy is None else choosing.snapshot_of(policy, arguments)
        self.kernel: Kernel | None = None

    def share_size(self, episodes: int, threads: int) -> int:
        """A share costs as much to set up as thousands of quick steps, so there are just enough to balance the load."""
        return min(2**24, max(32, -(-episodes // (8 * threads - 7))))

    def play(self, share: Share) -> Task:
        """Called by one thread at a time. The tasks then run together."""
        walk = self.new_walk()
        self.kernel = self.kernel or self._bind(share, walk)
        return self._run(self.kernel, choosing.chooser(self.model, self.policy, self.arguments, walk), share, walk)

    def new_walk(self, **more: Any) -> Any:
        return record(
            state=(self.model.state_dtype, (self.model.state_width,)),
            mask=(np.int8, (self.model.num_actions,)),
            episode=np.int64,
            step=np.int64,
            earned=np.float64,
            answer=np.float64,  # of a policy, if it was refused
            **more,
        )

    def error(self, fault: int, first_episode: int, walk: Any) -> ValueError:
        where = f"episode {first_episode + walk.episode}, step {walk.step}"
        if fault == choosing.BAD_ACTION:
            return choosing.bad_action_error(self.model, walk, where)
        if fault == _NOT_REPEATED:
            return ValueError(
                f"{self.model.name}, {where}: trajectories=True plays each episode twice, and this one went otherwise "
                f"the second time. The model{' and the policy' * (self.policy is not None)} must keep nothing "
                "between calls, and draw with fastenv.model.random, not np.random"
            )
        return contract.fault_error(self.model, fault, where)

    def _bind(self, share: Share, walk: Any) -> Kernel:
        model, failure = self.model, None
        if self.policy is not None and backend.compiles(model):
            chooser = choosing.chooser(model, self.policy, self.arguments, walk)
            try:
                return backend.specialise(play_on, backend.rules(model), chooser, share, walk, 0)
            except Exception as error:  # Numba lets errors of any class out of its passes
                failure = error
        # After a failure, this tells whether the model or the policy is to blame.
        kernel = backend.bind(play_on, model, choosing.chooser(model, None, (), walk), share, walk, 0)
        if self.policy is None:
            return kernel
        if failure and backend.compiles(model):
            warn_of_plain_python("the policy", failure)
        self.policy = choosing.checking_its_answer(self.policy)
        return as_plain_python(play_on)

    def _run(self, kernel: Kernel, chooser: Chooser, share: Share, walk: Any) -> Task:
        for budget in budgets(64 if self.policy is None else 2):
            before = int(walk.episode)
            fault = kernel(backend.rules(self.model), chooser, share, walk, budget)
            if fault:
                raise self.error(fault, share.first, walk)
            yield walk.episode - before
            if walk.episode == share.episodes:
                return


def play_on(rules: Rules, chooser: Chooser, share: Share, walk: Any, budget: int) -> int:
    """Go on for `budget` steps and resets. `walk.step` is the next to take, and 0 the reset. Returns a fault."""
    state, mask, recording = walk.state, walk.mask, len(share.final_states) > 0
    episode, step, earned, fault = walk.episode, walk.step, walk.earned, 0
    for _ in range(budget):
        low = random.later_episode(share.low, episode)
        if step == 0:
            earned, fault = 0.0, contract.start(rules, state, low, share.high)
        else:
            contract.write_mask(rules, state, mask)
            action, fault = chooser.choose(rules, chooser, walk, int(low), share.high, random.clock_at(int(step)))
            if fault:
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
        ended = step == share.limit or rules.terminal(rules.params, state)
        if recording and ended != (step == share.lengths[episode]):  # there is room only for the first playing's steps
            fault = _NOT_REPEATED
            break
        if ended:
            totals.add(share.total_return, earned)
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
