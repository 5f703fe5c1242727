"""Running a model by the names of its actions."""

import numpy as np

import fastenv


def plain(text, **options):
    return fastenv.golog.loads(text, **options).plain()


def after(model, *actions, start=None):
    """The state that the actions lead to. Each must be legal."""
    states = [model.state(start)]
    for name in actions:
        assert name in legal(model, states[0])
        states = fastenv.batch.step(model, states, [model.action_names.index(name)], seed=0)[0]
    return states[0]


def legal(model, state):
    return [model.action_names[action] for action in np.flatnonzero(fastenv.batch.legal(model, [state])[0])]


def reachable(model):
    """Of a deterministic model."""
    frontier = fastenv.batch.reset(model, 1, seed=0)
    seen = {frontier[0].tobytes()}
    while len(frontier):
        rows, actions = np.nonzero(fastenv.batch.legal(model, frontier))
        successors = np.unique(fastenv.batch.step(model, frontier[rows], actions, seed=0)[0], axis=0)
        frontier = successors[np.array([row.tobytes() not in seen for row in successors], bool)]
        seen.update(row.tobytes() for row in frontier)
    return len(seen)


def traces(model, most=8):
    """Every sequence of actions to the end of an episode; or of `most` actions, followed by dots."""

    def onward(state, left):
        names = legal(model, state)
        if not (names and left):
            return ["..." * bool(names)]
        numbers = [model.action_names.index(name) for name in names]
        successors = fastenv.batch.step(model, [state] * len(names), numbers, seed=0)[0]
        return [
            name.replace("()", "") + rest
            for name, successor in zip(names, successors, strict=True)
            for rest in onward(successor, left - 1)
        ]

    return set(onward(model.state(), most))
