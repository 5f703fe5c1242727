"""GologGym's way: the callbacks called one by one, in plain Python."""

import copy
import itertools

import numpy as np

from fastenv.golog import GologAction


class PlainEnv:
    def __init__(self, initial_state, goal_function, actions, reward_function=None, terminal_condition=None):
        self.initial_state, self.goal, self.stop = initial_state, goal_function, terminal_condition
        self.reward = reward_function or (lambda state: 100 if goal_function(state) else -1)
        self.ground = [
            (action, arguments) for action in actions for arguments in action.generate_valid_args(initial_state)
        ]
        self.reset()

    def reset(self):
        self.state = copy.deepcopy(self.initial_state)

    def step(self, number):
        (action, arguments), state, reward, done = self.ground[number], self.state, -100, False
        if action.precondition(state, *arguments):
            action.effect(state, *arguments)
            reward, done = self.reward(state), self.goal(state)
        observation = []
        for fluent in state.fluents.values():
            code = [0] * len(fluent.domain)
            code[fluent.domain.index(fluent.value)] = 1
            observation += code
        return np.array(observation, np.int32), reward, done or bool(self.stop and self.stop(state)), False, {}

    def action_masks(self):
        return [action.precondition(self.state, *arguments) for action, arguments in self.ground]


def quick_blocksworld(domain):
    """The example's domain with its helper functions written out, which plain Python runs about twice as fast."""
    blocks = domain["initial_state"].symbols["block"]
    names = {block: f"loc({block})" for block in blocks}
    wanted = [(names[upper], lower) for lower, upper in itertools.pairwise(["table", *blocks])]

    def can_stack(state, block, place):
        if block == place or state.fluents[names[block]].value == place:
            return False
        for fluent in state.fluents.values():  # noqa: SIM110  (a loop is faster than `all`)
            if fluent.value == block or fluent.value == place != "table":
                return False
        return True

    def stack(state, block, place):
        state.fluents[names[block]].set_value(place)

    def is_tower(state):
        return all(state.fluents[name].value == lower for name, lower in wanted)

    return domain | {
        "goal_function": is_tower,
        "actions": [GologAction("stack", can_stack, stack, ["block", "location"])],
    }
