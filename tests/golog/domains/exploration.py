"""A model's exact transitions, found by calling its functions as plain Python."""

import collections

import numpy as np


def legal_actions(model, state):
    mask = np.zeros(model.num_actions, np.int8)
    if not model.terminal(model.params, state):
        model.legal(model.params, state, mask)
    return {model.action_names[action]: action for action in np.flatnonzero(mask).tolist()}


def outcomes(model, state, action):
    """{(next state as a tuple, reward): probability}"""
    found, probability = collections.Counter(), model.outcomes.step_probability or (lambda *_: 1.0)
    for outcome in range(model.outcomes.per_step):
        if share := probability(model.params, state, action, outcome):
            after = state.copy()
            reward, fault = model.step(model.params, after, action, outcome)
            assert not fault, model.faults[fault - 1]
            found[tuple(after.tolist()), reward] += share
    return found


def graph(model):
    """{state as a tuple: {legal action's name: its outcomes}}, for every reachable state."""
    found, waiting = {}, [tuple(model.state().tolist())]
    while waiting:
        if (key := waiting.pop()) not in found:
            state = np.array(key, np.uint32)
            found[key] = {name: outcomes(model, state, action) for name, action in legal_actions(model, state).items()}
            waiting += [after for each in found[key].values() for after, _ in each]
    return found


def fewest_steps(model):
    """To the goal."""
    transitions, level = graph(model), {tuple(model.state().tolist())}
    for steps in range(len(transitions)):
        if model.at_goal(list(level)).any():
            return steps
        level = {reached for state in level for each in transitions[state].values() for reached, _ in each}
    return None


def after(model, *action_names):
    """The state that these legal actions lead to, where nothing is left to chance."""
    state = model.state()
    for name in action_names:
        ((key, _),) = outcomes(model, state, legal_actions(model, state)[name])
        state = np.array(key, np.uint32)
    return state
