"""Blocksworld as GologGym callbacks: one environment, thousands at once, and a shortest plan."""

import itertools

import gymnasium as gym

import fastenv
from fastenv.golog import GologAction, GologState


def below(state, block):
    return state.fluents[f"loc({block})"].value


def is_clear(state, place):
    return place == "table" or not any(below(state, block) == place for block in state.symbols["block"])


def can_stack(state, block, place):
    return block != place and below(state, block) != place and is_clear(state, block) and is_clear(state, place)


def stack(state, block, place):
    state.fluents[f"loc({block})"].set_value(place)


def is_tower(state):
    return all(below(state, upper) == lower for lower, upper in itertools.pairwise(["table", *state.symbols["block"]]))


def blocksworld(blocks):
    """The tower starts upside down."""
    state = GologState()
    state.add_symbol("block", list(blocks))
    state.add_symbol("location", [*blocks, "table"])
    for upper, lower in itertools.pairwise(state.symbols["location"]):
        state.add_fluent(f"loc({upper})", state.symbols["location"], lower)
    actions = [GologAction("stack", can_stack, stack, ["block", "location"])]
    return {"initial_state": state, "goal_function": is_tower, "actions": actions}


if __name__ == "__main__":
    domain = blocksworld("abcd")
    env = gym.make("Golog-v0", **domain)
    env.reset()
    for action in fastenv.golog.plan(fastenv.golog.from_python(**domain)).actions:
        observation, reward, terminated, truncated, info = env.step(action)
    env.render()

    envs = gym.make_vec("Golog-v0", num_envs=4096, **domain)
    observations, info = envs.reset(seed=0)
    print(f"{info['action_mask'][0].sum()} legal action(s) in each of {envs.num_envs} environments")
